/* Semidominators as in Lengauer and Tarjan, and then each dominator as a nearest common ancestor. Vertices are numbered
 * in depth-first order. Vertex 0 stands above all origins. */
#include "graph/dominators.h"

#include <sys/param.h>

struct vertex {
    uint32_t parent;   /* in the search's tree, and at last in the dominators' */
    uint32_t ancestor; /* the same, shortened */
    uint32_t semi;
    uint32_t lowest; /* of the semidominators on the way to the ancestor */
    uint32_t first_source;
};

struct source {
    uint32_t vertex;
    uint32_t next; /* these are an index plus one */
};

struct visit {
    node_id node;
    uint32_t from;
};

struct search {
    VEC(struct vertex) vertices;
    VEC(struct source) sources;
    id_vec vertex_of_node;
    id_vec trail;
};

static void add_source(struct search *search, uint32_t vertex, uint32_t source) {
    vec_push(&search->sources, (struct source){source, search->vertices.items[vertex].first_source});
    search->vertices.items[vertex].first_source = (uint32_t)search->sources.count;
}

static void number(struct search *search, const struct graph *graph, const struct counts *counts,
                   const struct paths *paths, id_vec *order) {
    VEC(struct visit) stack = {0};
    vec_resize(&search->vertices, 1);
    vec_resize(&search->vertex_of_node, graph->nodes.count);
    vec_each(const node_id, id, &paths->order) {
        if (!paths->way_in.items[*id]) vec_push(&stack, (struct visit){*id, 0});
    }
    while (stack.count) {
        struct visit visit = vec_pop(&stack);
        uint32_t *vertex = &search->vertex_of_node.items[visit.node];
        if (!*vertex) {
            *vertex = (uint32_t)search->vertices.count;
            vec_push(&search->vertices, (struct vertex){visit.from, visit.from, *vertex, *vertex, 0});
            vec_push(order, visit.node);
            graph_each_edge(edge, graph, visit.node) {
                if (counts_hold(counts, graph, edge) == HOLD_CERTAIN || paths_way_in(paths, graph, edge->to) == edge)
                    vec_push(&stack, (struct visit){edge->to, *vertex});
            }
        }
        add_source(search, *vertex, visit.from);
    }
    vec_free(&stack);
}

/* The vertices above `done` have their semidominators. */
static uint32_t lowest_above(struct search *search, uint32_t vertex, uint32_t done) {
    struct vertex *vertices = search->vertices.items;
    if (vertex <= done) return vertex;
    for (uint32_t at = vertex; vertices[at].ancestor > done; at = vertices[at].ancestor) vec_push(&search->trail, at);
    while (search->trail.count) {
        struct vertex *lower = &vertices[vec_pop(&search->trail)];
        lower->lowest = MIN(lower->lowest, vertices[lower->ancestor].lowest);
        lower->ancestor = vertices[lower->ancestor].ancestor;
    }
    return vertices[vertex].lowest;
}

void dominators_find(const struct graph *graph, const struct counts *counts, const struct paths *paths,
                     struct dominators *out) {
    struct search search = {0};
    *out = (struct dominators){0};
    number(&search, graph, counts, paths, &out->order);
    struct vertex *vertices = search.vertices.items;
    for (uint32_t at = (uint32_t)search.vertices.count - 1; at > 0; at--) {
        for (uint32_t source = vertices[at].first_source; source; source = search.sources.items[source - 1].next) {
            uint32_t lowest = lowest_above(&search, search.sources.items[source - 1].vertex, at);
            vertices[at].semi = MIN(vertices[at].semi, lowest);
        }
        vertices[at].lowest = vertices[at].semi;
    }
    vec_resize(&out->parent, graph->nodes.count);
    for (uint32_t at = 1; at < search.vertices.count; at++) {
        while (vertices[at].parent > vertices[at].semi) vertices[at].parent = vertices[vertices[at].parent].parent;
        if (vertices[at].parent)
            out->parent.items[out->order.items[at - 1]] = out->order.items[vertices[at].parent - 1];
    }
    vec_free(&search.vertices);
    vec_free(&search.sources);
    vec_free(&search.vertex_of_node);
    vec_free(&search.trail);
}

void dominators_free(struct dominators *dominators) {
    vec_free(&dominators->parent);
    vec_free(&dominators->order);
}
