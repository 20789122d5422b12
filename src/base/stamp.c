#include "base/stamp.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/hash.h"

static uint32_t stamp_of(const char *path, bool user) {
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode)) return STAMP_NO_FILE;
    uint64_t hash = hash_pair((uint64_t)status.st_size, 0);
    byte_vec source = {0};
    bool known = !user || (status.st_size <= LARGEST_SOURCE && file_read(path, LARGEST_SOURCE, &source));
    hash = hash_bytes(hash, (const char *)source.items, source.count);
    vec_free(&source);
    return known ? (uint32_t)hash | 2 : STAMP_UNKNOWN;
}

uint32_t stamp_of_file(const char *path, bool user) {
    int saved_errno = errno;
    uint32_t stamp = stamp_of(path, user);
    errno = saved_errno;
    return stamp;
}
