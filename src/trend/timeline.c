#include "trend/timeline.h"

#include <string.h>

#include "base/hash.h"
#include "base/text.h"

void timeline_start(struct timeline *timeline) {
    vec_resize(&timeline->locations, 1);
    vec_resize(&timeline->frames, 1);
    for (uint32_t site = 0; site < SITE_FIRST_STACK; site++) {
        vec_push(&timeline->sites, (struct site){.pooled = site == SITE_OTHER_OBJECTS || site == SITE_OLDER_OBJECTS});
    }
    for (int kind = 0; kind < CLOCK_LOOP; kind++) vec_push(&timeline->clocks, (struct clock){.kind = (uint8_t)kind});
}

static void drop_replaced_facts(struct timeline *timeline) {
    size_t kept = 0;
    vec_each(const struct fact, fact, &timeline->facts) {
        size_t place = 0;
        while (place < kept && timeline->facts.items[place].key != fact->key) place++;
        timeline->facts.items[place] = *fact;
        kept += place == kept;
    }
    timeline->facts.count = kept;
}

void timeline_clear_history(struct timeline *timeline) {
    drop_replaced_facts(timeline);
    timeline->samples.count = timeline->changes.count = timeline->ticks.count = 0;
    timeline->gauges.count = timeline->forks.count = timeline->child_frees.count = 0;
    timeline->reserves.count = timeline->open_scopes.count = timeline->deaths.count = 0;
    timeline->books.count = timeline->stocks.count = 0;
    timeline->high_water_parts.count = timeline->high_waters.count = timeline->crests.count = 0;
}

void timeline_add_sample(struct timeline *timeline, struct sample sample) {
    sample.changes_end = (uint32_t)timeline->changes.count;
    sample.ticks_end = (uint32_t)timeline->ticks.count;
    vec_push(&timeline->samples, sample);
}

void timeline_set_fact(struct timeline *timeline, const char *key, const char *value) {
    if (text_equal(timeline_fact(timeline, key), value)) return;
    struct fact fact = {.key = names_add(&timeline->names, key)};
    fact.value = names_add(&timeline->names, value);
    vec_push(&timeline->facts, fact);
}

const char *timeline_fact(const struct timeline *timeline, const char *key) {
    for (size_t i = timeline->facts.count; i-- > 0;) {
        const struct fact *fact = &timeline->facts.items[i];
        if (text_equal(names_get(&timeline->names, fact->key), key)) return names_get(&timeline->names, fact->value);
    }
    return "";
}

/* The arenas stand for Python's small objects, which are tracked only part of the time. */
void timeline_live(const struct timeline *timeline, size_t samples, double of_space[SPACE_COUNT]) {
    byte_vec seen = {0};
    vec_resize(&seen, timeline->sites.count);
    memset(of_space, 0, SPACE_COUNT * sizeof(*of_space));
    for (size_t i = timeline_changes_until(timeline, samples); i-- > 0;) {
        const struct change *change = &timeline->changes.items[i];
        const struct site *site = &timeline->sites.items[change->site];
        if (!site->pooled && !site->resource && !seen.items[change->site])
            of_space[site->space] += (double)change->live;
        seen.items[change->site] = 1;
    }
    vec_free(&seen);
}

struct reserve timeline_reserve(const struct timeline *timeline, size_t samples, uint8_t space) {
    struct reserve latest = {0};
    vec_each(const struct reserve, reserve, &timeline->reserves) {
        if (reserve->space == space && reserve->samples <= samples) latest = *reserve;
    }
    return latest;
}

struct stock timeline_stock(const struct timeline *timeline, size_t samples, uint8_t resource) {
    struct stock latest = {0};
    vec_each(const struct stock, stock, &timeline->stocks) {
        if (stock->resource == resource && stock->samples <= samples) latest = *stock;
    }
    return latest;
}

uint32_t timeline_users_location(const struct timeline *timeline, uint32_t site, int frames) {
    for (uint32_t id = timeline->sites.items[site].frame; id && frames-- > 0; id = timeline->frames.items[id].caller) {
        uint32_t location = timeline->frames.items[id].location;
        if (timeline->locations.items[location].user) return location;
    }
    return 0;
}

/* Workers are started from many places, so only the innermost frames count. */
uint32_t timeline_site_key(const struct timeline *timeline, uint32_t site) {
    enum { FRAMES = 4 };
    uint64_t hash = 0;
    uint32_t frame = timeline->sites.items[site].frame;
    for (int depth = 0; frame && depth < FRAMES; depth++, frame = timeline->frames.items[frame].caller) {
        const struct location *location = &timeline->locations.items[timeline->frames.items[frame].location];
        const char *function = names_get(&timeline->names, location->function);
        hash = hash_bytes(hash_mix(hash, location->line), function, strlen(function));
    }
    return (uint32_t)hash | 1;
}

static bool forks_are_valid(const struct timeline *timeline) {
    vec_each(const struct fork_event, fork, &timeline->forks) {
        if (fork->sample >= timeline->samples.count) return false;
        if (fork > timeline->forks.items && fork->sample < fork[-1].sample) return false;
    }
    vec_each(const struct child_frees, frees, &timeline->child_frees) {
        if (frees->site >= timeline->sites.count) return false;
    }
    return true;
}

static bool reserves_are_valid(const struct timeline *timeline) {
    vec_each(const struct reserve, reserve, &timeline->reserves) {
        if (reserve->space >= SPACE_COUNT) return false;
        if (reserve > timeline->reserves.items && reserve->samples < reserve[-1].samples) return false;
    }
    vec_each(const struct open_scopes, scopes, &timeline->open_scopes) {
        if (scopes->space >= SPACE_COUNT || scopes->sort >= SCOPE_SORTS) return false;
    }
    return true;
}

static bool stacks_are_valid(const struct timeline *timeline) {
    for (size_t i = 0; i < timeline->frames.count; i++) {
        const struct frame *frame = &timeline->frames.items[i];
        if ((frame->caller && frame->caller >= i) || frame->location >= timeline->locations.count) return false;
    }
    vec_each(const struct site, site, &timeline->sites) {
        if (site->frame >= timeline->frames.count || site->space >= SPACE_COUNT || site->resource >= RESOURCE_COUNT)
            return false;
    }
    vec_each(const struct death, death, &timeline->deaths) {
        if (death->site >= timeline->sites.count) return false;
    }
    return timeline->sites.count >= SITE_FIRST_STACK;
}

static bool clocks_are_valid(const struct timeline *timeline) {
    for (size_t i = 0; i < timeline->clocks.count; i++) {
        const struct clock *clock = &timeline->clocks.items[i];
        if ((clock->outer && clock->outer >= i) || (clock->replaces && clock->replaces >= i)) return false;
        if (clock->location >= timeline->locations.count || clock->kind != (i < CLOCK_LOOP ? i : CLOCK_LOOP))
            return false;
    }
    /* Steps are worked with as doubles. */
    const uint64_t most_ticks = (uint64_t)1 << 53;
    vec_each(const struct tick, tick, &timeline->ticks) {
        if (tick->clock >= timeline->clocks.count || tick->count > most_ticks) return false;
    }
    return timeline->clocks.count >= CLOCK_LOOP;
}

static bool samples_are_valid(const struct timeline *timeline) {
    const int64_t most_bytes = (int64_t)1 << 60;
    struct sample previous = {0};
    vec_each(const struct sample, sample, &timeline->samples) {
        if (sample->clock >= timeline->clocks.count) return false;
        if (sample->changes_end < previous.changes_end || sample->changes_end > timeline->changes.count) return false;
        if (sample->ticks_end < previous.ticks_end || sample->ticks_end > timeline->ticks.count) return false;
        previous = *sample;
    }
    vec_each(const struct change, change, &timeline->changes) {
        if (change->site >= timeline->sites.count || change->live > most_bytes || change->live < -most_bytes)
            return false;
        if (change->collected < 0 || change->collected > most_bytes) return false;
    }
    return true;
}

static bool high_waters_are_valid(const struct timeline *timeline) {
    vec_each(const struct high_water, mark, &timeline->high_waters) {
        if (mark->space >= SPACE_COUNT || mark->site >= timeline->sites.count) return false;
    }
    vec_each(const struct high_water_part, part, &timeline->high_water_parts) {
        if (part->site >= timeline->sites.count) return false;
    }
    return true;
}

bool timeline_is_valid(const struct timeline *timeline) {
    return stacks_are_valid(timeline) && clocks_are_valid(timeline) && samples_are_valid(timeline) &&
           forks_are_valid(timeline) && reserves_are_valid(timeline) && high_waters_are_valid(timeline);
}

static bool is_in_order(const struct timeline *timeline, struct sample previous, struct sample sample) {
    for (uint32_t i = previous.changes_end + 1; i < sample.changes_end; i++) {
        if (timeline->changes.items[i].site <= timeline->changes.items[i - 1].site) return false;
    }
    for (uint32_t i = previous.ticks_end + 1; i < sample.ticks_end; i++) {
        if (timeline->ticks.items[i].clock <= timeline->ticks.items[i - 1].clock) return false;
    }
    return sample.milliseconds >= previous.milliseconds;
}

bool timeline_is_consistent(const struct timeline *timeline) {
    if (!timeline_is_valid(timeline)) return false;
    struct sample previous = {0};
    vec_each(const struct sample, sample, &timeline->samples) {
        if (!is_in_order(timeline, previous, *sample)) return false;
        previous = *sample;
    }
    return previous.changes_end == timeline->changes.count && previous.ticks_end == timeline->ticks.count;
}

void timeline_free(struct timeline *timeline) {
    names_free(&timeline->names);
    vec_free(&timeline->locations);
    vec_free(&timeline->frames);
    vec_free(&timeline->sites);
    vec_free(&timeline->clocks);
    vec_free(&timeline->changes);
    vec_free(&timeline->ticks);
    vec_free(&timeline->samples);
    vec_free(&timeline->facts);
    vec_free(&timeline->gauges);
    vec_free(&timeline->forks);
    vec_free(&timeline->child_frees);
    vec_free(&timeline->reserves);
    vec_free(&timeline->open_scopes);
    vec_free(&timeline->deaths);
    vec_free(&timeline->books);
    vec_free(&timeline->stocks);
    vec_free(&timeline->high_water_parts);
    vec_free(&timeline->high_waters);
    vec_free(&timeline->crests);
}
