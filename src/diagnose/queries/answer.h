/* Answers stanch.why() and stanch.top() from one snapshot.
 *
 * This folder answers the questions other than "what leaks?". None of them changes a verdict. */
#ifndef STANCH_DIAGNOSE_QUERIES_ANSWER_H
#define STANCH_DIAGNOSE_QUERIES_ANSWER_H

#include "diagnose/finding.h"
#include "diagnose/holders/analysis.h"

/* Each holder is a finding with only a path, bytes, perhaps a hint as its advice, and in `buffers` how many like it the
 * bytes are of. In top() its first remark says whose the memory is. */
struct answer {
    name_id subject; /* what was asked about */
    name_id remark;
    size_t left_out;
    double live;
    double baseline;    /* the part of that which the interpreter and the libraries have for themselves */
    size_t direct;      /* how many of the holders refer to the subject. The rest keep its tensors, */
    name_id of_tensors; /* and this introduces them */
    bool is_freed;
    VEC(struct finding) holders;
};

void answer_why(struct diagnosis *diagnosis, struct analysis *analysis, struct answer *out);
/* For an object that has been freed, and so may have been a model. */
void answer_why_freed(struct diagnosis *diagnosis, const struct analysis *analysis, struct answer *out);
/* The path to the target, with a hint as its advice if one fits. */
void answer_describe_holder(struct diagnosis *diagnosis, const struct analysis *analysis, node_id target,
                            enum fate fate, struct finding *out);
void answer_top(struct diagnosis *diagnosis, const struct analysis *analysis, size_t count, struct answer *out);

#endif
