#include "diagnose/job.h"

#include <limits.h>
#include <string.h>

#include "base/file.h"
#include "diagnose/process.h"
#include "record/facts.h"
#include "record/graph_file.h"
#include "record/timeline_file.h"
#include "trend/stretches.h"

struct job {
    struct diagnosis *diagnosis;
    const struct job_options *options;
    size_t processes;
    int lead_rank; /* how well the process whose step the report gives stands for the job */
    uint64_t lead_work;
    bool lead_judged;
    bool unwatched_python;
};

struct process_files {
    struct diagnosis *diagnosis;
    struct listing graphs;
};

static void note_damage(struct diagnosis *diagnosis, const char *path, enum record_status status, bool inconclusive) {
    const char *what = record_status_text(status);
    diagnosis_add_note(diagnosis, "damaged-record", inconclusive,
                       diagnosis_format(diagnosis, "%s%s %s", text_after_last(path, '/'),
                                        status == RECORD_UNREADABLE ? ":" : "", what));
}

static bool load_graph(void *context, size_t age, struct graph *out) {
    struct process_files *files = context;
    for (size_t i = listing_count(&files->graphs); i-- > 0;) {
        if (listing_count(&files->graphs) - 1 - i < age) continue;
        enum record_status status = graph_file_read(listing_path(&files->graphs, i), out);
        if (status == RECORD_OK) return true;
        note_damage(files->diagnosis, listing_path(&files->graphs, i), status, false);
        graph_free(out);
    }
    return false;
}

/* A process that trains stands for the job, judged or not; then one that runs a loop of the user's own. A forked
 * child, such as a DataLoader's worker, comes after its like. */
static int standing_of(const struct timeline *timeline, struct step step, bool judged) {
    int standing = 0;
    if (text_equal(step.source, "optimizer") || text_equal(step.source, "explicit")) {
        standing = 3;
    } else if (step.loop.user) {
        standing = judged || timeline_fact(timeline, FACT_TORCH)[0] ? 2 : 0;
    } else {
        standing = judged;
    }
    return 4 * standing + 2 * !timeline_fact(timeline, FACT_FORKED)[0] + judged;
}

static void add_process(struct job *job, const char *run, const char *path, struct timeline *timeline) {
    const char *name = text_after_last(path, '/');
    char pattern[PATH_MAX];
    TEXT_SET(pattern, "%.*s.", (int)(strlen(name) - strlen(TIMELINE_SUFFIX)), name);
    struct process_files files = {.diagnosis = job->diagnosis};
    folder_list(run, pattern, GRAPH_SUFFIX, &files.graphs);
    /* A job that ends first never learns what became of its last snapshots. */
    struct listing begun = {0};
    folder_list(run, pattern, UNFINISHED_SUFFIX, &begun);
    if (listing_count(&begun) + listing_count(&files.graphs) && !timeline_fact(timeline, FACT_SNAPSHOT_PROBLEM)[0]) {
        timeline_set_fact(timeline, FACT_SNAPSHOT_PROBLEM, "its file is unfinished or damaged");
    }
    listing_free(&begun);
    bool judged = false;
    struct step step = process_diagnose(job->diagnosis, timeline, (struct snapshots){load_graph, &files},
                                        job->options->min_rate, &judged);
    listing_free(&files.graphs);

    int rank = standing_of(timeline, step, judged);
    uint64_t work = timeline->samples.count ? vec_last(&timeline->samples)->work : 0;
    if (job->processes++ && (rank < job->lead_rank || (rank == job->lead_rank && work <= job->lead_work))) return;
    job->lead_rank = rank;
    job->lead_work = work;
    job->lead_judged = judged;
    job->diagnosis->step = step;
}

static bool add_timelines(struct job *job, const char *run, text *problem) {
    struct listing files = {0};
    folder_list(run, "", TIMELINE_SUFFIX, &files);
    for (size_t i = 0; i < listing_count(&files) && !problem->count; i++) {
        const char *path = listing_path(&files, i);
        struct timeline timeline;
        enum record_status status = timeline_file_read(path, RECORD_TIMELINE, &timeline);
        if (status == RECORD_NEWER) text_add(problem, "%s %s", path, record_status_text(status));
        if (status != RECORD_OK) note_damage(job->diagnosis, path, status, true);
        if (status == RECORD_OK || status == RECORD_CUT_SHORT) add_process(job, run, path, &timeline);
        timeline_free(&timeline);
    }
    listing_free(&files);
    return !problem->count;
}

static void add_markers(struct job *job, const char *run, const char *suffix) {
    struct diagnosis *diagnosis = job->diagnosis;
    struct listing files = {0};
    folder_list(run, "", suffix, &files);
    for (size_t i = 0; i < listing_count(&files); i++) {
        const char *name = text_after_last(listing_path(&files, i), '/');
        int length = (int)(strlen(name) - strlen(suffix));
        byte_vec content = {0};
        bool has_content = file_read(listing_path(&files, i), 4 * KIB, &content) && content.count;
        if (text_equal(suffix, STOPPED_SUFFIX)) {
            diagnosis_add_note(diagnosis, "agent-stopped", true,
                               diagnosis_format(diagnosis, "Stanch stopped watching process %.*s: %s", length, name,
                                                has_content ? (char *)content.items : "its record cannot be written"));
        } else {
            job->unwatched_python = true;
            diagnosis_add_note(
                diagnosis, "other-python", has_content,
                diagnosis_format(
                    diagnosis,
                    "a process that ran %.*s was not watched; use the stanch that is installed for that Python", length,
                    name));
        }
        vec_free(&content);
    }
    listing_free(&files);
}

static void note_missing_steps(const struct job *job) {
    struct diagnosis *diagnosis = job->diagnosis;
    if (!job->processes) {
        diagnosis_add_note(diagnosis, "no-python", true, diagnosis_format(diagnosis, "no Python process was watched"));
    } else if (!job->lead_judged) {
        uint64_t count = diagnosis->step.count;
        diagnosis_add_note(diagnosis, "too-few-steps", true,
                           diagnosis_format(diagnosis,
                                            "the job ran %lu step%s, and it takes %d to judge; run it for longer, or "
                                            "mark its steps with stanch.step()",
                                            count, count == 1 ? "" : "s", STEPS_TO_JUDGE));
    } else if (job->unwatched_python && !diagnosis->step.loop.user && job->lead_rank < 8) {
        diagnosis_add_note(
            diagnosis, "too-few-steps", true,
            diagnosis_format(diagnosis, "the processes that were watched only waited for one that was not"));
    }
}

static bool comes_first(const void *left_pointer, const void *right_pointer) {
    const struct finding *left = left_pointer;
    const struct finding *right = right_pointer;
    if ((left->kind == KIND_COLLECTABLE_CYCLE) != (right->kind == KIND_COLLECTABLE_CYCLE))
        return right->kind == KIND_COLLECTABLE_CYCLE;
    return left->bytes > right->bytes;
}

static void join(struct finding *kept, struct finding *other) {
    struct process_id process = other->processes.items[0];
    bool known = false;
    vec_each(const struct process_id, present, &kept->processes)
        known |= present->pid == process.pid && present->host == process.host;
    if (!known) vec_push(&kept->processes, process);
}

/* Afterwards each cause has one finding, with the figures of the process in which it is largest. */
static void merge_findings(struct diagnosis *diagnosis, const struct suppressions *suppressions) {
    vec_sort(&diagnosis->findings, comes_first);
    struct map kept_by_fingerprint = {0};
    size_t kept = 0;
    vec_each(struct finding, finding, &diagnosis->findings) {
        uint32_t *index = map_slot(&kept_by_fingerprint, finding->fingerprint);
        if (!*index && !suppressions_cover(suppressions, diagnosis, finding)) {
            diagnosis->findings.items[kept++] = *finding;
            *index = (uint32_t)kept;
            continue;
        }
        diagnosis->suppressed += !*index;
        if (!*index) *index = UINT32_MAX;
        if (*index != UINT32_MAX) join(&diagnosis->findings.items[*index - 1], finding);
        vec_free(&finding->processes);
    }
    diagnosis->findings.count = kept;
    map_free(&kept_by_fingerprint);
}

bool job_diagnose(const struct listing *runs, const struct job_options *options, struct diagnosis *out, text *problem) {
    *out = (struct diagnosis){.step.source = "none"};
    struct job job = {.diagnosis = out, .options = options};
    for (size_t i = 0; i < listing_count(runs); i++) {
        if (!add_timelines(&job, listing_path(runs, i), problem)) return false;
        add_markers(&job, listing_path(runs, i), STOPPED_SUFFIX);
        add_markers(&job, listing_path(runs, i), UNWATCHED_SUFFIX);
    }
    note_missing_steps(&job);
    merge_findings(out, &options->suppressions);
    vec_each(const struct note, note, &out->notes) {
        if (note->inconclusive) out->verdict = VERDICT_INCONCLUSIVE;
    }
    if (out->findings.count) out->verdict = VERDICT_LEAK;
    return true;
}
