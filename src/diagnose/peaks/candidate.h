/* Some idle buffers that may become a saving. Private to this folder. */
#ifndef STANCH_DIAGNOSE_PEAKS_CANDIDATE_H
#define STANCH_DIAGNOSE_PEAKS_CANDIDATE_H

#include "diagnose/peaks/savings.h"

struct search {
    struct diagnosis *diagnosis;
    const struct idle_buffers *idle;
    const struct trace *trace;
    const struct graph *graph;
    struct peak *peak;
    release_plan *all;
};

struct candidate {
    struct saving saving;
    id_vec nodes;
    id_vec saved; /* beside them under the same name, and still to be read by backward */
    release_plan plan;
    byte_vec is_held;       /* by birth: whether the holders so far have a say in that plan */
    bool needs_generations; /* it may be meant for the next turn, unless each turn makes its own */
};

void candidate_free(struct candidate *candidate);
/* Adds it to the peak's savings, if its plan lowers the peak and can be trusted. */
void candidate_offer(const struct search *search, struct candidate *candidate);

bool candidate_matters(const struct search *search, double bytes);
/* The nodes are traced buffers, and for the second and third at least one. */
double candidate_bytes(const struct graph *graph, const id_vec *nodes);
node_id candidate_largest(const struct graph *graph, const id_vec *nodes);
const struct lifetime *candidate_used_last(const struct search *search, const id_vec *nodes);
void candidate_find_kin(const struct search *search, const id_vec *nodes, struct line_range function, id_vec *out);

/* letting_go.c: where a holder can let go. These narrow the plan, and return false if it cannot safely. */
bool letting_go_plan_holder(const struct search *search, struct candidate *candidate, const struct analysis *rest,
                            const struct edge *name);
/* `attribute` is 0 for gradients. */
bool letting_go_plan_clearing(const struct search *search, struct candidate *candidate, name_id attribute);

#endif
