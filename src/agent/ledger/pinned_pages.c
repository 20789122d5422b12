#include "agent/core/agent.h"

#include "agent/ledger/pinned_pages.h"
#include "agent/ledger/shadow.h"
#include "base/file.h"

static struct map kibibytes_at;
static uint64_t registered;

static void set_size(void *argument) {
    const struct large_block *range = argument;
    uint32_t kibibytes = (uint32_t)((range->size + KIB - 1) / KIB);
    registered += ((uint64_t)kibibytes - map_get(&kibibytes_at, range->address)) * KIB;
    if (kibibytes) *map_slot(&kibibytes_at, range->address) = kibibytes;
    if (!kibibytes) map_remove(&kibibytes_at, range->address);
}

/* A block that is registered whole is for a device to read and write. */
void pinned_pages_add(const void *start, size_t size) {
    if (shadow_get((uintptr_t)start).size == size) shadow_tag((uintptr_t)start, TAG_TENSOR);
    agent_locked_briefly(set_size, &(struct large_block){.address = (uintptr_t)start, .size = size});
}

void pinned_pages_remove(const void *start) {
    agent_locked_briefly(set_size, &(struct large_block){.address = (uintptr_t)start});
}

uint64_t pinned_pages_bytes(void) { return registered + file_number("/proc/self/status", "VmPin:", 0) * KIB; }
