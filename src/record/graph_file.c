#include "record/graph_file.h"

#include "base/file.h"
#include "record/tables.h"

struct ending {
    uint32_t sample;
    uint32_t unreadable;
    struct failed_allocation failed;
    node_id target;
    uint32_t moment;
    uint64_t level;
};

struct stored_graph {
    struct graph graph;
    VEC(struct ending) endings; /* one row, written last */
};

#define NODE_COLUMNS \
    COLUMN(node, role), COLUMN(node, flags), COLUMN(node, size), COLUMN(node, count), COLUMN(node, weak), \
        COLUMN(node, type), COLUMN(node, detail), COLUMN(node, length), COLUMN(node, site), COLUMN(node, born), \
        COLUMN(node, descriptors), COLUMN(node, bound)
#define EDGE_COLUMNS \
    COLUMN(edge, from), COLUMN(edge, to), COLUMN(edge, label), COLUMN(edge, strength), COLUMN(edge, flags)

/* The first of these are those of version 1, and are only read. */
enum { FIRST_WRITTEN = 2 };

static const struct table tables[] = {
    TABLE(2, stored_graph, graph.nodes, NODE_COLUMNS),
    TABLE(3, stored_graph, graph.edges, EDGE_COLUMNS),
    TABLE(1, stored_graph, graph.names.text, {0, 0}),
    PACKED_TABLE(8, stored_graph, graph.nodes, NODE_COLUMNS),
    PACKED_TABLE(9, stored_graph, graph.edges, EDGE_COLUMNS),
    TABLE(4, stored_graph, graph.native_frames, COLUMN(native_frame, site), COLUMN(native_frame, depth),
          COLUMN(native_frame, size), COLUMN(native_frame, library), COLUMN(native_frame, symbol),
          COLUMN(native_frame, offset), COLUMN(native_frame, survivors)),
    TABLE(6, stored_graph, graph.traced, COLUMN(traced_block, node), COLUMN(traced_block, born)),
    TABLE(7, stored_graph, graph.mentions, COLUMN(mention, frame), COLUMN(mention, name), COLUMN(mention, file),
          COLUMN(mention, line), COLUMN(mention, kind), COLUMN(mention, last_line)),
    TABLE(5, stored_graph, endings, COLUMN(ending, sample), COLUMN(ending, unreadable), COLUMN(ending, failed.size),
          COLUMN(ending, failed.site), COLUMN(ending, target), COLUMN(ending, moment), COLUMN(ending, level)),
};

bool graph_file_write(const struct graph *graph, int descriptor) {
    struct ending ending = {graph->sample, graph->unreadable, graph->failed,
                            graph->target, graph->moment,     graph->level};
    struct stored_graph stored = {.graph = *graph, .endings = {.items = &ending, .count = 1}};
    byte_vec buffer = {0};
    entries_add_header(&buffer, RECORD_GRAPH);
    bool written = true;
    for (size_t i = FIRST_WRITTEN; i < COUNT_OF(tables); i++) {
        for (size_t done = 0; written && table_write(&tables[i], &stored, &done, &buffer); buffer.count = 0) {
            written = file_write(descriptor, buffer.items, buffer.count);
        }
    }
    vec_free(&buffer);
    return written;
}

static bool read_entry(void *stored, const struct entry *entry) {
    return tables_read(tables, COUNT_OF(tables), stored, entry);
}

static bool names_are_whole(const struct graph *graph) {
    bool whole = true;
    vec_each(const struct node, node, &graph->nodes)
        whole &= record_name_is_whole(&graph->names, node->type) && record_name_is_whole(&graph->names, node->detail);
    vec_each(const struct edge, edge, &graph->edges) whole &= record_name_is_whole(&graph->names, edge->label);
    return whole;
}

enum record_status graph_file_read(const char *path, struct graph *out) {
    struct stored_graph stored = {0};
    enum record_status status = entries_read(path, RECORD_GRAPH, read_entry, &stored);
    *out = stored.graph;
    if (status == RECORD_OK && stored.endings.count != 1) status = RECORD_CUT_SHORT;
    if (status == RECORD_OK) out->target = stored.endings.items[0].target;
    if (status == RECORD_OK && !(graph_is_valid(out) && names_are_whole(out))) status = RECORD_DAMAGED;
    if (status == RECORD_OK) {
        out->sample = stored.endings.items[0].sample;
        out->unreadable = stored.endings.items[0].unreadable;
        out->moment = stored.endings.items[0].moment;
        out->level = stored.endings.items[0].level;
        out->failed = stored.endings.items[0].failed;
        record_cut_long_names(&out->names);
        graph_index(out);
    }
    vec_free(&stored.endings);
    return status;
}
