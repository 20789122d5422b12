#include "agent/books/resource_hooks.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>

#include "agent/books/shared_files.h"
#include "agent/core/got_hooks.h"
#include "agent/ledger/ledger.h"
#include "agent/ledger/sites.h"
#include "agent/stacks/stacks.h"
#include "base/text.h"

enum { MOST_DESCRIPTORS = 1 << 16, MOST_STARTING_THREADS = 256 };

/* All of these are atomic. */
static pid_t owner;
static int64_t counts[RESOURCE_COUNT];
static uint32_t site_of_descriptor[MOST_DESCRIPTORS];

static void count(uint8_t resource, uint32_t site, int64_t change) {
    if (!site) return;
    tallies_add(site, (struct tally){0, change});
    __atomic_fetch_add(&counts[resource], change, __ATOMIC_RELAXED);
}

int64_t resource_hooks_count(uint8_t resource) { return RELAXED_GET(counts[resource]); }

/* The child of a vfork has our memory, and descriptors of its own. */
static bool enter(void) { return RELAXED_GET(owner) == getpid() && agent_enter_if_on(); }

static uint32_t current_site(void) { return stacks_current(SIZE_MAX)->site; }

/* One whose close was not seen goes when its number is used again. */
static void set_descriptor(int descriptor, uint32_t site) {
    if ((unsigned)descriptor >= MOST_DESCRIPTORS) return;
    count(RESOURCE_DESCRIPTORS, __atomic_exchange_n(&site_of_descriptor[descriptor], site, __ATOMIC_RELAXED), -1);
    count(RESOURCE_DESCRIPTORS, site, 1);
}

static void see_descriptor(int descriptor) {
    if (descriptor >= 0) set_descriptor(descriptor, sites_of_resource(current_site(), RESOURCE_DESCRIPTORS));
}

static void see_file(int descriptor, long path) {
    see_descriptor(descriptor);
    if (descriptor >= 0 && text_starts_with((const char *)path, SHARED_FOLDER))
        shared_files_add((const char *)path, descriptor, current_site());
}

static void see_shared(int descriptor, const char *name) {
    char path[128];
    if (descriptor < 0) return;
    see_descriptor(descriptor);
    if (name ? TEXT_SET(path, SHARED_FOLDER "%s", name + strspn(name, "/"))
             : TEXT_SET(path, "/proc/self/fd/%d", descriptor))
        shared_files_add(path, descriptor, current_site());
}

static void see_pair(int result, long pair) {
    for (int i = 0; i < 2 && result == 0; i++) see_descriptor(((const int *)pair)[i]);
}

static void see_message(long result, struct msghdr *message) {
    for (struct cmsghdr *part = result < 0 ? NULL : CMSG_FIRSTHDR(message); part; part = CMSG_NXTHDR(message, part)) {
        if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS) continue;
        for (size_t i = 0; CMSG_LEN((i + 1) * sizeof(int)) <= part->cmsg_len; i++)
            see_descriptor((int)half_word_at((uintptr_t)CMSG_DATA(part) + i * sizeof(int)));
    }
}

static void see_rename(int result, long path) {
    if (result == 0 && text_starts_with((const char *)path, SHARED_FOLDER))
        shared_files_see_rename((const char *)path, current_site());
}

static void see_segment(int id) {
    if (id >= 0) shared_files_add_segment(id, current_site());
}

/* None of them has more arguments than this, and all are passed as words. */
typedef long any_function(long a, long b, long c, long d, long e, long f);

/* The real function is called outside the agent, since it may block, or be cancelled. */
#define AFTER(name, look) \
    static any_function *next_##name; \
    static long hook_##name(long a, long b, long c, long d, long e, long f) { \
        long result = next_##name(a, b, c, d, e, f); \
        int saved_errno = errno; \
        if (enter()) (look), agent_leave(); \
        errno = saved_errno; \
        return result; \
    }

/* Afterwards another thread may have the number. */
#define BEFORE(name, descriptor) \
    static any_function *next_##name; \
    static long hook_##name(long a, long b, long c, long d, long e, long f) { \
        int saved_errno = errno; \
        if (enter()) set_descriptor(descriptor, SITE_NONE), agent_leave(); \
        errno = saved_errno; \
        return next_##name(a, b, c, d, e, f); \
    }

#define PLAIN see_descriptor((int)result)
#define STREAM see_file(result ? fileno((FILE *)result) : -1, a)
#define CONTROL see_descriptor((int)b == F_DUPFD || (int)b == F_DUPFD_CLOEXEC ? (int)result : -1)

/* clang-format off */
#define EACH_FUNCTION(after, before) \
    before(close, (int)a) before(fclose, a ? fileno((FILE *)a) : -1) before(closedir, a ? dirfd((DIR *)a) : -1) \
    after(open, see_file((int)result, a)) after(open64, see_file((int)result, a)) \
    after(__open_2, PLAIN) after(__open64_2, PLAIN) \
    after(openat, see_file((int)result, b)) after(openat64, see_file((int)result, b)) \
    after(mkstemp, see_file((int)result, a)) after(mkstemp64, see_file((int)result, a)) \
    after(fopen, STREAM) after(fopen64, STREAM) after(opendir, see_descriptor(result ? dirfd((DIR *)result) : -1)) \
    after(socket, PLAIN) after(accept, PLAIN) after(accept4, PLAIN) after(socketpair, see_pair((int)result, d)) \
    after(recvmsg, see_message(result, (struct msghdr *)b)) \
    after(pipe, see_pair((int)result, a)) after(pipe2, see_pair((int)result, a)) \
    after(dup, PLAIN) after(fcntl, CONTROL) after(fcntl64, CONTROL) \
    after(eventfd, PLAIN) after(epoll_create, PLAIN) after(epoll_create1, PLAIN) after(timerfd_create, PLAIN) \
    after(inotify_init, PLAIN) after(inotify_init1, PLAIN) \
    after(shm_open, see_shared((int)result, (const char *)a)) after(memfd_create, see_shared((int)result, NULL)) \
    after(shmget, see_segment((int)result)) \
    after(rename, see_rename((int)result, b)) after(renameat, see_rename((int)result, d))
/* clang-format on */

EACH_FUNCTION(AFTER, BEFORE)

static struct start {
    bool is_taken; /* atomic */
    uint32_t site;
    void *(*routine)(void *);
    void *argument;
} starts[MOST_STARTING_THREADS];

static pthread_key_t site_of_thread;
static int (*next_pthread_create)(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);

static void see_end_of_thread(void *site) {
    bool entered = agent_enter();
    count(RESOURCE_THREADS, (uint32_t)(uintptr_t)site, -1);
    if (entered) agent_leave();
}

/* The call at its end is a jump, so it is in no backtrace. */
static void *begin_thread(void *argument) {
    struct start *slot = argument;
    void *(*routine)(void *) = slot->routine;
    void *own_argument = slot->argument;
    pthread_setspecific(site_of_thread, (void *)(uintptr_t)slot->site);
    __atomic_store_n(&slot->is_taken, false, __ATOMIC_RELEASE);
    return routine(own_argument);
}

/* NULL if the thread is to go uncounted. */
static struct start *claim_start(void) {
    struct start *slot = starts;
    if (!enter()) return NULL;
    int saved_errno = errno;
    while (slot < starts + MOST_STARTING_THREADS && __atomic_exchange_n(&slot->is_taken, true, __ATOMIC_ACQUIRE))
        slot++;
    if (slot == starts + MOST_STARTING_THREADS) slot = NULL;
    if (slot) slot->site = sites_of_resource(current_site(), RESOURCE_THREADS);
    if (slot) count(RESOURCE_THREADS, slot->site, 1);
    errno = saved_errno;
    agent_leave();
    return slot;
}

static int hook_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*routine)(void *),
                               void *argument) {
    struct start *slot = claim_start();
    if (!slot) return next_pthread_create(thread, attributes, routine, argument);
    slot->routine = routine;
    slot->argument = argument;
    int error = next_pthread_create(thread, attributes, begin_thread, slot);
    if (error) see_end_of_thread((void *)(uintptr_t)slot->site);
    if (error) __atomic_store_n(&slot->is_taken, false, __ATOMIC_RELEASE);
    return error;
}

#define ENTRY(name, unused) GOT_HOOK(#name, hook_##name, next_##name, NULL),

bool resource_hooks_are_in(void) { return RELAXED_GET(owner) == getpid(); }

void resource_hooks_install(void) {
    static const struct got_hook hooks[] = {EACH_FUNCTION(ENTRY, ENTRY) ENTRY(pthread_create, 0)};
    static struct got_hook_set set = {.hooks = hooks, .count = COUNT_OF(hooks)};
    if (!RELAXED_GET(owner) && pthread_key_create(&site_of_thread, see_end_of_thread) != 0) return;
    if (!resource_hooks_are_in()) shared_files_adopt();
    RELAXED_SET(owner, getpid());
    got_hooks_patch(&set);
}
