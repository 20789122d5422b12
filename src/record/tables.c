#include "record/tables.h"

#include <string.h>
#include <sys/param.h>

enum { ROWS_PER_ENTRY = 1 << 16, LONGEST_NUMBER = 10 };

/* Every VEC has this layout; it is copied in and out, never reached through a cast. */
static byte_vec load_vec(const struct table *table, const void *owner) {
    byte_vec vec;
    memcpy(&vec, (const char *)owner + table->vec_offset, sizeof(vec));
    return vec;
}

static size_t column_count(const struct table *table) {
    size_t count = 0;
    while (count < MOST_COLUMNS && table->columns[count].size) count++;
    return count;
}

static inline uint8_t *put_number(uint8_t *out, uint64_t value) {
    for (; value >= 0x80; value >>= 7) *out++ = (uint8_t)(value | 0x80);
    *out = (uint8_t)value;
    return out + 1;
}

/* Returns where the number ends, or NULL. */
static inline const uint8_t *take_number(const uint8_t *at, const uint8_t *end, uint64_t *value) {
    *value = 0;
    for (unsigned shift = 0; at < end && shift < 64; shift += 7) {
        uint8_t byte = *at++;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) return at;
    }
    return NULL;
}

/* Copies of a constant size compile to one move. */
static inline void copy_field(void *to, const void *from, size_t size) {
    switch (size) {
    case 8: memcpy(to, from, 8); break;
    case 4: memcpy(to, from, 4); break;
    case 2: memcpy(to, from, 2); break;
    default: memcpy(to, from, 1);
    }
}

static inline uint64_t field_of(const uint8_t *row, struct column column) {
    uint64_t value = 0;
    copy_field(&value, row + column.offset, column.size);
    return value;
}

static uint8_t *put_plain_row(const struct table *table, size_t columns, const uint8_t *row, uint8_t *out) {
    for (size_t i = 0; i < columns; i++) out = put_number(out, field_of(row, table->columns[i]));
    return out;
}

/* The sign of a difference goes in its lowest bit. */
static uint8_t *put_packed_row(const struct table *table, size_t columns, const uint8_t *row, uint64_t *last,
                               uint8_t *out) {
    uint64_t differences[MOST_COLUMNS];
    unsigned changed = 0;
    for (size_t i = 0; i < columns; i++) {
        differences[i] = field_of(row, table->columns[i]) - last[i];
        last[i] += differences[i];
        changed |= (unsigned)(differences[i] != 0) << i;
    }
    for (out = put_number(out, changed); changed; changed &= changed - 1) {
        uint64_t difference = differences[__builtin_ctz(changed)];
        out = put_number(out, difference << 1 ^ -(difference >> 63));
    }
    return out;
}

static uint8_t *put_rows(const struct table *table, const uint8_t *rows, size_t count, uint8_t *out) {
    size_t columns = column_count(table);
    uint64_t last[MOST_COLUMNS] = {0};
    out = put_number(put_number(out, columns), count);
    if (!columns) return mempcpy(out, rows, count);
    for (const uint8_t *row = rows; row < rows + count * table->row_size; row += table->row_size)
        out =
            table->is_packed ? put_packed_row(table, columns, row, last, out) : put_plain_row(table, columns, row, out);
    return out;
}

bool table_write(const struct table *table, const void *owner, size_t *done, byte_vec *out) {
    byte_vec vec = load_vec(table, owner);
    if (*done >= vec.count) return false;
    size_t rows = MIN(vec.count - *done, (size_t)ROWS_PER_ENTRY);
    size_t start = entries_begin(out, table->entry_type);
    vec_reserve(out, out->count + (rows * (column_count(table) + 1) + 2) * LONGEST_NUMBER);
    out->count =
        (size_t)(put_rows(table, vec.items + *done * table->row_size, rows, out->items + out->count) - out->items);
    entries_end(out, start);
    *done += rows;
    return true;
}

static const uint8_t *take_plain_row(const struct table *table, uint64_t columns, uint8_t *row, const uint8_t *at,
                                     const uint8_t *end) {
    for (uint64_t i = 0, value = 0; at && i < columns; i++) {
        at = take_number(at, end, &value);
        if (i < MOST_COLUMNS && table->columns[i].size)
            copy_field(row + table->columns[i].offset, &value, table->columns[i].size);
    }
    return at;
}

/* `row` must be a copy of the one before. */
static const uint8_t *take_packed_row(const struct table *table, uint8_t *row, const uint8_t *at, const uint8_t *end) {
    uint64_t changed = 0;
    at = take_number(at, end, &changed);
    for (uint64_t number = 0; at && changed; changed &= changed - 1) {
        at = take_number(at, end, &number);
        int i = __builtin_ctzll(changed);
        if (i >= MOST_COLUMNS || !table->columns[i].size) continue;
        uint64_t value = field_of(row, table->columns[i]) + (number >> 1 ^ -(number & 1));
        copy_field(row + table->columns[i].offset, &value, table->columns[i].size);
    }
    return at;
}

static bool take_rows(const struct table *table, uint64_t columns, uint8_t *rows, uint64_t count, const uint8_t *at,
                      const uint8_t *end) {
    if (!columns) {
        memcpy(rows, at, count);
        return true;
    }
    for (uint8_t *row = rows; at && row < rows + count * table->row_size; row += table->row_size) {
        if (table->is_packed && row > rows) memcpy(row, row - table->row_size, table->row_size);
        at = table->is_packed ? take_packed_row(table, row, at, end) : take_plain_row(table, columns, row, at, end);
    }
    return at != NULL;
}

static bool read_table(const struct table *table, void *owner, const struct entry *entry) {
    const uint8_t *end = entry->payload + entry->length;
    uint64_t columns = 0;
    uint64_t rows = 0;
    const uint8_t *at = take_number(entry->payload, end, &columns);
    if (at) at = take_number(at, end, &rows);
    if (!at) return false;
    /* Each row takes at least a byte, so a false count cannot ask for much more memory than the file has. */
    if (rows > (uint64_t)(end - at) || (columns == 0) != (column_count(table) == 0)) return false;

    byte_vec vec = load_vec(table, owner);
    if (vec.count + rows >= UINT32_MAX) return false;
    /* One spare row stays zero, which ends the last name even in a damaged file. */
    if ((vec.count + rows + 1) * table->row_size > vec.bytes) {
        vec.items = vec_make_room(vec.items, &vec.bytes, vec.count + rows + 1, table->row_size);
    }
    bool whole = take_rows(table, columns, vec.items + vec.count * table->row_size, rows, at, end);
    if (whole) vec.count += rows;
    memcpy((char *)owner + table->vec_offset, &vec, sizeof(vec));
    return whole;
}

bool tables_read(const struct table *tables, size_t count, void *owner, const struct entry *entry) {
    for (size_t i = 0; i < count; i++) {
        if (tables[i].entry_type == entry->type) return read_table(&tables[i], owner, entry);
    }
    return true;
}
