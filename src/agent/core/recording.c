#include "agent/core/recording.h"

#include "agent/core/forked_children.h"
#include "agent/core/identity.h"
#include "agent/core/stop_mark.h"
#include "base/text.h"
#include "record/broker.h"
#include "record/facts.h"

struct recording recording;

uint64_t recording_milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000 - RELAXED_GET(recording.began);
}

static void drop(void) {
    vec_free(&recording.writer.buffer);
    snapshot_policy_free(&recording.policy);
    memory_unmap(recording.forked_children.shared, sizeof(struct child_reports));
    vec_free(&recording.forked_children.written);
    vec_free(&recording.ledger.written);
    vec_free(&recording.high_water.parts_written);
    vec_free(&recording.lifetimes.live.list);
    vec_free(&recording.lifetimes.addresses);
    map_free(&recording.lifetimes.index_at);
    vec_free(&recording.lifetimes.ended.list);
    vec_free(&recording.shared_files.list);
    map_free(&recording.shared_files.by_identity);
    vec_free(&recording.scopes.instances);
    vec_free(&recording.scopes.groups);
    vec_free(&recording.scopes.exceptions);
    map_free(&recording.scopes.instance_of_identity);
    map_free(&recording.scopes.group_of_place);
    vec_free(&recording.models.dying.weights);
    vec_free(&recording.models.outermost);
    map_free(&recording.models.outermost_of);
    for (size_t i = 0; i < recording.models.count; i++) vec_free(&recording.models.list[i].weights);
    const char *end = (char *)&recording.counters[agent.timeline.clocks.count];
    memset((char *)&recording + offsetof(struct recording, samples), 0, (size_t)(end - (char *)&recording.samples));
}

void recording_begin(void) {
    static const char *const of_one_record[] = {FACT_SNAPSHOT_PROBLEM, FACT_OUT_OF_MEMORY, FACT_FAILED_AMONG,
                                                FACT_CHILD_ERROR,      FACT_CHILD_STOPPED, FACT_UNSEEN_CAPTURE,
                                                FACT_PILING_SCOPES,    FACT_EXITED,        FACT_SPARED,
                                                FACT_CRASHED,          FACT_UNTRACKED,     FACT_LEFT_BEHIND};
    assert(agent_has_lock());
    recording.first_birth = recording_birth() + 1;
    recording.began += recording_milliseconds();
    drop();
    identity_name_record();
    timeline_clear_history(&agent.timeline);
    for (size_t i = 0; i < COUNT_OF(of_one_record); i++) timeline_set_fact(&agent.timeline, of_one_record[i], "");
    if (!agent.contains) timeline_set_fact(&agent.timeline, FACT_CONTAINS, "");
    if (!agent.explains_peak) timeline_set_fact(&agent.timeline, FACT_USES, "");
    this_thread.settled = this_thread.settled_for_objects = this_thread.observed = NULL;
    this_thread.work = this_thread.skips_until = 0;
}

static bool may_pass(int error) {
    return error == EMFILE || error == ENFILE || error == ENOSPC || error == EDQUOT || error == ENOMEM || error == EIO;
}

/* The whole timeline is in memory, so a write that fails is made up for by the next. Until then the record is marked,
 * in case there is none. */
void recording_flush(void) {
    assert(agent_has_lock());
    char path[PATH_MAX];
    TEXT_SET(path, "%s/" OPEN_FILE, agent.folder);
    if (agent.outlives_session && broker_is_missing(path)) agent_pause();
    if (!RELAXED_GET(agent.on) || !agent.folder[0]) return;
    TEXT_SET(path, "%s/%s" TIMELINE_SUFFIX, agent.folder, recording.name);
    if (recording.writer.started && broker_is_missing(path))
        recording.writer = (struct timeline_writer){.buffer = recording.writer.buffer};
    struct timeline_writer before = recording.writer;
    if (timeline_file_append(&recording.writer, &agent.timeline, RECORD_TIMELINE, path)) {
        if (recording.write_error) stop_mark_remove();
        recording.write_error = 0;
        return;
    }
    int error = errno;
    before.buffer = recording.writer.buffer;
    recording.writer = before;
    TEXT_SET(path, "its record cannot be written (%s)", agent_error_text(error));
    if (!may_pass(error)) agent_stop(path);
    if (may_pass(error) && error != recording.write_error) stop_mark_leave(path);
    recording.write_error = error;
}

static void set_fact(void *pair) {
    timeline_set_fact(&agent.timeline, ((const char **)pair)[0], ((const char **)pair)[1]);
    if (recording.writer.started) recording_flush();
}

void recording_set_fact(const char *key, const char *value) { agent_locked(set_fact, (const char *[]){key, value}); }
