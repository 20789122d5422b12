#include "agent/ledger/steady_sites.h"

#include <sys/param.h>

#include "agent/core/stable_table.h"

/* A site is steady once it has had no new high for so many samples, which is longer than a rise takes to be suspect. */
enum { CALM_SAMPLES = 16 };
/* One run of small blocks in so many is entered all the same. */
enum { SAMPLED_BITS = 5 };
/* Samples thin out, and one long call may keep millions of blocks. So it ends too after so many sampled runs that
 * have each found more, with none between that found less. */
enum { RISING_RUNS = 4 };

struct highs {
    struct tally last;    /* at the sample before */
    struct tally floor;   /* the most that it has had at two samples in a row, since one may come in mid-step */
    uint32_t risen_at;    /* a birth */
    uint32_t rises;       /* at which it had kept its blocks, since it last lost half */
    uint32_t streak;      /* of any rises, with no calm in between */
    uint32_t steady_from; /* a birth; atomic, like the next two */
    uint32_t rising_runs;
    int64_t most_at_runs;
};

static struct highs *highs;

bool steady_sites_have_skipped;

void steady_sites_start(void) { highs = stable_table_make(MOST_SITES * sizeof(*highs)); }

void steady_sites_make_room(size_t sites) { stable_table_extend(highs, sites * sizeof(*highs)); }

static uint32_t after_calm(void) { return recording_birth() + CALM_SAMPLES; }

void steady_sites_add(uint32_t site) { RELAXED_SET(highs[site].steady_from, after_calm()); }

void steady_sites_allow(bool is_allowed) { RELAXED_SET(recording.steady_from, is_allowed ? recording_birth() : 0); }

/* A tensor's data is always entered, so a leak of tensors shows in the bytes before the sampled blocks have it. */
static bool has_risen(struct highs *high, struct tally tally) {
    struct tally floor = {MIN(tally.bytes, high->last.bytes), MIN(tally.blocks, high->last.blocks)};
    bool rises =
        floor.blocks > high->floor.blocks || (floor.bytes > high->floor.bytes && tally.blocks > high->last.blocks);
    high->floor = (struct tally){MAX(high->floor.bytes, floor.bytes), MAX(high->floor.blocks, floor.blocks)};
    high->last = tally;
    return rises;
}

/* One that has kept more again and again is never steady: if it filled a ring, to enter its blocks anew would look like
 * a leak. While it goes on rising no other is either, since a snapshot will want the dates of what holds its blocks.
 * A sample finds other threads in mid-step, so their work in hand has a new high now and then, by chance. */
void steady_sites_see(uint32_t site, struct tally tally, bool has_kept) {
    const struct site *own = &agent.timeline.sites.items[site];
    struct highs *high = &highs[site];
    if (site < SITE_FIRST_STACK || own->pooled || own->resource) return;
    if (high->rises < STEPS_TO_RECUR && tally.blocks * 2 < high->last.blocks) high->rises = 0;
    if (!has_risen(high, tally)) return;
    high->streak = recording_birth() - high->risen_at < CALM_SAMPLES ? high->streak + 1 : 1;
    high->risen_at = recording_birth();
    bool is_news = (high->streak == 1 && has_kept) || high->streak == STEPS_TO_RECUR;
    if (is_news) RELAXED_ADD(recording.stirs, 1);
    high->rises += has_kept;
    RELAXED_SET(high->steady_from, high->rises >= STEPS_TO_RECUR ? UINT32_MAX : after_calm());
    if (high->streak >= STEPS_TO_RECUR && RELAXED_GET(recording.steady_from))
        RELAXED_SET(recording.steady_from, after_calm());
}

/* By chance, since any fixed period may be that of the job's own loop. */
static bool is_sampled(void) {
    this_thread.dice = this_thread.dice * 1664525 + 1013904223;
    return this_thread.dice >> (32 - SAMPLED_BITS) == 0;
}

static APART void see_between_samples(uint32_t site) {
    struct highs *high = &highs[site];
    int64_t gain = tallies_of(site).blocks - RELAXED_GET(high->most_at_runs);
    if (gain < 0) RELAXED_SET(high->rising_runs, 0);
    if (gain <= 0) return;
    RELAXED_ADD(high->most_at_runs, gain);
    if (RELAXED_ADD(high->rising_runs, 1) < RISING_RUNS) return;
    RELAXED_SET(high->steady_from, after_calm());
    RELAXED_ADD(recording.stirs, 1);
}

/* Zero stands for never. */
static bool has_come(uint32_t birth) { return birth - 1 < recording_birth(); }

bool steady_sites_skip_next(uint32_t site) {
    if (!has_come(RELAXED_GET(recording.steady_from))) return false;
    if (UNLIKELY(!has_come(RELAXED_GET(highs[site].steady_from)))) return false;
    if (UNLIKELY(is_sampled())) {
        see_between_samples(site);
        return false;
    }
    if (UNLIKELY(!RELAXED_GET(steady_sites_have_skipped)))
        __atomic_store_n(&steady_sites_have_skipped, true, __ATOMIC_SEQ_CST);
    return true;
}
