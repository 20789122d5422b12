#include "report/html/peak_section.h"

#include <sys/param.h>

#include "report/html/cards.h"
#include "report/html/figures.h"
#include "report/html/tables.h"
#include "report/phrases.h"

/* In hundredths of the plot's width. */
enum { NARROWEST_LABEL = 12 };

/* From the bottom up, so that what stays level lies under what moves. The last is the needless part. */
static const struct band {
    enum share share;
    const char *style;
} bands[SHARE_COUNT + 1] = {{SHARE_PARAMETERS, "parameters"},   {SHARE_OPTIMIZER, "optimizer"},
                            {SHARE_GRADIENTS, "gradients"},     {SHARE_OTHER, "rest"},
                            {SHARE_ACTIVATIONS, "activations"}, {SHARE_COUNT, "needless"}};

static double bytes_in(const struct profile_point *point, size_t band) {
    return bands[band].share == SHARE_COUNT ? point->needless : point->shares[bands[band].share];
}

static double across(const struct peak *peak, size_t index) {
    return 100.0 * (double)index / (double)peak->profile.count;
}

static double down(struct axis axis, double bytes) {
    return 100 * (axis.high - MIN(MAX(bytes, 0), axis.high)) / axis.high;
}

/* Each band reaches down to the axis, and those below it are painted over it. */
static void add_bands(const struct peak *peak, struct axis axis, struct markup *markup) {
    for (size_t top = COUNT_OF(bands); top-- > 0;) {
        markup_add(markup, "<polygon class=\"part %s\" points=\"", bands[top].style);
        for (size_t i = 0; i < peak->profile.count; i++) {
            double height = 0;
            for (size_t band = 0; band <= top; band++) height += bytes_in(&peak->profile.items[i], band);
            markup_add(markup, "%.2f,%.2f %.2f,%.2f ", across(peak, i), down(axis, height), across(peak, i + 1),
                       down(axis, height));
        }
        markup_add(markup, "100,100 0,100\"/>");
    }
}

static void add_line_labels(const struct peak *peak, struct markup *markup) {
    for (size_t first = 0, end = 0; first < peak->profile.count; first = end) {
        uint32_t line = peak->profile.items[first].line;
        while (end < peak->profile.count && peak->profile.items[end].line == line) end++;
        double width = across(peak, end) - across(peak, first);
        if (line && width >= NARROWEST_LABEL)
            markup_add(markup, "<span class=\"phase\" style=\"left:%.2f%%;width:%.2f%%\">line %zu</span>",
                       across(peak, first), width, (size_t)line);
    }
}

static void add_keys(const struct profile_point *highest, bool has_needless, struct markup *markup) {
    markup_add(markup, "<ul class=\"keys\">");
    for (size_t band = COUNT_OF(bands) - !has_needless; band-- > 0;) {
        markup_add(markup, "<li><b class=\"part %s\"></b>%s: %s</li>", bands[band].style,
                   bands[band].share == SHARE_COUNT ? "never used again" : share_name(bands[band].share),
                   text_size(bytes_in(highest, band)).text);
    }
    markup_add(markup, "</ul>");
}

static void add_profile(const struct diagnosis *diagnosis, const struct peak *peak, struct markup *markup) {
    const struct profile_point *highest = peak->profile.items;
    vec_each(const struct profile_point, point, &peak->profile) {
        if (profile_point_total(point) > profile_point_total(highest)) highest = point;
    }
    double top = profile_point_total(highest);
    struct axis axis = plot_axis_between(0, 1.08 * top);
    if (peak->loop.file) phrases_place(diagnosis, peak->loop, PLAIN, &markup->words);
    markup_add(markup, peak->loop.file
                           ? "<figure class=\"chart turn\"><figcaption><strong>One turn of the loop at {words}</strong>"
                           : "<figure class=\"chart turn\"><figcaption><strong>The whole job</strong>");
    markup_add(markup,
               " <span>in the order of its allocations</span></figcaption><div class=\"plot\" role=\"img\" "
               "aria-label=\"Live memory rises to %s, of which %s is never used again\">",
               text_size(top).text, text_size(highest->needless).text);
    figures_add_size_labels(axis, markup);
    add_line_labels(peak, markup);
    markup_add(markup, "<svg viewBox=\"0 0 100 100\" preserveAspectRatio=\"none\">");
    add_bands(peak, axis, markup);
    size_t index = (size_t)(highest - peak->profile.items);
    double middle = (across(peak, index) + across(peak, index + 1)) / 2;
    markup_add(markup, "</svg><span class=\"now\" style=\"left:%.2f%%;top:%.2f%%\"></span>", middle, down(axis, top));
    markup_add(markup, "<b class=\"summit\" style=\"left:%.2f%%;top:%.2f%%\">peak %s</b></div>",
               MIN(MAX(middle, 12), 88), down(axis, top), text_size(top).text);
    add_keys(highest, peak->savings.count > 0, markup);
    markup_add(markup, "</figure>\n");
}

static void add_saving(const struct diagnosis *diagnosis, const struct saving *saving, struct markup *markup) {
    markup_add(markup, "<details class=\"row saving\"><summary><span class=\"size\">−%s</span><span class=\"what\">",
               text_size(saving->peak_bytes).text);
    markup_add_sentence(markup, diagnosis_text(diagnosis, saving->held.advice));
    markup_add(markup, "</span></summary>");
    cards_add_path(diagnosis, &saving->held, markup);
    markup_add(markup, "</details>\n");
}

static void add_peak(const struct diagnosis *diagnosis, const struct peak *peak, struct markup *markup) {
    if (!peak) return;
    phrases_peak(diagnosis, peak, &markup->words);
    markup_add(markup, "<p>{words}");
    if (peak->at.count) phrases_place(diagnosis, chain_user_line(&peak->at), PLAIN, &markup->words);
    markup_add(markup, peak->at.count ? ", at <code>{words}</code>.</p>" : ".</p>");
    if (peak->profile.count > 1) add_profile(diagnosis, peak, markup);
    vec_each(const struct saving, saving, &peak->savings) add_saving(diagnosis, saving, markup);
    if (peak->remark) {
        markup_add(markup, "<p>");
        markup_add_sentence(markup, diagnosis_text(diagnosis, peak->remark));
        markup_add(markup, "</p>");
    }
    markup_add(markup, "<p class=\"caption\">By line</p>");
    tables_add_peak_lines(diagnosis, peak, markup);
    if (!peak->has_breakdown) return;
    phrases_peak_snapshot(peak, &markup->words);
    markup_add(markup, "<p class=\"caption\">By role and holder{words}</p>");
    tables_add_shares(diagnosis, &peak->breakdown, breakdown_total(&peak->breakdown), markup);
}

void peak_section_add(const struct diagnosis *diagnosis, struct markup *markup) {
    if (!diagnosis->peaks.count) return;
    markup_add(markup, "<section id=\"peak\"><h2>The peak</h2>\n");
    add_peak(diagnosis, peak_highest(diagnosis, false), markup);
    add_peak(diagnosis, peak_highest(diagnosis, true), markup);
    markup_add(markup, "</section>\n");
}
