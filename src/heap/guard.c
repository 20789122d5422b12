/* A snapshot may catch another thread half-way through building something, and an extension's tp_traverse may be
 * wrong. Either costs one object's edges, not the snapshot. */
#include "heap/walk.h"

#include <setjmp.h>
#include <signal.h>

static sigjmp_buf *recovery;

static void on_fault(int signal_number) {
    if (recovery) siglongjmp(*recovery, 1);
    _exit(128 + signal_number);
}

void guard_install(void) {
    struct sigaction action = {.sa_handler = on_fault, .sa_flags = SA_NODEFER};
    sigaction(SIGSEGV, &action, NULL);
    sigaction(SIGBUS, &action, NULL);
    sigaction(SIGABRT, &action, NULL);
}

void guard_call(struct walk *walk, void (*read)(struct walk *, const void *), const void *argument) {
    sigjmp_buf here;
    sigjmp_buf *outer = recovery;
    if (sigsetjmp(here, 0) == 0) {
        recovery = &here;
        read(walk, argument);
    } else {
        walk->graph->unreadable++;
    }
    recovery = outer;
}
