#include "agent/ledger/ledger.h"

#include "agent/core/call_stack.h"
#include "agent/core/forked_children.h"
#include "agent/core/stable_table.h"
#include "agent/ledger/deaths.h"
#include "agent/ledger/high_water.h"
#include "agent/ledger/steady_sites.h"

_Static_assert(MOST_SITES <= 1 << SHADOW_SITE_BITS, "a site must fit in its cell");
_Static_assert((SITES_PER_LANE & (SITES_PER_LANE - 1)) == 0, "shadow_take_small makes a mask of it");

struct account {
    int64_t collected;
    int64_t contained;
    int64_t spent;
    uint64_t halved;
    int64_t until_halved;
};

struct written_account {
    int64_t live;
    int64_t collected;
};

static struct account *accounts;
static void (*exhaustion_handler)(size_t);
static large_block_observer *observer;
static int64_t large_bytes;
static const int never_collecting;
static const int *collector_flag = &never_collecting;

void ledger_start(void) {
    accounts = stable_table_make(MOST_SITES * sizeof(*accounts));
    tallies_start();
    high_water_start();
    steady_sites_start();
}

void ledger_make_room(size_t sites) {
    stable_table_extend(accounts, sites * sizeof(*accounts));
    tallies_make_room(sites);
    high_water_make_room(sites);
    steady_sites_make_room(sites);
}

void ledger_clear(void) {
    shadow_clear();
    tallies_clear();
    high_water_clear();
    memset(accounts, 0, agent.timeline.sites.count * sizeof(*accounts));
    large_bytes = 0;
}

int64_t ledger_seen_bytes(bool pooled) {
    int64_t bytes = 0;
    for (uint32_t id = SITE_IMPORT; id < agent.timeline.sites.count; id++) {
        const struct site *site = &agent.timeline.sites.items[id];
        if (!site->older && site->pooled == pooled && !site->resource && id != SITE_ARENAS && id != SITE_OLDER_OBJECTS)
            bytes += tallies_of(id).bytes;
    }
    return bytes;
}

bool ledger_is_made_at(uint32_t site, name_id file, uint32_t line) {
    const struct timeline *timeline = &agent.timeline;
    for (uint32_t at = timeline->sites.items[site].frame, depth = 0; at && depth < INNERMOST_FRAMES; depth++) {
        const struct location *place = &timeline->locations.items[timeline->frames.items[at].location];
        if (place->file == file && place->line == line) return true;
        at = timeline->frames.items[at].caller;
    }
    return false;
}

int64_t ledger_blocks_made_at(name_id file, uint32_t line) {
    int64_t blocks = 0;
    for (uint32_t id = SITE_FIRST_STACK; id < agent.timeline.sites.count; id++) {
        if (ledger_is_made_at(id, file, line)) blocks += tallies_of(id).blocks;
    }
    return blocks;
}

static bool is_on_host(const struct site *site) {
    return !site->pooled && !site->resource && space_device(site->space) == SPACE_HOST;
}

struct tally ledger_on_host(void) {
    struct tally sum = {0};
    for (uint32_t id = SITE_IMPORT; id < agent.timeline.sites.count; id++) {
        struct tally tally = is_on_host(&agent.timeline.sites.items[id]) ? tallies_of(id) : (struct tally){0};
        sum.bytes += tally.bytes;
        sum.blocks += agent.timeline.sites.items[id].older ? 0 : tally.blocks;
    }
    return sum;
}

void ledger_watch_collector(const int *collecting) { collector_flag = collecting; }

static void add_change(uint32_t site) {
    struct account *account = &accounts[site];
    struct written_account *written = &recording.ledger.written.items[site];
    struct tally tally = tallies_of(site);
    struct change now = {site,
                         tally.bytes,
                         RELAXED_GET(account->collected),
                         tally.blocks,
                         RELAXED_GET(account->contained),
                         RELAXED_GET(account->spent),
                         RELAXED_GET(account->halved)};
    high_water_catch_up(site);
    steady_sites_see(site, tally, RELAXED_GET(account->until_halved) >= 0);
    RELAXED_SET(account->until_halved, tally.bytes / 2);
    const struct site *own = &agent.timeline.sites.items[site];
    if (own->resource == RESOURCE_RESERVED) return;
    if (resource_is_counted(own->resource))
        now = (struct change){site, tally.blocks * resource_weight(own->resource), .blocks = tally.blocks};
    if (now.live == written->live && now.collected == written->collected) return;
    recording.ledger.live += site == SITE_OLDER_OBJECTS || own->resource ? 0 : now.live - written->live;
    recording.ledger.on_host += is_on_host(own) ? now.live - written->live : 0;
    if (own->resource == RESOURCE_MAPPINGS)
        recording.ledger.mapped_files += (now.live - written->live) / resource_weight(RESOURCE_MAPPINGS);
    *written = (struct written_account){now.live, now.collected};
    vec_push(&agent.timeline.changes, now);
}

/* A record's first sample has the blocks that it inherits. */
int64_t ledger_add_changes(void) {
    assert(agent_has_lock());
    if (!recording.ledger.written.count) tallies_mark_all_moved();
    vec_resize(&recording.ledger.written, agent.timeline.sites.count);
    tallies_each_moved(add_change);
    return recording.ledger.live;
}

void ledger_add_work(void) {
    RELAXED_SET(recording.work, RELAXED_GET(recording.work) + this_thread.work);
    this_thread.all_work += this_thread.work;
    this_thread.work = 0;
}

static APART void adjust_with_high_water(uint32_t site, struct tally change, bool is_large) {
    if (is_large) __atomic_fetch_add(&large_bytes, change.bytes, __ATOMIC_RELAXED);
    if (change.bytes > 0) high_water_adjust(site, change.bytes, is_large);
    tallies_add(site, change);
    if (change.bytes < 0) high_water_adjust(site, change.bytes, is_large);
    if (change.bytes > 0) high_water_write_if_due(site);
}

void ledger_adjust(uint32_t site, int64_t bytes) {
    struct tally change = {bytes, (bytes > 0) - (bytes < 0)};
    bool is_large = bytes >= LARGE_BLOCK || bytes <= -LARGE_BLOCK;
    if (UNLIKELY(is_large || RELAXED_GET(high_water_has_devices))) {
        adjust_with_high_water(site, change, is_large);
    } else {
        tallies_add(site, change);
    }
}

void ledger_observe(large_block_observer *own) { RELAXED_SET(observer, own); }

static APART void tell_observer(const void *block, struct live_block entry, bool is_freed) {
    large_block_observer *own = RELAXED_GET(observer);
    if (own && entry.size >= SMALLEST_TRACED && !this_thread.may_be_segment && !agent_has_lock() &&
        high_water_device(entry.site) != SPACE_COUNT)
        own(block, entry, is_freed);
}

int64_t ledger_large_bytes(void) { return RELAXED_GET(large_bytes); }

void ledger_on_exhaustion(void (*handler)(size_t size)) { exhaustion_handler = handler; }

static __attribute__((noinline, cold)) void give_up(size_t size) {
    if (exhaustion_handler) exhaustion_handler(size);
    agent_stop("it has no memory left for Stanch's map of live blocks");
}

static __attribute__((noinline, cold)) void count_unseen_free(struct live_block entry) {
    ledger_adjust(entry.site, -(int64_t)entry.size);
}

void ledger_enter(const void *block, struct live_block entry) {
    assert(entry.site != SITE_NONE && entry.site < MOST_SITES);
    struct live_block replaced;
    if (!shadow_put((uintptr_t)block, entry, &replaced)) {
        give_up(entry.size);
        return;
    }
    if (replaced.site) count_unseen_free(replaced);
    ledger_adjust(entry.site, (int64_t)entry.size);
    if (UNLIKELY(RELAXED_GET(observer))) tell_observer(block, entry, false);
}

bool ledger_is_collecting(void) { return RELAXED_GET(*collector_flag); }

static APART void count_collected(struct live_block entry) {
    if (this_thread.gives_back)
        __atomic_fetch_add(&accounts[entry.site].contained, (int64_t)entry.size, __ATOMIC_RELAXED);
    __atomic_fetch_add(&accounts[entry.site].collected, (int64_t)entry.size, __ATOMIC_RELAXED);
    forked_children_see_collected(entry.site, entry.size, entry.born);
}

/* Most blocks are gone before the next sample, and cost none of this. */
static APART void count_death(struct live_block entry) {
    struct account *account = &accounts[entry.site];
    int64_t size = (int64_t)entry.size;
    int64_t left = __atomic_sub_fetch(&account->until_halved, size, __ATOMIC_RELAXED);
    if (left < 0 && left + size >= 0) RELAXED_SET(account->halved, RELAXED_GET(recording.own_work) + 1);
    if (this_thread.serves_backward || (this_thread.stack && this_thread.stack->calls_engine))
        __atomic_fetch_add(&account->spent, size, __ATOMIC_RELAXED);
    deaths_count(entry);
}

void ledger_count_free(struct live_block entry) {
    if (UNLIKELY(entry.born != recording_birth()) && entry.site != SITE_IMPORT) count_death(entry);
    if (UNLIKELY(ledger_is_collecting() || this_thread.gives_back)) count_collected(entry);
    ledger_adjust(entry.site, -(int64_t)entry.size);
}

bool ledger_freed_plainly(const void *block) {
    struct lane *lane = this_thread.lane;
    struct live_block entry;
    if (UNLIKELY(ledger_is_collecting() || this_thread.gives_back || !lane) ||
        !shadow_take_small((uintptr_t)block, recording_birth(), SITES_PER_LANE, &entry))
        return false;
    tallies_add_in(lane, entry.site, (struct tally){-(int64_t)entry.size, -1});
    return true;
}

struct live_block ledger_freed(const void *block) {
    if (UNLIKELY(RELAXED_GET(observer))) tell_observer(block, shadow_get((uintptr_t)block), true);
    struct live_block entry = shadow_take((uintptr_t)block);
    if (entry.site) ledger_count_free(entry);
    return entry;
}
