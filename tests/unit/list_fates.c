/* Prints the size and the fate of each tensor buffer in a snapshot. A cycle of unproved kind is just "dead". */
#include <stdio.h>

#include "graph/fates.h"
#include "record/graph_file.h"

int main(int argc, char **argv) {
    static const char *const names[] = {"undecided", "alive", "unaccounted", "orphaned", "unbreakable", "collectable"};
    struct graph graph;
    if (argc != 2 || graph_file_read(argv[1], &graph) != RECORD_OK) return 1;
    struct counts counts;
    struct fates fates;
    counts_judge(&graph, &counts);
    fates_decide(&graph, &counts, &fates);
    for (node_id id = 1; id < graph.nodes.count; id++) {
        const struct node *node = graph_node(&graph, id);
        const char *fate = fates.shadowed.items[id] ? "dead" : names[fates.of_node.items[id]];
        if (node->role == ROLE_BUFFER) printf("%lu %s\n", node->size, fate);
    }
    return 0;
}
