#include "report/text/diff_report.h"

#include "report/export/json.h"
#include "report/export/json_peaks.h"
#include "report/phrases.h"
#include "report/process_names.h"
#include "report/text/peak_report.h"

struct wording {
    const char *code;
    const char *words;
    enum style style;
};

static const struct wording outcomes[OUTCOME_COUNT] = {
    [OUTCOME_NEW] = {"new", "new", RED},
    [OUTCOME_LARGER] = {"larger", "larger", RED},
    [OUTCOME_STILL_THERE] = {"still-there", "still there", YELLOW},
    [OUTCOME_NOT_SEEN] = {"not-seen", "not seen", YELLOW},
    [OUTCOME_FIXED] = {"fixed", "fixed", GREEN},
};

/* Each follows "the earlier run" or "the later run". */
static const struct wording doubts[DOUBT_COUNT] = {
    [DOUBT_INCONCLUSIVE] = {"inconclusive", "is inconclusive", PLAIN},
    [DOUBT_PROCESS] = {"missing-process", "did not judge every rank, worker or process that has this leak", PLAIN},
    [DOUBT_DEVICE] = {"missing-device", "did not use CUDA in the process that has this leak", PLAIN},
    [DOUBT_OTHER_STEPS] = {"other-steps", "counted other steps, so it may not have run the same code", PLAIN},
    [DOUBT_ENDED_EARLY] = {"ended-early", "may have ended before this leak would show", PLAIN},
    [DOUBT_NO_FORK] = {"no-fork", "has the cycle, but started no child", PLAIN},
    [DOUBT_UNEXPLAINED] = {"unexplained-growth", "has growth with no known holder, which may be this leak", PLAIN},
    [DOUBT_LOOK_ALIKE] = {"look-alike", "has a leak from the same place, which may be this one by another name", PLAIN},
};

static struct wording answer_of(const struct comparison *comparison) {
    if (comparison_is_worse(comparison)) return (struct wording){"worse", "worse", RED};
    if (comparison->counts[OUTCOME_STILL_THERE]) return (struct wording){"not-fixed", "not fixed", YELLOW};
    if (comparison->counts[OUTCOME_NOT_SEEN] || comparison->after->reported.verdict == VERDICT_INCONCLUSIVE)
        return (struct wording){"cannot-tell", "cannot tell", YELLOW};
    if (comparison->counts[OUTCOME_FIXED]) return (struct wording){"fixed", "fixed", GREEN};
    return (struct wording){"no-findings", "no findings", GREEN};
}

static void spell_hop(const struct diagnosis *diagnosis, const struct hop *hop, text *out) {
    if (hop_is_fold(hop)) return;
    text_add(out, "%s%s", out->count ? " > " : "", diagnosis_text(diagnosis, hop->name));
    if (hop->traits & VIA_NAME) text_add(out, " > %s", diagnosis_text(diagnosis, hop->via));
}

/* The cycle, the holder and what it holds, or the scope. Returns the words that introduce it. */
static const char *spell_subject(const struct difference *difference, text *out) {
    const struct finding *finding = difference->finding;
    if (finding->kind == KIND_OPEN_SCOPE) {
        text_add(out, "%s", diagnosis_text(difference->diagnosis, finding->scope.name));
        return "scope";
    }
    for (size_t i = 0; i < finding->round_length; i++) spell_hop(difference->diagnosis, &finding->path[i], out);
    if (finding->round_length) return "cycle";
    bool is_held = kind_has_holder(finding->kind);
    const struct hop *holder = is_held ? finding_holder(finding) : NULL;
    if (finding->hop_count) spell_hop(difference->diagnosis, holder ? holder : finding->path, out);
    if (holder && holder[1].name) text_add(out, " > %s", diagnosis_text(difference->diagnosis, holder[1].name));
    return is_held ? "held by" : "object";
}

static void add_rate(const struct difference *difference, struct sighting sighting, struct page *page) {
    if (!sighting.presence) {
        page_add(page, PLAIN, difference->doubt ? "unknown" : "none");
    } else if (!sighting.has_rate) {
        page_add(page, PLAIN, "present");
    } else {
        page_add(page, BOLD, "%s per %s", text_size(sighting.rate).text, step_unit_name(sighting.step));
        if (sighting.handle_rate > 0)
            page_add(page, PLAIN, " (%.3g descriptors, threads, processes or mappings)", sighting.handle_rate);
    }
}

static void add_line(const char *lead, const char *words, struct page *page) {
    if (!words[0]) return;
    page_add(page, PLAIN, "  %s%s", lead, lead[0] ? " " : "");
    page_add_paragraph(page, words);
}

static void add_origin(const struct difference *difference, struct page *page) {
    text words = {0};
    const char *lead = spell_subject(difference, &words);
    add_line(lead, text_get(&words), page);
    vec_free(&words);
    struct source_line line = finding_user_line(difference->finding);
    if (line.file) {
        page_add(page, PLAIN, "  %s at ", difference->finding->kind == KIND_OPEN_SCOPE ? "begun" : "allocated");
        page_add(page, CYAN, line.line ? "%s:%u" : "%s",
                 text_after_last(diagnosis_text(difference->diagnosis, line.file), '/'), line.line);
        page_add(page, PLAIN, " in %s", diagnosis_text(difference->diagnosis, line.function));
        page_end_line(page);
    }
    process_names_spell(difference->diagnosis, &difference->finding->processes, &words);
    add_line("", text_get(&words), page);
    vec_free(&words);
}

static void add_sighting_notes(struct sighting sighting, const char *run, struct page *page) {
    const char *state = sighting.presence == PRESENCE_SUPPRESSED ? "suppressed"
                        : sighting.presence == PRESENCE_SMALL    ? "below --min-rate"
                        : sighting.contained                     ? "contained, but not fixed,"
                                                                 : NULL;
    if (!state) return;
    page_add(page, PLAIN, "  note: it is %s in the %s run", state, run);
    page_end_line(page);
}

static void add_notes(const struct difference *difference, struct page *page) {
    add_sighting_notes(difference->before, "earlier", page);
    add_sighting_notes(difference->after, "later", page);
    if (difference->steps_differ)
        add_line("note:", "the runs count different steps, so the rates are not compared", page);
    if (!difference->doubt) return;
    text words = {0};
    text_add(&words, "%s run %s", difference->outcome == OUTCOME_NEW ? "it may not be new: the earlier" : "the later",
             doubts[difference->doubt].words);
    if (difference->explanation) text_add(&words, ": %s", difference->explanation);
    add_line("note:", text_get(&words), page);
    vec_free(&words);
}

static void add_difference(const struct difference *difference, struct page *page) {
    page_add(page, outcomes[difference->outcome].style, "%s[%s]", outcomes[difference->outcome].words,
             kind_name(difference->finding->kind));
    page_add(page, PLAIN, ": ");
    add_rate(difference, difference->before, page);
    page_add(page, PLAIN, " -> ");
    add_rate(difference, difference->after, page);
    page_add(page, PLAIN, ", on %s", space_name(difference->finding->space).text);
    page_end_line(page);
    add_origin(difference, page);
    add_notes(difference, page);
    page_end_line(page);
}

void diff_report_print(const struct comparison *comparison, struct page *page) {
    vec_each(const struct difference, difference, &comparison->differences) add_difference(difference, page);
    peak_report_print_differences(&comparison->before->reported, &comparison->after->reported, page);
    struct wording answer = answer_of(comparison);
    page_add(page, answer.style, "%s", answer.words);
    const char *separator = ":";
    for (size_t outcome = 0; outcome < OUTCOME_COUNT; outcome++) {
        if (!comparison->counts[outcome]) continue;
        page_add(page, PLAIN, "%s %zu %s", separator, comparison->counts[outcome], outcomes[outcome].words);
        separator = ",";
    }
    if (!comparison->differences.count) {
        page_add(page, PLAIN, ": the earlier run is %s, and the later run is %s",
                 verdict_name(comparison->before->reported.verdict), verdict_name(comparison->after->reported.verdict));
    }
    page_end_line(page);
}

static void write_sighting(const char *key, struct sighting sighting, text *out) {
    static const char *const presences[] = {
        [PRESENCE_REPORTED] = "reported", [PRESENCE_SUPPRESSED] = "suppressed", [PRESENCE_SMALL] = "below-min-rate"};
    text_add(out, ",\n   \"%s\": %s", key, sighting.presence ? "" : "null");
    if (!sighting.presence) return;
    text_add(out, "{\"presence\": \"%s\"", presences[sighting.presence]);
    text_add(out, sighting.has_rate ? ", \"bytes_per_step\": %.0f" : ", \"bytes_per_step\": null", sighting.rate);
    text_add(out, ", \"step_source\": \"%s\", \"contained\": %s}", step_source_name(sighting.step.source),
             sighting.contained ? "true" : "false");
}

static void write_difference(const struct difference *difference, text *out) {
    const struct finding *finding = difference->finding;
    text_add(out, "  {\"status\": \"%s\", \"kind\": \"%s\", \"fingerprint\": \"%08x\", \"device\": \"%s\"",
             outcomes[difference->outcome].code, kind_name(finding->kind), finding->fingerprint,
             space_type_name(finding->space));
    text subject = {0};
    spell_subject(difference, &subject);
    json_add_text(out, ",\n   \"subject\": ", text_get(&subject));
    vec_free(&subject);
    text_add(out, ",\n   \"place\": ");
    json_add_line(difference->diagnosis, finding_user_line(finding), out);
    write_sighting("before", difference->before, out);
    write_sighting("after", difference->after, out);
    text_add(out, ",\n   \"steps_differ\": %s", difference->steps_differ ? "true" : "false");
    json_add_text(out, ", \"doubt\": ", difference->doubt ? doubts[difference->doubt].code : "");
    text_add(out, "}");
}

void diff_report_json(const struct comparison *comparison, text *out) {
    text_add(out, "{\"schema\": 1,\n \"answer\": \"%s\",\n \"verdicts\": {\"before\": \"%s\", \"after\": \"%s\"},\n",
             answer_of(comparison).code, verdict_name(comparison->before->reported.verdict),
             verdict_name(comparison->after->reported.verdict));
    json_peaks_add_differences(&comparison->before->reported, &comparison->after->reported, out);
    text_add(out, " \"changes\": [");
    vec_each(const struct difference, difference, &comparison->differences) {
        text_add(out, "%s\n", difference == comparison->differences.items ? "" : ",");
        write_difference(difference, out);
    }
    text_add(out, "]}\n");
}
