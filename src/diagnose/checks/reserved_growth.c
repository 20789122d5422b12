#include "diagnose/checks/reserved_growth.h"

#include "base/hash.h"
#include "diagnose/checks/open_scopes.h"
#include "diagnose/explain/describe.h"
#include "record/facts.h"

void reserved_read(const struct timeline *timeline, const struct suspects *suspects, uint8_t space, uint32_t first,
                   double (*part_of)(struct idle), series *out) {
    struct idle_cursor cursor = {0};
    for (size_t i = 0; i < suspects->stretch.samples.count; i++) {
        uint32_t sample = suspects->stretch.samples.items[i];
        struct idle idle = idle_advance(timeline, (size_t)sample + 1, space, &cursor);
        if (sample >= first) vec_push(out, (struct point){suspects->stretch.steps.items[i], part_of(idle)});
    }
}

struct growth {
    double rate;
    double last;
};

static struct growth growth_of(const struct timeline *timeline, const struct suspects *suspects, uint8_t space,
                               double (*part_of)(struct idle)) {
    series points = {0};
    reserved_read(timeline, suspects, space, 0, part_of, &points);
    struct rise rise;
    struct growth growth = {0};
    if (points.count && rise_find(points.items, points.count, 0, &rise) &&
        vec_last(&points)->bytes - points.items[rise.first].bytes >= NOTEWORTHY_GAIN)
        growth = (struct growth){rise.rate, vec_last(&points)->bytes};
    vec_free(&points);
    return growth;
}

static double cached_of(struct idle idle) { return idle.cached; }
static double waiting_of(struct idle idle) { return idle.waiting; }
static double in_pools_of(struct idle idle) { return idle.in_pools; }

static struct lead *lead_for_pools(struct diagnosis *diagnosis, const struct timeline *timeline, uint8_t space,
                                   struct reading *reading) {
    vec_each(struct lead, lead, &reading->leads) {
        text path = {0};
        finding_spell_path(diagnosis, &lead->finding, &path);
        bool holds_pools = text_matches(text_get(&path), "CUDAGraph") || text_matches(text_get(&path), "MemPool");
        vec_free(&path);
        if (holds_pools) return lead;
    }
    struct lead lead = {.finding = {.kind = KIND_GROWTH}};
    lead.site = timeline_reserve(timeline, timeline->samples.count, space).pool_site;
    describe_site(diagnosis, timeline, lead.site, &lead.finding);
    lead.finding.fingerprint = (uint32_t)hash_pair(lead.finding.site_key, SCOPE_POOL);
    lead.finding.advice =
        diagnosis_format(diagnosis, "each CUDA graph or MemPool has a pool that nothing else can use, until it and "
                                    "every tensor made in it are deleted and torch.cuda.empty_cache() is called. Do "
                                    "that, or give the graphs one pool from torch.cuda.graph_pool_handle()");
    vec_push(&reading->leads, lead);
    return vec_last(&reading->leads);
}

static void blame_pools(struct diagnosis *diagnosis, struct finding *finding, uint8_t space, struct growth growth) {
    finding->space = space;
    finding->rate += growth.rate;
    finding->bytes += growth.last;
    finding_add_remark(finding, diagnosis_format(diagnosis,
                                                 "%s per step of it is reserved by private pools and not allocated, so "
                                                 "torch.cuda.memory_allocated() does not show it",
                                                 text_size(growth.rate).text));
}

static void note_growth(struct diagnosis *diagnosis, uint8_t space, struct growth growth, bool inconclusive,
                        const char *cause) {
    struct note *note =
        diagnosis_add_note(diagnosis, NOTE_RESERVED_GROWTH, inconclusive,
                           "reserved memory on %s rises by %s per step more than live bytes do, to %s that are %s",
                           space_name(space).text, text_size(growth.rate).text, text_size(growth.last).text, cause);
    note->subject = inconclusive;
    note->weight = growth.rate;
}

static void explain_space(struct diagnosis *diagnosis, const struct timeline *timeline, const struct suspects *suspects,
                          uint8_t space, double min_rate, struct reading *reading) {
    if (open_scopes_have_capture(timeline, space)) return;
    struct growth in_pools = growth_of(timeline, suspects, space, in_pools_of);
    struct growth waiting = growth_of(timeline, suspects, space, waiting_of);
    struct growth cached = growth_of(timeline, suspects, space, cached_of);
    if (in_pools.rate > 0)
        blame_pools(diagnosis, &lead_for_pools(diagnosis, timeline, space, reading)->finding, space, in_pools);
    if (waiting.rate > 0)
        note_growth(diagnosis, space, waiting, waiting.rate >= min_rate,
                    "freed and waiting on a stream. A block that was given to record_stream() is not used again until "
                    "that stream has done the work queued by then, and this one falls ever further behind. Synchronize "
                    "with it now and then");
    if (cached.rate < min_rate || cached.rate <= 0) return;
    if ((double)timeline_reserve(timeline, timeline->samples.count, space).unseen * 2 >=
        cached.rate * (double)suspects->stretch.turns) {
        note_growth(
            diagnosis, space, cached, true,
            "free in segments that Stanch did not see being made. They may be cached, or held by the pools of CUDA "
            "graphs; run with `stanch run` and without expandable_segments:True to tell");
        return;
    }
    bool is_torchs = space != SPACE_HOST && timeline_fact(timeline, FACT_TORCH)[0];
    note_growth(
        diagnosis, space, cached, !is_torchs,
        is_torchs
            ? "cached. That is fragmentation, not a leak: the sizes or streams that are asked for do not fit "
              "the blocks that were freed. Try PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True, or pad to a few sizes"
            : "free in regions from stanch_region_added(). Either the allocator cannot use them again, or "
              "whole regions leak");
}

void reserved_explain(struct diagnosis *diagnosis, const struct timeline *timeline, const struct suspects *suspects,
                      double min_rate, struct reading *reading) {
    for (int space = 0; space < SPACE_COUNT; space++) {
        if (idle_in(timeline, timeline->samples.count, space).known)
            explain_space(diagnosis, timeline, suspects, space, min_rate, reading);
    }
}
