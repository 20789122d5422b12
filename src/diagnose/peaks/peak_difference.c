#include "diagnose/peaks/peak_difference.h"

#include <stdlib.h>
#include <sys/param.h>

/* A line is listed if it changes by this share of the higher peak. */
enum { LEAST_SHARE = 100 };

struct pairing {
    const struct diagnosis *before;
    const struct diagnosis *after;
    struct peak_difference *out;
    const struct peak_line *earlier[MOST_PEAK_LINES]; /* for each of the later job's */
    bool is_taken[MOST_PEAK_LINES];
};

static bool is_same(const struct pairing *pairing, name_id before, name_id after) {
    return text_equal(diagnosis_text(pairing->before, before), diagnosis_text(pairing->after, after));
}

/* A fix moves lines, and may be tried in a copy of the file. So a line is known by its function and by where it leads
 * in a library. Returns how far apart two such lines are, or -1. Those of equal size are nearer than any others. */
static long distance(const struct pairing *pairing, const struct peak_line *before, const struct peak_line *after) {
    struct source_line old = chain_user_line(&before->allocated_at);
    struct source_line new = chain_user_line(&after->allocated_at);
    const struct source_line *old_end = before->allocated_at.lines;
    const struct source_line *new_end = after->allocated_at.lines;
    if (!is_same(pairing, before->description, after->description) || !is_same(pairing, old.function, new.function))
        return -1;
    bool ends_alike = old_end->user == new_end->user && is_same(pairing, old_end->function, new_end->function);
    bool is_same_file = old.stamp == new.stamp && is_same(pairing, old.file, new.file);
    if (is_same_file) return old.line == new.line ? 0 : -1;
    bool has_changed = MAX(before->bytes, after->bytes) > 1.01 * MIN(before->bytes, after->bytes);
    return ends_alike ? labs((long)old.line - (long)new.line) + has_changed * (long)UINT32_MAX : -1;
}

/* Returns false once no two are left that match. */
static bool pair_nearest(struct pairing *pairing) {
    const struct peak *before = pairing->out->before;
    const struct peak *after = pairing->out->after;
    size_t best[2] = {0, 0};
    long nearest = -1;
    for (size_t old = 0; old < before->lines.count; old++) {
        for (size_t new = 0; new < after->lines.count && !pairing->is_taken[old]; new++) {
            long apart =
                pairing->earlier[new] ? -1 : distance(pairing, &before->lines.items[old], &after->lines.items[new]);
            if (apart < 0 || (nearest >= 0 && apart >= nearest)) continue;
            nearest = apart;
            best[0] = old;
            best[1] = new;
        }
    }
    if (nearest < 0) return false;
    pairing->is_taken[best[0]] = true;
    pairing->earlier[best[1]] = &before->lines.items[best[0]];
    return true;
}

static double change_of(const struct line_difference *line) {
    return MAX(line->before, line->after) - MIN(line->before, line->after);
}

static void add_line(struct peak_difference *out, struct line_difference line) {
    if (change_of(&line) * LEAST_SHARE >= MAX(out->before->bytes, out->after->bytes))
        out->lines[out->line_count++] = line;
}

static bool changes_more(const void *left, const void *right) { return change_of(left) > change_of(right); }

bool peak_difference_find(const struct diagnosis *before, const struct diagnosis *after, bool on_host,
                          struct peak_difference *out) {
    *out = (struct peak_difference){.before = peak_highest(before, on_host), .after = peak_highest(after, on_host)};
    if (!out->before || !out->after) return false;
    struct pairing pairing = {before, after, .out = out};
    while (pair_nearest(&pairing)) {}
    for (size_t i = 0; i < out->after->lines.count; i++) {
        const struct peak_line *line = &out->after->lines.items[i];
        add_line(out, (struct line_difference){after, line, pairing.earlier[i] ? pairing.earlier[i]->bytes : 0,
                                               line->bytes});
    }
    for (size_t i = 0; i < out->before->lines.count; i++) {
        const struct peak_line *line = &out->before->lines.items[i];
        if (!pairing.is_taken[i]) add_line(out, (struct line_difference){before, line, line->bytes, 0});
    }
    sort_items(out->lines, out->line_count, sizeof(*out->lines), changes_more);
    return true;
}
