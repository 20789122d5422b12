/* What the asserts of a test build check of every graph and timeline. */
#include "builder.h"
#include "check.h"
#include "record/failure.h"

static struct scene scene;

static int set_up(void **state) {
    (void)state;
    scene_free(&scene);
    scene_start(&scene);
    node_id module = scene_module(&scene, "__main__");
    scene_refer(&scene, module, "rows", scene_list(&scene, 0));
    scene_end_step(&scene, 100);
    scene_end_step(&scene, 200);
    graph_index(&scene.graph);
    return !graph_is_consistent(&scene.graph) || !timeline_is_consistent(&scene.timeline);
}

TEST(an_edge_that_is_added_after_the_index_is_caught) {
    scene_refer(&scene, 2, "back", 1);
    assert_false(graph_is_consistent(&scene.graph));
}

TEST(so_is_a_python_object_with_no_count) {
    graph_node(&scene.graph, 2)->flags &= ~NODE_COUNTED;
    assert_false(graph_is_consistent(&scene.graph));
}

TEST(so_is_time_that_goes_back) {
    timeline_add_sample(&scene.timeline, (struct sample){.milliseconds = 1, .work = 3});
    assert_false(timeline_is_consistent(&scene.timeline));
}

TEST(so_is_a_site_that_one_sample_has_twice) {
    vec_push(&scene.timeline.changes, (struct change){.site = SITE_FIRST_STACK});
    scene_end_step(&scene, 300);
    assert_false(timeline_is_consistent(&scene.timeline));
}

TEST(a_failure_is_inside_its_own_loops_only) {
    failure_write(&scene.timeline,
                  &(struct failure){.size = 9, .site = 6, .work = 5, .clocks = {45, 7}, .clock_count = 2});
    struct failure failure = failure_read(&scene.timeline);
    assert_true(failure.size == 9 && failure.site == 6 && failure.work == 5);
    assert_true(failure_is_inside(&failure, 45) && failure_is_inside(&failure, 7));
    assert_false(failure_is_inside(&failure, 4) || failure_is_inside(&failure, 5));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(an_edge_that_is_added_after_the_index_is_caught, set_up),
        cmocka_unit_test_setup(so_is_a_python_object_with_no_count, set_up),
        cmocka_unit_test_setup(so_is_time_that_goes_back, set_up),
        cmocka_unit_test_setup(so_is_a_site_that_one_sample_has_twice, set_up),
        cmocka_unit_test_setup(a_failure_is_inside_its_own_loops_only, set_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
