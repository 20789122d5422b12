/* Against the definition: a node dominates what can no longer be reached without it. */
#include "base/hash.h"
#include "builder.h"
#include "check.h"
#include "diagnose/holders/analysis.h"
#include "graph/dominators.h"

enum { NODES = 24, GRAPHS = 300 };

static uint32_t reached_without(const struct graph *graph, node_id missing) {
    uint32_t reached = missing == 1 ? 0 : 1U << 1;
    for (int pass = 0; pass < NODES; pass++) {
        vec_each(const struct edge, edge, &graph->edges) {
            if ((reached >> edge->from & 1) && edge->to != missing) reached |= 1U << edge->to;
        }
    }
    return reached;
}

static void check_graph(uint64_t seed) {
    struct scene scene;
    scene_start(&scene);
    scene_module(&scene, "__main__");
    for (node_id id = 2; id <= NODES; id++) {
        scene_object(&scene, "Box", 0);
        scene_refer(&scene, (node_id)(1 + hash_pair(seed, id) % (id - 1)), "child", id);
    }
    for (uint64_t extra = 0; extra < seed % 20; extra++) {
        uint64_t ends = hash_pair(seed, 100 + extra);
        scene_refer(&scene, (node_id)(1 + ends % NODES), "other", (node_id)(2 + (ends >> 20) % (NODES - 1)));
    }
    graph_index(&scene.graph);
    struct analysis analysis;
    struct dominators dominators;
    analysis_run(&scene.graph, &scene.timeline, &analysis);
    dominators_find(&scene.graph, &analysis.counts, &analysis.paths, &dominators);
    for (node_id above = 1; above <= NODES; above++) {
        uint32_t reached = reached_without(&scene.graph, above);
        for (node_id id = 1; id <= NODES; id++) {
            node_id ancestor = id;
            while (ancestor && ancestor != above) ancestor = dominators.parent.items[ancestor];
            assert_int_equal(ancestor == above, !(reached >> id & 1));
        }
    }
    dominators_free(&dominators);
    analysis_free(&analysis);
    scene_free(&scene);
}

TEST(random_graphs) {
    for (uint64_t seed = 0; seed < GRAPHS; seed++) check_graph(seed);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_graphs)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
