#include "agent/core/agent.h"

#include <sys/resource.h>

#include "agent/alloc/address_limit.h"
#include "agent/ledger/shadow.h"
#include "base/file.h"

static pthread_once_t once = PTHREAD_ONCE_INIT;
static bool has_made_room;

static bool would_fit(size_t size) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY || size > limit.rlim_cur) return false;
    uint64_t used = (uint64_t)file_number("/proc/self/status", "VmSize:", 0) * KIB;
    return used + size <= limit.rlim_cur + shadow_mapped_bytes();
}

static void retreat(void) {
    agent_stop("under `ulimit -v`, the job needed the address space that Stanch had");
    shadow_unmap();
    RELAXED_SET(has_made_room, true);
}

void address_limit_make_room(size_t size) {
    if (would_fit(size)) pthread_once(&once, retreat);
}

bool address_limit_has_made_room(void) { return RELAXED_GET(has_made_room); }
