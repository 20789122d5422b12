/* Finds the line after which a holder can let go, and plans that for every turn. */
#include "diagnose/explain/describe.h"
#include "diagnose/peaks/candidate.h"

#include <sys/param.h>

#include "diagnose/peaks/variables.h"

/* Whether one of these is last used somewhere else, as when every tenth step logs it. */
static bool is_used_elsewhere(const struct search *search, const id_vec *kin, struct line_range function,
                              struct line_range lines) {
    const struct timeline *timeline = search->trace->timeline;
    vec_each(const uint32_t, born, kin) {
        const struct lifetime *life = trace_life(search->trace, *born);
        if ((life->flags & FREED_IN_BACKWARD) || life->use_site == life->site) continue;
        const struct location *use = trace_place_in(timeline, life->use_site, function);
        const struct location *birth = trace_place_in(timeline, life->site, function);
        bool is_before =
            use && use->line <= lines.last && (use->line >= lines.first || !birth || use->line >= birth->line);
        if (!is_before || (life->flags & ADDRESS_TAKEN)) return true;
    }
    return false;
}

/* What the lines made and a later backward reads goes as that has done with it. */
static void plan_release_by_backward(const struct search *search, const id_vec *kin, struct line_range lines,
                                     release_plan *plan) {
    id_vec saved = {0};
    vec_each(const uint32_t, born, kin) {
        const struct lifetime *life = trace_life(search->trace, *born);
        if ((life->flags & (USED_IN_BACKWARD | FREED_IN_BACKWARD | ADDRESS_TAKEN)) == USED_IN_BACKWARD &&
            !plan->items[*born] && trace_place_in(search->trace->timeline, life->site, lines) &&
            !trace_place_in(search->trace->timeline, life->use_site, lines))
            vec_push(&saved, *born);
    }
    replay_plan_at_once(search->trace, &saved, plan);
    vec_free(&saved);
}

/* Memory goes when its last holder has let go. */
static void add_to_plan(struct candidate *candidate, const id_vec *kin, const release_plan *own) {
    vec_resize(&candidate->plan, own->count);
    vec_resize(&candidate->is_held, own->count);
    vec_each(const uint32_t, born, kin) {
        uint32_t *release = &candidate->plan.items[*born];
        bool stays = !own->items[*born] || (candidate->is_held.items[*born] && !*release);
        *release = stays ? 0 : MAX(*release, own->items[*born]);
        candidate->is_held.items[*born] = 1;
    }
}

enum reference { DEAD_VARIABLE, VARIABLE_READ_AGAIN, ATTRIBUTE };

/* Returns false if to let go after the lines would take it from a later use. */
static bool plan_release(const struct search *search, struct candidate *candidate, struct line_range function,
                         struct line_range lines, enum reference reference) {
    id_vec kin = {0};
    release_plan plan = {0};
    candidate_find_kin(search, &candidate->nodes, function, &kin);
    bool is_safe = reference == DEAD_VARIABLE || !is_used_elsewhere(search, &kin, function, lines);
    if (reference != ATTRIBUTE) candidate_find_kin(search, &candidate->saved, function, &kin);
    if (is_safe) replay_plan_after(search->trace, &kin, lines, &plan);
    if (is_safe && reference != ATTRIBUTE) plan_release_by_backward(search, &kin, lines, &plan);
    if (is_safe) add_to_plan(candidate, &kin, &plan);
    vec_free(&plan);
    vec_free(&kin);
    return is_safe;
}

/* The lines of a function at which the buffers are last used. Returns the latest, or NULL if any is used outside it.
 * Backward has references of its own, so of what it uses, only the name counts from its birth on. */
static const struct location *find_use_lines(const struct search *search, const id_vec *nodes,
                                             struct line_range function, struct line_range *out) {
    const struct timeline *timeline = search->trace->timeline;
    const struct location *latest = NULL;
    *out = (struct line_range){function.file, function.function, UINT32_MAX, 0};
    vec_each(const node_id, id, nodes) {
        const struct lifetime *life = idle_buffers_life(search->idle, *id);
        const struct location *use =
            life->flags & USED_IN_BACKWARD ? trace_place_in(timeline, life->site, function) : NULL;
        if (!use) use = trace_place_in(timeline, life->use_site, function);
        if (!use) return NULL;
        if (use->line >= out->last) latest = use;
        out->first = MIN(out->first, use->line);
        out->last = MAX(out->last, use->line);
    }
    return latest;
}

/* The user may still know better, so the largest that is held back for its name is mentioned. */
static bool withhold(const struct search *search, const struct candidate *candidate, name_id name, const char *file,
                     uint32_t line) {
    double bytes = candidate_bytes(search->graph, &candidate->nodes);
    if (!search->peak->remark && candidate_matters(search, bytes))
        search->peak->remark = diagnosis_format(
            search->diagnosis,
            "`%s` keeps %s whose data was not used again, but it is not offered, since %s:%u reads that name.",
            graph_name(search->graph, name), text_size(bytes).text, text_after_last(file, '/'), line);
    return false;
}

/* Of several holders in one function, the last to be done with says where they all go. */
static bool place_edit(const struct search *search, struct saving *saving, struct location place,
                       struct deletion deletion) {
    place.line = deletion.after.last;
    struct source_line edit_at = describe_location(search->diagnosis, search->trace->timeline, &place);
    if (saving->edit_at.file && (saving->edit_at.file != edit_at.file || saving->edit_at.function != edit_at.function))
        return false;
    if (edit_at.line > saving->edit_at.line) {
        saving->edit_at = edit_at;
        saving->statement_line = deletion.after.first;
        saving->is_after_loop = deletion.is_after_loop;
    }
    saving->read_again_line = MAX(saving->read_again_line, deletion.read_again);
    saving->deleted_again_line = MAX(saving->deleted_again_line, deletion.deleted_again);
    return true;
}

static bool plan_deletion(const struct search *search, struct candidate *candidate, node_id root,
                          const struct edge *name) {
    struct variable variable;
    struct line_range lines;
    struct outline outline;
    if (!variables_find(search->idle->analysis, root, name->label, &variable)) return false;
    const struct location *use = find_use_lines(search, &candidate->nodes, variable.function, &lines);
    if (!use) return false;
    outline_read(search->trace->timeline, use, &outline);
    struct deletion deletion = variables_place_deletion(&variable, &outline, use->line);
    outline_free(&outline);
    bool has_other_parts = graph_node(search->graph, name->to)->role != ROLE_TENSOR &&
                           !(search->idle->marks.items[name->to] & MARK_HAS_WEIGHTS);
    if (deletion.read_again && !has_other_parts)
        return withhold(search, candidate, name->label, graph_name(search->graph, variable.position->file),
                        deletion.read_again);
    lines.first = MIN(lines.first, MIN(deletion.bound_at, deletion.after.first));
    lines.last = deletion.after.last;
    return plan_release(search, candidate, variable.function, lines,
                        deletion.read_again ? VARIABLE_READ_AGAIN : DEAD_VARIABLE) &&
           place_edit(search, &candidate->saving, *use, deletion);
}

/* Any code may read an attribute at any time, so none may but the lines from its birth to its last use. */
bool letting_go_plan_clearing(const struct search *search, struct candidate *candidate, name_id attribute) {
    const struct timeline *timeline = search->trace->timeline;
    const struct lifetime *last = candidate_used_last(search, &candidate->nodes);
    const struct location *use =
        &timeline->locations.items[timeline_users_location(timeline, last->use_site, MOST_LINES)];
    if (!use->user) return false;
    struct line_range function = {use->file, use->function, 0, UINT32_MAX};
    const struct location *birth =
        trace_place_in(timeline, last->site, (struct line_range){use->file, use->function, 0, use->line});
    struct outline outline;
    outline_read(timeline, use, &outline);
    struct deletion deletion = {
        .after = outline_statement(&outline, birth && attribute ? birth->line : use->line, use->line)};
    outline_free(&outline);
    struct line_range lines = {use->file, use->function, deletion.after.first, deletion.after.last};
    struct line_range life = {use->file, use->function, birth ? MIN(birth->line, lines.first) : lines.first,
                              lines.last};
    const struct mention *read = attribute ? variables_other_read(search->idle->analysis, attribute, life) : NULL;
    if (read) return withhold(search, candidate, attribute, graph_name(search->graph, read->file), read->line);
    candidate->needs_generations |= timeline->sites.items[last->use_site].clock != 0;
    return plan_release(search, candidate, function, lines, ATTRIBUTE) &&
           place_edit(search, &candidate->saving, *use, deletion);
}

static node_id owner_of(const struct analysis *analysis, node_id id) {
    const struct edge *edge = paths_way_in(&analysis->paths, analysis->graph, id);
    for (; edge && analysis_is_inner_part(analysis->graph, edge);
         edge = paths_way_in(&analysis->paths, analysis->graph, id))
        id = edge->from;
    return id;
}

/* Returns false unless the user can drop the reference, and loses nothing by it. */
bool letting_go_plan_holder(const struct search *search, struct candidate *candidate, const struct analysis *rest,
                            const struct edge *name) {
    if (!name->label || (search->idle->marks.items[name->to] & MARK_HAS_NEEDED)) return false;
    node_id owner = owner_of(rest, name->from);
    if (graph_node(search->graph, owner)->flags & NODE_ROOT) return plan_deletion(search, candidate, owner, name);
    if (!(name->flags & EDGE_USER_NAME) || !letting_go_plan_clearing(search, candidate, name->label)) return false;
    candidate->saving.kind = SAVING_ATTRIBUTE;
    return true;
}
