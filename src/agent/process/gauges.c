#include "agent/core/recording.h"

#include <dirent.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "agent/process/gauges.h"
#include "agent/snapshot/headroom.h"
#include "agent/snapshot/snapshot_child.h"
#include "base/file.h"
#include "base/text.h"
#include "foreign/glibc/glibc.h"

/* Their cost grows with the heap and the machine, so after a first allowance they get a small share of the time. */
#define FREE_SECONDS 0.25
#define SHARE_OF_TIME 0.002

enum { MOST_DESCENDANTS = 4096 };

static double seconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* 0 for a process that has ended, and for a snapshot's child. */
static long parent_of(long pid) {
    char path[48];
    char status[512];
    TEXT_SET(path, "/proc/%ld/stat", pid);
    const char *name_end = file_read_start(path, status, sizeof(status)) ? strrchr(status, ')') : NULL;
    if (strstr(status, "(" SNAPSHOT_PROCESS_NAME ")")) return 0;
    return name_end && strlen(name_end) > 4 && name_end[2] != 'Z' ? strtol(name_end + 4, NULL, 10) : 0;
}

static bool is_among(const pid_t *pids, size_t count, long pid) {
    while (count && pids[count - 1] != pid) count--;
    return count > 0;
}

/* Ids mostly rise, so one pass meets a parent before its children. */
static void count_descendants(struct gauge *gauge) {
    static pid_t family[MOST_DESCENDANTS];
    siginfo_t ignored;
    DIR *all = waitid(P_ALL, 0, &ignored, WEXITED | WNOHANG | WNOWAIT) == 0 ? opendir("/proc") : NULL;
    if (!all) return;
    size_t count = 1;
    family[0] = getpid();
    for (const struct dirent *entry = readdir(all); entry && count < MOST_DESCENDANTS; entry = readdir(all)) {
        long pid = strtol(entry->d_name, NULL, 10);
        if (pid && is_among(family, count, parent_of(pid))) family[count++] = (pid_t)pid;
    }
    closedir(all);
    gauge->descendants = (uint32_t)count - 1;
    char path[48];
    TEXT_SET(path, "/proc/%d/smaps_rollup", family[(count + 1) / 2 % count]);
    /* One child says nothing of a pile, and this is the slow part. */
    if (count > 3) gauge->descendant_size = file_number(path, "Private_Dirty:", 0) * KIB;
}

static uint64_t room_for_mappings(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return 0;
    uint64_t mapped = file_number("/proc/self/status", "VmSize:", 0) * KIB;
    return limit.rlim_cur > mapped ? limit.rlim_cur - mapped : 1;
}

/* The cgroup's files take more stack than the smallest thread has. */
static uint64_t room_on_machine(void) {
    size_t size = SIZE_MAX;
    pthread_attr_t attributes;
    if (syscall(SYS_gettid) != getpid()) {
        if (pthread_getattr_np(pthread_self(), &attributes) != 0) return 0;
        pthread_attr_getstacksize(&attributes, &size);
        pthread_attr_destroy(&attributes);
    }
    uint64_t room = size >= 256 * KIB ? headroom_measure("") : UINT64_MAX;
    return room >= (uint64_t)1 << 62 ? 0 : room | 1;
}

static void add_gauge(void *argument) {
    struct gauge *gauge = argument;
    gauge->samples = (uint32_t)agent.timeline.samples.count;
    vec_push(&agent.timeline.gauges, *gauge);
}

void gauges_read(void) {
    double now = seconds(CLOCK_MONOTONIC);
    if (recording.gauges.first_read == 0) recording.gauges.first_read = now;
    if (recording.gauges.spent > FREE_SECONDS + SHARE_OF_TIME * (now - recording.gauges.first_read)) return;
    recording.gauges.spent -= seconds(CLOCK_THREAD_CPUTIME_ID);
    int saved_errno = errno;
    bool entered = agent_enter();
    struct gauge gauge = {.resident = file_number("/proc/self/status", "RssAnon:", 0) * KIB};
    gauge.malloc_free = glibc_totals().free;
    gauge.room = room_on_machine();
    gauge.own_room = room_for_mappings();
    if (agent.forked) gauge.shared = file_number("/proc/self/smaps_rollup", "Shared_Dirty:", 0) * KIB;
    count_descendants(&gauge);
    if (entered) agent_leave();
    errno = saved_errno;
    agent_locked(add_gauge, &gauge);
    recording.gauges.spent += seconds(CLOCK_THREAD_CPUTIME_ID);
}
