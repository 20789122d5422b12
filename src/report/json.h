#ifndef STANCH_REPORT_JSON_H
#define STANCH_REPORT_JSON_H

#include "diagnose/questions.h"

/* docs/report.md describes the fields. */
void json_report(const struct diagnosis *diagnosis, text *out);
void json_breakdowns(const struct diagnosis *diagnosis, text *out);
/* The list of its holders. */
void json_answer(const struct diagnosis *diagnosis, const struct answer *answer, text *out);
void json_add_string(text *out, const char *string);

#endif
