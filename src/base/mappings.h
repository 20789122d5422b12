/* The process's address space, so that a word can be checked before it is followed. */
#ifndef STANCH_BASE_MAPPINGS_H
#define STANCH_BASE_MAPPINGS_H

#include <string.h>

#include "base/hash.h"
#include "base/vec.h"

struct mapping {
    uintptr_t start;
    uintptr_t end;
    uint64_t file; /* see mappings_file_id */
    bool readable;
    bool writable;
    bool nameless_shared; /* shared memory that no file in /dev/shm stands for */
    bool holds_file;      /* it keeps something open, with or without a path */
    bool from_file;
    bool device; /* to read it can have effects */
    bool shared_memory;
    bool stack;
    bool heap; /* what brk makes */
};

/* In order of address. */
typedef VEC(struct mapping) mappings;

struct span {
    uintptr_t start;
    uintptr_t end;
    bool is_anonymous;
};

/* Likewise. */
struct spans {
    struct span *items;
    size_t count;
};

static inline uint64_t mappings_file_id(uint64_t device, uint64_t inode) { return hash_pair(device, inode); }

/* It allocates nothing. It stops, and fails, once `visit` returns false. */
bool mappings_each(bool (*visit)(void *context, const struct mapping *mapping), void *context);
bool mappings_read_all(mappings *out);
/* Drops devices too. mappings_read does both. */
void mappings_keep_readable(mappings *all);
bool mappings_read(mappings *out);
const struct mapping *mappings_find(const mappings *all, uintptr_t address);
bool mappings_cover(const mappings *all, uintptr_t address, size_t length);

/* The first that ends above the address, or NULL. */
const struct span *spans_from(struct spans spans, uintptr_t address);

static inline bool spans_touch(struct spans spans, uintptr_t address, size_t length) {
    const struct span *span = spans_from(spans, address);
    return span && span->start < address + length;
}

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
