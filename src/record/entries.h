/* The framing that all record files share: a versioned header, then checksummed entries. docs/record.md has the format.
 */
#ifndef STANCH_RECORD_ENTRIES_H
#define STANCH_RECORD_ENTRIES_H

#include "base/vec.h"

enum { RECORD_VERSION = 1 };

enum record_status {
    RECORD_OK,
    RECORD_CUT_SHORT,  /* whole entries were read, and then a torn or damaged one */
    RECORD_UNREADABLE, /* errno says why */
    RECORD_EMPTY,
    RECORD_FOREIGN,
    RECORD_NEWER,
    RECORD_DAMAGED,
};

enum record_file { RECORD_TIMELINE = 'T', RECORD_GRAPH = 'G', RECORD_RUN = 'R', RECORD_FINDINGS = 'F' };

struct entry {
    uint32_t type;
    const uint8_t *payload;
    size_t length;
};

void entries_add_header(byte_vec *out, enum record_file file);
/* The payload is whatever is appended between these two calls. */
size_t entries_begin(byte_vec *out, uint32_t type);
void entries_end(byte_vec *out, size_t start);

/* Calls `visit` for each whole entry, until it returns false, which means damage. */
enum record_status entries_read(const char *path, enum record_file file, bool (*visit)(void *, const struct entry *),
                                void *context);
/* A phrase that can follow a file's name. Call it before anything else changes errno. */
const char *record_status_text(enum record_status status);

#endif
