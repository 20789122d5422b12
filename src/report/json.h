#ifndef STANCH_REPORT_JSON_H
#define STANCH_REPORT_JSON_H

#include "diagnose/finding.h"

/* docs/report.md describes the fields. */
void json_report(const struct diagnosis *diagnosis, text *out);
void json_breakdowns(const struct diagnosis *diagnosis, text *out);

#endif
