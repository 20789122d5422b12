#include "diagnose/peaks/savings.h"

#include <sys/param.h>

#include "diagnose/explain/describe.h"
#include "diagnose/explain/holder_path.h"
#include "diagnose/holders/cuts.h"
#include "diagnose/peaks/variables.h"

/* A saving takes at least this share off the peak. Each holder that is tried costs a pass over the graph. */
enum { LEAST_SHARE = 100, MOST_HOLDERS_TRIED = 16 };

struct search {
    struct diagnosis *diagnosis;
    const struct idle_buffers *idle;
    const struct trace *trace;
    const struct graph *graph;
    struct peak *peak;
    release_plan *all;
};

struct candidate {
    struct saving saving;
    id_vec nodes;
    release_plan plan;
    bool needs_generations; /* it may be meant for the next turn, unless each turn makes its own */
};

static void candidate_free(struct candidate *candidate) {
    vec_free(&candidate->nodes);
    vec_free(&candidate->plan);
}

static double bytes_of(const struct graph *graph, const id_vec *nodes) {
    double bytes = 0;
    vec_each(const node_id, id, nodes) bytes += (double)graph_node(graph, *id)->size;
    return bytes;
}

static bool matters(const struct search *search, double bytes) {
    return bytes * LEAST_SHARE >= search->peak->bytes && bytes >= MIB;
}

static node_id largest_of(const struct graph *graph, const id_vec *nodes) {
    node_id largest = nodes->items[0];
    vec_each(const node_id, id, nodes) {
        if (graph_node(graph, *id)->size > graph_node(graph, largest)->size) largest = *id;
    }
    return largest;
}

static const struct lifetime *used_last(const struct search *search, const id_vec *nodes) {
    const struct lifetime *last = idle_buffers_life(search->idle, nodes->items[0]);
    vec_each(const node_id, id, nodes) {
        if (idle_buffers_life(search->idle, *id)->used > last->used) last = idle_buffers_life(search->idle, *id);
    }
    return last;
}

static void find_kin(const struct search *search, const id_vec *nodes, struct line_range function, id_vec *out) {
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

static void offer(const struct search *search, struct candidate *candidate) {
    struct saving *saving = &candidate->saving;
    const struct timeline *timeline = search->trace->timeline;
    keep_freed(search, candidate);
    saving->held.bytes = bytes_of(search->graph, &candidate->nodes);
    saving->peak_bytes = replay_fall(search->trace, &candidate->plan);
    if (!candidate->nodes.count || !matters(search, saving->peak_bytes)) return;
    if ((candidate->needs_generations || !search->trace->is_whole) && !has_generations(search, &candidate->plan))
        return;
    describe_site(search->diagnosis, timeline,
                  graph_node(search->graph, largest_of(search->graph, &candidate->nodes))->site, &saving->held);
    saving->last_used_at.count = describe_stack(
        search->diagnosis, timeline, used_last(search, &candidate->nodes)->use_site, saving->last_used_at.lines);
    saving_advice_give(search->diagnosis, search->peak, saving);
    vec_push(&search->peak->savings, *saving);
    for (size_t born = 0; born < candidate->plan.count; born++) {
        if (!search->all->items[born]) search->all->items[born] = candidate->plan.items[born];
    }
}

static struct source_line line_at(const struct search *search, struct location place) {
    const struct names *names = &search->trace->timeline->names;
    return (struct source_line){names_add(&search->diagnosis->names, names_get(names, place.file)),
                                names_add(&search->diagnosis->names, names_get(names, place.function)), place.line,
                                true, place.stamp};
}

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

/* Memory goes when its last holder has let go. Returns false if that would take it from a later use. */
static bool plan_release(const struct search *search, struct candidate *candidate, struct line_range function,
                         struct line_range lines, bool is_name_dead) {
    id_vec kin = {0};
    release_plan plan = {0};
    find_kin(search, &candidate->nodes, function, &kin);
    bool is_safe = is_name_dead || !is_used_elsewhere(search, &kin, function, lines);
    if (is_safe) replay_plan_after(search->trace, &kin, lines, &plan);
    for (size_t born = 0; born < plan.count && candidate->plan.count; born++) {
        uint32_t other = candidate->plan.items[born];
        plan.items[born] = other && plan.items[born] ? MAX(other, plan.items[born]) : 0;
    }
    if (is_safe) vec_copy(&candidate->plan, &plan);
    vec_free(&plan);
    vec_free(&kin);
    return is_safe;
}

/* The lines of a function at which the buffers are last used. Returns the latest, or NULL if any is used outside it. */
static const struct location *find_use_lines(const struct search *search, const id_vec *nodes,
                                             struct line_range function, struct line_range *out) {
    const struct location *latest = NULL;
    *out = (struct line_range){function.file, function.function, UINT32_MAX, 0};
    vec_each(const node_id, id, nodes) {
        const struct location *use =
            trace_place_in(search->trace->timeline, idle_buffers_life(search->idle, *id)->use_site, function);
        if (!use) return NULL;
        if (use->line >= out->last) latest = use;
        out->first = MIN(out->first, use->line);
        out->last = MAX(out->last, use->line);
    }
    return latest;
}

static bool plan_deletion(const struct search *search, struct candidate *candidate, node_id root,
                          const struct edge *name) {
    struct variable variable;
    struct line_range lines;
    if (!variables_find(search->idle->analysis, root, name->label, &variable)) return false;
    const struct location *use = find_use_lines(search, &candidate->nodes, variable.function, &lines);
    if (!use) return false;
    struct deletion deletion = variables_place_deletion(&variable, use->line);
    bool has_other_parts = graph_node(search->graph, name->to)->role != ROLE_TENSOR &&
                           !(search->idle->marks.items[name->to] & MARK_HAS_WEIGHTS);
    if (deletion.read_again && !has_other_parts) return false;
    lines.first = deletion.loop ? MIN(lines.first, deletion.loop) : lines.first;
    lines.last = deletion.after;
    if (!plan_release(search, candidate, variable.function, lines, !deletion.read_again)) return false;
    struct saving *saving = &candidate->saving;
    struct source_line edit_at = line_at(search, *use);
    edit_at.line = deletion.after;
    bool is_same_function = saving->edit_at.file == edit_at.file && saving->edit_at.function == edit_at.function;
    if (saving->edit_at.file && !is_same_function) return false;
    if (edit_at.line > saving->edit_at.line) saving->loop_line = deletion.loop;
    if (edit_at.line > saving->edit_at.line) saving->edit_at = edit_at;
    saving->read_again_line = MAX(saving->read_again_line, deletion.read_again);
    return true;
}

static const struct location *users_innermost(const struct timeline *timeline, uint32_t frame) {
    for (int depth = 0; frame && depth < MOST_LINES; frame = timeline->frames.items[frame].caller, depth++) {
        const struct location *place = &timeline->locations.items[timeline->frames.items[frame].location];
        if (place->user) return place;
    }
    return NULL;
}

/* Any code may read an attribute, so only what the job did says when it is done with. */
static bool plan_clearing(const struct search *search, struct candidate *candidate) {
    const struct timeline *timeline = search->trace->timeline;
    const struct site *use_site = &timeline->sites.items[used_last(search, &candidate->nodes)->use_site];
    const struct location *use = users_innermost(timeline, use_site->frame);
    if (!use) return false;
    struct line_range function = {use->file, use->function, 0, UINT32_MAX};
    if (!plan_release(search, candidate, function, (struct line_range){use->file, use->function, use->line, use->line},
                      false))
        return false;
    candidate->needs_generations |= use_site->clock != 0;
    if (!candidate->saving.edit_at.file) candidate->saving.edit_at = line_at(search, *use);
    return true;
}

static node_id owner_of(const struct analysis *analysis, node_id id) {
    for (const struct edge *edge;
         (edge = paths_way_in(&analysis->paths, analysis->graph, id)) && analysis_is_inner_part(analysis->graph, edge);)
        id = edge->from;
    return id;
}

/* Returns false unless the user can drop the reference, and loses nothing by it. */
static bool plan_holder(const struct search *search, struct candidate *candidate, const struct analysis *rest,
                        const struct edge *name) {
    if (!name || !name->label || (search->idle->marks.items[name->to] & MARK_HAS_NEEDED)) return false;
    node_id owner = owner_of(rest, name->from);
    if (graph_node(search->graph, owner)->flags & NODE_ROOT) return plan_deletion(search, candidate, owner, name);
    if (!(name->flags & EDGE_USER_NAME) || !plan_clearing(search, candidate)) return false;
    candidate->saving.kind = SAVING_ATTRIBUTE;
    return true;
}

static void begin_cuts(const struct search *search, const id_vec *nodes, struct cuts *out) {
    cuts_begin(search->idle->analysis, false, out);
    vec_each(const node_id, id, nodes) cuts_add_memory(out, *id);
}

static void take_out(id_vec *nodes, const id_vec *others) {
    struct map is_other = {0};
    vec_each(const node_id, id, others) *map_slot(&is_other, *id) = 1;
    size_t kept = 0;
    vec_each(const node_id, id, nodes) {
        if (!map_get(&is_other, *id)) nodes->items[kept++] = *id;
    }
    nodes->count = kept;
    map_free(&is_other);
}

/* What is still held stays as it was, in every turn. */
static void leave_held(const struct search *search, struct candidate *candidate, const id_vec *held) {
    id_vec kin = {0};
    take_out(&candidate->nodes, held);
    if (held->count) find_kin(search, held, (struct line_range){0}, &kin);
    vec_each(const uint32_t, born, &kin) candidate->plan.items[*born] = 0;
    vec_free(&kin);
}

static void try_holders(const struct search *search, struct candidate *candidate) {
    struct cuts cuts;
    struct finding *held = &candidate->saving.held;
    begin_cuts(search, &candidate->nodes, &cuts);
    for (size_t count = 0; count <= MOST_OTHER_HOLDERS && (!count || cuts_apply(&cuts)); count++) {
        node_id example = 0;
        const struct edge *name = cuts_choose_name(&cuts, &example);
        if (!plan_holder(search, candidate, &cuts.rest, name)) break;
        struct finding holder = {.proved = true};
        holder_path_describe_to(search->diagnosis, &cuts.rest, example, FATE_ALIVE, name, &holder);
        if (count) finding_add_holder(search->diagnosis, held, &holder);
        if (!count) *held = holder;
        cuts_drop(&cuts, name);
    }
    if (held->hop_count) {
        leave_held(search, candidate, &cuts.memory);
        offer(search, candidate);
    }
    cuts_free(&cuts);
}

static const struct edge *heaviest_name(const struct search *search, const id_vec *nodes, node_id *example) {
    struct cuts cuts;
    begin_cuts(search, nodes, &cuts);
    const struct edge *name = cuts_choose_name(&cuts, example);
    cuts_free(&cuts);
    return name;
}

static void list_below(const struct search *search, const struct edge *name, const id_vec *nodes, id_vec *out) {
    const struct paths *paths = &search->idle->analysis->paths;
    byte_vec is_below = {0};
    vec_resize(&is_below, search->graph->nodes.count);
    vec_each(const node_id, id, &paths->order) {
        const struct edge *edge = paths_way_in(paths, search->graph, *id);
        is_below.items[*id] = edge && (edge == name || is_below.items[edge->from]);
    }
    vec_each(const node_id, id, nodes) {
        if (is_below.items[*id]) vec_push(out, *id);
    }
    vec_free(&is_below);
}

static void try_names(const struct search *search, id_vec *left) {
    for (size_t tried = 0; tried < MOST_HOLDERS_TRIED && matters(search, bytes_of(search->graph, left)); tried++) {
        struct candidate candidate = {.saving.kind = SAVING_VARIABLE};
        const struct edge *name = heaviest_name(search, left, &(node_id){0});
        if (!name) return;
        list_below(search, name, left, &candidate.nodes);
        take_out(left, &candidate.nodes);
        if (candidate.nodes.count) try_holders(search, &candidate);
        candidate_free(&candidate);
    }
}

static void try_gradients(const struct search *search, struct candidate *candidate) {
    const struct analysis *analysis = search->idle->analysis;
    const uint8_t *marks = search->idle->marks.items;
    if (!matters(search, bytes_of(search->graph, &candidate->nodes)) || !plan_clearing(search, candidate)) return;
    node_id example = largest_of(search->graph, &candidate->nodes);
    const struct edge *grad = paths_way_in(&analysis->paths, search->graph, example);
    while (marks[grad->from] & MARK_IN_GRADIENT) grad = paths_way_in(&analysis->paths, search->graph, grad->from);
    holder_path_describe_to(search->diagnosis, analysis, example, FATE_ALIVE, grad, &candidate->saving.held);
    struct cuts cuts;
    begin_cuts(search, &candidate->nodes, &cuts);
    vec_each(const struct edge, edge, &search->graph->edges) {
        if (edge->label == grad->label) cuts_drop(&cuts, edge);
    }
    if (!cuts_apply(&cuts)) offer(search, candidate);
    cuts_free(&cuts);
}

/* A caller has a lower number than the frames that it calls. */
static uint32_t common_frame(const struct search *search, const id_vec *nodes) {
    const struct timeline *timeline = search->trace->timeline;
    uint32_t common = timeline->sites.items[idle_buffers_life(search->idle, nodes->items[0])->site].frame;
    vec_each(const node_id, id, nodes) {
        for (uint32_t own = timeline->sites.items[idle_buffers_life(search->idle, *id)->site].frame; own != common;) {
            uint32_t *deeper = own > common ? &own : &common;
            *deeper = timeline->frames.items[*deeper].caller;
        }
    }
    return common;
}

/* Marks each line under which something was made that a backward pass used, in any turn and from any caller. */
static void mark_lines_that_train(const struct trace *trace, byte_vec *out) {
    const struct timeline *timeline = trace->timeline;
    byte_vec of_frame = {0};
    vec_resize(&of_frame, timeline->frames.count);
    vec_resize(out, timeline->locations.count);
    vec_each(const struct lifetime, life, &trace->lifetimes.list) {
        if (life->flags & (BORN_IN_BACKWARD | USED_IN_BACKWARD | FREED_IN_BACKWARD))
            of_frame.items[timeline->sites.items[life->site].frame] = 1;
    }
    for (size_t frame = of_frame.count; frame-- > 1;) {
        of_frame.items[timeline->frames.items[frame].caller] |= of_frame.items[frame];
        out->items[timeline->frames.items[frame].location] |= of_frame.items[frame];
    }
    vec_free(&of_frame);
}

/* The user's innermost line that makes all of them and never trains. Where none has all, the outermost that makes the
 * largest. */
static const struct location *find_line_without_backward(const struct search *search, const id_vec *nodes) {
    const struct timeline *timeline = search->trace->timeline;
    uint32_t common = common_frame(search, nodes);
    const struct location *line = NULL;
    byte_vec trains = {0};
    mark_lines_that_train(search->trace, &trains);
    for (uint32_t frame =
             timeline->sites.items[idle_buffers_life(search->idle, largest_of(search->graph, nodes))->site].frame;
         frame; frame = timeline->frames.items[frame].caller) {
        uint32_t place = timeline->frames.items[frame].location;
        if (!timeline->locations.items[place].user || trains.items[place]) continue;
        line = &timeline->locations.items[place];
        if (frame <= common) break;
    }
    vec_free(&trains);
    return line;
}

static void try_graphs(const struct search *search, struct candidate *candidate) {
    if (!matters(search, bytes_of(search->graph, &candidate->nodes))) return;
    node_id example = 0;
    const struct edge *name = heaviest_name(search, &candidate->nodes, &example);
    const struct location *line = find_line_without_backward(search, &candidate->nodes);
    if (!name || !line) return;
    id_vec kin = {0};
    size_t kept = 0;
    struct line_range only = {line->file, line->function, line->line, line->line};
    vec_each(const node_id, id, &candidate->nodes) {
        if (trace_place_in(search->trace->timeline, idle_buffers_life(search->idle, *id)->site, only))
            candidate->nodes.items[kept++] = *id;
    }
    candidate->nodes.count = kept;
    candidate->saving.edit_at = line_at(search, *line);
    holder_path_describe_to(search->diagnosis, search->idle->analysis, example, FATE_ALIVE, name,
                            &candidate->saving.held);
    find_kin(search, &candidate->nodes, only, &kin);
    replay_plan_at_once(search->trace, &kin, &candidate->plan);
    offer(search, candidate);
    vec_free(&kin);
}

static bool saves_more(const void *left, const void *right) {
    return ((const struct saving *)left)->peak_bytes > ((const struct saving *)right)->peak_bytes;
}

void savings_find(struct diagnosis *diagnosis, const struct idle_buffers *idle, struct peak *peak, release_plan *all) {
    const struct search search = {diagnosis, idle, idle->trace, idle->analysis->graph, peak, all};
    struct candidate graphs = {.saving = {SAVING_GRAPH, .held.proved = true}};
    struct candidate gradients = {.saving = {SAVING_GRADIENTS, .held.proved = true}};
    id_vec named = {0};
    vec_resize(all, idle->trace->lifetimes.list.count);
    vec_each(const node_id, id, &idle->list) {
        uint8_t marks = idle->marks.items[*id];
        bool never_runs = (marks & (MARK_IN_HISTORY | MARK_RUNS_BACKWARD)) == MARK_IN_HISTORY;
        id_vec *list = never_runs ? &graphs.nodes : marks & MARK_IN_GRADIENT ? &gradients.nodes : &named;
        vec_push(list, *id);
    }
    try_graphs(&search, &graphs);
    try_gradients(&search, &gradients);
    try_names(&search, &named);
    vec_sort(&peak->savings, saves_more);
    peak->savings.count = MIN(peak->savings.count, (size_t)MOST_SAVINGS);
    candidate_free(&graphs);
    candidate_free(&gradients);
    vec_free(&named);
}
