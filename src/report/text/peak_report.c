#include "report/text/peak_report.h"

#include <sys/param.h>

#include "diagnose/peaks/peak_difference.h"
#include "report/phrases.h"
#include "report/text/breakdown_table.h"

enum { FEW_LINES = 4, MANY_LINES = 8 };

static void add_lines(const struct diagnosis *diagnosis, const struct peak *peak, size_t most, struct page *page) {
    for (size_t i = 0; i < MIN(peak->lines.count, most); i++) {
        const struct peak_line *line = &peak->lines.items[i];
        page_add(page, PLAIN, "  %9s %3.0f%%  ", text_size(line->bytes).text, 100 * line->bytes / peak->bytes);
        phrases_peak_line(diagnosis, line, page);
        page_end_line(page);
    }
}

static void add_saving(const struct diagnosis *diagnosis, const struct saving *saving, struct page *page) {
    page_add(page, GREEN, "saving");
    page_add(page, BOLD, ": %s off the peak", text_size(saving->peak_bytes).text);
    page_end_line(page);
    page_add(page, PLAIN, "  ");
    page_add_paragraph(page, diagnosis_text(diagnosis, saving->held.advice));
    for (const struct finding *holder = &saving->held; holder; holder = finding_next_holder(diagnosis, holder)) {
        text path = {0};
        finding_spell_path(diagnosis, holder, &path);
        page_add(page, DIM, holder == &saving->held ? "  held by " : "  and by ");
        page_add_paragraph(page, text_get(&path));
        vec_free(&path);
    }
    page_end_line(page);
}

static void add_roles(const struct diagnosis *diagnosis, const struct peak *peak, struct page *page) {
    page_add(page, PLAIN, "  by role and holder");
    phrases_peak_snapshot(peak, page);
    page_end_line(page);
    breakdown_table_print_shares(diagnosis, &peak->breakdown, breakdown_total(&peak->breakdown), page);
}

static void add_peak(const struct diagnosis *diagnosis, const struct peak *peak, struct page *page) {
    if (!peak) return;
    page_add(page, BOLD, "peak: ");
    phrases_peak(diagnosis, peak, page);
    if (peak->at.count) page_add(page, PLAIN, ", at ");
    if (peak->at.count) phrases_place(diagnosis, chain_user_line(&peak->at), CYAN, page);
    page_end_line(page);
    add_lines(diagnosis, peak, peak->has_breakdown ? MANY_LINES : FEW_LINES, page);
    if (peak->has_breakdown) add_roles(diagnosis, peak, page);
    page_end_line(page);
    vec_each(const struct saving, saving, &peak->savings) add_saving(diagnosis, saving, page);
    if (!peak->remark) return;
    page_add_paragraph(page, diagnosis_text(diagnosis, peak->remark));
    page_end_line(page);
}

void peak_report_print(const struct diagnosis *diagnosis, struct page *page) {
    add_peak(diagnosis, peak_highest(diagnosis, false), page);
    add_peak(diagnosis, peak_highest(diagnosis, true), page);
}

static void add_change(double before, double after, enum style style, int width, struct page *page) {
    char words[32];
    TEXT_SET(words, "%c%s", after < before ? '-' : '+', text_size(MAX(before, after) - MIN(before, after)).text);
    page_add(page, style, "%*s", width, words);
}

static void add_difference(const struct peak_difference *difference, struct page *page) {
    double before = difference->before->bytes;
    double after = difference->after->bytes;
    page_add(page, BOLD, "peak on %s: %s -> %s, ", space_type_name(difference->after->space), text_size(before).text,
             text_size(after).text);
    add_change(before, after, !difference->line_count ? PLAIN : after < before ? GREEN : RED, 0, page);
    page_end_line(page);
    for (size_t i = 0; i < MIN(difference->line_count, (size_t)MANY_LINES); i++) {
        const struct line_difference *line = &difference->lines[i];
        add_change(line->before, line->after, PLAIN, 11, page);
        page_add(page, PLAIN, "  ");
        phrases_peak_line(line->diagnosis, line->line, page);
        if (line->after <= 0) page_add(page, DIM, "  (in the earlier run)");
        page_end_line(page);
    }
    page_end_line(page);
}

void peak_report_print_differences(const struct diagnosis *before, const struct diagnosis *after, struct page *page) {
    struct peak_difference difference;
    if (peak_difference_find(before, after, false, &difference)) add_difference(&difference, page);
    if (peak_difference_find(before, after, true, &difference)) add_difference(&difference, page);
}
