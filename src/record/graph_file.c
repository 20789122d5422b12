#include "record/graph_file.h"

#include "base/file.h"
#include "record/rows.h"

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

static uint8_t *put_nodes(const uint8_t *rows, size_t count, uint8_t *out);
static uint8_t *put_edges(const uint8_t *rows, size_t count, uint8_t *out);
static size_t take_nodes(uint8_t *rows, size_t count, const uint8_t **from, const uint8_t *end);
static size_t take_edges(uint8_t *rows, size_t count, const uint8_t **from, const uint8_t *end);

static const struct table tables[] = {
    TABLE(1, stored_graph, graph.names.text, {0, 0}),
    LARGE_TABLE(2, stored_graph, graph.nodes, put_nodes, take_nodes, COLUMN(node, role), COLUMN(node, flags),
                COLUMN(node, size), COLUMN(node, count), COLUMN(node, weak), COLUMN(node, type), COLUMN(node, detail),
                COLUMN(node, length), COLUMN(node, site), COLUMN(node, born), COLUMN(node, descriptors),
                COLUMN(node, bound)),
    LARGE_TABLE(3, stored_graph, graph.edges, put_edges, take_edges, COLUMN(edge, from), COLUMN(edge, to),
                COLUMN(edge, label), COLUMN(edge, strength), COLUMN(edge, flags)),
    TABLE(4, stored_graph, graph.native_frames, COLUMN(native_frame, site), COLUMN(native_frame, depth),
          COLUMN(native_frame, size), COLUMN(native_frame, library), COLUMN(native_frame, symbol),
          COLUMN(native_frame, offset), COLUMN(native_frame, survivors)),
    TABLE(6, stored_graph, graph.traced, COLUMN(traced_block, node), COLUMN(traced_block, born)),
    TABLE(7, stored_graph, graph.mentions, COLUMN(mention, frame), COLUMN(mention, name), COLUMN(mention, file),
          COLUMN(mention, line), COLUMN(mention, kind), COLUMN(mention, last_line)),
    TABLE(5, stored_graph, endings, COLUMN(ending, sample), COLUMN(ending, unreadable), COLUMN(ending, failed.size),
          COLUMN(ending, failed.site), COLUMN(ending, target), COLUMN(ending, moment), COLUMN(ending, level)),
};

static const struct table *const nodes = &tables[1];
static const struct table *const edges = &tables[2];

static uint8_t *put_nodes(const uint8_t *rows, size_t count, uint8_t *out) { return rows_put(nodes, rows, count, out); }
static uint8_t *put_edges(const uint8_t *rows, size_t count, uint8_t *out) { return rows_put(edges, rows, count, out); }

static size_t take_nodes(uint8_t *rows, size_t count, const uint8_t **from, const uint8_t *end) {
    return rows_take(nodes, rows, count, from, end);
}

static size_t take_edges(uint8_t *rows, size_t count, const uint8_t **from, const uint8_t *end) {
    return rows_take(edges, rows, count, from, end);
}

bool graph_file_write(const struct graph *graph, int descriptor) {
    struct ending ending = {graph->sample, graph->unreadable, graph->failed,
                            graph->target, graph->moment,     graph->level};
    struct stored_graph stored = {.graph = *graph, .endings = {.items = &ending, .count = 1}};
    byte_vec buffer = {0};
    entries_add_header(&buffer, RECORD_GRAPH);
    bool written = true;
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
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
