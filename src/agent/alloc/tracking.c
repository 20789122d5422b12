#include "agent/alloc/tracking.h"

#include <sys/param.h>

#include "agent/ledger/sites.h"
#include "agent/ledger/steady_sites.h"
#include "agent/models/models.h"
#include "agent/snapshot/urgent_snapshots.h"
#include "agent/stacks/backtraces.h"
#include "agent/stacks/stacks.h"
#include "agent/steps/clocks.h"
#include "agent/steps/turns.h"

/* What one allocation adds to `work`, besides its size; and the most that its size adds, since a library's one large
 * scratch buffer says nothing of how much the job has done. */
enum { WORK_PER_BLOCK = 64, MOST_WORK_PER_BLOCK = 256 * 1024 };

/* Under a stack that has settled, only every so many small blocks are looked at. */
enum { EVENTS_PER_LOOK = 64 };
/* A run of skipped blocks ends after a few KiB, so that the sample shows a leak of larger ones after as few bytes. */
enum { BYTES_PER_EVENT = 64 };

/* What stands for every stack in MODE_COUNT. */
static struct stack unaligned = {.site = SITE_NO_FRAME};
static struct stack aligned = {.site = SITE_NO_FRAME};

static void move_to_new_sites(struct stack *stack) {
    static uint32_t moves;
    uint32_t site = sites_add(SITES_OF_COUNTS + moves++ % MOST_SITES_OF_COUNTS, (struct site){0});
    RELAXED_SET(stack->site, site);
    RELAXED_SET(stack->pooled_site, sites_pooled_of(site));
    RELAXED_SET(stack->elsewhere, 0);
}

void tracking_count_anew(void) {
    move_to_new_sites(&unaligned);
    move_to_new_sites(&aligned);
}

struct counted tracking_counted(void) {
    struct counted counted = {.tensors = tallies_of(aligned.site).bytes,
                              .objects = tallies_of(unaligned.pooled_site).blocks};
    for (int space = SPACE_HOST + 1; space < SPACE_COUNT; space++) {
        uint32_t site = sites_find_in_space(unaligned.site, (uint8_t)space);
        if (site) counted.tensors += tallies_of(site).bytes;
    }
    counted.blocks = counted.tensors + tallies_of(unaligned.site).bytes;
    return counted;
}

static inline struct stack *stack_for(size_t size) {
    if (UNLIKELY(agent.mode == MODE_COUNT) && !RELAXED_GET(agent.counts_by_line))
        return this_thread.aligning ? &aligned : &unaligned;
    return stacks_current(size);
}

static void want_backtraces(void *site) { backtraces_want(*(uint32_t *)site); }

/* No safe point comes during one long call of native code, and after it there is no allocation left to unwind. */
static APART void see_overdue_review(uint32_t site) {
    static uint32_t seen_at;
    uint32_t birth = recording_birth();
    if (__atomic_exchange_n(&seen_at, birth, __ATOMIC_RELAXED) != birth) agent_locked_briefly(want_backtraces, &site);
}

static void look_for_steps(struct stack *stack, size_t size, bool pooled) {
    this_thread.settled = turns_observe(stack, size, pooled) ? stack : NULL;
    this_thread.settled_for_objects = pooled && turns_have_settled_for_objects(stack) ? stack : NULL;
    this_thread.skips_until = this_thread.settled && steady_sites_skip_next(stack->site) ? EVENTS_PER_LOOK : 0;
    models_see_allocation(stack, size);
    if (++this_thread.events < EVENTS_PER_LOOK && size < LARGE_BLOCK) return;
    this_thread.events = 0;
    urgent_snapshots_catch_up();
    clocks_count_seconds();
    if (RELAXED_GET(recording.samples) > RELAXED_GET(recording.reviewed) + FIRST_REVIEW)
        see_overdue_review(stack->site);
}

static inline void observe(struct stack *stack, const void *block, size_t size, uint32_t site, bool pooled) {
    if (!stack->tokens) {
        if (UNLIKELY(this_thread.observed) && stack->site == SITE_NO_FRAME) turns_see_no_frame();
        return;
    }
    this_thread.work += (uint32_t)MIN(size, (size_t)MOST_WORK_PER_BLOCK) + WORK_PER_BLOCK;
    ledger_add_work();
    if (agent.mode == MODE_JOB) look_for_steps(stack, size, pooled);
    if (UNLIKELY(RELAXED_GET(backtraces_wanted[site]))) {
        backtraces_capture(block, site, size);
        this_thread.settled = this_thread.settled_for_objects = NULL;
        this_thread.skips_until = 0;
    }
}

WHOLE APART bool tracking_enter(const void *block, size_t size, bool pooled) {
    struct stack *stack = stack_for(size);
    uint32_t site = pooled ? stack->pooled_site : stack->site;
    observe(stack, block, size, site, pooled);
    if (site) ledger_enter(block, (struct live_block){size, site, recording_birth()});
    return site != 0;
}

WHOLE APART bool tracking_enter_or_skip(const void *block, size_t size) {
    struct stack *stack = stack_for(size);
    this_thread.skips_until = 0;
    observe(stack, block, size, stack->site, false);
    if (this_thread.skips_until) return false;
    /* No pointer lies in the odd bytes. */
    if (stack->site == SITE_IMPORT) size = MAX(size / WORD * WORD, WORD);
    ledger_enter(block, (struct live_block){size, stack->site, recording_birth()});
    return true;
}

bool tracking_skips(size_t size) {
    if (this_thread.events >= this_thread.skips_until || !stacks_has_not_moved()) return false;
    this_thread.events += (uint8_t)(size / BYTES_PER_EVENT | 1);
    this_thread.work += (uint32_t)size + WORK_PER_BLOCK;
    return true;
}

bool tracking_enter_plainly(const void *block, size_t size, bool pooled) {
    const struct stack *stack = pooled ? this_thread.settled_for_objects : this_thread.settled;
    if (size - 1 >= SHADOW_LARGE_BLOCK - 1 || this_thread.events >= EVENTS_PER_LOOK || !stacks_is_current(stack))
        return false;
    struct live_block entry = {size, pooled ? stack->pooled_site : stack->site, recording_birth()};
    if (!shadow_put_small((uintptr_t)block, entry)) return false;
    this_thread.events++;
    this_thread.work += (uint32_t)size + WORK_PER_BLOCK;
    tallies_add(entry.site, (struct tally){(int64_t)size, 1});
    return true;
}

struct live_block tracking_observe(const void *block, size_t size, uint8_t space) {
    struct stack *stack = stack_for(SIZE_MAX);
    uint32_t site = sites_in_space(stack, space);
    observe(stack, block, size, site, false);
    return (struct live_block){size, site, recording_birth()};
}
