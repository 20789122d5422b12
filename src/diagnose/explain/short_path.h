/* Cuts a path down to what a finding has room for, and keeps the hops that the answer rests on. */
#ifndef STANCH_DIAGNOSE_EXPLAIN_SHORT_PATH_H
#define STANCH_DIAGNOSE_EXPLAIN_SHORT_PATH_H

#include "diagnose/finding.h"

struct long_path {
    VEC(struct hop) hops; /* a fold has no words yet */
    id_vec stand_for;     /* how many objects each does */
    size_t round_length;
};

/* Fills in the finding's path and round_length, and frees the long one. */
void short_path_make(struct diagnosis *diagnosis, struct long_path *path, struct finding *out);

#endif
