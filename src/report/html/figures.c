/* The shapes stretch with the page, in a box of 100 by 100. Labels are HTML, so that they keep their size. */
#include "report/html/figures.h"

#include <sys/param.h>

#include "report/phrases.h"

enum { LEADING_CHARTS = 2, MOST_CHARTS = 66, POINTS_IN_SMALL = 64, MOST_BOOKS = 8 };

struct frame_of_plot {
    struct markup *markup;
    const struct chart *chart;
    struct axis axis;
    double first;
    double last;
    size_t stride;
    bool has_peaks;
};

static double across(const struct frame_of_plot *plot, double step) {
    return 100 * (step - plot->first) / (plot->last - plot->first);
}

static double down(const struct frame_of_plot *plot, double bytes) {
    return 100 * (plot->axis.high - MAX(bytes, plot->axis.low)) / (plot->axis.high - plot->axis.low);
}

static double other_of(const struct chart_point *point) { return point->live - point->leaking; }
static double live_of(const struct chart_point *point) { return point->live; }
static double peak_of(const struct chart_point *point) { return MAX(point->peak, point->live); }
static double with_stuck(const struct chart_point *point) { return point->live + point->stuck; }

/* A filled shape reaches down to the axis, and the next one is painted over it. */
static void add_shape(const struct frame_of_plot *plot, const char *style, double (*height)(const struct chart_point *),
                      bool filled) {
    const struct chart *chart = plot->chart;
    markup_add(plot->markup, filled ? "<polygon class=\"%s\" points=\"" : "<polyline class=\"%s\" points=\"", style);
    for (size_t i = 0; i < chart->points.count; i++) {
        const struct chart_point *point = &chart->points.items[i];
        if (i % plot->stride == 0 || i + 1 == chart->points.count)
            markup_add(plot->markup, "%.2f,%.2f ", across(plot, point->step), down(plot, height(point)));
    }
    if (filled) markup_add(plot->markup, "%.2f,100 0,100", across(plot, vec_last(&chart->points)->step));
    markup_add(plot->markup, "\"/>");
}

void figures_add_size_labels(struct axis axis, struct markup *markup) {
    for (int mark = 0; axis.low + mark * axis.tick <= axis.high; mark++) {
        double bytes = axis.low + mark * axis.tick;
        markup_add(markup, "<span class=\"y\" style=\"top:%.2f%%\"><i>%s</i></span>",
                   100 * (axis.high - bytes) / (axis.high - axis.low), plot_mark(bytes).text);
    }
}

static void add_labels(const struct frame_of_plot *plot) {
    figures_add_size_labels(plot->axis, plot->markup);
    double gap = 1;
    for (int i = 0; gap * (plot->last < 1e4 ? 5 : 3) < plot->last - plot->first && i < 60; i++)
        gap *= i % 3 == 1 ? 2.5 : 2;
    for (int mark = 0; mark < 8; mark++) {
        double step = ((double)(uint64_t)(plot->first / gap) + mark) * gap;
        if (step >= plot->first && step <= plot->last)
            markup_add(plot->markup, "<span class=\"x\" style=\"left:%.2f%%\">%s</span>", across(plot, step),
                       phrases_count(step).text);
    }
}

/* Leaves the svg open. */
static void begin_plot(const struct frame_of_plot *plot) {
    const struct chart *chart = plot->chart;
    const struct chart_point *end = vec_last(&chart->points);
    markup_add(plot->markup,
               "<div class=\"plot\" role=\"img\" aria-label=\"Live memory goes from %s to %s, of which %s leaks\">",
               text_size(chart->points.items[0].live).text, text_size(end->live).text, text_size(end->leaking).text);
    add_labels(plot);
    markup_add(plot->markup, "<svg viewBox=\"0 0 100 100\" preserveAspectRatio=\"none\">");
    if (end->reserved > 0) add_shape(plot, "reserved", plot_top, true);
    if (plot->has_peaks) add_shape(plot, "crest", peak_of, true);
    if (chart->leaks && end->stuck > 0) add_shape(plot, "stuck", with_stuck, true);
    if (chart->leaks) add_shape(plot, "leaking", live_of, true);
    add_shape(plot, "other", other_of, true);
    if (end->reserved > 0) add_shape(plot, "ceiling", plot_top, false);
    add_shape(plot, "live", live_of, false);
}

static bool add_collections(const struct frame_of_plot *plot) {
    double latest = -100;
    vec_each(const struct chart_point, point, &plot->chart->points) {
        if (!point->collected || across(plot, point->step) < latest + (double)plot->stride) continue;
        latest = across(plot, point->step);
        markup_add(plot->markup, "<span class=\"gc\" style=\"left:%.2f%%\"></span>", latest);
    }
    return latest >= 0;
}

static struct frame_of_plot frame_for(const struct chart *chart, size_t points, struct markup *markup) {
    return (struct frame_of_plot){markup,
                                  chart,
                                  plot_axis(chart),
                                  chart->points.items[0].step,
                                  vec_last(&chart->points)->step,
                                  chart->points.count / points + 1,
                                  plot_has_peaks(chart)};
}

static void add_key(struct markup *markup, const char *style, const char *label) {
    markup_add(markup, "<li><b class=\"%s\"></b>%s</li>", style, label);
}

static void add_chart(const struct diagnosis *diagnosis, const struct chart *chart, size_t points,
                      struct markup *markup) {
    struct frame_of_plot plot = frame_for(chart, points, markup);
    const struct chart_point *end = vec_last(&chart->points);
    phrases_chart_title(diagnosis, chart, &markup->words);
    markup_add(markup, "<figure class=\"chart\"><figcaption><strong>{words}</strong>");
    phrases_steps(diagnosis, chart->step, &markup->words);
    markup_add(markup, " <span>over {words}</span></figcaption>");
    begin_plot(&plot);
    markup_add(markup, "</svg>");
    bool collected = add_collections(&plot);
    markup_add(markup, "</div><ul class=\"keys\">");
    if (chart->leaks) add_key(markup, "leaking", "leaking");
    if (chart->leaks && end->stuck > 0) add_key(markup, "stuck", "freed, but not reusable");
    add_key(markup, "other", chart->leaks ? "other live memory" : "live memory");
    if (plot.has_peaks) add_key(markup, "crest", "peak of each step");
    if (end->reserved > 0) add_key(markup, "ceiling", "reserved");
    if (collected) add_key(markup, "gc", "collection");
    markup_add(markup, "</ul></figure>\n");
}

static void add_forecast(struct forecast forecast, struct markup *markup) {
    struct frame_of_plot plot = frame_for(forecast.chart, POINTS_IN_SMALL, markup);
    struct chart_point now = *vec_last(&forecast.chart->points);
    double limit = plot_top(&now) + forecast.room / (double)forecast.sharers;
    plot.axis = plot_axis_between(0, limit);
    plot.last += forecast.steps;
    plot.has_peaks = false;
    markup_add(markup, "<figure class=\"chart\" id=\"forecast\"><figcaption><strong>Forecast</strong> <span>if nothing "
                       "changes</span></figcaption>");
    begin_plot(&plot);
    markup_add(markup, "<line class=\"limit\" x1=\"0\" x2=\"100\" y1=\"%.2f\" y2=\"%.2f\"/>", down(&plot, limit),
               down(&plot, limit));
    markup_add(markup, "<line class=\"ahead\" x1=\"%.2f\" x2=\"100\" y1=\"%.2f\" y2=\"%.2f\"/></svg>",
               across(&plot, now.step), down(&plot, plot_top(&now)), down(&plot, limit));
    markup_add(markup, "<span class=\"now\" style=\"left:%.2f%%;top:%.2f%%\"></span></div><ul class=\"keys\">",
               across(&plot, now.step), down(&plot, plot_top(&now)));
    add_key(markup, "now", "last step seen");
    add_key(markup, "ahead", "forecast");
    add_key(markup, "limit", "limit");
    markup_add(markup, "</ul></figure>\n");
}

void figures_add(const struct diagnosis *diagnosis, struct markup *markup) {
    if (!diagnosis->charts.count) return;
    struct forecast forecast = forecast_make(diagnosis);
    const struct chart *lead = forecast.chart ? forecast.chart : diagnosis->charts.items;
    markup_add(markup, "<section id=\"memory\"><h2>Memory per step</h2>\n");
    if (forecast.chart) {
        phrases_forecast(diagnosis, forecast, &markup->words);
        markup_add(markup, "<p class=\"forecast sentence\">");
        markup_add_sentence(markup, text_get(&markup->words.text));
        vec_free(&markup->words.text);
        markup_add(markup, "</p>");
    }
    markup_add(markup, "<div class=\"charts\">");
    add_chart(diagnosis, lead, SIZE_MAX, markup);
    bool draws_forecast = forecast.chart && !limit_is_count(forecast.limit);
    if (draws_forecast) add_forecast(forecast, markup);
    size_t leading = LEADING_CHARTS - draws_forecast;
    size_t shown = 1;
    vec_each(const struct chart, chart, &diagnosis->charts) {
        if (chart == lead || shown == MOST_CHARTS) continue;
        if (shown++ == leading)
            markup_add(
                markup,
                "</div><details><summary>Other devices and processes (%zu)</summary><div class=\"charts small\">",
                diagnosis->charts.count - leading);
        add_chart(diagnosis, chart, shown <= leading ? SIZE_MAX : POINTS_IN_SMALL, markup);
    }
    markup_add(markup, "</div>");
    if (shown < diagnosis->charts.count)
        markup_add(markup, "<p class=\"aside\">Not drawn: %zu more, none of which leaks faster.</p>",
                   diagnosis->charts.count - shown);
    markup_add(markup, shown > leading ? "</details></section>\n" : "</section>\n");
}

/* Each band reaches down to the axis, and those below it are painted over it. */
static void add_bands(const struct frame_of_plot *plot, const struct process *process) {
    for (size_t top = PART_COUNT; top-- > 0;) {
        markup_add(plot->markup, "<polygon class=\"part %s\" points=\"", part_key(top));
        vec_each(const struct balance, balance, &process->balances) {
            double height = 0;
            for (size_t part = 0; part <= top; part++) height += balance->parts[part];
            markup_add(plot->markup, "%.2f,%.2f ", MIN(across(plot, balance->seconds), 100), down(plot, height));
        }
        markup_add(plot->markup, "100,100 0,100\"/>");
    }
}

static void add_books(const struct diagnosis *diagnosis, const struct process *process, struct markup *markup) {
    const struct balance *last = vec_last(&process->balances);
    double most = 0;
    vec_each(const struct balance, balance, &process->balances) most = MAX(most, balance_total(balance));
    struct frame_of_plot plot = {
        markup, NULL, plot_axis_between(0, most), process->balances.items[0].seconds, last->seconds, 1, false};
    markup_add(markup, "<figure class=\"chart\"><figcaption><strong>%s resident</strong> <span>in process %ld (%s",
               text_size(balance_total(last)).text, process->pid, diagnosis_text(diagnosis, process->role));
    if (process->rank >= 0) markup_add(markup, ", rank %ld", process->rank);
    markup_add(markup, "), by the second</span></figcaption>");
    if (plot.last > plot.first) {
        markup_add(markup, "<div class=\"plot\" role=\"img\" aria-label=\"Resident memory goes from %s to %s\">",
                   text_size(balance_total(process->balances.items)).text, text_size(balance_total(last)).text);
        add_labels(&plot);
        markup_add(markup, "<svg viewBox=\"0 0 100 100\" preserveAspectRatio=\"none\">");
        add_bands(&plot, process);
        markup_add(markup, "</svg></div>");
    }
    markup_add(markup, "<ul class=\"keys\">");
    for (size_t part = 0; part < PART_COUNT; part++)
        markup_add(markup, "<li><b class=\"part %s\"></b>%s: %s</li>", part_key(part), part_name(part),
                   text_size(last->parts[part]).text);
    markup_add(markup, "</ul>");
    if (process->on_devices_outside > 0)
        markup_add(markup, "<p class=\"aside\">It has %s %s.</p>", text_size(process->on_devices_outside).text,
                   OUTSIDE_ALLOCATOR);
    markup_add(markup, "</figure>\n");
}

static bool has_more(const void *left, const void *right) {
    return balance_total(vec_last(&(*(const struct process *const *)left)->balances)) >
           balance_total(vec_last(&(*(const struct process *const *)right)->balances));
}

void figures_add_books(const struct diagnosis *diagnosis, struct markup *markup) {
    VEC(const struct process *) shown = {0};
    vec_each(const struct process, process, &diagnosis->processes) {
        if (process->balances.count) vec_push(&shown, process);
    }
    if (!shown.count) return;
    vec_sort(&shown, has_more);
    markup_add(markup, "<section id=\"resident\"><h2>Where resident memory goes</h2><div class=\"charts\">");
    for (size_t i = 0; i < shown.count && i < MOST_BOOKS; i++) add_books(diagnosis, shown.items[i], markup);
    markup_add(markup, "</div>");
    if (shown.count > MOST_BOOKS)
        markup_add(markup, "<p class=\"aside\">The JSON report has %zu smaller processes more.</p>",
                   shown.count - MOST_BOOKS);
    markup_add(markup, "</section>\n");
    vec_free(&shown);
}
