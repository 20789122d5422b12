/* All that belongs to the record in hand. A forked child and each use of the Python API begin another, with the same
 * stacks and live blocks, and with all of this at zero. Each part is named for the file that keeps it. */
#ifndef STANCH_AGENT_CORE_RECORDING_H
#define STANCH_AGENT_CORE_RECORDING_H

#include "agent/core/agent.h"
#include "agent/core/call_stack.h"
#include "base/map.h"
#include "base/mappings.h"
#include "record/lifetime_file.h"
#include "record/timeline_file.h"
#include "trend/snapshot_policy.h"

enum { MOST_CLOCKS = 8192, SNAPSHOT_SLOTS = 10, SNAPSHOT_LANES = 2, DEATH_SLOTS = 4096 };
enum { MOST_ORIGINS = 32, MOST_UNTRACKED_SPANS = 256, MOST_DEAD_MODELS = 32, MODEL_NAME_BYTES = 96 };

struct counter {
    uint64_t count;
    uint64_t work;
    uint64_t effort;
    uint64_t written;
    uint64_t next_sample;
    uint64_t next_gauge;
    uint64_t dense_since;
    int64_t peak; /* of the large blocks, at any of its ticks */
    uint64_t peak_count;
    uint32_t stirs; /* the record's, when it last looked, and its own count then */
    uint64_t stir_count;
    uint64_t at_end;   /* its count when its loop was last left */
    uint64_t next_end; /* from which that gets a sample again */
    uint64_t outer_turn;
    uint64_t at_outer_turn; /* its count when that was first seen */
};

/* How far the job has come. */
struct progress {
    uint64_t work;        /* its own */
    uint64_t steps;       /* of optimizers */
    uint64_t collections; /* full ones */
};

/* Tells a block from a later one at its address. */
struct block_identity {
    uintptr_t address;
    uint32_t site;
    uint32_t born;
};

struct weight {
    struct block_identity tensor;
    struct block_identity storage;
    uint64_t bytes;
    uintptr_t module; /* where that was */
};

struct outermost_module {
    char name[MODEL_NAME_BYTES];
    uint64_t bytes;
};

struct dead_model {
    char name[MODEL_NAME_BYTES];
    uint32_t number;
    uint32_t born; /* how many samples the timeline had at its death */
    VEC(struct weight) weights;
    uint64_t bytes; /* of those, when the job went on */
    struct progress died;
    struct progress freed;
    bool died_in_function;
    bool is_freed;
    bool has_lasted; /* for STEPS_TO_JUDGE, after which it is never withdrawn */
    bool counts;     /* the latest snapshot has it */
    bool is_settled; /* and it needs no other */
};

/* It needs the lock, but for the first four, the counters, and what is said to be atomic. */
struct recording {
    /* Other threads go on while a record begins, so these two are never zero in between. */
    uint64_t began;       /* in milliseconds */
    uint32_t first_birth; /* blocks that were born before this are inherited from an earlier record */
    uint32_t samples;     /* how many the timeline has */
    uint64_t work;        /* see struct sample */
    uint64_t own_work;    /* likewise, atomic */
    bool has_main;        /* atomic */
    uint64_t backward;    /* likewise, atomic */
    char name[128];       /* of its files */
    struct timeline_writer writer;
    int write_error; /* why the timeline's file is behind, or 0 */
    struct snapshot_policy policy;
    uint32_t followed_clock; /* the policy's, atomic */
    uint32_t reviewed;       /* how many samples the latest review saw, atomic */
    uint32_t steady_from;    /* the birth from which sites may be steady, or 0; atomic */
    uint32_t stirs;          /* how often a calm site has begun to rise; atomic */
    uint32_t claim;          /* the set of sites for which this worker has a turn at snapshots */
    struct {
        char path[PATH_MAX];
        bool took_spare;
    } stop_mark;
    struct {
        struct child_reports *shared;
        VEC(uint64_t) written;
        uint32_t forks;
    } forked_children;
    struct {
        int64_t live;
        int64_t on_host; /* see ledger_on_host */
        int64_t mapped_files;
        VEC(struct written_account) written;
        struct death_slot {
            uint64_t key; /* the site above the birth; both fields are atomic */
            uint64_t bytes;
        } deaths[DEATH_SLOTS];
        uint64_t death_groups; /* atomic: a bit for each group of slots that may have one in use */
    } ledger;
    struct {
        struct water_mark {
            struct high_water highest; /* atomic, field by field */
            int64_t crest;             /* likewise; since the latest sample */
            int64_t last_crest;        /* before that one */
            int64_t written;
        } of_device[SPACE_COUNT];
        VEC(uint64_t) parts_written;
    } high_water;
    struct {
        struct lifetimes live;
        VEC(uintptr_t) addresses; /* of those */
        struct map index_at;      /* gives an index plus one */
        struct lifetimes ended;   /* and not yet written */
        uint32_t now;
        uint32_t written_at; /* how many samples the timeline had */
        bool has_file;
    } lifetimes;
    struct {
        struct peak_watch {
            int64_t shown;    /* the level at its latest snapshot */
            int64_t expected; /* a later one, which may come round again */
            uint32_t samples; /* how many the timeline had at that snapshot */
            bool has_returned;
        } of_device[SPACE_COUNT];
        unsigned returns;
    } peak_watch;
    struct reserve reserves_written[SPACE_COUNT];
    struct {
        VEC(struct scope_instance) instances;
        VEC(struct scope_group) groups;
        VEC(struct scope_exception) exceptions;
        struct map instance_of_identity; /* these two give an index plus one */
        struct map group_of_place;
        uint64_t serials;
        bool any_open; /* atomic */
        struct {
            size_t highest; /* of the open scopes at any sample */
            uint32_t risen_at;
            uint32_t rises;
            size_t next_checked;
        } pile;
    } scopes;
    struct {
        struct snapshot_slot {
            time_t began; /* 0 while no child is at work */
            unsigned serial;
        } slots[SNAPSHOT_SLOTS];
        unsigned taken;
        unsigned next_number;
        bool is_for_work; /* picks the lane, so that a last loop's snapshots do not push out those of the training */
        struct snapshot_lane {
            unsigned taken;
            unsigned latest; /* its number */
        } lanes[SNAPSHOT_LANES];
    } snapshot;
    struct {
        unsigned failures; /* all atomic */
        time_t last_failure;
        int64_t last_live;
        bool request_waits;
    } urgent_snapshots;
    struct {
        double first_read;     /* only a safe point uses this */
        uint64_t microseconds; /* of CPU time so far; atomic */
    } gauges;
    struct {
        struct books audited; /* the latest audit's result */
        int64_t untracked;    /* by then; it is negative where more is tracked than resident */
        int64_t estimate;     /* of the same from the kernel's totals alone */
        int64_t malloc_free;
        int64_t other_mappings; /* than the ledger has of files */
        int64_t lowest;         /* of `untracked` */
        bool doubts_estimate;   /* its last move was explained in some other way */
        double seconds_needed;  /* more than an audit that was cut short had */
    } books;
    struct {
        struct origin {
            uintptr_t maker; /* an address in a library, or an enum origin_sort */
            int64_t lowest;
            int64_t bytes;
            struct span largest;
        } origins[MOST_ORIGINS];
        struct span spans[MOST_UNTRACKED_SPANS]; /* where untracked memory lies */
        size_t span_count;
        bool spans_matter;
        uint64_t mappings;
    } page_audit;
    struct stock_watch {
        struct stock written;
        uint64_t highest;
        int64_t fewest_unattributed;
        unsigned rises;
    } stocks[RESOURCE_COUNT];
    struct {
        VEC(struct shared_file) list;
        struct map by_identity;
        size_t after_sweep;
    } shared_files;
    struct {
        uint8_t awaited_signs;     /* these three are atomic */
        struct progress next_look; /* which any one of its fields calls for */
        uint64_t visits;           /* of all searches for modules */
        struct dead_model dying;   /* the deaths since the job last went on */
        VEC(struct outermost_module) outermost;
        struct map outermost_of; /* from the address of a module in or under those, to an index plus one */
        struct dead_model list[MOST_DEAD_MODELS];
        size_t count;
        uint32_t numbers;
        uint64_t longest_wait; /* in work, for weights that were freed after all */
        unsigned early_snapshots;
        unsigned late_snapshots;
    } models;
    int64_t live_when_dense;
    struct counter counters[MOST_CLOCKS]; /* last, since few are ever touched */
};

extern struct recording recording;

static inline uint32_t recording_birth(void) { return recording.first_birth + RELAXED_GET(recording.samples); }

static inline bool recording_is_own_work(const struct stack *stack) {
    return stack->is_users && stack->in_main == RELAXED_GET(recording.has_main);
}

uint64_t recording_milliseconds(void);
/* These two need the lock. The second appends what is new in the timeline to its file. */
void recording_begin(void);
void recording_flush(void);
/* This takes it. */
void recording_set_fact(const char *key, const char *value);

#endif
