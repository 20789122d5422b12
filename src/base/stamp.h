/* A number by which a source file is later known to have changed. */
#ifndef STANCH_BASE_STAMP_H
#define STANCH_BASE_STAMP_H

#include "base/vec.h"

/* These are stored in records, so they never change. */
enum { STAMP_UNKNOWN = 0, STAMP_NO_FILE = 1 };

enum { LARGEST_SOURCE = 16 << 20 };

/* Libraries' files are many, so only the user's own are read, and the others go by their size. */
uint32_t stamp_of_file(const char *path, bool user);

#endif
