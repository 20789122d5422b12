/* Hooks on the C library's functions that make descriptors, threads and shared memory, to learn the line of each. They
 * go in only once the kernel's counts have risen, so most jobs never meet them. */
#ifndef STANCH_AGENT_BOOKS_RESOURCE_HOOKS_H
#define STANCH_AGENT_BOOKS_RESOURCE_HOOKS_H

#include <stdbool.h>
#include <stdint.h>

/* Hooks the libraries that are new since the last call. It needs the loader. */
void resource_hooks_install(void);
bool resource_hooks_are_in(void);
/* How many of the process's descriptors or threads they have seen. */
int64_t resource_hooks_count(uint8_t resource);

#endif
