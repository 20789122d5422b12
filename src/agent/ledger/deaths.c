#include "agent/ledger/deaths.h"

#include <sys/param.h>

#include "agent/ledger/ledger.h"
#include "base/hash.h"

enum { LONGEST_SEARCH = 8 };

enum { SLOTS_IN_A_GROUP = DEATH_SLOTS / 64 };
_Static_assert(DEATH_SLOTS % 64 == 0, "every slot needs a bit of death_groups");

void deaths_count(struct live_block block) {
    uint64_t key = (uint64_t)block.site << 32 | block.born;
    for (uint64_t at = hash_mix(0, key), end = at + LONGEST_SEARCH; at != end; at++) {
        struct death_slot *slot = &recording.ledger.deaths[at % DEATH_SLOTS];
        uint64_t present = RELAXED_GET(slot->key);
        if (!present) __atomic_compare_exchange_n(&slot->key, &present, key, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
        if (present && present != key) continue;
        __atomic_fetch_add(&slot->bytes, block.size, __ATOMIC_RELAXED);
        uint64_t group = (uint64_t)1 << (at % DEATH_SLOTS / SLOTS_IN_A_GROUP);
        if (!present) __atomic_fetch_or(&recording.ledger.death_groups, group, __ATOMIC_RELEASE);
        return;
    }
}

static void add_rows_of(struct death_slot *group) {
    for (struct death_slot *slot = group; slot < group + SLOTS_IN_A_GROUP; slot++) {
        uint64_t key = RELAXED_GET(slot->key);
        if (!key) continue;
        RELAXED_SET(slot->key, 0);
        uint32_t born = (uint32_t)key - MIN((uint32_t)key, recording.first_birth);
        struct death death = {(uint32_t)agent.timeline.samples.count - 1, (uint32_t)(key >> 32), born,
                              __atomic_exchange_n(&slot->bytes, 0, __ATOMIC_RELAXED)};
        if (death.bytes >= LARGE_BLOCK && !agent.timeline.sites.items[death.site].resource)
            vec_push(&agent.timeline.deaths, death);
    }
}

void deaths_add_rows(void) {
    uint64_t groups = __atomic_exchange_n(&recording.ledger.death_groups, 0, __ATOMIC_ACQUIRE);
    for (; groups; groups &= groups - 1)
        add_rows_of(&recording.ledger.deaths[(size_t)__builtin_ctzll(groups) * SLOTS_IN_A_GROUP]);
}
