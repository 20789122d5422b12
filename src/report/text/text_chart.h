/* The terminal's small chart of a leak, and its forecast. */
#ifndef STANCH_REPORT_TEXT_TEXT_CHART_H
#define STANCH_REPORT_TEXT_TEXT_CHART_H

#include "diagnose/finding.h"
#include "report/styled_text.h"

/* Prints nothing unless something leaks at a rate. */
void text_chart_print(const struct diagnosis *diagnosis, struct page *page);

#endif
