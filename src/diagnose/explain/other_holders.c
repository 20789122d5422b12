/* Each round drops the references of one holder, and asks who has most of what is left. */
#include "diagnose/explain/other_holders.h"

#include "diagnose/advice/advice.h"
#include "diagnose/explain/holder_path.h"
#include "diagnose/explain/storing_line.h"
#include "diagnose/holders/growing_part.h"

bool other_holders_drop_name(struct diagnosis *diagnosis, struct cuts *cuts, struct finding *out) {
    node_id example = 0;
    const struct edge *name = cuts_choose_name(cuts, &example);
    if (!name) return false;
    *out = (struct finding){.proved = true};
    holder_path_describe_to(diagnosis, &cuts->rest, example, cuts->rest.fates.of_node.items[example], name, out);
    cuts_drop_name(cuts, name);
    return true;
}

static struct cause *find_main_cause(const struct cuts *cuts, const struct causes *causes) {
    byte_vec is_left = {0};
    struct map kibibytes = {0};
    vec_resize(&is_left, cuts->rest.graph->nodes.count);
    vec_each(const node_id, id, &cuts->memory) is_left.items[*id] = 1;
    vec_each(const struct member, member, &causes->members) {
        if (is_left.items[member->node])
            *map_slot(&kibibytes, member->cause) +=
                (uint32_t)(graph_node(cuts->rest.graph, member->node)->size / KIB) + 1;
    }
    struct cause *best = NULL;
    vec_each(struct cause, cause, &causes->list) {
        if (kind_has_holder(cause->kind) &&
            map_get(&kibibytes, cause->number) > (best ? map_get(&kibibytes, best->number) : 0))
            best = cause;
    }
    map_free(&kibibytes);
    vec_free(&is_left);
    return best;
}

/* A second holder that grows is one holder, however many instances it has. */
static bool drop_growth(struct diagnosis *diagnosis, const struct suspects *suspects, struct cuts *cuts,
                        struct finding *out) {
    struct causes causes;
    causes_find(&cuts->rest, suspects, &causes);
    struct cause *cause = find_main_cause(cuts, &causes);
    if (cause) {
        *out = (struct finding){.kind = cause->kind, .proved = true, .step = out->step};
        growing_part_find(&cuts->rest, &causes, cause);
        holder_path_describe(diagnosis, &cuts->rest, &causes, cause, out);
        storing_line_describe(diagnosis, &cuts->rest, suspects, cause, out);
        if (cause->kind == KIND_GROWTH) advice_give(diagnosis, out);
        out->instances = cuts_drop_growth(cuts, &causes, cause);
    }
    bool found = cause != NULL;
    causes_free(&causes);
    return found;
}

void other_holders_of_cause(struct diagnosis *diagnosis, const struct analysis *analysis,
                            const struct suspects *suspects, const struct causes *causes, const struct cause *cause,
                            struct finding *out) {
    if (!kind_has_holder(cause->kind) || cause->fate != FATE_ALIVE || out->recompiles) return;
    /* Every frame of a thread that never ends holds a little, and all of them go with the thread. */
    if (text_equal(graph_name(analysis->graph, graph_node(analysis->graph, cause->grows)->type), "frame")) return;
    struct cuts cuts;
    cuts_begin(analysis, !out->proved, &cuts);
    vec_each(const struct member, member, &causes->members) {
        if (member->cause == cause->number && member->is_aged) cuts_add_memory(&cuts, member->node);
    }
    out->instances = cuts_drop_growth(&cuts, causes, cause);
    for (size_t count = 0; cuts_apply(&cuts); count++) {
        struct finding holder = {.step = out->step};
        if (count == MOST_OTHER_HOLDERS ||
            !(drop_growth(diagnosis, suspects, &cuts, &holder) || other_holders_drop_name(diagnosis, &cuts, &holder))) {
            finding_add_remark(out, diagnosis_format(diagnosis, "it has more holders than are shown"));
            break;
        }
        finding_add_holder(diagnosis, out, &holder);
    }
    cuts_free(&cuts);
}
