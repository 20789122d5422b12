/* Files by raw system calls: no buffering, no malloc, and no cancellation point. Failures leave errno set. */
#ifndef STANCH_BASE_FILE_H
#define STANCH_BASE_FILE_H

#include "base/vec.h"

/* A descriptor that closes on exec, or -1. New files are private to their owner. */
int file_open(const char *path, int flags);
void file_close(int descriptor);
bool file_write(int descriptor, const void *bytes, size_t length);
bool file_append(const char *path, const void *bytes, size_t length);
/* Appends the file to `out`, with a zero byte after its count. Fails with EFBIG beyond `limit` bytes. */
bool file_read(const char *path, size_t limit, byte_vec *out);

#endif
