#include "cli/exports.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/cli.h"
#include "diagnose/native_lines.h"
#include "record/facts.h"
#include "record/graph_file.h"
#include "record/timeline_file.h"
#include "report/heapsnapshot.h"
#include "report/pprof.h"

/* A process to export. */
struct source {
    const struct process *process;
    const char *timeline; /* the path */
    bool leaks;           /* it has the first finding */
};

struct sources {
    struct listing timelines;
    VEC(struct source) list;
};

bool exports_has_format(const char *format) {
    return text_equal(format, "heapsnapshot") || text_equal(format, "pprof");
}

bool exports_check(const struct export_options *options) {
    if (options->pid && !exports_has_format(options->format)) {
        cli_say("--pid is for --format heapsnapshot and --format pprof");
    } else if (options->pid && (!options->pid[0] || options->pid[strspn(options->pid, "0123456789")])) {
        cli_say("--pid takes the id of a process, not \"%s\"", options->pid);
    } else if (text_equal(options->format, "pprof") && !options->output && isatty(STDOUT_FILENO)) {
        cli_say("a pprof profile is binary, and standard output is a terminal; add --output FILE");
    } else {
        return true;
    }
    return false;
}

/* Free the timeline whatever this returns. */
static bool read_timeline(const char *path, struct timeline *out) {
    enum record_status status = timeline_file_read(path, RECORD_TIMELINE, out);
    return status == RECORD_OK || status == RECORD_CUT_SHORT;
}

static bool is_timeline_of(const struct timeline *timeline, const struct diagnosis *diagnosis,
                           const struct process *process) {
    const char *rank = timeline_fact(timeline, FACT_RANK);
    return strtol(timeline_fact(timeline, FACT_PID), NULL, 10) == process->pid &&
           (process->rank < 0 || strtol(rank, NULL, 10) == process->rank) &&
           text_equal(timeline_fact(timeline, FACT_HOST), diagnosis_text(diagnosis, process->host)) &&
           !text_equal(timeline_fact(timeline, FACT_ROLE), ROLE_HELPER);
}

/* A process that called exec has a timeline for each program, and the last stands for it. */
static void match_timeline(struct sources *sources, const struct diagnosis *diagnosis, const char *path) {
    struct timeline timeline;
    bool readable = read_timeline(path, &timeline);
    for (size_t i = diagnosis->processes.count; readable && i-- > 0;) {
        if (!is_timeline_of(&timeline, diagnosis, &diagnosis->processes.items[i])) continue;
        sources->list.items[i].process = &diagnosis->processes.items[i];
        sources->list.items[i].timeline = path;
        break;
    }
    timeline_free(&timeline);
}

static void find_sources(const struct listing *runs, const struct diagnosis *diagnosis, const char *pid,
                         struct sources *out) {
    for (size_t i = 0; i < listing_count(runs); i++)
        folder_list(listing_path(runs, i), "", TIMELINE_SUFFIX, &out->timelines);
    vec_resize(&out->list, diagnosis->processes.count);
    for (size_t i = 0; i < listing_count(&out->timelines); i++)
        match_timeline(out, diagnosis, listing_path(&out->timelines, i));
    if (diagnosis->findings.count) {
        vec_each(const uint32_t, index, &diagnosis->findings.items[0].processes) out->list.items[*index].leaks = true;
    }
    size_t kept = 0;
    vec_each(const struct source, source, &out->list) {
        if (source->process && (!pid || source->process->pid == strtol(pid, NULL, 10)))
            out->list.items[kept++] = *source;
    }
    out->list.count = kept;
}

static bool write_pprof(const struct sources *sources, const char *output) {
    struct pprof profile;
    pprof_start(&profile);
    vec_each(const struct source, source, &sources->list) {
        struct timeline timeline;
        if (read_timeline(source->timeline, &timeline)) {
            native_lines_resolve(&timeline);
            pprof_add_process(&profile, source->process, &timeline);
        }
        timeline_free(&timeline);
    }
    bool written = cli_write(output, &profile.bytes);
    if (written && sources->list.count == 1) {
        cli_say("exported the live memory of process %ld", sources->list.items[0].process->pid);
    } else if (written) {
        cli_say("exported the live memory of %zu processes", sources->list.count);
    }
    pprof_free(&profile);
    return written;
}

static bool tells_more(const void *left_pointer, const void *right_pointer) {
    const struct source *left = left_pointer;
    const struct source *right = right_pointer;
    if (left->leaks != right->leaks) return left->leaks;
    return left->process->rate > right->process->rate;
}

/* Returns its path, or NULL if the process has none that can be read. Snapshots are written side by side, so the times
 * of their files do not say which was taken last. Of those after one sample, the last in `files` is taken. */
static const char *read_newest(const struct source *source, const struct listing *files, struct graph *out,
                               bool *damaged) {
    size_t stem_length = strlen(source->timeline) - strlen(TIMELINE_SUFFIX);
    const char *newest = NULL;
    *out = (struct graph){0};
    for (size_t i = 0; i < listing_count(files); i++) {
        const char *path = listing_path(files, i);
        if (strncmp(path, source->timeline, stem_length) != 0 || path[stem_length] != '.') continue;
        struct graph graph;
        enum record_status status = graph_file_read(path, &graph);
        if (status != RECORD_OK) cli_say("%s %s", path, record_status_text(status));
        *damaged |= status != RECORD_OK;
        bool newer = status == RECORD_OK && graph.sample >= out->sample;
        graph_free(newer ? out : &graph);
        if (newer) *out = graph;
        if (newer) newest = path;
    }
    return newest;
}

static bool write_snapshot(const struct source *source, const struct graph *graph, const char *output) {
    struct timeline timeline;
    if (!read_timeline(source->timeline, &timeline)) {
        cli_say("%s can no longer be read", source->timeline);
        timeline_free(&timeline);
        return false;
    }
    native_lines_resolve(&timeline);
    struct analysis analysis;
    text content = {0};
    analysis_run(graph, &timeline, &analysis);
    heapsnapshot_write(&analysis, &content);
    bool written = cli_write(output, &content);
    vec_free(&content);
    analysis_free(&analysis);
    timeline_free(&timeline);
    return written;
}

static void say_none(const char *pid, bool damaged) {
    cli_say("%s%s has no snapshot%s. Run `stanch snapshot DIR` while the job runs, or use --format pprof, which needs "
            "none",
            pid ? "process " : "the job", pid ? pid : "",
            damaged ? " that can be read" : ": Stanch takes one only when memory keeps growing or runs out");
}

static bool write_heapsnapshot(struct sources *sources, const struct listing *runs,
                               const struct export_options *options) {
    static const char *const suffixes[] = {GRAPH_SUFFIX, REQUESTED_SUFFIX, OUT_OF_MEMORY_SUFFIX};
    struct listing files = {0};
    for (size_t run = 0; run < listing_count(runs); run++) {
        for (size_t i = 0; i < COUNT_OF(suffixes); i++) folder_list(listing_path(runs, run), "", suffixes[i], &files);
    }
    vec_sort(&sources->list, tells_more);
    const char *path = NULL;
    bool damaged = false;
    bool written = false;
    for (size_t i = 0; !path && i < sources->list.count; i++) {
        const struct source *source = &sources->list.items[i];
        struct graph graph;
        path = read_newest(source, &files, &graph, &damaged);
        written = path && write_snapshot(source, &graph, options->output);
        if (written)
            cli_say("exported %s, a snapshot of process %ld", text_after_last(path, '/'), source->process->pid);
        graph_free(&graph);
    }
    if (!path) say_none(options->pid, damaged);
    listing_free(&files);
    return written;
}

bool exports_write(const struct export_options *options, const struct listing *runs,
                   const struct diagnosis *diagnosis) {
    struct sources sources = {0};
    find_sources(runs, diagnosis, options->pid, &sources);
    bool written = false;
    if (!sources.list.count && options->pid) {
        cli_say("the job has no process %s; --format json lists its processes", options->pid);
    } else if (!sources.list.count) {
        cli_say("the job has no process with a readable record; --format text says why");
    } else if (text_equal(options->format, "pprof")) {
        written = write_pprof(&sources, options->output);
    } else {
        written = write_heapsnapshot(&sources, runs, options);
    }
    vec_free(&sources.list);
    listing_free(&sources.timelines);
    return written;
}
