/* The terminal's small chart of a leak, and its forecast. */
#ifndef STANCH_REPORT_SKETCH_H
#define STANCH_REPORT_SKETCH_H

#include "diagnose/finding.h"
#include "report/page.h"

/* Prints nothing unless something leaks at a rate. */
void sketch_print(const struct diagnosis *diagnosis, struct page *page);

#endif
