#include "builder.h"

#include "record/facts.h"

void scene_start(struct scene *scene) {
    *scene = (struct scene){0};
    struct timeline *timeline = &scene->timeline;
    timeline_start(timeline);
    timeline_set_fact(timeline, FACT_PID, "7");
    struct location line = {.file = names_add(&timeline->names, "train.py"), .line = 12, .user = true};
    line.function = names_add(&timeline->names, "main");
    vec_push(&timeline->locations, line);
    vec_push(&timeline->frames, (struct frame){0, 1});
    vec_push(&timeline->sites, (struct site){.frame = 1});
}

void scene_end_step(struct scene *scene, int64_t live) {
    scene->graph.sample = ++scene->step;
    vec_push(&scene->timeline.changes, (struct change){.site = SITE_FIRST_STACK, .live = live, .blocks = scene->step});
    vec_push(&scene->timeline.ticks, (struct tick){CLOCK_OPTIMIZER, scene->step, scene->step, 0});
    timeline_add_sample(&scene->timeline,
                        (struct sample){.clock = CLOCK_OPTIMIZER, .milliseconds = scene->step, .work = scene->step});
}

void scene_free(struct scene *scene) {
    graph_free(&scene->graph);
    timeline_free(&scene->timeline);
}

static node_id add(struct scene *scene, const char *type, struct node node) {
    node.type = names_add(&scene->graph.names, type);
    node.site = SITE_FIRST_STACK;
    node.born = scene->step;
    return graph_add_node(&scene->graph, node);
}

enum { TRACKED_OBJECT = NODE_PYTHON | NODE_COUNTED | NODE_TRACKED };

node_id scene_module(struct scene *scene, const char *name) {
    name_id detail = names_add(&scene->graph.names, name);
    return add(scene, "module",
               (struct node){.role = ROLE_MODULE, .flags = TRACKED_OBJECT | NODE_ROOT | NODE_USER, .detail = detail});
}

node_id scene_object(struct scene *scene, const char *type, uint32_t count) {
    return add(scene, type, (struct node){.role = ROLE_OBJECT, .flags = TRACKED_OBJECT, .count = count});
}

node_id scene_list(struct scene *scene, uint32_t length) {
    return add(scene, "list",
               (struct node){.role = ROLE_CONTAINER, .flags = TRACKED_OBJECT, .count = 1, .length = length});
}

node_id scene_deque(struct scene *scene, uint32_t maxlen) {
    struct node deque = {.role = ROLE_CONTAINER, .flags = TRACKED_OBJECT, .count = 1};
    graph_declare_bound(&deque, BOUND_MAXLEN, maxlen);
    return add(scene, "deque", deque);
}

node_id scene_native(struct scene *scene, const char *type, uint32_t count) {
    return add(scene, type, (struct node){.role = ROLE_NATIVE, .flags = NODE_COUNTED, .count = count});
}

node_id scene_block(struct scene *scene, uint64_t size) { return add(scene, "", (struct node){.size = size}); }

void scene_refer(struct scene *scene, node_id from, const char *name, node_id to) {
    uint8_t flags = EDGE_COLLECTOR | (name[0] ? EDGE_USER_NAME : EDGE_ITEM);
    graph_add_edge(&scene->graph, (struct edge){from, to, names_add(&scene->graph.names, name), EDGE_OWNING, flags});
}

void scene_link(struct scene *scene, node_id from, enum edge_strength strength, node_id to) {
    graph_add_edge(&scene->graph, (struct edge){from, to, 0, (uint8_t)strength, 0});
}
