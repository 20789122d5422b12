/* What the Python API runs, so that the diagnosis takes none of the job's memory. It is private to one version:
 *   _answer report FOLDER SESSION [TOLERANCE SETTLED [FILE...]]     with a tolerance, the session is a check of one
 *                                                           function; the files have suppressions
 *   _answer suppressions FILE...                            only checks them
 *   _answer why STEM, _answer top STEM COUNT                STEM is the record's path without its suffix
 * Each reads a notebook's cells, if any, from standard input, and prints JSON. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "cli/judging.h"
#include "diagnose/cells.h"
#include "record/facts.h"
#include "record/graph_file.h"
#include "record/timeline_file.h"
#include "report/export/json.h"
#include "report/text/peak_report.h"
#include "report/text/terminal.h"
#include "trend/suspects.h"

static void add_page(text *out, const char *before, struct page *page) {
    text_add(out, "%s", before);
    json_add_string(out, text_get(&page->text));
    vec_free(&page->text);
}

/* A test's leak is a few KiB, but a small cycle that the collector frees is no leak there either. */
static struct thresholds thresholds_of_check(double tolerance) {
    return (struct thresholds){MAX(tolerance, SMALLEST_RATE), MAX(tolerance, DEFAULT_MIN_RATE), tolerance, 4 * KIB};
}

static void note_unsettled(struct diagnosis *diagnosis) {
    diagnosis_add_note(diagnosis, NOTE_TOO_FEW_STEPS, true,
                       "memory rose at a few calls and never fell, which is too few to judge; raise `repeat`");
    diagnosis->verdict = VERDICT_INCONCLUSIVE;
}

static bool take_suppressions(char **files, struct judging *judging) {
    while (*files && judging_take(judging, OPTION_SUPPRESSIONS, *files)) files++;
    return !*files;
}

static int report(const char *folder, const char *session, char **details) {
    const char *tolerance = details[0];
    bool unsettled = tolerance && text_equal(details[1], "False");
    struct judging judging = {0};
    if (tolerance && !take_suppressions(details + 2, &judging)) return STATUS_FAILED;
    struct listing runs = {0};
    listing_add(&runs, folder);
    folder_await_snapshots(folder);
    struct job_options options = {.session = session, .of_check = tolerance != NULL, .one_host = true};
    if (tolerance) options.least = thresholds_of_check(strtod(tolerance, NULL));
    struct diagnosis diagnosis;
    if (!judging_diagnose(&judging, options, &runs, &diagnosis)) return STATUS_FAILED;
    if (unsettled && diagnosis.verdict == VERDICT_CLEAN) note_unsettled(&diagnosis);
    /* The caller may be a worker, but what it asks about is itself. */
    vec_each(struct process, process, &diagnosis.processes) {
        if (process->pid == getppid()) process->role = names_add(&diagnosis.names, ROLE_MAIN);
    }
    text out = {0};
    struct page page = {0};
    text_add(&out, "{\"report\": ");
    json_report(&diagnosis, &out);
    terminal_report(&diagnosis, &page);
    add_page(&out, ", \"text\": ", &page);
    peak_report_print(&diagnosis, &page);
    add_page(&out, ", \"peak_text\": ", &page);
    text_add(&out, ", \"texts\": [");
    vec_each(const struct finding, finding, &diagnosis.findings) {
        terminal_finding(&diagnosis, finding, &page);
        add_page(&out, finding == diagnosis.findings.items ? "" : ", ", &page);
    }
    text_add(&out, "]}\n");
    return cli_write(NULL, &out) ? 0 : STATUS_FAILED;
}

static int fail_for_snapshot(const char *stem, const struct timeline *timeline) {
    char folder[PATH_MAX];
    struct listing files = {0};
    text problem = {0};
    TEXT_SET(folder, "%.*s", (int)(text_after_last(stem, '/') - stem) - 1, stem);
    folder_list(folder, "", "", &files);
    folder_snapshot_problem(&files, stem, &problem);
    return CLI_FAIL("the snapshot failed: %s",
                    problem.count ? text_get(&problem) : timeline_fact(timeline, FACT_SNAPSHOT_PROBLEM));
}

static int answer_question(const char *stem, const char *count) {
    char path[PATH_MAX];
    struct timeline timeline;
    struct graph graph;
    TEXT_SET(path, "%s" TIMELINE_SUFFIX, stem);
    enum record_status status = timeline_file_read(path, RECORD_TIMELINE, &timeline);
    if (!record_is_usable(status)) return CLI_FAIL("%s %s", path, record_status_text(status));
    TEXT_SET(path, "%s" ASKED_SUFFIX, stem);
    status = graph_file_read(path, &graph);
    unlink(path);
    if (status != RECORD_OK) return fail_for_snapshot(stem, &timeline);

    struct diagnosis diagnosis = {0};
    struct analysis analysis;
    struct answer answer;
    analysis_run(&graph, &timeline, &analysis);
    if (count) {
        answer_top(&diagnosis, &analysis, strtoul(count, NULL, 10), &answer);
    } else if (!graph.target) {
        answer_why_freed(&diagnosis, &analysis, &answer);
    } else {
        answer_why(&diagnosis, &analysis, &answer);
    }
    if (reading_lacks_calibration(&timeline) || timeline_fact(&timeline, FACT_OLDER_BLOCKS)[0])
        answer.remark =
            diagnosis_format(&diagnosis, "holders in C++ may be missing: %s",
                             reading_lacks_calibration(&timeline) ? "PyTorch's layout could not be measured"
                                                                  : "this process does not use glibc's malloc");
    if (graph.unreadable)
        answer.remark = diagnosis_format(&diagnosis, "%s%s" READING_INCOMPLETE,
                                         diagnosis_text(&diagnosis, answer.remark), answer.remark ? "; " : "");
    text out = {0};
    struct page page = {0};
    text_add(&out, "{\"holders\": ");
    json_answer(&diagnosis, &answer, &out);
    terminal_answer(&diagnosis, &answer, &page);
    add_page(&out, ", \"text\": ", &page);
    text_add(&out, "}\n");
    return cli_write(NULL, &out) ? 0 : STATUS_FAILED;
}

static void read_cells(void) {
    static text strings;
    char chunk[16 * KIB];
    for (size_t length; (length = fread(chunk, 1, sizeof(chunk), stdin));) text_add_bytes(&strings, chunk, length);
    cells_load(strings.items, strings.count);
}

int answer_command(int argc, char **argv) {
    read_cells();
    if ((argc == 4 || argc >= 6) && text_equal(argv[1], "report")) return report(argv[2], argv[3], argv + 4);
    if (argc >= 2 && text_equal(argv[1], "suppressions"))
        return take_suppressions(argv + 2, &(struct judging){0}) ? puts("null") < 0 : STATUS_FAILED;
    if ((argc == 3 && text_equal(argv[1], "why")) || (argc == 4 && text_equal(argv[1], "top")))
        return answer_question(argv[2], argv[3]);
    return CLI_FAIL("_answer is for the Python API's own use");
}
