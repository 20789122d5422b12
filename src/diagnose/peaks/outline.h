/* The statements and blocks of a Python file, by their indentation. Bytecode knows only the lines that do something. */
#ifndef STANCH_DIAGNOSE_PEAKS_OUTLINE_H
#define STANCH_DIAGNOSE_PEAKS_OUTLINE_H

#include "trend/timeline.h"

struct outline {
    byte_vec source;
    id_vec starts; /* of its lines, from 1 */
};

struct statement {
    uint32_t first;
    uint32_t last;
};

/* Where the file is gone or has changed, every line is a statement of its own. */
void outline_read(const struct timeline *timeline, const struct location *place, struct outline *out);
void outline_free(struct outline *outline);
/* The statement that has `line`, in the innermost block that also has `since`, an earlier line. */
struct statement outline_statement(const struct outline *outline, uint32_t since, uint32_t line);
/* The first line after the header that begins at this one. */
uint32_t outline_body(const struct outline *outline, uint32_t header);
/* Whether `later` can be reached without `line`. An `else` does not count if it `has_twin` in another branch. */
bool outline_may_skip(const struct outline *outline, uint32_t line, uint32_t later, bool has_twin);

#endif
