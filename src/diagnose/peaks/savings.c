#include "diagnose/peaks/savings.h"

#include <sys/param.h>

#include "diagnose/explain/describe.h"
#include "diagnose/explain/holder_path.h"
#include "diagnose/holders/cuts.h"
#include "diagnose/peaks/candidate.h"

/* Each costs a pass over the graph. */
enum { MOST_HOLDERS_TRIED = 16 };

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
    if (held->count) candidate_find_kin(search, held, (struct line_range){0}, &kin);
    vec_each(const uint32_t, born, &kin) candidate->plan.items[*born] = 0;
    vec_free(&kin);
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

/* All that is idle below a name goes with it, and is no longer `left` for another candidate. */
static void take_in(const struct search *search, const struct edge *name, id_vec *left, struct candidate *candidate) {
    list_below(search, name, left, &candidate->nodes);
    list_below(search, name, &search->idle->saved, &candidate->saved);
    take_out(left, &candidate->nodes);
}

static void try_holders(const struct search *search, id_vec *left, struct candidate *candidate) {
    struct cuts cuts;
    struct finding *held = &candidate->saving.held;
    begin_cuts(search, &candidate->nodes, &cuts);
    for (size_t count = 0; count <= MOST_OTHER_HOLDERS && (!count || cuts_apply(&cuts)); count++) {
        node_id example = 0;
        const struct edge *name = cuts_choose_name(&cuts, &example);
        if (!name) break;
        size_t known = candidate->nodes.count;
        if (count) take_in(search, name, left, candidate);
        for (size_t i = known; i < candidate->nodes.count; i++) cuts_add_memory(&cuts, candidate->nodes.items[i]);
        if (!letting_go_plan_holder(search, candidate, &cuts.rest, name)) break;
        struct finding holder = {.proved = true};
        holder_path_describe_to(search->diagnosis, &cuts.rest, example, FATE_ALIVE, name, &holder);
        if (count) finding_add_holder(search->diagnosis, held, &holder);
        if (!count) *held = holder;
        cuts_drop_name(&cuts, name);
    }
    if (held->hop_count) {
        leave_held(search, candidate, &cuts.memory);
        candidate_offer(search, candidate);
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

static void try_names(const struct search *search, id_vec *left) {
    for (size_t tried = 0;
         tried < MOST_HOLDERS_TRIED && candidate_matters(search, candidate_bytes(search->graph, left)); tried++) {
        struct candidate candidate = {.saving.kind = SAVING_VARIABLE};
        const struct edge *name = heaviest_name(search, left, &(node_id){0});
        if (!name) return;
        take_in(search, name, left, &candidate);
        if (candidate.nodes.count) try_holders(search, left, &candidate);
        candidate_free(&candidate);
    }
}

/* An optimizer with kernels of its own may read the gradients unseen, after what seems their last use. */
static bool is_used_by_optimizer(const struct search *search, const id_vec *nodes) {
    const struct timeline *timeline = search->trace->timeline;
    for (uint32_t frame = timeline->sites.items[candidate_used_last(search, nodes)->use_site].frame; frame;
         frame = timeline->frames.items[frame].caller) {
        name_id file = timeline->locations.items[timeline->frames.items[frame].location].file;
        if (text_ends_with(names_get(&timeline->names, file), "/torch/optim/optimizer.py")) return true;
    }
    return false;
}

static void try_gradients(const struct search *search, struct candidate *candidate) {
    const struct analysis *analysis = search->idle->analysis;
    const uint8_t *marks = search->idle->marks.items;
    if (!candidate_matters(search, candidate_bytes(search->graph, &candidate->nodes)) ||
        !is_used_by_optimizer(search, &candidate->nodes) || !letting_go_plan_clearing(search, candidate, 0))
        return;
    node_id example = candidate_largest(search->graph, &candidate->nodes);
    const struct edge *grad = paths_way_in(&analysis->paths, search->graph, example);
    while (marks[grad->from] & MARK_IN_GRADIENT) grad = paths_way_in(&analysis->paths, search->graph, grad->from);
    holder_path_describe_to(search->diagnosis, analysis, example, FATE_ALIVE, grad, &candidate->saving.held);
    struct cuts cuts;
    begin_cuts(search, &candidate->nodes, &cuts);
    vec_each(const struct edge, edge, &search->graph->edges) {
        if (edge->label == grad->label) cuts_drop(&cuts, edge);
    }
    if (!cuts_apply(&cuts)) candidate_offer(search, candidate);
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
             timeline->sites.items[idle_buffers_life(search->idle, candidate_largest(search->graph, nodes))->site]
                 .frame;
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
    if (!candidate->nodes.items || !candidate_matters(search, candidate_bytes(search->graph, &candidate->nodes)))
        return;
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
    candidate->saving.edit_at = describe_location(search->diagnosis, search->trace->timeline, line);
    holder_path_describe_to(search->diagnosis, search->idle->analysis, example, FATE_ALIVE, name,
                            &candidate->saving.held);
    candidate_find_kin(search, &candidate->nodes, only, &kin);
    replay_plan_at_once(search->trace, &kin, &candidate->plan);
    candidate_offer(search, candidate);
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
