#include "diagnose/cells.h"

#include "base/text.h"

static VEC(struct cell) cells;

void cells_load(const char *strings, size_t size) {
    const char *parts[3];
    size_t count = 0;
    for (size_t start = 0, end = 0; end < size; end++) {
        if (strings[end]) continue;
        parts[count++ % COUNT_OF(parts)] = strings + start;
        start = end + 1;
        if (count % COUNT_OF(parts) == 0) vec_push(&cells, (struct cell){parts[0], parts[1], parts[2]});
    }
}

const struct cell *cells_find(const char *file) {
    vec_each(const struct cell, cell, &cells) {
        if (text_equal(cell->file, file)) return cell;
    }
    return NULL;
}
