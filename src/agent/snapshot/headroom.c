#include "agent/snapshot/headroom.h"

#include <string.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/text.h"

enum { LONGEST_PATH = 1024 };

/* Under memory.oom.group=1, as on Kubernetes, a kill of the snapshot would take the job along. */
#define USUAL_RESERVE (48 * MIB)
#define RESERVE_IN_OOM_GROUP (128 * MIB)

static const struct hierarchy {
    const char *line; /* how its line in /proc/self/cgroup begins, after the number */
    const char *mount;
    const char *limit;
    const char *usage;
    const char *reclaimable;
} hierarchies[] =
    {
        {"::", "/sys/fs/cgroup", "memory.max", "memory.current", "\ninactive_file "},
        {":memory:", "/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes",
         "\ntotal_inactive_file "},
    },
  task_hierarchies[COUNT_OF(hierarchies)] = {
      {"::", "/sys/fs/cgroup", "pids.max", "pids.current", NULL},
      {":pids:", "/sys/fs/cgroup/pids", "pids.max", "pids.current", NULL},
  };

static uint64_t number_in(const char *folder, const char *name, const char *key, uint64_t missing) {
    char path[LONGEST_PATH];
    TEXT_SET(path, "%s/%s", folder, name);
    return file_number(path, key, missing);
}

/* Files that were read long ago count as used, but the kernel drops them before it ends anything. */
static uint64_t room_in(const struct hierarchy *hierarchy, const char *folder) {
    uint64_t limit = number_in(folder, hierarchy->limit, "", UINT64_MAX);
    if (limit >= (uint64_t)1 << 62) return UINT64_MAX;
    uint64_t usage = number_in(folder, hierarchy->usage, "", 0);
    uint64_t reclaimable = hierarchy->reclaimable ? number_in(folder, "memory.stat", hierarchy->reclaimable, 0) : 0;
    usage -= MIN(usage, reclaimable);
    return limit - MIN(limit, usage);
}

static uint64_t spares_others(const struct hierarchy *hierarchy, const char *folder) {
    (void)hierarchy;
    return !number_in(folder, "memory.oom.group", "", 0);
}

typedef uint64_t (*measure)(const struct hierarchy *hierarchy, const char *folder);

/* In a container the process's own group is often mounted at the top, under no name. Going up finds that too. */
static uint64_t least_from(const char *root, const struct hierarchy *hierarchy, const char *group, measure of_group) {
    char folder[LONGEST_PATH];
    TEXT_SET(folder, "%s%s", root, hierarchy->mount);
    char *top = folder + strlen(folder);
    TEXT_APPEND(folder, "%.*s", (int)strcspn(group, "\n"), group);
    uint64_t least = UINT64_MAX;
    for (char *end = top + strlen(top); end && end >= top; end = strrchr(folder, '/')) {
        *end = '\0';
        uint64_t value = of_group(hierarchy, folder);
        least = MIN(least, value);
    }
    return least;
}

static uint64_t least_of_groups(const char *root, const struct hierarchy *versions, measure of_group) {
    char path[LONGEST_PATH];
    char groups[4 * KIB];
    TEXT_SET(path, "%s/proc/self/cgroup", root);
    file_read_start(path, groups, sizeof(groups));
    uint64_t least = UINT64_MAX;
    for (const struct hierarchy *hierarchy = versions; hierarchy < versions + COUNT_OF(hierarchies); hierarchy++) {
        const char *line = strstr(groups, hierarchy->line);
        uint64_t value = line ? least_from(root, hierarchy, line + strlen(hierarchy->line), of_group) : UINT64_MAX;
        least = MIN(least, value);
    }
    return least;
}

uint64_t headroom_measure(const char *root) {
    char path[LONGEST_PATH];
    TEXT_SET(path, "%s/proc/meminfo", root);
    uint64_t on_machine = file_number(path, "MemAvailable:", UINT64_MAX / KIB) * KIB;
    uint64_t in_groups = least_of_groups(root, hierarchies, room_in);
    return MIN(on_machine, in_groups);
}

uint64_t headroom_reserve(const char *root) {
    return least_of_groups(root, hierarchies, spares_others) ? USUAL_RESERVE : RESERVE_IN_OOM_GROUP;
}

/* The load average has the count of the machine's tasks after a slash. */
uint64_t headroom_in_tasks(const char *root) {
    static const char *const limits[] = {"pid_max", "threads-max"};
    char path[LONGEST_PATH];
    TEXT_SET(path, "%s/proc/loadavg", root);
    uint64_t tasks = file_number(path, "/", 0);
    uint64_t room = least_of_groups(root, task_hierarchies, room_in);
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        TEXT_SET(path, "%s/proc/sys/kernel/%s", root, limits[i]);
        uint64_t limit = file_number(path, "", UINT64_MAX);
        if (limit > tasks) room = MIN(room, limit - tasks);
    }
    return room;
}
