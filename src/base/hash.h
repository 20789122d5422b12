#ifndef STANCH_BASE_HASH_H
#define STANCH_BASE_HASH_H

#include <stddef.h>
#include <stdint.h>

static inline uint64_t hash_mix(uint64_t state, uint64_t value) {
    uint64_t product = (state ^ value) * 0x9e3779b97f4a7c15ULL + 0x2545f4914f6cdd1dULL;
    return product ^ (product >> 29);
}

static inline uint64_t hash_pair(uint64_t first, uint64_t second) { return hash_mix(hash_mix(0, first), second); }

static inline uint64_t hash_bytes(uint64_t state, const char *bytes, size_t length) {
    for (size_t i = 0; i < length; i++) state = hash_mix(state, (uint8_t)bytes[i]);
    return hash_mix(state, length);
}

#endif
