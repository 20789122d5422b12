/* A table's rows to numbers and back. It is all inline, so that where the table is a constant, the compiler makes code
 * for its very columns. A snapshot has some twenty million fields. */
#ifndef STANCH_RECORD_ROWS_H
#define STANCH_RECORD_ROWS_H

#include <string.h>

#include "record/tables.h"

#define ROWS_INLINE static inline __attribute__((always_inline))

/* Up to four bytes are written with no branch on how many, so `out` must have room for four. */
ROWS_INLINE uint8_t *rows_put_number(uint8_t *out, uint64_t value) {
    if (value < 0x80) {
        *out = (uint8_t)value;
        return out + 1;
    }
    for (; value >> 28; value >>= 7) *out++ = (uint8_t)(value | 0x80);
    unsigned following = 1 + (value >> 14 != 0) + (value >> 21 != 0);
    uint32_t bytes = (uint32_t)(value + (value & ~0x7fU) + 2 * (value & ~0x3fffU) + 4 * (value & ~0x1fffffU));
    bytes |= 0x808080U >> (24 - 8 * following);
    memcpy(out, &bytes, sizeof(bytes));
    return out + following + 1;
}

/* Returns where the number ends, or NULL. */
const uint8_t *rows_take_number(const uint8_t *at, const uint8_t *end, uint64_t *value);

/* The same, where at least four bytes are left. */
ROWS_INLINE const uint8_t *rows_take_short_number(const uint8_t *at, const uint8_t *end, uint64_t *value) {
    *value = at[0];
    if (at[0] < 0x80) return at + 1;
    *value += ((uint64_t)at[1] - 1) << 7;
    if (at[1] < 0x80) return at + 2;
    *value += ((uint64_t)at[2] - 1) << 14;
    if (at[2] < 0x80) return at + 3;
    *value += ((uint64_t)at[3] - 1) << 21;
    if (at[3] < 0x80) return at + 4;
    uint64_t longer = 0;
    at = rows_take_number(at, end, &longer);
    *value = longer;
    return at;
}

/* Copies of a constant size compile to one move. */
ROWS_INLINE void rows_copy_field(void *to, const void *from, size_t size) {
    switch (size) {
    case 8: memcpy(to, from, 8); break;
    case 4: memcpy(to, from, 4); break;
    case 2: memcpy(to, from, 2); break;
    default: memcpy(to, from, 1);
    }
}

_Static_assert(MOST_COLUMNS == 12, "the loops below are unrolled that many times");

ROWS_INLINE uint8_t *rows_put(const struct table *table, const uint8_t *rows, size_t count, uint8_t *out) {
    for (const uint8_t *row = rows; row < rows + count * table->row_size; row += table->row_size) {
#pragma GCC unroll 12
        for (size_t i = 0; i < MOST_COLUMNS; i++) {
            if (!table->columns[i].size) break;
            uint64_t value = 0;
            rows_copy_field(&value, row + table->columns[i].offset, table->columns[i].size);
            out = rows_put_number(out, value);
        }
    }
    return out;
}

/* For an entry that has just the table's columns. It stops before a row that is damaged or lies near `end`, and returns
 * how many it took. */
ROWS_INLINE size_t rows_take(const struct table *table, uint8_t *rows, size_t count, const uint8_t **from,
                             const uint8_t *end) {
    const uint8_t *at = *from;
    size_t taken = 0;
    for (; taken < count && end - at >= (ptrdiff_t)MOST_COLUMNS * LONGEST_NUMBER; taken++, *from = at) {
#pragma GCC unroll 12
        for (size_t i = 0; i < MOST_COLUMNS; i++) {
            if (!table->columns[i].size) break;
            uint64_t value = 0;
            at = rows_take_short_number(at, end, &value);
            if (!at) return taken;
            rows_copy_field(rows + taken * table->row_size + table->columns[i].offset, &value, table->columns[i].size);
        }
    }
    return taken;
}

#endif
