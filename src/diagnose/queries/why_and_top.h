/* Answers stanch.why() and stanch.top() from one snapshot.
 *
 * This folder answers the questions other than "what leaks?". None of them changes a verdict. */
#ifndef STANCH_DIAGNOSE_QUERIES_WHY_AND_TOP_H
#define STANCH_DIAGNOSE_QUERIES_WHY_AND_TOP_H

#include "diagnose/finding.h"
#include "diagnose/holders/analysis.h"

/* Each holder is a finding with only a path, bytes, perhaps a hint as its advice, and in `buffers` how many like it the
 * bytes are of. */
struct answer {
    name_id subject; /* what was asked about */
    name_id remark;
    size_t left_out;
    double live;
    VEC(struct finding) holders;
};

void answer_why(struct diagnosis *diagnosis, struct analysis *analysis, struct answer *out);
void answer_top(struct diagnosis *diagnosis, const struct analysis *analysis, size_t count, struct answer *out);

#endif
