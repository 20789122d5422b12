/* One snapshot as a .heapsnapshot, which the Memory panel of Chrome DevTools opens. docs/exports.md has the mapping. */
#ifndef STANCH_REPORT_EXPORT_HEAPSNAPSHOT_H
#define STANCH_REPORT_EXPORT_HEAPSNAPSHOT_H

#include "base/text.h"
#include "diagnose/holders/analysis.h"

void heapsnapshot_write(const struct analysis *analysis, text *out);

#endif
