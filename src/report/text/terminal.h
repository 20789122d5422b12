/* The report as people read it.
 *
 * This folder writes for a terminal or a log, and only through styled_text.h. */
#ifndef STANCH_REPORT_TEXT_TERMINAL_H
#define STANCH_REPORT_TEXT_TERMINAL_H

#include "diagnose/queries/answer.h"
#include "report/styled_text.h"

void terminal_finding(const struct diagnosis *diagnosis, const struct finding *finding, struct page *page);
/* The findings, the notes, and last the verdict. */
void terminal_report(const struct diagnosis *diagnosis, struct page *page);
void terminal_answer(const struct diagnosis *diagnosis, const struct answer *answer, struct page *page);

#endif
