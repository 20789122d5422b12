#include "diagnose/peaks/profile.h"

#include <sys/param.h>

#include "diagnose/explain/describe.h"

struct turn {
    uint32_t first;
    uint32_t last;
    uint32_t loop; /* its location */
};

static uint32_t find_end(const struct trace *trace, const struct lifetime *peak, int direction) {
    uint32_t end = peak->born;
    for (uint32_t moment = end; moment && moment < trace->lifetimes.list.count; moment += (uint32_t)direction) {
        const struct lifetime *life = trace_life(trace, moment);
        if (!life || trace_loop_of(trace, life) != trace_loop_of(trace, peak)) continue;
        if (life->turn != peak->turn) break;
        end = moment;
    }
    return end;
}

/* A block that the snapshot lacks, or that has yet to get its role there, is known by its part in backward. */
static enum share share_of(const struct lifetime *life, uint32_t in_snapshot, struct turn turn) {
    uint8_t ends = life->flags & (BORN_IN_BACKWARD | FREED_IN_BACKWARD);
    if (in_snapshot && (in_snapshot - 1 != SHARE_OTHER || life->born < turn.first))
        return (enum share)(in_snapshot - 1);
    return ends == BORN_IN_BACKWARD ? SHARE_GRADIENTS : ends == FREED_IN_BACKWARD ? SHARE_ACTIVATIONS : SHARE_OTHER;
}

enum { NEEDLESS = SHARE_COUNT };

typedef VEC(struct band_change { double bytes[SHARE_COUNT + 1]; }) band_changes;

/* The block is in the band from `first` to `last`, both included. */
static void add_span(band_changes *changes, struct turn turn, size_t band, const struct lifetime *life, uint32_t first,
                     uint32_t last) {
    first = MAX(first, turn.first);
    last = MIN(last, turn.last);
    if (first > last) return;
    changes->items[first - turn.first].bytes[band] += (double)life->size;
    changes->items[last + 1 - turn.first].bytes[band] -= (double)life->size;
}

static void list_changes(const struct trace *trace, const struct map *in_snapshot, const release_plan *plan,
                         struct turn turn, band_changes *out) {
    vec_resize(out, (size_t)turn.last - turn.first + 2);
    vec_each(const struct lifetime, life, &trace->lifetimes.list) {
        if (!trace_is_here(trace, life)) continue;
        uint32_t release =
            life->born < plan->count && plan->items[life->born] ? plan->items[life->born] : NEVER_FREED + 1;
        add_span(out, turn, share_of(life, map_get(in_snapshot, life->born), turn), life, life->born,
                 MIN(life->freed, release - 1));
        add_span(out, turn, NEEDLESS, life, release, life->freed);
    }
}

static struct profile_point point_at(const struct trace *trace, const struct lifetime *life,
                                     const struct band_change *bands, const struct location *loop) {
    struct profile_point point = {.needless = bands->bytes[NEEDLESS]};
    for (size_t share = 0; share < SHARE_OTHER; share++) point.shares[share] = bands->bytes[share];
    point.shares[SHARE_OTHER] = MAX((double)life->level - profile_point_total(&point), 0);
    const struct location *place = trace_place_in(
        trace->timeline, life->site, (struct line_range){loop->file, loop->function, loop->line, UINT32_MAX});
    point.line = place ? place->line : 0;
    return point;
}

/* Of the moments that share a point, the highest stands for all. */
static void add_points(const struct trace *trace, const band_changes *changes, struct turn turn, struct peak *out) {
    const struct location *loop = &trace->timeline->locations.items[turn.loop];
    uint32_t stride = (turn.last - turn.first) / MOST_PROFILE_POINTS + 1;
    uint32_t latest = UINT32_MAX;
    struct band_change bands = {0};
    for (uint32_t moment = turn.first; moment <= turn.last; moment++) {
        const struct lifetime *life = &trace->lifetimes.list.items[moment];
        for (size_t band = 0; band <= NEEDLESS; band++)
            bands.bytes[band] += changes->items[moment - turn.first].bytes[band];
        if (!trace_is_here(trace, life)) continue;
        if ((moment - turn.first) / stride != latest || !out->profile.count)
            vec_push(&out->profile, (struct profile_point){0});
        latest = (moment - turn.first) / stride;
        if ((double)life->level > profile_point_total(vec_last(&out->profile)))
            *vec_last(&out->profile) = point_at(trace, life, &bands, loop);
    }
}

void profile_draw(struct diagnosis *diagnosis, const struct trace *trace, const struct graph *graph,
                  const byte_vec *shares, const release_plan *plan, struct peak *out) {
    const struct timeline *timeline = trace->timeline;
    const struct lifetime *peak = trace_life(trace, trace->moment);
    if (!peak) return;
    struct turn turn = {1, (uint32_t)trace->lifetimes.list.count - 1, trace_loop_of(trace, peak)};
    if (turn.loop) {
        const struct location *loop = &timeline->locations.items[turn.loop];
        turn = (struct turn){find_end(trace, peak, -1), find_end(trace, peak, 1), turn.loop};
        out->loop = describe_location(diagnosis, timeline, loop);
    }
    struct map in_snapshot = {0};
    band_changes changes = {0};
    vec_each(const struct traced_block, block, &graph->traced)
        *map_slot(&in_snapshot, block->born) = shares->items[block->node] + 1U;
    list_changes(trace, &in_snapshot, plan, turn, &changes);
    add_points(trace, &changes, turn, out);
    vec_free(&changes);
    map_free(&in_snapshot);
}
