#include "base/map.h"

#include "base/memory.h"

static void grow(struct map *map) {
    struct map larger = {.capacity = map->capacity ? map->capacity * 2 : 256, .count = map->count};
    larger.entries = memory_resize(NULL, 0, larger.capacity * sizeof(struct map_entry));
    for (size_t i = 0; i < map->capacity; i++) {
        if (map->entries[i].used) *map_probe(&larger, map->entries[i].key) = map->entries[i];
    }
    map_free(map);
    *map = larger;
}

uint32_t *map_slot(struct map *map, uint64_t key) {
    if (map->count * 10 >= map->capacity * 7) grow(map);
    struct map_entry *entry = map_probe(map, key);
    if (!entry->used) {
        *entry = (struct map_entry){.key = key, .used = 1};
        map->count++;
    }
    return &entry->value;
}

/* Each later entry of the run moves into the hole if its probe would pass there. */
void map_remove(struct map *map, uint64_t key) {
    if (!map->capacity || !map_probe(map, key)->used) return;
    size_t mask = map->capacity - 1;
    size_t hole = (size_t)(map_probe(map, key) - map->entries);
    for (size_t next = (hole + 1) & mask; map->entries[next].used; next = (next + 1) & mask) {
        if (((next - map_home_of(map, map->entries[next].key)) & mask) < ((next - hole) & mask)) continue;
        map->entries[hole] = map->entries[next];
        hole = next;
    }
    map->entries[hole] = (struct map_entry){0};
    map->count--;
}

void map_free(struct map *map) {
    memory_release(map->entries, map->capacity * sizeof(struct map_entry));
    *map = (struct map){0};
}
