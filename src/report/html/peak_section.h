/* The peak on the page: one turn drawn by role, the savings, and what was live. */
#ifndef STANCH_REPORT_HTML_PEAK_SECTION_H
#define STANCH_REPORT_HTML_PEAK_SECTION_H

#include "diagnose/finding.h"
#include "report/html/markup.h"

void peak_section_add(const struct diagnosis *diagnosis, struct markup *markup);

#endif
