#include "agent/ledger/tallies.h"

#include <sys/param.h>
#include <sys/syscall.h>

#include "agent/core/stable_table.h"

/* Further threads use the shared tallies. */
enum { MOST_LANES = 32, ADDITIONS_TO_CLAIM = 1024 };

struct lane {
    struct tally tallies[SITES_PER_LANE];
    uint8_t moved[SITES_PER_LANE];
};

static struct tally *shared;
static uint8_t *moved;
static struct lane *lanes[MOST_LANES];
static pid_t owners[MOST_LANES];

void tallies_start(void) {
    shared = stable_table_make(MOST_SITES * sizeof(*shared));
    moved = memory_resize(NULL, 0, MOST_SITES);
}

void tallies_make_room(size_t sites) { stable_table_extend(shared, sites * sizeof(*shared)); }

static struct lane *lane_at(size_t index) { return __atomic_load_n(&lanes[index], __ATOMIC_ACQUIRE); }

static size_t sites_in_lanes(void) { return MIN(agent.timeline.sites.count, (size_t)SITES_PER_LANE); }

void tallies_mark_all_moved(void) {
    for (size_t site = 0; site < agent.timeline.sites.count; site++) RELAXED_SET(moved[site], 1);
}

void tallies_see_fork(void) {
    for (size_t i = 0; i < MOST_LANES && this_thread.lane; i++) {
        if (lane_at(i) == this_thread.lane) RELAXED_SET(owners[i], (pid_t)syscall(SYS_gettid));
    }
}

void tallies_clear(void) {
    memset(shared, 0, agent.timeline.sites.count * sizeof(*shared));
    for (size_t i = 0; i < MOST_LANES; i++) {
        if (lane_at(i)) memset(lane_at(i)->tallies, 0, sites_in_lanes() * sizeof(struct tally));
    }
}

/* Lanes are claimed in order, and never lose their owner but to another. */
struct tally tallies_of(uint32_t site) {
    struct tally sum = {RELAXED_GET(shared[site].bytes), RELAXED_GET(shared[site].blocks)};
    for (size_t i = 0; i < MOST_LANES && site < SITES_PER_LANE && RELAXED_GET(owners[i]); i++) {
        struct lane *lane = lane_at(i);
        if (!lane) continue;
        sum.bytes += RELAXED_GET(lane->tallies[site].bytes);
        sum.blocks += RELAXED_GET(lane->tallies[site].blocks);
    }
    return sum;
}

/* Eight flags at a time, since few are set. One that is set meanwhile stays for the next call. */
static void take_flags(uint8_t *flags, size_t count, void (*visit)(uint32_t site)) {
    typedef uint64_t __attribute__((may_alias)) eight_flags;
    for (size_t start = 0; start < count; start += sizeof(eight_flags)) {
        if (!RELAXED_GET(*(eight_flags *)(flags + start))) continue;
        for (size_t site = start; site < start + sizeof(eight_flags); site++) {
            if (RELAXED_GET(flags[site]) && __atomic_exchange_n(&flags[site], 0, __ATOMIC_ACQUIRE))
                visit((uint32_t)site);
        }
    }
}

static void mark_moved(uint32_t site) { __atomic_store_n(&moved[site], 1, __ATOMIC_RELEASE); }

void tallies_each_moved(void (*visit)(uint32_t site)) {
    for (size_t i = 0; i < MOST_LANES; i++) {
        if (lane_at(i)) take_flags(lane_at(i)->moved, sites_in_lanes(), mark_moved);
    }
    take_flags(moved, agent.timeline.sites.count, visit);
}

/* A thread allocates until its very end, after any destructor of ours, so the kernel is asked whether it is gone. */
static bool is_vacant(pid_t owner) {
    return !owner || (syscall(SYS_tgkill, getpid(), owner, 0) != 0 && errno == ESRCH);
}

static void claim_lane(void) {
    int saved_errno = errno;
    pid_t self = (pid_t)syscall(SYS_gettid);
    for (size_t i = 0; i < MOST_LANES; i++) {
        pid_t owner = RELAXED_GET(owners[i]);
        if (!is_vacant(owner) ||
            !__atomic_compare_exchange_n(&owners[i], &owner, self, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
            continue;
        if (!lane_at(i)) __atomic_store_n(&lanes[i], memory_try_map(sizeof(struct lane)), __ATOMIC_RELEASE);
        this_thread.lane = lane_at(i);
        break;
    }
    errno = saved_errno;
}

static APART void add_shared(uint32_t site, struct tally change) {
    __atomic_fetch_add(&shared[site].bytes, change.bytes, __ATOMIC_RELAXED);
    __atomic_fetch_add(&shared[site].blocks, change.blocks, __ATOMIC_RELAXED);
    mark_moved(site);
    if (!this_thread.lane && ++this_thread.shared_additions == ADDITIONS_TO_CLAIM) claim_lane();
}

void tallies_add_in(struct lane *lane, uint32_t site, struct tally change) {
    struct tally *tally = &lane->tallies[site];
    RELAXED_SET(tally->bytes, RELAXED_GET(tally->bytes) + change.bytes);
    RELAXED_SET(tally->blocks, RELAXED_GET(tally->blocks) + change.blocks);
    __atomic_store_n(&lane->moved[site], 1, __ATOMIC_RELEASE);
}

void tallies_add(uint32_t site, struct tally change) {
    if (UNLIKELY(!this_thread.lane || site >= SITES_PER_LANE)) {
        add_shared(site, change);
    } else {
        tallies_add_in(this_thread.lane, site, change);
    }
}
