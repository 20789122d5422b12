/* What one process allocated over time: live bytes per Python stack, sampled at the ticks of its clocks.
 *
 * Every table only grows, and row 0 of locations, frames and clocks means "none". The numbers of these enums are
 * stored in records, so they never change.
 *
 * This folder judges a timeline, both in the running job and in the diagnosis. It reads nothing else, and calls neither
 * malloc nor the system, so its decisions can be replayed. */
#ifndef STANCH_TREND_TIMELINE_H
#define STANCH_TREND_TIMELINE_H

#include "base/names.h"

struct location {
    name_id file;
    name_id function;
    uint32_t line;
    uint8_t user;    /* in the user's own code, not in a library */
    uint64_t offset; /* in a program with no Python, `file` is a library, and this the place of a call in it */
    uint32_t stamp;  /* of the file, see base/stamp.h */
};

/* Stacks form a tree, so that they share their outer frames. */
struct frame {
    uint32_t caller;
    uint32_t location;
};

enum fixed_site {
    SITE_NONE = 0,          /* not seen being allocated */
    SITE_IMPORT = 1,        /* while a library was imported */
    SITE_NO_FRAME = 2,      /* by a thread that runs no Python code, or with the table of sites full */
    SITE_ARENAS = 3,        /* the arenas in which Python keeps its small objects */
    SITE_OLDER_OBJECTS = 4, /* falls as small objects from before their tracking began are freed */
    SITE_OTHER_OBJECTS = 5, /* small objects for which the table of sites had no room */
    SITE_FIRST_STACK = 6,
};

/* Where a block lies. The CUDA device with index i is SPACE_FIRST_CUDA + i. */
enum space {
    SPACE_HOST = 0,
    SPACE_PINNED = 1, /* on the host, from CUDA */
    SPACE_CUDA = 2,   /* on a device whose index is not known */
    SPACE_FIRST_CUDA = 3,
    SPACE_COUNT = SPACE_FIRST_CUDA + 64,
};

static inline uint8_t space_of_cuda(int index) {
    return index >= 0 && index < SPACE_COUNT - SPACE_FIRST_CUDA ? (uint8_t)(SPACE_FIRST_CUDA + index) : SPACE_CUDA;
}

/* Whose memory it takes up. */
static inline uint8_t space_device(uint8_t space) { return space == SPACE_PINNED ? SPACE_HOST : space; }

/* What a site has, if that is not blocks of the process's own memory. */
enum resource {
    RESOURCE_NONE = 0,
    /* These four are counted. A site's `live` is its count times their weight. */
    RESOURCE_DESCRIPTORS = 1,
    RESOURCE_THREADS = 2,
    RESOURCE_PROCESSES = 3, /* only gauges have them */
    RESOURCE_MAPPINGS = 4,
    RESOURCE_SHARED_FILES = 5, /* bytes of shared memory that last without the process */
    RESOURCE_UNTRACKED = 6,    /* resident bytes that no hook has seen */
    RESOURCE_RESERVED = 7,     /* address space from which an allocator of its own hands out those; `live` is 0 */
    RESOURCE_COUNT
};

static inline bool resource_is_counted(uint8_t resource) { return resource && resource <= RESOURCE_MAPPINGS; }

/* The bytes that one of them matters as much as. Records have these in them, so they never change. */
static inline int64_t resource_weight(uint8_t resource) {
    return resource == RESOURCE_MAPPINGS ? 32 << 10 : resource_is_counted(resource) ? 512 << 10 : 1;
}

struct site {
    uint32_t frame;
    uint8_t pooled; /* counts Python's small objects, which are tracked only part of the time */
    uint8_t space;
    uint8_t older;  /* stands for the blocks from before a late start, and falls as they are freed */
    uint32_t clock; /* of the innermost loop around it */
    uint8_t resource;
};

enum clock_kind {
    CLOCK_EXPLICIT = 1, /* calls of stanch.step() */
    CLOCK_OPTIMIZER = 2,
    CLOCK_SECONDS = 3,
    CLOCK_LOOP = 4, /* turns of one loop; the others are each the row of their own number */
};

/* How long a chain of `outer` and `replaces` may be. */
enum { DEEPEST_CLOCK = 64 };

/* A function that an event loop or a pool of threads calls stands for a loop, with a turn for each call. */
enum calls { CALLS_NONE = 0, CALLS_TASKS = 1, CALLS_REQUESTS = 2 };

struct clock {
    uint32_t location; /* of a loop's first line */
    uint32_t outer;    /* the loop around it */
    uint32_t replaces; /* an earlier, coarser way to count the same loop */
    uint8_t kind;
    uint8_t calls;
};

enum ending { ENDING_NONE = 0, ENDING_BY_ITSELF = 1, ENDING_OTHERWISE = 2 };

struct sample {
    uint32_t clock; /* whose tick it was taken at, or 0 */
    uint64_t milliseconds;
    uint64_t work;        /* grows with the number and size of allocations: a repeatable stand-in for time */
    uint32_t changes_end; /* its rows in `changes` and `ticks` run from the previous sample's ends to these */
    uint32_t ticks_end;
    uint8_t ending;    /* it was taken as the clock's loop was left, and not at a tick */
    uint64_t backward; /* grows with each backward pass */
    uint64_t own_work; /* bytes allocated under the user's code so far; with a main(), under that */
};

struct change {
    uint32_t site;
    int64_t live;
    int64_t collected; /* bytes freed inside collections so far */
    int64_t blocks;    /* live ones */
    int64_t contained; /* the part of `collected` that containment freed */
    int64_t spent;     /* bytes that had lasted past a sample, and were freed inside backward passes so far */
    uint64_t halved;   /* `own_work` plus one, when it last lost half of what it had at a sample */
};

/* Blocks of one site and age that were freed just before a sample. Those of under a page in all are left out. */
struct death {
    uint32_t sample;
    uint32_t site;
    uint32_t born; /* how many samples the timeline had by then */
    uint64_t bytes;
};

struct tick {
    uint32_t clock;
    uint64_t count;
    uint64_t work;   /* at the latest tick */
    uint64_t effort; /* the work of the threads that turn it, since their first ticks */
};

/* What the kernel and malloc said, soon after a sample. Sizes are in bytes. */
struct gauge {
    uint32_t samples; /* how many the timeline had by then */
    uint32_t descendants;
    uint64_t descendant_size; /* of a typical one */
    uint64_t resident;        /* without files */
    uint64_t shared;          /* in a forked child: the part of that which it has not yet had to copy */
    uint64_t malloc_free;     /* freed, and not given back to the kernel */
    uint64_t room;            /* left on the machine or in the cgroup, for all processes; 0 if it is not known */
    uint64_t own_room;        /* left under `ulimit -v`; 0 if there is no such limit */
};

/* Resident memory is the sum of these. */
enum part {
    PART_LIVE, /* the pages of tracked blocks that have been touched */
    PART_ARENAS,
    PART_FREE, /* kept by the allocator */
    PART_STACKS,
    PART_STATICS, /* libraries' variables */
    PART_SHARED,
    PART_FILES,
    PART_STANCH,
    PART_UNEXPLAINED,
    PART_COUNT
};

/* The split of resident memory at a gauge. */
struct books {
    uint32_t samples;
    uint64_t parts[PART_COUNT];
    uint64_t tracked; /* the bytes of live blocks and arenas, touched or not */
};

/* How much of a resource the kernel says that the process has, at a gauge. A row lasts until the next. */
struct stock {
    uint32_t samples;
    uint8_t resource;
    uint64_t count;
    uint64_t room; /* left under its limit; 0 if it has none, or that was not looked up */
};

/* The most that has been live on a device so far. A later row replaces an earlier one. */
struct high_water {
    uint8_t space;
    uint64_t bytes;
    uint32_t site;    /* of the block that reached it */
    uint32_t samples; /* how many the timeline had by then */
    uint64_t work;
};

/* What a site had at its device's high water. Likewise. */
struct high_water_part {
    uint32_t site;
    uint64_t bytes;
};

/* The most that was live on a device between a sample and the one before. */
struct crest {
    uint32_t sample;
    uint8_t space;
    uint64_t bytes;
};

/* A fork after which the child's collector could free what was dead at this sample. */
struct fork_event {
    uint32_t sample;
};

/* How far live bytes may rise before containment looks for dead ones. */
enum { CONTAINMENT_BUDGET = 32 << 20 };

/* The smallest block of PyTorch's CUDA allocator. */
enum { SMALLEST_BUFFER = 512 };

/* The site's buffers that the collectors of forked children have freed so far. A later row replaces an earlier one. */
struct child_frees {
    uint32_t site;
    uint32_t children;
    uint64_t blocks;
    uint64_t bytes;
};

/* The memory of an allocator that keeps what is freed: PyTorch's on a device, or those of stanch.h. Of what it has
 * reserved and not allocated, what is neither waiting nor in pools is cached. */
struct reserve {
    uint32_t samples; /* how many the timeline had by then */
    uint8_t space;
    uint64_t reserved;
    uint64_t allocated;
    uint64_t waiting;   /* freed, and not to be used again until some stream gets past it */
    uint64_t in_pools;  /* free in private pools that are still in use */
    uint32_t pool_site; /* that began the latest pool to have grown */
    uint64_t capacity;  /* of the device; 0 if the job was not seen to ask for it */
    uint64_t unseen;    /* the part of `reserved` whose segments no hook saw, and so whose pool is not known */
};

enum scope_sort {
    SCOPE_OWN = 0,     /* from stanch.h */
    SCOPE_CAPTURE = 1, /* a CUDA graph capture, as PyTorch's allocator knows of it */
    SCOPE_POOL = 2,    /* the pool of a failed capture, from its end until its release */
    SCOPE_SORTS
};

enum { LONGEST_EXCEPTION = 256 };

/* Its text is a mangled type, a space, and the first line of its message. */
struct thrown {
    name_id text;
    uint32_t site;
};

/* The scopes of one name and site whose end is overdue. A later row replaces an earlier one. */
struct open_scopes {
    name_id name;
    uint32_t site;
    uint8_t sort;
    uint8_t space;
    uint64_t count;
    uint64_t repaired; /* those of them that containment has ended */
    /* These are of the first of them. */
    uint32_t samples; /* how many the timeline had when it began */
    name_id label;
    struct thrown first;    /* inside it */
    struct thrown skipping; /* the first once its end was due */
};

/* A later fact replaces an earlier one with the same key. docs/record.md lists the keys. */
struct fact {
    name_id key;
    name_id value;
};

struct timeline {
    struct names names;
    VEC(struct location) locations;
    VEC(struct frame) frames;
    VEC(struct site) sites;
    VEC(struct clock) clocks;
    VEC(struct change) changes;
    VEC(struct tick) ticks;
    VEC(struct sample) samples;
    VEC(struct fact) facts;
    VEC(struct gauge) gauges;
    VEC(struct fork_event) forks;
    VEC(struct child_frees) child_frees;
    VEC(struct reserve) reserves;
    VEC(struct open_scopes) open_scopes;
    VEC(struct death) deaths;
    VEC(struct books) books;
    VEC(struct stock) stocks;
    VEC(struct high_water_part) high_water_parts;
    VEC(struct high_water) high_waters;
    VEC(struct crest) crests;
};

/* Adds the fixed rows to an all-zero timeline. */
void timeline_start(struct timeline *timeline);
/* Empties the tables that grow with time, and keeps the stacks, the clocks and the latest facts. */
void timeline_clear_history(struct timeline *timeline);
/* Ends a sample whose changes and ticks have just been appended. */
void timeline_add_sample(struct timeline *timeline, struct sample sample);
void timeline_set_fact(struct timeline *timeline, const char *key, const char *value);
/* The empty string for a fact that was never set. */
const char *timeline_fact(const struct timeline *timeline, const char *key);
/* How many changes the first `samples` have. */
static inline uint32_t timeline_changes_until(const struct timeline *timeline, size_t samples) {
    return samples ? timeline->samples.items[samples - 1].changes_end : 0;
}
/* These are as of the last of the first `samples`. */
void timeline_live(const struct timeline *timeline, size_t samples, double of_space[SPACE_COUNT]);
/* These two give all zeroes if there is none. */
struct reserve timeline_reserve(const struct timeline *timeline, size_t samples, uint8_t space);
struct stock timeline_stock(const struct timeline *timeline, size_t samples, uint8_t resource);

static inline uint8_t timeline_space(const struct timeline *timeline, uint32_t site) {
    return site < timeline->sites.count ? timeline->sites.items[site].space : SPACE_HOST;
}

/* The innermost location in the user's own code among so many frames of a site, or 0. */
uint32_t timeline_users_location(const struct timeline *timeline, uint32_t site, int frames);
/* The same in every process for sites with the same lines. */
uint32_t timeline_site_key(const struct timeline *timeline, uint32_t site);
/* Whether every id is in range and refers backwards. Call it on a timeline from outside. */
bool timeline_is_valid(const struct timeline *timeline);
/* For asserts: whether it is valid, and also as the agent makes them, with time going forwards and each sample's rows
 * in order. It takes time in proportion. */
bool timeline_is_consistent(const struct timeline *timeline);
void timeline_free(struct timeline *timeline);

#endif
