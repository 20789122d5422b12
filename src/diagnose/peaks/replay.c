#include "diagnose/peaks/replay.h"

#include <sys/param.h>

#include "base/hash.h"
#include "base/map.h"

/* A record from outside may have stacks of any depth. */
enum { DEEPEST_STACK = 1024 };

static bool is_in(const struct location *place, struct line_range range) {
    return place->file == range.file && place->function == range.function && place->line >= range.first &&
           place->line <= range.last;
}

static const struct location *place_of(const struct timeline *timeline, uint32_t frame) {
    return &timeline->locations.items[timeline->frames.items[frame].location];
}

const struct location *trace_place_in(const struct timeline *timeline, uint32_t site, struct line_range range) {
    for (uint32_t frame = timeline->sites.items[site].frame, depth = 0; frame && depth < DEEPEST_STACK;
         frame = timeline->frames.items[frame].caller, depth++) {
        if (is_in(place_of(timeline, frame), range)) return place_of(timeline, frame);
    }
    return NULL;
}

/* It is the same whoever calls the function. */
static uint64_t key_within(const struct timeline *timeline, uint32_t site, struct line_range function) {
    uint64_t key = 0;
    for (uint32_t frame = timeline->sites.items[site].frame, depth = 0; frame && depth < DEEPEST_STACK;
         frame = timeline->frames.items[frame].caller, depth++) {
        key = hash_mix(key, timeline->frames.items[frame].location);
        if (is_in(place_of(timeline, frame), function)) break;
    }
    return key;
}

void replay_find_kin(const struct trace *trace, const id_vec *examples, struct line_range function, id_vec *out) {
    enum { UNKNOWN, KIN, STRANGER };
    struct map keys = {0};
    byte_vec of_site = {0};
    vec_resize(&of_site, trace->timeline->sites.count);
    vec_each(const uint32_t, born, examples)
        *map_slot(&keys, key_within(trace->timeline, trace_life(trace, *born)->site, function)) = 1;
    vec_each(const struct lifetime, life, &trace->lifetimes.list) {
        if (!trace_is_here(trace, life) || !(life->flags & MAY_BE_TENSOR)) continue;
        uint8_t *answer = &of_site.items[life->site];
        if (*answer == UNKNOWN)
            *answer = map_get(&keys, key_within(trace->timeline, life->site, function)) ? KIN : STRANGER;
        if (*answer == KIN) vec_push(out, life->born);
    }
    vec_free(&of_site);
    map_free(&keys);
}

static name_id outermost_function(const struct timeline *timeline, uint32_t site) {
    uint32_t frame = timeline->sites.items[site].frame;
    for (int depth = 0; frame && timeline->frames.items[frame].caller && depth < DEEPEST_STACK; depth++)
        frame = timeline->frames.items[frame].caller;
    return frame ? place_of(timeline, frame)->function : 0;
}

/* What another thread allocates says nothing of where this one is. */
enum whereabouts { NOT_ASKED, INSIDE, OUTSIDE, OTHER_THREAD };

struct passage {
    const struct trace *trace;
    struct line_range lines;
    name_id thread; /* its outermost function */
    byte_vec of_site;
};

static enum whereabouts whereabouts_of(struct passage *passage, uint32_t site) {
    const struct timeline *timeline = passage->trace->timeline;
    uint8_t *answer = &passage->of_site.items[site];
    if (*answer == NOT_ASKED)
        *answer = trace_place_in(timeline, site, passage->lines)          ? INSIDE
                  : outermost_function(timeline, site) == passage->thread ? OUTSIDE
                                                                          : OTHER_THREAD;
    return (enum whereabouts) * answer;
}

/* A loop's body may allocate nowhere else, and then only its turns show that the lines were left. */
static bool turns_between(const struct passage *passage, const struct lifetime *earlier, const struct lifetime *later) {
    uint32_t loop = trace_loop_of(passage->trace, earlier);
    struct line_range before = {passage->lines.file, passage->lines.function, 1, passage->lines.first - 1};
    return earlier->turn != later->turn && loop == trace_loop_of(passage->trace, later) &&
           is_in(&passage->trace->timeline->locations.items[loop], before);
}

/* For each moment, the next at which the job is seen to have left the lines. */
static void find_exits(struct passage *passage, id_vec *exits) {
    const struct lifetimes *all = &passage->trace->lifetimes;
    const struct lifetime *next = NULL;
    uint32_t exit = 0;
    vec_resize(exits, all->list.count + 1);
    for (uint32_t moment = (uint32_t)all->list.count; moment-- > 0;) {
        const struct lifetime *life = trace_life(passage->trace, moment);
        enum whereabouts where = life ? whereabouts_of(passage, life->site) : OTHER_THREAD;
        if (where == INSIDE && next && turns_between(passage, life, next)) exit = next->born;
        exits->items[moment] = exit;
        if (where == OUTSIDE) exit = moment;
        if (where != OTHER_THREAD) next = life;
    }
}

/* A turn is seen to begin only at its first allocation, and the block's last use may have come just before that. */
static bool may_be_of_next_turn(struct passage *passage, const struct lifetime *life) {
    const struct trace *trace = passage->trace;
    const struct lifetime *next = trace_life(trace, life->used + 1);
    if (trace->lifetimes.list.items[life->used].site == life->use_site || !next ||
        whereabouts_of(passage, next->site) != INSIDE)
        return false;
    return trace_place_in(trace->timeline, life->use_site, passage->lines)->line <=
           trace_place_in(trace->timeline, next->site, passage->lines)->line;
}

void replay_plan_after(const struct trace *trace, const id_vec *blocks, struct line_range lines, release_plan *out) {
    struct passage passage = {trace, lines, .thread = 0};
    id_vec exits = {0};
    vec_resize(out, trace->lifetimes.list.count);
    vec_resize(&passage.of_site, trace->timeline->sites.count);
    vec_each(const uint32_t, born, blocks) {
        const struct lifetime *life = trace_life(trace, *born);
        if (life->used >= trace->lifetimes.list.count || (life->flags & ADDRESS_TAKEN) ||
            (exits.count ? whereabouts_of(&passage, life->use_site) != INSIDE
                         : !trace_place_in(trace->timeline, life->use_site, lines)))
            continue;
        if (!exits.count) {
            passage.thread = outermost_function(trace->timeline, life->use_site);
            find_exits(&passage, &exits);
        }
        out->items[*born] = exits.items[life->used + may_be_of_next_turn(&passage, life)];
    }
    vec_free(&exits);
    vec_free(&passage.of_site);
}

/* A caller has a lower number than the frames that it calls. */
static bool is_called_from(const struct timeline *timeline, uint32_t site, uint32_t caller) {
    uint32_t frame = timeline->frames.items[timeline->sites.items[site].frame].caller;
    while (frame > caller) frame = timeline->frames.items[frame].caller;
    return frame == caller;
}

void replay_plan_at_once(const struct trace *trace, const id_vec *blocks, release_plan *out) {
    enum { MOST_BLOCKS_OF_OPERATOR = 16 };
    vec_resize(out, trace->lifetimes.list.count);
    vec_each(const uint32_t, born, blocks) {
        const struct lifetime *life = trace_life(trace, *born);
        uint32_t moment = life->used + 1;
        const struct site *sites = trace->timeline->sites.items;
        while (moment < life->used + MOST_BLOCKS_OF_OPERATOR && trace_life(trace, moment) &&
               sites[trace_life(trace, moment)->site].frame == sites[life->use_site].frame)
            moment++;
        bool is_argument = is_called_from(trace->timeline, life->use_site, sites[life->site].frame);
        while (is_argument && trace_life(trace, moment) &&
               is_called_from(trace->timeline, trace_life(trace, moment)->site, sites[life->site].frame))
            moment++;
        out->items[*born] = moment;
    }
}

double replay_fall(const struct trace *trace, const release_plan *plan) {
    size_t count = trace->lifetimes.list.count;
    VEC(double) changes = {0};
    vec_resize(&changes, count + 1);
    for (size_t born = 1; born < plan->count; born++) {
        const struct lifetime *life = &trace->lifetimes.list.items[born];
        uint32_t release = plan->items[born];
        if (!release || release > life->freed || release >= count) continue;
        changes.items[release] += (double)life->size;
        changes.items[MIN((size_t)life->freed + 1, count)] -= (double)life->size;
    }
    double gone = 0;
    double highest = 0;
    double highest_without = 0;
    for (size_t moment = 1; moment < count; moment++) {
        const struct lifetime *life = &trace->lifetimes.list.items[moment];
        gone += changes.items[moment];
        if (!trace_is_here(trace, life)) continue;
        highest = MAX(highest, (double)life->level);
        highest_without = MAX(highest_without, (double)life->level - gone);
    }
    vec_free(&changes);
    return highest - highest_without;
}
