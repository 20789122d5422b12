#include "record/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "record/facts.h"
#include "record/graph_file.h"
#include "record/timeline_file.h"

void listing_add(struct listing *listing, const char *path) {
    size_t known = listing->names.text.count;
    name_id name = names_add(&listing->names, path);
    if (listing->names.text.count > known) vec_push(&listing->paths, name);
}

void listing_free(struct listing *listing) {
    names_free(&listing->names);
    vec_free(&listing->paths);
}

bool folder_list(const char *folder, const char *prefix, const char *suffix, struct listing *out) {
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, versionsort);
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        char path[PATH_MAX];
        bool wanted = name[0] != '.' && text_starts_with(name, prefix) && text_ends_with(name, suffix);
        if (wanted && TEXT_SET(path, "%s/%s", folder, name)) listing_add(out, path);
        free(entries[i]);
    }
    free((void *)entries);
    return count >= 0;
}

void folder_delete_files(const char *folder, const char *suffix) {
    struct listing files = {0};
    folder_list(folder, "", suffix, &files);
    for (size_t i = 0; i < listing_count(&files); i++) unlink(listing_path(&files, i));
    listing_free(&files);
}

struct run {
    size_t index;
    double started;
    double ended;
};

/* A run that was killed has no end on record, and lasted until its files were last written. */
static double last_written(const char *folder) {
    struct listing files = {0};
    folder_list(folder, "", TIMELINE_SUFFIX, &files);
    double latest = 0;
    for (size_t i = 0; i < listing_count(&files); i++) {
        struct stat status;
        if (stat(listing_path(&files, i), &status) == 0)
            latest = MAX(latest, (double)status.st_mtim.tv_sec + (double)status.st_mtim.tv_nsec / 1e9);
    }
    listing_free(&files);
    return latest;
}

/* Returns false, with no problem, for a folder that has no run file. */
static bool read_run(const char *folder, struct run *out, text *problem) {
    char path[PATH_MAX];
    TEXT_SET(path, "%s/" RUN_FILE, folder);
    if (lstat(path, &(struct stat){0}) != 0 && errno != EACCES) return false;
    struct timeline facts;
    enum record_status status = timeline_file_read(path, RECORD_RUN, &facts);
    bool readable = record_is_usable(status);
    if (readable) {
        out->started = strtod(timeline_fact(&facts, FACT_STARTED), NULL);
        out->ended = timeline_fact(&facts, FACT_ENDED)[0] ? strtod(timeline_fact(&facts, FACT_ENDED), NULL)
                                                          : last_written(folder);
    } else if (!problem->count) {
        text_add(problem, "%s %s", path, record_status_text(status));
    }
    timeline_free(&facts);
    return readable;
}

static bool ends_later(const void *left, const void *right) {
    return ((const struct run *)left)->ended > ((const struct run *)right)->ended;
}

bool folder_find_job(const char *folder, struct listing *runs, text *problem) {
    struct run run = {0};
    struct listing entries = {0};
    if (!folder_list(folder, "", "", &entries)) {
        text_add(problem, "cannot read %s: %s", folder, strerror(errno));
    } else if (read_run(folder, &run, problem)) {
        listing_add(runs, folder);
    } else if (!problem->count) {
        VEC(struct run) found = {0};
        for (; run.index < listing_count(&entries); run.index++) {
            if (!read_run(listing_path(&entries, run.index), &run, problem)) continue;
            run.ended = MAX(run.ended, run.started);
            vec_push(&found, run);
        }
        vec_sort(&found, ends_later);
        double earliest = found.count ? found.items[0].started : 0;
        for (size_t i = 0; i < found.count && found.items[i].ended >= earliest; i++) {
            listing_add(runs, listing_path(&entries, found.items[i].index));
            earliest = MIN(earliest, found.items[i].started);
        }
        if (!found.count && !problem->count)
            text_add(problem, "%s holds no Stanch record; `stanch run -o DIR` makes one", folder);
        vec_free(&found);
    }
    listing_free(&entries);
    return !problem->count;
}

bool folder_run_has_ended(const char *run) {
    char path[PATH_MAX];
    struct timeline facts;
    TEXT_SET(path, "%s/" RUN_FILE, run);
    timeline_file_read(path, RECORD_RUN, &facts);
    bool ended = timeline_fact(&facts, FACT_ENDED)[0] != '\0';
    timeline_free(&facts);
    return ended;
}

bool folder_await_snapshots(const char *run) {
    struct listing unfinished = {0};
    folder_list(run, "", UNFINISHED_SUFFIX, &unfinished);
    bool waited = false;
    for (size_t i = 0; i < listing_count(&unfinished); i++) {
        int descriptor = file_open(listing_path(&unfinished, i), O_RDONLY | O_NONBLOCK | O_NOFOLLOW);
        if (descriptor < 0) continue;
        if (flock(descriptor, LOCK_SH | LOCK_NB) != 0) waited |= flock(descriptor, LOCK_SH) == 0;
        file_close(descriptor);
    }
    listing_free(&unfinished);
    return waited;
}

void folder_snapshot_problem(const struct listing *files, const char *stem, text *out) {
    size_t length = strlen(stem);
    for (size_t i = listing_count(files); i-- > 0 && !out->count;) {
        const char *path = listing_path(files, i);
        if (strncmp(path, stem, length) != 0 || path[length] != '.' || !text_ends_with(path, UNFINISHED_SUFFIX))
            continue;
        const char *after_number = strchr(path + length + 1, '.');
        int error = after_number ? (int)strtol(after_number + 1, NULL, 10) : 0;
        if (!error) text_add(out, "it was killed, or ran out of memory");
        if (error == ENOMEM) text_add(out, SNAPSHOT_GIVEN_UP " (" SNAPSHOT_NO_ROOM ")");
        if (!out->count) text_add(out, SNAPSHOT_FAILED " (%s)", strerror(error));
    }
}
