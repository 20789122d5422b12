/* The page's charts of memory per step, and its forecast. */
#ifndef STANCH_REPORT_HTML_FIGURES_H
#define STANCH_REPORT_HTML_FIGURES_H

#include "diagnose/finding.h"
#include "report/html/markup.h"
#include "report/plot.h"

void figures_add(const struct diagnosis *diagnosis, struct markup *markup);
/* The parts of resident memory over time, for the largest processes. */
void figures_add_books(const struct diagnosis *diagnosis, struct markup *markup);
/* The marks on a plot's left. */
void figures_add_size_labels(struct axis axis, struct markup *markup);

#endif
