#include "diagnose/job/job.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "diagnose/checks/charts.h"
#include "diagnose/explain/native_lines.h"
#include "diagnose/job/coverage.h"
#include "diagnose/job/merge.h"
#include "diagnose/job/process_files.h"
#include "diagnose/peaks/high_waters.h"
#include "record/facts.h"
#include "record/timeline_file.h"

struct job {
    struct diagnosis *diagnosis;
    const struct job_options *options;
    text *problem;
    size_t timelines_done;
    size_t timelines;
    bool has_python; /* the run in hand */
};

/* A program that began before the job's first Python, such as a launcher, is known to be one only afterwards. */
static bool is_left_out(const struct job *job, const struct timeline *timeline) {
    return text_equal(timeline_fact(timeline, FACT_ROLE), ROLE_HELPER) ||
           (job->options->session && !text_starts_with(timeline_fact(timeline, FACT_SESSION), job->options->session)) ||
           (job->has_python && text_equal(timeline_fact(timeline, FACT_NO_PYTHON), UNMARKED));
}

/* An empty timeline is a process that was killed as it began. */
static void add_timeline(struct job *job, const struct listing *files, const char *path) {
    if (job->options->progress) job->options->progress(job->timelines_done++, job->timelines);
    struct timeline timeline;
    enum record_status status = timeline_file_read(path, RECORD_TIMELINE, &timeline);
    if (status == RECORD_NEWER) text_add(job->problem, "%s %s", path, record_status_text(status));
    struct note *damage = NULL;
    if (status != RECORD_OK && status != RECORD_EMPTY && !is_left_out(job, &timeline)) {
        damage = diagnosis_add_note(job->diagnosis, NOTE_DAMAGED_RECORD, true, "%s %s", text_after_last(path, '/'),
                                    record_status_text(status));
    }
    if (damage && status == RECORD_CUT_SHORT) vec_push(&damage->processes, (uint32_t)job->diagnosis->processes.count);
    if (record_is_usable(status) && !is_left_out(job, &timeline)) {
        native_lines_resolve(&timeline);
        process_files_add(job->diagnosis, job->options, files, path, &timeline);
    }
    timeline_free(&timeline);
}

static void add_marker(struct diagnosis *diagnosis, const char *path, const char *suffix) {
    const char *name = text_after_last(path, '/');
    int length = (int)(strlen(name) - strlen(suffix));
    char content[KIB];
    bool has_content = file_read_start(path, content, sizeof(content));
    if (text_equal(suffix, STOPPED_SUFFIX) && !has_content && strstr(name, STOPPED_REASON)) {
        diagnosis_add_note(diagnosis, NOTE_AGENT_STOPPED, true, "Stanch stopped watching process %.*s", length, name);
    } else if (text_equal(suffix, STOPPED_SUFFIX)) {
        diagnosis_add_note(diagnosis, NOTE_AGENT_STOPPED, true, "Stanch stopped watching process %.*s: %s", length,
                           name, has_content ? content : "its record cannot be written");
    } else if (text_equal(suffix, GROWN_SUFFIX)) {
        diagnosis_add_note(diagnosis, NOTE_OTHER_PROGRAM, false,
                           "%.*s, which the job started, grew by %s in %lu s. It is not judged unless it uses stanch.h "
                           "or has a `stanch run` of its own",
                           length, name, text_size((double)file_number(path, "bytes ", 0)).text,
                           file_number(path, "seconds ", 0));
    } else if (text_equal(suffix, PROGRAM_SUFFIX)) {
        diagnosis_add_note(
            diagnosis, NOTE_OTHER_PROGRAM, false,
            "%.*s ran beside Python, and is not judged unless it uses stanch.h or has a `stanch run` of its own",
            length, name);
    } else {
        diagnosis_add_note(
            diagnosis, NOTE_OTHER_PYTHON, has_content,
            "a process that ran %.*s was not watched; use a wheel of Stanch, or one built for that Python", length,
            name);
    }
}

static void note_ceiling(struct diagnosis *diagnosis, const char *path) {
    diagnosis_add_note(diagnosis, NOTE_STOPPED_AT, false,
                       "process %lu reached %s on %s, so --stop-at signalled the job", file_number(path, "pid ", 0),
                       text_size((double)file_number(path, "bytes ", 0)).text,
                       space_name((uint8_t)file_number(path, "space ", 0)).text);
}

/* The Python API's folder has no run file. */
static void note_deletion(const struct job *job, const char *run) {
    char path[PATH_MAX];
    TEXT_SET(path, "%s/%s", run, job->options->session ? "" : RUN_FILE);
    if (access(path, F_OK) == 0 || (errno != ENOENT && errno != ENOTDIR)) return;
    diagnosis_add_note(job->diagnosis, NOTE_DAMAGED_RECORD, true,
                       "the record in %s was deleted while the job ran; keep it where the job does not tidy up", run);
}

static void add_run(struct job *job, const char *run) {
    struct listing files = {0};
    folder_list(run, PYTHON_FILE, "", &files);
    job->has_python = listing_count(&files) > 0;
    folder_list(run, "", "", &files);
    note_deletion(job, run);
    for (size_t i = 0; i < listing_count(&files) && !job->problem->count; i++) {
        const char *path = listing_path(&files, i);
        if (text_ends_with(path, TIMELINE_SUFFIX)) add_timeline(job, &files, path);
        if (text_ends_with(path, STOPPED_SUFFIX)) add_marker(job->diagnosis, path, STOPPED_SUFFIX);
        if (text_ends_with(path, "/" CEILING_FILE)) note_ceiling(job->diagnosis, path);
        if (text_ends_with(path, PROGRAM_SUFFIX) && job->has_python && !job->options->session)
            add_marker(job->diagnosis, path, PROGRAM_SUFFIX);
        if (text_ends_with(path, GROWN_SUFFIX) && !job->options->session)
            add_marker(job->diagnosis, path, GROWN_SUFFIX);
        if (text_ends_with(path, UNWATCHED_SUFFIX) && !job->options->session)
            add_marker(job->diagnosis, path, UNWATCHED_SUFFIX);
    }
    listing_free(&files);
}

bool job_diagnose(const struct listing *runs, const struct job_options *options, struct diagnosis *out, text *problem) {
    *out = (struct diagnosis){.step.calls = options->of_check};
    struct listing timelines = {0};
    for (size_t i = 0; options->progress && i < listing_count(runs); i++)
        folder_list(listing_path(runs, i), "", TIMELINE_SUFFIX, &timelines);
    struct job job = {out, options, problem, 0, listing_count(&timelines), false};
    listing_free(&timelines);
    for (size_t i = 0; i < listing_count(runs); i++) add_run(&job, listing_path(runs, i));
    if (options->progress) options->progress(job.timelines, job.timelines);
    if (problem->count) return false;
    coverage_judge(out, options->one_host);
    merge_all(out, &options->suppressions);
    charts_rank(out);
    high_waters_rank(out);
    vec_each(const struct note, note, &out->notes) {
        if (note->inconclusive) out->verdict = VERDICT_INCONCLUSIVE;
    }
    if (out->findings.count) out->verdict = VERDICT_LEAK;
    return true;
}
