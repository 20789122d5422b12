#include "diagnose/peaks/peak_snapshot.h"

#include <string.h>
#include <sys/param.h>

#include "diagnose/peaks/profile.h"
#include "diagnose/peaks/savings.h"
#include "diagnose/queries/breakdown.h"
#include "record/facts.h"
#include "record/failure.h"

/* A snapshot on the way up is at most an eighth below the peak. */
#define LOWEST_SNAPSHOT 0.85

static bool ran_code_in(const struct timeline *timeline, const char *path) {
    vec_each(const struct location, location, &timeline->locations) {
        if (strstr(names_get(&timeline->names, location->file), path)) return true;
    }
    return false;
}

static bool saw_compiled_inputs(const struct trace *trace) {
    vec_each(const struct lifetime, life, &trace->lifetimes.list) {
        if (life->flags & USED_BY_COMPILED_CODE) return true;
    }
    return false;
}

/* Why a tensor that seems idle may not be, or "". */
static const char *find_blind_spot(const struct trace *trace) {
    const char *uses = timeline_fact(trace->timeline, FACT_USES);
    if (!text_equal(uses, USES_SEEN)) return uses;
    if (trace->space != SPACE_HOST && ran_code_in(trace->timeline, "/torch/cuda/graphs.py"))
        return "a CUDA graph reads them with no operator";
    if (ran_code_in(trace->timeline, "/torch/_inductor/compile_fx.py") && !saw_compiled_inputs(trace))
        return "compiled code shows its inputs only with Inductor's size_asserts on and cpp_wrapper off";
    return "";
}

/* A caller of stanch.peak() goes on after it. */
static bool ran_to_its_end(const struct timeline *timeline) {
    return timeline_fact(timeline, FACT_EXITED)[0] && !timeline_fact(timeline, FACT_CRASHED)[0] &&
           !timeline_fact(timeline, FACT_SESSION)[0] && !failure_read(timeline).size;
}

/* On a device, cuBLAS gets its workspace where tensors get their data. The newest block has no owner yet. */
static void set_workspaces_apart(const struct graph *graph, struct trace *trace) {
    vec_each(const struct traced_block, block, &graph->traced) {
        if (trace_life(trace, block->born) && block->born != trace->moment &&
            graph_node(graph, block->node)->role != ROLE_BUFFER)
            trace->lifetimes.list.items[block->born].flags &= (uint8_t)~MAY_BE_TENSOR;
    }
}

static void look_for_savings(struct diagnosis *diagnosis, const struct trace *trace, const struct analysis *analysis,
                             const byte_vec *shares, struct peak *out) {
    release_plan plan = {0};
    const char *blind_spot = find_blind_spot(trace);
    if (blind_spot[0]) {
        out->remark = diagnosis_format(diagnosis, "No saving is offered, since the uses of tensors were not seen: %s.",
                                       blind_spot);
    } else if ((double)analysis->graph->level < LOWEST_SNAPSHOT * out->bytes) {
        out->remark = diagnosis_format(diagnosis, "No saving is offered, since the peak itself has no snapshot.");
    } else {
        struct idle_buffers idle;
        idle_buffers_find(trace, analysis, shares, &idle);
        savings_find(diagnosis, &idle, out, &plan);
        idle_buffers_free(&idle);
        name_id none = out->savings.count ? 0 : saving_advice_for_none(diagnosis, out);
        if (none)
            out->remark = diagnosis_format(diagnosis, "%s%s%s", diagnosis_text(diagnosis, none), out->remark ? " " : "",
                                           diagnosis_text(diagnosis, out->remark));
    }
    profile_draw(diagnosis, trace, analysis->graph, shares, &plan, out);
    vec_free(&plan);
}

static double mapped_bytes(const struct timeline *timeline, const struct graph *graph, uint8_t space) {
    double bytes = 0;
    vec_each(const struct node, node, &graph->nodes) {
        if (space == SPACE_HOST && node->site < timeline->sites.count && timeline->sites.items[node->site].resource)
            bytes += (double)node->size;
    }
    return bytes;
}

void peak_snapshot_read(struct diagnosis *diagnosis, const struct timeline *timeline, const struct graph *graph,
                        const char *lifetimes_path, struct peak *out) {
    struct analysis analysis;
    byte_vec shares;
    analysis_run(graph, timeline, &analysis);
    out->has_breakdown = true;
    out->breakdown.space = out->space;
    breakdown_make(diagnosis, &analysis, &out->breakdown, &shares);
    /* A snapshot has Python's objects and not the rest of their arenas. It has mapped files, which a peak leaves out.
     */
    out->mapped = mapped_bytes(timeline, graph, out->space);
    out->breakdown.shares[SHARE_OTHER] = 0;
    out->breakdown.shares[SHARE_OTHER] = MAX((double)graph->level + out->mapped - breakdown_total(&out->breakdown), 0);
    struct trace trace = {timeline, .space = out->space, .moment = graph->moment, .is_whole = ran_to_its_end(timeline)};
    enum record_status status = lifetime_file_read(lifetimes_path, timeline->sites.count, &trace.lifetimes);
    trace.is_whole &= status == RECORD_OK;
    if (record_is_usable(status)) {
        set_workspaces_apart(graph, &trace);
        look_for_savings(diagnosis, &trace, &analysis, &shares, out);
    } else {
        out->remark = diagnosis_format(diagnosis, "No saving is offered, since %s %s.",
                                       text_after_last(lifetimes_path, '/'), record_status_text(status));
    }
    vec_free(&trace.lifetimes.list);
    vec_free(&shares);
    analysis_free(&analysis);
}
