/* Preloaded into a job, this fails one of the system calls by which the agent takes memory or uses a file.
 *
 * FAILING_CALL is its number, from 1. Calls are counted in the job, or with FAILING_IN_SNAPSHOT in each snapshot's
 * child afresh. With FAILING_ONWARDS every later call of that sort fails too. FAILING_LOG is a file that has a byte
 * for each call, with its sort, and ends with the sorts that failed, in upper case. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { LOG_SIZE = 1 << 16 };

static const struct sort {
    long number;
    char letter;
    int error;
} sorts[] = {
    {SYS_mmap, 'm', ENOMEM},  {SYS_mremap, 'm', ENOMEM}, {SYS_openat, 'o', EMFILE},
    {SYS_write, 'w', ENOSPC}, {SYS_read, 'r', EIO},      {SYS_clone, 'c', EAGAIN},
};

static long (*next)(long, ...);
static const char *log_path;
static long failing;
static bool wants_snapshot;
static bool onwards;
static bool in_snapshot;
static long calls;
static char failed_sort;

/* The agent is started by a constructor, which may come before this library's. */
static void start(void) {
    *(void **)&next = dlsym(RTLD_NEXT, "syscall");
    const char *number = getenv("FAILING_CALL");
    if (!number || !dlsym(RTLD_DEFAULT, "Py_GetVersion")) return;
    log_path = getenv("FAILING_LOG");
    failing = strtol(number, NULL, 10);
    wants_snapshot = getenv("FAILING_IN_SNAPSHOT");
    onwards = getenv("FAILING_ONWARDS");
}

/* Unlike dladdr, this takes no lock of the loader's. */
static bool is_agents(uintptr_t address) {
    const struct link_map *nearest = NULL;
    for (const struct link_map *library = _r_debug.r_map; library; library = library->l_next) {
        if (library->l_addr <= address && (!nearest || library->l_addr > nearest->l_addr)) nearest = library;
    }
    return nearest && strstr(nearest->l_name, "/libstanch_agent");
}

/* A snapshot's child keeps neither a descriptor nor a mapping of the job's. */
static void write_log(long place, char letter) {
    int saved_errno = errno;
    long descriptor = next(SYS_openat, AT_FDCWD, log_path, O_WRONLY | O_CREAT, 0600);
    if (next(SYS_pwrite64, descriptor, &letter, 1, place) != 1) abort();
    next(SYS_close, descriptor);
    errno = saved_errno;
}

static bool must_fail(const struct sort *sort) {
    long call = __atomic_add_fetch(&calls, 1, __ATOMIC_RELAXED);
    bool fails = call == failing || (onwards && sort->letter == failed_sort);
    if (fails) failed_sort = sort->letter;
    /* Each snapshot counts afresh, and may fail in a call of another sort. */
    if (fails) write_log(LOG_SIZE - 1 - (sort - sorts), (char)(sort->letter - 'a' + 'A'));
    if (call < LOG_SIZE / 2) write_log(call - 1, sort->letter);
    return fails;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's is reserved */
long syscall(long number, ...) {
    long words[6];
    va_list rest;
    va_start(rest, number);
    for (int i = 0; i < 6; i++) words[i] = va_arg(rest, long);
    va_end(rest);
    if (!next) start();
    const struct sort *sort = sorts;
    while (sort < sorts + sizeof(sorts) / sizeof(*sorts) && sort->number != number) sort++;
    bool counts = log_path && in_snapshot == wants_snapshot && sort < sorts + sizeof(sorts) / sizeof(*sorts) &&
                  is_agents((uintptr_t)__builtin_return_address(0));
    if (counts && must_fail(sort)) {
        /* A disk that fills takes what still fits. */
        if (number == SYS_write && words[0] != STDERR_FILENO) next(number, words[0], words[1], words[2] / 2);
        errno = sort->error;
        return -1;
    }
    long result = next(number, words[0], words[1], words[2], words[3], words[4], words[5]);
    in_snapshot |= number == SYS_clone && result == 0;
    return result;
}
