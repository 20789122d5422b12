#include "agent/core/recording.h"

#include <dirent.h>
#include <pthread.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "agent/alloc/other_allocators.h"
#include "agent/books/books.h"
#include "agent/books/gauges.h"
#include "agent/books/stocks.h"
#include "agent/snapshot/headroom.h"
#include "agent/snapshot/snapshot_child.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "foreign/glibc/glibc.h"

/* Their cost grows with the heap and the machine, so after a first allowance they get a small share of the time. */
#define FREE_SECONDS 0.25
#define SHARE_OF_TIME 0.001
/* The job waits for an audit. The longest may take the first of these and that share, up to the second. */
#define FIRST_AUDIT_SECONDS 0.1
#define LONGEST_AUDIT_SECONDS 2.0

enum { MOST_DESCENDANTS = 4096, OWED_SHARE = 6, LONG_LOOP = 24 };

double gauges_cpu_seconds(void) { return clock_seconds(CLOCK_THREAD_CPUTIME_ID); }

/* 0 for a snapshot's child. One that has ended keeps its id until it is waited for. */
static long parent_of(long pid) {
    char path[48];
    char status[512];
    TEXT_SET(path, "/proc/%ld/stat", pid);
    const char *name_end = file_read_start(path, status, sizeof(status)) ? strrchr(status, ')') : NULL;
    if (strstr(status, "(" SNAPSHOT_PROCESS_NAME ")")) return 0;
    return name_end && strlen(name_end) > 4 ? strtol(name_end + 4, NULL, 10) : 0;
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

static uint64_t field_of(const char *status, const char *key) {
    const char *found = strstr(status, key);
    return found ? strtoull(found + strlen(key), NULL, 10) : 0;
}

struct status {
    struct totals totals;
    uint64_t threads;
};

static void read_status(void *argument) {
    struct status *out = argument;
    char status[4 * KIB];
    file_read_start("/proc/self/status", status, sizeof(status));
    out->totals.anonymous = (int64_t)(field_of(status, "RssAnon:") * KIB);
    out->totals.shared = (int64_t)(field_of(status, "RssShmem:") * KIB);
    out->totals.files = (int64_t)(field_of(status, "RssFile:") * KIB);
    out->threads = field_of(status, "Threads:");
}

static void read_all(struct allowance allowance) {
    struct glibc_totals heaps = glibc_totals();
    struct status status = {.totals = {.malloc_free = heaps.used ? (int64_t)heaps.free : -1,
                                       .other_free = (int64_t)other_allocators_free()}};
    agent_locked(read_status, &status);
    struct gauge gauge = {.resident = (uint64_t)status.totals.anonymous, .malloc_free = heaps.free};
    gauge.room = room_on_machine();
    gauge.own_room = room_for_mappings();
    if (agent.forked) gauge.shared = file_number("/proc/self/smaps_rollup", "Shared_Dirty:", 0) * KIB;
    count_descendants(&gauge);
    agent_locked(add_gauge, &gauge);
    if (status.totals.anonymous) books_balance(status.totals, allowance);
    if (status.threads) stocks_read(status.threads, gauge.descendants);
}

struct turn {
    bool is_at_step;
    uint64_t fewest; /* turns of its loop */
    bool is_owed;
};

/* A loop must not go unread because an earlier one has used up the time. These readings are few, as a logarithm is. */
static void take_turn(void *argument) {
    struct turn *turn = argument;
    const struct timeline *timeline = &agent.timeline;
    uint32_t clock = timeline->samples.count ? vec_last(&timeline->samples)->clock : 0;
    struct counter *counter = &recording.counters[turn->is_at_step ? recording.policy.step : clock];
    if (!turn->is_at_step &&
        (!recording.policy.step || !timeline->locations.items[timeline->clocks.items[clock].location].user))
        return;
    turn->is_owed = counter->written >= MAX(counter->next_gauge, turn->fewest);
    if (turn->is_owed) counter->next_gauge = counter->written + counter->written / OWED_SHARE + 1;
}

void gauges_read(bool is_at_step) {
    double now = clock_seconds(CLOCK_MONOTONIC);
    if (recording.gauges.first_read == 0) recording.gauges.first_read = now;
    double earned = SHARE_OF_TIME * (now - recording.gauges.first_read);
    bool has_time = (double)RELAXED_GET(recording.gauges.microseconds) / 1e6 <= FREE_SECONDS + earned;
    struct turn turn = {is_at_step, has_time || is_at_step ? FIRST_REVIEW : LONG_LOOP, false};
    agent_locked_briefly(take_turn, &turn);
    if (!turn.is_owed && !(is_at_step && has_time)) return;
    double began = gauges_cpu_seconds();
    int saved_errno = errno;
    bool entered = agent_enter();
    read_all((struct allowance){MIN(FIRST_AUDIT_SECONDS + earned, LONGEST_AUDIT_SECONDS), has_time});
    if (entered) agent_leave();
    errno = saved_errno;
    RELAXED_ADD(recording.gauges.microseconds, (uint64_t)((gauges_cpu_seconds() - began) * 1e6));
}
