/* A hash map from 64-bit keys to 32-bit values. All zeroes is an empty one, and a value of zero means "absent". */
#ifndef STANCH_BASE_MAP_H
#define STANCH_BASE_MAP_H

#include <stddef.h>
#include <stdint.h>

#include "base/hash.h"

struct map_entry {
    uint64_t key;
    uint32_t value;
    uint32_t used;
};

struct map {
    struct map_entry *entries;
    size_t capacity;
    size_t count;
};

static inline size_t map_home_of(const struct map *map, uint64_t key) {
    return (hash_mix(0, key) >> 7) & (map->capacity - 1);
}

/* The key's entry, or the free one that it would take. The map must have room. */
static inline struct map_entry *map_probe(const struct map *map, uint64_t key) {
    size_t index = map_home_of(map, key);
    while (map->entries[index].key != key && map->entries[index].used) index = (index + 1) & (map->capacity - 1);
    return &map->entries[index];
}

static inline uint32_t map_get(const struct map *map, uint64_t key) {
    return map->capacity ? map_probe(map, key)->value : 0;
}

/* The key's value, added as zero if it was missing. The pointer holds until the next call of this function. */
uint32_t *map_slot(struct map *map, uint64_t key);
void map_remove(struct map *map, uint64_t key);
void map_free(struct map *map);

#endif
