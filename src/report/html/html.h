/* The report as one page, which has no script and loads nothing. */
#ifndef STANCH_REPORT_HTML_HTML_H
#define STANCH_REPORT_HTML_HTML_H

#include "diagnose/queries/retainers.h"

void html_report(const struct diagnosis *diagnosis, const struct retainers *retainers, text *out);

#endif
