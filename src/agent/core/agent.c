/* The agent's life: start, fork, exit and failure. */
#include "agent/core/agent.h"

#include <locale.h>
#include <pthread.h>
#include <setjmp.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <ucontext.h>

#include "agent/snapshot/urgent_snapshots.h"
#include "agent/steps/stop_at.h"
#include "agent/steps/clocks.h"
#include "agent/ledger/data_libraries.h"
#include "agent/core/forked_children.h"
#include "agent/process/gauges.h"
#include "agent/alloc/malloc_hooks.h"
#include "agent/core/identity.h"
#include "agent/core/import_hooks.h"
#include "agent/ledger/ledger.h"
#include "agent/core/language.h"
#include "foreign/glibc/loader_locks.h"
#include "agent/core/stop_mark.h"
#include "agent/api/c_api.h"
#include "agent/ledger/reserves.h"
#include "agent/alloc/other_allocators.h"
#include "agent/steps/scopes.h"
#include "agent/core/safe_point.h"
#include "agent/snapshot/snapshot.h"
#include "agent/stacks/stacks.h"
#include "agent/snapshot/snapshot_policy.h"
#include "base/text.h"
#include "record/broker.h"
#include "record/facts.h"
#include "record/timeline_file.h"

struct agent agent;
_Thread_local struct agent_thread this_thread;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local jmp_buf *way_out __attribute__((tls_model("initial-exec")));
static struct timeline_writer writer;
static locale_t plain_locale;
static bool exhausted;        /* so that its tables may be half-written */
static bool outlives_session; /* it was forked during a late start, which only its parent can end */

const char *agent_error_text(int error) { return strerror_l(error, plain_locale); }

static int write_error; /* why the timeline's file is behind, or 0 */
static _Thread_local bool has_lock __attribute__((tls_model("initial-exec")));

static void take_lock(void) {
    pthread_mutex_lock(&lock);
    has_lock = true;
}

static void drop_lock(void) {
    has_lock = false;
    pthread_mutex_unlock(&lock);
}

void agent_stop(const char *reason) {
    if (!__atomic_exchange_n(&agent.on, false, __ATOMIC_SEQ_CST)) return;
    int saved_errno = errno;
    hooks_remove();
    bool had_lock = has_lock;
    if (!had_lock) take_lock();
    if (!stop_mark_mark(reason)) forked_children_see_stop(reason);
    if (!had_lock) drop_lock();
    stop_mark_announce(reason);
    errno = saved_errno;
}

void agent_pause(void) {
    RELAXED_SET(agent.on, false);
    hooks_remove();
}

static void leave_exhausted(void) {
    RELAXED_SET(exhausted, true);
    if (way_out) longjmp(*way_out, 1);
}

struct task {
    void (*work)(void *argument);
    void *argument;
};

static void attempt(struct task task) {
    jmp_buf here;
    jmp_buf *outer = way_out;
    way_out = &here;
    if (setjmp(here) != 0) {
        agent_stop("it has no memory left for Stanch's tables");
    } else if (RELAXED_GET(agent.on)) {
        task.work(task.argument);
    }
    way_out = outer;
}

void agent_guarded(void (*work)(void *argument), void *argument) { attempt((struct task){work, argument}); }

enum { LARGEST_PAGE = 64 * 1024 };

static struct task deep_task;
static _Alignas(16) char own_stack[512 * KIB + 2 * (size_t)LARGEST_PAGE];

void agent_fence_stack(void) { mprotect((void *)roundup((uintptr_t)own_stack, LARGEST_PAGE), LARGEST_PAGE, PROT_NONE); }

static void attempt_deep_task(void) { attempt(deep_task); }

/* A thread or a coroutine may have only a few KiB of stack left when it calls malloc. */
static void attempt_on_own_stack(struct task task) {
    static ucontext_t caller;
    static ucontext_t own;
    deep_task = task;
    getcontext(&own);
    own.uc_stack = (stack_t){.ss_sp = own_stack, .ss_size = sizeof(own_stack)};
    own.uc_link = &caller;
    makecontext(&own, attempt_deep_task, 0);
    swapcontext(&caller, &own);
    deep_task = (struct task){0};
}

static bool run_locked(void (*run)(struct task), struct task task) {
    if (!RELAXED_GET(agent.on)) return false;
    int saved_errno = errno;
    bool was_busy = this_thread.busy;
    this_thread.busy = true;
    take_lock();
    run(task);
    drop_lock();
    this_thread.busy = was_busy;
    errno = saved_errno;
    return RELAXED_GET(agent.on);
}

bool agent_locked(void (*work)(void *argument), void *argument) {
    return run_locked(attempt_on_own_stack, (struct task){work, argument});
}

bool agent_locked_briefly(void (*work)(void *argument), void *argument) {
    return run_locked(attempt, (struct task){work, argument});
}

static bool may_pass(int error) {
    return error == EMFILE || error == ENFILE || error == ENOSPC || error == EDQUOT || error == ENOMEM || error == EIO;
}

/* The whole timeline is in memory, so a write that fails is made up for by the next. Until then the record is marked,
 * in case there is none. */
void agent_flush(void) {
    char path[PATH_MAX];
    TEXT_SET(path, "%s/" OPEN_FILE, agent.folder);
    if (outlives_session && broker_is_missing(path)) agent_pause();
    if (!RELAXED_GET(agent.on) || !agent.folder[0]) return;
    TEXT_SET(path, "%s/%s" TIMELINE_SUFFIX, agent.folder, agent.name);
    if (writer.started && broker_is_missing(path)) writer = (struct timeline_writer){.buffer = writer.buffer};
    struct timeline_writer before = writer;
    if (timeline_file_append(&writer, &agent.timeline, RECORD_TIMELINE, path)) {
        if (write_error) stop_mark_unmark();
        write_error = 0;
        return;
    }
    int error = errno;
    before.buffer = writer.buffer;
    writer = before;
    TEXT_SET(path, "its record cannot be written (%s)", agent_error_text(error));
    if (!may_pass(error)) agent_stop(path);
    if (may_pass(error) && error != write_error) stop_mark_mark(path);
    write_error = error;
}

static void set_fact(void *pair) {
    timeline_set_fact(&agent.timeline, ((const char **)pair)[0], ((const char **)pair)[1]);
    if (writer.started) agent_flush();
}

void agent_set_fact(const char *key, const char *value) { agent_locked(set_fact, (const char *[]){key, value}); }

static void start_tables(void *unused) {
    (void)unused;
    /* A name comes before any allocation, since a failure is reported under it. */
    TEXT_SET(agent.name, "%d", getpid());
    timeline_start(&agent.timeline);
    identity_start(false);
    identity_name_record();
    ledger_start();
    stacks_start();
    clocks_restart();
}

static void prepare_fork(void *unused) {
    (void)unused;
    forked_children_prepare();
    snapshot_prepare_fork();
}

static _Thread_local bool busy_before_fork __attribute__((tls_model("initial-exec")));

/* A fork from a signal handler may find this thread holding the lock. Its child is then left unwatched. */
static void before_fork(void) {
    busy_before_fork = this_thread.busy;
    if (busy_before_fork) return;
    agent_locked(prepare_fork, NULL);
    this_thread.busy = true;
    take_lock();
}

static void after_fork(void) {
    if (busy_before_fork) return;
    drop_lock();
    this_thread.busy = false;
}

void agent_begin_record(void) {
    static const char *const of_one_record[] = {FACT_SNAPSHOT_PROBLEM, FACT_OUT_OF_MEMORY,  FACT_FAILED_AMONG,
                                                FACT_CHILD_ERROR,      FACT_UNSEEN_CAPTURE, FACT_PILING_SCOPES,
                                                FACT_EXITED,           FACT_SPARED,         FACT_CHILD_STOPPED};
    struct timeline *timeline = &agent.timeline;
    writer = (struct timeline_writer){.buffer = writer.buffer};
    write_error = 0;
    stop_mark_restart();
    timeline->samples.count = timeline->changes.count = timeline->ticks.count = 0;
    timeline->gauges.count = timeline->forks.count = timeline->child_frees.count = 0;
    timeline->reserves.count = timeline->open_scopes.count = 0;
    for (size_t i = 0; i < COUNT_OF(of_one_record); i++) timeline_set_fact(timeline, of_one_record[i], "");
    if (!agent.contains) timeline_set_fact(timeline, FACT_CONTAINS, "");
    agent.first_birth = agent_birth() + 1;
    agent.work = 0;
    identity_name_record();
    forked_children_restart();
    ledger_restart();
    clocks_restart();
    snapshot_policy_restart();
    gauges_restart();
    reserves_restart();
    scopes_restart();
    urgent_snapshots_restart();
    snapshot_restart();
}

/* A child keeps its parent's stacks and live blocks, and counts its own steps in a record of its own. It cannot use its
 * parent's devices. */
static void become_child(void *unused) {
    (void)unused;
    identity_start(true);
    forked_children_become_child();
    memset(reserves_of_torch, 0, sizeof(reserves_of_torch));
    agent_begin_record();
    safe_point_restart();
}

static void after_fork_in_child(void) {
    after_fork();
    loader_see_fork();
    if (busy_before_fork || (agent.late && agent.mode != MODE_JOB)) {
        agent_pause();
        return;
    }
    hooks_release_frees(HOLD_ANY);
    agent.first_thread = pthread_self();
    outlives_session = agent.late;
    agent_locked(become_child, NULL);
}

bool agent_start(const char *folder, const char *library) {
    static bool started;
    if (exhausted || !TEXT_SET(agent.folder, "%s", folder)) return false;
    agent.on = true;
    outlives_session = false;
    if (started) return true;
    started = true;
    TEXT_SET(agent.package, "%.*s", (int)(text_after_last(library, '/') - library), library);
    agent.first_thread = pthread_self();
    memory_on_exhaustion(leave_exhausted);
    plain_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    stop_mark_start();
    loader_learn();
    data_libraries_look();
    return agent_locked(start_tables, NULL) && pthread_atfork(before_fork, after_fork, after_fork_in_child) == 0;
}

void stanch_agent_start(struct agent_contract *contract) {
    const char *folder = getenv(RECORD_VARIABLE);
    const char *library = getenv(AGENT_VARIABLE);
    if (!folder || !library) return;
    broker_start(folder);
    if (!agent_start(folder, library)) return;
    stop_at_start();
    language_start(contract);
    /* A program that uses stanch.h says itself what it allocates. */
    if (!other_allocators_divert(&contract->allocator) && !contract->marked)
        agent_stop("its program has a malloc of its own, which cannot be hooked");
    if (!agent.on) return;
    import_hooks_find_usable_size(&contract->allocator);
    malloc_hooks_install(&contract->allocator);
    contract->event = c_api_receive;
}

void agent_end_record(void) {
    timeline_set_fact(&agent.timeline, FACT_EXITED, "yes");
    clocks_take_sample(0);
}

static void write_last_sample(void *unused) {
    (void)unused;
    scopes_see_exit();
    if (agent.mode != MODE_COUNT) agent_end_record();
}

__attribute__((destructor)) static void finish(void) { agent_locked(write_last_sample, NULL); }
