/* What is left of a model that is gone, and the names that keep it. */
#ifndef STANCH_DIAGNOSE_QUERIES_LEFT_BEHIND_H
#define STANCH_DIAGNOSE_QUERIES_LEFT_BEHIND_H

#include "diagnose/holders/models.h"

struct remains {
    struct finding holders; /* with no hops if nothing would be left */
    double bytes[SHARE_COUNT];
    enum fate fate;
    bool has_more_holders;
};

/* Who would keep these parameters' memory if the module, where there is one, let go of it. */
void left_behind_find(struct diagnosis *diagnosis, const struct analysis *analysis, const id_vec *parameters,
                      node_id module, struct remains *out);
/* "24 MiB of parameters and 48 MiB of optimizer state". */
name_id left_behind_spell_amount(struct diagnosis *diagnosis, const struct remains *remains);
/* Adds a note for each dead model of the snapshot that still counts. */
void left_behind_note(struct diagnosis *diagnosis, const struct timeline *timeline, const struct graph *graph);

#endif
