#include "agent/steps/clocks.h"

#include "agent/alloc/cxx_exceptions.h"
#include "agent/alloc/tracking.h"
#include "agent/api/c_api.h"
#include "agent/core/language.h"
#include "agent/ledger/custom_blocks.h"
#include "agent/stacks/stacks.h"
#include "agent/steps/scopes.h"
#include "stanch.h"

/* Libraries come and go, so the first scope of each sample looks for new ones. */
static void begin_scope(struct scope scope) {
    static uint32_t looked_at = UINT32_MAX;
    if (__atomic_exchange_n(&looked_at, recording_birth(), __ATOMIC_RELAXED) != recording_birth())
        cxx_exceptions_watch();
    scope.site = stacks_current(SIZE_MAX)->site;
    scopes_begin(scope);
}

static void see_block(const void *block, size_t size, uint8_t space) {
    if (custom_blocks_is_plausible(block, size))
        custom_blocks_allocated(block, tracking_observe(block, size, space), space);
}

/* An event from a later stanch.h is ignored. */
void c_api_receive(int event, const char *name, const void *address, size_t size, int device) {
    if (!agent_enter_if_on()) return;
    int saved_errno = errno;
    struct scope scope = {.sort = SCOPE_OWN, .name = name ? name : "", .key = (uintptr_t)address};
    uint8_t space = device < 0 ? SPACE_HOST : space_of_cuda(device);
    switch (event) {
    case STANCH_STEP:
        clocks_mark_step();
        language_after_step();
        break;
    case STANCH_SCOPE_BEGIN: begin_scope(scope); break;
    case STANCH_SCOPE_END: scopes_end(scope); break;
    case STANCH_SCOPE_OVERDUE: scopes_expect_end(scope); break;
    case STANCH_REGION_ADDED: custom_blocks_add_region(address, size, space); break;
    case STANCH_REGION_REMOVED: custom_blocks_remove_region(address, size, space); break;
    case STANCH_BLOCK_ALLOCATED: see_block(address, size, space); break;
    case STANCH_BLOCK_FREED: custom_blocks_freed(address); break;
    default: break;
    }
    errno = saved_errno;
    agent_leave();
}
