/* From a timeline and a graph to the printed finding. */
#include <string.h>

#include "builder.h"
#include "check.h"
#include "diagnose/checks/process_findings.h"
#include "record/facts.h"
#include "report/text/terminal.h"

#define USUAL ((struct thresholds){.growth = DEFAULT_MIN_RATE, .collectable = DEFAULT_MIN_RATE})

enum { STEPS = 12 };

static struct scene scene;
static struct diagnosis diagnosis;
static struct page page;
static node_id holder;

static int set_up(void **state) {
    (void)state;
    scene_start(&scene);
    node_id module = scene_module(&scene, "__main__");
    holder = scene_list(&scene, STEPS);
    scene_refer(&scene, module, "rows", holder);
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    vec_free(&page.text);
    diagnosis_free(&diagnosis);
    scene_free(&scene);
    return 0;
}

static bool hand_over_graph(void *context, size_t age, struct graph *out) {
    (void)context;
    if (age || !scene.graph.nodes.count) return false;
    graph_index(&scene.graph);
    *out = scene.graph;
    scene.graph = (struct graph){0};
    return true;
}

/* Each step makes a block of this size, and `leak` gives it a holder. */
static void run_steps(void (*leak)(node_id block), uint64_t size) {
    for (uint64_t step = 1; step <= STEPS; step++) {
        leak(scene_block(&scene, size));
        scene_end_step(&scene, (int64_t)(step * size));
    }
}

static void diagnose(void) {
    struct process process = {0};
    process_diagnose(&diagnosis, &scene.timeline, &(struct snapshots){hand_over_graph, NULL, 1, "", false}, USUAL,
                     &process);
    assert_true(process.judged);
    vec_each(const struct finding, finding, &diagnosis.findings) terminal_finding(&diagnosis, finding, &page);
}

static void assert_only_note(const char *code, bool inconclusive) {
    assert_int_equal(diagnosis.findings.count, 0);
    assert_true(diagnosis.notes.count > 0);
    assert_string_equal(note_code_name(vec_last(&diagnosis.notes)->code), code);
    assert_int_equal(vec_last(&diagnosis.notes)->inconclusive, inconclusive);
}

static node_id row_with(node_id block, uint32_t count) {
    node_id row = scene_object(&scene, "Row", count);
    scene_link(&scene, row, EDGE_OWNING, block);
    return row;
}

static void append_to_list(node_id block) { scene_refer(&scene, holder, "", row_with(block, 1)); }

static void close_cycle_natively(node_id block) {
    node_id row = row_with(block, 1);
    node_id handle = scene_object(&scene, "Handle", 1);
    scene_refer(&scene, row, "handle", handle);
    scene_link(&scene, handle, EDGE_GUESSED, row);
}

static void lose_reference(node_id block) { row_with(block, 2); }

static void lose_pointer(node_id block) { (void)block; }

TEST(growth_is_printed_with_its_path) {
    run_steps(append_to_list, MIB);
    diagnose();
    assert_string_equal(
        text_get(&page.text),
        "leak[growth]: 1.0 MiB per step on cpu, 11 MiB over 12 optimizer steps\n"
        "\n"
        "  allocated at train.py:12 in main\n"
        "      (the source file is missing)\n"
        "\n"
        "  held by (items counted at step 12)\n"
        "    module __main__\n"
        "      .rows\n"
        "    list (12 items, +1 per step)                        ◀ grows\n"
        "      [*]\n"
        "    Row\n"
        "      (native field)\n"
        "    native block of Row, 1.0 MiB                        C++\n"
        "\n"
        "  help: rows gains items and never drops any. Clear it when they have been used, keep only a summary\n"
        "        of each, or bound it with collections.deque(maxlen=...)\n"
        "\n");
}

TEST(a_cycle_shows_its_closing_and_hidden_edges) {
    run_steps(close_cycle_natively, MIB);
    diagnose();
    assert_non_null(strstr(text_get(&page.text),
                           "  ┌─▶ Row                                               made at train.py:12\n"
                           "  │     .handle                                         ◀ closes the cycle\n"
                           "  │   Handle                                            made at train.py:12\n"
                           "  └──── (native field)                                  hidden from gc\n"));
    assert_int_equal(diagnosis.findings.items[0].kind, KIND_UNBREAKABLE_CYCLE);
    assert_true(diagnosis.findings.items[0].proved);
}

TEST(a_lost_reference_gives_its_counts_at_any_size) {
    run_steps(lose_reference, KIB);
    diagnose();
    assert_int_equal(diagnosis.findings.items[0].kind, KIND_LOST_REFERENCE);
    assert_int_equal(diagnosis.findings.items[0].references, 2);
    assert_int_equal(diagnosis.findings.items[0].references_found, 0);
}

TEST(a_native_leak_is_never_proved) {
    run_steps(lose_pointer, MIB);
    diagnose();
    assert_int_equal(diagnosis.findings.items[0].kind, KIND_NATIVE_LEAK);
    assert_false(diagnosis.findings.items[0].proved);
}

TEST(slow_growth_is_a_note) {
    run_steps(append_to_list, 4 * KIB);
    diagnose();
    assert_only_note("small-growth", false);
}

TEST(a_live_holder_has_no_share_in_what_is_collected) {
    for (int64_t step = 1; step <= STEPS; step++) {
        bool is_left = step > STEPS / 2;
        node_id row = is_left ? row_with(scene_block(&scene, MIB), 1) : 0;
        if (is_left) scene_refer(&scene, step % 2 ? holder : row, "", row);
        int64_t collected = is_left ? STEPS / 2 * (int64_t)MIB : 0;
        scene_end_step(&scene, step * (int64_t)MIB - collected);
        vec_last(&scene.timeline.changes)->collected = collected;
    }
    diagnose();
    assert_int_equal(diagnosis.findings.count, 1);
    assert_int_equal(diagnosis.findings.items[0].kind, KIND_COLLECTABLE_CYCLE);
}

TEST(growth_with_no_snapshot_is_not_clean) {
    run_steps(append_to_list, MIB);
    graph_free(&scene.graph);
    diagnose();
    assert_only_note("unexplained-growth", true);
}

TEST(nothing_is_called_dead_without_calibration) {
    timeline_set_fact(&scene.timeline, FACT_TORCH, "9.9");
    run_steps(close_cycle_natively, MIB);
    diagnose();
    assert_only_note("calibration-failed", true);
}

TEST(an_unreadable_object_leaves_a_cycle_unproved) {
    scene.graph.unreadable = 1;
    run_steps(close_cycle_natively, MIB);
    diagnose();
    assert_false(diagnosis.findings.items[0].proved);
}

TEST(one_unexplained_holder_is_not_called_a_lost_reference) {
    holder = scene_list(&scene, STEPS);
    run_steps(append_to_list, MIB);
    diagnose();
    assert_int_equal(diagnosis.findings.items[0].kind, KIND_GROWTH);
    assert_false(diagnosis.findings.items[0].proved);
    assert_non_null(strstr(text_get(&page.text), "the counts do not add up"));
}

static node_id scanned_static(void) {
    node_id table = scene_block(&scene, 256);
    node_id root = graph_add_node(&scene.graph, (struct node){.role = ROLE_ROOT, .flags = NODE_ROOT});
    scene_link(&scene, root, EDGE_GUESSED, table);
    return table;
}

/* The table keeps a name from each step, as the interpreter's caches do. */
static void point_at_from_a_cycle(node_id block) {
    scene_link(&scene, holder, EDGE_GUESSED, scene_object(&scene, "Name", 1));
    node_id row = scene_object(&scene, "Row", 1);
    scene_refer(&scene, row, "itself", row);
    scene_link(&scene, row, EDGE_GUESSED, block);
}

static void leave_some_pointers_behind(node_id block) {
    point_at_from_a_cycle(block);
    if (scene.step % 3 == 0) scene_link(&scene, holder, EDGE_GUESSED, block);
}

TEST(stale_pointers_to_the_blocks_of_a_cycle_are_no_second_holder) {
    holder = scanned_static();
    run_steps(leave_some_pointers_behind, MIB);
    diagnose();
    assert_int_equal(diagnosis.findings.count, 1);
    assert_int_equal(diagnosis.findings.items[0].kind, KIND_COLLECTABLE_CYCLE);
    assert_true(diagnosis.findings.items[0].rate > 0.99 * MIB);
}

static void give_some_to_a_table(node_id block) {
    if (scene.step % 3) point_at_from_a_cycle(block);
    if (scene.step % 3 == 0) scene_link(&scene, holder, EDGE_GUESSED, block);
}

TEST(a_scanned_table_with_blocks_of_its_own_is_a_holder_beside_a_cycle) {
    holder = scanned_static();
    run_steps(give_some_to_a_table, MIB);
    diagnose();
    assert_int_equal(diagnosis.findings.count, 2);
    assert_int_equal(diagnosis.findings.items[1].kind, KIND_GROWTH);
}

static void register_nearly_all(node_id block) {
    point_at_from_a_cycle(block);
    if (scene.step != STEPS / 2) scene_link(&scene, holder, EDGE_GUESSED, block);
}

TEST(a_scanned_table_with_most_blocks_is_their_holder_although_cycles_point_to_them) {
    holder = scanned_static();
    run_steps(register_nearly_all, MIB);
    diagnose();
    assert_int_equal(diagnosis.findings.items[0].kind, KIND_GROWTH);
}

static node_id tensor_named_total(void) {
    node_id tensor = scene_object(&scene, "Tensor", 1);
    graph_node(&scene.graph, tensor)->role = ROLE_TENSOR;
    scene_refer(&scene, scene_module(&scene, "train"), "total", tensor);
    return tensor;
}

static node_id node_below(node_id above, uint32_t born) {
    scene.step = born;
    node_id node = scene_native(&scene, "AddBackward0", 1);
    graph_node(&scene.graph, node)->role = ROLE_AUTOGRAD;
    scene_link(&scene, above, EDGE_OWNING, node);
    return node;
}

static void keep_small_block(node_id node, uint32_t born) {
    scene.step = born;
    scene_link(&scene, node, EDGE_OWNING, scene_block(&scene, 512));
}

static size_t count_of(enum kind kind) {
    size_t count = 0;
    vec_each(const struct finding, finding, &diagnosis.findings) count += finding->kind == kind;
    return count;
}

static void diagnose_chain_beside_a_cycle(void) {
    run_steps(point_at_from_a_cycle, MIB);
    node_id node = tensor_named_total();
    for (uint32_t step = STEPS - 1; step > 0; step--) {
        node = node_below(node, step);
        keep_small_block(node, step);
    }
    diagnose();
}

TEST(a_history_with_nodes_from_many_steps_is_a_chain_at_any_size) {
    diagnose_chain_beside_a_cycle();
    assert_int_equal(count_of(KIND_GRAPH_CHAIN), 1);
}

TEST(a_few_small_objects_alone_make_no_chain) {
    scene.timeline.sites.items[SITE_FIRST_STACK].pooled = true;
    diagnose_chain_beside_a_cycle();
    assert_int_equal(count_of(KIND_COLLECTABLE_CYCLE), 1);
    assert_int_equal(count_of(KIND_GRAPH_CHAIN), 0);
}

/* The blocks have the dates that free lists would give them. */
static void diagnose_history_made_in(uint32_t born) {
    run_steps(point_at_from_a_cycle, MIB);
    node_id node = tensor_named_total();
    for (uint32_t step = 1; step < STEPS; step++) {
        node = node_below(node, born);
        keep_small_block(node, step);
    }
    diagnose();
    assert_int_equal(count_of(KIND_COLLECTABLE_CYCLE), 1);
}

TEST(the_history_of_one_step_is_no_chain_whatever_it_keeps) {
    diagnose_history_made_in(STEPS - 1);
    assert_int_equal(count_of(KIND_GRAPH_CHAIN), 0);
}

TEST(a_history_from_before_the_loop_is_no_chain_whatever_it_keeps) {
    diagnose_history_made_in(0);
    assert_int_equal(count_of(KIND_GRAPH_CHAIN), 0);
}

TEST(a_list_below_a_short_history_is_the_holder) {
    holder = scene_list(&scene, STEPS);
    run_steps(append_to_list, MIB);
    node_id node = tensor_named_total();
    for (uint32_t step = STEPS - 1; step > STEPS - 5; step--) node = node_below(node, step);
    scene_link(&scene, node, EDGE_OWNING, holder);
    diagnose();
    assert_int_equal(diagnosis.findings.count, 1);
    assert_int_equal(count_of(KIND_GROWTH), 1);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(growth_is_printed_with_its_path),
        CASE(a_cycle_shows_its_closing_and_hidden_edges),
        CASE(a_lost_reference_gives_its_counts_at_any_size),
        CASE(a_native_leak_is_never_proved),
        CASE(slow_growth_is_a_note),
        CASE(a_live_holder_has_no_share_in_what_is_collected),
        CASE(growth_with_no_snapshot_is_not_clean),
        CASE(nothing_is_called_dead_without_calibration),
        CASE(an_unreadable_object_leaves_a_cycle_unproved),
        CASE(one_unexplained_holder_is_not_called_a_lost_reference),
        CASE(stale_pointers_to_the_blocks_of_a_cycle_are_no_second_holder),
        CASE(a_scanned_table_with_blocks_of_its_own_is_a_holder_beside_a_cycle),
        CASE(a_scanned_table_with_most_blocks_is_their_holder_although_cycles_point_to_them),
        CASE(a_history_with_nodes_from_many_steps_is_a_chain_at_any_size),
        CASE(a_few_small_objects_alone_make_no_chain),
        CASE(the_history_of_one_step_is_no_chain_whatever_it_keeps),
        CASE(a_history_from_before_the_loop_is_no_chain_whatever_it_keeps),
        CASE(a_list_below_a_short_history_is_the_holder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
