/* Captured graphs and their replay. */
#include "streams.h"

#include <stdlib.h>

static Status instantiate(Graph **executable, const Graph *graph) {
    if (!graph) return INVALID_VALUE;
    if (!(*executable = malloc(sizeof *graph))) return OUT_OF_MEMORY;
    return STORE(*executable, *graph);
}

static Status destroy(Graph *graph) {
    if (!graph) return INVALID_VALUE;
    free(graph);
    return SUCCESS;
}

static Status count_nodes(const Graph *graph, void **nodes, size_t *count) {
    if (!graph) return INVALID_VALUE;
    return nodes ? NOT_SUPPORTED : STORE(count, graph->node_count);
}

EXPORT Status cudaGraphInstantiate(Graph **executable, Graph *graph) { return RUNTIME(instantiate(executable, graph)); }
EXPORT Status cudaGraphInstantiateWithFlags(Graph **executable, Graph *graph) {
    return RUNTIME(instantiate(executable, graph));
}
EXPORT Status cudaGraphGetNodes(Graph *graph, void **nodes, size_t *count) {
    return RUNTIME(count_nodes(graph, nodes, count));
}
EXPORT Status cudaGraphLaunch(Graph *executable, Stream *stream) {
    return RUNTIME(executable ? stream_submit(stream) : INVALID_VALUE);
}
EXPORT Status cudaGraphDestroy(Graph *graph) { return RUNTIME(destroy(graph)); }
EXPORT Status cudaGraphExecDestroy(Graph *executable) { return RUNTIME(destroy(executable)); }
