#include "agent/snapshot/snapshot_child.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/time.h>

#include "agent/core/allocator_table.h"
#include "agent/core/language.h"
#include "agent/ledger/custom_blocks.h"
#include "agent/ledger/high_water.h"
#include "agent/ledger/lifetimes.h"
#include "agent/ledger/steady_sites.h"
#include "agent/snapshot/child_memory.h"
#include "agent/snapshot/headroom.h"
#include "agent/stacks/backtraces.h"
#include "base/file.h"
#include "base/text.h"
#include "foreign/glibc/glibc.h"
#include "heap/inert_parts.h"
#include "heap/older_blocks.h"
#include "record/broker.h"
#include "record/facts.h"
#include "record/graph_file.h"

enum { BACKGROUND_NICENESS = 10, CHECK_MICROSECONDS = 8000, MOST_OPEN_FILES = 16384 };
/* The child's only descriptors. */
enum { GRAPH_FILE, ALL_CLEAR };

/* The graph takes about this much for each node and each edge, and may have this share of the disk's free room. */
enum { BYTES_PER_NODE = 16, BYTES_PER_EDGE = 10, SHARE_OF_DISK = 4 };

#define ROOM_FOR_HUGE_PAGES (2 * KIB * MIB)

static const struct order *own_order;

void snapshot_child_path(char *out, unsigned serial, int error) {
    text_format(out, PATH_MAX, "%s/%s.%u", agent.folder, recording.name, serial);
    if (error) text_append(out, PATH_MAX, ".%d", error);
    text_append(out, PATH_MAX, UNFINISHED_SUFFIX);
}

/* The file's new name tells the report. What was written goes, since the job may need the
 * room. */
static _Noreturn void fail(int error) {
    static char path[PATH_MAX];
    snapshot_child_path(path, own_order->serial, error);
    syscall(SYS_ftruncate, GRAPH_FILE, 0L);
    broker_rename(own_order->unfinished, path);
    _exit(error);
}

static void give_up(void) { fail(ENOMEM); }

static bool fits_on_disk(const struct graph *graph) {
    struct statfs disk;
    uint64_t bytes = graph->nodes.count * BYTES_PER_NODE + graph->edges.count * BYTES_PER_EDGE;
    return fstatfs(GRAPH_FILE, &disk) != 0 || !disk.f_blocks ||
           bytes <= disk.f_bavail * (uint64_t)disk.f_bsize / SHARE_OF_DISK;
}

static void check_in(int signal_number) {
    if (signal_number == SIGALRM) fail(ETIME);
    int saved_errno = errno;
    struct stat graph;
    if (fstat(GRAPH_FILE, &graph) == 0 && graph.st_nlink == 0) _exit(ECANCELED);
    if (headroom_measure("") < own_order->reserve) give_up();
    errno = saved_errno;
}

/* Afterwards a signal meant for the job does not end the child, and the child ends before memory does. */
static void cut_loose(void) {
    setpgid(0, 0);
    allocator_table_bypass();
    agent.on = false;
    agent_fence_stack();
    loader_break_lock();
    memory_on_exhaustion(give_up);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    file_append("/proc/self/oom_score_adj", "1000", 4);
    sigset_t wanted;
    sigemptyset(&wanted);
    const int signals[] = {SIGALRM, SIGSEGV, SIGBUS, SIGABRT, SIGILL, SIGFPE, SIGPROF};
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        bool is_timer = signals[i] == SIGPROF || signals[i] == SIGALRM;
        sigaction(signals[i], &(struct sigaction){.sa_handler = is_timer ? check_in : SIG_DFL, .sa_flags = SA_RESTART},
                  NULL);
        sigaddset(&wanted, signals[i]);
    }
    sigprocmask(SIG_UNBLOCK, &wanted, NULL);
    alarm(SNAPSHOT_SECONDS_ALLOWED);
    setitimer(ITIMER_PROF, &(struct itimerval){{0, CHECK_MICROSECONDS}, {0, CHECK_MICROSECONDS}}, NULL);
}

static uint64_t open_files[MOST_OPEN_FILES];
static size_t open_file_count;

/* Returns whether it is open. A plain fstat may ask a file's server. */
static bool note_file(int descriptor) {
    struct statx known;
    struct stat status;
    if (syscall(SYS_statx, descriptor, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, &known) == 0) {
        status = (struct stat){.st_mode = known.stx_mode,
                               .st_dev = makedev(known.stx_dev_major, known.stx_dev_minor),
                               .st_ino = known.stx_ino};
    } else if (errno == EBADF || fstat(descriptor, &status) != 0) {
        return errno != EBADF;
    }
    if (S_ISREG(status.st_mode) && open_file_count < MOST_OPEN_FILES)
        open_files[open_file_count++] = mappings_file_id(status.st_dev, status.st_ino);
    return true;
}

/* Returns a number above every descriptor. From Linux 6.2 the folder's size is how many are open, which spares the
 * empty slots. */
static int note_files(void) {
    struct stat folder;
    long left = stat("/proc/self/fd", &folder) == 0 && folder.st_size > 0 ? folder.st_size : LONG_MAX;
    int slots = (int)file_number("/proc/self/status", "FDSize:", KIB);
    int descriptor = 0;
    for (; descriptor < slots && left > 0; descriptor++) left -= note_file(descriptor);
    return descriptor;
}

static void close_all(int first, int end) {
    /* Its number is the same everywhere, and the oldest headers that Stanch is built with lack it. */
    enum { CLOSE_RANGE = 436 };
    if (syscall(CLOSE_RANGE, first, UINT_MAX, 0) == 0) return;
    while (first < end) file_close(first++);
}

/* The job waits for this, since a file that it unlocks or a socket that it closes would otherwise stay open here. */
static void close_files(const struct order *order) {
    /* The job may have no descriptor to spare, and /proc takes one. */
    file_close(order->spare);
    int end = note_files();
    int all_clear = order->all_clear == GRAPH_FILE ? (int)syscall(SYS_dup, order->all_clear) : order->all_clear;
    if (order->descriptor != GRAPH_FILE) syscall(SYS_dup3, order->descriptor, GRAPH_FILE, 0);
    if (all_clear != ALL_CLEAR) syscall(SYS_dup3, all_clear, ALL_CLEAR, 0);
    close_all(ALL_CLEAR + 1, MAX(end, all_clear + 1));
}

/* A mapping that was cut by a raw system call has kept its old size, and may reach into the next block. */
static void add_block(void *context, uintptr_t address, struct live_block block) {
    struct heap *heap = context;
    heap_blocks *list = block.site == SITE_ARENAS ? &heap->arenas : &heap->blocks;
    if (list->count) vec_last(list)->size = MIN(vec_last(list)->size, address - vec_last(list)->address);
    uint32_t born = block.born % CHILD_MEMORY_DROPPED;
    born -= MIN(born, recording.first_birth);
    const struct site *site = &agent.timeline.sites.items[block.site];
    vec_push(list, (struct heap_block){address, block.size, block.site, born,
                                       block.born >= CHILD_MEMORY_DROPPED || site->space != SPACE_HOST, site->pooled,
                                       site->space == SPACE_PINNED, site->space >= SPACE_CUDA,
                                       custom_blocks_have(address), false, site->resource == RESOURCE_RESERVED});
}

static bool is_for_peak(enum purpose purpose) { return purpose == FOR_HOST_PEAK || purpose == FOR_DEVICE_PEAK; }

static void finished_path(char *out, enum purpose purpose, unsigned number) {
    static const char *const suffixes[] = {
        [FOR_LEAK] = GRAPH_SUFFIX,      [FOR_OUT_OF_MEMORY] = OUT_OF_MEMORY_SUFFIX, [FOR_REQUEST] = REQUESTED_SUFFIX,
        [FOR_QUESTION] = ASKED_SUFFIX,  [FOR_LEFT_BEHIND] = LEFT_BEHIND_SUFFIX,     [FOR_HOST_PEAK] = PEAK_SUFFIX,
        [FOR_DEVICE_PEAK] = PEAK_SUFFIX};
    text_format(out, PATH_MAX, "%s/%s", agent.folder, recording.name);
    if (purpose == FOR_LEAK || is_for_peak(purpose)) text_append(out, PATH_MAX, ".%u", number);
    text_append(out, PATH_MAX, "%s", suffixes[purpose]);
}

static void add_dead_models(struct heap *heap) {
    for (size_t i = 0; i < recording.models.count; i++) {
        const struct dead_model *dead = &recording.models.list[i];
        struct heap_model model = {.name = dead->name, .number = dead->number, .born = dead->born};
        vec_each(const struct weight, weight, &dead->weights) vec_push(&model.tensors, weight->tensor.address);
        vec_push(&heap->dead_models, model);
    }
}

/* The block with index i is node i + 1. */
static void add_peak(const struct heap *heap, uint8_t device, struct graph *out) {
    out->level = (uint64_t)MAX(high_water_level(device), 0);
    out->moment = recording.lifetimes.now;
    for (size_t i = 0; i < heap->blocks.count; i++) {
        uint32_t born = lifetimes_birth_of(heap->blocks.items[i].address);
        if (born) vec_push(&out->traced, (struct traced_block){(node_id)i + 1, born});
    }
}

static void read_heap(const struct order *order, struct heap *heap, struct graph *out) {
    /* With huge pages its use can grow faster than check_in looks. */
    if (headroom_measure("") > ROOM_FOR_HUGE_PAGES) memory_prefer_huge_pages();
    for (size_t i = 0; i < open_file_count; i++) ++*map_slot(&heap->open_files, open_files[i]);
    custom_blocks_each_with_others(add_block, heap);
    if (agent.late && !older_blocks_add(heap, language_pool_at)) out->unreadable++;
    if (steady_sites_have_skipped && !older_blocks_add_small(heap, SHADOW_LARGE_BLOCK)) out->unreadable++;
    if (order->purpose == FOR_LEFT_BEHIND) add_dead_models(heap);
    heap_read(heap, out);
    if (heap->is_at_peak) add_peak(heap, order->device, out);
    if (order->purpose == FOR_LEAK) backtraces_add_to(out);
    inert_parts_fold(out);
    assert(graph_is_consistent(out));
}

/* Readers take the new name as the sign that all is done. */
static void store(const struct order *order, const struct graph *graph) {
    char path[PATH_MAX];
    if (!fits_on_disk(graph)) fail(ENOSPC);
    if (!graph_file_write(graph, GRAPH_FILE)) fail(errno);
    for (unsigned older = order->number % SNAPSHOT_LANES; order->purpose == FOR_LEAK && older < order->kept;
         older += SNAPSHOT_LANES) {
        finished_path(path, FOR_LEAK, older);
        broker_unlink(path);
    }
    finished_path(path, order->purpose, is_for_peak(order->purpose) ? order->device : order->number);
    if (!broker_rename(order->unfinished, path)) fail(errno);
}

_Noreturn void snapshot_child_run(const struct order *order) {
    struct heap heap = {.torch = &agent.torch,
                        .is_at_peak = is_for_peak(order->purpose),
                        .stack_in_use = order->stack_in_use,
                        .first_thread = agent.first_thread,
                        .target = order->target};
    struct graph graph = {.sample = recording.samples, .failed = order->failed};
    if (recording.page_audit.spans_matter)
        heap.untracked = (struct spans){recording.page_audit.spans, recording.page_audit.span_count};
    own_order = order;
    prctl(PR_SET_NAME, SNAPSHOT_PROCESS_NAME);
    close_files(order);
    cut_loose();
    if (!child_memory_detach(&heap)) fail(errno ? errno : EIO);
    file_write(ALL_CLEAR, "", 1);
    child_memory_give_up_data();
    setpriority(PRIO_PROCESS, 0, BACKGROUND_NICENESS);
    read_heap(order, &heap, &graph);
    store(order, &graph);
    _exit(0);
}
