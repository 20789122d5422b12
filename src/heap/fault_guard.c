/* A snapshot may catch another thread half-way through building something, and an extension's tp_traverse may be
 * wrong, or wait for a thread that is not in the child. Each costs one object's edges or one type's, not the snapshot.
 */
#include "heap/walk.h"

#include <setjmp.h>
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* Time is counted in ticks that reach the handler, so a child that is kept off the processor loses none of it. */
enum { TICK_NANOSECONDS = 20 * 1000 * 1000, TICKS_ALLOWED = 25, TICK_SIGNAL = SIGVTALRM };

static sigjmp_buf *recovery;

/* Set while an extension's code runs, as against ours. */
static volatile sig_atomic_t is_foreign;
static volatile sig_atomic_t idle_ticks;

static void on_fault(int signal_number) {
    if (recovery) siglongjmp(*recovery, GUARD_CRASHED);
    signal(signal_number, SIG_DFL);
    syscall(SYS_kill, getpid(), signal_number);
}

static void on_tick(int signal_number) {
    (void)signal_number;
    if (is_foreign && ++idle_ticks > TICKS_ALLOWED) siglongjmp(*recovery, GUARD_HUNG);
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
static enum guard_outcome recover(sigjmp_buf *outer, enum guard_outcome outcome) {
    is_foreign = false;
    recovery = outer;
    sigset_t timers;
    sigemptyset(&timers);
    sigaddset(&timers, SIGPROF);
    sigprocmask(SIG_UNBLOCK, &timers, NULL);
    return outcome;
}

enum guard_outcome guard_attempt(struct walk *walk, void (*read)(struct walk *, const void *), const void *argument) {
    sigjmp_buf here;
    sigjmp_buf *outer = recovery;
    switch (sigsetjmp(here, 0)) {
    case GUARD_RETURNED:
        recovery = &here;
        read(walk, argument);
        recovery = outer;
        return GUARD_RETURNED;
    case GUARD_HUNG: return recover(outer, GUARD_HUNG);
    default: return recover(outer, GUARD_CRASHED);
    }
}

void guard_call(struct walk *walk, void (*read)(struct walk *, const void *), const void *argument) {
    if (guard_attempt(walk, read, argument) != GUARD_RETURNED) walk->graph->unreadable++;
}

void guard_enter_extension(bool has_progressed) {
    if (has_progressed) idle_ticks = 0;
    is_foreign = true;
}

void guard_leave_extension(void) { is_foreign = false; }

_Noreturn void guard_give_up(void) { siglongjmp(*recovery, GUARD_HUNG); }
