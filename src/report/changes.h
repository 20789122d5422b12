/* A comparison of two jobs, for people and as JSON. docs/diff.md describes both. */
#ifndef STANCH_REPORT_CHANGES_H
#define STANCH_REPORT_CHANGES_H

#include "diagnose/comparison.h"
#include "report/page.h"

/* Each finding, and last the answer in one line. */
void changes_print(const struct comparison *comparison, struct page *page);
void changes_json(const struct comparison *comparison, text *out);

#endif
