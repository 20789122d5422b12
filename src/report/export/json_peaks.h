/* The field `peaks`, of a report and of a comparison, each with a comma after it. */
#ifndef STANCH_REPORT_EXPORT_JSON_PEAKS_H
#define STANCH_REPORT_EXPORT_JSON_PEAKS_H

#include "diagnose/peak.h"

void json_peaks_add(const struct diagnosis *diagnosis, text *out);
void json_peaks_add_differences(const struct diagnosis *before, const struct diagnosis *after, text *out);

#endif
