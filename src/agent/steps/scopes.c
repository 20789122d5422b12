#include "agent/steps/scopes.h"

#include <sys/param.h>
#include <sys/syscall.h>

#include "agent/stacks/stacks.h"
#include "base/hash.h"
#include "base/text.h"
#include "record/facts.h"

enum { RISES_OF_A_PILE = 8 };
/* An exception is offered only to the latest scopes, and only so many scopes keep one at a time. */
enum { MOST_OPEN = 1 << 16, MOST_GROUPS = 256, NEAREST_SCOPES = 16, MOST_EXCEPTIONS = 64, LONGEST_NAME = 64 };

/* Texts enter the timeline only once their scope is overdue, so that healthy scopes leave nothing behind. */
static struct exception {
    char text[LONGEST_EXCEPTION];
    uint32_t site;
    bool spoils_captures;
} exceptions[MOST_EXCEPTIONS + 1]; /* the first is "none" */

struct instance {
    uint64_t identity;
    uint64_t serial;
    char name[LONGEST_NAME];
    char label[LONGEST_NAME];
    uint32_t site;
    uint32_t samples;
    uint32_t group; /* an index plus one, once it is overdue */
    pid_t thread;
    uint8_t sort;
    uint8_t space;
    uint8_t exception;
    bool end_is_due;
};

struct group {
    struct open_scopes row;
    uint64_t first; /* the serial of the instance that the row describes */
    uint64_t written;
    bool changed;
};

static VEC(struct instance) instances;
static struct map instance_of_identity; /* these two give an index plus one */
static struct map group_of_place;
static VEC(struct group) groups;
static uint64_t serials;
static bool any_open; /* for those who do not have the lock */
static struct {
    size_t highest; /* of the open scopes at any sample */
    uint32_t risen_at;
    uint32_t rises;
    size_t next_checked;
} pile;

static pid_t this_thread_id(void) { return (pid_t)syscall(SYS_gettid); }

static uint64_t identity_of(const struct scope *scope) {
    return hash_bytes(hash_pair(scope->sort, scope->key), scope->name, strlen(scope->name));
}

static struct instance *find(const struct scope *scope) {
    uint32_t index = map_get(&instance_of_identity, identity_of(scope));
    return index ? &instances.items[index - 1] : NULL;
}

static struct thrown keep_thrown(const struct exception *exception) {
    return (struct thrown){names_add(&agent.timeline.names, exception->text), exception->site};
}

static void describe(struct group *group, const struct instance *instance) {
    struct open_scopes row = {
        .site = instance->site, .sort = instance->sort, .space = instance->space, .samples = instance->samples};
    row.name = names_add(&agent.timeline.names, instance->name);
    row.label = names_add(&agent.timeline.names, instance->label);
    row.first = keep_thrown(&exceptions[instance->exception]);
    group->row = row;
    group->first = instance->serial;
}

static void mark_overdue(struct instance *instance) {
    if (instance->group) return;
    uint64_t place = hash_bytes(hash_pair(instance->sort, instance->site), instance->name, strlen(instance->name));
    if (groups.count == MOST_GROUPS && !map_get(&group_of_place, place)) return;
    uint32_t *index = map_slot(&group_of_place, place);
    if (!*index) {
        vec_push(&groups, (struct group){0});
        *index = (uint32_t)groups.count;
    }
    instance->group = *index;
    struct group *group = &groups.items[*index - 1];
    if (!group->row.count) describe(group, instance);
    group->row.count++;
    group->changed = true;
}

static void forget(struct instance *instance) {
    exceptions[instance->exception].text[0] = '\0';
    map_remove(&instance_of_identity, instance->identity);
    *instance = vec_pop(&instances);
    RELAXED_SET(any_open, instances.count > 0);
    if (instance < instances.items + instances.count)
        *map_slot(&instance_of_identity, instance->identity) = (uint32_t)(instance - instances.items) + 1;
}

static void begin(void *argument) {
    const struct scope *scope = argument;
    struct instance *earlier = find(scope);
    if (earlier) {
        mark_overdue(earlier);
        forget(earlier);
    }
    if (instances.count == MOST_OPEN) return;
    struct instance instance = {.identity = identity_of(scope),
                                .serial = ++serials,
                                .site = scope->site,
                                .samples = agent.samples,
                                .thread = this_thread_id(),
                                .sort = (uint8_t)scope->sort,
                                .space = scope->space};
    TEXT_SET(instance.name, "%s", scope->name);
    if (scope->label) TEXT_SET(instance.label, "%s", scope->label);
    vec_push(&instances, instance);
    RELAXED_SET(any_open, true);
    *map_slot(&instance_of_identity, instance.identity) = (uint32_t)instances.count;
}

void scopes_begin(struct scope scope) {
    if (!scope.site) scope.site = stacks_current(SIZE_MAX)->site;
    agent_locked_briefly(begin, &scope);
}

static void add_rows(void) {
    vec_each(struct group, group, &groups) {
        if (group->changed && (group->row.count || group->written)) vec_push(&agent.timeline.open_scopes, group->row);
        group->written = group->row.count;
        group->changed = false;
    }
}

static bool is_running(pid_t thread) { return syscall(SYS_tgkill, getpid(), thread, 0) == 0; }

/* A server is mostly ended by a signal, so its scopes cannot wait for its exit to be judged. */
void scopes_add_rows(void) {
    for (size_t i = 0; i < MIN(instances.count, (size_t)NEAREST_SCOPES); i++) {
        struct instance *instance = &instances.items[pile.next_checked++ % instances.count];
        if (!instance->group && !is_running(instance->thread)) mark_overdue(instance);
    }
    if (instances.count > pile.highest) {
        pile.highest = instances.count;
        pile.risen_at = agent.samples;
        pile.rises++;
    }
    bool piles_up = pile.rises >= RISES_OF_A_PILE && instances.count * 2 > pile.highest &&
                    (agent.samples - pile.risen_at) * 4 < agent.samples;
    if (pile.rises)
        timeline_set_fact(&agent.timeline, FACT_PILING_SCOPES,
                          piles_up ? instances.items[instances.count / 2].name : "");
    add_rows();
}

/* The job may abort before its next sample. */
static void write_now(void) {
    add_rows();
    agent_flush();
}

static void end(void *scope) {
    struct instance *instance = find(scope);
    if (!instance) return;
    struct group *group = instance->group ? &groups.items[instance->group - 1] : NULL;
    forget(instance);
    if (!group) return;
    group->row.count--;
    group->changed = true;
    if (group->written > group->row.count) write_now();
}

void scopes_end(struct scope scope) { agent_locked_briefly(end, &scope); }

static void expect_end(void *scope) {
    struct instance *instance = find(scope);
    if (!instance) return;
    instance->end_is_due = true;
    mark_overdue(instance);
}

void scopes_expect_end(struct scope scope) { agent_locked(expect_end, &scope); }

static void take_over(void *scope) {
    struct instance *instance = find(scope);
    if (!instance || !instance->group) return;
    groups.items[instance->group - 1].row.repaired++;
    groups.items[instance->group - 1].changed = true;
    forget(instance);
    write_now();
}

void scopes_take_over(struct scope scope) { agent_locked(take_over, &scope); }

bool scopes_are_open(void) { return RELAXED_GET(any_open); }

/* In a capture, an exception that was caught and did no harm gives way to the one that spoiled it. */
static void offer_first(struct instance *instance, const struct exception *exception) {
    bool replaces = instance->sort == SCOPE_CAPTURE && exception->spoils_captures &&
                    !exceptions[instance->exception].spoils_captures;
    if (instance->exception && !replaces) return;
    for (uint8_t slot = 1; slot <= MOST_EXCEPTIONS && !instance->exception; slot++) {
        if (!exceptions[slot].text[0]) instance->exception = slot;
    }
    if (instance->exception) exceptions[instance->exception] = *exception;
    /* It can only fail now, and the job may abort before it tries to end it. */
    if (instance->sort != SCOPE_CAPTURE || !exception->spoils_captures) return;
    mark_overdue(instance);
    write_now();
}

static void offer_skipping(const struct instance *instance, const struct exception *exception) {
    struct group *group = &groups.items[instance->group - 1];
    if (group->first != instance->serial || group->row.skipping.text) return;
    group->row.skipping = keep_thrown(exception);
    group->changed = true;
    write_now();
}

static void see_exception(void *argument) {
    const struct exception *exception = argument;
    pid_t thread = this_thread_id();
    for (size_t i = instances.count - MIN(instances.count, (size_t)NEAREST_SCOPES); i < instances.count; i++) {
        struct instance *instance = &instances.items[i];
        if (instance->end_is_due && instance->thread == thread) offer_skipping(instance, exception);
        if (!instance->group &&
            (instance->thread == thread || (instance->sort == SCOPE_CAPTURE && exception->spoils_captures)))
            offer_first(instance, exception);
    }
}

void scopes_see_exception(const char *thrown, bool spoils_captures) {
    struct exception exception = {.site = stacks_current(SIZE_MAX)->site, .spoils_captures = spoils_captures};
    TEXT_SET(exception.text, "%s", thrown);
    agent_locked(see_exception, &exception);
}

/* Another thread that still runs may be rightly inside the latest scope that it began at each site. */
void scopes_see_exit(void) {
    struct map latest = {0};
    vec_each(const struct instance, instance, &instances) {
        uint32_t *serial = map_slot(&latest, hash_pair((uint64_t)instance->thread, instance->site));
        *serial = MAX(*serial, (uint32_t)instance->serial);
    }
    vec_each(struct instance, instance, &instances) {
        bool at_work = instance->thread != this_thread_id() && is_running(instance->thread);
        if (!at_work ||
            map_get(&latest, hash_pair((uint64_t)instance->thread, instance->site)) != (uint32_t)instance->serial)
            mark_overdue(instance);
    }
    map_free(&latest);
}

void scopes_excuse(void) {
    for (size_t i = instances.count; i-- > 0;) {
        if (!instances.items[i].group) forget(&instances.items[i]);
    }
}

bool scopes_are_overdue(void) {
    vec_each(const struct group, group, &groups) {
        if (group->row.count && group->row.sort != SCOPE_POOL) return true;
    }
    return false;
}

void scopes_restart(void) {
    while (instances.count) forget(vec_last(&instances));
    groups.count = 0;
    memset(&pile, 0, sizeof(pile));
    map_free(&group_of_place);
}
