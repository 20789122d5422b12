/* A progress bar on standard error. */
#ifndef STANCH_CLI_PROGRESS_H
#define STANCH_CLI_PROGRESS_H

#include <stddef.h>

/* Draws only on a terminal, and only for more than a few processes. It is wiped when `done` reaches `all`. */
void progress_show(size_t done, size_t all);

#endif
