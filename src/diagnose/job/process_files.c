#include "diagnose/job/process_files.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/hash.h"
#include "diagnose/checks/process_findings.h"
#include "diagnose/checks/snapshot_reading.h"
#include "diagnose/job/findings_cache.h"
#include "diagnose/peaks/high_waters.h"
#include "diagnose/peaks/peak_snapshot.h"
#include "diagnose/queries/breakdown.h"
#include "diagnose/queries/left_behind.h"
#include "record/facts.h"
#include "record/failure.h"
#include "record/graph_file.h"
#include "record/lifetime_file.h"
#include "record/timeline_file.h"

enum { MOST_BROKEN_TYPES = 16, MOST_BALANCES = 64 };

struct process_files {
    struct diagnosis *diagnosis;
    const struct timeline *timeline;
    char stem[PATH_MAX]; /* the path of its files, without their suffixes */
    VEC(const char *) graphs;
    const char *breakdown;
    const char *left_behind;
    bool explains_peaks;
    text unfinished; /* why the latest unfinished snapshot failed */
    struct snapshots snapshots;
};

static void find_files(struct process_files *own, const struct listing *files, const char *breakdown_suffix) {
    size_t length = strlen(own->stem);
    for (size_t i = 0; i < listing_count(files); i++) {
        const char *path = listing_path(files, i);
        if (strncmp(path, own->stem, length) != 0 || path[length] != '.') continue;
        if (text_ends_with(path, GRAPH_SUFFIX)) vec_push(&own->graphs, path);
        if (text_ends_with(path, breakdown_suffix)) own->breakdown = path;
        if (text_ends_with(path, LEFT_BEHIND_SUFFIX)) own->left_behind = path;
        own->snapshots.were_discarded |= text_ends_with(path, DISCARDED_SUFFIX);
    }
    folder_snapshot_problem(files, own->stem, &own->unfinished);
}

/* One object that crashes may only have been half-built by another thread. */
static void note_unread(struct diagnosis *diagnosis, const struct graph *graph) {
    struct map seen = {0};
    uint32_t scanned_instead = 0;
    vec_each(const struct node, node, &graph->nodes) {
        scanned_instead += (node->flags & (NODE_CRASHED | NODE_HUNG)) != 0;
        if (!(node->flags & (NODE_CRASHED | NODE_HUNG)) || seen.count == MOST_BROKEN_TYPES) continue;
        if (++*map_slot(&seen, node->type) != (node->flags & NODE_HUNG ? 1 : 2)) continue;
        const char *type = names_get(&graph->names, node->type);
        diagnosis_add_note(diagnosis, NOTE_BROKEN_TRAVERSE, false,
                           "the tp_traverse of %s %s in a snapshot, so what such objects hold is known only from "
                           "scanned pointers",
                           type, node->flags & NODE_HUNG ? "did not end" : "crashed")
            ->subject = hash_bytes(0, type, strlen(type));
    }
    map_free(&seen);
    if (graph->unreadable > scanned_instead)
        diagnosis_add_note(diagnosis, NOTE_INCOMPLETE_SNAPSHOT, false, "%s", READING_INCOMPLETE);
}

static bool read_graph(struct process_files *own, const char *path, struct graph *out) {
    enum record_status status = graph_file_read(path, out);
    if (status == RECORD_OK) {
        note_unread(own->diagnosis, out);
        return true;
    }
    diagnosis_add_note(own->diagnosis, NOTE_DAMAGED_RECORD, false, "%s %s", text_after_last(path, '/'),
                       record_status_text(status));
    own->snapshots.problem = "its file is damaged";
    graph_free(out);
    return false;
}

static bool load_graph(void *context, size_t age, struct graph *out) {
    struct process_files *own = context;
    for (; age < own->graphs.count; age++) {
        if (read_graph(own, own->graphs.items[own->graphs.count - 1 - age], out)) return true;
    }
    return false;
}

static bool add_breakdown(struct process_files *own) {
    struct graph graph;
    if (!own->breakdown || !read_graph(own, own->breakdown, &graph)) return false;
    breakdown_add(own->diagnosis, own->timeline, &graph);
    graph_free(&graph);
    return true;
}

static void note_dead_models(struct process_files *own) {
    struct graph graph;
    if (!own->left_behind || !strpbrk(timeline_fact(own->timeline, FACT_LEFT_BEHIND), "123456789") ||
        !read_graph(own, own->left_behind, &graph))
        return;
    left_behind_note(own->diagnosis, own->timeline, &graph);
    graph_free(&graph);
}

static void explain_peak(struct process_files *own, struct peak *peak) {
    char path[PATH_MAX];
    struct graph graph;
    TEXT_SET(path, "%s.%u" PEAK_SUFFIX, own->stem, peak->space);
    if (access(path, F_OK) == 0 && read_graph(own, path, &graph)) {
        TEXT_SET(path, "%s" LIFETIMES_SUFFIX, own->stem);
        peak_snapshot_read(own->diagnosis, own->timeline, &graph, path, peak);
        graph_free(&graph);
    } else if (timeline_fact(own->timeline, FACT_USES)[0]) {
        const char *problem = own->snapshots.problem;
        peak->remark =
            diagnosis_format(own->diagnosis, "The peak has no snapshot%s%s.", problem[0] ? ": " : "", problem);
    }
}

static void add_peaks(struct process_files *own) {
    size_t first = own->diagnosis->peaks.count;
    high_waters_add(own->diagnosis, own->timeline);
    for (size_t i = first; i < own->diagnosis->peaks.count && own->explains_peaks; i++)
        explain_peak(own, &own->diagnosis->peaks.items[i]);
}

static void diagnose(struct process_files *own, struct thresholds least, struct process *process) {
    const struct timeline *timeline = own->timeline;
    const char *known = timeline_fact(timeline, FACT_SNAPSHOT_PROBLEM);
    own->snapshots.problem = known[0] ? known : text_get(&own->unfinished);
    own->snapshots.count = own->graphs.count;
    process_diagnose(own->diagnosis, timeline, &own->snapshots, least, process);
    note_dead_models(own);
    add_peaks(own);
    bool shown = add_breakdown(own);
    struct failure failure = failure_read(timeline);
    if (!failure.size) return;
    uint8_t space = timeline_space(timeline, failure.site);
    const char *problem = own->snapshots.problem;
    diagnosis_add_note(own->diagnosis, NOTE_OUT_OF_MEMORY, false, "an allocation of %s%s%s failed%s%s",
                       text_size((double)failure.size).text, space ? " on " : "", space ? space_name(space).text : "",
                       shown || !problem[0] ? "" : ", and so did its snapshot: ", shown ? "" : problem)
        ->subject = shown;
}

/* Snapshots are left out, so that the findings outlive them where a large job's are deleted or not copied. */
static uint64_t digest_inputs(const struct process_files *own, struct thresholds least) {
    return hash_bytes(hash_mix(hash_pair(own->timeline->samples.count, own->timeline->changes.count),
                               own->timeline->high_waters.count),
                      (const char *)&least, sizeof(least));
}

static void diagnose_or_recall(struct process_files *own, const struct job_options *options, struct process *process) {
    char path[PATH_MAX];
    TEXT_SET(path, "%s" STORED_SUFFIX, own->stem);
    uint64_t inputs = digest_inputs(own, options->least);
    if (findings_cache_read(path, inputs, own->diagnosis, process)) return;
    struct extent from = findings_cache_extent(own->diagnosis);
    diagnose(own, options->least, process);
    if (options->stores) findings_cache_write(path, inputs, own->diagnosis, from, process);
}

static long number_of(const struct timeline *timeline, const char *key) {
    const char *digits = timeline_fact(timeline, key);
    char *end = NULL;
    long number = strtol(digits, &end, 10);
    return end == digits || *end ? -1 : number;
}

static void add_balances(const struct timeline *timeline, struct process *process) {
    size_t stride = timeline->books.count / MOST_BALANCES + 1;
    vec_each(const struct books, books, &timeline->books) {
        if ((size_t)(vec_last(&timeline->books) - books) % stride || books->samples - 1 >= timeline->samples.count)
            continue;
        struct balance balance = {.seconds = (double)timeline->samples.items[books->samples - 1].milliseconds / 1000};
        for (size_t part = 0; part < PART_COUNT; part++) balance.parts[part] = (double)books->parts[part];
        vec_push(&process->balances, balance);
    }
}

/* The process is about to be added, so its usages get the next index. */
static void measure(struct diagnosis *diagnosis, const struct timeline *timeline, struct process *process) {
    double first[SPACE_COUNT];
    double live[SPACE_COUNT];
    timeline_live(timeline, timeline->samples.count > 0, first);
    timeline_live(timeline, timeline->samples.count, live);
    if (timeline->gauges.count) process->resident = (double)vec_last(&timeline->gauges)->resident;
    if (timeline->gauges.count) process->descendants = vec_last(&timeline->gauges)->descendants;
    add_balances(timeline, process);
    process->pinned = live[SPACE_PINNED];
    process->live = live[SPACE_HOST] + live[SPACE_PINNED];
    bool used[SPACE_COUNT] = {0};
    vec_each(const struct site, site, &timeline->sites) used[site->space] = true;
    for (int space = 0; space < SPACE_COUNT; space++) {
        process->gain += live[space] - first[space];
        if (space >= SPACE_CUDA && used[space])
            vec_push(&diagnosis->usages, (struct usage){(uint32_t)diagnosis->processes.count, space, live[space],
                                                        idle_in(timeline, timeline->samples.count, space)});
    }
}

static struct process identify(struct diagnosis *diagnosis, const struct timeline *timeline) {
    const char *role = timeline_fact(timeline, FACT_ROLE);
    struct process process = {
        .pid = number_of(timeline, FACT_PID),
        .parent = number_of(timeline, FACT_PARENT),
        .rank = number_of(timeline, FACT_RANK),
        .ranks = number_of(timeline, FACT_RANKS),
        .task = number_of(timeline, FACT_TASK),
        .tasks = number_of(timeline, FACT_TASKS),
        .forked = timeline_fact(timeline, FACT_FORKED)[0] != '\0',
        .exited = timeline_fact(timeline, FACT_EXITED)[0] != '\0',
        .uses_torch = timeline_fact(timeline, FACT_TORCH)[0] != '\0',
        .work = timeline->samples.count ? vec_last(&timeline->samples)->work : 0,
    };
    measure(diagnosis, timeline, &process);
    process.host = names_add(&diagnosis->names, timeline_fact(timeline, FACT_HOST));
    process.role = names_add(&diagnosis->names, role[0] ? role : ROLE_MAIN);
    process.session = names_add(&diagnosis->names, timeline_fact(timeline, FACT_SESSION));
    return process;
}

void process_files_add(struct diagnosis *diagnosis, const struct job_options *options, const struct listing *files,
                       const char *path, const struct timeline *timeline) {
    struct process_files own = {
        .diagnosis = diagnosis, .timeline = timeline, .explains_peaks = options->depth == JOB_LEAKS};
    own.snapshots = (struct snapshots){.load = load_graph, .context = &own};
    TEXT_SET(own.stem, "%.*s", (int)(strlen(path) - strlen(TIMELINE_SUFFIX)), path);
    if (options->depth != JOB_TRENDS)
        find_files(&own, files, options->depth == JOB_LEAKS ? OUT_OF_MEMORY_SUFFIX : REQUESTED_SUFFIX);
    struct extent from = findings_cache_extent(diagnosis);
    struct process process = identify(diagnosis, timeline);
    process.stem = names_add(&diagnosis->names, own.stem);
    char metered[PATH_MAX];
    TEXT_SET(metered, "%s" DEVICE_SUFFIX, own.stem);
    process.on_devices_outside = (double)(int64_t)file_number(metered, "", UINT64_MAX);
    switch (options->depth) {
    case JOB_LEAKS: diagnose_or_recall(&own, options, &process); break;
    case JOB_TRENDS: diagnose(&own, options->least, &process); break;
    case JOB_REQUESTED: add_breakdown(&own); break;
    }
    uint32_t index = (uint32_t)diagnosis->processes.count;
    vec_push(&diagnosis->processes, process);
    for (size_t i = from.findings; i < diagnosis->findings.count; i++)
        vec_push(&diagnosis->findings.items[i].processes, index);
    for (size_t i = from.notes; i < diagnosis->notes.count; i++) vec_push(&diagnosis->notes.items[i].processes, index);
    for (size_t i = from.breakdowns; i < diagnosis->breakdowns.count; i++)
        diagnosis->breakdowns.items[i].process = index;
    for (size_t i = from.charts; i < diagnosis->charts.count; i++) diagnosis->charts.items[i].process = index;
    for (size_t i = from.peaks; i < diagnosis->peaks.count; i++)
        diagnosis->peaks.items[i].process = diagnosis->peaks.items[i].breakdown.process = index;
    vec_free(&own.graphs);
    vec_free(&own.unfinished);
}
