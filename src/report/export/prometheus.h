/* Prometheus's text format, for a node exporter's textfile collector. */
#ifndef STANCH_REPORT_EXPORT_PROMETHEUS_H
#define STANCH_REPORT_EXPORT_PROMETHEUS_H

#include "diagnose/finding.h"

void prometheus_report(const struct diagnosis *diagnosis, text *out);

#endif
