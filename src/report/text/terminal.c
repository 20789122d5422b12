#include "report/text/terminal.h"

#include "report/phrases.h"
#include "report/process_names.h"
#include "report/sources.h"
#include "report/text/breakdown_table.h"
#include "report/text/peak_report.h"
#include "report/text/text_chart.h"

enum { MARK_COLUMN = 56, MOST_CALLERS = 3, MOST_BREAKDOWNS = 2 };

static void add_source(const struct diagnosis *diagnosis, struct source_line line, struct page *page) {
    struct excerpt excerpt;
    sources_read(diagnosis, line, 0, &excerpt);
    if (excerpt.problem) page_add(page, DIM, "      (the source file %s)", excerpt.problem);
    if (excerpt.lines[0].count) page_add(page, PLAIN, "      %s", text_get(excerpt.lines));
    if (page->column) page_end_line(page);
    sources_free(&excerpt);
}

static void add_frame(const struct diagnosis *diagnosis, const char *lead, struct source_line line, enum style style,
                      struct page *page) {
    page_add(page, style == DIM ? DIM : PLAIN, "%s ", lead);
    phrases_place(diagnosis, line, style, page);
    page_add(page, style == DIM ? DIM : PLAIN, " in %s", diagnosis_text(diagnosis, line.function));
    page_end_line(page);
}

/* The user's own line comes first, then where it led in a library, then a few of the user's callers. */
static void add_allocation(const struct diagnosis *diagnosis, const struct finding *finding, struct page *page) {
    bool scope = finding->kind == KIND_OPEN_SCOPE;
    if (!finding->line_count) {
        page_add(page, PLAIN, "  %s at no known line: " WHY_NO_LINE, scope ? "begun" : "allocated");
        page_end_line(page);
        return;
    }
    struct source_line own = finding_user_line(finding);
    add_frame(diagnosis, scope ? "  begun at" : "  allocated at", own, CYAN, page);
    add_source(diagnosis, own, page);
    if (own.user && !finding->allocated_at[0].user && !finding->step.native)
        add_frame(diagnosis, "    inside", finding->allocated_at[0], DIM, page);
    size_t users = 0;
    for (const struct source_line *line = finding->allocated_at; line < finding->allocated_at + finding->line_count;
         line++) {
        users += line->user;
        if (line->user && users > 1 && users <= MOST_CALLERS + 1)
            add_frame(diagnosis, "    called from", *line, DIM, page);
    }
}

static void add_headline(const struct diagnosis *diagnosis, const struct finding *finding, struct page *page) {
    page_add(page, RED, "leak[%s]", kind_name(finding->kind));
    page_add(page, BOLD, ": ");
    phrases_amount(diagnosis, finding, page);
    if (!finding->proved) page_add(page, YELLOW, " (not proved)");
    page_end_line(page);
    text where = {0};
    process_names_spell(diagnosis, &finding->processes, &where);
    if (where.count) page_add(page, PLAIN, "  ");
    if (where.count) page_add_paragraph(page, text_get(&where));
    vec_free(&where);
}

static void add_object(const struct diagnosis *diagnosis, const struct hop *hop, const char *margin, bool with_maker,
                       struct page *page) {
    page_add(page, DIM, "  %s", margin);
    page_add(page, hop->traits & GROWS ? BOLD : PLAIN, "%s", diagnosis_text(diagnosis, hop->object));
    with_maker &= hop->made_at.file != 0;
    if (with_maker || (hop->traits & (GROWS | IS_NATIVE))) page_tab(page, MARK_COLUMN);
    if (hop->traits & GROWS) page_add(page, YELLOW, "◀ %s", phrases_growth(hop));
    if ((hop->traits & (GROWS | IS_NATIVE)) == IS_NATIVE) page_add(page, DIM, with_maker ? "C++, " : "C++");
    if (with_maker) {
        page_add(page, DIM, "made at ");
        phrases_place(diagnosis, hop->made_at, DIM, page);
    }
    page_end_line(page);
}

static void add_via(const struct diagnosis *diagnosis, const struct hop *hop, const char *margin, struct page *page) {
    page_add(page, DIM, "  %s", margin);
    page_add(page, CYAN, "%s%s", phrases_via_lead(hop), diagnosis_text(diagnosis, hop->via));
    if (hop->traits & (CLOSES_CYCLE | VIA_UNSEEN)) page_tab(page, MARK_COLUMN);
    if (hop->traits & CLOSES_CYCLE)
        page_add(page, YELLOW, "◀ closes the cycle%s", hop->traits & VIA_UNSEEN ? "; " : "");
    if (hop->traits & VIA_UNSEEN) page_add(page, DIM, "hidden from gc");
    page_end_line(page);
}

static void add_line(struct page *page, const char *line) {
    page_add(page, PLAIN, "%s", line);
    page_end_line(page);
}

static void add_round(const struct diagnosis *diagnosis, const struct finding *finding, struct page *page) {
    for (size_t i = 0; i < finding->round_length; i++) {
        add_object(diagnosis, &finding->path[i], i == 0 ? "┌─▶ " : "│   ", true, page);
        add_via(diagnosis, &finding->path[i], i + 1 == finding->round_length ? "└──── " : "│     ", page);
    }
}

static void add_path(const struct diagnosis *diagnosis, const struct finding *finding, bool is_first,
                     struct page *page) {
    page_add(page, PLAIN, "  ");
    phrases_holding(finding, is_first, page);
    page_end_line(page);
    if (finding->round_length) {
        add_round(diagnosis, finding, page);
        if (finding->hop_count == finding->round_length + 1) return;
        page_end_line(page);
        add_line(page, "  which keeps");
    }
    for (size_t i = finding->round_length; i < finding->hop_count; i++) {
        add_object(diagnosis, &finding->path[i], "  ", finding_is_ownerless(finding) && i == 0, page);
        if (finding->path[i].via) add_via(diagnosis, &finding->path[i], "    ", page);
    }
}

static void add_storing(const struct diagnosis *diagnosis, const struct finding *finding, const struct finding *holder,
                        struct page *page) {
    if (!phrases_stores_elsewhere(finding, holder)) return;
    struct source_line line = stack_user_line(holder->stored_at, holder->stored_count);
    add_frame(diagnosis, holder == finding ? "  stored at" : "  stored there at", line, CYAN, page);
    add_source(diagnosis, line, page);
}

static void add_other_holders(const struct diagnosis *diagnosis, const struct finding *finding, struct page *page) {
    for (const struct finding *holder = finding; (holder = finding_next_holder(diagnosis, holder));) {
        add_path(diagnosis, holder, false, page);
        add_storing(diagnosis, finding, holder, page);
        page_end_line(page);
    }
}

static void add_labelled(struct page *page, const char *indent, enum style style, const char *label,
                         const char *words) {
    page_add(page, style, "%s%s:", indent, label);
    page_add(page, PLAIN, " ");
    page_add_paragraph(page, words);
}

static void add_remark(void *page, enum style style, const char *label, const char *words) {
    add_labelled(page, "  ", style, label, words);
}

static void add_exception(const struct diagnosis *diagnosis, const char *lead, struct exception exception,
                          struct page *page) {
    if (!exception.type) return;
    if (exception.thrown_at.file) {
        page_add(page, PLAIN, "  %s, ", lead);
        add_frame(diagnosis, "at", exception.thrown_at, CYAN, page);
        add_source(diagnosis, exception.thrown_at, page);
    } else {
        page_add(page, PLAIN, "  %s", lead);
        page_end_line(page);
    }
    add_labelled(page, "    ", YELLOW, diagnosis_text(diagnosis, exception.type),
                 diagnosis_text(diagnosis, exception.message));
    page_end_line(page);
}

static void add_scope(const struct diagnosis *diagnosis, const struct finding *finding, struct page *page) {
    const struct open_scope *scope = &finding->scope;
    if (scope->label) {
        page_add(page, PLAIN, "  ");
        phrases_open_part(diagnosis, finding, page);
        page_end_line(page);
        page_end_line(page);
    }
    add_exception(diagnosis, "first exception inside it", scope->first, page);
    add_exception(diagnosis, "exception that skipped its end", scope->skipping, page);
}

static bool repeats_a_path(const struct diagnosis *diagnosis, const struct finding *finding) {
    vec_each(const struct finding, other, &diagnosis->findings) {
        if (finding->kind == KIND_FORK_HAZARD && other->kind == KIND_COLLECTABLE_CYCLE &&
            other->site_key == finding->site_key)
            return true;
    }
    return false;
}

void terminal_finding(const struct diagnosis *diagnosis, const struct finding *finding, struct page *page) {
    add_headline(diagnosis, finding, page);
    page_end_line(page);
    add_allocation(diagnosis, finding, page);
    add_storing(diagnosis, finding, finding, page);
    page_end_line(page);
    /* A hazard's cycle has a finding of its own, unless it is too small for one. */
    if (finding->hop_count && !repeats_a_path(diagnosis, finding)) {
        add_path(diagnosis, finding, true, page);
        page_end_line(page);
        add_other_holders(diagnosis, finding, page);
    }
    add_scope(diagnosis, finding, page);
    if (finding->native_line_count && !finding->step.native) add_line(page, "  made by this native stack");
    for (size_t i = 0; i < finding->native_line_count && !finding->step.native; i++) {
        page_add(page, PLAIN, "    %s", diagnosis_text(diagnosis, finding->native_stack[i]));
        page_end_line(page);
        if (i + 1 == finding->native_line_count) page_end_line(page);
    }
    phrases_remarks(diagnosis, finding, add_remark, page);
    page_end_line(page);
}

static void add_verdict(const struct diagnosis *diagnosis, struct page *page) {
    static const enum style styles[] = {[VERDICT_CLEAN] = GREEN, [VERDICT_LEAK] = RED, [VERDICT_INCONCLUSIVE] = YELLOW};
    page_add(page, PLAIN, "stanch: ");
    page_add(page, styles[diagnosis->verdict], "%s", verdict_name(diagnosis->verdict));
    phrases_after_verdict(diagnosis, page);
    if (diagnosis->findings.count)
        page_add(page, DIM, "; see `stanch explain %s`", kind_name(diagnosis->findings.items[0].kind));
    page_end_line(page);
}

static void add_note(const struct diagnosis *diagnosis, const struct note *note, struct page *page) {
    text words = {0};
    process_names_spell_note(diagnosis, note, &words);
    add_labelled(page, "", note->inconclusive ? YELLOW : BOLD, "note", text_get(&words));
    vec_free(&words);
    if (note->growth.rate > 0) {
        page_add(page, PLAIN, "      %s on %s over ", text_size(note->growth.bytes).text,
                 space_name(note->growth.space).text);
        phrases_steps(diagnosis, note->growth.step, page);
        page_end_line(page);
    }
    for (const struct finding *holder = &note->growth; holder && holder->hop_count;
         holder = finding_next_holder(diagnosis, holder)) {
        finding_spell_path(diagnosis, holder, &words);
        page_add(page, PLAIN, holder == &note->growth ? "      held by " : "      and by ");
        page_add_paragraph(page, text_get(&words));
        vec_free(&words);
    }
}

void terminal_report(const struct diagnosis *diagnosis, struct page *page) {
    vec_each(const struct finding, finding, &diagnosis->findings) terminal_finding(diagnosis, finding, page);
    text_chart_print(diagnosis, page);
    breakdown_table_print(diagnosis, MOST_BREAKDOWNS, page);
    if (!diagnosis->step.calls) peak_report_print(diagnosis, page);
    breakdown_table_print_books(diagnosis, page);
    vec_each(const struct note, note, &diagnosis->notes) add_note(diagnosis, note, page);
    add_verdict(diagnosis, page);
}

static void add_answer_heading(const struct diagnosis *diagnosis, const struct answer *answer, struct page *page) {
    size_t count = answer->direct + answer->left_out;
    if (answer->is_freed) {
        page_add(page, BOLD, "%s has been freed.", diagnosis_text(diagnosis, answer->subject));
    } else if (!answer->subject) {
        page_add(page, BOLD, "%s is live, and these retain the most of it", text_size(answer->live).text);
    } else if (count) {
        page_add(page, BOLD, "%s has %zu holder%s", diagnosis_text(diagnosis, answer->subject), count,
                 count == 1 ? "" : "s");
    } else {
        page_add(page, BOLD, "%s has no holder%s", diagnosis_text(diagnosis, answer->subject),
                 answer->remark ? " that was found" : " but the call that asks");
    }
    page_end_line(page);
}

static void add_retainer_heading(const struct diagnosis *diagnosis, const struct finding *holder, struct page *page) {
    page_add(page, BOLD, "%s on %s", text_size(holder->bytes).text, space_name(holder->space).text);
    if (holder->buffers > 1) page_add(page, PLAIN, ", in %lu like this", holder->buffers);
    if (holder->remark_count) page_add(page, PLAIN, ": %s", diagnosis_text(diagnosis, holder->remarks[0]));
    page_end_line(page);
}

/* A hint is given once, however many holders it fits. */
void terminal_answer(const struct diagnosis *diagnosis, const struct answer *answer, struct page *page) {
    struct map hinted = {0};
    add_answer_heading(diagnosis, answer, page);
    vec_each(const struct finding, holder, &answer->holders) {
        page_end_line(page);
        if (holder == answer->holders.items + answer->direct) {
            page_add_paragraph(page, diagnosis_text(diagnosis, answer->of_tensors));
            page_end_line(page);
        }
        if (!answer->subject) add_retainer_heading(diagnosis, holder, page);
        add_path(diagnosis, holder, true, page);
        if (holder->advice && !(*map_slot(&hinted, holder->advice))++)
            add_labelled(page, "  ", GREEN, "help", diagnosis_text(diagnosis, holder->advice));
    }
    if (answer->left_out || answer->remark || answer->baseline > 0) page_end_line(page);
    if (answer->baseline > 0) {
        page_add(page, BOLD, "%s ", text_size(answer->baseline).text);
        add_line(page, BASELINE);
    }
    if (answer->left_out) {
        page_add(page, PLAIN, "and %zu more", answer->left_out);
        page_end_line(page);
    }
    if (answer->remark) add_labelled(page, "", BOLD, "note", diagnosis_text(diagnosis, answer->remark));
    map_free(&hinted);
}
