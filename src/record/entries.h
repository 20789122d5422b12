/* The framing that all record files share: a versioned header, then checksummed entries. docs/record.md has the format.
 *
 * This folder has the record, which is all that passes from a job to its report. A released format stays readable. The
 * agent may use all but folder.h. */
#ifndef STANCH_RECORD_ENTRIES_H
#define STANCH_RECORD_ENTRIES_H

#include "base/names.h"

enum { RECORD_VERSION = 2 };

enum record_status {
    RECORD_OK,
    RECORD_CUT_SHORT,  /* whole entries were read, and then a torn or damaged one */
    RECORD_UNREADABLE, /* errno says why */
    RECORD_NOT_PLAIN,  /* a folder, a FIFO or a device */
    RECORD_BEYOND_LIMIT,
    RECORD_EMPTY,
    RECORD_FOREIGN,
    RECORD_NEWER,
    RECORD_DAMAGED,
};

/* Whether a timeline that was read with this status can be used. */
static inline bool record_is_usable(enum record_status status) {
    return status == RECORD_OK || status == RECORD_CUT_SHORT;
}

enum record_file {
    RECORD_TIMELINE = 'T',
    RECORD_GRAPH = 'G',
    RECORD_RUN = 'R',
    RECORD_FINDINGS = 'F',
    RECORD_LIFETIMES = 'L'
};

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
/* Returns RECORD_BEYOND_LIMIT, and keeps the limit for that status's text. */
enum record_status record_beyond_limit(size_t most, const char *things);
/* Every use of a name costs its length, so one that was read is cut to that of a path. */
void record_cut_long_names(struct names *names);
/* A name that began inside another would let a few bytes stand for a new long one. Ask before names are cut. */
static inline bool record_name_is_whole(const struct names *names, name_id id) {
    return id == 0 || id >= names->text.count || names->text.items[id - 1] == 0;
}
/* A phrase that can follow a file's name. Call it before another file is read, or anything else changes errno. */
const char *record_status_text(enum record_status status);

#endif
