/* Where the preloaded library hands a process of `stanch run` to the agent. */
#include "agent/alloc/malloc_hooks.h"
#include "agent/alloc/other_allocators.h"
#include "agent/api/c_api.h"
#include "agent/peak/peak_watch.h"
#include "agent/process/process.h"
#include "foreign/glibc/glibc.h"
#include "record/broker.h"

void stanch_agent_start(struct agent_contract *contract) {
    const char *folder = getenv(RECORD_VARIABLE);
    const char *library = getenv(AGENT_VARIABLE);
    if (!folder || !library) return;
    broker_start(folder);
    if (!process_start(folder, library)) return;
    peak_watch_start();
    process_meet_language(contract->marked);
    if (!agent.on) return;
    /* A program that uses stanch.h says itself what it allocates. */
    if (!other_allocators_divert(&contract->allocator) && !contract->marked)
        agent_stop("its program has a malloc of its own, which cannot be hooked");
    if (!agent.on) return;
    glibc_learn(contract->allocator.malloc, contract->allocator.free);
    malloc_hooks_install(&contract->allocator);
    contract->event = c_api_receive;
}
