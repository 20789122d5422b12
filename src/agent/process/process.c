#include "agent/process/process.h"

#include "agent/core/allocator_table.h"
#include "agent/core/forked_children.h"
#include "agent/core/identity.h"
#include "agent/core/language.h"
#include "agent/core/stop_mark.h"
#include "agent/ledger/high_water.h"
#include "agent/ledger/ledger.h"
#include "agent/ledger/lifetimes.h"
#include "agent/ledger/reserves.h"
#include "agent/ledger/tensor_tags.h"
#include "agent/snapshot/snapshot.h"
#include "agent/stacks/stacks.h"
#include "agent/steps/clocks.h"
#include "agent/steps/scopes.h"
#include "base/text.h"
#include "foreign/glibc/glibc.h"
#include "record/facts.h"

/* After so many forks, only one in as many gets a sample. */
enum { EVERY_FORK_UNTIL = 64 };

static void start_tables(void *unused) {
    (void)unused;
    /* A name comes before any allocation, since a failure is reported under it. */
    TEXT_SET(recording.name, "%d", getpid());
    timeline_start(&agent.timeline);
    identity_start(false);
    recording_begin();
    ledger_start();
    stacks_start();
}

static void prepare_fork(void *unused) {
    (void)unused;
    snapshot_prepare_fork();
    if (!language_child_will_run()) return;
    forked_children_prepare();
    uint32_t forks = ++recording.forked_children.forks;
    if ((forks > EVERY_FORK_UNTIL && forks % EVERY_FORK_UNTIL) || !language_collector_is_armed()) return;
    vec_push(&agent.timeline.forks, (struct fork_event){(uint32_t)agent.timeline.samples.count});
    clocks_take_sample(0, ENDING_NONE);
}

static _Thread_local bool busy_before_fork __attribute__((tls_model("initial-exec")));

/* A fork from a signal handler may find this thread holding the lock. Its child is then left unwatched. */
static void before_fork(void) {
    busy_before_fork = this_thread.busy;
    if (busy_before_fork) return;
    agent_locked(prepare_fork, NULL);
    this_thread.busy = true;
    agent_take_lock();
}

static void after_fork(void) {
    if (busy_before_fork) return;
    agent_drop_lock();
    this_thread.busy = false;
}

/* A child keeps its parent's stacks and live blocks, and counts its own steps in a record of its own. It cannot use its
 * parent's devices. */
static void become_child(void *unused) {
    (void)unused;
    identity_start(true);
    forked_children_become_one();
    memset(reserves_of_torch, 0, sizeof(reserves_of_torch));
    recording_begin();
    high_water_see_fork();
    safe_point_restart();
}

static void after_fork_in_child(void) {
    after_fork();
    loader_see_fork();
    tallies_see_fork();
    if (busy_before_fork || (agent.late && agent.mode != MODE_JOB)) {
        agent_pause();
        return;
    }
    allocator_table_release_frees(HOLD_ANY);
    agent.first_thread = pthread_self();
    agent.outlives_session = agent.late;
    agent_locked(become_child, NULL);
}

bool process_start(const char *folder, const char *library) {
    static bool started;
    if (!TEXT_SET(agent.folder, "%s", folder) || !agent_resume()) return false;
    agent.outlives_session = false;
    if (started) return true;
    started = true;
    TEXT_SET(agent.package, "%.*s", (int)(text_after_last(library, '/') - library), library);
    agent.first_thread = pthread_self();
    stop_mark_start();
    loader_learn();
    tensor_tags_look();
    safe_point_start(process_safe_point_server);
    return agent_locked(start_tables, NULL) && pthread_atfork(before_fork, after_fork, after_fork_in_child) == 0;
}

void process_end_record(void) {
    char spent[32];
    lifetimes_finish();
    TEXT_SET(spent, "%lu us", RELAXED_GET(recording.gauges.microseconds));
    timeline_set_fact(&agent.timeline, FACT_GAUGE_TIME, spent);
    timeline_set_fact(&agent.timeline, FACT_EXITED, "yes");
    clocks_take_sample(0, ENDING_NONE);
}

static void write_last_sample(void *unused) {
    (void)unused;
    scopes_see_exit();
    if (agent.mode != MODE_COUNT) process_end_record();
}

__attribute__((destructor)) static void finish(void) { agent_locked(write_last_sample, NULL); }
