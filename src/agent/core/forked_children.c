#include "agent/core/forked_children.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include "agent/steps/clocks.h"
#include "agent/core/language.h"
#include "base/text.h"
#include "record/facts.h"

enum { TALLIES = 1024, EVERY_FORK_UNTIL = 64 };

/* Of all children, the first to leave one is heard. */
struct message {
    enum { MESSAGE_NONE, MESSAGE_BEGUN, MESSAGE_WRITTEN } state;
    char text[LONGEST_EXCEPTION];
};

/* A child may be killed at any moment, so it counts straight into memory that it shares with its parent. The two have
 * the same numbers for the sites from before the fork. */
struct tallies {
    struct child_frees frees[TALLIES];
    struct message error;
    struct message stop;
};

static struct tallies *of_children;
static struct tallies *of_parent;
static uint64_t written[TALLIES];
static bool counted_self[TALLIES];
static uint32_t fork_count;

void forked_children_prepare(void) {
    if (!language_child_will_run()) return;
    if (!of_children) {
        long pages =
            syscall(SYS_mmap, NULL, sizeof(*of_children), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1L, 0L);
        of_children = pages == -1 ? NULL : (struct tallies *)pages;
    }
    fork_count++;
    if ((fork_count > EVERY_FORK_UNTIL && fork_count % EVERY_FORK_UNTIL) || !language_collector_is_armed()) return;
    vec_push(&agent.timeline.forks, (struct fork_event){(uint32_t)agent.timeline.samples.count});
    clocks_take_sample(0);
}

void forked_children_become_child(void) {
    of_parent = of_children;
    of_children = NULL;
    memset(counted_self, 0, sizeof(counted_self));
}

void forked_children_restart(void) {
    memory_unmap(of_children, sizeof(*of_children));
    of_children = NULL;
    fork_count = 0;
    memset(written, 0, sizeof(written));
}

static void leave_message(struct message *message, const char *words) {
    unsigned none = MESSAGE_NONE;
    if (!__atomic_compare_exchange_n(&message->state, &none, MESSAGE_BEGUN, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        return;
    TEXT_SET(message->text, "%s", words);
    __atomic_store_n(&message->state, MESSAGE_WRITTEN, __ATOMIC_RELEASE);
}

static void take_message(const struct message *message, const char *key) {
    if (__atomic_load_n(&message->state, __ATOMIC_ACQUIRE) == MESSAGE_WRITTEN)
        timeline_set_fact(&agent.timeline, key, message->text);
}

void forked_children_see_error(const char *error) {
    if (of_parent) leave_message(&of_parent->error, error);
}

void forked_children_see_stop(const char *reason) {
    char words[LONGEST_EXCEPTION];
    TEXT_SET(words, "%s: %s", agent.name, reason);
    if (of_parent) leave_message(&of_parent->stop, words);
}

void forked_children_add_frees(void) {
    if (of_children) {
        take_message(&of_children->error, FACT_CHILD_ERROR);
        take_message(&of_children->stop, FACT_CHILD_STOPPED);
    }
    for (size_t i = 0; of_children && i < TALLIES; i++) {
        const struct child_frees *tally = &of_children->frees[i];
        uint64_t blocks = __atomic_load_n(&tally->blocks, __ATOMIC_ACQUIRE);
        if (blocks == written[i]) continue;
        written[i] = blocks;
        vec_push(&agent.timeline.child_frees,
                 (struct child_frees){RELAXED_GET(tally->site), RELAXED_GET(tally->children), blocks,
                                      RELAXED_GET(tally->bytes)});
    }
}

void forked_children_see_collected(struct live_block block) {
    if (!of_parent || block.born >= agent.first_birth || block.size < SMALLEST_BUFFER || block.site < SITE_FIRST_STACK)
        return;
    for (size_t probe = 0; probe < TALLIES; probe++) {
        size_t index = (block.site + probe) % TALLIES;
        struct child_frees *tally = &of_parent->frees[index];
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
