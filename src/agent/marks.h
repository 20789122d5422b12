/* Receives the calls of stanch.h. */
#ifndef STANCH_AGENT_MARKS_H
#define STANCH_AGENT_MARKS_H

#include <stddef.h>

void marks_receive(int event, const char *name, const void *address, size_t size, int device);

#endif
