/* One finding on the page: where it was allocated, its holder drawn, and the advice. */
#ifndef STANCH_REPORT_HTML_CARDS_H
#define STANCH_REPORT_HTML_CARDS_H

#include "diagnose/finding.h"
#include "report/html/markup.h"

/* Findings are numbered from 1. */
void cards_add(const struct diagnosis *diagnosis, size_t number, struct markup *markup);
/* The drawing alone. */
void cards_add_path(const struct diagnosis *diagnosis, const struct finding *finding, struct markup *markup);
/* What a note has of a finding. */
void cards_add_growth(const struct diagnosis *diagnosis, const struct finding *growth, struct markup *markup);

#endif
