#include "base/vec.h"

#include <string.h>
#include <sys/param.h>

void *vec_make_room(void *items, size_t *bytes, size_t count, size_t item_size) {
    if (count > SIZE_MAX / 4 / item_size) memory_exhausted();
    size_t wanted = MAX(count * item_size, *bytes + *bytes / 2 + 1);
    /* The kernel aligns only a mapping of whole huge pages, and splits them if they move to where they do not fit. */
    wanted = roundup(wanted, wanted > HUGE_PAGE / 2 ? HUGE_PAGE : 4 * KIB);
    if (MEMORY_IS_GUARDED) wanted = MAX(count * item_size, *bytes);
    items = memory_resize(items, *bytes, wanted);
    *bytes = wanted;
    return items;
}

void sort_items(void *items, size_t count, size_t item_size, bool (*before)(const void *, const void *)) {
    if (count < 2) return;
    size_t total = count * item_size;
    char *source = items;
    char *merged = memory_resize(NULL, 0, total);
    for (size_t run = item_size; run < total; run *= 2) {
        for (size_t start = 0; start < total; start += 2 * run) {
            size_t middle = MIN(start + run, total);
            size_t end = MIN(start + 2 * run, total);
            for (size_t left = start, right = middle, out = start; out < end; out += item_size) {
                bool take_right = left == middle || (right < end && before(source + right, source + left));
                size_t *next = take_right ? &right : &left;
                memcpy(merged + out, source + *next, item_size);
                *next += item_size;
            }
        }
        memcpy(source, merged, total);
    }
    memory_release(merged, total);
}
