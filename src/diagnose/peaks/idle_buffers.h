/* Sorts the buffers of a peak's snapshot by whether they are used again. */
#ifndef STANCH_DIAGNOSE_PEAKS_IDLE_BUFFERS_H
#define STANCH_DIAGNOSE_PEAKS_IDLE_BUFFERS_H

#include "diagnose/holders/analysis.h"
#include "diagnose/peaks/replay.h"

/* Above and below are on a node's best path. */
enum buffer_mark {
    MARK_IDLE = 1 << 0,          /* a buffer that is never used again, and whose every use would have been seen */
    MARK_HAS_NEEDED = 1 << 1,    /* some other buffer is below it, not counting what autograd has saved */
    MARK_HAS_WEIGHTS = 1 << 2,   /* likewise for a parameter */
    MARK_IN_GRADIENT = 1 << 3,   /* it is below a `grad` */
    MARK_IN_HISTORY = 1 << 4,    /* or below an autograd node */
    MARK_RUNS_BACKWARD = 1 << 5, /* and backward goes through that history at some time */
    MARK_UNSEEN = 1 << 6,        /* NumPy or native code has it, and can read it with no operator */
    MARK_SAVED = 1 << 7,         /* a buffer that backward has yet to read, through a reference of its own */
};

struct idle_buffers {
    const struct trace *trace;
    const struct analysis *analysis;
    byte_vec marks;
    struct map birth_of_node;
    id_vec list; /* the idle nodes */
    id_vec saved;
};

/* `shares` is from the breakdown. */
void idle_buffers_find(const struct trace *trace, const struct analysis *analysis, const byte_vec *shares,
                       struct idle_buffers *out);
void idle_buffers_free(struct idle_buffers *idle);

static inline const struct lifetime *idle_buffers_life(const struct idle_buffers *idle, node_id id) {
    return trace_life(idle->trace, map_get(&idle->birth_of_node, id));
}

#endif
