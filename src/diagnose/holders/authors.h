/* Tells the user's own objects from a library's. */
#ifndef STANCH_DIAGNOSE_HOLDERS_AUTHORS_H
#define STANCH_DIAGNOSE_HOLDERS_AUTHORS_H

#include "diagnose/holders/analysis.h"

/* Whether the user has written a method of its class. */
bool authors_is_instance_of_users(const struct graph *graph, node_id id);

#endif
