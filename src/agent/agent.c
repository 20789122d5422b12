/* The agent's life: start, fork, exit and failure. */
#include "agent/agent.h"

#include <pthread.h>
#include <setjmp.h>

#include "agent/alarms.h"
#include "agent/clocks.h"
#include "agent/forks.h"
#include "agent/gauges.h"
#include "agent/hooks.h"
#include "agent/identity.h"
#include "agent/ledger.h"
#include "agent/language.h"
#include "agent/marks.h"
#include "agent/reserves.h"
#include "agent/scopes.h"
#include "agent/safe_point.h"
#include "agent/snapshot.h"
#include "agent/stacks.h"
#include "agent/watch.h"
#include "base/file.h"
#include "base/text.h"
#include "record/facts.h"
#include "record/timeline_file.h"

struct agent agent;
_Thread_local struct agent_thread this_thread;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local jmp_buf *way_out __attribute__((tls_model("initial-exec")));
static struct timeline_writer writer;

static void file_path(char *out, size_t size, const char *suffix) {
    text_format(out, size, "%s/%s%s", agent.folder, agent.name, suffix);
}

void agent_stop(const char *reason) {
    if (!__atomic_exchange_n(&agent.on, false, __ATOMIC_SEQ_CST)) return;
    int saved_errno = errno;
    hooks_remove();
    char message[PATH_MAX];
    TEXT_SET(message, "stanch: stopped watching process %d: %s\n", getpid(), reason);
    file_write(STDERR_FILENO, message, strlen(message));
    /* A file of its own, since the timeline may be the very thing that cannot grow. */
    file_path(message, sizeof(message), STOPPED_SUFFIX);
    file_append(message, reason, strlen(reason));
    errno = saved_errno;
}

static void leave_exhausted(void) {
    if (way_out) longjmp(*way_out, 1);
}

bool agent_locked(void (*work)(void *argument), void *argument) {
    if (!RELAXED_GET(agent.on)) return false;
    int saved_errno = errno;
    bool was_busy = this_thread.busy;
    this_thread.busy = true;
    pthread_mutex_lock(&lock);
    jmp_buf here;
    way_out = &here;
    if (setjmp(here) != 0) {
        agent_stop("it has no memory left for Stanch's tables");
    } else if (agent.on) {
        work(argument);
    }
    way_out = NULL;
    pthread_mutex_unlock(&lock);
    this_thread.busy = was_busy;
    errno = saved_errno;
    return RELAXED_GET(agent.on);
}

void agent_flush(void) {
    char path[PATH_MAX];
    file_path(path, sizeof(path), TIMELINE_SUFFIX);
    if (timeline_file_append(&writer, &agent.timeline, RECORD_TIMELINE, path)) return;
    TEXT_SET(path, "its record cannot be written (%s)", strerror(errno));
    agent_stop(path);
}

static void set_fact(void *pair) {
    timeline_set_fact(&agent.timeline, ((const char **)pair)[0], ((const char **)pair)[1]);
    if (writer.started) agent_flush();
}

void agent_set_fact(const char *key, const char *value) { agent_locked(set_fact, (const char *[]){key, value}); }

static void start_tables(void *unused) {
    (void)unused;
    timeline_start(&agent.timeline);
    identity_start(false);
    ledger_start();
    stacks_start();
    clocks_restart();
}

static void prepare_fork(void *unused) {
    (void)unused;
    forks_prepare();
}

static _Thread_local bool busy_before_fork __attribute__((tls_model("initial-exec")));

/* A fork from a signal handler may find this thread holding the lock. Its child is then left unwatched. */
static void before_fork(void) {
    busy_before_fork = this_thread.busy;
    if (busy_before_fork) return;
    agent_locked(prepare_fork, NULL);
    this_thread.busy = true;
    pthread_mutex_lock(&lock);
}

static void after_fork(void) {
    if (busy_before_fork) return;
    pthread_mutex_unlock(&lock);
    this_thread.busy = false;
}

/* A child keeps its parent's stacks and live blocks, and counts its own steps in a record of its own. */
static void restart_tables(void *unused) {
    (void)unused;
    struct timeline *timeline = &agent.timeline;
    writer = (struct timeline_writer){.buffer = writer.buffer};
    timeline->samples.count = timeline->changes.count = timeline->ticks.count = 0;
    timeline->gauges.count = timeline->forks.count = timeline->child_frees.count = 0;
    timeline->reserves.count = timeline->open_scopes.count = 0;
    static const char *const parents_own[] = {FACT_SNAPSHOT_PROBLEM, FACT_OUT_OF_MEMORY, FACT_FAILED_AMONG,
                                              FACT_CHILD_ERROR, FACT_UNSEEN_CAPTURE};
    for (size_t i = 0; i < COUNT_OF(parents_own); i++) timeline_set_fact(timeline, parents_own[i], "");
    agent.first_birth = agent_birth() + 1;
    agent.work = 0;
    identity_start(true);
    forks_become_child();
    ledger_restart();
    clocks_restart();
    watch_restart();
    gauges_restart();
    reserves_restart();
    scopes_restart();
    alarms_restart();
    snapshot_restart();
    safe_point_restart();
}

static void after_fork_in_child(void) {
    if (busy_before_fork) {
        agent.on = false;
        hooks_remove();
        return;
    }
    after_fork();
    this_thread.primary = true;
    agent.first_thread = pthread_self();
    agent_locked(restart_tables, NULL);
}

void stanch_agent_start(struct agent_contract *contract) {
    const char *folder = getenv(RECORD_VARIABLE);
    const char *library = getenv(AGENT_VARIABLE);
    if (!folder || !library || !TEXT_SET(agent.folder, "%s", folder)) return;
    TEXT_SET(agent.package, "%.*s", (int)(text_after_last(library, '/') - library), library);
    agent.on = true;
    agent.first_thread = pthread_self();
    this_thread.primary = true;
    memory_on_exhaustion(leave_exhausted);
    if (!agent_locked(start_tables, NULL)) return;
    pthread_atfork(before_fork, after_fork, after_fork_in_child);
    language_start(contract);
    hooks_install(&contract->allocator);
    contract->event = marks_receive;
}

static void write_last_sample(void *unused) {
    (void)unused;
    timeline_set_fact(&agent.timeline, FACT_EXITED, "yes");
    scopes_see_exit();
    clocks_take_sample(0);
}

__attribute__((destructor)) static void finish(void) { agent_locked(write_last_sample, NULL); }
