#include "diagnose/holders/authors.h"

#include "base/text.h"

static bool has_users_function(const struct graph *graph, node_id id) {
    graph_each_edge(edge, graph, id) {
        const struct node *target = graph_node(graph, edge->to);
        if (target->role == ROLE_FUNCTION && (target->flags & NODE_USER)) return true;
    }
    return false;
}

bool authors_is_instance_of_users(const struct graph *graph, node_id id) {
    if (graph_node(graph, id)->role != ROLE_OBJECT) return false;
    graph_each_edge(to_class, graph, id) {
        if (!text_equal(graph_name(graph, to_class->label), "__class__")) continue;
        graph_each_edge(to_dict, graph, to_class->to) {
            if (has_users_function(graph, to_dict->to)) return true;
        }
    }
    return false;
}
