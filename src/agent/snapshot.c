#include "agent/ledger.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "agent/hooks.h"
#include "agent/native_stacks.h"
#include "agent/snapshot.h"
#include "base/file.h"
#include "base/text.h"
#include "heap/heap.h"
#include "record/facts.h"
#include "record/graph_file.h"

enum { GRAPHS_KEPT = 2, SECONDS_ALLOWED = 300, BACKGROUND_NICENESS = 10 };

static pid_t children[GRAPHS_KEPT];
static unsigned taken;

void snapshot_restart(void) {
    memset(children, 0, sizeof(children));
    taken = 0;
}

static void graph_path(char *out, unsigned number, const char *suffix) {
    text_format(out, PATH_MAX, "%s/%s.%u%s", agent.folder, agent.name, number, suffix);
}

/* A mapping that was partly unmapped has kept its old size, and may reach into the next block. */
static void add_block(void *context, uintptr_t address, struct live_block block) {
    struct heap *heap = context;
    heap_blocks *list = block.site == SITE_ARENAS ? &heap->arenas : &heap->blocks;
    if (list->count) vec_last(list)->size = MIN(vec_last(list)->size, address - vec_last(list)->address);
    vec_push(list, (struct heap_block){address, block.size, block.site, block.born,
                                       agent.timeline.sites.items[block.site].pooled});
}

static void close_all_but(int descriptor) {
    if (descriptor > 0) syscall(SYS_dup3, descriptor, 0, 0);
#ifdef SYS_close_range
    if (syscall(SYS_close_range, 1, ~0U, 0) == 0) return;
#endif
    for (long other = MIN(sysconf(_SC_OPEN_MAX), 1L << 20); other > 0; other--) file_close((int)other);
}

/* Afterwards the child shares nothing with the job but memory, and a signal meant for the job does not end it. */
static void cut_loose(int descriptor) {
    hooks_bypass_allocator();
    agent.on = false;
    memory_on_exhaustion(NULL);
    close_all_but(descriptor);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    setpriority(PRIO_PROCESS, 0, BACKGROUND_NICENESS);
    /* If memory runs out, the kernel should end this process and not the job. */
    file_append("/proc/self/oom_score_adj", "1000", 4);
    sigset_t fatal;
    sigemptyset(&fatal);
    const int signals[] = {SIGALRM, SIGSEGV, SIGBUS, SIGABRT, SIGILL, SIGFPE};
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        signal(signals[i], SIG_DFL);
        sigaddset(&fatal, signals[i]);
    }
    sigprocmask(SIG_UNBLOCK, &fatal, NULL);
    alarm(SECONDS_ALLOWED);
}

struct order {
    const struct torch_layout *torch;
    uintptr_t stack_in_use;
    int descriptor;
    long child;
    int error;
};

static _Noreturn void write_graph(const struct order *order) {
    cut_loose(order->descriptor);
    struct heap heap = {.torch = order->torch, .stack_in_use = order->stack_in_use};
    struct graph graph = {.sample = agent.samples};
    shadow_each(add_block, &heap);
    if (!heap_read(&heap, &graph)) _exit(EIO);
    native_stacks_add_to(&graph);
    char unfinished[PATH_MAX];
    char finished[PATH_MAX];
    graph_path(unfinished, taken, UNFINISHED_SUFFIX);
    graph_path(finished, taken, GRAPH_SUFFIX);
    if (!graph_file_write(&graph, 0) || rename(unfinished, finished) != 0) _exit(errno);
    for (unsigned older = 0; older + GRAPHS_KEPT <= taken; older++) {
        graph_path(finished, older, GRAPH_SUFFIX);
        unlink(finished);
    }
    _exit(0);
}

/* Under the lock, so that the child finds the agent's tables whole. With no exit signal and no fork handlers, the job
 * cannot tell that it has a child. */
static void clone_self(void *argument) {
    struct order *order = argument;
    sigset_t all;
    sigset_t usual;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &usual);
    order->child = syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L);
    order->error = errno;
    if (order->child == 0) write_graph(order);
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
}

static void note_problem(const char *what, const char *why) {
    char problem[256];
    TEXT_SET(problem, "%s (%s)", what, why);
    agent_set_fact(FACT_SNAPSHOT_PROBLEM, problem);
}

/* A job can outrun its snapshots. The newest shows the most, so the oldest gives way. */
static void cancel_oldest(void) {
    pid_t *child = &children[taken % GRAPHS_KEPT];
    if (!*child) return;
    kill(*child, SIGKILL);
    while (waitpid(*child, NULL, __WALL) < 0 && errno == EINTR) {}
    *child = 0;
    char path[PATH_MAX];
    graph_path(path, taken - GRAPHS_KEPT, UNFINISHED_SUFFIX);
    unlink(path);
}

void snapshot_take(const struct torch_layout *torch) {
    cancel_oldest();
    char path[PATH_MAX];
    graph_path(path, taken, UNFINISHED_SUFFIX);
    struct order order = {torch, (uintptr_t)__builtin_frame_address(0), file_open(path, O_WRONLY | O_CREAT | O_TRUNC),
                          -1, 0};
    if (order.descriptor < 0) {
        note_problem("its file could not be made", strerror(errno));
        return;
    }
    /* The child inherits the lock, and so tells `stanch run` to wait for it. */
    flock(order.descriptor, LOCK_EX);
    agent_locked(clone_self, &order);
    file_close(order.descriptor);
    if (order.child > 0) {
        children[taken++ % GRAPHS_KEPT] = (pid_t)order.child;
    } else {
        unlink(path);
        note_problem("the process could not be cloned", strerror(order.error));
    }
}

void snapshot_reap(void) {
    for (size_t i = 0; i < GRAPHS_KEPT; i++) {
        int status = 0;
        if (!children[i] || waitpid(children[i], &status, WNOHANG | __WALL) == 0) continue;
        children[i] = 0;
        if (WIFSIGNALED(status)) note_problem("the process that read the heap was killed", strsignal(WTERMSIG(status)));
        if (WIFEXITED(status) && WEXITSTATUS(status))
            note_problem("the heap could not be read or written", strerror(WEXITSTATUS(status)));
    }
}
