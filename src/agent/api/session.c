#include "foreign/cpython/cpython.h"

#include "agent/api/session.h"

#include "agent/alloc/late_start.h"
#include "agent/alloc/pymalloc.h"
#include "agent/alloc/tracking.h"
#include "agent/api/c_api.h"
#include "agent/core/identity.h"
#include "agent/core/safe_point.h"
#include "agent/gpu/cuda_pools.h"
#include "agent/ledger/sites.h"
#include "agent/process/process.h"
#include "agent/snapshot/snapshot.h"
#include "agent/stacks/backtraces.h"
#include "agent/stacks/stacks.h"
#include "agent/steps/clocks.h"
#include "agent/steps/scopes.h"
#include "agent/steps/turns.h"
#include "base/text.h"
#include "foreign/glibc/glibc.h"
#include "record/facts.h"

enum { POLL_NANOSECONDS = 5 * 1000 * 1000 };

/* From the first count of a test on, small objects are tracked between sessions too, and no block is forgotten. */
static bool counts_objects;

struct beginning {
    const char *folder;
    const char *name;
    enum agent_mode mode;
    bool forgets_blocks;
    bool was_off;
    uint64_t older_bytes;
};

static void begin(void *argument) {
    const struct beginning *beginning = argument;
    TEXT_SET(agent.folder, "%s", beginning->folder);
    timeline_set_fact(&agent.timeline, FACT_SESSION, beginning->name);
    agent.mode = beginning->mode;
    RELAXED_SET(agent.counts_by_line, false);
    if (beginning->was_off) cuda_pools_clear();
    /* It may have been forked while the agent was off. */
    if (beginning->was_off) identity_start(false);
    if (beginning->forgets_blocks) {
        late_start_forget_blocks();
        ledger_adjust(sites_add_older(SPACE_HOST), (int64_t)beginning->older_bytes);
    }
    recording_begin();
    turns_restart();
    backtraces_forget();
}

static const char *start_late(const char *library, const char *folder) {
    if (agent.package[0] && !agent.late) return "it has stopped watching this process";
    const char *mismatch = cpython_check_objects();
    if (!mismatch) mismatch = cpython_check_interpreter();
    if (mismatch) return mismatch;
    agent.late = true;
    agent.mode = MODE_COUNT;
    if (!process_start(folder, library)) return "there is no memory for its tables";
    if (late_start_hook(c_api_receive)) return NULL;
    bool has_stopped = !agent.on;
    session_pause();
    return has_stopped ? "there is no memory for its tables" : "this Python's calls of malloc cannot be hooked";
}

const char *session_begin(const char *library, const char *folder, const char *name, enum agent_mode mode) {
    struct beginning beginning = {folder, name, mode, .was_off = !agent.on};
    const char *problem = agent.on ? NULL : start_late(library, folder);
    if (problem) return problem;
    /* With no folder, it only waits for the next session. */
    beginning.forgets_blocks =
        agent.late && agent.mode == MODE_COUNT && folder[0] && !(mode == MODE_COUNT && counts_objects);
    if (beginning.forgets_blocks && mode != MODE_COUNT) beginning.older_bytes = glibc_totals().used;
    bool wants_window = mode != MODE_COUNT || counts_objects;
    if (!wants_window) pymalloc_set_window(false);
    if (!agent_locked(begin, &beginning)) return "there is no memory for its tables";
    pymalloc_set_window(wants_window);
    return NULL;
}

static void count_anew(void *unused) {
    (void)unused;
    tracking_count_anew();
}

bool session_count_anew(void) {
    counts_objects = agent_locked(count_anew, NULL);
    pymalloc_set_window(counts_objects);
    return pymalloc_window().is_open;
}

void session_stop_counting(void) {
    if (counts_objects && agent.mode == MODE_COUNT) pymalloc_set_window(false);
    counts_objects = false;
}

static void await_snapshots(void) {
    Py_BEGIN_ALLOW_THREADS;
    while (snapshot_reap()) nanosleep(&(struct timespec){.tv_nsec = POLL_NANOSECONDS}, NULL);
    Py_END_ALLOW_THREADS;
}

struct closing {
    bool scopes_are_due;
    bool overdue;
};

/* A count that found nothing leaves no file. */
static void end(void *argument) {
    struct closing *closing = argument;
    if (closing->scopes_are_due) scopes_see_exit();
    closing->overdue = scopes_are_overdue();
    if (agent.mode != MODE_COUNT || closing->overdue) process_end_record();
    /* No more steps, and so no more snapshots, until the next record. */
    if (agent.mode == MODE_JOB) agent.mode = MODE_CHECK;
}

bool session_end(bool scopes_are_due) {
    struct closing closing = {.scopes_are_due = scopes_are_due};
    stacks_pin_callers(false);
    agent_locked(end, &closing);
    safe_point_restart();
    await_snapshots();
    return closing.overdue;
}

void session_pause(void) {
    counts_objects = false;
    pymalloc_drop_window();
    agent_pause();
    late_start_unhook();
}

struct adoption {
    uint8_t space;
    uint32_t site;
};

static void find_older_site(void *argument) {
    struct adoption *adoption = argument;
    adoption->site = sites_add_older(adoption->space);
}

void session_adopt(uintptr_t address, uint64_t size, int device) {
    struct adoption adoption = {.space = space_of_cuda(device)};
    if (!shadow_get(address).site && agent_locked(find_older_site, &adoption))
        ledger_enter((void *)address, (struct live_block){size, adoption.site, 0});
}

void session_ask(PyObject **target) {
    if (clocks_sample_now()) snapshot_ask((void *)target);
    await_snapshots();
}
