#include "report/plot.h"

#include <sys/param.h>

enum { MOST_TICKS = 5 };

double plot_top(const struct chart_point *point) { return MAX(point->live + point->stuck, point->reserved); }

struct axis plot_axis_between(double low, double high) {
    const double most = 0x1p62;
    struct axis axis = {.tick = 1};
    low = low > 0 && low < most ? low : 0;
    high = high > low && high < most ? high : low + 1;
    while (axis.tick * MOST_TICKS < high - low) axis.tick *= 2;
    axis.low = (double)(uint64_t)(low / axis.tick) * axis.tick;
    axis.high = (double)((uint64_t)(high / axis.tick) + 1) * axis.tick;
    return axis;
}

struct axis plot_axis(const struct chart *chart) {
    double low = chart->points.items[0].live;
    double high = 0;
    double peak = 0;
    vec_each(const struct chart_point, point, &chart->points) {
        low = MIN(low, point->live - point->leaking);
        high = MAX(high, plot_top(point));
        peak = MAX(peak, point->peak);
    }
    /* Narrower than this, its marks would all read the same. */
    double span = MAX(high - low, high / 64);
    if (chart->leaks && span < MAX(high / 3, peak / 6)) return plot_axis_between(high - 1.25 * span, high);
    return plot_axis_between(0, MAX(high, peak));
}

bool plot_has_peaks(const struct chart *chart) {
    struct axis axis = plot_axis(chart);
    bool stands_out = false;
    vec_each(const struct chart_point, point, &chart->points) {
        if (point->peak > axis.high) return false;
        stands_out |= point->peak - point->live > (axis.high - axis.low) / 16 + 1.5 * chart->rate;
    }
    return stands_out;
}

struct chart_point plot_point_at(const struct chart *chart, double step) {
    const struct chart_point *after = chart->points.items + 1;
    while (after->step < step && after < vec_last(&chart->points)) after++;
    struct chart_point point = after[-1];
    double share = after->step > point.step ? (step - point.step) / (after->step - point.step) : 1;
    point.step = step;
    point.live += share * (after->live - point.live);
    point.peak = after->peak;
    point.reserved += share * (after->reserved - point.reserved);
    point.leaking += share * (after->leaking - point.leaking);
    point.stuck += share * (after->stuck - point.stuck);
    return point;
}

struct size_text plot_mark(double bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    size_t unit = 0;
    for (; bytes >= KIB && unit + 1 < COUNT_OF(units); unit++) bytes /= KIB;
    struct size_text mark;
    TEXT_SET(mark.text, "%.4g %s", bytes, units[unit]);
    return mark;
}
