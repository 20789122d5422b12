#include "report/phrases.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "diagnose/advice/known_leaks.h"
#include "record/facts.h"
#include "report/sources.h"
#include "trend/thresholds.h"

void phrases_place(const struct diagnosis *diagnosis, struct source_line line, enum style style, struct page *page) {
    page_add(page, style, line.line ? "%s%s%u" : "%s", sources_short_path(diagnosis_text(diagnosis, line.file)),
             source_before_number(diagnosis, line), line.line);
}

/* "the fold loop", from `for fold in`. A name such as `i` or `_` says nothing. */
static void add_loop(const struct diagnosis *diagnosis, struct source_line loop, struct page *page) {
    struct excerpt excerpt;
    char name[24] = "";
    char after = 0;
    sources_read(diagnosis, loop, 0, &excerpt);
    const char *line = text_get(excerpt.lines);
    bool is_named = text_starts_with(line, "for ") && sscanf(line, "for %23[a-zA-Z0-9_]%c", name, &after) == 2 &&
                    (after == ' ' || after == ',') && strlen(name) > 2;
    page_add(page, PLAIN, "the %s%sloop at %s", is_named ? name : "", is_named ? " " : "",
             source_brief_path(diagnosis, loop));
    if (loop.line) page_add(page, PLAIN, "%s%u", source_before_number(diagnosis, loop), loop.line);
    sources_free(&excerpt);
}

/* What follows "turn", "request" or "call". */
static void add_whose(const struct diagnosis *diagnosis, struct step step, struct page *page) {
    if (step.source != CLOCK_LOOP || step.native) return;
    page_add(page, PLAIN, step.dispatch == CALLS_REQUESTS ? " to " : " of ");
    if (step.dispatch) page_add(page, PLAIN, "%s", diagnosis_text(diagnosis, step.loop.function));
    if (!step.dispatch) add_loop(diagnosis, step.loop, page);
}

void phrases_steps(const struct diagnosis *diagnosis, struct step step, struct page *page) {
    const char *plural = step.count == 1 ? "" : "s";
    if (step.source == CLOCK_LOOP && !step.native) {
        page_add(page, PLAIN, "%lu %s%s", step.count, step_unit_name(step), plural);
        add_whose(diagnosis, step, page);
    } else if (step.source == CLOCK_LOOP) {
        const char *file = text_after_last(diagnosis_text(diagnosis, step.loop.file), '/');
        page_add(page, PLAIN, "%lu allocation%s under %s", step.count, plural, file);
        if (step.loop.line) page_add(page, PLAIN, ":%u", step.loop.line);
    } else if (step.source == CLOCK_SECONDS) {
        page_add(page, PLAIN, "%lu second%s", step.count, plural);
    } else if (step.calls) {
        page_add(page, PLAIN, "%lu repeat%s", step.count, plural);
    } else if (step.source == CLOCK_EXPLICIT) {
        page_add(page, PLAIN, "%lu call%s of %s", step.count, plural, step.native ? "stanch_step()" : "stanch.step()");
    } else {
        page_add(page, PLAIN, "%lu optimizer step%s", step.count, plural);
    }
}

/* "1 descriptor", "5 descriptors and 3 threads". */
static void add_handles(const struct finding *finding, struct page *page) {
    const char *separator = "";
    for (uint8_t resource = RESOURCE_DESCRIPTORS; resource_is_counted(resource); resource++) {
        char count[24];
        double rate = finding->pile_rates[resource];
        if (rate <= 0) continue;
        TEXT_SET(count, rate < 10 ? "%.2g" : "%.0f", rate);
        const char *name = resource_name(resource);
        int cut = !text_equal(count, "1") ? 0 : resource == RESOURCE_PROCESSES ? 2 : 1;
        page_add(page, BOLD, "%s%s %.*s", separator, count, (int)strlen(name) - cut, name);
        separator = " and ";
    }
}

static bool leads_with_counts(const struct finding *finding) {
    return finding_handle_rate(finding) > 0 && finding->rate < DEFAULT_MIN_RATE;
}

void phrases_rate(const struct finding *finding, struct page *page) {
    if (leads_with_counts(finding)) add_handles(finding, page);
    page_add(page, BOLD, "%s per %s", leads_with_counts(finding) ? "" : text_size(finding->rate).text,
             step_unit_name(finding->step));
}

void phrases_amount(const struct diagnosis *diagnosis, const struct finding *finding, struct page *page) {
    if (finding->kind == KIND_FORK_HAZARD) {
        page_add(page, BOLD, "%lu dead buffer%s on %s, %s,", finding->buffers, finding->buffers == 1 ? "" : "s",
                 space_name(finding->space).text, text_size(finding->bytes).text);
        if (finding->children)
            page_add(page, PLAIN, " freed in %u forked child%s", finding->children,
                     finding->children == 1 ? "" : "ren");
        if (!finding->children) page_add(page, PLAIN, " inherited by a forked child");
        return;
    }
    if (finding->kind == KIND_OPEN_SCOPE) {
        page_add(page, BOLD, "%s never ended", diagnosis_text(diagnosis, finding->scope.name));
        if (finding->scope.count > 1) page_add(page, PLAIN, ", %lu times", finding->scope.count);
        if (!finding_has_rate(finding)) return;
        page_add(page, BOLD, ": ");
    }
    struct step step = finding->step;
    phrases_rate(finding, page);
    add_whose(diagnosis, step, page);
    if (leads_with_counts(finding)) {
        page_add(page, PLAIN, ", over ");
    } else {
        page_add(page, BOLD, finding->pile_rates[RESOURCE_SHARED_FILES] > 0 ? " in shared memory" : " on %s",
                 space_name(finding->space).text);
        page_add(page, PLAIN, finding->kind == KIND_COLLECTABLE_CYCLE ? ", up to %s waiting at once in " : ", %s over ",
                 text_size(finding->bytes).text);
    }
    if (step.source == CLOCK_LOOP && !step.native) {
        page_add(page, PLAIN, "%lu %ss", step.count, step_unit_name(step));
    } else {
        phrases_steps(diagnosis, step, page);
    }
}

void phrases_after_verdict(const struct diagnosis *diagnosis, struct page *page) {
    size_t count = diagnosis->findings.count;
    if (count) {
        page_add(page, PLAIN, ", %zu finding%s", count, count == 1 ? "" : "s");
    } else if (diagnosis->verdict == VERDICT_CLEAN) {
        page_add(page, PLAIN, ", no %sleak", diagnosis->suppressed ? "other " : "");
    }
    if (diagnosis->step.count) {
        page_add(page, PLAIN, diagnosis->verdict == VERDICT_INCONCLUSIVE ? " after " : " in ");
        phrases_steps(diagnosis, diagnosis->step, page);
    }
    if (diagnosis->suppressed) page_add(page, PLAIN, " (%zu suppressed)", diagnosis->suppressed);
}

void phrases_open_part(const struct diagnosis *diagnosis, const struct finding *finding, struct page *page) {
    page_add(page, PLAIN, "its %s on %s was left open", diagnosis_text(diagnosis, finding->scope.label),
             space_name(finding->space).text);
    if (finding->scope.count > 1) page_add(page, PLAIN, ", as were %lu more", finding->scope.count - 1);
}

static void add_device(const struct diagnosis *diagnosis, const struct process *process, uint8_t space,
                       struct page *page) {
    const char *role = diagnosis_text(diagnosis, process->role);
    page_add(page, BOLD, "%s", space_name(space).text);
    if (process->rank >= 0) page_add(page, BOLD, ", rank %ld", process->rank);
    if (!text_equal(role, ROLE_MAIN)) page_add(page, BOLD, ", %s", role);
    if (diagnosis->processes.count > 1) page_add(page, PLAIN, " (pid %ld)", process->pid);
}

void phrases_chart_title(const struct diagnosis *diagnosis, const struct chart *chart, struct page *page) {
    add_device(diagnosis, &diagnosis->processes.items[chart->process], chart->space, page);
}

void phrases_peak(const struct diagnosis *diagnosis, const struct peak *peak, struct page *page) {
    const struct process *process = &diagnosis->processes.items[peak->process];
    const char *unit = step_unit_name(process->step);
    page_add(page, BOLD, "%s on ", text_size(peak->bytes).text);
    add_device(diagnosis, process, peak->space, page);
    if (peak->step)
        page_add(page, PLAIN, ", %s %s %s", peak->is_in_step ? "in" : "after", unit,
                 phrases_count((double)peak->step).text);
    if (!peak->step && process->judged) page_add(page, PLAIN, ", before the first %s", unit);
    if (peak->room >= 0) page_add(page, PLAIN, ", with %s to spare", text_size(peak->room).text);
}

void phrases_peak_snapshot(const struct peak *peak, struct page *page) {
    double live = breakdown_total(&peak->breakdown) - peak->mapped;
    if (live < 0.98 * peak->bytes) page_add(page, PLAIN, ", when %s was live", text_size(live).text);
    if (peak->mapped > 0.02 * peak->bytes)
        page_add(page, PLAIN, ", with %s more that is mapped from files or only reserved",
                 text_size(peak->mapped).text);
}

void phrases_peak_line(const struct diagnosis *diagnosis, const struct peak_line *line, struct page *page) {
    enum { LONGEST_SOURCE = 56 };
    if (!line->allocated_at.count) {
        page_add(page, DIM, "%s", diagnosis_text(diagnosis, line->description));
        return;
    }
    struct excerpt excerpt;
    struct source_line own = chain_user_line(&line->allocated_at);
    page_add(page, CYAN, own.line ? "%s%s%u" : "%s", source_brief_path(diagnosis, own),
             source_before_number(diagnosis, own), own.line);
    sources_read(diagnosis, own, 0, &excerpt);
    const char *source = text_get(excerpt.lines);
    int length = 0;
    for (int letters = 0; source[length] && letters < LONGEST_SOURCE; letters++)
        length += (int)MAX(text_sequence_length(source + length), (size_t)1);
    if (length) page_add(page, PLAIN, "  %.*s%s", length, source, source[length] ? "…" : "");
    if (!length) page_add(page, PLAIN, " in %s", diagnosis_text(diagnosis, own.function));
    sources_free(&excerpt);
}

struct size_text phrases_count(double count) {
    char digits[18];
    struct size_text grouped = {""};
    TEXT_SET(digits, "%.0f", count);
    for (const char *digit = digits; *digit; digit++)
        TEXT_APPEND(grouped.text, "%s%c", digit > digits && strlen(digit) % 3 == 0 ? "," : "", *digit);
    return grouped;
}

/* A forecast is good for two digits at most. */
static double roughly(double number) {
    double unit = 1;
    while (number >= 100 * unit && unit < 1e15) unit *= 10;
    return number < 100 * unit ? (double)(int)(number / unit + 0.5) * unit : number;
}

static void add_duration(double seconds, struct page *page) {
    static const struct unit {
        double seconds;
        const char *name;
    } units[] = {{365 * 86400.0, "years"}, {86400, "days"}, {3600, "hours"}, {60, "minutes"}, {1, "seconds"}};
    for (const struct unit *unit = units; unit < units + COUNT_OF(units); unit++) {
        if (seconds < 2 * unit->seconds) continue;
        page_add(page, PLAIN, " (%s %s)", phrases_count(roughly(seconds / unit->seconds)).text, unit->name);
        return;
    }
}

static void add_provisos(struct forecast forecast, struct page *page) {
    if (forecast.chart->quickens) page_add(page, PLAIN, ", or sooner, as the leak is speeding up");
    if (forecast.chart->awaits_collector) page_add(page, PLAIN, ", or later if the collector runs");
    if (forecast.is_of_workers)
        page_add(page, PLAIN, ". That is if %s so long", forecast.sharers > 1 ? "they live" : "this one process lives");
}

void phrases_forecast(const struct diagnosis *diagnosis, struct forecast forecast, struct page *page) {
    page_add(page, PLAIN, "at this rate");
    static const char *const rooms[LIMIT_COUNT] = {
        [LIMIT_MACHINE] = "left of host memory",
        [LIMIT_ADDRESSES] = "left under `ulimit -v`",
        [LIMIT_DEVICE] = "left on ",
        [LIMIT_SHARED_FILES] = "left in /dev/shm",
        [LIMIT_DESCRIPTORS] = "descriptors left under `ulimit -n`",
        [LIMIT_TASKS] = "threads and processes that can still be started",
        [LIMIT_MAPPINGS] = "mappings left under vm.max_map_count",
    };
    bool counts = limit_is_count(forecast.limit);
    if (forecast.sharers > 1)
        page_add(page, PLAIN, ", with %zu %s leaking on one host", forecast.sharers,
                 forecast.is_of_workers ? "workers" : "ranks");
    page_add(page, PLAIN, ", the %s %s%s %s", (counts ? phrases_count(forecast.room) : text_size(forecast.room)).text,
             rooms[forecast.limit], forecast.limit == LIMIT_DEVICE ? space_name(forecast.chart->space).text : "",
             counts ? "are" : "is");
    struct step step = forecast.chart->step;
    if (forecast.steps < 1.5) {
        page_add(page, PLAIN, " as good as gone");
        return;
    }
    page_add(page, PLAIN, " gone in about %s more %ss", phrases_count(roughly(forecast.steps)).text,
             step_unit_name(step));
    if (step.loop.line != diagnosis->step.loop.line) add_whose(diagnosis, step, page);
    if (forecast.chart->step.source != CLOCK_SECONDS || forecast.seconds >= 120) add_duration(forecast.seconds, page);
    add_provisos(forecast, page);
}

void phrases_holding(const struct finding *finding, bool is_first, struct page *page) {
    const char *words = finding->proved ? "held by" : "probably held by";
    if (finding->round_length)
        words = finding->proved ? "held by a cycle that nothing else refers to"
                                : "held by a cycle that nothing else seems to refer to";
    if (finding->kind == KIND_LOST_REFERENCE)
        words = finding->proved ? "kept by a reference that nothing holds, to"
                                : "kept by a reference that nothing seems to hold, to";
    if (finding->kind == KIND_NATIVE_LEAK) words = "nothing seems to point to";
    page_add(page, PLAIN, "%s%s", is_first ? "" : "and also ", words);
    if (finding->instances > 1) page_add(page, PLAIN, " %u containers like this one", finding->instances);
    if (finding->counted_at && finding_has_trait(finding, IS_CONTAINER))
        page_add(page, DIM, " (items counted at %s %lu)", step_unit_name(finding->step), finding->counted_at);
}

bool phrases_stores_elsewhere(const struct finding *finding, const struct finding *holder) {
    struct source_line made = finding_user_line(finding);
    struct source_line stored = stack_user_line(holder->stored_at, holder->stored_count);
    return holder->stored_count && (made.file != stored.file || made.line != stored.line);
}

const char *phrases_via_lead(const struct hop *hop) {
    if (hop->traits & (VIA_ATTRIBUTE | VIA_FIELD | VIA_MEMBER)) return ".";
    return hop->traits & VIA_CELL ? "captured " : hop->traits & VIA_LOCAL ? "local " : "";
}

const char *phrases_growth(const struct hop *hop) {
    return hop->traits & IS_TENSOR && hop[1].traits & IS_AUTOGRAD ? "its history grows" : "grows";
}

void phrases_remarks(const struct diagnosis *diagnosis, const struct finding *finding,
                     void (*add)(void *context, enum style style, const char *label, const char *words),
                     void *context) {
    for (size_t i = 0; i < finding->remark_count; i++)
        add(context, BOLD, "note", diagnosis_text(diagnosis, finding->remarks[i]));
    if (finding->round_length && finding->kind != KIND_FORK_HAZARD)
        add(context, BOLD, "note",
            finding->closed_by_user ? "the cycle is closed in your own code" : "the cycle is closed in a library");
    if (finding->containment)
        add(context, finding->contained ? GREEN : YELLOW, finding->contained ? "contained" : "not contained",
            diagnosis_text(diagnosis, finding->containment));
    if (finding->known) {
        char known[512];
        TEXT_SET(known, "this has the shape of a known leak in PyTorch: %s", finding->known->summary);
        if (finding->known->report[0])
            TEXT_APPEND(known, " (%s). PyTorch %s is free of it", finding->known->report, finding->known->free_release);
        add(context, GREEN, "help", known);
    }
    add(context, GREEN, finding->proved ? "help" : "help, if so", diagnosis_text(diagnosis, finding->advice));
    if (!finding->next_holder) return;
    name_id said = finding->advice;
    for (const struct finding *holder = finding; (holder = finding_next_holder(diagnosis, holder));) {
        if (holder->advice && holder->advice != said)
            add(context, GREEN, holder->proved ? "help" : "help, if so",
                diagnosis_text(diagnosis, said = holder->advice));
    }
    text words = {0};
    finding_spell_holders(diagnosis, finding, &words);
    text_add(&words, " must each let go before this memory is freed");
    add(context, GREEN, "help", text_get(&words));
    vec_free(&words);
}
