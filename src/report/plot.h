/* What both kinds of chart need to place their points. */
#ifndef STANCH_REPORT_PLOT_H
#define STANCH_REPORT_PLOT_H

#include "diagnose/finding.h"

/* In bytes. The marks on it are `tick` apart. */
struct axis {
    double low;
    double high;
    double tick;
};

/* It starts above zero, or leaves out the peaks, only where a leak would otherwise be too thin to see. */
struct axis plot_axis(const struct chart *chart);
/* Whether the peaks of its steps fit on that axis, and stand out from the rest. */
bool plot_has_peaks(const struct chart *chart);
struct axis plot_axis_between(double low, double high);
/* A mark on an axis, with the digits that it needs: "1.25 GiB". */
struct size_text plot_mark(double bytes);
/* Between two points the lines are straight. */
struct chart_point plot_point_at(const struct chart *chart, double step);
/* The highest of its lines. */
double plot_top(const struct chart_point *point);

#endif
