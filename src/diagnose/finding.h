/* What diagnosis produces and the reports print. Every name_id here is in the diagnosis's own names.
 *
 * This folder turns records into that, outside the job. It reads a record and never changes one, but for its cache of
 * findings. */
#ifndef STANCH_DIAGNOSE_FINDING_H
#define STANCH_DIAGNOSE_FINDING_H

#include "base/text.h"
#include "trend/timeline.h"

enum kind {
    KIND_GROWTH,
    KIND_GRAPH_CHAIN,
    KIND_UNBREAKABLE_CYCLE,
    KIND_COLLECTABLE_CYCLE,
    KIND_LOST_REFERENCE,
    KIND_NATIVE_LEAK,
    KIND_OPEN_SCOPE,
    KIND_FORK_HAZARD,
    KIND_COUNT
};

/* Whether its path leads through something that grows, and does not start at something dead. */
static inline bool kind_has_holder(enum kind kind) { return kind == KIND_GROWTH || kind == KIND_GRAPH_CHAIN; }
/* Whether a healthy job may show it too, for a while or in small amounts. */
static inline bool kind_may_be_benign(enum kind kind) { return kind == KIND_GROWTH || kind == KIND_COLLECTABLE_CYCLE; }

enum verdict { VERDICT_CLEAN, VERDICT_LEAK, VERDICT_INCONCLUSIVE };

enum { MOST_OTHER_HOLDERS = 7, MOST_HOPS = 30, MOST_LINES = 64, MOST_NATIVE_LINES = 12, MOST_REMARKS = 6 };

struct source_line {
    name_id file; /* 0 if it is not known */
    name_id function;
    uint32_t line;
    bool user;
    uint32_t stamp; /* of the file as the job saw it */
};

/* What advice rules match on. Stored findings have these numbers. */
enum trait {
    IS_NATIVE = 1 << 0,
    IS_TENSOR = 1 << 1,
    IS_SMALL_VIEW = 1 << 2, /* of a much larger storage */
    IS_AUTOGRAD = 1 << 3,
    IS_CONTEXT = 1 << 4, /* the node of a Python autograd.Function */
    IS_FUNCTION = 1 << 5,
    IS_CLASS = 1 << 6,
    IS_CONTAINER = 1 << 7,
    IS_OPAQUE = 1 << 8,
    IS_ROOT = 1 << 9,
    IS_USERS = 1 << 10,
    GROWS = 1 << 11,
    VIA_ATTRIBUTE = 1 << 12,
    VIA_FIELD = 1 << 13, /* one that PyTorch or Python sets, such as grad_fn */
    VIA_CELL = 1 << 14,
    VIA_LOCAL = 1 << 15,
    VIA_KEY = 1 << 16,
    VIA_USER_NAME = 1 << 17,
    VIA_UNSEEN = 1 << 18, /* by the collector */
    CLOSES_CYCLE = 1 << 20,
    IS_SCALAR = 1 << 21,
    IS_FROZEN = 1 << 22,
    LETS_GO = 1 << 23,       /* its reference is the one to drop */
    VIA_MEMBER = 1 << 24,    /* a pointer in C++, under the name by which Python knows it */
    IS_TELLING = 1 << 25,    /* the advice rests on it */
    IS_BLOCK = 1 << 26,      /* native memory of no known type */
    VIA_TEMPORARY = 1 << 27, /* a running function has it in hand, under no name */
};

#define VIA_NAME (VIA_ATTRIBUTE | VIA_FIELD | VIA_CELL | VIA_LOCAL)

struct hop {
    name_id object; /* "list (30 items, +1 per step)" */
    name_id name;   /* "list" */
    name_id via;    /* 0 for the last */
    uint32_t traits;
    struct source_line made_at;
};

/* Whether it stands for several hops that are left out. */
static inline bool hop_is_fold(const struct hop *hop) { return !hop->name; }

struct step {
    uint8_t source; /* an enum clock_kind, or 0 for none */
    uint64_t count;
    struct source_line loop;
    uint8_t dispatch; /* an enum calls; `loop` is then the function that is called */
    bool native;      /* of a program with no Python */
    bool calls;       /* of the function that stanch.check() was given */
};

/* What an allocator has reserved beyond the live bytes. */
struct idle {
    bool known;
    double cached;
    double waiting; /* on a stream */
    double in_pools;
};

struct idle_cursor {
    size_t row;
    struct idle idle;
};

static inline double idle_total(struct idle idle) { return idle.cached + idle.waiting + idle.in_pools; }

/* One process's memory on one device. */
struct usage {
    uint32_t process;
    uint8_t space;
    double live;
    struct idle idle;
};

struct exception {
    name_id type; /* 0 for none */
    name_id message;
    struct source_line thrown_at;
};

struct open_scope {
    name_id name;
    name_id label;
    uint64_t count;
    uint64_t repaired;
    struct exception first;
    struct exception skipping;
};

/* A process's resident memory at one moment. */
struct balance {
    double seconds;
    double parts[PART_COUNT];
};

double balance_total(const struct balance *balance);
/* For people, and as a key of JSON. */
const char *part_name(enum part part);
const char *part_key(enum part part);

struct process {
    name_id stem; /* the path of its files, without their suffixes */
    name_id host;
    name_id role;
    name_id session; /* of the Python API, or 0; one inside another cuts the outer one's record in two */
    long pid;
    long parent;
    long rank;  /* negative for none */
    long ranks; /* how many it says that the job has */
    long task;  /* likewise, by the word of Slurm or MPI */
    long tasks;
    uint64_t work; /* see struct sample */
    struct step step;
    bool uses_torch;
    bool starts_others;
    bool judged;
    bool forked;
    bool exited;
    bool left_out; /* of metrics and requests, as it is no longer running */
    double live;   /* bytes on the host, at its last sample */
    double pinned; /* the part of those that is pinned */
    double gain;   /* since its first */
    double rate;   /* of all that keeps rising in it, finding or not */
    double rate_per_second;
    double resident;              /* at its last gauge, without files */
    double on_devices_outside;    /* of what the record has; negative if the driver did not say */
    uint32_t descendants;         /* likewise */
    VEC(struct balance) balances; /* over time; none if the record has no books */
};

struct finding {
    enum kind kind;
    bool proved;
    uint32_t fingerprint;
    uint8_t space; /* where most of it is */
    double rate;
    double bytes; /* for a collectable cycle, the most that waited at once */
    struct step step;
    id_vec processes;                  /* indices into the diagnosis's */
    uint32_t site_key;                 /* see timeline_site_key */
    double pile_rates[RESOURCE_COUNT]; /* what it adds of each in a step; those in bytes are a part of `rate` */
    uint64_t buffers;                  /* of a fork hazard: how many were freed in children, or could have been, */
    uint32_t children;                 /* and by how many children */
    name_id child_error;
    double given_back;   /* by containment */
    name_id containment; /* what that did, or why it could not; 0 if it was off */
    bool contained;
    struct open_scope scope;
    struct source_line allocated_at[MOST_LINES];
    size_t line_count;
    struct source_line stored_at[MOST_LINES]; /* the stack that last made room in what grows */
    size_t stored_count;
    uint64_t counted_at;            /* the step at which the snapshot was taken; 0 if it is not known */
    uint32_t instances;             /* of the container that grows, as in each layer of a model; 0 if it is not known */
    uint32_t next_holder;           /* another that must let go too; an index into the diagnosis's, plus one */
    struct hop path[MOST_HOPS + 1]; /* an empty one follows the last */
    size_t hop_count;
    size_t round_length; /* a cycle's hops come first; the next one repeats the first */
    bool closed_by_user;
    bool recompiles;           /* torch.compile made it, while it compiled */
    uint32_t references;       /* of a lost reference: the object's count, */
    uint32_t references_found; /* and how many of them were found */
    name_id native_stack[MOST_NATIVE_LINES];
    size_t native_line_count;
    name_id remarks[MOST_REMARKS]; /* facts that support it */
    size_t remark_count;
    name_id advice;
    const struct known_leak *known;
};

enum note_code {
    NOTE_SMALL_GROWTH,
    NOTE_SMALL_CYCLE,
    NOTE_UNEXPLAINED_GROWTH,
    NOTE_CALIBRATION_FAILED,
    NOTE_UNSEEN_DEVICE,
    NOTE_DAMAGED_RECORD,
    NOTE_AGENT_STOPPED,
    NOTE_OTHER_PYTHON,
    NOTE_NO_PYTHON,
    NOTE_TOO_FEW_STEPS,
    NOTE_MISSING_RANKS,
    NOTE_FRAGMENTATION,
    NOTE_COPY_ON_WRITE,
    NOTE_OUT_OF_MEMORY,
    NOTE_RESERVED_GROWTH,
    NOTE_POOL_NOT_RELEASED,
    NOTE_UNSEEN_CAPTURE,
    NOTE_PILING_SCOPES,
    NOTE_OTHER_PROGRAM,
    NOTE_STOPPED_AT,
    NOTE_BROKEN_TRAVERSE,
    NOTE_UNSEEN_ALLOCATOR,
    NOTE_TOO_MANY_STACKS,
    NOTE_INCOMPLETE_SNAPSHOT,
    NOTE_COLLECTED,
    NOTE_BOUNDED,
    NOTE_FIRST_TOUCH,
    NOTE_MAPPED_FILES,
    NOTE_UNTRACKED_GROWTH,
    NOTE_FREE_SPACE,
    NOTE_LEFT_BEHIND,
    NOTE_COUNT
};

struct note {
    enum note_code code;
    name_id message;
    bool inconclusive; /* it rules out a clean verdict */
    uint32_t subject;  /* of notes with one code and subject, the one with most weight stands for all */
    double weight;
    struct finding growth; /* all that a finding would say, if note_has_memory */
    id_vec processes;
};

static inline bool note_has_memory(const struct note *note) { return note->growth.rate > 0 || note->growth.hop_count; }

enum { MOST_HOLDERS = 6 };

enum share { SHARE_PARAMETERS, SHARE_GRADIENTS, SHARE_OPTIMIZER, SHARE_ACTIVATIONS, SHARE_OTHER, SHARE_COUNT };

/* What filled a process's memory at one moment. */
struct breakdown {
    uint32_t process;
    uint8_t space;
    struct idle idle;
    double failed_bytes;          /* the allocation that failed; 0 if none did */
    struct source_line failed_at; /* or where --stop-at was reached */
    double shares[SHARE_COUNT];
    struct {
        name_id path;
        double bytes;
    } holders[MOST_HOLDERS]; /* the largest parts of SHARE_OTHER */
    size_t holder_count;
};

struct chart_point {
    double step;
    double live;
    double peak;     /* since the point before; 0 if it is not known */
    double reserved; /* 0 if it is not known */
    double leaking;  /* the part of `live` that findings explain */
    double stuck;    /* what has come to wait on streams or in pools since the first point */
    bool collected;  /* a collection freed memory since the point before */
};

enum limit {
    LIMIT_NONE,
    LIMIT_MACHINE,
    LIMIT_ADDRESSES,
    LIMIT_DEVICE,
    /* The rest are those of resources. */
    LIMIT_SHARED_FILES,
    LIMIT_DESCRIPTORS,
    LIMIT_TASKS,
    LIMIT_MAPPINGS,
    LIMIT_COUNT
};

static inline bool limit_is_count(enum limit limit) { return limit >= LIMIT_DESCRIPTORS; }
enum limit limit_of_resource(uint8_t resource);

/* One process's memory on one device, over one stretch of steps. */
struct chart {
    uint32_t process;
    uint8_t space;
    struct step step;
    bool leaks;
    bool quickens;                  /* then `rate` is that of its last steps */
    bool awaits_collector;          /* `rate` counts cycles that no collection has yet freed */
    double rate;                    /* of its findings that nothing will free */
    double seconds;                 /* that a recent step took */
    double room[LIMIT_COUNT];       /* under each limit at the last point; 0 if there is none, or it is not known */
    double pile_rates[LIMIT_COUNT]; /* at which its findings use up the room of each resource */
    VEC(struct chart_point) points; /* at least two */
};

struct diagnosis {
    struct names names;
    enum verdict verdict;
    struct step step; /* its `calls` is set from the start, and goes to every other step */
    VEC(struct process) processes;
    VEC(struct finding) findings;
    VEC(struct finding) other_holders; /* with little but a path; see next_holder */
    VEC(struct note) notes;
    VEC(struct breakdown) breakdowns;
    VEC(struct usage) usages;
    VEC(struct chart) charts;
    VEC(struct peak) peaks; /* see peak.h; the largest first */
    double started;         /* in seconds since the epoch; 0 if it is not known */
    size_t suppressed;
    size_t ranks; /* how many have a record */
};

const char *kind_name(enum kind kind);
/* KIND_COUNT if there is no such kind. */
enum kind kind_named(const char *name);
const char *verdict_name(enum verdict verdict);
const char *note_code_name(enum note_code code);
const char *step_source_name(uint8_t source);
/* What a rate is per: "step", "turn", "request", "call" or "second". */
const char *step_unit_name(struct step step);
/* "cpu" or "cuda"; and for people, "cuda:1" or "cpu (pinned)". */
const char *space_type_name(uint8_t space);
struct size_text space_name(uint8_t space);
/* The split of the space's reserve as of the first `samples`. */
struct idle idle_in(const struct timeline *timeline, size_t samples, uint8_t space);
/* The same for ever more samples of one space, in one pass. The cursor starts as all zeroes. */
struct idle idle_advance(const struct timeline *timeline, size_t samples, uint8_t space, struct idle_cursor *cursor);
/* Whether it has a rate at all. */
bool finding_has_rate(const struct finding *finding);
/* Descriptors, threads, processes and mappings together. */
double finding_handle_rate(const struct finding *finding);
/* In the plural, for one that is counted. */
const char *resource_name(uint8_t resource);
/* Whether its path starts at something that nothing holds. */
static inline bool finding_is_ownerless(const struct finding *finding) {
    return finding->kind == KIND_LOST_REFERENCE || finding->kind == KIND_NATIVE_LEAK;
}

static inline const char *diagnosis_text(const struct diagnosis *diagnosis, name_id id) {
    return names_get(&diagnosis->names, id);
}
static inline bool process_has_role(const struct diagnosis *diagnosis, const struct process *process,
                                    const char *role) {
    return text_equal(diagnosis_text(diagnosis, process->role), role);
}
/* The arguments may point into the diagnosis's names. */
name_id diagnosis_format(struct diagnosis *diagnosis, const char *format, ...) PRINTF_LIKE(2);
/* Its subject is its message, until the caller sets another. The pointer holds until the next note is added. */
struct note *diagnosis_add_note(struct diagnosis *diagnosis, enum note_code code, bool inconclusive, const char *format,
                                ...) PRINTF_LIKE(4);
bool diagnosis_has_note(const struct diagnosis *diagnosis, enum note_code code);
void diagnosis_free(struct diagnosis *diagnosis);

const char *share_name(enum share share);
double breakdown_total(const struct breakdown *breakdown);

void finding_add_remark(struct finding *finding, name_id remark);
/* Whether any of its hops does. */
bool finding_has_trait(const struct finding *finding, uint32_t trait);
/* NULL after the last. */
static inline const struct finding *finding_next_holder(const struct diagnosis *diagnosis,
                                                        const struct finding *finding) {
    return finding->next_holder ? &diagnosis->other_holders.items[finding->next_holder - 1] : NULL;
}
/* Adds it after the last of the finding's holders. Neither may lie among the diagnosis's other holders. */
void finding_add_holder(struct diagnosis *diagnosis, struct finding *finding, const struct finding *holder);
/* The innermost line of the user's own in a stack, else the innermost of all. */
struct source_line stack_user_line(const struct source_line *lines, size_t count);
/* The same for the stack under which it was allocated. */
struct source_line finding_user_line(const struct finding *finding);
/* "torch/nn/modules/linear.py", from its package on; NULL for a file that is in no installed library. */
const char *source_path_in_library(const char *path);
/* That, or else the name of its cell or its file. */
const char *source_brief_path(const struct diagnosis *diagnosis, struct source_line line);
/* What stands between that and the number of the line. */
const char *source_before_number(const struct diagnosis *diagnosis, struct source_line line);
/* "at train.py:12", for the same line. */
name_id finding_place(struct diagnosis *diagnosis, const struct finding *finding);
/* The hop whose `via` is the last name on the way to what grows, or NULL. */
const struct hop *finding_holder(const struct finding *finding);
/* The name that stands for a holder: the last on the way to the reference that it must drop, or its first object's. */
name_id finding_holder_name(const struct finding *finding);
/* "`scheduler` and `loss`". */
void finding_spell_holders(const struct diagnosis *diagnosis, const struct finding *finding, text *out);
/* "module __main__ > rows > list (30 items) > [*] > Tensor", which patterns are matched against. */
void finding_spell_path(const struct diagnosis *diagnosis, const struct finding *finding, text *out);

#endif
