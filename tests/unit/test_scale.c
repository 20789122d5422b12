/* Ten times the heap takes about ten times the work, and no more stack. Nothing is timed: the graph's and the
 * diagnosis's code is compiled to call __sanitizer_cov_trace_pc at each branch, and those calls are counted. */
#include <string.h>

#include "builder.h"
#include "check.h"
#include "diagnose/checks/process_findings.h"
#include "diagnose/explain/holder_path.h"
#include "graph/dominators.h"

enum { STEPS = 12, FEW_PER_STEP = 200, BLOCK_SIZE = 64 * 1024 };

struct work {
    uint64_t branches;
    uintptr_t lowest_frame;
};

static struct work work;

void __sanitizer_cov_trace_pc(void); /* NOLINT(bugprone-reserved-identifier) */

void __sanitizer_cov_trace_pc(void) { /* NOLINT(bugprone-reserved-identifier) */
    uintptr_t frame = (uintptr_t)__builtin_frame_address(0);
    work.branches++;
    if (frame < work.lowest_frame) work.lowest_frame = frame;
}

struct shape {
    /* Adds one item to what `last` was the end of, and returns the new end. */
    node_id (*extend)(struct scene *scene, node_id last, uint32_t index);
    enum kind kind;
    bool is_ring; /* its end leads back to its start, and no root leads in */
};

static node_id add_row(struct scene *scene, node_id owner, const char *name) {
    node_id row = scene_object(scene, "Row", 1);
    scene_link(scene, row, EDGE_OWNING, scene_block(scene, BLOCK_SIZE));
    scene_refer(scene, owner, name, row);
    return row;
}

static node_id add_history(struct scene *scene, node_id owner) {
    node_id node = scene_native(scene, "AddBackward0", 1);
    graph_node(&scene->graph, node)->role = ROLE_AUTOGRAD;
    scene_link(scene, node, EDGE_OWNING, scene_block(scene, BLOCK_SIZE));
    scene_link(scene, owner, EDGE_OWNING, node);
    return node;
}

static node_id widen(struct scene *scene, node_id last, uint32_t index) {
    (void)index;
    graph_node(&scene->graph, last)->role = ROLE_CONTAINER;
    add_row(scene, last, "");
    return last;
}

static node_id deepen(struct scene *scene, node_id last, uint32_t index) {
    (void)index;
    return add_row(scene, last, "next");
}

static node_id deepen_history(struct scene *scene, node_id last, uint32_t index) {
    (void)index;
    return add_history(scene, last);
}

/* Runs of nodes that are long enough to be folded, with an object between each two. */
static node_id deepen_broken_history(struct scene *scene, node_id last, uint32_t index) {
    return index % 8 == 7 ? add_row(scene, last, "context") : add_history(scene, last);
}

static node_id deepen_by_new_names(struct scene *scene, node_id last, uint32_t index) {
    char name[16] = "";
    for (char *letter = name; index; index /= 26) *letter++ = (char)('a' + index % 26);
    return add_row(scene, last, name);
}

static node_id build(struct scene *scene, const struct shape *shape, uint32_t per_step) {
    scene_start(scene);
    node_id module = scene_module(scene, "__main__");
    node_id first = scene_object(scene, "Holder", 1);
    node_id last = first;
    for (uint32_t index = 1; index <= STEPS * per_step; index++) {
        last = shape->extend(scene, last, index);
        if (index % per_step == 0) scene_end_step(scene, (int64_t)index * BLOCK_SIZE);
    }
    scene_refer(scene, shape->is_ring ? last : module, "holder", first);
    graph_index(&scene->graph);
    return last;
}

/* What stanch.why() and the exports add. */
static void ask_about(const struct scene *scene, node_id target) {
    struct diagnosis diagnosis = {0};
    struct analysis analysis;
    struct dominators dominators;
    analysis_run(&scene->graph, &scene->timeline, &analysis);
    dominators_find(&scene->graph, &analysis.counts, &analysis.paths, &dominators);
    holder_path_describe_to(&diagnosis, &analysis, target, analysis.fates.of_node.items[target], NULL,
                            &(struct finding){0});
    dominators_free(&dominators);
    analysis_free(&analysis);
    diagnosis_free(&diagnosis);
}

static bool hand_over_graph(void *context, size_t age, struct graph *out) {
    struct scene *scene = context;
    if (age || !scene->graph.nodes.count) return false;
    *out = scene->graph;
    scene->graph = (struct graph){0};
    return true;
}

static struct work measure(const struct shape *shape, uint32_t per_step) {
    struct scene scene;
    struct diagnosis diagnosis = {0};
    node_id last = build(&scene, shape, per_step);
    work = (struct work){.lowest_frame = UINTPTR_MAX};
    ask_about(&scene, last);
    process_diagnose(&diagnosis, &scene.timeline, &(struct snapshots){hand_over_graph, &scene, 1, "", false},
                     (struct thresholds){.growth = DEFAULT_MIN_RATE, .collectable = DEFAULT_MIN_RATE},
                     &(struct process){0});
    assert_int_equal(diagnosis.findings.count, 1);
    assert_int_equal(diagnosis.findings.items[0].kind, shape->kind);
    diagnosis_free(&diagnosis);
    scene_free(&scene);
    return work;
}

static void assert_linear(struct shape shape) {
    struct work few = measure(&shape, FEW_PER_STEP);
    struct work many = measure(&shape, 10 * FEW_PER_STEP);
    assert_in_range(many.branches, 2 * few.branches, 12 * few.branches);
    assert_in_range(many.lowest_frame, few.lowest_frame - 4 * KIB, UINTPTR_MAX - 1);
}

TEST(a_wide_container) { assert_linear((struct shape){widen, KIND_GROWTH, false}); }

TEST(a_linked_list) { assert_linear((struct shape){deepen, KIND_GROWTH, false}); }

TEST(a_dead_ring) { assert_linear((struct shape){deepen, KIND_COLLECTABLE_CYCLE, true}); }

TEST(a_deep_history) { assert_linear((struct shape){deepen_history, KIND_GRAPH_CHAIN, false}); }

TEST(a_history_with_objects_in_it) { assert_linear((struct shape){deepen_broken_history, KIND_GRAPH_CHAIN, false}); }

TEST(a_chain_whose_names_never_repeat) { assert_linear((struct shape){deepen_by_new_names, KIND_GROWTH, false}); }

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wide_container),
        cmocka_unit_test(a_linked_list),
        cmocka_unit_test(a_dead_ring),
        cmocka_unit_test(a_deep_history),
        cmocka_unit_test(a_history_with_objects_in_it),
        cmocka_unit_test(a_chain_whose_names_never_repeat),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
