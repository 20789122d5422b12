/* A graph on disk. Half a graph would make live objects look dead, so only a whole one is ever returned. */
#ifndef STANCH_RECORD_GRAPH_FILE_H
#define STANCH_RECORD_GRAPH_FILE_H

#include "graph/graph.h"
#include "record/entries.h"

#define GRAPH_SUFFIX ".graph"
/* Snapshots that show what fills memory: at a failed allocation or --stop-at, and on request. */
#define OUT_OF_MEMORY_SUFFIX ".oom"
#define REQUESTED_SUFFIX ".requested"
/* And one for stanch.why() or stanch.top(). */
#define ASKED_SUFFIX ".asked"
/* And one for models that are gone while their weights are not. Each has a root of this type there. */
#define LEFT_BEHIND_SUFFIX ".left"
#define DEAD_MODEL_ROOT "dead model"
/* And for --peak, one for each device, after the number of its space. */
#define PEAK_SUFFIX ".peak"
/* The name while it is being written. Its writer holds a lock on it. */
#define DISCARDED_SUFFIX ".discarded"
#define UNFINISHED_SUFFIX ".unfinished"

bool graph_file_write(const struct graph *graph, int descriptor);
/* The graph comes back indexed. Free it whatever the status. */
enum record_status graph_file_read(const char *path, struct graph *out);

#endif
