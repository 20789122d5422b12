/* Plays a job's large blocks through again with some of them freed earlier, to learn where its peak would be. */
#ifndef STANCH_DIAGNOSE_PEAKS_REPLAY_H
#define STANCH_DIAGNOSE_PEAKS_REPLAY_H

#include "record/lifetime_file.h"
#include "trend/timeline.h"

struct trace {
    const struct timeline *timeline;
    struct lifetimes lifetimes;
    uint8_t space;
    uint32_t moment; /* of the snapshot */
    bool is_whole;   /* the job ran to its end, so that what was not used by then never would have been */
};

/* Some lines of one function. The names are the timeline's. */
struct line_range {
    name_id file;
    name_id function;
    uint32_t first;
    uint32_t last;
};

/* NULL if the trace lacks it. */
static inline const struct lifetime *trace_life(const struct trace *trace, uint32_t born) {
    return born < trace->lifetimes.list.count && born && trace->lifetimes.list.items[born].born
               ? &trace->lifetimes.list.items[born]
               : NULL;
}

static inline bool trace_is_here(const struct trace *trace, const struct lifetime *life) {
    return life->born && space_device(timeline_space(trace->timeline, life->site)) == trace->space;
}

/* The location of the innermost loop around its birth, or 0. A loop may have had several clocks. */
static inline uint32_t trace_loop_of(const struct trace *trace, const struct lifetime *life) {
    uint32_t clock = trace->timeline->sites.items[life->site].clock;
    return clock < trace->timeline->clocks.count ? trace->timeline->clocks.items[clock].location : 0;
}

/* The innermost place of the site's stack that is in the range, or NULL. */
const struct location *trace_place_in(const struct timeline *timeline, uint32_t site, struct line_range range);

/* A plan has, for each birth, the moment from which that block would be gone, or 0 if it stays as it was. */
typedef id_vec release_plan;

/* The tensors that the same code made as these, in other turns and calls too. `examples` and `out` have births. */
void replay_find_kin(const struct trace *trace, const id_vec *examples, struct line_range function, id_vec *out);
/* Plans to free each that is last used within the lines, as soon as the job has left them. */
void replay_plan_after(const struct trace *trace, const id_vec *blocks, struct line_range lines, release_plan *out);
/* Plans to free each as soon as the operator that last uses it has returned, or the call whose argument it is. */
void replay_plan_at_once(const struct trace *trace, const id_vec *blocks, release_plan *out);
/* How far the highest level falls. */
double replay_fall(const struct trace *trace, const release_plan *plan);

#endif
