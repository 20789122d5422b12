#include "diagnose/holders/causes.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/hash.h"
#include "base/text.h"

/* What one candidate holds of one suspect site. */
struct stake {
    uint32_t candidate;
    uint32_t suspect;
    double bytes;
    double descriptors;
    step_set steps_out; /* of its nodes that lead to untracked memory */
    step_set steps;
    bool accepted;
};

/* A suspect node, and the stake that it is a part of. */
struct claim {
    node_id node;
    uint32_t stake; /* an index plus one; 0 if no path leads to it */
};

struct candidate {
    struct cause cause;
    step_set steps;
    step_set steps_out;
    struct portion {
        double rate;
        uint32_t suspect;
    } largest[2]; /* on the host, and on a device */
};

struct site_total {
    double bytes;
    double accepted;
    double one_offs;
    step_set steps;
    step_set growing_steps; /* with no one-offs */
    int widest_span;
    bool waits_for_collector;
};

struct election {
    const struct analysis *analysis;
    const struct suspects *suspects;
    struct causes *out;
    struct map suspect_of_site; /* these maps give an index plus one */
    struct map candidate_of_holder;
    struct map stake_of_pair;
    struct dates dates;
    VEC(struct claim) claims;
    VEC(struct candidate) candidates;
    VEC(struct stake) stakes;
    VEC(struct site_total) totals;
};

/* A block belongs to the step whose sample came last before it. Those from before their site began to rise are not
 * suspect, nor are the young ones of a site that rises only in its aged bytes. */
static void date_nodes(struct election *election) {
    const struct graph *graph = election->analysis->graph;
    const struct suspects *suspects = election->suspects;
    size_t steps = 0;
    while (steps < suspects->stretch.samples.count && suspects->stretch.samples.items[steps] < graph->sample) steps++;
    size_t first = steps;
    vec_each(const struct suspect, suspect, &suspects->list) {
        while (first > 0 && suspects->stretch.samples.items[first - 1] >= suspect->first_sample) first--;
    }
    step_sets *of_birth = &election->dates.of_birth;
    vec_resize(of_birth, election->analysis->timeline->samples.count + 1);
    for (size_t step = first; step < steps; step++) {
        uint8_t slot = (uint8_t)((step - first) * STEP_SLOTS / MAX(steps - first, (size_t)STEP_SLOTS));
        size_t end = step + 1 < steps ? suspects->stretch.samples.items[step + 1] + 1 : of_birth->count;
        for (size_t birth = suspects->stretch.samples.items[step] + 1; birth < end; birth++)
            of_birth->items[birth] = (step_set)1 << slot;
        election->out->steps_in_slot[slot] = suspects->stretch.steps.items[step];
    }
    bool has_few = suspects->list.count && suspects_largest(suspects)->strikes < STEPS_TO_SNAPSHOT &&
                   suspects->gained >= SMALLEST_KEPT;
    election->dates.steps_to_recur = STEPS_TO_RECUR - has_few;
    size_t young = steps ? steps - 1 : 0;
    const double *turns = suspects->stretch.steps.items;
    /* It takes the blocks of two turns to show where they pile up. */
    while (young > 2 && turns[young] + TURNS_TO_AGE > turns[steps - 1]) young--;
    vec_resize(&election->dates.of_suspect, graph->nodes.count);
    for (node_id id = 1; id < graph->nodes.count; id++) {
        const struct node *node = graph_node(graph, id);
        uint32_t suspect = map_get(&election->suspect_of_site, node->site);
        bool in_rise = suspect && node->born > suspects->list.items[suspect - 1].first_sample;
        in_rise = in_rise &&
                  !(suspects->list.items[suspect - 1].is_aged && node->born > suspects->stretch.samples.items[young]);
        step_set step = in_rise ? dates_of_birth(&election->dates, node) : 0;
        if (!step) continue;
        election->dates.of_suspect.items[id] = step;
        vec_push(&election->claims, (struct claim){.node = id});
    }
}

static struct cause dead_cause(enum fate fate, uint32_t origin) {
    static const enum kind kinds[] = {[FATE_UNACCOUNTED] = KIND_LOST_REFERENCE,
                                      [FATE_ORPHANED] = KIND_NATIVE_LEAK,
                                      [FATE_UNBREAKABLE] = KIND_UNBREAKABLE_CYCLE,
                                      [FATE_COLLECTABLE] = KIND_COLLECTABLE_CYCLE};
    return (struct cause){.kind = kinds[fate], .fate = fate, .holder = origin, .recurs = true};
}

/* One object that nothing accounts for is not a lost reference: something unseen may own it, and what it holds grows.
 */
static struct cause cause_of(const struct election *election, node_id id) {
    const struct position *list = election->out->positions.list.items;
    enum fate fate = election->analysis->fates.of_node.items[id];
    uint32_t own = election->out->positions.of_node.items[id];
    uint32_t origin = own;
    uint32_t outermost = own;
    uint32_t history = 0;
    bool below_class = false; /* that of a node, through which no history goes on */
    while (list[origin].parent) {
        below_class |= list[origin].role == ROLE_CLASS && list[list[origin].parent].role == ROLE_AUTOGRAD;
        if (list[origin].role == ROLE_AUTOGRAD && steps_count(list[origin].oldest | list[origin].newest) > 1 &&
            position_made_in(&list[origin], 2))
            history = origin;
        outermost = origin;
        origin = list[origin].parent;
    }
    uint32_t growth = list[own].growth;
    if (fate_is_cycle(fate) || (fate != FATE_ALIVE && growth == origin)) return dead_cause(fate, origin);
    struct cause cause = {.kind = KIND_GROWTH, .fate = fate, .holder = outermost};
    if (growth) {
        cause.holder = growth == origin ? origin : list[growth].parent;
        cause.recurs = true;
        if (!below_class && list[growth].role == ROLE_AUTOGRAD && list[cause.holder].role != ROLE_CONTAINER)
            cause.kind = KIND_GRAPH_CHAIN;
    } else if (list[own].holds_growth && list[own].role != ROLE_TENSOR) {
        /* A container's own table. */
        cause.holder = own;
        cause.recurs = true;
    } else if (history && !below_class && list[list[history].parent].role == ROLE_TENSOR &&
               list[list[list[history].parent].parent].role != ROLE_CONTAINER) {
        /* One history that only two steps have added to, but each of them a great deal. */
        cause = (struct cause){.kind = KIND_GRAPH_CHAIN, .fate = fate, .holder = list[history].parent};
    }
    return cause;
}

static uint32_t candidate_of(struct election *election, struct cause cause) {
    uint32_t *index =
        map_slot(&election->candidate_of_holder, hash_mix(hash_pair(cause.holder, cause.kind), cause.recurs));
    if (!*index) {
        cause.number = (uint32_t)election->candidates.count;
        vec_push(&election->candidates, (struct candidate){.cause = cause});
        *index = (uint32_t)election->candidates.count;
    }
    return *index - 1;
}

static uint32_t suspect_of(const struct election *election, node_id id) {
    return map_get(&election->suspect_of_site, graph_node(election->analysis->graph, id)->site) - 1;
}

/* A stale pointer to a dead cycle's block makes it look alive. Where more of the site's bytes are in dead cycles than
 * look alive in this way, the cycle is the likelier holder. */
static void drop_stray_claims(struct election *election) {
    const struct analysis *analysis = election->analysis;
    byte_vec strays = {0};
    VEC(double) leads = {0}; /* for each suspect, of its dead bytes over its stray ones */
    analysis_find_strays(analysis, &strays);
    vec_resize(&leads, election->suspects->list.count);
    vec_each(const struct claim, claim, &election->claims) {
        int sign = fate_is_cycle(analysis->fates.of_node.items[claim->node]) - strays.items[claim->node];
        double size = (double)graph_node(analysis->graph, claim->node)->size;
        if (sign) leads.items[suspect_of(election, claim->node)] += sign * size;
    }
    vec_each(const struct claim, claim, &election->claims) {
        if (strays.items[claim->node] && leads.items[suspect_of(election, claim->node)] > 0)
            election->dates.of_suspect.items[claim->node] = 0;
    }
    vec_free(&leads);
    vec_free(&strays);
}

static void collect_stakes(struct election *election) {
    const struct graph *graph = election->analysis->graph;
    id_vec candidate_at = {0}; /* for each position, an index plus one */
    vec_resize(&candidate_at, election->out->positions.list.count);
    vec_each(struct claim, claim, &election->claims) {
        node_id id = claim->node;
        uint32_t position = election->out->positions.of_node.items[id];
        if (!position || !election->dates.of_suspect.items[id]) continue;
        if (!candidate_at.items[position])
            candidate_at.items[position] = candidate_of(election, cause_of(election, id)) + 1;
        uint32_t candidate = candidate_at.items[position] - 1;
        uint32_t suspect = suspect_of(election, id);
        uint32_t *index = map_slot(&election->stake_of_pair, (uint64_t)candidate << 32 | suspect);
        if (!*index) {
            vec_push(&election->stakes, (struct stake){.candidate = candidate, .suspect = suspect});
            *index = (uint32_t)election->stakes.count;
        }
        claim->stake = *index;
        struct stake *stake = &election->stakes.items[*index - 1];
        stake->bytes += (double)graph_node(graph, id)->size;
        stake->descriptors += graph_node(graph, id)->descriptors;
        if (graph_node(graph, id)->flags & NODE_POINTS_OUT) stake->steps_out |= election->dates.of_suspect.items[id];
        stake->steps |= election->dates.of_suspect.items[id];
        election->candidates.items[candidate].steps |= election->dates.of_suspect.items[id];
    }
    vec_free(&candidate_at);
}

static int span_of(step_set steps) { return steps_newest(steps) - steps_oldest(steps); }

/* What a site made once, early on, such as a library's scratch buffer, is no part of its growth. Among a few strikes,
 * only its size tells it from the first of them. */
static bool is_one_off(const struct election *election, const struct stake *stake) {
    step_set all = election->totals.items[stake->suspect].steps;
    bool is_sliver = stake->bytes * ONE_OFF_FACTOR < election->suspects->list.items[stake->suspect].rate;
    return steps_count(election->candidates.items[stake->candidate].steps) < STEPS_TO_RECUR &&
           (election->dates.steps_to_recur == STEPS_TO_RECUR || is_sliver) &&
           steps_newest(stake->steps) * 2 < steps_oldest(all) + steps_newest(all);
}

/* A holder of only the latest few, such as a bounded queue, loses to one that has them from the start. */
static void accept_stakes(struct election *election) {
    vec_each(const struct stake, stake, &election->stakes) {
        struct site_total *total = &election->totals.items[stake->suspect];
        total->widest_span = MAX(total->widest_span, span_of(stake->steps));
        total->steps |= stake->steps;
    }
    vec_each(const struct stake, stake, &election->stakes) {
        struct site_total *total = &election->totals.items[stake->suspect];
        *(is_one_off(election, stake) ? &total->one_offs : &total->bytes) += stake->bytes;
        if (!is_one_off(election, stake)) total->growing_steps |= stake->steps;
    }
    vec_each(struct stake, stake, &election->stakes) {
        if (is_one_off(election, stake)) continue;
        const struct candidate *candidate = &election->candidates.items[stake->candidate];
        struct site_total *total = &election->totals.items[stake->suspect];
        bool collectable = candidate->cause.kind == KIND_COLLECTABLE_CYCLE;
        double rate = election->suspects->list.items[stake->suspect].rate;
        if (election->dates.steps_to_recur < STEPS_TO_RECUR && steps_count(total->growing_steps) <= STEPS_TO_RECUR &&
            steps_count(total->growing_steps) > 1) {
            /* The newest of so few is still in hand, and the timeline has shown that the oldest stays. */
            stake->accepted = steps_oldest(stake->steps) == steps_oldest(total->growing_steps);
        } else if (candidate->cause.recurs) {
            stake->accepted = steps_count(candidate->steps) >= election->dates.steps_to_recur &&
                              (collectable || span_of(stake->steps) * 2 >= total->widest_span);
        } else {
            stake->accepted = stake->bytes * 2 > total->bytes && stake->bytes >= STEPS_TO_RECUR * rate;
        }
        if (stake->accepted) total->accepted += stake->bytes;
        total->waits_for_collector |= stake->accepted && fate_is_cycle(candidate->cause.fate);
    }
}

double causes_per_step(const struct causes *causes, double amount, step_set steps) {
    if (steps_count(steps) < STEPS_TO_RECUR) return 0;
    double span = causes->steps_in_slot[steps_newest(steps)] - causes->steps_in_slot[steps_oldest(steps)];
    return span > 0 ? amount / (span + span / (steps_count(steps) - 1)) : 0;
}

bool causes_site_starts_process(const struct timeline *timeline, uint32_t site) {
    for (uint32_t frame = site < timeline->sites.count ? timeline->sites.items[site].frame : 0, depth = 0;
         frame && depth < MOST_LINES; frame = timeline->frames.items[frame].caller, depth++) {
        const struct location *location = &timeline->locations.items[timeline->frames.items[frame].location];
        const char *file = names_get(&timeline->names, location->file);
        const char *function = names_get(&timeline->names, location->function);
        if (location->user) return false;
        if (text_ends_with(file, "/multiprocessing/process.py") &&
            (text_equal(function, "start") || text_equal(function, "__init__")))
            return true;
        if (text_ends_with(file, "/subprocess.py") && text_equal(function, "__init__")) return true;
    }
    return false;
}

/* A one-off that is not much larger than a strike of the leak shows only in the snapshot, by its other holder. */
static double gained_by(const struct suspect *suspect, const struct site_total *total) {
    return MAX(suspect->gained - MAX(total->one_offs - suspect->one_offs, 0), MIN(suspect->gained, total->accepted));
}

/* What no holder was accepted for is the work in hand, so the accepted ones share the site's whole rate. */
static void share_rates(struct election *election) {
    vec_each(const struct stake, stake, &election->stakes) {
        const struct site_total *total = &election->totals.items[stake->suspect];
        if (!stake->accepted || total->accepted <= 0) continue;
        const struct suspect *suspect = &election->suspects->list.items[stake->suspect];
        struct candidate *candidate = &election->candidates.items[stake->candidate];
        double by_then = suspect->rate * (election->out->steps_in_slot[steps_newest(total->steps)] -
                                          election->out->steps_in_slot[steps_oldest(total->steps)]);
        bool is_most = total->accepted * 4 >= MIN(total->bytes, by_then);
        double share = stake->bytes / (is_most ? total->accepted : total->bytes);
        double rate = share * (total->waits_for_collector ? suspect->rate : suspect->kept_rate);
        /* What was collected or contained was no live holder's, however few of the dead are left beside it. */
        if (candidate->cause.fate == FATE_ALIVE) rate = MIN(rate, suspect->kept_rate);
        double bytes =
            share * (candidate->cause.kind == KIND_COLLECTABLE_CYCLE ? suspect->peak : gained_by(suspect, total));
        election->out->unexplained.items[stake->suspect] -= share;
        candidate->cause.rate += rate;
        candidate->cause.bytes += bytes;
        if (fate_is_cycle(candidate->cause.fate)) candidate->cause.contained += share * suspect->contained;
        candidate->cause.descriptor_rate += causes_per_step(election->out, stake->descriptors, stake->steps);
        struct some_sites *sites = &candidate->cause.sites;
        if (sites->count < COUNT_OF(sites->items)) sites->items[sites->count++] = suspect->site;
        candidate->steps_out |= stake->steps_out;
        if (steps_count(candidate->steps_out) * 2 >= steps_count(candidate->steps))
            candidate->cause.steps_out = (uint32_t)steps_count(candidate->steps_out);
        if (causes_site_starts_process(election->analysis->timeline, suspect->site))
            candidate->cause.spawning_rate += rate;
        if (election->analysis->timeline->sites.items[suspect->site].pooled) candidate->cause.pooled_rate += rate;
        bool on_device = timeline_space(election->analysis->timeline, suspect->site) >= SPACE_CUDA;
        if (on_device) candidate->cause.device_rate += rate;
        if (rate > candidate->largest[on_device].rate)
            candidate->largest[on_device] = (struct portion){rate, stake->suspect};
    }
    vec_each(struct candidate, candidate, &election->candidates)
        candidate->cause.suspect = candidate->largest[candidate->cause.device_rate * 2 > candidate->cause.rate].suspect;
}

/* The position with most of the site's bytes, and there the largest block, and then the one of middle age. */
static void choose_examples(struct election *election) {
    const struct graph *graph = election->analysis->graph;
    const id_vec *positions = &election->out->positions.of_node;
    struct map weights = {0};
    VEC(double) best = {0};
    vec_resize(&best, election->candidates.count);
    for (int pass = 0; pass < 2; pass++) {
        vec_each(const struct claim, claim, &election->claims) {
            if (!claim->stake) continue;
            node_id id = claim->node;
            const struct stake *stake = &election->stakes.items[claim->stake - 1];
            struct cause *cause = &election->candidates.items[stake->candidate].cause;
            const struct node *node = graph_node(graph, id);
            if (stake->suspect != cause->suspect || cause->rate <= 0) continue;
            uint32_t *weight = map_slot(&weights, (uint64_t)stake->candidate << 32 | positions->items[id]);
            if (pass == 0) {
                *weight += (uint32_t)((double)node->size / stake->bytes * (1 << 30));
                continue;
            }
            int off_middle = abs(2 * steps_oldest(election->dates.of_suspect.items[id]) - steps_oldest(stake->steps) -
                                 steps_newest(stake->steps));
            /* One early block that outweighs all the later ones is not typical of them. */
            bool outlier = cause->recurs && (double)node->size * 2 > stake->bytes &&
                           steps_oldest(election->dates.of_suspect.items[id]) == steps_oldest(stake->steps);
            int magnitude = outlier ? 1 : 64 - __builtin_clzll(node->size | 1);
            double score = (double)*weight * 1e4 + magnitude * 2 * STEP_SLOTS - off_middle;
            if (score <= best.items[stake->candidate]) continue;
            best.items[stake->candidate] = score;
            cause->example = id;
        }
    }
    vec_free(&best);
    map_free(&weights);
}

static void list_members(struct election *election) {
    vec_each(const struct claim, claim, &election->claims) {
        const struct stake *stake = claim->stake ? &election->stakes.items[claim->stake - 1] : NULL;
        if (!stake || !stake->accepted) continue;
        step_set all = election->candidates.items[stake->candidate].steps;
        bool is_aged =
            2 * steps_oldest(election->dates.of_suspect.items[claim->node]) <= steps_oldest(all) + steps_newest(all);
        is_aged |= !election->candidates.items[stake->candidate].cause.recurs && steps_count(stake->steps) == 1;
        vec_push(&election->out->members, (struct member){claim->node, stake->candidate, is_aged});
    }
}

static bool is_larger(const void *left, const void *right) {
    return ((const struct cause *)left)->rate > ((const struct cause *)right)->rate;
}

void causes_find(const struct analysis *analysis, const struct suspects *suspects, struct causes *out) {
    *out = (struct causes){0};
    struct election election = {.analysis = analysis, .suspects = suspects, .out = out};
    vec_each(const struct suspect, suspect, &suspects->list) {
        vec_push(&out->unexplained, 1);
        *map_slot(&election.suspect_of_site, suspect->site) = (uint32_t)out->unexplained.count;
    }
    vec_each(const struct follower, follower, &suspects->followers) {
        uint32_t leader = map_get(&election.suspect_of_site, follower->leader);
        *map_slot(&election.suspect_of_site, follower->site) = leader;
    }
    vec_resize(&election.totals, suspects->list.count);
    date_nodes(&election);
    drop_stray_claims(&election);
    positions_find(analysis, &election.dates, &out->positions);
    collect_stakes(&election);
    accept_stakes(&election);
    share_rates(&election);
    choose_examples(&election);
    list_members(&election);
    vec_each(const struct candidate, candidate, &election.candidates) {
        if (candidate->cause.example) vec_push(&out->list, candidate->cause);
    }
    vec_sort(&out->list, is_larger);

    map_free(&election.suspect_of_site);
    map_free(&election.candidate_of_holder);
    map_free(&election.stake_of_pair);
    vec_free(&election.dates.of_birth);
    vec_free(&election.dates.of_suspect);
    vec_free(&election.claims);
    vec_free(&election.candidates);
    vec_free(&election.stakes);
    vec_free(&election.totals);
}

void causes_free(struct causes *causes) {
    vec_free(&causes->list);
    vec_free(&causes->members);
    vec_free(&causes->unexplained);
    positions_free(&causes->positions);
}
