#include "trend/suspects.h"

#include <sys/param.h>

#include "base/hash.h"

enum { FURTHEST_OWN_LINE = 4096, MOST_LATER_LOOPS = 16, SMALL_SWING = 64 << 10 };
enum { SMALLEST_TWIN = SMALLEST_KEPT / STEPS_TO_JUDGE, SMALLEST_ITEM = 4096 };

struct relative {
    uint64_t family;
    uint32_t site;
    bool has_changed; /* since the last look */
    bool waits;       /* to be placed alone, if it is not with others */
};

struct search {
    const struct histories *histories;
    const struct loops *loops;
    const uint32_t *since;
    trends *out;
    struct map whole_of_clock; /* an index plus one; the clock's runs follow it */
    struct history history;
    VEC(struct relative) others;
    id_vec later_loops; /* for sites that lie in no loop that is known */
};

/* Some sites, and the stretch that they follow so far. */
struct choice {
    const uint32_t *sites;
    size_t count;
    uint32_t index; /* plus one */
    struct suspect suspect;
    bool is_in_step;
    uint64_t own_turns; /* of the user's innermost loop around them, if that is short and has judged them */
};

static uint32_t whole_of(struct search *search, uint32_t clock) {
    if (map_get(&search->whole_of_clock, clock + 1)) return map_get(&search->whole_of_clock, clock + 1) - 1;
    uint32_t index = (uint32_t)search->out->count;
    *map_slot(&search->whole_of_clock, clock + 1) = index + 1;
    stretches runs = {0};
    stretches_add_runs(search->loops, clock, &runs);
    vec_push(search->out, (struct suspects){.stretch = stretches_whole(search->loops, clock)});
    vec_each(const struct stretch, run, &runs) vec_push(search->out, (struct suspects){.stretch = *run});
    vec_free(&runs);
    return index;
}

/* A running job looks a turn ahead in a short loop, since what the last turn leaves may be gone as soon as it ends. */
static bool rises(struct search *search, const struct choice *choice, uint32_t index, struct suspect *out) {
    const struct stretch *stretch = &search->out->items[index].stretch;
    bool is_short = stretch->turns < STEPS_TO_SNAPSHOT;
    size_t fewest = STEPS_TO_RECUR - (search->since && is_short && !stretch->has_end);
    if (stretch->samples.count <= fewest || (is_short && !search->loops->of_clock.items[stretch->clock].is_users) ||
        (search->since && !choice->index && *vec_last(&stretch->samples) < *search->since))
        return false;
    histories_read(search->histories, choice->sites, choice->count, stretch, &search->history);
    *out = (struct suspect){.site = choice->sites[0]};
    return suspect_examine(&search->history, stretch, fewest, out);
}

/* From the loop that the sites follow so far, which is further out. Nobody counts the turns of a comprehension. */
static bool takes_over(const struct search *search, const struct choice *choice, const struct stretch *stretch,
                       const struct suspect *suspect) {
    const struct timeline *timeline = search->loops->timeline;
    const struct activity *clocks = search->loops->of_clock.items;
    const struct stretch *held = &search->out->items[choice->index - 1].stretch;
    if (clocks[held->clock].is_users != clocks[stretch->clock].is_users) return clocks[stretch->clock].is_users;
    /* A short loop may have too little of it to be judged at all. */
    bool is_plain_step = stretch->clock == search->loops->step && stretch->clock >= CLOCK_LOOP;
    if (choice->suspect.gained < held->least_gain && stretch->least_gain <= 0 &&
        (suspect->rate >= DEFAULT_MIN_RATE || is_plain_step))
        return true;
    bool is_frequent =
        held->turns >= STEPS_TO_JUDGE && stretch->turns <= held->turns * FEW_STEPS && suspect->rate >= DEFAULT_MIN_RATE;
    if (stretch->clock < CLOCK_SECONDS)
        return suspect->in_every_turn || held->is_step || is_frequent || (suspect->is_fine && choice->is_in_step);
    const struct location *loop = &timeline->locations.items[timeline->clocks.items[stretch->clock].location];
    const struct location *line =
        &timeline->locations.items[timeline_users_location(timeline, suspect->site, FURTHEST_OWN_LINE)];
    if (stretch->is_detail || (loop->file == line->file && loop->line == line->line)) return false;
    return clocks[stretch->clock].outer && (suspect->in_every_turn || suspect->is_fine);
}

static void consider(struct search *search, struct choice *choice, uint32_t index) {
    struct suspect suspect;
    const struct stretch *stretch = &search->out->items[index].stretch;
    if (!rises(search, choice, index, &suspect) || (choice->index && !takes_over(search, choice, stretch, &suspect)))
        return;
    if (!choice->index && stretch->clock == search->loops->step && suspect.strikes <= choice->own_turns) return;
    choice->index = index + 1;
    choice->suspect = suspect;
}

static void consider_runs(struct search *search, struct choice *choice, uint32_t clock) {
    for (size_t index = whole_of(search, clock) + 1;
         index < search->out->count && search->out->items[index].stretch.is_run; index++) {
        struct choice fresh = {.sites = choice->sites, .count = choice->count};
        consider(search, &fresh, (uint32_t)index);
        if (fresh.index && fresh.suspect.gained > choice->suspect.gained) *choice = fresh;
    }
}

static const struct stretch *stretch_of(struct search *search, uint32_t clock) {
    uint32_t index = whole_of(search, clock);
    return &search->out->items[index].stretch;
}

/* Its own loops from the outside in, then the job's step, then single runs, and at last the time after all loops. */
static void choose(struct search *search, struct choice *choice) {
    const struct loops *loops = search->loops;
    const struct activity *clocks = loops->of_clock.items;
    uint32_t nest[DEEPEST_CLOCK];
    size_t depth = 0;
    bool has_step = false;
    for (uint32_t at = loops_around(loops, choice->sites[0]); at && depth < DEEPEST_CLOCK; at = clocks[at].outer)
        nest[depth++] = clocks[at].counted_by;
    for (size_t i = depth; i-- > 0;) {
        const struct stretch *stretch = stretch_of(search, nest[i]);
        choice->is_in_step |= stretch->is_step;
        bool is_short = stretch->turns < STEPS_TO_JUDGE && clocks[nest[i]].is_users && nest[i] != loops->step;
        choice->own_turns = is_short ? stretch->turns : 0;
        has_step |= nest[i] == loops->step;
        if (!stretch->is_detail || !loops_is_inner(loops, nest[i])) consider(search, choice, whole_of(search, nest[i]));
    }
    /* What a weaker sign counted may have been turns after all, of a loop whose rare ones do something else too. It
     * has no say against a surer count that is long enough to judge by. */
    const struct clock *rows = loops->timeline->clocks.items;
    bool is_unsure = depth && stretch_of(search, nest[0])->samples.count <= STEPS_TO_RECUR;
    for (uint32_t at = is_unsure ? rows[nest[0]].replaces : 0; at && !choice->index; at = rows[at].replaces) {
        has_step |= at == loops->step;
        consider(search, choice, whole_of(search, at));
    }
    bool is_open = !choice->index || !clocks[search->out->items[choice->index - 1].stretch.clock].is_users;
    if (loops->step && !has_step && (is_open || loops->step < CLOCK_SECONDS))
        consider(search, choice, whole_of(search, loops->step));
    for (size_t i = 0; i < search->later_loops.count && !depth && !choice->index; i++)
        consider(search, choice, whole_of(search, search->later_loops.items[i]));
    for (size_t i = 0; i < depth && !choice->index; i++) consider_runs(search, choice, nest[i]);
    if (!choice->index && loops->step && stretch_of(search, CLOCK_SECONDS)->samples.count >= STEPS_TO_JUDGE)
        consider(search, choice, whole_of(search, CLOCK_SECONDS));
}

static bool place(struct search *search, const uint32_t *sites, size_t count, bool must_suffice) {
    struct choice choice = {.sites = sites, .count = count};
    choose(search, &choice);
    if (!choice.index) return false;
    struct suspects *suspects = &search->out->items[choice.index - 1];
    if (must_suffice && choice.suspect.gained < suspects->stretch.least_gain) return false;
    suspect_follow_up(search->histories, &suspects->stretch, &choice.suspect);
    if (search->histories->timeline->sites.items[sites[0]].resource) {
        vec_push(&suspects->piles, choice.suspect);
        return true;
    }
    vec_push(&suspects->list, choice.suspect);
    for (size_t i = 1; i < count; i++) vec_push(&suspects->followers, (struct follower){sites[i], sites[0]});
    return true;
}

static uint32_t line_of(const struct timeline *timeline, uint32_t site) {
    return timeline->frames.items[timeline->sites.items[site].frame].location;
}

/* The innermost line, the innermost of the user's own, and the loop. */
static uint64_t family_of(const struct timeline *timeline, uint32_t site) {
    const struct site *own = &timeline->sites.items[site];
    uint64_t lines = hash_pair(line_of(timeline, site), timeline_users_location(timeline, site, FURTHEST_OWN_LINE));
    return hash_mix(hash_mix(lines, own->clock), hash_mix(hash_pair(own->pooled, own->space), own->resource));
}

static bool is_in_short_loop(const struct search *search, uint32_t site) {
    const struct activity *loop = &search->loops->of_clock.items[loops_around(search->loops, site)];
    return loop->is_users && loop->turns < STEPS_TO_JUDGE && loop->samples;
}

/* To four bits, since a line may make a few small blocks besides its item. */
static uint64_t roughly(uint64_t bytes) {
    uint64_t unit = 1;
    while (bytes / unit >= 16) unit *= 2;
    return (bytes + unit / 2) / unit * unit;
}

/* A queue that takes two in and gives one out may be filled from two lines. They run in the same turns, and their items
 * have one size. */
static uint64_t twins_of(const struct search *search, uint32_t site) {
    const struct site *own = &search->histories->timeline->sites.items[site];
    uint32_t clock = loops_around(search->loops, site);
    const struct activity *loop = &search->loops->of_clock.items[clock ? clock : search->loops->step];
    if (!loop->samples || own->resource || search->histories->highs.items[site].bytes < SMALLEST_TWIN) return 0;
    struct change last = histories_at(search->histories, site, loop->last_sample);
    if (last.live <= 0 && loop->samples > 1) last = histories_at(search->histories, site, loop->last_sample - 1);
    if (last.live < SMALLEST_TWIN) return 0;
    uint32_t tick = loop->first_sample;
    for (uint32_t moved = histories_last_move(search->histories, site, loop->last_tick); tick < moved;)
        tick = search->loops->of_sample.items[tick].next;
    return hash_mix(hash_pair(own->clock, tick), roughly(histories_least_gain(search->histories, site, SMALLEST_ITEM)));
}

static bool by_family(const void *left, const void *right) {
    return ((const struct relative *)left)->family < ((const struct relative *)right)->family;
}

/* Where each step has a new stack, as in a recursion, each site jumps once and only their sum rises. A first turn
 * may take another way through its line, too. Afterwards those that are left are sorted into twins. */
static void place_families(struct search *search) {
    id_vec sites = {0};
    bool has_changed = false;
    vec_sort(&search->others, by_family);
    vec_each(struct relative, relative, &search->others) {
        vec_push(&sites, relative->site);
        has_changed |= relative->has_changed;
        if (relative < vec_last(&search->others) && relative[1].family == relative->family) continue;
        bool is_placed =
            has_changed && relative->family && sites.count > 1 && place(search, sites.items, sites.count, false);
        has_changed = false;
        for (; sites.count; sites.count--) {
            struct relative *member = relative + 1 - sites.count;
            member->family = is_placed ? 0 : twins_of(search, member->site);
            member->waits &= !is_placed;
        }
    }
    vec_free(&sites);
}

/* Most sites of a healthy job only swing among a few small blocks. One that leaks soon has more than it ever had. */
static bool has_news(const struct search *search, uint32_t site, uint32_t old_rows) {
    const struct site *own = &search->histories->timeline->sites.items[site];
    struct site_high high = search->histories->highs.items[site];
    bool only_swings = search->since && high.bytes < SMALL_SWING && !own->pooled && !own->resource;
    return (only_swings ? high.row : search->histories->changes.latest.items[site]) > old_rows;
}

/* A site with no news matters only to a relative that has some. This gives the others their families. */
static void drop_old_news(struct search *search) {
    const struct timeline *timeline = search->histories->timeline;
    struct map changed_lines = {0};
    vec_each(const struct relative, relative, &search->others) {
        if (relative->has_changed) *map_slot(&changed_lines, line_of(timeline, relative->site)) = 1;
    }
    size_t kept = 0;
    vec_each(struct relative, relative, &search->others) {
        bool may_be_twin = search->histories->highs.items[relative->site].bytes >= SMALLEST_TWIN;
        if (!may_be_twin && !map_get(&changed_lines, line_of(timeline, relative->site))) continue;
        relative->family = family_of(timeline, relative->site);
        search->others.items[kept++] = *relative;
    }
    search->others.count = kept;
    map_free(&changed_lines);
}

static void place_sites(struct search *search) {
    const struct timeline *timeline = search->histories->timeline;
    uint32_t old_rows = search->since ? timeline_changes_until(timeline, *search->since) : 0;
    uint32_t first_rows =
        timeline_changes_until(timeline, search->loops->of_clock.items[search->loops->step].first_sample);
    for (uint32_t site = SITE_NO_FRAME; site < timeline->sites.count; site++) {
        uint32_t row = search->histories->changes.latest.items[site];
        if (!row || site == SITE_OLDER_OBJECTS || site == SITE_ARENAS || timeline->sites.items[site].older) continue;
        const struct change *latest = &timeline->changes.items[row - 1];
        /* A short loop's family cannot spare the turn of a site that has been emptied. */
        bool is_empty = search->since && latest->live + latest->collected <= 0;
        if (is_empty && !is_in_short_loop(search, site)) continue;
        bool has_changed = has_news(search, site, old_rows);
        bool is_new = !is_empty && has_changed;
        /* One twin may rise by itself, and yet have too little without the other. */
        bool waits = is_new && twins_of(search, site);
        if (!(is_new && place(search, &site, 1, waits)) && site >= SITE_FIRST_STACK && row > MIN(first_rows, old_rows))
            vec_push(&search->others, (struct relative){0, site, has_changed, waits});
    }
    drop_old_news(search);
    place_families(search);
    place_families(search);
    vec_each(const struct relative, relative, &search->others) {
        if (relative->waits) place(search, &relative->site, 1, false);
    }
}

/* When tracking begins, the work in hand is replaced all at once. */
static double falling_rate(struct search *search, const struct stretch *stretch, uint32_t site) {
    series *freed = &search->history.live;
    histories_read(search->histories, &site, 1, stretch, &search->history);
    vec_each(struct point, point, freed) point->bytes = -point->bytes;
    rise_count_strikes(freed->items, freed->count, STEPS_TO_RECUR);
    size_t recent = MIN(freed->count, MAX(freed->count / 4, (size_t)STEPS_TO_SNAPSHOT));
    return MAX(rise_slope(freed->items + freed->count - recent, recent), 0);
}

static void add_up(struct search *search, struct suspects *suspects) {
    const struct timeline *timeline = search->histories->timeline;
    double peak = 0;
    vec_each(const struct suspect, suspect, &suspects->list)
        peak += MAX(suspect->gained, suspect->collected > 0 ? suspect->peak : 0) + (search->since ? suspect->rate : 0);
    vec_each(const struct suspect, pile, &suspects->piles) peak += pile->gained;
    if (peak < suspects->stretch.least_gain)
        suspects->list.count = suspects->followers.count = suspects->piles.count = 0;
    vec_each(const struct suspect, suspect, &suspects->list) {
        suspects->rate += suspect->rate;
        suspects->kept_rate += suspect->kept_rate;
        suspects->gained += suspect->gained;
        suspects->spent += suspect->spent;
        if (timeline->sites.items[suspect->site].pooled) suspects->pooled_rate += suspect->kept_rate;
    }
    for (uint32_t site = SITE_OLDER_OBJECTS; site < timeline->sites.count && suspects->list.count; site++) {
        if (timeline->sites.items[site].older)
            suspects->replaced_rate += falling_rate(search, &suspects->stretch, site);
    }
    if (suspects->list.count)
        suspects->replaced_pooled_rate = falling_rate(search, &suspects->stretch, SITE_OLDER_OBJECTS);
}

/* The sites of small objects are emptied when their tracking ends. The arenas lie in no loop, so each loop tries them.
 */
static void examine_arenas(struct search *search, uint32_t index) {
    const struct timeline *timeline = search->histories->timeline;
    struct suspects *suspects = &search->out->items[index];
    const struct stretch *stretch = &suspects->stretch;
    struct suspect arenas;
    if (stretch->is_run || stretch->is_detail || (stretch->is_followed && !stretch->works) ||
        !rises(search, &(struct choice){.sites = (uint32_t[]){SITE_ARENAS}, .count = 1}, index, &arenas))
        return;
    double tracked = 0;
    vec_each(const struct suspects, other, search->out) {
        vec_each(const struct suspect, suspect, &other->list)
            tracked += timeline->sites.items[suspect->site].pooled ? MAX(suspect->gained, suspect->peak) : 0;
    }
    if (arenas.gained >= MAX(stretch->least_gain, UNTRACKED_FACTOR * tracked)) suspects->unseen_rate = arenas.kept_rate;
}

void suspects_find(const struct histories *histories, const struct loops *loops, const uint32_t *since, trends *out) {
    *out = (trends){0};
    struct search search = {.histories = histories, .loops = loops, .since = since, .out = out};
    whole_of(&search, loops->nearest);
    for (uint32_t clock = CLOCK_LOOP; clock < loops->of_clock.count && loops->step; clock++) {
        const struct activity *loop = &loops->of_clock.items[clock];
        if (loop->is_users && loop->samples >= STEPS_TO_JUDGE && search.later_loops.count < MOST_LATER_LOOPS &&
            loop->first_work >= loops->of_clock.items[loops->step].last_work)
            vec_push(&search.later_loops, clock);
    }
    if (histories->timeline->samples.count) place_sites(&search);
    vec_each(struct suspects, suspects, out) add_up(&search, suspects);
    for (uint32_t index = 0; index < out->count && !since; index++) examine_arenas(&search, index);
    map_free(&search.whole_of_clock);
    history_free(&search.history);
    vec_free(&search.others);
    vec_free(&search.later_loops);
}

const struct suspect *suspects_largest(const struct suspects *suspects) {
    const struct suspect *largest = suspects->list.items;
    vec_each(const struct suspect, suspect, &suspects->list)
        largest = suspect->rate > largest->rate ? suspect : largest;
    return largest;
}

void suspects_free(trends *all) {
    vec_each(struct suspects, suspects, all) {
        stretches_free_one(&suspects->stretch);
        vec_free(&suspects->list);
        vec_free(&suspects->followers);
        vec_free(&suspects->piles);
    }
    vec_free(all);
}
