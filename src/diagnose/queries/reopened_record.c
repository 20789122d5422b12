#include "diagnose/queries/reopened_record.h"

#include <string.h>

#include "diagnose/explain/native_lines.h"
#include "record/graph_file.h"
#include "record/timeline_file.h"

struct candidate {
    const struct process *process;
    bool leaks; /* it has the first finding */
};

bool reopened_read_timeline(const struct diagnosis *diagnosis, const struct process *process, struct timeline *out) {
    char path[PATH_MAX];
    TEXT_SET(path, "%s" TIMELINE_SUFFIX, diagnosis_text(diagnosis, process->stem));
    if (!record_is_usable(timeline_file_read(path, RECORD_TIMELINE, out))) return false;
    native_lines_resolve(out);
    return true;
}

static bool tells_more(const void *left_pointer, const void *right_pointer) {
    const struct candidate *left = left_pointer;
    const struct candidate *right = right_pointer;
    return left->leaks != right->leaks ? left->leaks : left->process->rate > right->process->rate;
}

/* Snapshots are written side by side, so the times of their files do not say which was taken last. Of those after one
 * sample, the last in `files` is taken. */
static bool read_newest(const char *stem, const struct listing *files, struct reopened *out) {
    for (size_t i = 0; i < listing_count(files); i++) {
        const char *path = listing_path(files, i);
        if (!text_starts_with(path, stem) || path[strlen(stem)] != '.') continue;
        struct graph graph;
        enum record_status status = graph_file_read(path, &graph);
        if (status != RECORD_OK) TEXT_SET(out->damage, "%s %s", path, record_status_text(status));
        bool newer = status == RECORD_OK && graph.sample >= out->graph.sample;
        graph_free(newer ? &out->graph : &graph);
        if (newer) out->graph = graph;
        if (newer) TEXT_SET(out->path, "%s", path);
    }
    return out->graph.nodes.count > 0;
}

bool reopened_open(const struct diagnosis *diagnosis, const struct listing *runs, long pid, struct reopened *out) {
    static const char *const suffixes[] = {GRAPH_SUFFIX, REQUESTED_SUFFIX, OUT_OF_MEMORY_SUFFIX, PEAK_SUFFIX};
    *out = (struct reopened){0};
    struct listing files = {0};
    for (size_t run = 0; run < listing_count(runs); run++) {
        for (size_t i = 0; i < COUNT_OF(suffixes); i++) folder_list(listing_path(runs, run), "", suffixes[i], &files);
    }
    VEC(struct candidate) candidates = {0};
    vec_each(const struct process, process, &diagnosis->processes)
        vec_push(&candidates, (struct candidate){process, false});
    if (diagnosis->findings.count && candidates.count) {
        vec_each(const uint32_t, index, &diagnosis->findings.items[0].processes) candidates.items[*index].leaks = true;
    }
    vec_sort(&candidates, tells_more);
    bool found = false;
    for (size_t i = 0; !found && i < candidates.count; i++) {
        const struct process *process = candidates.items[i].process;
        out->pid = process->pid;
        found = (!pid || process->pid == pid) && read_newest(diagnosis_text(diagnosis, process->stem), &files, out) &&
                reopened_read_timeline(diagnosis, process, &out->timeline);
        if (!found) reopened_close(out);
    }
    if (found) analysis_run(&out->graph, &out->timeline, &out->analysis);
    vec_free(&candidates);
    listing_free(&files);
    return found;
}

void reopened_close(struct reopened *reopened) {
    analysis_free(&reopened->analysis);
    graph_free(&reopened->graph);
    timeline_free(&reopened->timeline);
}
