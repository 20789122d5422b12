#include "diagnose/queries/left_behind.h"

#include <string.h>

#include "diagnose/explain/describe.h"
#include "diagnose/explain/holder_path.h"
#include "diagnose/explain/other_holders.h"
#include "record/facts.h"
#include "record/graph_file.h"

/* The largest buffer among those of the fate that has most bytes. */
static node_id find_typical(const struct analysis *analysis, const id_vec *buffers) {
    const uint8_t *fates = analysis->fates.of_node.items;
    double bytes[FATE_COLLECTABLE + 1] = {0};
    vec_each(const node_id, id, buffers) bytes[fates[*id]] += (double)graph_node(analysis->graph, *id)->size;
    node_id best = 0;
    vec_each(const node_id, id, buffers) {
        bool is_larger = graph_node(analysis->graph, *id)->size > graph_node(analysis->graph, best)->size;
        if (bytes[fates[*id]] > bytes[fates[best]] || (fates[*id] == fates[best] && is_larger)) best = *id;
    }
    return best;
}

static void find_names(struct diagnosis *diagnosis, const struct analysis *analysis, const id_vec *buffers,
                       node_id module, struct remains *out) {
    struct cuts cuts;
    cuts_begin(analysis, false, &cuts);
    vec_each(const node_id, id, buffers) {
        if (analysis->fates.of_node.items[*id] == FATE_ALIVE) cuts_add_memory(&cuts, *id);
    }
    graph_each_edge(edge, analysis->graph, module) cuts_drop(&cuts, edge);
    for (size_t count = 0; cuts_apply(&cuts); count++) {
        struct finding holder;
        out->has_more_holders = count > MOST_OTHER_HOLDERS || !other_holders_drop_name(diagnosis, &cuts, &holder);
        if (out->has_more_holders) break;
        if (count) finding_add_holder(diagnosis, &out->holders, &holder);
        if (!count) out->holders = holder;
    }
    cuts_free(&cuts);
}

void left_behind_find(struct diagnosis *diagnosis, const struct analysis *analysis, const id_vec *parameters,
                      node_id module, struct remains *out) {
    struct model_memory memory;
    models_find_memory(analysis->graph, parameters, &memory);
    node_id typical = find_typical(analysis, &memory.buffers);
    *out = (struct remains){.holders.proved = true, .fate = analysis->fates.of_node.items[typical]};
    if (out->fate == FATE_ALIVE) find_names(diagnosis, analysis, &memory.buffers, module, out);
    if (out->fate > FATE_ALIVE && !module)
        holder_path_describe_to(diagnosis, analysis, typical, out->fate, NULL, &out->holders);
    describe_site(diagnosis, analysis->timeline, graph_node(analysis->graph, typical)->site, &out->holders);
    for (size_t share = 0; share < SHARE_COUNT; share++) out->holders.bytes += out->bytes[share] = memory.bytes[share];
    vec_free(&memory.buffers);
}

name_id left_behind_spell_amount(struct diagnosis *diagnosis, const struct remains *remains) {
    char words[160] = "";
    size_t left = 0;
    for (size_t share = 0; share < SHARE_COUNT; share++) left += remains->bytes[share] > 0;
    for (size_t share = 0; share < SHARE_COUNT; share++) {
        if (remains->bytes[share] <= 0) continue;
        left--;
        TEXT_APPEND(words, "%s of %s%s", text_size(remains->bytes[share]).text, share_name(share),
                    left > 1 ? ", "
                    : left   ? " and "
                             : "");
    }
    return names_add(&diagnosis->names, words);
}

/* A gradient from after the model's death shows that its parameters are trained without it. */
static void list_idle_parameters(const struct graph *graph, node_id model, id_vec *out) {
    graph_each_edge(edge, graph, model) {
        node_id gradient = models_gradient(graph, edge->to);
        if (graph_node(graph, gradient)->born <= graph_node(graph, model)->born) vec_push(out, edge->to);
    }
    models_keep_trained(graph, out);
    models_keep_orphans(graph, out);
}

static void spell_remedy(const struct diagnosis *diagnosis, const struct remains *remains, text *out) {
    static const char *const of_fate[] = {
        [FATE_UNACCOUNTED] = "Native code has a reference to it that was not found",
        [FATE_ORPHANED] = "A native block keeps it, to which nothing seems to point",
        [FATE_UNBREAKABLE] = "A dead cycle keeps it, which gc.collect() cannot free",
        [FATE_COLLECTABLE] = "A dead cycle keeps it: call gc.collect() after the model is deleted",
    };
    if (remains->fate != FATE_ALIVE) {
        text_add(out, "%s", of_fate[remains->fate]);
        return;
    }
    text_add(out, "To free it, delete or rebind ");
    finding_spell_holders(diagnosis, &remains->holders, out);
    text_add(out, remains->has_more_holders ? ", and others beyond these" : " too");
}

static void note_model(struct diagnosis *diagnosis, const struct analysis *analysis, node_id model) {
    const struct graph *graph = analysis->graph;
    id_vec parameters = {0};
    struct remains remains = {0};
    list_idle_parameters(graph, model, &parameters);
    if (parameters.count) left_behind_find(diagnosis, analysis, &parameters, 0, &remains);
    if (remains.holders.hop_count && remains.holders.bytes >= SMALLEST_MODEL) {
        struct finding built = {0};
        text remedy = {0};
        describe_site(diagnosis, analysis->timeline, graph_node(graph, parameters.items[0])->site, &built);
        spell_remedy(diagnosis, &remains, &remedy);
        name_id place = built.line_count ? finding_place(diagnosis, &built) : 0;
        name_id amount = left_behind_spell_amount(diagnosis, &remains);
        struct note *note = diagnosis_add_note(
            diagnosis, NOTE_LEFT_BEHIND, false, "the %s%s%s is gone, but %s of it is still held on %s: %s. %s",
            graph_name(graph, graph_node(graph, model)->detail), place ? " that was built " : "",
            diagnosis_text(diagnosis, place), text_size(remains.holders.bytes).text,
            space_name(remains.holders.space).text, diagnosis_text(diagnosis, amount), text_get(&remedy));
        note->subject = built.site_key;
        note->weight = remains.holders.bytes;
        note->growth = remains.holders;
        vec_free(&remedy);
    }
    vec_free(&parameters);
}

void left_behind_note(struct diagnosis *diagnosis, const struct timeline *timeline, const struct graph *graph) {
    struct analysis analysis;
    analysis_run(graph, timeline, &analysis);
    for (node_id id = 1; id < graph->nodes.count; id++) {
        const struct node *node = graph_node(graph, id);
        if (node->role != ROLE_ROOT || !text_equal(graph_name(graph, node->type), DEAD_MODEL_ROOT)) continue;
        char number[16];
        TEXT_SET(number, " %u ", node->length);
        if (strstr(timeline_fact(timeline, FACT_LEFT_BEHIND), number)) note_model(diagnosis, &analysis, id);
    }
    analysis_free(&analysis);
}
