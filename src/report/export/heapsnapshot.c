/* The file's nodes are, in order: its root, in the place of the graph's node 0; the graph's nodes; a group for each
 * fate; and leaves, which have no edges. The edges are listed in the order of their sources. */
#include "report/export/heapsnapshot.h"

#include <sys/param.h>

#include "diagnose/explain/cpp_names.h"
#include "diagnose/explain/describe.h"
#include "report/export/json.h"

/* Indices into the lists in `meta`, which are V8's own. */
enum node_type { TYPE_STRING = 2, TYPE_OBJECT = 3, TYPE_CLOSURE = 5, TYPE_NATIVE = 8, TYPE_SYNTHETIC = 9 };
enum link_type { LINK_ELEMENT = 1, LINK_PROPERTY = 2, LINK_INTERNAL = 3, LINK_WEAK = 6 };
enum { NODE_FIELDS = 5, LONGEST_NAME = 200 };

static const char meta[] =
    "{\"node_fields\":[\"type\",\"name\",\"id\",\"self_size\",\"edge_count\"],"
    "\"node_types\":[[\"hidden\",\"array\",\"string\",\"object\",\"code\",\"closure\",\"regexp\",\"number\",\"native\","
    "\"synthetic\",\"concatenated string\",\"sliced string\",\"symbol\",\"bigint\"],"
    "\"string\",\"number\",\"number\",\"number\"],"
    "\"edge_fields\":[\"type\",\"name_or_index\",\"to_node\"],"
    "\"edge_types\":[[\"context\",\"element\",\"property\",\"internal\",\"hidden\",\"shortcut\",\"weak\"],"
    "\"string_or_number\",\"node\"]}";

static const char *const group_names[] = {
    [FATE_ALIVE] = "(Roots)",
    [FATE_UNACCOUNTED] = "(Lost references)",
    [FATE_ORPHANED] = "(Orphaned blocks)",
    [FATE_UNBREAKABLE] = "(Unbreakable cycles)",
    [FATE_COLLECTABLE] = "(Collectable cycles)",
};

/* DevTools keeps a size in 32 bits, so a larger block is a node with parts. All of them fill an address space. */
enum { LARGEST_PART = 1 << 30, MOST_PARTS = 1 << 17 };

struct row {
    enum node_type type;
    uint32_t name;
    uint32_t size;
    uint32_t links;
};

struct link {
    enum link_type type;
    uint32_t name; /* or an element's index */
    uint32_t to;
};

struct writer {
    const struct analysis *analysis;
    const struct graph *graph;
    VEC(struct row) rows;
    VEC(struct link) links;
    struct diagnosis words; /* only its names are used */
    id_vec strings;
    uint64_t spare_parts;
    /* The values of these are an index plus one. */
    struct map string_of_name;
    struct map string_of_mangled;
    struct map leaf_of_string;
    struct map leaf_of_site;
};

static uint32_t string_of_name(struct writer *writer, name_id name) {
    uint32_t *slot = map_slot(&writer->string_of_name, name);
    if (!*slot) {
        vec_push(&writer->strings, name);
        *slot = (uint32_t)writer->strings.count;
    }
    return *slot - 1;
}

static uint32_t string_of(struct writer *writer, const char *string) {
    return string_of_name(writer, names_add(&writer->words.names, string));
}

static uint32_t string_of_mangled(struct writer *writer, name_id type) {
    uint32_t *slot = map_slot(&writer->string_of_mangled, type);
    if (!*slot) {
        char name[LONGEST_NAME];
        cpp_name(graph_name(writer->graph, type), name, sizeof(name));
        *slot = string_of(writer, name) + 1;
    }
    return *slot - 1;
}

static bool is_named_alone(const struct node *node) {
    return node->role == ROLE_ROOT || node->role == ROLE_MODULE || node->role == ROLE_CLASS ||
           node->role == ROLE_FUNCTION;
}

/* The Summary view groups by this name, so it has no shape and no length. */
static uint32_t name_node(struct writer *writer, node_id id) {
    const struct node *node = graph_node(writer->graph, id);
    if (is_named_alone(node))
        return string_of_name(writer, describe_node(&writer->words, writer->analysis, id, NO_GROWTH).name);
    if (node->flags & NODE_MANGLED) return string_of_mangled(writer, node->type);
    uint8_t space = timeline_space(writer->analysis->timeline, node->site);
    if (node->role == ROLE_BUFFER || space != SPACE_HOST)
        return string_of_name(writer, diagnosis_format(&writer->words, "buffer on %s", space_name(space).text));
    return string_of(writer, node->type ? graph_name(writer->graph, node->type) : "native block");
}

static enum node_type type_of(const struct node *node) {
    if (node->role == ROLE_ROOT) return TYPE_SYNTHETIC;
    if (node->role == ROLE_FUNCTION) return TYPE_CLOSURE;
    return node->flags & NODE_PYTHON ? TYPE_OBJECT : TYPE_NATIVE;
}

static void add_link(struct writer *writer, uint32_t from, struct link link) {
    writer->rows.items[from].links++;
    vec_push(&writer->links, link);
}

/* As for the dominators, a guess that no count confirms retains only where the paths take it. They take no edge of a
 * dead cycle, all of whose members are origins. */
static bool retains(const struct analysis *analysis, const struct edge *edge) {
    enum hold hold = counts_hold(&analysis->counts, analysis->graph, edge);
    if (hold != HOLD_UNCERTAIN) return hold == HOLD_CERTAIN;
    const uint32_t *origin = analysis->fates.origin.items;
    return paths_way_in(&analysis->paths, analysis->graph, edge->to) == edge ||
           (origin[edge->from] && origin[edge->from] == origin[edge->to]);
}

static const char *name_unlabelled(const struct graph *graph, const struct edge *edge) {
    bool from_python = graph_node(graph, edge->from)->flags & NODE_PYTHON;
    if (edge->flags & EDGE_WRAPPER) return from_python ? "(C++ object)" : "(Python object)";
    if (edge->flags & EDGE_KEY) return "(key)";
    return edge->flags & EDGE_COLLECTOR ? "(reference)" : "(native field)";
}

static void add_references(struct writer *writer, node_id id) {
    uint32_t items = 0;
    graph_each_edge(edge, writer->graph, id) {
        struct link link = {LINK_ELEMENT, items, edge->to};
        bool is_item = !edge->label && (edge->flags & EDGE_ITEM);
        items += is_item;
        if (!retains(writer->analysis, edge)) {
            link.type = LINK_WEAK;
        } else if (!is_item) {
            link.type = edge->label ? LINK_PROPERTY : LINK_INTERNAL;
        }
        if (link.type != LINK_ELEMENT)
            link.name = string_of(writer, edge->label ? graph_name(writer->graph, edge->label)
                                                      : name_unlabelled(writer->graph, edge));
        add_link(writer, id, link);
    }
}

static uint32_t leaf_of_string(struct writer *writer, uint32_t string) {
    uint32_t *slot = map_slot(&writer->leaf_of_string, string);
    if (!*slot) {
        vec_push(&writer->rows, (struct row){.type = TYPE_STRING, .name = string});
        *slot = (uint32_t)writer->rows.count;
    }
    return *slot - 1;
}

/* 0 for a site with no stack. */
static uint32_t leaf_of_site(struct writer *writer, uint32_t site) {
    uint32_t *slot = map_slot(&writer->leaf_of_site, site);
    if (*slot) return *slot - 1;
    struct finding where = {0};
    describe_site(&writer->words, writer->analysis->timeline, site, &where);
    struct source_line line = finding_user_line(&where);
    *slot = 1;
    if (line.file) {
        name_id place = diagnosis_format(&writer->words, "%s:%u", diagnosis_text(&writer->words, line.file), line.line);
        *slot += leaf_of_string(writer, string_of_name(writer, place));
    }
    return *slot - 1;
}

/* Python reuses dead lists, tuples and dictionaries, so where one was first made says nothing. */
static void add_facts(struct writer *writer, node_id id) {
    const struct node *node = graph_node(writer->graph, id);
    if (node->detail && !is_named_alone(node)) {
        uint32_t detail = leaf_of_string(writer, string_of(writer, graph_name(writer->graph, node->detail)));
        add_link(writer, id, (struct link){LINK_INTERNAL, string_of(writer, "(detail)"), detail});
    }
    uint32_t place = node->role == ROLE_CONTAINER ? 0 : leaf_of_site(writer, node->site);
    if (place) add_link(writer, id, (struct link){LINK_INTERNAL, string_of(writer, "(allocated at)"), place});
}

static void add_node(struct writer *writer, node_id id) {
    const struct node *node = graph_node(writer->graph, id);
    struct row row = {.type = type_of(node), .name = name_node(writer, id), .size = (uint32_t)node->size};
    uint64_t parts = node->size > UINT32_MAX ? MIN((node->size - 1) / LARGEST_PART, writer->spare_parts) : 0;
    writer->spare_parts -= parts;
    if (parts) row.size = (uint32_t)((node->size - 1) % LARGEST_PART + 1);
    writer->rows.items[id] = row;
    add_references(writer, id);
    add_facts(writer, id);
    for (row.size = LARGEST_PART; parts > 0; parts--) {
        add_link(writer, id, (struct link){LINK_INTERNAL, string_of(writer, "(part)"), (uint32_t)writer->rows.count});
        vec_push(&writer->rows, row);
    }
}

static uint32_t row_of_group(const struct writer *writer, enum fate fate) {
    return (uint32_t)writer->graph->nodes.count + fate - FATE_ALIVE;
}

/* One member stands for a cycle, and so retains all of it. A Python object is the easiest to recognise. */
static void add_group(struct writer *writer, enum fate fate) {
    const struct analysis *analysis = writer->analysis;
    uint32_t group = row_of_group(writer, fate);
    writer->rows.items[group] = (struct row){.type = TYPE_SYNTHETIC, .name = string_of(writer, group_names[fate])};
    struct map taken = {0};
    for (int wants_python = 1; wants_python >= 0; wants_python--) {
        for (node_id id = 1; id < writer->graph->nodes.count; id++) {
            uint32_t origin = analysis->fates.origin.items[id];
            if (!origin || analysis->fates.of_node.items[id] != fate || analysis->paths.way_in.items[id]) continue;
            if (wants_python && !(graph_node(writer->graph, id)->flags & NODE_PYTHON)) continue;
            if (!(*map_slot(&taken, origin))++)
                add_link(writer, group, (struct link){LINK_ELEMENT, writer->rows.items[group].links, id});
        }
    }
    map_free(&taken);
}

static void build(struct writer *writer) {
    vec_resize(&writer->rows, row_of_group(writer, FATE_COLLECTABLE) + 1);
    writer->rows.items[0] = (struct row){.type = TYPE_SYNTHETIC, .name = string_of(writer, "")};
    for (enum fate fate = FATE_ALIVE; fate <= FATE_COLLECTABLE; fate++)
        add_link(writer, 0, (struct link){LINK_ELEMENT, fate, row_of_group(writer, fate)});
    for (node_id id = 1; id < writer->graph->nodes.count; id++) add_node(writer, id);
    for (enum fate fate = FATE_ALIVE; fate <= FATE_COLLECTABLE; fate++) add_group(writer, fate);
}

/* DevTools reads the keys in this order and no other. Its ids are odd for the objects of a heap. */
static void print(const struct writer *writer, text *out) {
    text_add(out, "{\"snapshot\":{\"meta\":%s,\"node_count\":%zu,\"edge_count\":%zu,\"trace_function_count\":0},\n",
             meta, writer->rows.count, writer->links.count);
    text_add(out, "\"nodes\":[");
    for (size_t i = 0; i < writer->rows.count; i++) {
        const struct row *row = &writer->rows.items[i];
        text_add(out, "%s%u,%u,%zu,%u,%u\n", i ? "," : "", row->type, row->name, 2 * i + 1, row->size, row->links);
    }
    text_add(out, "],\n\"edges\":[");
    for (size_t i = 0; i < writer->links.count; i++) {
        const struct link *link = &writer->links.items[i];
        text_add(out, "%s%u,%u,%zu\n", i ? "," : "", link->type, link->name, (size_t)link->to * NODE_FIELDS);
    }
    text_add(out, "],\n\"strings\":[");
    for (size_t i = 0; i < writer->strings.count; i++) {
        if (i) text_add(out, ",\n");
        json_add_string(out, diagnosis_text(&writer->words, writer->strings.items[i]));
    }
    text_add(out, "]}\n");
}

void heapsnapshot_write(const struct analysis *analysis, text *out) {
    struct writer writer = {.analysis = analysis, .graph = analysis->graph, .spare_parts = MOST_PARTS};
    build(&writer);
    print(&writer, out);
    vec_free(&writer.rows);
    vec_free(&writer.links);
    vec_free(&writer.strings);
    diagnosis_free(&writer.words);
    map_free(&writer.string_of_name);
    map_free(&writer.string_of_mangled);
    map_free(&writer.leaf_of_string);
    map_free(&writer.leaf_of_site);
}
