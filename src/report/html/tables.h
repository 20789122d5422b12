/* The page's lower part: what retains the most, what filled memory, and which ranks have which findings. */
#ifndef STANCH_REPORT_HTML_TABLES_H
#define STANCH_REPORT_HTML_TABLES_H

#include "diagnose/peak.h"
#include "diagnose/queries/retainers.h"
#include "report/html/markup.h"

void tables_add_retainers(const struct diagnosis *diagnosis, const struct retainers *retainers, struct markup *markup);
/* Rows with bars, as parts of `all` and of the peak. */
void tables_add_shares(const struct diagnosis *diagnosis, const struct breakdown *breakdown, double all,
                       struct markup *markup);
void tables_add_peak_lines(const struct diagnosis *diagnosis, const struct peak *peak, struct markup *markup);
void tables_add_breakdowns(const struct diagnosis *diagnosis, struct markup *markup);
/* With a column for each of the first `findings`. */
void tables_add_ranks(const struct diagnosis *diagnosis, size_t findings, struct markup *markup);

#endif
