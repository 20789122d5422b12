#include "base/names.h"

#include <string.h>

#include "base/hash.h"

/* The hash is the name's identity. One round would let a word cancel a difference in the word before it. */
static uint64_t hash_words(const char *text, size_t length) {
    uint64_t hash = hash_mix(0, length);
    uint64_t word = 0;
    for (; length >= sizeof(word); text += sizeof(word), length -= sizeof(word)) {
        memcpy(&word, text, sizeof(word));
        hash = hash_mix(hash_mix(hash, word), 0);
    }
    for (word = 0; length-- > 0;) word = word << 8 | (uint8_t)text[length];
    return hash_mix(hash, word);
}

name_id names_add_bytes(struct names *names, const char *text, size_t length) {
    if (length == 0) return 0;
    if (names->text.count == 0) vec_push(&names->text, 0);
    uint32_t *slot = map_slot(&names->index, hash_words(text, length));
    if (!*slot) {
        size_t start = names->text.count;
        vec_resize(&names->text, start + length + 1);
        memcpy(names->text.items + start, text, length);
        *slot = (name_id)start;
    }
    return *slot;
}

name_id names_add(struct names *names, const char *text) { return names_add_bytes(names, text, strlen(text)); }

name_id names_find(const struct names *names, const char *text) {
    if (!names->text.count) return 0;
    const uint8_t *end = names->text.items + names->text.count;
    size_t size = strlen(text) + 1;
    for (const uint8_t *at = names->text.items; (at = memmem(at, (size_t)(end - at), text, size)); at++) {
        if (at > names->text.items && !at[-1]) return (name_id)(at - names->text.items);
    }
    return 0;
}

const char *names_get(const struct names *names, name_id id) {
    return id < names->text.count ? (const char *)names->text.items + id : "";
}

void names_free(struct names *names) {
    vec_free(&names->text);
    map_free(&names->index);
}
