/* A comparison of two jobs, for people and as JSON. docs/diff.md describes both. */
#ifndef STANCH_REPORT_TEXT_DIFF_REPORT_H
#define STANCH_REPORT_TEXT_DIFF_REPORT_H

#include "diagnose/queries/comparison.h"
#include "report/styled_text.h"

/* Each finding, and last the answer in one line. */
void diff_report_print(const struct comparison *comparison, struct page *page);
void diff_report_json(const struct comparison *comparison, text *out);

#endif
