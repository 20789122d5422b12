#include "diagnose/checks/snapshot_reading.h"

#include "diagnose/explain/evidence.h"
#include "record/facts.h"

struct reader {
    struct diagnosis *diagnosis;
    const struct timeline *timeline;
    const struct suspects *suspects;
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

static void add_lead(struct reading *reading, const struct lead *lead) {
    reading->explained_rate += lead->finding.rate;
    vec_each(struct lead, same, &reading->leads) {
        if (same->finding.fingerprint != lead->finding.fingerprint) continue;
        same->finding.rate += lead->finding.rate;
        same->finding.bytes += lead->finding.bytes;
        same->finding.given_back += lead->finding.given_back;
        same->finding.descriptor_rate += lead->finding.descriptor_rate;
        same->spawning_rate += lead->spawning_rate;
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

static void read_snapshot(const struct reader *reader, const struct graph *graph, struct reading *out) {
    struct analysis analysis;
    struct causes causes;
    analysis_run(graph, reader->timeline, &analysis);
    causes_find(&analysis, reader->suspects, &causes);
    vec_resize(&out->unexplained, causes.unexplained.count);
    for (size_t i = 0; i < causes.unexplained.count; i++) out->unexplained.items[i] = causes.unexplained.items[i];
    vec_each(struct cause, cause, &causes.list) {
        if (!can_be_trusted(reader, cause)) {
            out->unexplained.items[cause->suspect] = 1;
        } else if (cause->rate * SMALLEST_HOLDER_SHARE >= SMALLEST_RATE) {
            const struct node *example = graph_node(graph, cause->example);
            struct lead lead = {
                .site = example->site, .block_size = (double)example->size, .spawning_rate = cause->spawning_rate};
            lead.holds_buffers = example->role == ROLE_BUFFER || example->size >= LARGE_BUFFER ||
                                 timeline_space(reader->timeline, example->site) != SPACE_HOST;
            reconcile(&reader->suspects->list.items[cause->suspect], cause);
            evidence_present(reader->diagnosis, &analysis, &causes, cause, &lead.finding);
            lead.finding.proved &= !reading_lacks_calibration(reader->timeline);
            add_lead(out, &lead);
        }
    }
    causes_free(&causes);
    analysis_free(&analysis);
}

/* The newest snapshot is best, unless a collection had just emptied it or its holder was already gone. One from before
 * the stretch says nothing about it. */
void reading_take(struct diagnosis *diagnosis, const struct timeline *timeline, const struct suspects *suspects,
                  const struct snapshots *snapshots, struct reading *out) {
    const struct reader reader = {diagnosis, timeline, suspects};
    *out = (struct reading){0};
    struct graph graph;
    for (size_t age = 0; out->explained_rate * 2 < suspects->rate && snapshots->load(snapshots->context, age, &graph);
         age++) {
        struct reading reading = {0};
        if (graph.sample > suspects->samples.items[0]) read_snapshot(&reader, &graph, &reading);
        graph_free(&graph);
        bool better = !out->unexplained.count || reading.explained_rate > out->explained_rate;
        reading_free(better ? out : &reading);
        if (better) *out = reading;
    }
}

void reading_free(struct reading *reading) {
    vec_free(&reading->leads);
    vec_free(&reading->unexplained);
}
