#include "agent/ledger/sites.h"

#include "agent/ledger/high_water.h"
#include "agent/ledger/ledger.h"
#include "agent/ledger/steady_sites.h"
#include "base/hash.h"

/* The last sites are kept for blocks that would otherwise count in the wrong space. */
enum { SPARE_SITES = 2 * (SPACE_COUNT + RESOURCE_COUNT) };

static struct map locations_by_hash;
static struct map frames_by_hash;
static struct map sites_by_hash;

uint32_t sites_add_location(struct location location) {
    uint64_t hash = hash_pair(hash_pair(location.file, location.function), hash_pair(location.line, location.offset));
    uint32_t *id = map_slot(&locations_by_hash, hash);
    if (!*id) {
        *id = (uint32_t)agent.timeline.locations.count;
        vec_push(&agent.timeline.locations, location);
    }
    return *id;
}

uint32_t sites_add_frame(uint32_t caller, uint32_t location) {
    uint32_t *id = map_slot(&frames_by_hash, (uint64_t)caller << 32 | location);
    if (!*id) {
        *id = (uint32_t)agent.timeline.frames.count;
        vec_push(&agent.timeline.frames, (struct frame){caller, location});
    }
    return *id;
}

uint32_t sites_add(uint64_t identity, struct site plain) {
    assert(agent_has_lock());
    uint32_t sort = plain.resource ? SPACE_COUNT + plain.resource : plain.space;
    uint64_t hash = hash_pair(identity, sort);
    if (!map_get(&sites_by_hash, hash) && agent.timeline.sites.count + SPARE_SITES >= MOST_SITES) {
        hash = hash_pair(0, sort);
        plain = (struct site){.space = plain.space, .resource = plain.resource};
    }
    uint32_t *site = map_slot(&sites_by_hash, hash);
    if (!*site) {
        ledger_make_room(agent.timeline.sites.count + SITES_IN_A_PAIR);
        *site = (uint32_t)agent.timeline.sites.count;
        vec_push(&agent.timeline.sites, plain);
        vec_push(&agent.timeline.sites,
                 (struct site){.frame = plain.frame, .pooled = true, .space = plain.space, .clock = plain.clock});
        for (uint32_t id = *site; id < agent.timeline.sites.count; id++)
            high_water_add_site(id, agent.timeline.sites.items[id]);
        steady_sites_add(*site);
    }
    assert(!agent.timeline.sites.items[*site].pooled && agent.timeline.sites.items[sites_pooled_of(*site)].pooled);
    return *site;
}

uint32_t sites_find_in_space(uint32_t site, uint8_t space) { return map_get(&sites_by_hash, hash_pair(site, space)); }

uint32_t sites_add_older(uint8_t space) {
    return sites_add(SITES_OF_OLDER, (struct site){.space = space, .older = true});
}

struct request {
    uint32_t site;
    uint8_t space;
    uint8_t resource;
};

static void add_variant(void *argument) {
    struct request *request = argument;
    struct site site = agent.timeline.sites.items[request->site];
    site.space = request->space;
    site.resource = request->resource;
    request->site = sites_add(request->site, site);
}

uint32_t sites_in_space(struct stack *stack, uint8_t space) {
    if (space == SPACE_HOST) return stack->site;
    uint32_t latest = RELAXED_GET(stack->elsewhere);
    if (latest >> SHADOW_SITE_BITS == space) return latest % (1 << SHADOW_SITE_BITS);
    struct request request = {stack->site, space, RESOURCE_NONE};
    agent_locked(add_variant, &request);
    RELAXED_SET(stack->elsewhere, (uint32_t)space << SHADOW_SITE_BITS | request.site);
    return request.site;
}

uint32_t sites_of_resource(uint32_t site, uint8_t resource) {
    struct request request = {site, SPACE_HOST, resource};
    return agent_locked(add_variant, &request) ? request.site : SITE_NONE;
}

uint32_t sites_add_unattributed(uint8_t resource) { return sites_add(0, (struct site){.resource = resource}); }

static void look_up_resource(void *argument) {
    struct request *request = argument;
    request->resource = agent.timeline.sites.items[request->site].resource;
}

uint8_t sites_resource(uint32_t site) {
    struct request request = {.site = site};
    agent_locked_briefly(look_up_resource, &request);
    return request.resource;
}
