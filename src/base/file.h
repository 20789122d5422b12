/* Files by raw system calls: no buffering, no malloc, and no cancellation point. Failures leave errno set. */
#ifndef STANCH_BASE_FILE_H
#define STANCH_BASE_FILE_H

#include <sys/stat.h>

#include "base/vec.h"

/* A descriptor that closes on exec, or -1. New files are private to their owner. */
int file_open(const char *path, int flags);
void file_close(int descriptor);
bool file_write(int descriptor, const void *bytes, size_t length);
/* The same, but a closed pipe or the limit on a file's size only fails the write, and raises no signal. */
bool file_write_quietly(int descriptor, const void *bytes, size_t length);
/* Quiet too. If it fails, the file is cut back to where it ended, so only one writer may be at work on it. */
bool file_append(const char *path, const void *bytes, size_t length);
bool file_append_with(int (*open_file)(const char *, int), const char *path, const void *bytes, size_t length);
/* Appends the file to `out`, with a zero byte after its count. Fails with EFBIG beyond `limit` bytes. */
bool file_read(const char *path, size_t limit, byte_vec *out);

static inline bool file_is_same(const struct stat *left, const struct stat *right) {
    return left->st_dev == right->st_dev && left->st_ino == right->st_ino;
}

/* For files of /proc and /sys. These allocate nothing, so they are safe in a signal handler. The text ends in a zero.
 */
bool file_read_start(const char *path, char *out, size_t size);
/* The number after `key` in the file's first 4 KiB, or `missing`. The empty key gives the first number. */
uint64_t file_number(const char *path, const char *key, uint64_t missing);

#endif
