#include "report/export/json_peaks.h"

#include "diagnose/peaks/peak_difference.h"
#include "report/export/json.h"

/* A thousand ranks would each repeat the same stacks. */
enum { MOST_WITH_STACKS = 16 };

static void add_chain(const struct diagnosis *diagnosis, const char *key, const struct call_chain *chain, bool is_whole,
                      text *out) {
    text_add(out, "\"%s\": [", key);
    for (size_t i = 0; i < chain->count && (is_whole || !i); i++) {
        text_add(out, "%s", i ? ",\n      " : "");
        json_add_line(diagnosis, is_whole ? chain->lines[i] : chain_user_line(chain), out);
    }
    text_add(out, "]");
}

static void add_origin(const struct diagnosis *diagnosis, const struct peak_line *line, bool is_whole, text *out) {
    add_chain(diagnosis, "allocated_at", &line->allocated_at, is_whole, out);
    json_add_text(out, ", \"description\": ", diagnosis_text(diagnosis, line->description));
}

static void add_number(const char *key, double number, bool is_known, text *out) {
    text_add(out, is_known ? ", \"%s\": %.0f" : ", \"%s\": null", key, number);
}

static void add_saving(const struct diagnosis *diagnosis, const struct saving *saving, text *out) {
    static const char *const kinds[SAVING_KINDS] = {"variable", "attribute", "gradients", "graph"};
    text_add(out, "{\"kind\": \"%s\", \"bytes\": %.0f, \"peak_bytes\": %.0f,\n", kinds[saving->kind],
             saving->held.bytes, saving->peak_bytes);
    json_add_stack(diagnosis, "allocated", saving->held.allocated_at, saving->held.line_count, out);
    json_add_stack(diagnosis, "last_used", saving->last_used_at.lines, saving->last_used_at.count, out);
    json_add_path(diagnosis, &saving->held, out);
    json_add_holders(diagnosis, &saving->held, out);
    text_add(out, "   \"edit_at\": ");
    json_add_line(diagnosis, saving->edit_at, out);
    add_number("statement_line", saving->statement_line, saving->statement_line, out);
    add_number("deleted_again_line", saving->deleted_again_line, saving->deleted_again_line, out);
    add_number("read_again_line", saving->read_again_line, saving->read_again_line, out);
    json_add_text(out, ",\n   \"advice\": ", diagnosis_text(diagnosis, saving->held.advice));
    text_add(out, "}");
}

static void add_explanation(const struct diagnosis *diagnosis, const struct peak *peak, text *out) {
    if (peak->has_breakdown) {
        text_add(out, ",\n   \"snapshot_bytes\": %.0f", breakdown_total(&peak->breakdown));
        json_add_shares(diagnosis, &peak->breakdown, out);
    }
    text_add(out, ",\n   \"savings\": [");
    vec_each(const struct saving, saving, &peak->savings) {
        text_add(out, "%s\n  ", saving == peak->savings.items ? "" : ",");
        add_saving(diagnosis, saving, out);
    }
    json_add_text(out, "], \"remark\": ", diagnosis_text(diagnosis, peak->remark));
}

static void add_peak(const struct diagnosis *diagnosis, const struct peak *peak, bool has_stacks, text *out) {
    text_add(out, "{\"process\": ");
    json_begin_process(diagnosis, &diagnosis->processes.items[peak->process], peak->space, out);
    text_add(out, "},\n   \"device\": \"%s\", \"live_bytes\": %.0f", space_type_name(peak->space), peak->bytes);
    add_number("room_bytes", peak->room, peak->room >= 0, out);
    text_add(out, ", \"step\": %lu,\n   ", peak->step);
    add_chain(diagnosis, "at", &peak->at, has_stacks, out);
    text_add(out, ",\n   \"lines\": [");
    vec_each(const struct peak_line, line, &peak->lines) {
        text_add(out, "%s\n    {\"bytes\": %.0f, ", line == peak->lines.items ? "" : ",", line->bytes);
        add_origin(diagnosis, line, has_stacks, out);
        text_add(out, "}");
    }
    text_add(out, "]");
    if (peak->has_breakdown || peak->remark) add_explanation(diagnosis, peak, out);
    text_add(out, "}");
}

void json_peaks_add(const struct diagnosis *diagnosis, text *out) {
    text_add(out, " \"peaks\": [");
    for (size_t i = 0; i < diagnosis->peaks.count; i++) {
        text_add(out, "%s\n  ", i ? "," : "");
        add_peak(diagnosis, &diagnosis->peaks.items[i], i < MOST_WITH_STACKS, out);
    }
    text_add(out, "],\n");
}

static void add_difference(const struct peak_difference *difference, text *out) {
    text_add(out, "{\"device\": \"%s\", \"before_bytes\": %.0f, \"after_bytes\": %.0f, \"lines\": [",
             space_type_name(difference->after->space), difference->before->bytes, difference->after->bytes);
    for (size_t i = 0; i < difference->line_count; i++) {
        const struct line_difference *line = &difference->lines[i];
        text_add(out, "%s\n    {\"before_bytes\": %.0f, \"after_bytes\": %.0f, ", i ? "," : "", line->before,
                 line->after);
        add_origin(line->diagnosis, line->line, false, out);
        text_add(out, "}");
    }
    text_add(out, "]}");
}

void json_peaks_add_differences(const struct diagnosis *before, const struct diagnosis *after, text *out) {
    struct peak_difference difference;
    const char *separator = "";
    text_add(out, " \"peaks\": [");
    for (int on_host = 0; on_host < 2; on_host++) {
        if (!peak_difference_find(before, after, on_host, &difference)) continue;
        text_add(out, "%s\n  ", separator);
        add_difference(&difference, out);
        separator = ",";
    }
    text_add(out, "],\n");
}
