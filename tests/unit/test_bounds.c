/* Which growth a declared bound covers. */
#include "builder.h"
#include "check.h"
#include "diagnose/holders/bounds.h"
#include "diagnose/holders/growing_part.h"

enum { STEPS = 24, BYTES = 1 << 20, FEW = 5 };

static struct scene scene;
static node_id module;
static node_id holders[STEPS];

static int set_up(void **state) {
    (void)state;
    scene_start(&scene);
    module = scene_module(&scene, "__main__");
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    scene_free(&scene);
    return 0;
}

static node_id put(node_id container, node_id item) {
    scene_refer(&scene, container, "", item);
    graph_node(&scene.graph, container)->length++;
    return item;
}

static node_id global(node_id value) {
    scene_refer(&scene, module, "kept", value);
    return value;
}

static node_id row(void) {
    node_id object = scene_object(&scene, "Row", 1);
    scene_link(&scene, object, EDGE_OWNING, scene_block(&scene, BYTES));
    return object;
}

static void assert_bound_of(const struct suspects *suspects, struct bound expected) {
    struct analysis analysis;
    struct causes causes;
    analysis_run(&scene.graph, &scene.timeline, &analysis);
    causes_find(&analysis, suspects, &causes);
    assert_int_equal(causes.list.count, 1);
    growing_part_find(&analysis, &causes, causes.list.items);
    struct bound found = bounds_find(&analysis, &causes, causes.list.items);
    assert_string_equal(found.name ? found.name : "none", expected.name ? expected.name : "none");
    assert_int_equal(found.limit, expected.limit);
    assert_int_equal(found.items, expected.items);
    causes_free(&causes);
    analysis_free(&analysis);
}

static void assert_bound(void (*work)(uint32_t step), struct bound expected) {
    struct suspects suspects = {0};
    vec_push(&suspects.list, (struct suspect){.site = SITE_FIRST_STACK, .rate = BYTES, .kept_rate = BYTES});
    for (uint32_t step = 0; step <= STEPS; step++) {
        if (step) work(step - 1);
        scene_end_step(&scene, (int64_t)step * BYTES);
        vec_push(&suspects.stretch.samples, step);
        vec_push(&suspects.stretch.steps, step);
    }
    graph_index(&scene.graph);
    assert_bound_of(&suspects, expected);
    stretches_free_one(&suspects.stretch);
    vec_free(&suspects.list);
}

#define NONE ((struct bound){0})

static void append(uint32_t step __attribute__((unused))) { put(holders[0], row()); }
static void append_in_turn(uint32_t step) { put(holders[step % FEW], row()); }

static void append_to_each(uint32_t step __attribute__((unused))) {
    for (int i = 0; i < FEW; i++) put(holders[i], row());
}

static void add_few(node_id container, uint32_t maxlen) {
    for (int i = 0; i < FEW; i++) holders[i] = put(container, scene_deque(&scene, maxlen));
}

TEST(a_deque_has_its_maxlen) {
    holders[0] = global(scene_deque(&scene, 100));
    assert_bound(append, (struct bound){"maxlen", 100, STEPS});
}

TEST(a_deque_with_no_maxlen_has_none) {
    holders[0] = global(scene_deque(&scene, 0));
    assert_bound(append, NONE);
}

TEST(a_bound_that_is_passed_is_none) {
    holders[0] = global(scene_deque(&scene, STEPS - 1));
    assert_bound(append, NONE);
}

TEST(instances_are_summed) {
    add_few(global(scene_list(&scene, 0)), 100);
    assert_bound(append_to_each, (struct bound){"maxlen", FEW * 100, FEW * STEPS});
}

TEST(instances_that_fill_in_turn_are_summed) {
    add_few(global(scene_list(&scene, 0)), 100);
    assert_bound(append_in_turn, (struct bound){"maxlen", FEW * 100, STEPS});
}

TEST(one_unbounded_instance_spoils_the_sum) {
    add_few(global(scene_list(&scene, 0)), 100);
    graph_node(&scene.graph, holders[1])->bound = 0;
    assert_bound(append_to_each, NONE);
}

TEST(growing_items_of_a_deque_have_none) {
    add_few(global(scene_deque(&scene, FEW)), 0);
    assert_bound(append_to_each, NONE);
}

TEST(items_that_grow_in_turn_have_none) {
    add_few(global(scene_deque(&scene, FEW)), 0);
    assert_bound(append_in_turn, NONE);
}

static void add_small_deque(uint32_t step __attribute__((unused))) {
    put(put(holders[0], scene_deque(&scene, FEW)), row());
}

TEST(a_growing_list_of_deques_has_none) {
    holders[0] = global(scene_list(&scene, 0));
    assert_bound(add_small_deque, NONE);
}

static void add_deque_and_append_to_all(uint32_t step) {
    if (step) holders[step] = put(holders[0], scene_deque(&scene, 100));
    for (uint32_t i = 1; i <= step; i++) put(holders[i], row());
}

TEST(a_growing_list_of_growing_deques_has_none) {
    holders[0] = global(scene_list(&scene, 0));
    assert_bound(add_deque_and_append_to_all, NONE);
}

static void extend_episode(uint32_t step) {
    if (step % 4 == 0) holders[1] = put(holders[0], scene_list(&scene, 0));
    put(holders[1], row());
}

TEST(items_that_are_finished_after_some_steps_are_covered) {
    holders[0] = global(scene_deque(&scene, 100));
    assert_bound(extend_episode, (struct bound){"maxlen", 100, 6});
}

static void extend_table(uint32_t step __attribute__((unused))) {
    scene_link(&scene, holders[0], EDGE_OWNING, scene_block(&scene, BYTES));
}

TEST(a_containers_own_table_is_covered) {
    holders[0] = put(global(scene_list(&scene, 0)), scene_deque(&scene, 100));
    assert_bound(extend_table, (struct bound){"maxlen", 100, 0});
}

TEST(the_table_of_an_item_is_not) {
    holders[0] = put(global(scene_deque(&scene, 100)), scene_list(&scene, 0));
    assert_bound(extend_table, NONE);
}

static void set_attribute(uint32_t step __attribute__((unused))) { scene_refer(&scene, holders[0], "row1", row()); }

TEST(attributes_are_not_items) {
    holders[0] = global(scene_deque(&scene, 100));
    assert_bound(set_attribute, NONE);
}

static void record_collective(uint32_t step __attribute__((unused))) {
    node_id traceback = scene_native(&scene, "CapturedTraceback", 1);
    scene_link(&scene, holders[0], EDGE_OWNING, traceback);
    scene_link(&scene, traceback, EDGE_OWNING, scene_block(&scene, BYTES));
    graph_node(&scene.graph, holders[0])->length++;
}

/* Returns the recorder, and leaves its ring in holders[0]. */
static node_id add_recorder(void) {
    node_id recorder = global(scene_block(&scene, 256));
    holders[0] = scene_block(&scene, BYTES);
    scene_link(&scene, recorder, EDGE_OWNING, holders[0]);
    graph_declare_bound(graph_node(&scene.graph, holders[0]), BOUND_FLIGHT_RECORDER, 2000);
    return recorder;
}

TEST(a_native_ring_covers_its_entries) {
    add_recorder();
    assert_bound(record_collective, (struct bound){"TORCH_FR_BUFFER_SIZE", 2000, STEPS});
}

TEST(a_native_ring_does_not_cover_its_neighbours) {
    holders[0] = add_recorder();
    assert_bound(record_collective, NONE);
}

TEST(the_tighter_bound_stays_and_a_huge_one_is_none) {
    struct node node = {0};
    graph_declare_bound(&node, BOUND_MAXLEN, 9e18);
    graph_declare_bound(&node, BOUND_MAXLEN, -1);
    assert_int_equal(node.bound, 0);
    graph_declare_bound(&node, BOUND_MAXLEN, 20);
    graph_declare_bound(&node, BOUND_MAXSIZE, 10);
    graph_declare_bound(&node, BOUND_MAXLEN, 30);
    assert_int_equal(graph_bound_kind(&node), BOUND_MAXSIZE);
    assert_int_equal(graph_bound_limit(&node), 10);
}

#define SCENE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        SCENE(a_deque_has_its_maxlen),
        SCENE(a_deque_with_no_maxlen_has_none),
        SCENE(a_bound_that_is_passed_is_none),
        SCENE(instances_are_summed),
        SCENE(instances_that_fill_in_turn_are_summed),
        SCENE(one_unbounded_instance_spoils_the_sum),
        SCENE(growing_items_of_a_deque_have_none),
        SCENE(items_that_grow_in_turn_have_none),
        SCENE(a_growing_list_of_deques_has_none),
        SCENE(a_growing_list_of_growing_deques_has_none),
        SCENE(items_that_are_finished_after_some_steps_are_covered),
        SCENE(a_containers_own_table_is_covered),
        SCENE(the_table_of_an_item_is_not),
        SCENE(attributes_are_not_items),
        SCENE(a_native_ring_covers_its_entries),
        SCENE(a_native_ring_does_not_cover_its_neighbours),
        SCENE(the_tighter_bound_stays_and_a_huge_one_is_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
