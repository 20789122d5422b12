/* A new high water only counts an epoch up. A site puts its bytes aside when it first changes in an epoch, and until
 * then has what it had at the high water. */
#include "agent/ledger/high_water.h"

#include <sys/param.h>

#include "agent/core/stable_table.h"
#include "agent/ledger/ledger.h"

/* A rise is written at once from this share, and from this size. Small blocks alone make a new peak from that share. */
enum { SHARE_WRITTEN_AT_ONCE = 32, LEAST_WRITTEN_AT_ONCE = 16 << 20, SHARE_OF_DRIFT = 256 };

struct share {
    int64_t live;
    int64_t put_aside;
    uint32_t epoch;
    uint8_t device;
};

static struct share *shares;
static struct {
    int64_t live;
    uint32_t epoch;
} devices[SPACE_COUNT];
/* Of the sites that have caught up since the last sample. */
static struct {
    uint32_t site;
    int64_t bytes;
} most_risen;

bool high_water_has_devices;

void high_water_start(void) {
    shares = stable_table_make(MOST_SITES * sizeof(*shares));
    for (uint32_t id = 0; id < SITE_FIRST_STACK; id++) high_water_add_site(id, agent.timeline.sites.items[id]);
}

void high_water_make_room(size_t sites) { stable_table_extend(shares, sites * sizeof(*shares)); }

void high_water_add_site(uint32_t id, struct site site) {
    RELAXED_SET(shares[id].device, site.pooled || site.resource ? SPACE_COUNT : space_device(site.space));
    if (site.space >= SPACE_CUDA) RELAXED_SET(high_water_has_devices, true);
}

void high_water_clear(void) {
    for (size_t id = 0; id < agent.timeline.sites.count; id++) RELAXED_SET(shares[id].live, 0);
    for (size_t device = 0; device < SPACE_COUNT; device++) RELAXED_SET(devices[device].live, 0);
}

uint8_t high_water_device(uint32_t site) { return RELAXED_GET(shares[site].device); }

int64_t high_water_level(uint8_t device) { return RELAXED_GET(devices[device].live); }

static void add(uint32_t site, uint8_t device, int64_t bytes) {
    struct share *share = &shares[site];
    int64_t before = __atomic_fetch_add(&share->live, bytes, __ATOMIC_RELAXED);
    uint32_t epoch = RELAXED_GET(devices[device].epoch);
    if (RELAXED_GET(share->epoch) != epoch) {
        RELAXED_SET(share->put_aside, before);
        RELAXED_SET(share->epoch, epoch);
    }
    __atomic_fetch_add(&devices[device].live, bytes, __ATOMIC_RELAXED);
}

void high_water_consider(uint32_t site) {
    uint8_t device = high_water_device(site);
    if (device == SPACE_COUNT) return;
    struct water_mark *mark = &recording.high_water.of_device[device];
    int64_t level = high_water_level(device);
    if (level <= RELAXED_GET(mark->crest)) return;
    RELAXED_SET(mark->crest, level);
    if (level <= (int64_t)RELAXED_GET(mark->highest.bytes)) return;
    RELAXED_SET(mark->highest.bytes, level);
    RELAXED_SET(mark->highest.site, site);
    RELAXED_SET(mark->highest.samples, RELAXED_GET(recording.samples));
    RELAXED_SET(mark->highest.work, RELAXED_GET(recording.work));
    RELAXED_ADD(devices[device].epoch, 1);
}

void high_water_adjust(uint32_t site, int64_t bytes, bool is_large) {
    uint8_t device = high_water_device(site);
    if (device == SPACE_COUNT || (device == SPACE_HOST && !is_large)) return;
    add(site, device, bytes);
    if (bytes > 0 && !this_thread.may_be_segment) high_water_consider(site);
}

void high_water_catch_up(uint32_t site) {
    if (high_water_device(site) != SPACE_HOST) return;
    int64_t known = RELAXED_GET(shares[site].live);
    int64_t missed = tallies_of(site).bytes - known;
    if (!missed || known != RELAXED_GET(shares[site].live)) return;
    add(site, SPACE_HOST, missed);
    if (missed > most_risen.bytes) most_risen = (__typeof__(most_risen)){site, missed};
}

static void write_parts(uint8_t device) {
    uint32_t epoch = RELAXED_GET(devices[device].epoch);
    vec_resize(&recording.high_water.parts_written, agent.timeline.sites.count);
    for (uint32_t site = SITE_IMPORT; site < agent.timeline.sites.count; site++) {
        const struct share *share = &shares[site];
        if (high_water_device(site) != device) continue;
        int64_t bytes = RELAXED_GET(share->epoch) == epoch ? RELAXED_GET(share->put_aside) : RELAXED_GET(share->live);
        uint64_t *written = &recording.high_water.parts_written.items[site];
        bytes = MAX(bytes, 0);
        if (llabs(bytes - (int64_t)*written) < (device == SPACE_HOST ? LARGE_BLOCK : 1)) continue;
        *written = (uint64_t)bytes;
        vec_push(&agent.timeline.high_water_parts, (struct high_water_part){site, *written});
    }
}

static void write_risen(void) {
    assert(agent_has_lock());
    for (uint8_t device = 0; device < (uint8_t)SPACE_COUNT; device++) {
        struct water_mark *mark = &recording.high_water.of_device[device];
        struct high_water row = {device, RELAXED_GET(mark->highest.bytes), RELAXED_GET(mark->highest.site),
                                 RELAXED_GET(mark->highest.samples), RELAXED_GET(mark->highest.work)};
        if ((int64_t)row.bytes <= RELAXED_GET(mark->written)) continue;
        RELAXED_SET(mark->written, (int64_t)row.bytes);
        write_parts(device);
        vec_push(&agent.timeline.high_waters, row);
    }
}

void high_water_add_rows(void) {
    int64_t highest = (int64_t)RELAXED_GET(recording.high_water.of_device[SPACE_HOST].highest.bytes);
    if (high_water_level(SPACE_HOST) > highest + highest / SHARE_OF_DRIFT) high_water_consider(most_risen.site);
    most_risen.bytes = most_risen.site = 0;
    for (uint8_t device = 0; device < (uint8_t)SPACE_COUNT; device++) {
        struct water_mark *mark = &recording.high_water.of_device[device];
        int64_t crest = RELAXED_GET(mark->crest);
        if (!crest) continue;
        RELAXED_SET(mark->crest, 0);
        mark->last_crest = crest;
        vec_push(&agent.timeline.crests,
                 (struct crest){(uint32_t)agent.timeline.samples.count - 1, device, (uint64_t)crest});
    }
    write_risen();
}

static void write_at_once(void *site) {
    for (uint32_t id = SITE_IMPORT; id < agent.timeline.sites.count; id++) high_water_catch_up(id);
    high_water_consider(*(uint32_t *)site);
    write_risen();
    recording_flush();
}

void high_water_write_if_due(uint32_t site) {
    uint8_t device = high_water_device(site);
    if (device == SPACE_COUNT) return;
    const struct water_mark *mark = &recording.high_water.of_device[device];
    int64_t written = RELAXED_GET(mark->written);
    int64_t rise = (int64_t)RELAXED_GET(mark->highest.bytes) - written;
    if (rise >= MAX(written / SHARE_WRITTEN_AT_ONCE, (int64_t)LEAST_WRITTEN_AT_ONCE) && agent.mode != MODE_COUNT &&
        !agent_has_lock())
        agent_locked(write_at_once, &site);
}

void high_water_see_fork(void) { recording.high_water.of_device[SPACE_HOST].written = high_water_level(SPACE_HOST); }
