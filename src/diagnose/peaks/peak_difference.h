/* How the peaks of two jobs differ, line by line. */
#ifndef STANCH_DIAGNOSE_PEAKS_PEAK_DIFFERENCE_H
#define STANCH_DIAGNOSE_PEAKS_PEAK_DIFFERENCE_H

#include "diagnose/peak.h"

struct line_difference {
    const struct diagnosis *diagnosis; /* which has `line`: the later job's, unless that lacks it */
    const struct peak_line *line;
    double before;
    double after;
};

struct peak_difference {
    const struct peak *before;
    const struct peak *after;
    struct line_difference lines[2 * MOST_PEAK_LINES]; /* the largest change first */
    size_t line_count;
};

/* Compares the highest on the host, or on a device. Returns false unless both jobs have one. */
bool peak_difference_find(const struct diagnosis *before, const struct diagnosis *after, bool on_host,
                          struct peak_difference *out);

#endif
