#include "diagnose/explain/evidence.h"

#include <string.h>

#include "base/hash.h"
#include "diagnose/advice/advice.h"
#include "diagnose/explain/describe.h"
#include "diagnose/explain/holder_path.h"
#include "diagnose/advice/known_leaks.h"
#include "record/facts.h"

static uint64_t hash_text(const struct diagnosis *diagnosis, uint64_t state, name_id name) {
    const char *letters = diagnosis_text(diagnosis, name);
    return hash_bytes(state, letters, strlen(letters));
}

static uint64_t hash_hop(const struct diagnosis *diagnosis, const struct hop *hop) {
    return hash_text(diagnosis, hash_text(diagnosis, 0, hop->name), hop->traits & VIA_NAME ? hop->via : 0);
}

/* From names alone, with no size, line or root, so that it is the same in every run and for every layer of a model. */
uint32_t evidence_fingerprint(const struct diagnosis *diagnosis, const struct finding *finding) {
    uint64_t hash = finding->kind;
    const char *known = !finding->known             ? NULL
                        : finding->known->report[0] ? finding->known->report
                                                    : finding->known->summary;
    if (known) return (uint32_t)hash_bytes(hash, known, strlen(known));
    if (kind_has_holder(finding->kind)) {
        const struct hop *holder = finding_holder(finding);
        const struct hop *hop = holder ? holder + 1 : finding->path;
        hash = hash_text(diagnosis, hash, holder ? holder->via : hop->name);
        if (holder && !(holder->traits & IS_ROOT) && !strstr(diagnosis_text(diagnosis, holder->via), "_hooks"))
            hash = hash_text(diagnosis, hash, holder->name);
        return (uint32_t)hash_text(diagnosis, hash, hop->name);
    }
    for (size_t i = 0; i < finding->round_length; i++) {
        const struct hop *hop = &finding->path[i];
        /* The history in between differs from one instance to the next. */
        bool passing = !hop->name || (hop->traits & (IS_AUTOGRAD | IS_CONTEXT)) == IS_AUTOGRAD;
        if (!passing) hash += hash_hop(diagnosis, hop);
    }
    if (!finding->round_length)
        hash = hash_text(diagnosis, hash_text(diagnosis, hash, finding->path[0].name),
                         finding_user_line(finding).function);
    return (uint32_t)hash_mix(0, hash);
}

static void add_native_stack(struct diagnosis *diagnosis, const struct graph *graph, node_id origin,
                             struct finding *out) {
    size_t stacks = describe_native_stack(diagnosis, graph, origin, out);
    if (stacks > 1) {
        finding_add_remark(
            out,
            diagnosis_format(
                diagnosis,
                "its line allocates blocks of this size under %zu native stacks, and the one shown may not be its own",
                stacks));
    }
    if (!stacks) finding_add_remark(out, diagnosis_format(diagnosis, "no native stack was taken for it"));
}

static void explain_lost_reference(struct diagnosis *diagnosis, const struct analysis *analysis, node_id origin,
                                   struct finding *out) {
    const struct graph *graph = analysis->graph;
    const struct node *node = graph_node(graph, origin);
    uint32_t missing = analysis->counts.missing.items[origin];
    out->references = node->count ? node->count : node->weak;
    out->references_found = out->references > missing ? out->references - missing : 0;
    text holders = {0};
    size_t listed = 0;
    vec_each(const struct edge, edge, &graph->edges) {
        if (edge->to != origin || !counts_hold(&analysis->counts, graph, edge) || listed++ >= 3) continue;
        name_id holder = describe_node(diagnosis, analysis, edge->from, NO_GROWTH).name;
        text_add(&holders, "%s%s%s", listed == 1 ? ", from " : " and ",
                 edge->flags & EDGE_WRAPPER ? "the other half of this " : "", diagnosis_text(diagnosis, holder));
    }
    finding_add_remark(out, diagnosis_format(diagnosis,
                                             "its reference count is %u, and all of memory holds %u reference%s to "
                                             "it%s; the same is true in step after step",
                                             out->references, out->references_found,
                                             out->references_found == 1 ? "" : "s", text_get(&holders)));
    finding_add_remark(
        out, diagnosis_format(
                 diagnosis, "the stacks show who made the object; a count does not show who kept the extra reference"));
    vec_free(&holders);
}

static bool is_shadowed(const struct analysis *analysis, node_id origin, const struct finding *finding) {
    return finding->kind == KIND_UNBREAKABLE_CYCLE && analysis->fates.shadowed.items[origin];
}

static void explain_cycle(struct diagnosis *diagnosis, const struct analysis *analysis, node_id origin,
                          struct finding *out) {
    const char *remark = "nothing else refers to these objects, and they wait for Python's collector, which counts "
                         "objects and not bytes";
    if (out->kind == KIND_UNBREAKABLE_CYCLE)
        remark = "every reference to these objects comes from inside the cycle, and gc.collect() cannot free it";
    if (timeline_fact(analysis->timeline, FACT_NO_PYTHON)[0])
        remark = "every reference to these objects comes from inside the cycle, so their counts never reach zero";
    finding_add_remark(out, diagnosis_format(diagnosis, "%s%s", out->proved ? "" : "as far as can be seen, ", remark));
    if (is_shadowed(analysis, origin, out)) {
        finding_add_remark(
            out,
            diagnosis_format(
                diagnosis,
                "other garbage still refers to it, and once that is collected a later collection may see more of it"));
    }
}

static void explain_kind(struct diagnosis *diagnosis, const struct analysis *analysis, const struct cause *cause,
                         node_id origin, struct finding *out) {
    const struct graph *graph = analysis->graph;
    out->proved &= !is_shadowed(analysis, origin, out) && (kind_has_holder(cause->kind) || !graph->unreadable);
    if (out->round_length) explain_cycle(diagnosis, analysis, origin, out);
    if (cause->kind == KIND_LOST_REFERENCE) explain_lost_reference(diagnosis, analysis, origin, out);
    if (cause->kind == KIND_NATIVE_LEAK) {
        out->proved = false;
        finding_add_remark(
            out, diagnosis_format(diagnosis,
                                  "no word in memory was found to point to these blocks; they have no count to confirm "
                                  "it, and a pointer kept in a disguised form would be missed"));
    }
    if (cause->kind == KIND_LOST_REFERENCE || cause->kind == KIND_NATIVE_LEAK)
        add_native_stack(diagnosis, graph, origin, out);
    if (kind_has_holder(cause->kind)) {
        bool rooted = cause->fate == FATE_ALIVE && !(graph_node(graph, origin)->flags & NODE_DOUBTFUL);
        out->proved &= rooted;
        if (!rooted)
            finding_add_remark(
                out,
                diagnosis_format(
                    diagnosis,
                    "the counts do not add up at the start of this path: who holds its first object is not known"));
    } else if (graph->unreadable) {
        finding_add_remark(out, diagnosis_format(diagnosis,
                                                 "%u objects could not be read, and one of them may refer to this",
                                                 graph->unreadable));
    }
}

void evidence_present(struct diagnosis *diagnosis, const struct analysis *analysis, const struct causes *causes,
                      const struct cause *cause, struct step step, struct finding *out) {
    *out = (struct finding){.kind = cause->kind,
                            .step = step,
                            .proved = true,
                            .rate = cause->rate,
                            .bytes = cause->bytes,
                            .given_back = cause->contained};
    if (cause->kind == KIND_UNBREAKABLE_CYCLE) out->bytes += cause->contained;
    describe_site(diagnosis, analysis->timeline, graph_node(analysis->graph, cause->example)->site, out);
    node_id origin = holder_path_describe(diagnosis, analysis, causes, cause, out);
    if (!out->proved)
        finding_add_remark(
            out,
            diagnosis_format(diagnosis, "a link of this path is a scanned pointer that no reference count confirms"));
    explain_kind(diagnosis, analysis, cause, origin, out);
    double elsewhere = out->space >= SPACE_CUDA ? cause->rate - cause->device_rate : cause->device_rate;
    if (elsewhere * 10 >= cause->rate)
        finding_add_remark(out, diagnosis_format(diagnosis, "%s per %s of it is on %s", text_size(elsewhere).text,
                                                 step_unit_name(step),
                                                 space_type_name(out->space >= SPACE_CUDA ? SPACE_HOST : SPACE_CUDA)));
    out->pile_rates[RESOURCE_DESCRIPTORS] = cause->descriptor_rate;
    advice_give(diagnosis, out);
    out->known = known_leaks_find(diagnosis, out, timeline_fact(analysis->timeline, FACT_TORCH));
    out->fingerprint = evidence_fingerprint(diagnosis, out);
}
