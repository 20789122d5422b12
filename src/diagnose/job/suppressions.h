/* A suppressions file: one "KIND: PATTERN" on each line. docs/usage.md describes it. */
#ifndef STANCH_DIAGNOSE_JOB_SUPPRESSIONS_H
#define STANCH_DIAGNOSE_JOB_SUPPRESSIONS_H

#include "diagnose/finding.h"

struct suppression {
    enum kind kind; /* KIND_COUNT for any */
    name_id pattern;
};

struct suppressions {
    struct names names;
    VEC(struct suppression) list;
};

/* Adds the file's rules to `out`. On failure `problem` says which line is wrong, and why. */
bool suppressions_parse(const char *source, size_t length, struct suppressions *out, char *problem,
                        size_t problem_size);
bool suppressions_cover(const struct suppressions *suppressions, const struct diagnosis *diagnosis,
                        const struct finding *finding);
void suppressions_free(struct suppressions *suppressions);

#endif
