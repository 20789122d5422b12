/* The report as one page, which has no script and loads nothing.
 *
 * This folder writes that page, and only through markup.h. */
#ifndef STANCH_REPORT_HTML_HTML_H
#define STANCH_REPORT_HTML_HTML_H

#include "diagnose/queries/retainers.h"

void html_report(const struct diagnosis *diagnosis, const struct retainers *retainers, text *out);

#endif
