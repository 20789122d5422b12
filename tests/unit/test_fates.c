#include "builder.h"
#include "check.h"
#include "graph/paths.h"

static struct scene scene;
static struct counts counts;
static struct fates fates;
static node_id root;

static int set_up(void **state) {
    (void)state;
    scene_start(&scene);
    root = scene_module(&scene, "__main__");
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    fates_free(&fates);
    counts_free(&counts);
    scene_free(&scene);
    return 0;
}

static void decide(void) {
    graph_index(&scene.graph);
    counts_judge(&scene.graph, &counts);
    fates_decide(&scene.graph, &counts, &fates);
}

#define assert_fate(node, fate) assert_int_equal(fates.of_node.items[node], fate)

static node_id python_ring(uint32_t first_count) {
    node_id first = scene_object(&scene, "First", first_count);
    node_id second = scene_object(&scene, "Second", 1);
    scene_refer(&scene, first, "next", second);
    scene_refer(&scene, second, "next", first);
    return first;
}

static node_id mixed_ring(uint32_t first_count) {
    node_id python = scene_object(&scene, "Tensor", first_count);
    node_id native = scene_native(&scene, "Node", 1);
    scene_link(&scene, python, EDGE_OWNING, native);
    scene_link(&scene, native, EDGE_GUESSED, python);
    return python;
}

TEST(a_cycle_that_a_root_holds_is_alive) {
    node_id ring = python_ring(2);
    scene_refer(&scene, root, "ring", ring);
    decide();
    assert_fate(ring, FATE_ALIVE);
}

TEST(a_python_cycle_is_collectable_with_what_it_holds) {
    node_id ring = python_ring(1);
    node_id buffer = scene_block(&scene, 4096);
    scene_link(&scene, ring, EDGE_OWNING, buffer);
    decide();
    assert_fate(ring, FATE_COLLECTABLE);
    assert_fate(buffer, FATE_COLLECTABLE);
}

TEST(a_cycle_with_a_native_link_is_unbreakable) {
    node_id ring = mixed_ring(1);
    decide();
    assert_fate(ring, FATE_UNBREAKABLE);
}

TEST(a_frozen_cycle_is_out_of_the_collectors_reach) {
    node_id ring = python_ring(1);
    graph_node(&scene.graph, ring)->flags |= NODE_FROZEN;
    decide();
    assert_fate(ring, FATE_UNBREAKABLE);
}

TEST(a_cycle_with_a_count_too_many_is_not_proved_dead) {
    node_id ring = mixed_ring(2);
    decide();
    assert_fate(ring, FATE_UNACCOUNTED);
    assert_int_equal(counts.missing.items[ring], 1);
}

TEST(a_guess_beyond_the_count_holds_nothing) {
    node_id ring = python_ring(1);
    scene_link(&scene, root, EDGE_GUESSED, ring);
    decide();
    assert_fate(ring, FATE_COLLECTABLE);
}

TEST(of_two_guesses_for_one_reference_the_live_one_wins) {
    node_id ring = mixed_ring(1);
    scene_link(&scene, root, EDGE_GUESSED, ring);
    decide();
    assert_fate(ring, FATE_ALIVE);
}

TEST(borrowed_and_weak_pointers_hold_nothing) {
    node_id ring = mixed_ring(1);
    scene_link(&scene, root, EDGE_BORROWED, ring);
    scene_link(&scene, root, EDGE_WEAK, ring);
    decide();
    assert_fate(ring, FATE_UNBREAKABLE);
}

TEST(a_block_that_nothing_points_to_is_orphaned_with_what_it_holds) {
    node_id block = scene_block(&scene, 64);
    node_id held = scene_object(&scene, "Tensor", 1);
    scene_link(&scene, block, EDGE_GUESSED, held);
    decide();
    assert_fate(block, FATE_ORPHANED);
    assert_fate(held, FATE_ORPHANED);
}

TEST(a_cycle_that_garbage_holds_through_native_code_goes_in_a_later_collection) {
    node_id outer = python_ring(1);
    node_id native = scene_native(&scene, "Node", 1);
    node_id inner = python_ring(2);
    scene_link(&scene, outer, EDGE_OWNING, native);
    scene_link(&scene, native, EDGE_OWNING, inner);
    decide();
    assert_fate(inner, FATE_COLLECTABLE);
}

TEST(the_way_round_is_the_shortest) {
    node_id start = python_ring(2);
    node_id detour = scene_object(&scene, "Detour", 1);
    node_id further = scene_object(&scene, "Further", 1);
    scene_refer(&scene, start, "detour", detour);
    scene_refer(&scene, detour, "further", further);
    scene_refer(&scene, further, "back", start);
    decide();
    id_vec round = {0};
    paths_round(&scene.graph, &counts, &fates, start, &round);
    assert_int_equal(round.count, 2);
    vec_free(&round);
}

TEST(a_cycle_a_million_long_needs_no_recursion) {
    node_id first = scene_native(&scene, "Node", 1);
    node_id last = first;
    for (int i = 0; i < 1000000; i++) {
        node_id next = scene_native(&scene, "Node", 1);
        scene_link(&scene, last, EDGE_OWNING, next);
        last = next;
    }
    scene_link(&scene, last, EDGE_OWNING, first);
    decide();
    assert_fate(last, FATE_UNBREAKABLE);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(a_cycle_that_a_root_holds_is_alive),
        CASE(a_python_cycle_is_collectable_with_what_it_holds),
        CASE(a_cycle_with_a_native_link_is_unbreakable),
        CASE(a_frozen_cycle_is_out_of_the_collectors_reach),
        CASE(a_cycle_with_a_count_too_many_is_not_proved_dead),
        CASE(a_guess_beyond_the_count_holds_nothing),
        CASE(of_two_guesses_for_one_reference_the_live_one_wins),
        CASE(borrowed_and_weak_pointers_hold_nothing),
        CASE(a_block_that_nothing_points_to_is_orphaned_with_what_it_holds),
        CASE(a_cycle_that_garbage_holds_through_native_code_goes_in_a_later_collection),
        CASE(the_way_round_is_the_shortest),
        CASE(a_cycle_a_million_long_needs_no_recursion),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
