/* Stores a vector of structs as entries of rows of variable-length integers.
 *
 * An entry says how many columns it has. A reader ignores columns and tables that it does not know, and takes
 * missing columns as zero, so a later format may add both. */
#ifndef STANCH_RECORD_TABLES_H
#define STANCH_RECORD_TABLES_H

#include "record/entries.h"

enum { MOST_COLUMNS = 12 };

struct column {
    uint8_t offset;
    uint8_t size;
};

struct table {
    uint32_t entry_type;
    bool is_packed;    /* a row has only how it differs from the one before */
    size_t vec_offset; /* where the vector lies in the struct that owns it */
    size_t row_size;
    struct column columns[MOST_COLUMNS]; /* none: the rows are raw bytes */
};

#define COLUMN(row, field) {offsetof(struct row, field), sizeof(((struct row *)0)->field)}
#define TABLE_OF(is_packed, entry_type, owner, vec, ...) \
    { \
        entry_type, is_packed, offsetof(struct owner, vec), sizeof(*((struct owner *)0)->vec.items), { __VA_ARGS__ } \
    }
#define TABLE(...) TABLE_OF(false, __VA_ARGS__)
#define PACKED_TABLE(...) TABLE_OF(true, __VA_ARGS__)

/* Appends one entry with the rows from `*done` on, and advances `*done`. Returns false when there were none left. */
bool table_write(const struct table *table, const void *owner, size_t *done, byte_vec *out);
/* Appends the entry's rows to whichever of the tables it belongs to. Returns false on damage. */
bool tables_read(const struct table *tables, size_t count, void *owner, const struct entry *entry);

#endif
