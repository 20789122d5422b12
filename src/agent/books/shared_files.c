#include "agent/books/shared_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/shm.h>
#include <sys/stat.h>

#include "agent/ledger/ledger.h"
#include "agent/ledger/sites.h"
#include "base/text.h"

enum { FEWEST_TO_SWEEP = 256, STAT_BLOCK = 512 };

struct shared_file {
    char path[128];    /* empty for a segment */
    uint64_t identity; /* see mappings_file_id; or the segment's id */
    int64_t size;
    int64_t before; /* what it had when it was first seen */
    int64_t counted;
    uint32_t site;
};

/* The pages of one that keeps its size are only being touched for the first time. An attached segment is among the
 * process's own pages. Returns false once it is gone. */
static bool measure(struct shared_file *file) {
    struct stat status;
    struct shmid_ds segment;
    if (!file->path[0]) {
        if (shmctl((int)file->identity, IPC_STAT, &segment) != 0) return false;
        file->counted = segment.shm_nattch ? 0 : (int64_t)segment.shm_segsz;
        return true;
    }
    if (stat(file->path, &status) != 0 || mappings_file_id(status.st_dev, status.st_ino) != file->identity)
        return false;
    if (status.st_size != file->size || !(file->counted || file->before))
        file->counted = MAX(status.st_blocks * STAT_BLOCK - file->before, 0);
    file->size = status.st_size;
    return true;
}

void shared_files_sweep(void) {
    size_t kept = 0;
    map_free(&recording.shared_files.by_identity);
    vec_each(struct shared_file, file, &recording.shared_files.list) {
        int64_t before = file->counted;
        bool is_there = measure(file);
        int64_t now = is_there ? file->counted : 0;
        if (now != before) tallies_add(file->site, (struct tally){now - before, (now > 0) - (before > 0)});
        if (!is_there) continue;
        *map_slot(&recording.shared_files.by_identity, file->identity + 1) = (uint32_t)kept + 1;
        recording.shared_files.list.items[kept++] = *file;
    }
    recording.shared_files.list.count = recording.shared_files.after_sweep = kept;
}

static void add_file(void *argument) {
    const struct shared_file *file = argument;
    if (recording.shared_files.list.count >= FEWEST_TO_SWEEP + 2 * recording.shared_files.after_sweep)
        shared_files_sweep();
    uint32_t *index = map_slot(&recording.shared_files.by_identity, file->identity + 1);
    if (*index) {
        TEXT_SET(recording.shared_files.list.items[*index - 1].path, "%s", file->path);
    } else {
        vec_push(&recording.shared_files.list, *file);
        *index = (uint32_t)recording.shared_files.list.count;
    }
}

/* PyTorch removes its own with their last mapping, and the ledger has the mappings. One that is known gets the new
 * name. */
static void add_named(const char *path, uint32_t site, bool is_new) {
    struct stat status;
    if (text_starts_with(path, SHARED_FOLDER "torch_") || stat(path, &status) != 0 || !S_ISREG(status.st_mode)) return;
    struct shared_file file = {.identity = mappings_file_id(status.st_dev, status.st_ino),
                               .size = is_new ? 0 : status.st_size,
                               .before = is_new ? 0 : status.st_blocks * STAT_BLOCK,
                               .site = sites_of_resource(site, RESOURCE_SHARED_FILES)};
    if (file.site && TEXT_SET(file.path, "%s", path)) agent_locked(add_file, &file);
}

static bool may_write(int descriptor) { return (fcntl(descriptor, F_GETFL) & O_ACCMODE) != O_RDONLY; }

void shared_files_add(const char *path, int descriptor, uint32_t site) {
    if (may_write(descriptor)) add_named(path, site, false);
}

void shared_files_see_rename(const char *path, uint32_t site) { add_named(path, site, true); }

void shared_files_add_segment(int id, uint32_t site) {
    struct shmid_ds segment;
    struct shared_file file = {.identity = (uint64_t)id, .site = sites_of_resource(site, RESOURCE_SHARED_FILES)};
    if (file.site && shmctl(id, IPC_STAT, &segment) == 0 && segment.shm_cpid == getpid()) agent_locked(add_file, &file);
}

void shared_files_adopt(void) {
    DIR *all = opendir("/proc/self/fd");
    for (const struct dirent *entry = all ? readdir(all) : NULL; entry; entry = readdir(all)) {
        char path[32];
        char target[128] = "";
        if (!TEXT_SET(path, "/proc/self/fd/%s", entry->d_name) || readlink(path, target, sizeof(target) - 1) <= 0)
            continue;
        bool is_named = text_starts_with(target, SHARED_FOLDER);
        if (is_named || text_starts_with(target, "/memfd:"))
            shared_files_add(is_named ? target : path, (int)strtol(entry->d_name, NULL, 10), SITE_NO_FRAME);
    }
    if (all) closedir(all);
}
