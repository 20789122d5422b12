/* Receives the calls of stanch.h.
 *
 * This folder has the agent's entry points. No other folder calls it. */
#ifndef STANCH_AGENT_API_C_API_H
#define STANCH_AGENT_API_C_API_H

#include <stddef.h>

void c_api_receive(int event, const char *name, const void *address, size_t size, int device);

#endif
