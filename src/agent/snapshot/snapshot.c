#include "agent/snapshot/snapshot.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "agent/core/allocator_table.h"
#include "agent/ledger/pinned_pages.h"
#include "agent/snapshot/headroom.h"
#include "agent/snapshot/withheld_data.h"
#include "base/file.h"
#include "base/text.h"
#include "foreign/glibc/glibc.h"
#include "record/broker.h"
#include "record/facts.h"
#include "record/graph_file.h"

/* A clone copies the page tables, which take about this share of what they map. */
enum { BYTES_PER_PAGE_TABLE_BYTE = 256 };

enum { SECONDS_FOR_ALL_CLEAR = 2 };

_Static_assert(SNAPSHOT_SLOTS == SNAPSHOT_LANES * GRAPHS_KEPT + PURPOSE_COUNT - 1,
               "each other purpose has a slot after those for leaks");

static pid_t own_children[16]; /* see clone_own_child */
static bool ancestor_adopts;

static void note_problem(const char *what, const char *why) {
    char problem[256];
    TEXT_SET(problem, "%s (%s)", what, why);
    timeline_set_fact(&agent.timeline, FACT_SNAPSHOT_PROBLEM, problem);
    recording_flush();
}

/* Returns its exit status. `child` becomes 0 once it has ended. */
static int collect(pid_t *child, int options) {
    long ended = 0;
    int status = 0;
    do {
        ended = *child ? syscall(SYS_wait4, *child, &status, options | __WALL, NULL) : 0;
    } while (ended < 0 && errno == EINTR);
    if (ended != 0) *child = 0;
    return WIFSIGNALED(status) ? ECANCELED : WEXITSTATUS(status);
}

static time_t seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return now.tv_sec + 1;
}

/* A child that is still at work then gives up. */
static void vacate(struct snapshot_slot *slot) {
    char path[PATH_MAX];
    snapshot_child_path(path, slot->serial, 0);
    if (slot->began) broker_unlink(path);
    slot->began = 0;
}

/* A child has the lock on its file for as long as it lives, and renames the file unless it is killed. */
static void reap(struct snapshot_slot *slot) {
    if (!slot->began) return;
    char path[PATH_MAX];
    snapshot_child_path(path, slot->serial, 0);
    if (broker_is_missing(path)) slot->began = 0;
    int descriptor = slot->began ? broker_open(path, O_WRONLY) : -1;
    bool has_ended = descriptor >= 0 && flock(descriptor, LOCK_EX | LOCK_NB) == 0;
    if (descriptor >= 0) file_close(descriptor);
    if (!slot->began || !(has_ended || seconds_now() > slot->began + 2L * SNAPSHOT_SECONDS_ALLOWED)) return;
    if (broker_unlink(path)) note_problem("the process that read the heap ended early", "it crashed, or was killed");
    slot->began = 0;
}

/* With no exit signal and no fork handlers, the job hears nothing of it. A debugger would take such a child for a
 * thread, unless it is untraced. QEMU's user mode refuses both, and there the job gets a SIGCHLD. */
static int clone_flags = CLONE_UNTRACED;

static pid_t clone_child(struct order *order) {
    long child = syscall(SYS_clone, (long)clone_flags, 0L, 0L, 0L, 0L);
    if (child == 0) snapshot_child_run(order);
    return (pid_t)child;
}

static int clone_child_and_exit(void *order) { return clone_child(order) < 0 ? errno : 0; }

/* The child's parent shares this memory and ends at once, so the child is no descendant of the job's. It starts on this
 * array, and may go on down its own copy of the agent's stack. These two return an errno, or 0. */
static int clone_orphan(struct order *order) {
    _Alignas(16) char stack[16 * KIB];
    pid_t parent = clone(clone_child_and_exit, stack + sizeof(stack), CLONE_VM | CLONE_VFORK | clone_flags, order);
    return parent < 0 ? errno : collect(&parent, 0);
}

/* A process that adopts orphans would get this one back, and with it a SIGCHLD. */
static int clone_own_child(struct order *order) {
    static unsigned count;
    pid_t *place = &own_children[count++ % COUNT_OF(own_children)];
    collect(place, 0);
    pid_t child = clone_child(order);
    *place = MAX(child, 0);
    return child < 0 ? errno : 0;
}

static bool adopts_orphans(void) {
    int adopts = 0;
    return ancestor_adopts || getpid() == 1 || (prctl(PR_GET_CHILD_SUBREAPER, &adopts) == 0 && adopts);
}

static int clone_quietly(struct order *order) {
    int error = adopts_orphans() ? clone_own_child(order) : clone_orphan(order);
    if (error != EINVAL || clone_flags == SIGCHLD) return error;
    clone_flags = SIGCHLD;
    return clone_quietly(order);
}

void snapshot_prepare_fork(void) { ancestor_adopts = adopts_orphans(); }

enum room { ROOM_NONE, ROOM_IF_JOB_WAITS, ROOM_AMPLE };

/* The clone copies the pinned pages, and while the child lives each other page that the job writes is copied too. Which
 * pages are pinned is not known, only that they cannot be more than the child gets. */
static enum room room_for(uint64_t room, uint64_t reserve, uint64_t shared) {
    uint64_t pinned = pinned_pages_bytes();
    room -= MIN(room, MIN(pinned, shared));
    if (room < 2 * reserve + shared / BYTES_PER_PAGE_TABLE_BYTE) return ROOM_NONE;
    return room < 2 * shared + 8 * reserve ? ROOM_IF_JOB_WAITS : ROOM_AMPLE;
}

static enum room measure_room(uint64_t reserve) {
    uint64_t room = headroom_measure("");
    uint64_t resident = file_number("/proc/self/status", "RssAnon:", 0) * KIB;
    if (room_for(room, reserve, resident) == ROOM_AMPLE) return ROOM_AMPLE;
    uint64_t withheld = withheld_data_bytes();
    return room_for(room, reserve, resident - MIN(resident, withheld));
}

/* Returns an errno, or 0. With no room it does nothing. No handler of the job's may run while its data is marked. */
static int clone_without_data(struct order *order, enum room *room) {
    sigset_t all;
    sigset_t usual;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &usual);
    allocator_table_hold_frees(HOLD_FOR_CLONE);
    int error = withheld_data_mark() ? 0 : errno;
    if (!error) *room = measure_room(order->reserve);
    if (*room != ROOM_NONE) error = clone_quietly(order);
    withheld_data_unmark();
    allocator_table_release_frees(HOLD_FOR_CLONE);
    file_close(order->all_clear);
    if (!error && *room != ROOM_NONE)
        syscall(SYS_ppoll, &(struct pollfd){order->spare, POLLIN, 0}, 1, &(struct timespec){SECONDS_FOR_ALL_CLEAR, 0},
                NULL, 0);
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
    return error;
}

static void await_end(int pipe) {
    while (syscall(SYS_ppoll, &(struct pollfd){.fd = pipe}, 1, NULL, NULL, 0) < 0 && errno == EINTR) {}
}

static bool give_up(struct order *order, const char *what, int error) {
    order->is_put_off = error == EMFILE || error == ENFILE || error == EAGAIN || error == ENOMEM;
    note_problem(what, agent_error_text(error));
    return false;
}

/* Closes the order's descriptor. The child inherits its lock, and so tells readers of the record to wait. */
static bool start_child(struct order *order) {
    flock(order->descriptor, LOCK_EX);
    int ends[2] = {-1, -1};
    enum room room = ROOM_NONE;
    int error = pipe2(ends, O_CLOEXEC) == 0 ? 0 : errno;
    order->spare = ends[0];
    order->all_clear = ends[1];
    if (!error) error = clone_without_data(order, &room);
    file_close(order->descriptor);
    if (!error && room == ROOM_IF_JOB_WAITS) await_end(order->spare);
    file_close(order->spare);
    if (error) return give_up(order, "the process could not be cloned", error);
    if (room == ROOM_NONE) note_problem(SNAPSHOT_GIVEN_UP, SNAPSHOT_NO_ROOM);
    return room != ROOM_NONE;
}

/* Under the lock, so that the child finds the agent's tables whole. A job can outrun its snapshots. The newest shows
 * the most, so the oldest gives way. */
static void take(void *argument) {
    static char unfinished[PATH_MAX];
    struct order *order = argument;
    unsigned side = recording.snapshot.is_for_work;
    struct snapshot_lane *lane = &recording.snapshot.lanes[side];
    struct snapshot_slot *slot =
        &recording.snapshot.slots[order->purpose == FOR_LEAK ? side * GRAPHS_KEPT + lane->taken % GRAPHS_KEPT
                                                             : SNAPSHOT_LANES * GRAPHS_KEPT + order->purpose - 1];
    reap(slot);
    vacate(slot);
    *slot = (struct snapshot_slot){seconds_now(), recording.snapshot.taken++};
    snapshot_child_path(unfinished, slot->serial, 0);
    order->unfinished = unfinished;
    order->serial = slot->serial;
    order->number = recording.snapshot.next_number + (recording.snapshot.next_number + side) % SNAPSHOT_LANES;
    order->kept = lane->latest;
    order->reserve = headroom_reserve("");
    order->descriptor = broker_open(unfinished, O_WRONLY | O_CREAT | O_TRUNC);
    bool started = order->descriptor < 0 ? give_up(order, "its file could not be made", errno) : start_child(order);
    if (!started) vacate(slot);
    if (!started || order->purpose != FOR_LEAK) return;
    *lane = (struct snapshot_lane){lane->taken + 1, order->number};
    recording.snapshot.next_number = order->number + 1;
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

void snapshot_take_peak(uint8_t device) {
    place(&(struct order){.purpose = device == SPACE_HOST ? FOR_HOST_PEAK : FOR_DEVICE_PEAK,
                          .device = device,
                          .stack_in_use = (uintptr_t)__builtin_frame_address(0)});
}

void snapshot_ask(void *target) {
    struct order order = {
        .purpose = FOR_QUESTION, .target = target, .stack_in_use = (uintptr_t)__builtin_frame_address(0)};
    place(&order);
}

static void reap_all(void *argument) {
    bool *at_work = argument;
    for (struct snapshot_slot *slot = recording.snapshot.slots; slot < recording.snapshot.slots + SNAPSHOT_SLOTS;
         slot++) {
        reap(slot);
        *at_work |= slot->began != 0;
    }
    for (pid_t *child = own_children; child < own_children + COUNT_OF(own_children); child++) {
        collect(child, WNOHANG);
        *at_work |= *child != 0;
    }
}

bool snapshot_reap(void) {
    bool at_work = false;
    return agent_locked(reap_all, &at_work) && at_work;
}
