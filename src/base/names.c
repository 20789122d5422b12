#include "base/names.h"

#include <string.h>

#include "base/hash.h"

name_id names_add_bytes(struct names *names, const char *text, size_t length) {
    if (length == 0) return 0;
    if (names->text.count == 0) vec_push(&names->text, 0);
    uint32_t *slot = map_slot(&names->index, hash_bytes(0, text, length));
    if (!*slot) {
        size_t start = names->text.count;
        vec_resize(&names->text, start + length + 1);
        memcpy(names->text.items + start, text, length);
        *slot = (name_id)start;
    }
    return *slot;
}

name_id names_add(struct names *names, const char *text) { return names_add_bytes(names, text, strlen(text)); }

const char *names_get(const struct names *names, name_id id) {
    return id < names->text.count ? (const char *)names->text.items + id : "";
}

void names_free(struct names *names) {
    vec_free(&names->text);
    map_free(&names->index);
}
