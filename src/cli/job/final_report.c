#include "cli/job/final_report.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/job/background_tasks.h"
#include "cli/progress.h"
#include "diagnose/peak.h"
#include "record/graph_file.h"
#include "report/export/json.h"
#include "report/html/html.h"
#include "report/text/terminal.h"

/* An output, which is made for a moment if need be, so that any two names of one file can be told. */
struct target {
    const char *option;
    const char *path;
    struct stat status;
    bool is_made;
};

static bool can_write(struct target *target) {
    if (cli_is_standard_output(target->path)) return fstat(STDOUT_FILENO, &target->status) == 0;
    target->is_made = access(target->path, F_OK) != 0;
    int descriptor = open(target->path, O_WRONLY | O_CREAT | O_NONBLOCK | O_CLOEXEC, 0666);
    /* A pipe may not have its reader yet. */
    bool writable = descriptor >= 0 || errno == ENXIO;
    if (descriptor >= 0) close(descriptor);
    return writable && stat(target->path, &target->status) == 0;
}

static bool check_target(struct target *target, const struct target *first) {
    struct stat nothing = {0};
    if (!cli_spares_inputs(target->path)) return false;
    if (!can_write(target)) {
        cli_say("cannot write %s: %s", target->path, strerror(errno));
        return false;
    }
    if (stat("/dev/null", &nothing) == 0 && file_is_same(&target->status, &nothing)) return true;
    for (const struct target *other = first; other < target; other++) {
        if (!other->path || !file_is_same(&other->status, &target->status)) continue;
        cli_say("%s and %s would both write to %s", other->option, target->option,
                cli_is_standard_output(target->path) ? "standard output" : target->path);
        return false;
    }
    return true;
}

static bool can_replace(const char *path) {
    struct stat status;
    if (!cli_is_standard_output(path) && (lstat(path, &status) != 0 || S_ISREG(status.st_mode))) return true;
    cli_say("cannot write %s: --prometheus needs a plain file, which it replaces", path);
    return false;
}

bool final_report_check(const struct outputs *outputs) {
    struct target targets[] = {{"--json", .path = outputs->json},
                               {"--html", .path = outputs->html},
                               {"--prometheus", .path = outputs->metrics}};
    bool usable = !outputs->metrics || can_replace(outputs->metrics);
    for (size_t i = 0; i < COUNT_OF(targets); i++)
        usable = usable && (!targets[i].path || check_target(&targets[i], targets));
    char made[PATH_MAX];
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        if (targets[i].is_made && realpath(targets[i].path, made)) unlink(made);
    }
    return usable;
}

static void store_beside_record(const struct launch *launch, const char *name, const text *content) {
    char path[PATH_MAX];
    TEXT_SET(path, "%s/%s", launch->absolute, name);
    /* If the folder is gone, the report says so. */
    if (!file_append(path, content->items, content->count) && errno != ENOENT)
        cli_say("cannot write %s: %s", path, strerror(errno));
}

/* A small rise gets its snapshots like any other, since only they can tell a lost reference from a loss curve. Those of
 * a large heap are not worth keeping once they have shown nothing. */
static void discard_large_snapshots(const struct launch *launch) {
    enum { LARGEST_KEPT = 24 << 20 };
    struct listing graphs = {0};
    folder_list(launch->absolute, "", GRAPH_SUFFIX, &graphs);
    folder_list(launch->absolute, "", LEFT_BEHIND_SUFFIX, &graphs);
    for (size_t i = 0; i < listing_count(&graphs); i++) {
        struct stat status;
        char marker[PATH_MAX];
        const char *path = listing_path(&graphs, i);
        TEXT_SET(marker, "%s" DISCARDED_SUFFIX, path);
        if (stat(path, &status) == 0 && status.st_size > LARGEST_KEPT && rename(path, marker) == 0 &&
            truncate(marker, 0) != 0)
            unlink(marker);
    }
    listing_free(&graphs);
}

void final_report_make_page(struct diagnosis *diagnosis, const struct listing *runs, text *out) {
    struct retainers retainers;
    retainers_find(diagnosis, runs, &retainers);
    html_report(diagnosis, &retainers, out);
    vec_free(&retainers.answer.holders);
}

/* A job with too few steps for a verdict still has a peak. */
static bool has_unseen_memory(const struct diagnosis *diagnosis) {
    vec_each(const struct note, note, &diagnosis->notes) {
        if (note->inconclusive && (note->code == NOTE_AGENT_STOPPED || note->code == NOTE_DAMAGED_RECORD ||
                                   note->code == NOTE_OTHER_PYTHON || note->code == NOTE_UNSEEN_DEVICE ||
                                   note->code == NOTE_UNSEEN_ALLOCATOR || note->code == NOTE_UNTRACKED_GROWTH))
            return true;
    }
    return !diagnosis->peaks.count;
}

static int status_of(const struct outputs *outputs, const struct diagnosis *diagnosis) {
    const struct peak *peak = diagnosis->peaks.count ? diagnosis->peaks.items : NULL;
    if (outputs->max_peak > 0 && peak && peak->bytes > outputs->max_peak) {
        cli_say("the peak of %s on %s is above --max-peak %s", text_size(peak->bytes).text,
                space_name(peak->space).text, text_size(outputs->max_peak).text);
        return STATUS_HIGH_PEAK;
    }
    if (outputs->fails_on_leak && diagnosis->verdict != VERDICT_CLEAN)
        return diagnosis->verdict == VERDICT_LEAK ? STATUS_LEAK : STATUS_INCONCLUSIVE;
    if (outputs->max_peak <= 0 || !has_unseen_memory(diagnosis)) return 0;
    cli_say("--max-peak cannot be checked, since not all of the job's memory was seen");
    return STATUS_INCONCLUSIVE;
}

int final_report_write(const struct outputs *outputs, struct launch *launch, const struct judging *judging,
                       int descriptor) {
    launch_finish(launch);
    struct listing runs = {0};
    listing_add(&runs, launch->absolute);
    struct diagnosis diagnosis;
    struct job_options options = {.stores = true, .one_host = true, .progress = progress_show};
    if (!judging_diagnose(judging, options, &runs, &diagnosis)) return final_report_status_without(outputs);
    struct page shown = {.colour = page_wants_colour(descriptor)};
    struct page plain = {0};
    text json = {0};
    if (diagnosis.findings.count || diagnosis.breakdowns.count || diagnosis.peaks.count) page_end_line(&shown);
    terminal_report(&diagnosis, &shown);
    terminal_report(&diagnosis, &plain);
    json_report(&diagnosis, &json);
    store_beside_record(launch, "report.txt", &plain.text);
    store_beside_record(launch, "report.json", &json);
    if (outputs->json) cli_write(outputs->json, &json);
    if (outputs->metrics) background_tasks_write_metrics(outputs->metrics, &diagnosis);
    file_write(descriptor, shown.text.items, shown.text.count);
    text html = {0};
    if (outputs->html) final_report_make_page(&diagnosis, &runs, &html);
    if (outputs->html) cli_write(outputs->html, &html);
    if (diagnosis.verdict == VERDICT_CLEAN && !diagnosis.suppressed) discard_large_snapshots(launch);
    return status_of(outputs, &diagnosis);
}
