#include "diagnose/peaks/candidate.h"

#include <sys/param.h>

#include "diagnose/explain/describe.h"

/* A saving takes at least this share off the peak. */
enum { LEAST_SHARE = 100 };

void candidate_free(struct candidate *candidate) {
    vec_free(&candidate->nodes);
    vec_free(&candidate->saved);
    vec_free(&candidate->is_held);
    vec_free(&candidate->plan);
}

double candidate_bytes(const struct graph *graph, const id_vec *nodes) {
    double bytes = 0;
    vec_each(const node_id, id, nodes) bytes += (double)graph_node(graph, *id)->size;
    return bytes;
}

bool candidate_matters(const struct search *search, double bytes) {
    return bytes * LEAST_SHARE >= search->peak->bytes && bytes >= MIB;
}

node_id candidate_largest(const struct graph *graph, const id_vec *nodes) {
    node_id largest = nodes->items[0];
    vec_each(const node_id, id, nodes) {
        if (graph_node(graph, *id)->size > graph_node(graph, largest)->size) largest = *id;
    }
    return largest;
}

const struct lifetime *candidate_used_last(const struct search *search, const id_vec *nodes) {
    const struct lifetime *last = idle_buffers_life(search->idle, nodes->items[0]);
    vec_each(const node_id, id, nodes) {
        if (idle_buffers_life(search->idle, *id)->used > last->used) last = idle_buffers_life(search->idle, *id);
    }
    return last;
}

/* A use by backward is no news beside one by the job's own code. */
static const struct lifetime *used_by_job(const struct search *search, const id_vec *nodes) {
    id_vec others = {0};
    vec_each(const node_id, id, nodes) {
        if (!(idle_buffers_life(search->idle, *id)->flags & USED_IN_BACKWARD)) vec_push(&others, *id);
    }
    const struct lifetime *last = candidate_used_last(search, others.count ? &others : nodes);
    vec_free(&others);
    return last;
}

void candidate_find_kin(const struct search *search, const id_vec *nodes, struct line_range function, id_vec *out) {
    id_vec births = {0};
    vec_each(const node_id, id, nodes) vec_push(&births, idle_buffers_life(search->idle, *id)->born);
    replay_find_kin(search->trace, &births, function, out);
    vec_free(&births);
}

/* Keeps those that the plan has freed by the snapshot. */
static void keep_freed(const struct search *search, struct candidate *candidate) {
    size_t kept = 0;
    vec_each(const node_id, id, &candidate->nodes) {
        uint32_t release = candidate->plan.items[idle_buffers_life(search->idle, *id)->born];
        if (release && release <= search->trace->moment) candidate->nodes.items[kept++] = *id;
    }
    candidate->nodes.count = kept;
}

/* Whether one of them lay idle until it was freed, and the job went on to make another. */
static bool has_generations(const struct search *search, const release_plan *plan) {
    uint32_t first_end = UINT32_MAX;
    uint32_t last_release = 0;
    for (size_t born = 1; born < plan->count; born++) {
        uint32_t freed = search->trace->lifetimes.list.items[born].freed;
        if (!plan->items[born] || plan->items[born] > freed) continue;
        first_end = MIN(first_end, freed);
        last_release = MAX(last_release, plan->items[born]);
    }
    return first_end < last_release;
}

void candidate_offer(const struct search *search, struct candidate *candidate) {
    struct saving *saving = &candidate->saving;
    const struct timeline *timeline = search->trace->timeline;
    keep_freed(search, candidate);
    saving->held.bytes = candidate_bytes(search->graph, &candidate->nodes);
    saving->peak_bytes = replay_fall(search->trace, &candidate->plan);
    if (!candidate->nodes.count || !candidate_matters(search, saving->peak_bytes)) return;
    if ((candidate->needs_generations || !search->trace->is_whole) && !has_generations(search, &candidate->plan))
        return;
    describe_site(search->diagnosis, timeline,
                  graph_node(search->graph, candidate_largest(search->graph, &candidate->nodes))->site, &saving->held);
    saving->last_used_at.count = describe_stack(
        search->diagnosis, timeline, used_by_job(search, &candidate->nodes)->use_site, saving->last_used_at.lines);
    saving_advice_give(search->diagnosis, search->peak, saving);
    vec_push(&search->peak->savings, *saving);
    for (size_t born = 0; born < candidate->plan.count; born++) {
        if (!search->all->items[born]) search->all->items[born] = candidate->plan.items[born];
    }
}
