/* Prints what filled a process's memory. */
#ifndef STANCH_REPORT_SHARES_H
#define STANCH_REPORT_SHARES_H

#include "diagnose/finding.h"
#include "report/page.h"

/* Prints the first `most` of the diagnosis's breakdowns, and says how many more there are. */
void shares_print(const struct diagnosis *diagnosis, size_t most, struct page *page);

#endif
