#include "agent/alloc/tracking.h"

#include "agent/alloc/tensor_allocator.h"
#include "agent/core/allocator_table.h"
#include "agent/core/got_hooks.h"
#include "agent/ledger/tensor_tags.h"
#include "foreign/torch/torch.h"

static void *(*next_allocate)(size_t size);
static void (*next_free)(void *block);

/* It throws when there is no memory, so the agent is entered only afterwards. */
static void *hook_allocate(size_t size) {
    void *block = next_allocate(size);
    if (!block || !agent_enter()) return block;
    this_thread.aligning = true;
    tracking_enter(block, size, false);
    this_thread.aligning = false;
    if (size >= SMALLEST_DATA_BLOCK) shadow_tag((uintptr_t)block, TAG_TENSOR);
    agent_leave();
    return block;
}

static void hook_free(void *block) {
    if (RELAXED_GET(frees_held)) allocator_table_wait_to_free();
    if (block && RELAXED_GET(agent.on)) ledger_freed(block);
    next_free(block);
}

static int has_own_allocator(struct dl_phdr_info *library, size_t size, void *unused) {
    (void)size, (void)unused;
    if (!strstr(library->dlpi_name, "/" TORCH_CORE_LIBRARY)) return 0;
    return elf_names_symbol(library, "posix_memalign") ? -1 : 1;
}

void tensor_allocator_look(void) {
    /* The free goes first, so that no block is seen to come whose going could be missed. */
    static const struct got_hook frees[] = {GOT_HOOK(TORCH_FREE_CPU, hook_free, next_free, NULL)};
    static const struct got_hook allocations[] = {GOT_HOOK(TORCH_ALLOCATE_CPU, hook_allocate, next_allocate, NULL)};
    static struct got_hook_set sets[] = {{frees, .count = 1}, {allocations, .count = 1}};
    static int answer;
    if (!answer && tensor_tags_know_torch()) answer = dl_iterate_phdr(has_own_allocator, NULL);
    for (size_t i = 0; answer > 0 && i < COUNT_OF(sets); i++) got_hooks_patch(&sets[i]);
}
