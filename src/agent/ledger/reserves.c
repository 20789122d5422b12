#include "agent/ledger/reserves.h"

#include <sys/param.h>

struct reserve_counts reserves_of_torch[SPACE_COUNT];
struct reserve_counts reserves_of_others[SPACE_COUNT];

static uint64_t at_most(int64_t bytes, uint64_t most) { return MIN((uint64_t)MAX(bytes, 0), most); }

/* The counts are not all from one moment, so each part gets no more than the others have left. */
static struct reserve read_counts(uint8_t space) {
    const struct reserve_counts *torch = &reserves_of_torch[space];
    const struct reserve_counts *others = &reserves_of_others[space];
    struct reserve now = {.space = space, .pool_site = RELAXED_GET(torch->pool_site)};
    now.capacity = RELAXED_GET(torch->capacity);
    now.reserved = at_most(RELAXED_GET(torch->reserved) + others->reserved, UINT64_MAX);
    now.allocated = at_most(RELAXED_GET(torch->allocated) + others->allocated, now.reserved);
    now.unseen = at_most(RELAXED_GET(torch->unseen), now.reserved);
    now.in_pools = at_most(RELAXED_GET(torch->in_pools), now.reserved - now.allocated);
    now.waiting = at_most(RELAXED_GET(torch->waiting), now.reserved - now.allocated - now.in_pools);
    return now;
}

bool reserves_add_rows(void) {
    bool stirred = false;
    for (int space = 0; space < SPACE_COUNT; space++) {
        const struct reserve *before = &recording.reserves_written[space];
        if (!(before->reserved | RELAXED_GET(reserves_of_torch[space].reserved) | reserves_of_others[space].reserved))
            continue;
        struct reserve now = read_counts((uint8_t)space);
        if (now.reserved == before->reserved && now.allocated == before->allocated && now.waiting == before->waiting &&
            now.in_pools == before->in_pools)
            continue;
        stirred |= now.reserved != before->reserved || now.waiting;
        now.samples = (uint32_t)agent.timeline.samples.count;
        recording.reserves_written[space] = now;
        vec_push(&agent.timeline.reserves, now);
    }
    return stirred;
}
