#include "agent/core/forked_children.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include "agent/core/recording.h"
#include "base/text.h"
#include "record/facts.h"

static struct child_reports *of_parent;
static bool counted_self[CHILD_TALLIES];

void forked_children_prepare(void) {
    if (recording.forked_children.shared) return;
    vec_resize(&recording.forked_children.written, CHILD_TALLIES);
    long pages = syscall(SYS_mmap, NULL, sizeof(struct child_reports), PROT_READ | PROT_WRITE,
                         MAP_SHARED | MAP_ANONYMOUS, -1L, 0L);
    recording.forked_children.shared = pages == -1 ? NULL : (struct child_reports *)pages;
}

void forked_children_become_one(void) {
    of_parent = recording.forked_children.shared;
    recording.forked_children.shared = NULL;
    memset(counted_self, 0, sizeof(counted_self));
}

static void leave_message(struct child_message *message, const char *words) {
    unsigned none = MESSAGE_NONE;
    if (!__atomic_compare_exchange_n(&message->state, &none, MESSAGE_BEGUN, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        return;
    TEXT_SET(message->text, "%s", words);
    __atomic_store_n(&message->state, MESSAGE_WRITTEN, __ATOMIC_RELEASE);
}

static void take_message(const struct child_message *message, const char *key) {
    if (__atomic_load_n(&message->state, __ATOMIC_ACQUIRE) == MESSAGE_WRITTEN)
        timeline_set_fact(&agent.timeline, key, message->text);
}

void forked_children_see_error(const char *error) {
    if (of_parent) leave_message(&of_parent->error, error);
}

void forked_children_see_stop(const char *reason) {
    char words[LONGEST_EXCEPTION];
    TEXT_SET(words, "%s: %s", recording.name, reason);
    if (of_parent) leave_message(&of_parent->stop, words);
}

void forked_children_add_rows(void) {
    const struct child_reports *of_children = recording.forked_children.shared;
    uint64_t *written = recording.forked_children.written.items;
    if (!of_children) return;
    take_message(&of_children->error, FACT_CHILD_ERROR);
    take_message(&of_children->stop, FACT_CHILD_STOPPED);
    for (size_t i = 0; i < CHILD_TALLIES; i++) {
        const struct child_frees *tally = &of_children->frees[i];
        uint64_t blocks = __atomic_load_n(&tally->blocks, __ATOMIC_ACQUIRE);
        if (blocks == written[i]) continue;
        written[i] = blocks;
        vec_push(&agent.timeline.child_frees,
                 (struct child_frees){RELAXED_GET(tally->site), RELAXED_GET(tally->children), blocks,
                                      RELAXED_GET(tally->bytes)});
    }
}

void forked_children_see_collected(uint32_t site, uint64_t size, uint32_t born) {
    if (!of_parent || born >= recording.first_birth || size < SMALLEST_BUFFER || site < SITE_FIRST_STACK) return;
    for (size_t probe = 0; probe < CHILD_TALLIES; probe++) {
        size_t index = (site + probe) % CHILD_TALLIES;
        struct child_frees *tally = &of_parent->frees[index];
        uint32_t present = 0;
        __atomic_compare_exchange_n(&tally->site, &present, site, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
        if (present && present != site) continue;
        __atomic_fetch_add(&tally->children, !counted_self[index], __ATOMIC_RELAXED);
        __atomic_fetch_add(&tally->bytes, size, __ATOMIC_RELAXED);
        __atomic_fetch_add(&tally->blocks, 1, __ATOMIC_RELEASE);
        counted_self[index] = true;
        return;
    }
}
