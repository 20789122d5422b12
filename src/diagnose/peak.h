/* What diagnosis says of the most that a process had live on a device. */
#ifndef STANCH_DIAGNOSE_PEAK_H
#define STANCH_DIAGNOSE_PEAK_H

#include "diagnose/finding.h"

enum { MOST_PEAK_LINES = 24, MOST_SAVINGS = 5, MOST_PROFILE_POINTS = 240 };

struct call_chain {
    struct source_line lines[MOST_LINES]; /* innermost first */
    size_t count;
};

static inline struct source_line chain_user_line(const struct call_chain *chain) {
    return stack_user_line(chain->lines, chain->count);
}

/* What one line of the user's had allocated. */
struct peak_line {
    double bytes;
    struct call_chain allocated_at; /* most of that */
    name_id description;            /* where there is no line */
};

enum saving_kind { SAVING_VARIABLE, SAVING_ATTRIBUTE, SAVING_GRADIENTS, SAVING_GRAPH, SAVING_KINDS };

/* Memory that is live at the peak and never used again. */
struct saving {
    enum saving_kind kind;
    struct finding held; /* its bytes, line, holders and advice */
    double peak_bytes;   /* how far the job's peak falls without it */
    struct call_chain last_used_at;
    struct source_line edit_at; /* the line after which to let go; for a graph, the one to run without gradients */
    uint32_t statement_line;    /* where the statement that ends there begins */
    bool is_after_loop;
    uint32_t read_again_line;    /* not 0 if the holder is named there, for something else */
    uint32_t deleted_again_line; /* likewise */
};

/* One moment of the turn that has the peak. */
struct profile_point {
    double shares[SHARE_COUNT];
    double needless; /* beside those */
    uint32_t line;   /* in the loop's function; 0 if it is not known */
};

struct peak {
    uint32_t process;
    uint8_t space;
    double bytes;
    double room; /* negative if it is not known */
    uint64_t step;
    bool is_in_step; /* and not after it */
    struct call_chain at;
    VEC(struct peak_line) lines;
    /* The rest comes with --peak. */
    bool has_breakdown;
    struct breakdown breakdown;
    double mapped; /* the part of that which is mapped from files, or only reserved, and so no part of `bytes` */
    VEC(struct saving) savings;
    name_id remark; /* what could not be seen, or why there is nothing to save */
    VEC(struct profile_point) profile;
    struct source_line loop; /* of the profile; with no file, that is of the whole job */
};

/* The highest on the host, or on any other device; NULL if there is none. */
const struct peak *peak_highest(const struct diagnosis *diagnosis, bool on_host);
double profile_point_total(const struct profile_point *point);
void peak_free(struct peak *peak);

#endif
