/* A snapshot may catch another thread half-way through building something, and an extension's tp_traverse may be
 * wrong, or wait for a thread that is not in the child. Each costs one object's edges or one type's, not the snapshot.
 */
#include "heap/walk.h"

#include <setjmp.h>
#include <signal.h>
#include <sys/syscall.h>

/* Time is counted in ticks that reach the handler, so a child that is kept off the processor loses none of it. */
enum { TICK_NANOSECONDS = 20 * 1000 * 1000, TICKS_ALLOWED = 25, TICK_SIGNAL = SIGVTALRM };
/* PyTorch reports a few references that it only borrows. */
enum { VISITS_UNCHECKED = 1 << 16, SPARE_VISITS = 64 };

enum outcome { RETURNED, CRASHED, HUNG };

static sigjmp_buf *recovery;
static struct map hung_types;

/* Set while an extension's code runs, as against ours. */
static volatile sig_atomic_t is_foreign;
static volatile sig_atomic_t idle_ticks;

static void on_fault(int signal_number) {
    if (recovery) siglongjmp(*recovery, CRASHED);
    signal(signal_number, SIG_DFL);
    syscall(SYS_kill, getpid(), signal_number);
}

static void on_tick(int signal_number) {
    (void)signal_number;
    if (is_foreign && ++idle_ticks > TICKS_ALLOWED) siglongjmp(*recovery, HUNG);
}

static void handle(int number, void (*handler)(int), int flags) {
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, number);
    sigaction(number, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_NODEFER | flags}, NULL);
    sigprocmask(SIG_UNBLOCK, &one, NULL);
}

/* An endless recursion leaves no stack for its handler. */
void guard_install(void) {
    static _Alignas(16) char spare_stack[128 * KIB];
    static const int faults[] = {SIGSEGV, SIGBUS, SIGABRT, SIGILL, SIGFPE, SIGTRAP};
    sigaltstack(&(stack_t){.ss_sp = spare_stack, .ss_size = sizeof(spare_stack)}, NULL);
    for (size_t i = 0; i < COUNT_OF(faults); i++) handle(faults[i], on_fault, SA_ONSTACK);
    handle(TICK_SIGNAL, on_tick, SA_RESTART);
    int timer = 0;
    if (syscall(SYS_timer_create, CLOCK_MONOTONIC,
                &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = TICK_SIGNAL}, &timer) == 0)
        syscall(SYS_timer_settime, timer, 0, &(struct itimerspec){{0, TICK_NANOSECONDS}, {0, TICK_NANOSECONDS}}, NULL);
}

/* The jump may have come from inside another handler, whose signal would stay blocked. */
static enum outcome recover(sigjmp_buf *outer, enum outcome outcome) {
    is_foreign = false;
    recovery = outer;
    sigset_t timers;
    sigemptyset(&timers);
    sigaddset(&timers, SIGPROF);
    sigprocmask(SIG_UNBLOCK, &timers, NULL);
    return outcome;
}

static enum outcome attempt(struct walk *walk, void (*read)(struct walk *, const void *), const void *argument) {
    sigjmp_buf here;
    sigjmp_buf *outer = recovery;
    switch (sigsetjmp(here, 0)) {
    case RETURNED:
        recovery = &here;
        read(walk, argument);
        recovery = outer;
        return RETURNED;
    case HUNG: return recover(outer, HUNG);
    default: return recover(outer, CRASHED);
    }
}

void guard_call(struct walk *walk, void (*read)(struct walk *, const void *), const void *argument) {
    if (attempt(walk, read, argument) != RETURNED) walk->graph->unreadable++;
}

struct traversal {
    PyObject *object;
    visitproc visit;
    void *context;
    size_t visits;
    PyObject *watched;
    Py_ssize_t repeats;
};

/* One that goes round in a circle soon reports some object more often than that is referred to. */
static int pass_on(PyObject *target, void *argument) {
    struct traversal *traversal = argument;
    is_foreign = false;
    size_t visits = ++traversal->visits;
    if (visits >= VISITS_UNCHECKED && target) {
        if (!(visits & (visits - 1))) {
            traversal->watched = target;
            traversal->repeats = 0;
        }
        if (target == traversal->watched && ++traversal->repeats > target->ob_refcnt + SPARE_VISITS)
            siglongjmp(*recovery, HUNG);
    }
    int answer = traversal->visit(target, traversal->context);
    if (target) idle_ticks = 0;
    is_foreign = true;
    return answer;
}

static void traverse(struct walk *walk, const void *argument) {
    (void)walk;
    struct traversal *traversal = *(struct traversal *const *)argument;
    idle_ticks = 0;
    is_foreign = true;
    traversal->object->ob_type->tp_traverse(traversal->object, pass_on, traversal);
    is_foreign = false;
}

bool guard_traverse(struct walk *walk, struct found_object found, visitproc visit, void *context) {
    struct traversal *traversal = &(struct traversal){.object = found.object, .visit = visit, .context = context};
    uintptr_t type = (uintptr_t)found.object->ob_type;
    enum outcome outcome = map_get(&hung_types, type) ? HUNG : attempt(walk, traverse, (const void *)&traversal);
    if (outcome == RETURNED) return true;
    if (outcome == HUNG) *map_slot(&hung_types, type) = 1;
    walk_node(walk, found.node)->flags |= outcome == HUNG ? NODE_HUNG : NODE_CRASHED;
    walk->graph->unreadable++;
    return false;
}
