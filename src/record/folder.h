/* Finds records on disk. This uses malloc, so it is not for the agent. */
#ifndef STANCH_RECORD_FOLDER_H
#define STANCH_RECORD_FOLDER_H

#include "base/names.h"
#include "base/text.h"

/* A list of paths. */
struct listing {
    struct names names;
    id_vec paths;
};

static inline size_t listing_count(const struct listing *listing) { return listing->paths.count; }
static inline const char *listing_path(const struct listing *listing, size_t index) {
    return names_get(&listing->names, listing->paths.items[index]);
}
/* A path that is already there is not added again. */
void listing_add(struct listing *listing, const char *path);
void listing_free(struct listing *listing);

/* Adds the folder's entries with this prefix and suffix, numbers in their natural order. Fails with errno set. */
bool folder_list(const char *folder, const char *prefix, const char *suffix, struct listing *out);
/* Deletes the folder's files with this suffix, as far as it can. */
void folder_delete_files(const char *folder, const char *suffix);
/* Adds `folder` if it is a run, and otherwise the runs of the newest job in it. On failure `problem` says why. */
bool folder_find_job(const char *folder, struct listing *runs, text *problem);
/* False for a run that goes on, and for one that was killed. */
bool folder_run_has_ended(const char *run);
/* Waits for the snapshots that are being written, and says whether there were any. */
bool folder_await_snapshots(const char *run);
/* Says why the latest of a process's unfinished snapshots failed, if it has any. `stem` is the path of the
 * process's files without their suffixes. */
void folder_snapshot_problem(const struct listing *files, const char *stem, text *out);

#endif
