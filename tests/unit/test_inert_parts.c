/* What is left out of a graph before it is stored. */
#include "builder.h"
#include "check.h"
#include "heap/inert_parts.h"

enum { BLOCK_SIZE = 48 };

static struct scene scene;

static int set_up(void **state) {
    (void)state;
    scene_start(&scene);
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    scene_free(&scene);
    return 0;
}

static node_id imported(node_id id) {
    graph_node(&scene.graph, id)->site = SITE_IMPORT;
    return id;
}

/* A ring of an import's blocks, of which the last is returned. */
static node_id add_ring(int length) {
    node_id first = imported(scene_block(&scene, BLOCK_SIZE));
    node_id last = first;
    for (int i = 1; i < length; i++) {
        node_id next = imported(scene_block(&scene, BLOCK_SIZE));
        scene_link(&scene, last, EDGE_GUESSED, next);
        last = next;
    }
    scene_link(&scene, last, EDGE_GUESSED, first);
    return last;
}

static size_t fold(void) {
    inert_parts_fold(&scene.graph);
    assert_true(graph_is_consistent(&scene.graph));
    return scene.graph.nodes.count - 1;
}

TEST(a_registry_leaves_only_its_size) {
    scene_link(&scene, imported(scene_native(&scene, "Registry", 1)), EDGE_GUESSED, add_ring(5));
    uint64_t size = 0;
    vec_each(const struct node, node, &scene.graph.nodes) size += node->size;
    assert_int_equal(fold(), 1);
    assert_int_equal(vec_last(&scene.graph.nodes)->size, size);
    assert_int_equal(names_find(&scene.graph.names, "Registry"), 0);
}

TEST(one_that_leads_to_the_jobs_memory_stays_whole) {
    node_id last = add_ring(5);
    scene_link(&scene, last, EDGE_GUESSED, scene_block(&scene, MIB));
    assert_int_equal(fold(), 6);
    assert_int_equal(scene.graph.edges.count, 6);
}

TEST(the_jobs_own_edges_and_names_are_kept) {
    node_id last = add_ring(5);
    scene_refer(&scene, scene_list(&scene, 1), "table", last);
    assert_int_equal(fold(), 3);
    assert_int_equal(scene.graph.edges.count, 1);
    const struct edge *edge = scene.graph.edges.items;
    assert_string_equal(names_get(&scene.graph.names, edge->label), "table");
    assert_string_equal(names_get(&scene.graph.names, graph_node(&scene.graph, edge->from)->type), "list");
    assert_int_equal(graph_node(&scene.graph, edge->to)->size, BLOCK_SIZE);
}

TEST(only_tuples_under_code_are_constants) {
    node_id constant = imported(scene_object(&scene, "tuple", 1));
    scene_refer(&scene, imported(scene_object(&scene, "code", 1)), "", constant);
    imported(scene_object(&scene, "tuple", 7));
    assert_int_equal(fold(), 1);
    assert_int_equal(graph_node(&scene.graph, 1)->count, 7);
}

TEST(what_was_asked_about_stays) {
    add_ring(5);
    scene.graph.target = imported(scene_object(&scene, "code", 7));
    assert_int_equal(fold(), 2);
    assert_int_equal(graph_node(&scene.graph, scene.graph.target)->count, 7);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(a_registry_leaves_only_its_size),
        CASE(one_that_leads_to_the_jobs_memory_stays_whole),
        CASE(the_jobs_own_edges_and_names_are_kept),
        CASE(only_tuples_under_code_are_constants),
        CASE(what_was_asked_about_stays),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
