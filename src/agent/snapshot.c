#include "agent/snapshot.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "agent/headroom.h"
#include "agent/loader.h"
#include "base/file.h"
#include "base/text.h"
#include "record/facts.h"
#include "record/graph_file.h"

/* A clone copies the page tables, which take about this share of what they map. */
enum { BYTES_PER_PAGE_TABLE_BYTE = 256 };

/* Each of the other purposes has one slot after those for leaks. */
static struct slot {
    pid_t child;
    unsigned number;
} slots[GRAPHS_KEPT + PURPOSE_COUNT - 1];
static pid_t cancelled[16]; /* killed, and not yet collected */
static unsigned taken;
static unsigned taken_for_leaks;

void snapshot_restart(void) {
    memset(slots, 0, sizeof(slots));
    memset(cancelled, 0, sizeof(cancelled));
    taken = taken_for_leaks = 0;
}

static void note_problem(const char *what, const char *why) {
    char problem[256];
    TEXT_SET(problem, "%s (%s)", what, why);
    timeline_set_fact(&agent.timeline, FACT_SNAPSHOT_PROBLEM, problem);
    agent_flush();
}

static void note_no_room(void) { note_problem(SNAPSHOT_GIVEN_UP, SNAPSHOT_NO_ROOM); }

/* Returns false if the child is still at work. */
static bool collect(pid_t *child, int options, int *status) {
    long ended = 0;
    do {
        ended = syscall(SYS_wait4, *child, status, options | __WALL, NULL);
    } while (ended < 0 && errno == EINTR);
    if (ended != 0) *child = 0;
    return ended != 0;
}

static void remove_unfinished(const struct slot *slot, int error) {
    char path[PATH_MAX];
    snapshot_child_path(path, slot->number, error);
    unlink(path);
}

/* A job can outrun its snapshots. The newest shows the most, so the oldest gives way. */
static void cancel(struct slot *slot) {
    pid_t *place = &cancelled[slot->number % COUNT_OF(cancelled)];
    int ignored = 0;
    if (*place) collect(place, 0, &ignored);
    /* The child leads a process group, unless it has only just begun. */
    kill(slot->child, SIGKILL);
    kill(-slot->child, SIGKILL);
    *place = slot->child;
    slot->child = 0;
    remove_unfinished(slot, 0);
}

static void reap(struct slot *slot, int options) {
    int status = 0;
    if (!slot->child || !collect(&slot->child, options, &status)) return;
    remove_unfinished(slot, 0);
    if (WIFEXITED(status) && WEXITSTATUS(status)) remove_unfinished(slot, WEXITSTATUS(status));
    if (WIFSIGNALED(status)) {
        char why[32];
        TEXT_SET(why, "signal %d", WTERMSIG(status));
        note_problem("the process that read the heap was killed", why);
    } else if (WEXITSTATUS(status) == ENOMEM) {
        note_no_room();
    } else if (WEXITSTATUS(status)) {
        note_problem(SNAPSHOT_FAILED, agent_error_text(WEXITSTATUS(status)));
    }
}

/* With no exit signal and no fork handlers, the job cannot tell that it has a child. A debugger would
 * take such a child for a thread. */
static long clone_self(struct order *order) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) return -1;
    order->all_clear = ends[1];
    order->spare = ends[0];
    sigset_t all;
    sigset_t usual;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &usual);
    long child = syscall(SYS_clone, (long)CLONE_UNTRACED, 0L, 0L, 0L, 0L);
    if (child == 0) snapshot_child_run(order);
    file_close(ends[1]);
    if (child > 0) syscall(SYS_ppoll, &(struct pollfd){.fd = ends[0]}, 1, &(struct timespec){.tv_sec = 2}, NULL, 0);
    file_close(ends[0]);
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
    return child;
}

static bool is_shortage(int error) { return error == EMFILE || error == ENFILE || error == EAGAIN || error == ENOMEM; }

static void start_child(struct order *order, struct slot *slot) {
    slot->number = taken++;
    char unfinished[PATH_MAX];
    snapshot_child_path(unfinished, slot->number, 0);
    order->serial = slot->number;
    order->unfinished = unfinished;
    order->descriptor = file_open(order->unfinished, O_WRONLY | O_CREAT | O_TRUNC);
    if (order->descriptor < 0) {
        order->is_put_off = is_shortage(errno);
        note_problem("its file could not be made", agent_error_text(errno));
        order->unfinished = NULL;
        return;
    }
    /* The child inherits the lock, and so tells readers of the record to wait for it. */
    flock(order->descriptor, LOCK_EX);
    long child = clone_self(order);
    file_close(order->descriptor);
    if (child > 0) {
        slot->child = (pid_t)child;
    } else {
        order->is_put_off = is_shortage(errno);
        note_problem("the process could not be cloned", agent_error_text(errno));
        unlink(order->unfinished);
    }
    order->unfinished = NULL;
}

/* Under the lock, so that the child finds the agent's tables whole. While the child lives, each page that the job
 * writes is copied. Where there may not be room for that, the job waits, and the child watches its own use. */
static void take(void *argument) {
    struct order *order = argument;
    struct slot *slot =
        &slots[order->purpose == FOR_LEAK ? taken_for_leaks % GRAPHS_KEPT : GRAPHS_KEPT + order->purpose - 1];
    reap(slot, WNOHANG);
    if (slot->child) cancel(slot);

    uint64_t room = headroom_measure("");
    uint64_t resident = file_number("/proc/self/status", "RssAnon:", 0) * KIB;
    if (room < 2 * HEADROOM_RESERVE + resident / BYTES_PER_PAGE_TABLE_BYTE) {
        note_no_room();
        return;
    }
    order->number = taken_for_leaks;
    start_child(order, slot);
    taken_for_leaks += order->purpose == FOR_LEAK && slot->child;
    if (room < 2 * resident + 8 * HEADROOM_RESERVE) reap(slot, 0);
}

/* The child reads the list of libraries, which must not be half-changed. Whoever keeps it for long only reads it. */
static void place(struct order *order) {
    int saved_errno = errno;
    bool held = loader_hold(LOADER_LIST);
    agent_locked(take, order);
    if (held) loader_release(LOADER_LIST);
    errno = saved_errno;
}

bool snapshot_take(enum purpose purpose, struct failed_allocation failed) {
    struct order order = {.purpose = purpose, .failed = failed, .stack_in_use = (uintptr_t)__builtin_frame_address(0)};
    place(&order);
    return !order.is_put_off;
}

void snapshot_ask(PyObject **target) {
    struct order order = {
        .purpose = FOR_QUESTION, .target = target, .stack_in_use = (uintptr_t)__builtin_frame_address(0)};
    place(&order);
}

static void reap_all(void *argument) {
    bool *at_work = argument;
    for (struct slot *slot = slots; slot < slots + COUNT_OF(slots); slot++) {
        reap(slot, WNOHANG);
        *at_work |= slot->child != 0;
    }
    int ignored = 0;
    for (size_t i = 0; i < COUNT_OF(cancelled); i++)
        *at_work |= cancelled[i] && !collect(&cancelled[i], WNOHANG, &ignored);
}

bool snapshot_reap(void) {
    bool at_work = false;
    return agent_locked(reap_all, &at_work) && at_work;
}
