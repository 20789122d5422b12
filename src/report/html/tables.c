#include "report/html/tables.h"

#include <sys/param.h>

#include "base/hash.h"
#include "diagnose/job/coverage.h"
#include "report/html/cards.h"
#include "report/phrases.h"

enum { MOST_BREAKDOWNS = 8, MOST_LINES_OF_PEAK = 8, MOST_ROWS = 200 };

static void add_bar(double bytes, double all, struct markup *markup) {
    markup_add(markup, "<span class=\"size\">%s</span><span class=\"bar\"><b style=\"width:%.2f%%\"></b></span>",
               text_size(bytes).text, all > 0 ? MIN(100 * bytes / all, 100) : 0);
}

void tables_add_retainers(const struct diagnosis *diagnosis, const struct retainers *retainers, struct markup *markup) {
    markup_add(markup, "<section id=\"retainers\"><h2>Largest retainers</h2><p class=\"aside\">");
    if (retainers->answer.live <= 0) {
        markup_add(markup, "The record has no snapshot. One is taken when memory keeps growing, or by <code>stanch "
                           "snapshot</code>.</p></section>\n");
        return;
    }
    markup_add(markup, "What would be freed with each, out of %s in a snapshot of process %ld.</p>",
               text_size(retainers->answer.live).text, retainers->pid);
    vec_each(const struct finding, holder, &retainers->answer.holders) {
        if (!holder->hop_count) continue;
        const struct hop *named = finding_holder(holder);
        markup_add(markup, "<details class=\"row\"><summary>");
        add_bar(holder->bytes, retainers->answer.holders.items[0].bytes, markup);
        markup_add(markup, "<span class=\"what\">");
        if (holder->remark_count) markup_add_sentence(markup, diagnosis_text(diagnosis, holder->remarks[0]));
        if (holder->remark_count) markup_add(markup, " ");
        if (holder->buffers > 1) markup_add(markup, "%zu × ", (size_t)holder->buffers);
        if (holder->hop_count > 1 && !holder->remark_count)
            markup_add(markup, "<code><b>%s</b></code> → ",
                       diagnosis_text(diagnosis, named ? named->via : holder->path[0].object));
        markup_add(markup, "<code>%s</code>", diagnosis_text(diagnosis, holder->path[holder->hop_count - 1].object));
        if (holder->space >= SPACE_CUDA) markup_add(markup, " on %s", space_type_name(holder->space));
        markup_add(markup, "</span></summary>");
        cards_add_path(diagnosis, holder, markup);
        markup_add(markup, "</details>\n");
    }
    markup_add(markup, "<p class=\"aside\">Another %s " BASELINE ".</p>", text_size(retainers->answer.baseline).text);
    markup_add(markup, "</section>\n");
}

static void add_share(const char *label, double bytes, double all, bool inner, struct markup *markup) {
    markup_add(markup, "<div class=\"share%s\">", inner ? " aside" : "");
    add_bar(bytes, all, markup);
    markup_add(markup,
               inner ? "<span class=\"what\"><code>%s</code></span></div>" : "<span class=\"what\">%s</span></div>",
               label);
}

void tables_add_shares(const struct diagnosis *diagnosis, const struct breakdown *breakdown, double all,
                       struct markup *markup) {
    for (size_t share = 0; share < SHARE_COUNT; share++)
        add_share(share_name(share), breakdown->shares[share], all, false, markup);
    for (size_t holder = 0; holder < breakdown->holder_count; holder++)
        add_share(diagnosis_text(diagnosis, breakdown->holders[holder].path), breakdown->holders[holder].bytes, all,
                  true, markup);
}

void tables_add_peak_lines(const struct diagnosis *diagnosis, const struct peak *peak, struct markup *markup) {
    for (size_t i = 0; i < MIN(peak->lines.count, (size_t)MOST_LINES_OF_PEAK); i++) {
        phrases_peak_line(diagnosis, &peak->lines.items[i], &markup->words);
        markup_add(markup, "<div class=\"share\">");
        add_bar(peak->lines.items[i].bytes, peak->bytes, markup);
        markup_add(markup, "<span class=\"what\"><code>{words}</code></span></div>");
    }
}

void tables_add_breakdowns(const struct diagnosis *diagnosis, struct markup *markup) {
    for (size_t i = 0; i < diagnosis->breakdowns.count && i < MOST_BREAKDOWNS; i++) {
        const struct breakdown *breakdown = &diagnosis->breakdowns.items[i];
        double all = breakdown_total(breakdown) + idle_total(breakdown->idle);
        if (breakdown->failed_bytes > 0) {
            markup_add(markup, "<section class=\"breakdown\"><h2>Out of memory on %s</h2><p>An allocation of %s failed",
                       space_name(breakdown->space).text, text_size(breakdown->failed_bytes).text);
        } else {
            markup_add(markup,
                       "<section class=\"breakdown\"><h2>Stopped, on %s</h2><p><code>--stop-at</code> was reached",
                       space_name(breakdown->space).text);
        }
        if (breakdown->failed_at.file) phrases_place(diagnosis, breakdown->failed_at, PLAIN, &markup->words);
        if (breakdown->failed_at.file) markup_add(markup, " at <code>{words}</code>");
        markup_add(markup, " in process %ld, with %s live.</p>", diagnosis->processes.items[breakdown->process].pid,
                   text_size(breakdown_total(breakdown)).text);
        tables_add_shares(diagnosis, breakdown, all, markup);
        if (breakdown->idle.known) {
            add_share("not live: cached", breakdown->idle.cached, all, false, markup);
            add_share("not live: waiting on a stream", breakdown->idle.waiting, all, false, markup);
            add_share("not live: held by private pools", breakdown->idle.in_pools, all, false, markup);
        }
        markup_add(markup, "</section>\n");
    }
}

/* Processes of one role with the same findings. */
struct row {
    uint64_t findings; /* a bit for each */
    id_vec processes;
    double live; /* the most of any */
};

typedef VEC(struct row) rows;

static bool has_more_findings(const void *left, const void *right) {
    return __builtin_popcountll(((const struct row *)left)->findings) >
           __builtin_popcountll(((const struct row *)right)->findings);
}

/* In a small job each rank has a row of its own. */
static void gather_rows(const struct diagnosis *diagnosis, size_t findings, rows *out) {
    VEC(uint64_t) found = {0};
    vec_resize(&found, diagnosis->processes.count);
    for (size_t i = 0; i < findings; i++) {
        vec_each(const uint32_t, index, &diagnosis->findings.items[i].processes)
            found.items[*index] |= (uint64_t)1 << i;
    }
    /* By its exit a process has freed most of what it had. */
    VEC(double) live = {0};
    vec_resize(&live, diagnosis->processes.count);
    vec_each(const struct chart, chart, &diagnosis->charts) {
        if (chart->space == SPACE_HOST)
            live.items[chart->process] = MAX(live.items[chart->process], vec_last(&chart->points)->live);
    }
    struct map by_sort = {0};
    for (uint32_t index = 0; index < diagnosis->processes.count; index++) {
        const struct process *process = &diagnosis->processes.items[index];
        uint64_t sort = hash_pair(hash_pair(process->role, process->judged), found.items[index]);
        uint32_t *row = map_slot(&by_sort, hash_pair(sort, diagnosis->ranks <= 16 ? (uint64_t)process->rank : 0));
        if (!*row || !out->items) vec_push(out, (struct row){.findings = found.items[index]});
        if (!*row) *row = (uint32_t)out->count;
        vec_push(&out->items[*row - 1].processes, index);
        out->items[*row - 1].live =
            MAX(out->items[*row - 1].live, live.items[index] > 0 ? live.items[index] : process->live);
    }
    if (out->count > MOST_ROWS) vec_sort(out, has_more_findings);
    map_free(&by_sort);
    vec_free(&found);
    vec_free(&live);
}

static void add_row(const struct diagnosis *diagnosis, const struct row *row, size_t findings, struct markup *markup) {
    const struct process *first = &diagnosis->processes.items[row->processes.items[0]];
    if (!coverage_spell_ranks(diagnosis, &row->processes, &markup->words.text)) page_add(&markup->words, PLAIN, "none");
    markup_add(markup, "<tr><th scope=\"row\">{words}</th><td>%s <span class=\"aside\">",
               diagnosis_text(diagnosis, first->role));
    if (row->processes.count > 1) markup_add(markup, "× %zu", row->processes.count);
    if (row->processes.count == 1) markup_add(markup, "pid %ld", first->pid);
    markup_add(markup, "%s</span></td><td class=\"size\">%s</td>", first->judged ? "" : ", not judged",
               text_size(row->live).text);
    for (size_t i = 0; i < findings; i++) {
        if (row->findings >> i & 1) {
            markup_add(markup, "<td><a class=\"mark\" href=\"#finding-%zu\">found</a></td>", i + 1);
        } else {
            markup_add(markup, "<td class=\"aside\">%s</td>", first->judged ? "no" : "unknown");
        }
    }
    markup_add(markup, "</tr>\n");
}

void tables_add_ranks(const struct diagnosis *diagnosis, size_t findings, struct markup *markup) {
    if (!diagnosis->processes.count) return;
    rows all = {0};
    findings = MIN(findings, (size_t)64);
    gather_rows(diagnosis, findings, &all);
    markup_add(markup, "<section id=\"ranks\"><h2>Ranks and findings</h2><div class=\"scroll\" tabindex=\"0\" "
                       "role=\"region\" aria-label=\"Ranks and findings\">"
                       "<table><thead><tr><th>Rank</th><th>Process</th><th>Host memory, last step</th>");
    for (size_t i = 0; i < findings; i++)
        markup_add(markup, "<th><a href=\"#finding-%zu\">%zu. %s</a></th>", i + 1, i + 1,
                   kind_name(diagnosis->findings.items[i].kind));
    markup_add(markup, "</tr></thead><tbody>\n");
    for (size_t i = 0; i < all.count; i++) {
        if (i < MOST_ROWS) add_row(diagnosis, &all.items[i], findings, markup);
        vec_free(&all.items[i].processes);
    }
    markup_add(markup, "</tbody></table></div>");
    if (all.count > MOST_ROWS)
        markup_add(markup, "<p class=\"aside\">The JSON report has %zu more.</p>", all.count - MOST_ROWS);
    markup_add(markup, "</section>\n");
    vec_free(&all);
}
