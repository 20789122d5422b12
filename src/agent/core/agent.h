/* The agent's shared state, and the one lock that guards whatever is not on the path of every allocation.
 *
 * This folder is what all the others share. It calls none of them, but for the safe point's server that it is given. */
#ifndef STANCH_AGENT_CORE_AGENT_H
#define STANCH_AGENT_CORE_AGENT_H

#include <assert.h>
#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "agent/core/hot.h"
#include "foreign/torch/torch.h"
#include "trend/timeline.h"

struct lane;
struct loop;
struct stack;

struct agent_thread {
    bool busy; /* inside the agent or the real allocator, so that a nested call is passed straight on */
    bool in_optimizer;
    bool runs_own_script;
    bool resizing;        /* the allocation in hand is a realloc */
    bool aligning;        /* or a posix_memalign, as for a tensor */
    bool may_be_segment;  /* or one that a caching allocator may be about to cut up */
    uint8_t frees;        /* counts those that were passed on to malloc or to an arena */
    bool holds_frees;     /* see allocator_table.h */
    bool gives_back;      /* what it frees now is freed by containment */
    bool awaits_backward; /* see backward.h */
    bool serves_backward;
    uint8_t events;      /* small blocks since the last look at the time */
    uint8_t skips_until; /* that count; see steady_sites.h */
    uint32_t dice;
    uint64_t all_work;
    uint32_t work;                           /* not yet added to the agent's */
    struct lane *lane;                       /* see tallies.h */
    const struct stack *settled;             /* more small blocks under this stack say nothing about steps */
    const struct stack *settled_for_objects; /* likewise, of Python's small ones */
    const void *lasting_state; /* the thread's in Python at the latest look, if that is one that is never freed */
    /* The innermost frame at the latest allocation, and its stack. */
    const void *frame;
    uintptr_t position;
    struct stack *stack;
    const struct stack *observed; /* the latest that the loops were told of */
    uint8_t unchecked;
    uint32_t shared_additions;
};

extern _Thread_local struct agent_thread this_thread __attribute__((tls_model("initial-exec")));

/* python/stanch/_session.py has these numbers too. */
enum agent_mode {
    MODE_JOB = 0,
    MODE_CHECK = 1, /* the only steps are the calls of one function */
    MODE_COUNT = 2, /* only totals are kept, with no stacks and no steps */
};

struct agent {
    bool on;
    bool late; /* it was not preloaded, so there are older blocks than it knows of */
    enum agent_mode mode;
    bool counts_by_line; /* MODE_COUNT then has stacks after all, of only their innermost frames */
    bool contains;
    bool explains_peak;
    bool forked;
    bool outlives_session; /* it was forked during a late start, which only its parent can end */
    pthread_t first_thread;
    struct timeline timeline; /* needs the lock */
    char folder[PATH_MAX];
    char package[PATH_MAX];    /* where Stanch is installed */
    struct torch_layout torch; /* not complete until calibration has succeeded */
};

extern struct agent agent;

/* Allocators call one another, and themselves, and only the outermost call is the job's. Returns whether this is that
 * one, and if so agent_leave must follow. */
static inline bool agent_enter(void) {
    if (this_thread.busy) return false;
    this_thread.busy = true;
    return true;
}

/* The same for a hook that stays in place while the agent is off. */
static inline bool agent_enter_if_on(void) { return RELAXED_GET(agent.on) && agent_enter(); }
static inline void agent_leave(void) { this_thread.busy = false; }

/* Runs `work` under the lock. It must not call malloc, Python or the loader. Returns false if the agent is off. */
APART bool agent_locked(void (*work)(void *argument), void *argument);
/* The same on the caller's own stack, which saves a microsecond, for work that needs little of it. */
APART bool agent_locked_briefly(void (*work)(void *argument), void *argument);
/* Reads a script of the Python package and, if `memory` is given, the mappings that it is to be run against. */
bool agent_read_probe(const char *name, byte_vec *source, mappings *memory);
/* Runs work that uses vectors with no lock. If memory runs out, it is cut short and the agent is turned off. */
void agent_guarded(void (*work)(void *argument), void *argument);
/* For the asserts of what needs the lock. */
bool agent_has_lock(void);
/* The bare lock, for the moment of a fork. */
void agent_take_lock(void);
void agent_drop_lock(void);
/* Unlike strerror, it loads no translation, which would call malloc. */
const char *agent_error_text(int error);
/* For a snapshot's child: makes an overflow of the stack that agent_locked runs on a fault. */
void agent_fence_stack(void);
/* Turns the agent off and says why, once. */
void agent_stop(const char *reason);

/* Turns it on. Returns false if it has once run out of memory, so that its tables may be half-written. */
bool agent_resume(void);
/* Turns it off until then. */
void agent_pause(void);

#endif
