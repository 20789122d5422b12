/* The lives of a process's large blocks, which `stanch run --peak` keeps. They are too many to stay in its memory, so
 * they have a file beside the timeline, whose sites they refer to. */
#ifndef STANCH_RECORD_LIFETIME_FILE_H
#define STANCH_RECORD_LIFETIME_FILE_H

#include "record/entries.h"

#define LIFETIMES_SUFFIX ".lifetimes"

/* Blocks after so many are not traced. */
enum { SMALLEST_TRACED = 16 * 1024, MOST_LIFETIMES = 1 << 21, NEVER_FREED = MOST_LIFETIMES + 1 };

enum lifetime_flag {
    BORN_IN_BACKWARD = 1 << 0,
    USED_IN_BACKWARD = 1 << 1,
    FREED_IN_BACKWARD = 1 << 2,
    ADDRESS_TAKEN = 1 << 3, /* so it may be read at any time, unseen */
    USED_BY_COMPILED_CODE = 1 << 4,
    MAY_BE_TENSOR = 1 << 5, /* and is not, say, a library's scratch space from the same line */
};

/* A moment is how many such blocks had been allocated by then. The block is live from `born` to `freed`, both included.
 */
struct lifetime {
    uint64_t size;
    uint64_t level; /* all that was live on its device, once it was */
    uint32_t born;
    uint32_t used; /* last; to be made is a use */
    uint32_t freed;
    uint32_t site;
    uint32_t use_site;
    uint32_t turn; /* of the innermost loop around it, when it was born */
    uint8_t flags;
};

struct lifetimes {
    VEC(struct lifetime) list;
};

/* `buffer` is scratch space. */
bool lifetime_file_append(const struct lifetimes *lifetimes, bool is_first, byte_vec *buffer, const char *path);
/* Afterwards each is at the index of its birth, and one that the file lacks is all zeroes. Free the list whatever the
 * status. */
enum record_status lifetime_file_read(const char *path, size_t site_count, struct lifetimes *out);

#endif
