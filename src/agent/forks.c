#include "agent/forks.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include "agent/clocks.h"
#include "base/text.h"

enum { TALLIES = 1024, EVERY_FORK_UNTIL = 64 };

/* A child may be killed at any moment, so it counts straight into memory that it shares with its parent. The two have
 * the same numbers for the sites from before the fork. */
static struct child_frees *of_children;
static struct child_frees *of_parent;
static uint64_t written[TALLIES];
static bool counted_self[TALLIES];
static uint32_t fork_count;

/* The subprocess module's child runs no Python before it calls exec. */
static bool child_will_run_python(void) {
    const PyThreadState *thread = cpython_this_thread();
    const python_frame *frame = thread ? cpython_top_frame(thread) : NULL;
    const PyCodeObject *code = frame ? cpython_frame_code(frame) : NULL;
    char function[32] = "";
    if (code) cpython_text(code->co_name, function, sizeof(function));
    return code && PyGILState_Check() && !text_equal(function, "_execute_child") &&
           !text_equal(function, "spawnv_passfds");
}

void forks_prepare(void) {
    if (!child_will_run_python()) return;
    if (!of_children) {
        long pages = syscall(SYS_mmap, NULL, TALLIES * sizeof(*of_children), PROT_READ | PROT_WRITE,
                             MAP_SHARED | MAP_ANONYMOUS, -1L, 0L);
        of_children = pages == -1 ? NULL : (struct child_frees *)pages;
    }
    fork_count++;
    if ((fork_count > EVERY_FORK_UNTIL && fork_count % EVERY_FORK_UNTIL) || !cpython_collector_is_armed()) return;
    vec_push(&agent.timeline.forks, (struct fork_event){(uint32_t)agent.timeline.samples.count});
    clocks_take_sample(0);
}

void forks_become_child(void) {
    of_parent = of_children;
    of_children = NULL;
    fork_count = 0;
    memset(written, 0, sizeof(written));
    memset(counted_self, 0, sizeof(counted_self));
}

void forks_add_frees(void) {
    for (size_t i = 0; of_children && i < TALLIES; i++) {
        const struct child_frees *tally = &of_children[i];
        uint64_t blocks = __atomic_load_n(&tally->blocks, __ATOMIC_ACQUIRE);
        if (blocks == written[i]) continue;
        written[i] = blocks;
        vec_push(&agent.timeline.child_frees,
                 (struct child_frees){RELAXED_GET(tally->site), RELAXED_GET(tally->children), blocks,
                                      RELAXED_GET(tally->bytes)});
    }
}

void forks_see_collected(struct live_block block) {
    if (!of_parent || block.born >= agent.first_birth || block.size < SMALLEST_BUFFER || block.site < SITE_FIRST_STACK)
        return;
    for (size_t probe = 0; probe < TALLIES; probe++) {
        size_t index = (block.site + probe) % TALLIES;
        struct child_frees *tally = &of_parent[index];
        uint32_t site = 0;
        __atomic_compare_exchange_n(&tally->site, &site, block.site, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
        if (site && site != block.site) continue;
        __atomic_fetch_add(&tally->children, !counted_self[index], __ATOMIC_RELAXED);
        __atomic_fetch_add(&tally->bytes, block.size, __ATOMIC_RELAXED);
        __atomic_fetch_add(&tally->blocks, 1, __ATOMIC_RELEASE);
        counted_self[index] = true;
        return;
    }
}
