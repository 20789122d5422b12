#include "agent/ledger/steady_sites.h"

#include <sys/param.h>

#include "agent/core/stable_table.h"

/* A site is steady once it has had no new high for so many samples, which is longer than a rise takes to be suspect. */
enum { CALM_SAMPLES = 16 };
/* One run of small blocks in so many is entered all the same. */
enum { SAMPLED_BITS = 5 };
/* One long call may keep millions with no sample in between. This bounds how many of them the ledger misses. */
enum { MOST_STEADY_BLOCKS = 256 };

struct highs {
    struct tally last;  /* at the sample before */
    struct tally floor; /* the most that it has had at two samples in a row, since one may come in mid-step */
    uint32_t risen_at;  /* a birth */
    uint32_t rises;
    uint32_t streak;      /* of those, with no calm in between */
    uint32_t steady_from; /* a birth; atomic */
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

/* One that has risen again and again is never steady: if it filled a ring, to enter its blocks anew would look like a
 * leak. While it goes on rising no other is either, since a snapshot will want the dates of what holds its blocks. */
void steady_sites_see(uint32_t site, struct tally tally) {
    const struct site *own = &agent.timeline.sites.items[site];
    struct highs *high = &highs[site];
    if (site < SITE_FIRST_STACK || own->pooled || own->resource || !has_risen(high, tally)) return;
    high->streak = recording_birth() - high->risen_at < CALM_SAMPLES ? high->streak + 1 : 1;
    high->risen_at = recording_birth();
    bool is_lasting = ++high->rises >= STEPS_TO_RECUR || RELAXED_GET(high->steady_from) == UINT32_MAX;
    RELAXED_SET(high->steady_from, is_lasting ? UINT32_MAX : after_calm());
    if (high->streak >= STEPS_TO_RECUR && RELAXED_GET(recording.steady_from))
        RELAXED_SET(recording.steady_from, after_calm());
}

/* By chance, since any fixed period may be that of the job's own loop. */
static bool is_sampled(void) {
    this_thread.dice = this_thread.dice * 1664525 + 1013904223;
    return this_thread.dice >> (32 - SAMPLED_BITS) == 0;
}

static APART void see_between_samples(uint32_t site) {
    if (tallies_of(site).blocks > MOST_STEADY_BLOCKS) RELAXED_SET(highs[site].steady_from, UINT32_MAX);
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
