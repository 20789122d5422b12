/* What every call passes through: the count, the lock and the refusal after a fork. */
#include "double.h"

#include <pthread.h>
#include <stdatomic.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_ulong calls;
static atomic_bool started;
static bool forked_after_start;

/* The lock may be held by a thread that the child lacks, but such a child never asks for it. */
static void after_fork_in_child(void) { forked_after_start = started; }

__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(NULL, NULL, after_fork_in_child); }

void call_count(void) { calls++; }

bool call_enter(void) {
    call_count();
    if (forked_after_start) return false;
    started = true;
    pthread_mutex_lock(&lock);
    return true;
}

Status call_leave(Status status) {
    pthread_mutex_unlock(&lock);
    return status;
}

EXPORT unsigned long cuda_double_calls(void) { return calls; }
