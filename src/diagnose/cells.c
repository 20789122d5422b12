#include "diagnose/cells.h"

#include <string.h>

#include "base/text.h"

static VEC(struct cell) cells;

void cells_load(const char *strings, size_t size) {
    const char *parts[3];
    size_t count = 0;
    for (const char *at = strings, *end; size && (end = memchr(at, '\0', size - (size_t)(at - strings)));
         at = end + 1) {
        parts[count++ % COUNT_OF(parts)] = at;
        if (count % COUNT_OF(parts) == 0) vec_push(&cells, (struct cell){parts[0], parts[1], parts[2]});
    }
}

const struct cell *cells_find(const char *file) {
    vec_each(const struct cell, cell, &cells) {
        if (text_equal(cell->file, file)) return cell;
    }
    return NULL;
}
