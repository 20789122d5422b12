/* What became of each finding between two jobs. A finding is fixed only if the later job has no trace of it, and would
 * have shown one. */
#ifndef STANCH_DIAGNOSE_QUERIES_COMPARISON_H
#define STANCH_DIAGNOSE_QUERIES_COMPARISON_H

#include "diagnose/finding.h"

/* One job, diagnosed three ways. The last two may be left empty unless comparison_has_unmatched(). */
struct side {
    struct diagnosis reported;
    struct diagnosis unsuppressed; /* its stored findings outlive the snapshots, which a new threshold needs */
    struct diagnosis unfiltered;   /* with no threshold either */
};

/* The most urgent first. */
enum outcome { OUTCOME_NEW, OUTCOME_LARGER, OUTCOME_STILL_THERE, OUTCOME_NOT_SEEN, OUTCOME_FIXED, OUTCOME_COUNT };

enum presence { PRESENCE_NONE, PRESENCE_REPORTED, PRESENCE_SUPPRESSED, PRESENCE_SMALL };

/* Why a job's lack of a finding proves nothing. */
enum doubt {
    DOUBT_NONE,
    DOUBT_INCONCLUSIVE,
    DOUBT_PROCESS,
    DOUBT_DEVICE,
    DOUBT_OTHER_STEPS,
    DOUBT_ENDED_EARLY,
    DOUBT_NO_FORK,
    DOUBT_UNEXPLAINED,
    DOUBT_LOOK_ALIKE,
    DOUBT_COUNT
};

/* What one job shows of a fingerprint. */
struct sighting {
    enum presence presence;
    const struct diagnosis *diagnosis; /* which has the names of `step` */
    bool has_rate;
    double rate;
    double handle_rate; /* see finding_handle_rate */
    struct step step;
    bool contained;
};

struct difference {
    enum outcome outcome;
    const struct diagnosis *diagnosis; /* which has `finding` */
    const struct finding *finding;     /* the later job's, if that reports it */
    struct sighting before;
    struct sighting after;
    bool steps_differ;       /* both have a rate, and the two cannot be compared */
    enum doubt doubt;        /* about the job that lacks it */
    const char *explanation; /* the message of the note behind the doubt, or NULL */
};

/* It points into both sides, which must outlive it unchanged. */
struct comparison {
    const struct side *before;
    const struct side *after;
    VEC(struct difference) differences;
    size_t counts[OUTCOME_COUNT];
};

/* Whether either reports a finding that the other does not. */
bool comparison_has_unmatched(const struct diagnosis *before, const struct diagnosis *after);
void comparison_make(const struct side *before, const struct side *after, struct comparison *out);
bool comparison_is_worse(const struct comparison *comparison);
void comparison_free(struct comparison *comparison);

#endif
