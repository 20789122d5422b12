#include "diagnose/checks/snapshot_reading.h"

#include <sys/param.h>

#include "base/text.h"
#include "diagnose/explain/describe.h"
#include "diagnose/explain/evidence.h"
#include "diagnose/explain/other_holders.h"
#include "diagnose/explain/storing_line.h"
#include "diagnose/holders/growing_part.h"
#include "record/facts.h"

/* To find the other holders of a cause takes a pass over the graph, so the smallest of very many go without. */
enum { MOST_CAUSES_CUT = 16 };

struct reader {
    struct diagnosis *diagnosis;
    const struct timeline *timeline;
    const struct suspects *suspects;
    bool has_piles; /* in any stretch, so that even the smallest holder may matter */
};

bool reading_lacks_calibration(const struct timeline *timeline) {
    return timeline_fact(timeline, FACT_TORCH)[0] && !text_equal(timeline_fact(timeline, FACT_CALIBRATION), CALIBRATED);
}

/* The whole run overrules one moment: a cycle whose site does not keep rising was freed by a collection after all. */
static void reconcile(const struct suspect *suspect, struct cause *cause) {
    bool mostly_collected = suspect->collected - suspect->contained > suspect->gained + suspect->contained &&
                            suspect->kept_rate * KEPT_SHARE_OF_UNBREAKABLE < suspect->rate;
    if (cause->kind == KIND_UNBREAKABLE_CYCLE && mostly_collected) cause->kind = KIND_COLLECTABLE_CYCLE;
}

static bool has_holder(const struct diagnosis *diagnosis, const struct finding *finding, uint32_t fingerprint) {
    while (finding && evidence_fingerprint(diagnosis, finding) != fingerprint)
        finding = finding_next_holder(diagnosis, finding);
    return finding != NULL;
}

/* Whether `other` is those blocks of the same line that a further holder keeps too, and enough of them to matter. A
 * bound on either decides what becomes of that one alone, and a mere guess, such as a C stack, takes over nothing. */
static bool adds_holders(const struct diagnosis *diagnosis, const struct lead *lead, const struct lead *other) {
    if (lead->finding.kind != KIND_GROWTH || other->finding.kind != KIND_GROWTH || lead->site != other->site ||
        !lead->finding.proved || lead->bound.name || other->bound.name ||
        other->finding.rate * UNFREED_SHARE < lead->finding.rate)
        return false;
    const struct finding *holder = &lead->finding;
    while (holder && has_holder(diagnosis, &other->finding, evidence_fingerprint(diagnosis, holder)))
        holder = finding_next_holder(diagnosis, holder);
    return holder == NULL;
}

static void take_holders(struct diagnosis *diagnosis, struct finding *finding, struct finding holder) {
    for (uint32_t next = 1; next;) {
        next = holder.next_holder;
        holder.next_holder = 0;
        if (!has_holder(diagnosis, finding, evidence_fingerprint(diagnosis, &holder)))
            finding_add_holder(diagnosis, finding, &holder);
        if (next) holder = diagnosis->other_holders.items[next - 1];
    }
}

/* Each tensor that shares a history has a little of it to itself. A compilation leaves something in each of a dozen
 * tables. */
static bool is_same_cause(const struct diagnosis *diagnosis, const struct lead *one, const struct lead *other) {
    bool are_chains = one->finding.kind == KIND_GRAPH_CHAIN && other->finding.kind == KIND_GRAPH_CHAIN;
    if (are_chains && has_holder(diagnosis, &one->finding, other->finding.fingerprint)) return true;
    return one->finding.fingerprint == other->finding.fingerprint ||
           (one->finding.recompiles && other->finding.recompiles && one->finding.kind == other->finding.kind &&
            !one->bound.name && !other->bound.name);
}

static void absorb(struct lead *same, const struct lead *lead) {
    same->finding.rate += lead->finding.rate;
    same->finding.bytes += lead->finding.bytes;
    same->finding.given_back += lead->finding.given_back;
    same->finding.pile_rates[RESOURCE_DESCRIPTORS] += lead->finding.pile_rates[RESOURCE_DESCRIPTORS];
    same->steps_out = MAX(same->steps_out, lead->steps_out);
    same->spawning_rate += lead->spawning_rate;
}

static void add_lead(struct diagnosis *diagnosis, struct reading *reading, struct lead *lead) {
    reading->explained_rate += lead->finding.rate;
    vec_each(struct lead, same, &reading->leads) {
        if (is_same_cause(diagnosis, same, lead)) {
            absorb(same, lead);
            return;
        }
        struct lead *common = adds_holders(diagnosis, same, lead)   ? same
                              : adds_holders(diagnosis, lead, same) ? lead
                                                                    : NULL;
        if (!common) continue;
        const struct lead *other = common == same ? lead : same;
        take_holders(diagnosis, &common->finding, other->finding);
        absorb(common, other);
        *same = *common;
        return;
    }
    vec_push(&reading->leads, *lead);
}

/* Python's own blocks rest on free lists where nothing seems to point to them, and keep their old dates when they are
 * used again. A real history has some blocks that are not Python's. */
static bool may_be_free_lists(const struct cause *cause) {
    if (cause->rate >= LARGEST_FREE_LIST_ILLUSION) return false;
    return cause->kind == KIND_NATIVE_LEAK ? cause->pooled_rate * 2 > cause->rate
                                           : cause->kind == KIND_GRAPH_CHAIN && cause->pooled_rate >= cause->rate;
}

/* Without PyTorch's layout the counts of its objects are not known, so "dead" would be a guess. */
static bool can_be_trusted(const struct reader *reader, const struct cause *cause) {
    if (may_be_free_lists(cause)) return false;
    if (cause->fate != FATE_ALIVE && cause->fate != FATE_COLLECTABLE &&
        timeline_fact(reader->timeline, FACT_UNSEEN_NEW)[0])
        return false;
    /* An older block that could not be found may hold it. */
    if (!kind_has_holder(cause->kind) && !fate_is_cycle(cause->fate) &&
        timeline_fact(reader->timeline, FACT_OLDER_BLOCKS)[0])
        return false;
    return cause->fate == FATE_ALIVE || !reading_lacks_calibration(reader->timeline);
}

static bool may_replace(const struct suspects *suspects, const struct cause *cause) {
    double replaced = MIN(suspects->replaced_pooled_rate, cause->pooled_rate) +
                      MIN(suspects->replaced_rate, cause->rate - cause->pooled_rate);
    return cause->kind == KIND_GROWTH && replaced * REAL_SHARE >= cause->rate;
}

static uint64_t step_at(const struct stretch *stretch, uint32_t sample) {
    if (!stretch->steps.items) return 0;
    size_t index = 0;
    while (index + 1 < stretch->samples.count && stretch->samples.items[index + 1] < sample) index++;
    double to_come = *vec_last(&stretch->steps) - stretch->steps.items[index];
    return (uint64_t)MAX((double)stretch->turns - to_come, 0);
}

static struct lead make_lead(const struct reader *reader, const struct analysis *analysis, const struct causes *causes,
                             struct cause *cause) {
    const struct node *example = graph_node(analysis->graph, cause->example);
    const struct edge *way_in = paths_way_in(&analysis->paths, analysis->graph, cause->example);
    struct lead lead = {.site = example->site,
                        .block_size = (double)example->size,
                        .spawning_rate = cause->spawning_rate,
                        .steps_out = cause->steps_out,
                        .sites = cause->sites,
                        .suspect = reader->suspects->list.items[cause->suspect],
                        .maps_descriptors = cause->descriptor_rate > 0,
                        .is_pooled = cause->pooled_rate * 2 > cause->rate,
                        .may_replace = may_replace(reader->suspects, cause),
                        .shares_storage = way_in && graph_node(analysis->graph, way_in->from)->count > 1};
    lead.holds_buffers = example->role == ROLE_BUFFER || example->size >= LARGE_BUFFER ||
                         timeline_space(reader->timeline, example->site) != SPACE_HOST;
    growing_part_find(analysis, causes, cause);
    lead.bound = bounds_find(analysis, causes, cause);
    if (lead.bound.name || reader->suspects->replaced_rate + reader->suspects->replaced_pooled_rate > 0)
        lead.holding = holdings_measure(analysis, causes, cause);
    reconcile(&lead.suspect, cause);
    evidence_present(reader->diagnosis, analysis, causes, cause,
                     describe_step(reader->diagnosis, reader->timeline, &reader->suspects->stretch), &lead.finding);
    lead.finding.proved &= !reading_lacks_calibration(reader->timeline);
    lead.may_replace &= !lead.finding.recompiles;
    lead.finding.counted_at = step_at(&reader->suspects->stretch, analysis->graph->sample);
    storing_line_describe(reader->diagnosis, analysis, reader->suspects, cause, &lead.finding);
    if (cause->rate >= SMALLEST_RATE && (size_t)(cause - causes->list.items) < MOST_CAUSES_CUT)
        other_holders_of_cause(reader->diagnosis, analysis, reader->suspects, causes, cause, &lead.finding);
    return lead;
}

/* A thread's frames are roots in a row, from the innermost out, and its state follows them. */
static struct crowd find_crowd(struct diagnosis *diagnosis, const struct graph *graph) {
    struct map threads_in = {0};
    struct crowd most = {0};
    bool is_innermost = true;
    vec_each(const struct node, node, &graph->nodes) {
        if (node->role != ROLE_ROOT) continue;
        is_innermost |= text_equal(graph_name(graph, node->type), "thread state");
        if (!is_innermost || !(node->flags & NODE_USER) || !node->detail) continue;
        is_innermost = false;
        uint32_t threads = ++*map_slot(&threads_in, node->detail);
        if (threads > most.threads) most = (struct crowd){node->detail, threads};
    }
    map_free(&threads_in);
    return (struct crowd){names_add(&diagnosis->names, graph_name(graph, most.function)), most.threads};
}

static void read_snapshot(const struct reader *reader, const struct analysis *analysis, struct reading *out) {
    struct causes causes;
    causes_find(analysis, reader->suspects, &causes);
    if (reader->has_piles) out->crowd = find_crowd(reader->diagnosis, analysis->graph);
    vec_resize(&out->unexplained, causes.unexplained.count);
    for (size_t i = 0; i < causes.unexplained.count; i++) out->unexplained.items[i] = causes.unexplained.items[i];
    vec_each(struct cause, cause, &causes.list) {
        if (!can_be_trusted(reader, cause)) {
            out->unexplained.items[cause->suspect] = 1;
        } else if (reader->has_piles || cause->rate * SMALLEST_HOLDER_SHARE >= SMALLEST_RATE ||
                   cause->bytes >= SMALLEST_KEPT) {
            struct lead lead = make_lead(reader, analysis, &causes, cause);
            add_lead(reader->diagnosis, out, &lead);
        }
    }
    causes_free(&causes);
}

/* A full buffer seems to grow for as long as it swaps blocks that were never tracked for new ones. */
static void confirm(struct reading *later, const struct reading *earlier) {
    vec_each(struct lead, lead, &later->leads) {
        vec_each(const struct lead, before, &earlier->leads) {
            if (!lead->may_replace || before->finding.fingerprint != lead->finding.fingerprint) continue;
            double share = holdings_real_share(before->holding, lead->holding, lead->is_pooled);
            lead->finding.rate *= share;
            lead->finding.bytes *= share;
            lead->may_replace = false;
        }
    }
}

/* The newest snapshot is best, unless a collection had just emptied it or its holder was already gone. */
static bool wants_another(const struct reader *reader, const struct reading *reading) {
    const struct suspects *suspects = reader->suspects;
    vec_each(const struct lead, lead, &reading->leads) {
        if (lead->may_replace && lead->finding.rate >= SMALLEST_RATE) return true;
    }
    return (reader->has_piles || suspects->rate >= SMALLEST_RATE || suspects->gained >= SMALLEST_KEPT) &&
           reading->explained_rate * 2 < suspects->rate;
}

static void improve(const struct reader *reader, const struct analysis *analysis, struct reading *best) {
    struct reading reading = {0};
    read_snapshot(reader, analysis, &reading);
    confirm(best, &reading);
    bool better = !best->unexplained.count ||
                  (best->explained_rate * 2 < reader->suspects->rate && reading.explained_rate > best->explained_rate);
    reading_free(better ? best : &reading);
    if (better) *best = reading;
}

static bool has_piles(const trends *all) {
    vec_each(const struct suspects, suspects, all) {
        vec_each(const struct suspect, pile, &suspects->piles) {
            if (pile->gained * EARLY_PILE_SHARE >= SMALLEST_KEPT) return true;
        }
    }
    return false;
}

/* One from before a stretch says nothing about it. */
void readings_take(struct diagnosis *diagnosis, const struct timeline *timeline, const trends *all,
                   const struct snapshots *snapshots, struct reading *out) {
    struct graph graph = {.sample = UINT32_MAX};
    struct reader reader = {diagnosis, timeline, NULL, has_piles(all)};
    for (size_t age = 0;; age++) {
        struct analysis analysis = {0};
        uint32_t newer = graph.sample;
        bool is_loaded = false;
        vec_each(const struct suspects, suspects, all) {
            struct reading *reading = out + (suspects - all->items);
            reader.suspects = suspects;
            uint32_t first = suspects->stretch.samples.items ? suspects->stretch.samples.items[0] : UINT32_MAX;
            if (newer <= first || !wants_another(&reader, reading)) continue;
            if (!is_loaded && !(is_loaded = snapshots->load(snapshots->context, age, &graph))) return;
            if (graph.sample <= first) continue;
            if (!analysis.graph) analysis_run(&graph, timeline, &analysis);
            improve(&reader, &analysis, reading);
        }
        if (!is_loaded) return;
        newer = graph.sample;
        analysis_free(&analysis);
        graph_free(&graph);
        graph.sample = newer;
    }
}

void reading_free(struct reading *reading) {
    vec_free(&reading->leads);
    vec_free(&reading->piles);
    vec_free(&reading->unexplained);
}
