/* A hash map from 64-bit keys to 32-bit values. All zeroes is an empty one, and a value of zero means "absent". */
#ifndef STANCH_BASE_MAP_H
#define STANCH_BASE_MAP_H

#include <stddef.h>
#include <stdint.h>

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

uint32_t map_get(const struct map *map, uint64_t key);
/* The key's value, added as zero if it was missing. The pointer holds until the next call of this function. */
uint32_t *map_slot(struct map *map, uint64_t key);
void map_remove(struct map *map, uint64_t key);
void map_free(struct map *map);

#endif
