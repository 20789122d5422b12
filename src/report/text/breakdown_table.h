/* Prints what filled a process's memory. */
#ifndef STANCH_REPORT_TEXT_BREAKDOWN_TABLE_H
#define STANCH_REPORT_TEXT_BREAKDOWN_TABLE_H

#include "diagnose/finding.h"
#include "report/styled_text.h"

/* Prints the first `most` of the diagnosis's breakdowns, and says how many more there are. */
void breakdown_table_print(const struct diagnosis *diagnosis, size_t most, struct page *page);
/* The parts of resident memory, if a note is about it. */
void breakdown_table_print_books(const struct diagnosis *diagnosis, struct page *page);
/* Its roles and holders, as parts of `all`. */
void breakdown_table_print_shares(const struct diagnosis *diagnosis, const struct breakdown *breakdown, double all,
                                  struct page *page);

#endif
