#include "foreign/glibc/glibc.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { SECONDS_OF_PATIENCE = 1 };

/* Both are recursive. glibc keeps the one for loading just before the one for the list, and takes them in that order.
 */
static pthread_mutex_t *list_lock;
static bool timed_out[LOADER_ALL + 1];
static bool lost;
static unsigned claimants; /* the threads that have the lock for the agent, or wait for it */

struct search {
    char *start;
    char *end;
};

static bool is_recursive(const pthread_mutex_t *lock) { return lock->__data.__kind == PTHREAD_MUTEX_RECURSIVE_NP; }

/* This runs under the lock for the list. Inside a dlopen the thread owns the other too, but that one comes first. */
static int find_own_lock(struct dl_phdr_info *library, size_t size, void *argument) {
    (void)library, (void)size;
    const struct search *search = argument;
    long self = syscall(SYS_gettid);
    for (char *at = search->start + sizeof(pthread_mutex_t); at + sizeof(pthread_mutex_t) <= search->end;
         at += sizeof(void *)) {
        pthread_mutex_t *lock = (pthread_mutex_t *)at;
        if (!is_recursive(lock) || !is_recursive(lock - 1) || lock->__data.__owner != self) continue;
        list_lock = lock;
        break;
    }
    return 1;
}

void loader_learn(void) {
    char *state = dlsym(RTLD_DEFAULT, "_rtld_global");
    const ElfW(Sym) *symbol = NULL;
    if (state && dladdr1(state, &(Dl_info){0}, (void **)&symbol, RTLD_DL_SYMENT) && symbol)
        dl_iterate_phdr(find_own_lock, &(struct search){state, state + symbol->st_size});
    dlerror();
}

/* A holder that has outlasted one wait is not waited for again. */
bool loader_hold(enum loader_part part) {
    if (!list_lock) return true;
    if (lost) return false;
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    if (!__atomic_load_n(&timed_out[part], __ATOMIC_RELAXED)) deadline.tv_sec += SECONDS_OF_PATIENCE;
    __atomic_fetch_add(&claimants, 1, __ATOMIC_SEQ_CST);
    bool held = part == LOADER_LIST || pthread_mutex_timedlock(list_lock - 1, &deadline) == 0;
    if (held && pthread_mutex_timedlock(list_lock, &deadline) != 0) {
        if (part == LOADER_ALL) pthread_mutex_unlock(list_lock - 1);
        held = false;
    }
    __atomic_store_n(&timed_out[part], !held, __ATOMIC_RELAXED);
    if (!held) __atomic_fetch_sub(&claimants, 1, __ATOMIC_SEQ_CST);
    return held;
}

void loader_release(enum loader_part part) {
    if (!list_lock) return;
    pthread_mutex_unlock(list_lock);
    if (part == LOADER_ALL) pthread_mutex_unlock(list_lock - 1);
    __atomic_fetch_sub(&claimants, 1, __ATOMIC_SEQ_CST);
}

/* glibc frees the lock for loading in a child, but not the one for the list. If the job had it, it stays so, since the
 * list may be half-changed. So may it be with the lock free, and dlopen then aborts. */
void loader_see_fork(void) {
    if (!list_lock) return;
    if (claimants) loader_break_lock();
    claimants = 0;
    lost = lost || list_lock->__data.__lock || _r_debug.r_state != RT_CONSISTENT;
}

bool loader_is_lost(void) { return lost; }

void loader_break_lock(void) {
    if (list_lock) *list_lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
}
