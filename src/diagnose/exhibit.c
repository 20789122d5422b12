#include "diagnose/exhibit.h"

#include <string.h>
#include <sys/stat.h>

#include "diagnose/native_lines.h"
#include "record/graph_file.h"
#include "record/timeline_file.h"

struct candidate {
    const struct process *process;
    const char *path;
    bool leaks;
    double written;
};

bool exhibit_read_timeline(const struct diagnosis *diagnosis, const struct process *process, struct timeline *out) {
    char path[PATH_MAX];
    TEXT_SET(path, "%s" TIMELINE_SUFFIX, diagnosis_text(diagnosis, process->stem));
    enum record_status status = timeline_file_read(path, RECORD_TIMELINE, out);
    if (status != RECORD_OK && status != RECORD_CUT_SHORT) return false;
    native_lines_resolve(out);
    return true;
}

static struct candidate weigh(const struct diagnosis *diagnosis, const char *path) {
    struct candidate candidate = {.path = path};
    struct stat status;
    if (stat(path, &status) != 0) return candidate;
    candidate.written = (double)status.st_mtim.tv_sec + (double)status.st_mtim.tv_nsec / 1e9;
    vec_each(const struct process, process, &diagnosis->processes) {
        const char *stem = diagnosis_text(diagnosis, process->stem);
        if (text_starts_with(path, stem) && path[strlen(stem)] == '.') candidate.process = process;
    }
    if (!diagnosis->findings.count) return candidate;
    vec_each(const uint32_t, index, &diagnosis->findings.items[0].processes)
        candidate.leaks |= &diagnosis->processes.items[*index] == candidate.process;
    return candidate;
}

/* Newer files come later in a listing too, which decides where a copy has lost their times. */
static bool is_worse(const void *left_pointer, const void *right_pointer) {
    const struct candidate *left = left_pointer;
    const struct candidate *right = right_pointer;
    return left->leaks != right->leaks ? right->leaks : left->written < right->written;
}

static bool read_candidate(const struct diagnosis *diagnosis, const struct candidate *candidate, struct exhibit *out) {
    if (exhibit_read_timeline(diagnosis, candidate->process, &out->timeline) &&
        graph_file_read(candidate->path, &out->graph) == RECORD_OK) {
        out->pid = candidate->process->pid;
        TEXT_SET(out->path, "%s", candidate->path);
        analysis_run(&out->graph, &out->timeline, &out->analysis);
        return true;
    }
    out->damaged++;
    graph_free(&out->graph);
    timeline_free(&out->timeline);
    return false;
}

bool exhibit_open(const struct diagnosis *diagnosis, const struct listing *runs, long pid, struct exhibit *out) {
    static const char *const suffixes[] = {GRAPH_SUFFIX, REQUESTED_SUFFIX, OUT_OF_MEMORY_SUFFIX};
    *out = (struct exhibit){0};
    struct listing files = {0};
    for (size_t run = 0; run < listing_count(runs); run++) {
        for (size_t i = 0; i < COUNT_OF(suffixes); i++) folder_list(listing_path(runs, run), "", suffixes[i], &files);
    }
    VEC(struct candidate) candidates = {0};
    for (size_t i = 0; i < listing_count(&files); i++) {
        struct candidate candidate = weigh(diagnosis, listing_path(&files, i));
        if (candidate.process && (!pid || candidate.process->pid == pid)) vec_push(&candidates, candidate);
    }
    vec_sort(&candidates, is_worse);
    bool found = false;
    for (size_t i = candidates.count; !found && i-- > 0;) found = read_candidate(diagnosis, &candidates.items[i], out);
    vec_free(&candidates);
    listing_free(&files);
    return found;
}

void exhibit_close(struct exhibit *exhibit) {
    analysis_free(&exhibit->analysis);
    graph_free(&exhibit->graph);
    timeline_free(&exhibit->timeline);
}
