/* Receives the calls of stanch.h. */
#ifndef STANCH_AGENT_API_C_API_H
#define STANCH_AGENT_API_C_API_H

#include <stddef.h>

void c_api_receive(int event, const char *name, const void *address, size_t size, int device);

#endif
