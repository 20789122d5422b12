#include "report/text/text_chart.h"

#include <string.h>

#include "report/phrases.h"
#include "report/plot.h"
#include "trend/thresholds.h"

enum { ROWS = 6, COLUMNS = 60, EIGHTHS = 8 };

/* The row's cell runs from `floor` to `floor + height` bytes. */
static void add_cell(struct chart_point point, double floor, double height, struct page *page) {
    static const char *const blocks[EIGHTHS + 1] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    double middle = floor + height / 2;
    double filled = (point.live + point.stuck - floor) / height;
    if (middle < point.live - point.leaking) {
        page_add(page, DIM, "░");
    } else if (point.leaking + point.stuck > 0 && filled * EIGHTHS >= 0.5) {
        page_add(page, RED, "%s", blocks[filled >= 1 ? EIGHTHS : (int)(filled * EIGHTHS + 0.5)]);
    } else {
        page_add(page, DIM, middle < point.peak ? "╵" : middle < point.reserved ? "·" : " ");
    }
}

static void add_rows(const struct chart *chart, struct page *page) {
    struct axis axis = plot_axis(chart);
    double first = chart->points.items[0].step;
    double last = vec_last(&chart->points)->step;
    bool has_peaks = plot_has_peaks(chart);
    double height = (axis.high - axis.low) / ROWS;
    for (int row = ROWS; row-- > 0;) {
        bool marked = row == 0 || row == ROWS - 1;
        page_add(page, DIM, "  %10s %s", marked ? plot_mark(row ? axis.high : axis.low).text : "", marked ? "┤" : "│");
        for (int column = 0; column < COLUMNS; column++) {
            struct chart_point point = plot_point_at(chart, first + (last - first) * column / (COLUMNS - 1));
            point.peak *= has_peaks;
            add_cell(point, axis.low + row * height, height, page);
        }
        while (*vec_last(&page->text) == ' ') page->text.count--;
        page_end_line(page);
    }
    char start[48];
    TEXT_SET(start, "%s %s", step_unit_name(chart->step), phrases_count(first).text);
    page_add(page, DIM, "  %10s  %s%*s", "", start, COLUMNS - (int)strlen(start), phrases_count(last).text);
    page_end_line(page);
}

static void add_chart(const struct diagnosis *diagnosis, const struct chart *chart, struct page *page) {
    page_add(page, BOLD, "memory on ");
    phrases_chart_title(diagnosis, chart, page);
    page_add(page, PLAIN, ": ");
    page_add(page, RED, "█");
    page_add(page, PLAIN, " leaking  ░ other%s%s", plot_has_peaks(chart) ? "  ╵ peak of a step" : "",
             vec_last(&chart->points)->reserved > 0 ? "  · reserved" : "");
    page_end_line(page);
    add_rows(chart, page);
}

/* Bytes say nothing of a job that runs out of descriptors. */
void text_chart_print(const struct diagnosis *diagnosis, struct page *page) {
    struct forecast forecast = forecast_make(diagnosis);
    const struct chart *chart = forecast.chart ? forecast.chart : diagnosis->charts.items;
    if (!diagnosis->charts.count || !chart->leaks || diagnosis->step.calls) return;
    bool is_drawn =
        chart->rate >= DEFAULT_MIN_RATE ||
        chart->pile_rates[LIMIT_DESCRIPTORS] + chart->pile_rates[LIMIT_TASKS] + chart->pile_rates[LIMIT_MAPPINGS] <= 0;
    if (!is_drawn && !forecast.chart) return;
    if (is_drawn) add_chart(diagnosis, chart, page);
    if (forecast.chart) {
        struct page words = {0};
        phrases_forecast(diagnosis, forecast, &words);
        page_add(page, YELLOW, "forecast:");
        page_add(page, PLAIN, " ");
        page_add_paragraph(page, text_get(&words.text));
        vec_free(&words.text);
    }
    page_end_line(page);
}
