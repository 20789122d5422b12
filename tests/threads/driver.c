/* Built with the agent's own sources under ThreadSanitizer, and preloaded into Python. It starts the agent on a table
 * of its own, and gives the threads of drive.py something to do with the GIL released. */
#include "foreign/cpython/cpython.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include "agent/alloc/other_allocators.h"
#include "agent/steps/scopes.h"
#include "pool.h"
#include "record/facts.h"
#include "stanch.h"

#define EXPORTED __attribute__((visibility("default")))

enum { EXCHANGES = 64 };

static struct agent_contract contract;

/* The agent may take its hooks out at any moment. */
#define CALL(name, ...) RELAXED_GET(contract.allocator.name)(__VA_ARGS__)

/* ThreadSanitizer has malloc, and must keep it. */
bool other_allocators_divert(struct allocator *table) { return table == &contract.allocator; }

void other_allocators_divert_operators(struct allocator *table) { (void)table; }

uint64_t other_allocators_free(void) { return 0; }

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap names these */
long __real_syscall(long number, ...);
long __wrap_syscall(long number, ...);
bool __wrap_cpython_uses_pymalloc(void);
int __wrap_clone(void);

/* It does, but Python no longer says so once the allocator beneath is another. */
bool __wrap_cpython_uses_pymalloc(void) { return true; }

/* ThreadSanitizer cannot follow a snapshot's clone. */
int __wrap_clone(void) {
    errno = EAGAIN;
    return -1;
}

/* It must learn that an address has been given back. */
long __wrap_syscall(long number, ...) {
    long words[6];
    va_list rest;
    va_start(rest, number);
    for (int i = 0; i < 6; i++) words[i] = va_arg(rest, long);
    va_end(rest);
    void *start = (void *)words[0];
    if (number == SYS_mmap) return (long)mmap(start, (size_t)words[1], (int)words[2], (int)words[3], -1, 0);
    if (number == SYS_munmap) return munmap(start, (size_t)words[1]);
    if (number == SYS_mremap) {
        void *moved = memcpy(memory_try_map((size_t)words[2]), start, (size_t)words[1]);
        munmap(start, (size_t)words[1]);
        return (long)moved;
    }
    return __real_syscall(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}
/* NOLINTEND(bugprone-reserved-identifier) */

EXPORTED void drive_blocks(unsigned seed, int count);
EXPORTED void drive_marks(unsigned seed);
EXPORTED void drive_leak(void);
EXPORTED void drive_step(void);
EXPORTED void drive_stop(void);
EXPORTED void drive_race(void);

/* Each block is freed by whichever thread comes to its place next. */
void drive_blocks(unsigned seed, int count) {
    static void *exchanges[EXCHANGES];
    static const size_t sizes[] = {1, 24, 40, 200, 1000, 1024, 5000, 70000};
    for (int i = 0; i < count; i++) {
        size_t size = sizes[(size_t)rand_r(&seed) % COUNT_OF(sizes)];
        void *block = NULL;
        switch (rand_r(&seed) % 8) {
        case 0: block = CALL(calloc, 1, size); break;
        case 1: block = CALL(realloc, CALL(malloc, size), 2 * size); break;
        case 2: CALL(posix_memalign, &block, 64, size); break;
        default: block = CALL(malloc, size);
        }
        if (i % 16 == 0) block = __atomic_exchange_n(&exchanges[rand_r(&seed) % EXCHANGES], block, __ATOMIC_ACQ_REL);
        CALL(free, block);
    }
}

void drive_marks(unsigned seed) {
    char *region = CALL(malloc, 4096);
    contract.event(STANCH_SCOPE_BEGIN, "work", region, 0, STANCH_HOST);
    contract.event(STANCH_REGION_ADDED, NULL, region + 64, 4032, STANCH_HOST);
    contract.event(STANCH_BLOCK_ALLOCATED, NULL, region + 128, 100, STANCH_HOST);
    contract.event(STANCH_BLOCK_ALLOCATED, NULL, region + 256, 100, (int)(seed % 2));
    if (!scopes_are_open() && RELAXED_GET(agent.on)) abort();
    contract.event(STANCH_BLOCK_FREED, NULL, region + 128, 0, STANCH_HOST);
    contract.event(STANCH_REGION_REMOVED, NULL, region + 64, 4032, STANCH_HOST);
    contract.event(STANCH_SCOPE_END, "work", region, 0, STANCH_HOST);
    CALL(free, region);
}

/* It makes the agent suspect a site, take its native stacks, and try a snapshot. */
void drive_leak(void) { CALL(malloc, 100000); }

void drive_step(void) { contract.event(STANCH_STEP, NULL, NULL, 0, STANCH_HOST); }

void drive_stop(void) { agent_stop("the test is over"); }

/* To show that a race would be reported. */
void drive_race(void) {
    static volatile int shared;
    static int arrived;
    /* Relaxed atomics order nothing, so both threads are here at once with no edge between them. */
    __atomic_fetch_add(&arrived, 1, __ATOMIC_RELAXED);
    while (RELAXED_GET(arrived) < 2) usleep(1000);
    for (int i = 0; i < 20; i++) {
        shared++;
        usleep(1000);
    }
}

static void *raw_malloc(void *unused, size_t size) { return (void)unused, CALL(malloc, size); }
static void *raw_calloc(void *unused, size_t count, size_t size) { return (void)unused, CALL(calloc, count, size); }
static void *raw_realloc(void *unused, void *block, size_t size) { return (void)unused, CALL(realloc, block, size); }
static void raw_free(void *unused, void *block) { (void)unused, CALL(free, block); }

/* The agent for programs with no Python is driven by the same threads, and sees only their native stacks. */
__attribute__((constructor)) static void start(void) {
    contract.allocator = pool_start();
    contract.marked = true;
    stanch_agent_start(&contract);
    if (!timeline_fact(&agent.timeline, FACT_NO_PYTHON)[0])
        PyMem_SetAllocator(PYMEM_DOMAIN_RAW, &(PyMemAllocatorEx){NULL, raw_malloc, raw_calloc, raw_realloc, raw_free});
}
