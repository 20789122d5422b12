/* Interned strings. A name is its offset in one block of text, and name 0 is the empty string. */
#ifndef STANCH_BASE_NAMES_H
#define STANCH_BASE_NAMES_H

#include "base/map.h"
#include "base/vec.h"

typedef uint32_t name_id;

struct names {
    byte_vec text;
    struct map index;
};

/* `text` must not point into `names`. */
name_id names_add_bytes(struct names *names, const char *text, size_t length);
name_id names_add(struct names *names, const char *text);
/* 0 if it was never added. It searches the text, since names that were read from a file have no index. */
name_id names_find(const struct names *names, const char *text);
/* Holds until the next name is added. An id out of range gives the empty string. */
const char *names_get(const struct names *names, name_id id);
void names_free(struct names *names);

#endif
