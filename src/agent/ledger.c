#include "agent/ledger.h"

#include <sys/param.h>

#include "agent/alarms.h"
#include "agent/forks.h"
#include "agent/native_stacks.h"
#include "agent/sites.h"
#include "agent/turns.h"

_Static_assert(MOST_SITES <= 1 << SHADOW_SITE_BITS, "a site must fit in its cell");

/* What one allocation adds to `work`, besides its size; and the most that its size adds, since a library's one large
 * scratch buffer says nothing of how much the job has done. */
enum { WORK_PER_BLOCK = 64, MOST_WORK_PER_BLOCK = 256 * 1024 };

enum { LARGE_BLOCK = 4096 };

struct tally {
    int64_t bytes;
    int64_t blocks;
};

struct account {
    struct tally primary; /* only the first thread writes this, so most jobs pay for no atomic addition */
    struct tally shared;
    int64_t collected;
    int64_t contained;
    struct {
        int64_t live;
        int64_t collected;
    } written;
};

/* What stands for every stack in MODE_COUNT. */
static struct stack unaligned = {.site = SITE_NO_FRAME};
static struct stack aligned = {.site = SITE_NO_FRAME};

static struct account *accounts;
static uint8_t *moved; /* a byte for each site */
static int64_t total;
static int64_t large_bytes;
static const int never_collecting;
static const int *collector_flag = &never_collecting;

void ledger_start(void) {
    accounts = memory_resize(NULL, 0, MOST_SITES * sizeof(*accounts));
    moved = memory_resize(NULL, 0, MOST_SITES);
}

void ledger_restart(void) {
    if (agent.mode == MODE_COUNT) aligned.site = sites_add(SITES_OF_ALIGNED, 0, SPACE_HOST);
    for (size_t site = 0; site < agent.timeline.sites.count; site++) {
        accounts[site].written.live = accounts[site].written.collected = 0;
        moved[site] = 1;
    }
    total = 0;
}

void ledger_clear(void) {
    shadow_clear();
    memset(accounts, 0, agent.timeline.sites.count * sizeof(*accounts));
    large_bytes = 0;
}

static int64_t live_bytes(const struct account *account) {
    return RELAXED_GET(account->primary.bytes) + RELAXED_GET(account->shared.bytes);
}

struct ledger_totals ledger_totals(void) {
    struct ledger_totals totals = {0};
    for (uint32_t id = SITE_IMPORT; id < agent.timeline.sites.count; id++) {
        const struct site *site = &agent.timeline.sites.items[id];
        if (site->older || site->pooled || id == SITE_ARENAS) continue;
        totals.all += live_bytes(&accounts[id]);
        if (id == aligned.site || site->space != SPACE_HOST) totals.tensors += live_bytes(&accounts[id]);
    }
    return totals;
}

void ledger_live(int64_t of_space[SPACE_COUNT]) {
    for (uint32_t id = SITE_IMPORT; id < agent.timeline.sites.count; id++)
        of_space[agent.timeline.sites.items[id].space] += live_bytes(&accounts[id]);
}

void ledger_watch_collector(const int *collecting) { collector_flag = collecting; }

int64_t ledger_add_changes(void) {
    const uint8_t *end = moved + agent.timeline.sites.count;
    for (uint8_t *flag = moved; (flag = memchr(flag, 1, (size_t)(end - flag))); flag++) {
        *flag = 0;
        struct account *account = &accounts[flag - moved];
        struct change now = {.site = (uint32_t)(flag - moved), .collected = RELAXED_GET(account->collected)};
        now.contained = RELAXED_GET(account->contained);
        now.live = live_bytes(account);
        now.blocks = RELAXED_GET(account->primary.blocks) + RELAXED_GET(account->shared.blocks);
        if (now.live == account->written.live && now.collected == account->written.collected) continue;
        total += now.site == SITE_OLDER_OBJECTS ? 0 : now.live - account->written.live;
        account->written.live = now.live;
        account->written.collected = now.collected;
        vec_push(&agent.timeline.changes, now);
    }
    return total;
}

void ledger_adjust(uint32_t site, int64_t bytes) {
    struct account *account = &accounts[site];
    int64_t blocks = (bytes > 0) - (bytes < 0);
    if (this_thread.primary) {
        RELAXED_SET(account->primary.bytes, account->primary.bytes + bytes);
        RELAXED_SET(account->primary.blocks, account->primary.blocks + blocks);
    } else {
        __atomic_fetch_add(&account->shared.bytes, bytes, __ATOMIC_RELAXED);
        __atomic_fetch_add(&account->shared.blocks, blocks, __ATOMIC_RELAXED);
    }
    RELAXED_SET(moved[site], 1);
    if (bytes >= LARGE_BLOCK || bytes <= -LARGE_BLOCK) __atomic_fetch_add(&large_bytes, bytes, __ATOMIC_RELAXED);
}

int64_t ledger_large_bytes(void) { return RELAXED_GET(large_bytes); }

void ledger_enter(const void *block, struct live_block entry) {
    struct live_block replaced;
    if (!shadow_put((uintptr_t)block, entry, &replaced)) {
        alarms_allocation_failed(entry.size, SPACE_HOST);
        agent_stop("it has no memory left for Stanch's map of live blocks");
        return;
    }
    if (replaced.site) ledger_adjust(replaced.site, -(int64_t)replaced.size);
    ledger_adjust(entry.site, (int64_t)entry.size);
}

static inline struct stack *stack_for(size_t size) {
    if (agent.mode == MODE_COUNT) return this_thread.aligning ? &aligned : &unaligned;
    return stacks_current(size);
}

static inline void observe(const struct stack *stack, const void *block, size_t size, uint32_t site, bool pooled) {
    if (stack->tokens) {
        RELAXED_SET(agent.work, RELAXED_GET(agent.work) + MIN(size, (size_t)MOST_WORK_PER_BLOCK) + WORK_PER_BLOCK);
        if (agent.mode == MODE_JOB) turns_observe(stack, size, pooled);
    }
    if (RELAXED_GET(native_stacks_wanted[site])) native_stacks_capture(block, site, size);
}

bool ledger_allocated(const void *block, size_t size, bool pooled) {
    struct stack *stack = stack_for(size);
    uint32_t site = pooled ? stack->pooled_site : stack->site;
    observe(stack, block, size, site, pooled);
    if (site) ledger_enter(block, (struct live_block){size, site, agent_birth()});
    return site != 0;
}

struct live_block ledger_observe(const void *block, size_t size, uint8_t space) {
    struct stack *stack = stack_for(SIZE_MAX);
    uint32_t site = sites_in_space(stack, space);
    observe(stack, block, size, site, false);
    return (struct live_block){size, site, agent_birth()};
}

bool ledger_is_collecting(void) { return RELAXED_GET(*collector_flag); }

void ledger_count_free(struct live_block entry) {
    if (ledger_is_collecting() || this_thread.gives_back) {
        if (this_thread.gives_back)
            __atomic_fetch_add(&accounts[entry.site].contained, (int64_t)entry.size, __ATOMIC_RELAXED);
        __atomic_fetch_add(&accounts[entry.site].collected, (int64_t)entry.size, __ATOMIC_RELAXED);
        forks_see_collected(entry);
    }
    ledger_adjust(entry.site, -(int64_t)entry.size);
}

struct live_block ledger_freed(const void *block) {
    struct live_block entry = shadow_take((uintptr_t)block);
    if (entry.site) ledger_count_free(entry);
    return entry;
}
