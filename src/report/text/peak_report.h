/* Peaks in the terminal, and in a comparison. */
#ifndef STANCH_REPORT_TEXT_PEAK_REPORT_H
#define STANCH_REPORT_TEXT_PEAK_REPORT_H

#include "diagnose/peak.h"
#include "report/styled_text.h"

/* The highest on a device and the highest on the host. The JSON has the others. */
void peak_report_print(const struct diagnosis *diagnosis, struct page *page);
void peak_report_print_differences(const struct diagnosis *before, const struct diagnosis *after, struct page *page);

#endif
