#include "agent/steps/scopes.h"

#include <sys/param.h>
#include <sys/syscall.h>

#include "base/hash.h"
#include "base/text.h"
#include "record/facts.h"

enum { RISES_OF_A_PILE = 8 };
/* An exception is offered only to the latest scopes, and only so many scopes keep one at a time. */
enum { MOST_OPEN = 1 << 16, MOST_GROUPS = 256, NEAREST_SCOPES = 16, MOST_EXCEPTIONS = 64, LONGEST_NAME = 64 };

/* Texts enter the timeline only once their scope is overdue, so that healthy scopes leave nothing behind. */
struct scope_exception {
    char text[LONGEST_EXCEPTION];
    uint32_t site;
    bool spoils_captures;
};

struct scope_instance {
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

struct scope_group {
    struct open_scopes row;
    uint64_t first; /* the serial of the instance that the row describes */
    uint64_t written;
    bool changed;
};

/* Its first exception is "none". */
static __typeof__(recording.scopes) *const scopes = &recording.scopes;

static pid_t this_thread_id(void) { return (pid_t)syscall(SYS_gettid); }

static uint64_t identity_of(const struct scope *scope) {
    return hash_bytes(hash_pair(scope->sort, scope->key), scope->name, strlen(scope->name));
}

static struct scope_instance *find(const struct scope *scope) {
    uint32_t index = map_get(&scopes->instance_of_identity, identity_of(scope));
    return index ? &scopes->instances.items[index - 1] : NULL;
}

static struct thrown keep_thrown(const struct scope_exception *exception) {
    return (struct thrown){names_add(&agent.timeline.names, exception->text), exception->site};
}

static void describe(struct scope_group *group, const struct scope_instance *instance) {
    struct open_scopes row = {
        .site = instance->site, .sort = instance->sort, .space = instance->space, .samples = instance->samples};
    row.name = names_add(&agent.timeline.names, instance->name);
    row.label = names_add(&agent.timeline.names, instance->label);
    row.first = keep_thrown(&scopes->exceptions.items[instance->exception]);
    group->row = row;
    group->first = instance->serial;
}

static void mark_overdue(struct scope_instance *instance) {
    if (instance->group) return;
    uint64_t place = hash_bytes(hash_pair(instance->sort, instance->site), instance->name, strlen(instance->name));
    if (scopes->groups.count == MOST_GROUPS && !map_get(&scopes->group_of_place, place)) return;
    uint32_t *index = map_slot(&scopes->group_of_place, place);
    if (!*index) {
        vec_push(&scopes->groups, (struct scope_group){0});
        *index = (uint32_t)scopes->groups.count;
    }
    instance->group = *index;
    struct scope_group *group = &scopes->groups.items[*index - 1];
    if (!group->row.count) describe(group, instance);
    group->row.count++;
    group->changed = true;
}

static void forget(struct scope_instance *instance) {
    scopes->exceptions.items[instance->exception].text[0] = '\0';
    map_remove(&scopes->instance_of_identity, instance->identity);
    *instance = vec_pop(&scopes->instances);
    RELAXED_SET(scopes->any_open, scopes->instances.count > 0);
    if (instance < scopes->instances.items + scopes->instances.count)
        *map_slot(&scopes->instance_of_identity, instance->identity) =
            (uint32_t)(instance - scopes->instances.items) + 1;
}

static void begin(void *argument) {
    const struct scope *scope = argument;
    vec_resize(&scopes->exceptions, MOST_EXCEPTIONS + 1);
    struct scope_instance *earlier = find(scope);
    if (earlier) {
        mark_overdue(earlier);
        forget(earlier);
    }
    if (scopes->instances.count == MOST_OPEN) return;
    struct scope_instance instance = {.identity = identity_of(scope),
                                      .serial = ++scopes->serials,
                                      .site = scope->site,
                                      .samples = recording.samples,
                                      .thread = this_thread_id(),
                                      .sort = (uint8_t)scope->sort,
                                      .space = scope->space};
    TEXT_SET(instance.name, "%s", scope->name);
    if (scope->label) TEXT_SET(instance.label, "%s", scope->label);
    vec_push(&scopes->instances, instance);
    RELAXED_SET(scopes->any_open, true);
    *map_slot(&scopes->instance_of_identity, instance.identity) = (uint32_t)scopes->instances.count;
}

void scopes_begin(struct scope scope) { agent_locked_briefly(begin, &scope); }

static void add_rows(void) {
    vec_each(struct scope_group, group, &scopes->groups) {
        if (group->changed && (group->row.count || group->written)) vec_push(&agent.timeline.open_scopes, group->row);
        group->written = group->row.count;
        group->changed = false;
    }
}

static bool is_running(pid_t thread) { return syscall(SYS_tgkill, getpid(), thread, 0) == 0; }

/* A server is mostly ended by a signal, so its scopes cannot wait for its exit to be judged. */
void scopes_add_rows(void) {
    for (size_t i = 0; i < MIN(scopes->instances.count, (size_t)NEAREST_SCOPES); i++) {
        struct scope_instance *instance =
            &scopes->instances.items[scopes->pile.next_checked++ % scopes->instances.count];
        if (!instance->group && !is_running(instance->thread)) mark_overdue(instance);
    }
    if (scopes->instances.count > scopes->pile.highest) {
        scopes->pile.highest = scopes->instances.count;
        scopes->pile.risen_at = recording.samples;
        scopes->pile.rises++;
    }
    bool piles_up = scopes->pile.rises >= RISES_OF_A_PILE && scopes->instances.count * 2 > scopes->pile.highest &&
                    (recording.samples - scopes->pile.risen_at) * 4 < recording.samples;
    if (scopes->pile.rises)
        timeline_set_fact(&agent.timeline, FACT_PILING_SCOPES,
                          piles_up ? scopes->instances.items[scopes->instances.count / 2].name : "");
    add_rows();
}

/* The job may abort before its next sample. */
static void write_now(void) {
    add_rows();
    recording_flush();
}

static void end(void *scope) {
    struct scope_instance *instance = find(scope);
    if (!instance) return;
    struct scope_group *group = instance->group ? &scopes->groups.items[instance->group - 1] : NULL;
    forget(instance);
    if (!group) return;
    group->row.count--;
    group->changed = true;
    if (group->written > group->row.count) write_now();
}

void scopes_end(struct scope scope) { agent_locked_briefly(end, &scope); }

static void expect_end(void *scope) {
    struct scope_instance *instance = find(scope);
    if (!instance) return;
    instance->end_is_due = true;
    mark_overdue(instance);
}

void scopes_expect_end(struct scope scope) { agent_locked(expect_end, &scope); }

static void take_over(void *scope) {
    struct scope_instance *instance = find(scope);
    if (!instance || !instance->group) return;
    scopes->groups.items[instance->group - 1].row.repaired++;
    scopes->groups.items[instance->group - 1].changed = true;
    forget(instance);
    write_now();
}

void scopes_take_over(struct scope scope) { agent_locked(take_over, &scope); }

bool scopes_are_open(void) { return RELAXED_GET(scopes->any_open); }

/* In a capture, an exception that was caught and did no harm gives way to the one that spoiled it. */
static void offer_first(struct scope_instance *instance, const struct scope_exception *exception) {
    bool replaces = instance->sort == SCOPE_CAPTURE && exception->spoils_captures &&
                    !scopes->exceptions.items[instance->exception].spoils_captures;
    if (instance->exception && !replaces) return;
    for (uint8_t slot = 1; slot <= MOST_EXCEPTIONS && !instance->exception; slot++) {
        if (!scopes->exceptions.items[slot].text[0]) instance->exception = slot;
    }
    if (instance->exception) scopes->exceptions.items[instance->exception] = *exception;
    /* It can only fail now, and the job may abort before it tries to end it. */
    if (instance->sort != SCOPE_CAPTURE || !exception->spoils_captures) return;
    mark_overdue(instance);
    write_now();
}

static void offer_skipping(const struct scope_instance *instance, const struct scope_exception *exception) {
    struct scope_group *group = &scopes->groups.items[instance->group - 1];
    if (group->first != instance->serial || group->row.skipping.text) return;
    group->row.skipping = keep_thrown(exception);
    group->changed = true;
    write_now();
}

static void see_exception(void *argument) {
    const struct scope_exception *exception = argument;
    pid_t thread = this_thread_id();
    for (size_t i = scopes->instances.count - MIN(scopes->instances.count, (size_t)NEAREST_SCOPES);
         i < scopes->instances.count; i++) {
        struct scope_instance *instance = &scopes->instances.items[i];
        if (instance->end_is_due && instance->thread == thread) offer_skipping(instance, exception);
        if (!instance->group &&
            (instance->thread == thread || (instance->sort == SCOPE_CAPTURE && exception->spoils_captures)))
            offer_first(instance, exception);
    }
}

void scopes_see_exception(const char *thrown, uint32_t site, bool spoils_captures) {
    struct scope_exception exception = {.site = site, .spoils_captures = spoils_captures};
    TEXT_SET(exception.text, "%s", thrown);
    agent_locked(see_exception, &exception);
}

/* Another thread that still runs may be rightly inside the latest scope that it began at each site. */
void scopes_see_exit(void) {
    struct map latest = {0};
    vec_each(const struct scope_instance, instance, &scopes->instances) {
        uint32_t *serial = map_slot(&latest, hash_pair((uint64_t)instance->thread, instance->site));
        *serial = MAX(*serial, (uint32_t)instance->serial);
    }
    vec_each(struct scope_instance, instance, &scopes->instances) {
        bool at_work = instance->thread != this_thread_id() && is_running(instance->thread);
        if (!at_work ||
            map_get(&latest, hash_pair((uint64_t)instance->thread, instance->site)) != (uint32_t)instance->serial)
            mark_overdue(instance);
    }
    map_free(&latest);
}

void scopes_excuse(void) {
    for (size_t i = scopes->instances.count; i-- > 0;) {
        if (!scopes->instances.items[i].group) forget(&scopes->instances.items[i]);
    }
}

bool scopes_are_overdue(void) {
    vec_each(const struct scope_group, group, &scopes->groups) {
        if (group->row.count && group->row.sort != SCOPE_POOL) return true;
    }
    return false;
}
