/* Puts nodes and sites into the user's words. */
#ifndef STANCH_DIAGNOSE_EXPLAIN_DESCRIBE_H
#define STANCH_DIAGNOSE_EXPLAIN_DESCRIBE_H

#include "diagnose/finding.h"
#include "diagnose/holders/analysis.h"
#include "trend/stretches.h"

/* How many items a container gains in one `unit`. */
struct item_rate {
    double items;
    const char *unit;
};
#define NO_GROWTH ((struct item_rate){0})

/* A hop with no `via` yet. */
struct hop describe_node(struct diagnosis *diagnosis, const struct analysis *analysis, node_id id,
                         struct item_rate growth);
struct step describe_step(struct diagnosis *diagnosis, const struct timeline *timeline, const struct stretch *stretch);
/* Adds to the words for a native block the Python object among the hops `before` it that owns it, and its library. */
void describe_block(struct diagnosis *diagnosis, const struct graph *graph, node_id id, const struct hop *before,
                    size_t count, struct hop *out);
struct source_line describe_location(struct diagnosis *diagnosis, const struct timeline *timeline,
                                     const struct location *location);
/* Writes up to MOST_LINES, innermost first, and returns how many. */
size_t describe_stack(struct diagnosis *diagnosis, const struct timeline *timeline, uint32_t site,
                      struct source_line *out);
/* Fills in the finding's allocated_at, site_key and space. */
void describe_site(struct diagnosis *diagnosis, const struct timeline *timeline, uint32_t site, struct finding *out);
/* Fills in the native stack that made the node, if one was taken. Returns how many different ones could have. */
size_t describe_native_stack(struct diagnosis *diagnosis, const struct graph *graph, node_id id, struct finding *out);

#endif
