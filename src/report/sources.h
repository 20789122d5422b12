/* Reads the job's source files for a report, as UTF-8, unless they are no longer what the job ran. */
#ifndef STANCH_REPORT_SOURCES_H
#define STANCH_REPORT_SOURCES_H

#include "diagnose/finding.h"

enum { SOURCE_CONTEXT = 2 };

struct excerpt {
    const char *problem; /* "is missing", say; NULL if it was read, or if the job had no such file either */
    uint32_t first;      /* the number of lines[0] */
    size_t count;
    text lines[2 * SOURCE_CONTEXT + 1]; /* with tabs expanded, and without the indentation that they share */
};

/* The line, and `context` more on each side, up to SOURCE_CONTEXT. */
void sources_read(const struct diagnosis *diagnosis, struct source_line line, uint32_t context, struct excerpt *out);
void sources_free(struct excerpt *excerpt);
/* From the working folder, or from the folder of installed packages. */
const char *sources_short_path(const char *path);

#endif
