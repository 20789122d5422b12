#include "report/html/html.h"

#include <sys/param.h>
#include <time.h>

#include "report/html/cards.h"
#include "report/html/figures.h"
#include "report/html/peak_section.h"
#include "report/html/tables.h"
#include "report/phrases.h"
#include "report/process_names.h"
#include "style_sheet.h"

enum { MOST_CARDS = 40, MOST_NOTES = 100 };

static void add_head(const struct diagnosis *diagnosis, struct markup *markup) {
    phrases_after_verdict(diagnosis, &markup->words);
    markup_add(
        markup,
        "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'; img-src "
        "data:\">\n"
        "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\"><link rel=\"icon\" href=\"data:,\">\n"
        "<title>Stanch: %s{words}</title>\n",
        verdict_name(diagnosis->verdict));
    text_add(markup->out, "<style>%s</style></head>\n", STYLE_SHEET);
}

static void add_contents(const struct diagnosis *diagnosis, size_t cards, struct markup *markup) {
    if (cards) markup_add(markup, "<nav aria-label=\"Findings\"><ol>");
    for (size_t i = 0; i < cards; i++) {
        const struct finding *finding = &diagnosis->findings.items[i];
        const struct hop *holder = finding->round_length ? NULL : finding_holder(finding);
        markup_add(markup, "<li><a href=\"#finding-%zu\">%s</a>", i + 1, kind_name(finding->kind));
        if (finding_has_rate(finding)) phrases_rate(finding, &markup->words);
        if (finding_has_rate(finding)) markup_add(markup, ", {words}");
        if (holder) markup_add(markup, ", held by <code>%s</code>", diagnosis_text(diagnosis, holder->via));
        if (finding->line_count) phrases_place(diagnosis, finding_user_line(finding), PLAIN, &markup->words);
        if (finding->line_count)
            markup_add(markup, ", from <code>%s</code>", text_after_last(text_get(&markup->words.text), '/'));
        vec_free(&markup->words.text);
        markup_add(markup, finding->contained ? " (contained)</li>" : "</li>");
    }
    if (cards) markup_add(markup, "</ol></nav>");
    if (cards < diagnosis->findings.count)
        markup_add(markup, "<p>The text and JSON reports have %zu more.</p>", diagnosis->findings.count - cards);
}

static void add_notes(const struct diagnosis *diagnosis, bool leading, struct markup *markup) {
    size_t count = 0;
    vec_each(const struct note, note, &diagnosis->notes) {
        bool leads = note->inconclusive || note->code == NOTE_OUT_OF_MEMORY || note->code == NOTE_STOPPED_AT;
        if (leads != leading || count++ >= MOST_NOTES) continue;
        if (count == 1 && !leading) markup_add(markup, "<section id=\"notes\"><h2>Notes</h2>");
        text words = {0};
        process_names_spell_note(diagnosis, note, &words);
        markup_add(markup, "<p class=\"remark %s\"><b>%s</b> ", leading ? "doubt" : "fact", note_code_name(note->code));
        markup_add_sentence(markup, text_get(&words));
        markup_add(markup, "</p>");
        vec_free(&words);
        if (note_has_memory(note)) cards_add_growth(diagnosis, &note->growth, markup);
    }
    if (count > MOST_NOTES) markup_add(markup, "<p>The text and JSON reports have %zu more.</p>", count - MOST_NOTES);
    if (count && !leading) markup_add(markup, "</section>\n");
}

/* What stands in the way of a clean verdict, or ended the job, is part of the verdict. */
static void add_verdict(const struct diagnosis *diagnosis, size_t cards, struct markup *markup) {
    char date[40] = "";
    struct tm parts;
    time_t started = diagnosis->started > 0 && diagnosis->started < 1e11 ? (time_t)diagnosis->started : 0;
    if (started && gmtime_r(&started, &parts)) strftime(date, sizeof(date), " · %Y-%m-%d %H:%M UTC", &parts);
    phrases_after_verdict(diagnosis, &markup->words);
    markup_add(markup, "<header class=\"%s\"><p class=\"aside\">Stanch %s%s</p><h1><b>%s</b>{words}</h1>",
               verdict_name(diagnosis->verdict), STANCH_VERSION, date, verdict_name(diagnosis->verdict));
    add_contents(diagnosis, cards, markup);
    add_notes(diagnosis, true, markup);
    markup_add(markup, "</header>\n");
}

void html_report(const struct diagnosis *diagnosis, const struct retainers *retainers, text *out) {
    struct markup markup = {.out = out};
    size_t cards = MIN(diagnosis->findings.count, (size_t)MOST_CARDS);
    add_head(diagnosis, &markup);
    markup_add(&markup, "<body>");
    add_verdict(diagnosis, cards, &markup);
    markup_add(&markup, "<main>");
    if (!cards) peak_section_add(diagnosis, &markup);
    figures_add(diagnosis, &markup);
    if (cards) markup_add(&markup, "<section id=\"findings\"><h2>Findings</h2>\n");
    for (size_t number = 1; number <= cards; number++) cards_add(diagnosis, number, &markup);
    if (cards) markup_add(&markup, "</section>\n");
    tables_add_breakdowns(diagnosis, &markup);
    if (cards) peak_section_add(diagnosis, &markup);
    figures_add_books(diagnosis, &markup);
    add_notes(diagnosis, false, &markup);
    tables_add_retainers(diagnosis, retainers, &markup);
    tables_add_ranks(diagnosis, cards, &markup);
    markup_add(&markup, "</main></body></html>\n");
}
