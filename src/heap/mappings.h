/* The process's address space, so that a word can be checked before it is followed. */
#ifndef STANCH_HEAP_MAPPINGS_H
#define STANCH_HEAP_MAPPINGS_H

#include <string.h>

#include "base/hash.h"
#include "base/vec.h"

struct mapping {
    uintptr_t start;
    uintptr_t end;
    uint64_t file; /* see mappings_file_id */
    bool from_file;
    bool shared_memory;
    bool stack;
    bool heap; /* what brk makes */
};

/* The readable ones, in order. Devices are left out: reading them can have effects. */
typedef VEC(struct mapping) mappings;

static inline uint64_t mappings_file_id(uint64_t device, uint64_t inode) { return hash_pair(device, inode); }

bool mappings_read(mappings *out);
const struct mapping *mappings_find(const mappings *all, uintptr_t address);
bool mappings_cover(const mappings *all, uintptr_t address, size_t length);

static inline uintptr_t word_at(uintptr_t address) {
    uintptr_t word;
    /* NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): callers check the address, or guard the read */
    memcpy(&word, (const void *)address, sizeof(word));
    return word;
}

static inline uint32_t half_word_at(uintptr_t address) {
    uint32_t half;
    memcpy(&half, (const void *)address, sizeof(half));
    return half;
}

#define WORD sizeof(uintptr_t)

#endif
