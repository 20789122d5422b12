#include "report/html/cards.h"

#include "report/phrases.h"
#include "report/process_names.h"
#include "report/sources.h"

enum { OPEN_CARDS = 3 };

static void add_source(const struct diagnosis *diagnosis, struct source_line line, uint32_t context,
                       struct markup *markup) {
    struct excerpt excerpt;
    sources_read(diagnosis, line, context, &excerpt);
    if (excerpt.problem) markup_add(markup, "<p class=\"aside\">The source file %s.</p>", excerpt.problem);
    if (excerpt.count) markup_add(markup, "<div class=\"source\">");
    for (size_t i = 0; i < excerpt.count; i++) {
        markup_add(markup, "<div class=\"%s\"><i>%zu</i><code>%s</code></div>",
                   context && excerpt.first + i == line.line ? "here" : "near", excerpt.first + i,
                   text_get(&excerpt.lines[i]));
    }
    if (excerpt.count) markup_add(markup, "</div>");
    sources_free(&excerpt);
}

static void add_frame(const struct diagnosis *diagnosis, struct source_line line, struct markup *markup) {
    phrases_place(diagnosis, line, PLAIN, &markup->words);
    markup_add(markup, "<code>{words}</code> in <code>%s</code>", diagnosis_text(diagnosis, line.function));
}

static void add_stack(const struct diagnosis *diagnosis, const struct finding *finding, struct markup *markup) {
    if (finding->line_count > 1) {
        markup_add(markup, "<details class=\"stack\"><summary>Whole stack, %zu frames</summary><ol>",
                   finding->line_count);
        for (size_t i = 0; i < finding->line_count; i++) {
            markup_add(markup, "<li class=\"%s\">", finding->allocated_at[i].user ? "own" : "aside");
            add_frame(diagnosis, finding->allocated_at[i], markup);
            markup_add(markup, "</li>");
        }
        markup_add(markup, "</ol></details>");
    }
}

static void add_native_stack(const struct diagnosis *diagnosis, const struct finding *finding, struct markup *markup) {
    if (!finding->native_line_count || finding->step.native) return;
    markup_add(markup, "<h4>Made by this native stack</h4><ol class=\"stack\">");
    for (size_t i = 0; i < finding->native_line_count; i++)
        markup_add(markup, "<li><code>%s</code></li>", diagnosis_text(diagnosis, finding->native_stack[i]));
    markup_add(markup, "</ol>");
}

static void add_allocation(const struct diagnosis *diagnosis, const struct finding *finding, struct markup *markup) {
    markup_add(markup, "<h4>%s</h4><p>", finding->kind == KIND_OPEN_SCOPE ? "Begun at" : "Allocated at");
    if (finding->line_count) add_frame(diagnosis, finding_user_line(finding), markup);
    markup_add(markup, "%s</p>", finding->line_count ? "" : "No known line: " WHY_NO_LINE ".");
    if (finding->line_count) add_source(diagnosis, finding_user_line(finding), SOURCE_CONTEXT, markup);
    add_stack(diagnosis, finding, markup);
    for (const struct finding *holder = finding; holder; holder = finding_next_holder(diagnosis, holder)) {
        if (!phrases_stores_elsewhere(finding, holder)) continue;
        struct source_line line = stack_user_line(holder->stored_at, holder->stored_count);
        markup_add(markup, "<h4>Stored in <code>%s</code> at</h4><p>",
                   diagnosis_text(diagnosis, finding_holder_name(holder)));
        add_frame(diagnosis, line, markup);
        markup_add(markup, "</p>");
        add_source(diagnosis, line, SOURCE_CONTEXT, markup);
    }
}

static void add_object(const struct diagnosis *diagnosis, const struct hop *hop, bool with_maker,
                       struct markup *markup) {
    bool native = hop->traits & IS_NATIVE;
    if (hop_is_fold(hop)) {
        markup_add(markup, "<p class=\"aside\">%s</p>", diagnosis_text(diagnosis, hop->object));
        return;
    }
    markup_add(markup, "<div class=\"object %s%s\"><span class=\"side\">%s</span><code>%s</code>",
               native ? "native" : "python", hop->traits & GROWS ? " grows" : "",
               !native                  ? "Python"
               : diagnosis->step.native ? "native"
                                        : "C++",
               diagnosis_text(diagnosis, hop->object));
    if (hop->traits & GROWS) markup_add(markup, "<span class=\"mark\">%s</span>", phrases_growth(hop));
    if (with_maker && hop->made_at.file) {
        phrases_place(diagnosis, hop->made_at, PLAIN, &markup->words);
        markup_add(markup, "<p class=\"aside\">made at <code>{words}</code></p>");
        if (hop->made_at.user) add_source(diagnosis, hop->made_at, 0, markup);
    }
    markup_add(markup, "</div>");
}

static void add_via(const struct diagnosis *diagnosis, const struct hop *hop, struct markup *markup) {
    markup_add(markup, "<div class=\"via%s%s\"><code>%s%s</code>", hop->traits & CLOSES_CYCLE ? " closes" : "",
               hop->traits & VIA_UNSEEN ? " unseen" : "", phrases_via_lead(hop), diagnosis_text(diagnosis, hop->via));
    if (hop->traits & CLOSES_CYCLE) markup_add(markup, "<span class=\"mark\">closes the cycle</span>");
    if (hop->traits & VIA_UNSEEN) markup_add(markup, "<span class=\"aside\">hidden from gc</span>");
    markup_add(markup, "</div>");
}

static void add_hops(const struct diagnosis *diagnosis, const struct finding *finding, size_t first, size_t end,
                     struct markup *markup) {
    bool round = end == finding->round_length;
    markup_add(markup, "<ol class=\"path%s%s\">", round ? " round" : "",
               round && finding->path[end - 1].traits & CLOSES_CYCLE ? " closed" : "");
    for (size_t i = first; i < end; i++) {
        markup_add(markup, "<li>");
        add_object(diagnosis, &finding->path[i], round || (finding_is_ownerless(finding) && i == 0), markup);
        if (finding->path[i].via) add_via(diagnosis, &finding->path[i], markup);
        markup_add(markup, "</li>");
    }
    markup_add(markup, "</ol>");
}

static void add_path(const struct diagnosis *diagnosis, const struct finding *finding, bool is_first,
                     struct markup *markup) {
    phrases_holding(finding, is_first, &markup->words);
    markup_add(markup, "<h4>{words}</h4>");
    if (finding->round_length) add_hops(diagnosis, finding, 0, finding->round_length, markup);
    if (finding->round_length && finding->hop_count <= finding->round_length + 1) return;
    if (finding->round_length) markup_add(markup, "<h4>which keeps</h4>");
    add_hops(diagnosis, finding, finding->round_length, finding->hop_count, markup);
}

void cards_add_path(const struct diagnosis *diagnosis, const struct finding *finding, struct markup *markup) {
    for (const struct finding *holder = finding; holder; holder = finding_next_holder(diagnosis, holder))
        add_path(diagnosis, holder, holder == finding, markup);
}

static void add_exception(const struct diagnosis *diagnosis, const char *heading, struct exception exception,
                          struct markup *markup) {
    if (!exception.type) return;
    markup_add(markup, "<h4>%s</h4><p class=\"thrown\"><code><b>%s</b>: %s</code></p>", heading,
               diagnosis_text(diagnosis, exception.type), diagnosis_text(diagnosis, exception.message));
    if (!exception.thrown_at.file) return;
    markup_add(markup, "<p>");
    add_frame(diagnosis, exception.thrown_at, markup);
    markup_add(markup, "</p>");
    add_source(diagnosis, exception.thrown_at, 1, markup);
}

static void add_scope(const struct diagnosis *diagnosis, const struct finding *finding, struct markup *markup) {
    if (finding->scope.label) {
        phrases_open_part(diagnosis, finding, &markup->words);
        markup_add(markup, "<h4>Left open</h4><p class=\"sentence\">{words}.</p>");
    }
    add_exception(diagnosis, "First exception inside it", finding->scope.first, markup);
    add_exception(diagnosis, "Exception that skipped its end", finding->scope.skipping, markup);
}

static void add_remark(void *markup, enum style style, const char *label, const char *words) {
    markup_add(markup, "<p class=\"remark %s\"><b>%s</b> ",
               style == GREEN    ? "good"
               : style == YELLOW ? "doubt"
                                 : "fact",
               label);
    markup_add_sentence(markup, words);
    markup_add(markup, "</p>");
}

void cards_add(const struct diagnosis *diagnosis, size_t number, struct markup *markup) {
    const struct finding *finding = &diagnosis->findings.items[number - 1];
    phrases_amount(diagnosis, finding, &markup->words);
    markup_add(markup,
               "<details class=\"card\" id=\"finding-%zu\"%s><summary><h3><span class=\"kind\">%zu. %s</span> {words}",
               number, number <= OPEN_CARDS ? " open" : "", number, kind_name(finding->kind));
    markup_add(markup, finding->proved ? "</h3></summary>" : " <span class=\"doubt\">not proved</span></h3></summary>");
    process_names_spell(diagnosis, &finding->processes, &markup->words.text);
    if (markup->words.text.count) markup_add(markup, "<p class=\"sentence\">{words}.</p>");
    markup_add(markup, "<div class=\"halves\"><div>");
    add_allocation(diagnosis, finding, markup);
    markup_add(markup, "</div><div class=\"holder\">");
    if (finding->hop_count) cards_add_path(diagnosis, finding, markup);
    add_native_stack(diagnosis, finding, markup);
    add_scope(diagnosis, finding, markup);
    markup_add(markup, "</div><div><h4>What to do</h4>");
    phrases_remarks(diagnosis, finding, add_remark, markup);
    page_add(&markup->words, PLAIN, "%08x", finding->fingerprint);
    markup_add(markup,
               "<p class=\"aside\">Fingerprint <code>{words}</code>. For more, run <code>stanch explain "
               "%s</code>.</p></div></div></details>\n",
               kind_name(finding->kind));
}

void cards_add_growth(const struct diagnosis *diagnosis, const struct finding *growth, struct markup *markup) {
    if (growth->rate > 0) phrases_amount(diagnosis, growth, &markup->words);
    if (growth->rate <= 0)
        page_add(&markup->words, PLAIN, "%s on %s", text_size(growth->bytes).text, space_name(growth->space).text);
    markup_add(markup, "<details class=\"card\"><summary><h3>{words}</h3></summary><div class=\"halves\"><div>");
    add_allocation(diagnosis, growth, markup);
    markup_add(markup, "</div><div class=\"holder\">");
    if (growth->hop_count) cards_add_path(diagnosis, growth, markup);
    markup_add(markup, "</div></div></details>\n");
}
