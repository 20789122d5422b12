#include "record/tables.h"

#include <string.h>
#include <sys/param.h>

#include "record/rows.h"

enum { ROWS_PER_ENTRY = 1 << 16 };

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

const uint8_t *rows_take_number(const uint8_t *at, const uint8_t *end, uint64_t *value) {
    *value = 0;
    for (unsigned shift = 0; at < end && shift < 64; shift += 7) {
        uint8_t byte = *at++;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) return at;
    }
    return NULL;
}

static uint8_t *put_rows(const struct table *table, const uint8_t *rows, size_t count, uint8_t *out) {
    size_t columns = column_count(table);
    out = rows_put_number(rows_put_number(out, columns), count);
    if (!columns) return mempcpy(out, rows, count);
    return table->put ? table->put(rows, count, out) : rows_put(table, rows, count, out);
}

bool table_write(const struct table *table, const void *owner, size_t *done, byte_vec *out) {
    byte_vec vec = load_vec(table, owner);
    if (*done >= vec.count) return false;
    size_t rows = MIN(vec.count - *done, (size_t)ROWS_PER_ENTRY);
    size_t start = entries_begin(out, table->entry_type);
    vec_reserve(out, out->count + (rows * MAX(column_count(table), (size_t)1) + 2) * LONGEST_NUMBER);
    out->count =
        (size_t)(put_rows(table, vec.items + *done * table->row_size, rows, out->items + out->count) - out->items);
    entries_end(out, start);
    *done += rows;
    return true;
}

static bool take_rows(const struct table *table, uint64_t columns, uint8_t *rows, uint64_t count, const uint8_t *at,
                      const uint8_t *end) {
    size_t known = column_count(table);
    if (!known) {
        memcpy(rows, at, count);
        return true;
    }
    size_t taken = table->take && columns == known ? table->take(rows, count, &at, end) : 0;
    for (uint8_t *row = rows + taken * table->row_size; row < rows + count * table->row_size; row += table->row_size) {
        for (uint64_t i = 0; i < columns; i++) {
            uint64_t value = 0;
            at = rows_take_number(at, end, &value);
            if (!at) return false;
            if (i < known) rows_copy_field(row + table->columns[i].offset, &value, table->columns[i].size);
        }
    }
    return true;
}

static bool read_table(const struct table *table, void *owner, const struct entry *entry) {
    const uint8_t *end = entry->payload + entry->length;
    uint64_t columns = 0;
    uint64_t rows = 0;
    const uint8_t *at = rows_take_number(entry->payload, end, &columns);
    if (at) at = rows_take_number(at, end, &rows);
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
