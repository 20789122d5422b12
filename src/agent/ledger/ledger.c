#include "agent/ledger/ledger.h"

#include <sys/param.h>

#include "agent/snapshot/urgent_snapshots.h"
#include "agent/steps/clocks.h"
#include "agent/core/forked_children.h"
#include "agent/core/stable_table.h"
#include "agent/stacks/backtraces.h"
#include "agent/alloc/address_limit.h"
#include "agent/ledger/sites.h"
#include "agent/steps/turns.h"

_Static_assert(MOST_SITES <= 1 << SHADOW_SITE_BITS, "a site must fit in its cell");

/* What one allocation adds to `work`, besides its size; and the most that its size adds, since a library's one large
 * scratch buffer says nothing of how much the job has done. */
enum { WORK_PER_BLOCK = 64, MOST_WORK_PER_BLOCK = 256 * 1024 };

enum { LARGE_BLOCK = 4096 };

/* Under a stack that has settled, only every so many small blocks are looked at. */
enum { EVENTS_PER_LOOK = 32 };

struct account {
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
static int64_t total;
static int64_t large_bytes;
static const int never_collecting;
static const int *collector_flag = &never_collecting;

void ledger_start(void) {
    accounts = stable_table_make(MOST_SITES * sizeof(*accounts));
    tallies_start();
}

void ledger_make_room(size_t sites) {
    stable_table_extend(accounts, sites * sizeof(*accounts));
    tallies_make_room(sites);
}

void ledger_restart(void) {
    if (agent.mode == MODE_COUNT) aligned.site = sites_add(SITES_OF_ALIGNED, 0, SPACE_HOST);
    for (size_t site = 0; site < agent.timeline.sites.count; site++)
        accounts[site].written.live = accounts[site].written.collected = 0;
    tallies_restart();
    this_thread.settled = NULL;
    this_thread.work = 0;
    total = 0;
}

void ledger_clear(void) {
    shadow_clear();
    tallies_clear();
    memset(accounts, 0, agent.timeline.sites.count * sizeof(*accounts));
    large_bytes = 0;
}

struct ledger_totals ledger_totals(void) {
    struct ledger_totals totals = {0};
    for (uint32_t id = SITE_IMPORT; id < agent.timeline.sites.count; id++) {
        const struct site *site = &agent.timeline.sites.items[id];
        if (site->older || site->pooled || id == SITE_ARENAS) continue;
        int64_t bytes = tallies_of(id).bytes;
        totals.all += bytes;
        if (id == aligned.site || site->space != SPACE_HOST) totals.tensors += bytes;
    }
    return totals;
}

void ledger_live(int64_t of_space[SPACE_COUNT]) {
    for (uint32_t id = SITE_IMPORT; id < agent.timeline.sites.count; id++)
        of_space[agent.timeline.sites.items[id].space] += tallies_of(id).bytes;
}

void ledger_watch_collector(const int *collecting) { collector_flag = collecting; }

static void add_change(uint32_t site) {
    struct account *account = &accounts[site];
    struct tally tally = tallies_of(site);
    struct change now = {site, tally.bytes, RELAXED_GET(account->collected), tally.blocks,
                         RELAXED_GET(account->contained)};
    if (now.live == account->written.live && now.collected == account->written.collected) return;
    total += site == SITE_OLDER_OBJECTS ? 0 : now.live - account->written.live;
    account->written.live = now.live;
    account->written.collected = now.collected;
    vec_push(&agent.timeline.changes, now);
}

int64_t ledger_add_changes(void) {
    tallies_each_moved(add_change);
    return total;
}

void ledger_adjust(uint32_t site, int64_t bytes) {
    tallies_add(site, (struct tally){bytes, (bytes > 0) - (bytes < 0)});
    if (UNLIKELY(bytes >= LARGE_BLOCK || bytes <= -LARGE_BLOCK))
        __atomic_fetch_add(&large_bytes, bytes, __ATOMIC_RELAXED);
}

int64_t ledger_large_bytes(void) { return RELAXED_GET(large_bytes); }

static __attribute__((noinline, cold)) void give_up(size_t size) {
    urgent_snapshots_allocation_failed(size, SPACE_HOST);
    address_limit_for(0);
    agent_stop("it has no memory left for Stanch's map of live blocks");
}

static __attribute__((noinline, cold)) void count_unseen_free(struct live_block entry) {
    ledger_adjust(entry.site, -(int64_t)entry.size);
}

void ledger_enter(const void *block, struct live_block entry) {
    struct live_block replaced;
    if (!shadow_put((uintptr_t)block, entry, &replaced)) {
        give_up(entry.size);
        return;
    }
    if (replaced.site) count_unseen_free(replaced);
    ledger_adjust(entry.site, (int64_t)entry.size);
}

static inline struct stack *stack_for(size_t size) {
    if (UNLIKELY(agent.mode == MODE_COUNT)) return this_thread.aligning ? &aligned : &unaligned;
    return stacks_current(size);
}

void ledger_add_work(void) {
    RELAXED_SET(agent.work, RELAXED_GET(agent.work) + this_thread.work);
    this_thread.all_work += this_thread.work;
    this_thread.work = 0;
}

static void look_for_steps(const struct stack *stack, size_t size, bool pooled) {
    this_thread.settled = turns_observe(stack, size, pooled) ? stack : NULL;
    if (++this_thread.events < EVENTS_PER_LOOK && size < LARGE_BLOCK) return;
    this_thread.events = 0;
    clocks_count_seconds();
}

static inline void observe(const struct stack *stack, const void *block, size_t size, uint32_t site, bool pooled) {
    if (!stack->tokens) return;
    this_thread.work += (uint32_t)MIN(size, (size_t)MOST_WORK_PER_BLOCK) + WORK_PER_BLOCK;
    ledger_add_work();
    if (agent.mode == MODE_JOB) look_for_steps(stack, size, pooled);
    if (UNLIKELY(RELAXED_GET(backtraces_wanted[site]))) backtraces_capture(block, site, size);
}

WHOLE APART bool ledger_allocated(const void *block, size_t size, bool pooled) {
    struct stack *stack = stack_for(size);
    uint32_t site = pooled ? stack->pooled_site : stack->site;
    observe(stack, block, size, site, pooled);
    if (site) ledger_enter(block, (struct live_block){size, site, agent_birth()});
    return site != 0;
}

bool ledger_allocated_plainly(const void *block, size_t size) {
    const struct stack *stack = this_thread.settled;
    if (size - 1 >= SHADOW_LARGE_BLOCK - 1 || this_thread.events >= EVENTS_PER_LOOK || !stacks_is_current(stack))
        return false;
    struct live_block entry = {size, stack->site, agent_birth()};
    if (UNLIKELY(RELAXED_GET(backtraces_wanted[entry.site])) || !shadow_put_small((uintptr_t)block, entry))
        return false;
    this_thread.events++;
    this_thread.work += (uint32_t)size + WORK_PER_BLOCK;
    tallies_add(entry.site, (struct tally){(int64_t)size, 1});
    return true;
}

struct live_block ledger_observe(const void *block, size_t size, uint8_t space) {
    struct stack *stack = stack_for(SIZE_MAX);
    uint32_t site = sites_in_space(stack, space);
    observe(stack, block, size, site, false);
    return (struct live_block){size, site, agent_birth()};
}

bool ledger_is_collecting(void) { return RELAXED_GET(*collector_flag); }

static APART void count_collected(struct live_block entry) {
    if (this_thread.gives_back)
        __atomic_fetch_add(&accounts[entry.site].contained, (int64_t)entry.size, __ATOMIC_RELAXED);
    __atomic_fetch_add(&accounts[entry.site].collected, (int64_t)entry.size, __ATOMIC_RELAXED);
    forked_children_see_collected(entry);
}

void ledger_count_free(struct live_block entry) {
    if (UNLIKELY(ledger_is_collecting() || this_thread.gives_back)) count_collected(entry);
    ledger_adjust(entry.site, -(int64_t)entry.size);
}

bool ledger_freed_plainly(const void *block) {
    struct live_block entry;
    if (UNLIKELY(ledger_is_collecting() || this_thread.gives_back) || !shadow_take_small((uintptr_t)block, &entry))
        return false;
    tallies_add(entry.site, (struct tally){-(int64_t)entry.size, -(entry.size != 0)});
    return true;
}

struct live_block ledger_freed(const void *block) {
    struct live_block entry = shadow_take((uintptr_t)block);
    if (entry.site) ledger_count_free(entry);
    return entry;
}
