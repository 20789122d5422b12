#include "agent/core/agent.h"

#include <locale.h>
#include <setjmp.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <ucontext.h>

#include "agent/core/allocator_table.h"
#include "agent/core/call_stack.h"
#include "agent/core/forked_children.h"
#include "agent/core/stop_mark.h"
#include "base/file.h"
#include "base/text.h"

struct agent agent;
_Thread_local struct agent_thread this_thread;
const struct token no_tokens[1];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local jmp_buf *way_out __attribute__((tls_model("initial-exec")));
static locale_t plain_locale;
static bool exhausted;

const char *agent_error_text(int error) { return strerror_l(error, plain_locale); }

static _Thread_local bool has_lock __attribute__((tls_model("initial-exec")));

bool agent_has_lock(void) { return has_lock; }

void agent_take_lock(void) {
    pthread_mutex_lock(&lock);
    has_lock = true;
}

void agent_drop_lock(void) {
    has_lock = false;
    pthread_mutex_unlock(&lock);
}

void agent_stop(const char *reason) {
    if (!__atomic_exchange_n(&agent.on, false, __ATOMIC_SEQ_CST)) return;
    int saved_errno = errno;
    allocator_table_restore();
    bool had_lock = has_lock;
    if (!had_lock) agent_take_lock();
    if (!stop_mark_leave(reason)) forked_children_see_stop(reason);
    if (!had_lock) agent_drop_lock();
    stop_mark_announce(reason);
    errno = saved_errno;
}

void agent_pause(void) {
    RELAXED_SET(agent.on, false);
    allocator_table_restore();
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
    assert(!has_lock);
    int saved_errno = errno;
    bool was_busy = this_thread.busy;
    this_thread.busy = true;
    agent_take_lock();
    run(task);
    agent_drop_lock();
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

bool agent_resume(void) {
    if (!plain_locale) plain_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    memory_on_exhaustion(leave_exhausted);
    if (!exhausted) agent.on = true;
    return !exhausted;
}

struct probe_reading {
    const char *name;
    byte_vec *source;
    mappings *memory;
    bool is_done;
};

static void read_probe(void *argument) {
    struct probe_reading *reading = argument;
    char path[PATH_MAX];
    TEXT_SET(path, "%s/%s", agent.package, reading->name);
    reading->is_done = file_read(path, MIB, reading->source) && (!reading->memory || mappings_read(reading->memory));
}

bool agent_read_probe(const char *name, byte_vec *source, mappings *memory) {
    struct probe_reading reading = {name, source, memory, false};
    return agent_locked(read_probe, &reading) && reading.is_done;
}
