/* The report and the answers as JSON. python/stanch/report.schema.json has the schema.
 *
 * This folder writes for other programs. A released field keeps its name and its meaning. */
#ifndef STANCH_REPORT_EXPORT_JSON_H
#define STANCH_REPORT_EXPORT_JSON_H

#include "diagnose/queries/answer.h"

/* docs/report.md describes the fields. */
void json_report(const struct diagnosis *diagnosis, text *out);
void json_breakdowns(const struct diagnosis *diagnosis, text *out);
/* The list of its holders. */
void json_answer(const struct diagnosis *diagnosis, const struct answer *answer, text *out);
void json_add_string(text *out, const char *string);
/* `before` is the punctuation and the key. The empty string is null. */
void json_add_text(text *out, const char *before, const char *string);
void json_add_line(const struct diagnosis *diagnosis, struct source_line line, text *out);

/* Parts of an object, for json_peaks.c. The first leaves its object open, the next three end with a comma, and the last
 * begins with one. */
void json_begin_process(const struct diagnosis *diagnosis, const struct process *process, uint8_t space, text *out);
void json_add_stack(const struct diagnosis *diagnosis, const char *verb, const struct source_line *lines, size_t count,
                    text *out);
void json_add_path(const struct diagnosis *diagnosis, const struct finding *finding, text *out);
void json_add_holders(const struct diagnosis *diagnosis, const struct finding *finding, text *out);
void json_add_shares(const struct diagnosis *diagnosis, const struct breakdown *breakdown, text *out);

#endif
