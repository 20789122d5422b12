/* Builds a tiny heap, and the timeline that goes with it, in a few lines. */
#ifndef STANCH_TESTS_BUILDER_H
#define STANCH_TESTS_BUILDER_H

#include "graph/graph.h"
#include "trend/timeline.h"

struct scene {
    struct graph graph;
    struct timeline timeline;
    uint32_t step; /* nodes are born in this step, at the one line of train.py */
};

void scene_start(struct scene *scene);
/* Ends an optimizer step, after which the line has this many live bytes. */
void scene_end_step(struct scene *scene, int64_t live);
void scene_free(struct scene *scene);

node_id scene_module(struct scene *scene, const char *name);
/* An object that the collector tracks. */
node_id scene_object(struct scene *scene, const char *type, uint32_t count);
node_id scene_list(struct scene *scene, uint32_t length);
/* An empty one. With a maxlen of 0 it has none. */
node_id scene_deque(struct scene *scene, uint32_t maxlen);
/* A C++ object with a count of its own. */
node_id scene_native(struct scene *scene, const char *type, uint32_t count);
node_id scene_block(struct scene *scene, uint64_t size);

/* A reference that tp_traverse reports. With no name it is to an item. */
void scene_refer(struct scene *scene, node_id from, const char *name, node_id to);
/* One that it does not. */
void scene_link(struct scene *scene, node_id from, enum edge_strength strength, node_id to);

#endif
