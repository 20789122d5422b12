#include "diagnose/finding.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/hash.h"
#include "diagnose/cells.h"
#include "diagnose/peak.h"

const char *kind_name(enum kind kind) {
    static const char *const names[KIND_COUNT] = {
        "growth",         "graph-chain", "unbreakable-cycle", "collectable-cycle",
        "lost-reference", "native-leak", "open-scope",        "fork-hazard"};
    return names[kind];
}

enum kind kind_named(const char *name) {
    enum kind kind = KIND_GROWTH;
    while (kind < KIND_COUNT && !text_equal(kind_name(kind), name)) kind++;
    return kind;
}

const char *verdict_name(enum verdict verdict) {
    static const char *const names[] = {"clean", "leak", "inconclusive"};
    return names[verdict];
}

const char *note_code_name(enum note_code code) {
    static const char *const names[NOTE_COUNT] = {
        "small-growth",      "small-cycle",      "unexplained-growth", "calibration-failed",  "unseen-device",
        "damaged-record",    "agent-stopped",    "other-python",       "no-python",           "too-few-steps",
        "missing-ranks",     "fragmentation",    "copy-on-write",      "out-of-memory",       "reserved-growth",
        "pool-not-released", "unseen-capture",   "piling-scopes",      "other-program",       "stopped-at",
        "broken-traverse",   "unseen-allocator", "too-many-stacks",    "incomplete-snapshot", "collected",
        "bounded",           "first-touch",      "mapped-files",       "untracked-growth",    "free-space",
        "left-behind",
    };
    return names[code];
}

const char *step_source_name(uint8_t source) {
    static const char *const names[] = {"none", "explicit", "optimizer", "seconds", "loop"};
    return names[source < COUNT_OF(names) ? source : 0];
}

const char *step_unit_name(struct step step) {
    if (step.dispatch) return step.dispatch == CALLS_REQUESTS ? "request" : "call";
    return step.source == CLOCK_SECONDS ? "second" : step.source == CLOCK_LOOP && !step.native ? "turn" : "step";
}

const char *space_type_name(uint8_t space) { return space >= SPACE_CUDA ? "cuda" : "cpu"; }

struct size_text space_name(uint8_t space) {
    struct size_text name;
    TEXT_SET(name.text, "%s%s", space_type_name(space), space == SPACE_PINNED ? " (pinned)" : "");
    if (space >= SPACE_FIRST_CUDA) TEXT_APPEND(name.text, ":%d", space - SPACE_FIRST_CUDA);
    return name;
}

struct idle idle_advance(const struct timeline *timeline, size_t samples, uint8_t space, struct idle_cursor *cursor) {
    for (; cursor->row < timeline->reserves.count; cursor->row++) {
        const struct reserve *reserve = &timeline->reserves.items[cursor->row];
        if (reserve->samples > samples) break;
        if (reserve->space != space) continue;
        struct idle *idle = &cursor->idle;
        *idle = (struct idle){reserve->samples > 0, 0, (double)reserve->waiting, (double)reserve->in_pools};
        idle->cached = (double)reserve->reserved - (double)reserve->allocated - idle->waiting - idle->in_pools;
    }
    return cursor->idle;
}

struct idle idle_in(const struct timeline *timeline, size_t samples, uint8_t space) {
    return idle_advance(timeline, samples, space, &(struct idle_cursor){0});
}

bool finding_has_rate(const struct finding *finding) {
    return finding->kind != KIND_FORK_HAZARD && (finding->kind != KIND_OPEN_SCOPE || finding->rate > 0);
}

double finding_handle_rate(const struct finding *finding) {
    double rate = 0;
    for (uint8_t resource = RESOURCE_DESCRIPTORS; resource_is_counted(resource); resource++)
        rate += finding->pile_rates[resource];
    return rate;
}

const char *resource_name(uint8_t resource) {
    static const char *const names[] = {"", "descriptors", "threads", "processes", "mappings"};
    return names[resource];
}

enum limit limit_of_resource(uint8_t resource) {
    static const enum limit limits[RESOURCE_COUNT] = {LIMIT_NONE,  LIMIT_DESCRIPTORS, LIMIT_TASKS,
                                                      LIMIT_TASKS, LIMIT_MAPPINGS,    LIMIT_SHARED_FILES};
    return limits[resource];
}

static const struct {
    const char *key;
    const char *name;
} parts[PART_COUNT] = {
    [PART_LIVE] = {"live", "live blocks and tensors"},
    [PART_ARENAS] = {"python_arena", "Python's small objects"},
    [PART_FREE] = {"allocator_free", "freed, and kept by malloc"},
    [PART_STACKS] = {"stack", "threads' stacks"},
    [PART_STATICS] = {"static", "libraries' variables"},
    [PART_SHARED] = {"shared", "shared memory"},
    [PART_FILES] = {"file", "code and mapped files"},
    [PART_STANCH] = {"stanch", "Stanch's own"},
    [PART_UNEXPLAINED] = {"unexplained", "unexplained"},
};

const char *part_name(enum part part) { return parts[part].name; }
const char *part_key(enum part part) { return parts[part].key; }

double balance_total(const struct balance *balance) {
    double total = 0;
    for (size_t part = 0; part < PART_COUNT; part++) total += balance->parts[part];
    return total;
}

name_id diagnosis_format(struct diagnosis *diagnosis, const char *format, ...) {
    char message[8 * KIB];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    return names_add(&diagnosis->names, message);
}

struct note *diagnosis_add_note(struct diagnosis *diagnosis, enum note_code code, bool inconclusive, const char *format,
                                ...) {
    char message[8 * KIB];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    struct note note = {.code = code, .message = names_add(&diagnosis->names, message), .inconclusive = inconclusive};
    note.subject = (uint32_t)hash_bytes(0, message, strlen(message));
    vec_push(&diagnosis->notes, note);
    return vec_last(&diagnosis->notes);
}

bool diagnosis_has_note(const struct diagnosis *diagnosis, enum note_code code) {
    vec_each(const struct note, note, &diagnosis->notes) {
        if (note->code == code) return true;
    }
    return false;
}

void diagnosis_free(struct diagnosis *diagnosis) {
    vec_each(struct finding, finding, &diagnosis->findings) vec_free(&finding->processes);
    vec_each(struct note, note, &diagnosis->notes) vec_free(&note->processes);
    vec_each(struct chart, chart, &diagnosis->charts) vec_free(&chart->points);
    vec_free(&diagnosis->charts);
    vec_each(struct peak, peak, &diagnosis->peaks) peak_free(peak);
    vec_free(&diagnosis->peaks);
    vec_each(struct process, process, &diagnosis->processes) vec_free(&process->balances);
    vec_free(&diagnosis->processes);
    vec_free(&diagnosis->findings);
    vec_free(&diagnosis->other_holders);
    vec_free(&diagnosis->notes);
    vec_free(&diagnosis->breakdowns);
    vec_free(&diagnosis->usages);
    names_free(&diagnosis->names);
}

const char *share_name(enum share share) {
    static const char *const names[SHARE_COUNT] = {"parameters", "gradients", "optimizer state", "saved activations",
                                                   "everything else"};
    return names[share];
}

double breakdown_total(const struct breakdown *breakdown) {
    double total = 0;
    for (size_t share = 0; share < SHARE_COUNT; share++) total += breakdown->shares[share];
    return total;
}

void finding_add_remark(struct finding *finding, name_id remark) {
    if (finding->remark_count < MOST_REMARKS) finding->remarks[finding->remark_count++] = remark;
}

bool finding_has_trait(const struct finding *finding, uint32_t trait) {
    for (size_t i = 0; i < finding->hop_count; i++) {
        if (finding->path[i].traits & trait) return true;
    }
    return false;
}

void finding_add_holder(struct diagnosis *diagnosis, struct finding *finding, const struct finding *holder) {
    vec_push(&diagnosis->other_holders, *holder);
    while (finding->next_holder) finding = &diagnosis->other_holders.items[finding->next_holder - 1];
    finding->next_holder = (uint32_t)diagnosis->other_holders.count;
}

struct source_line stack_user_line(const struct source_line *lines, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (lines[i].user) return lines[i];
    }
    return lines[0];
}

struct source_line finding_user_line(const struct finding *finding) {
    return stack_user_line(finding->allocated_at, finding->line_count);
}

const char *source_path_in_library(const char *path) {
    const char *packages = strstr(path, "-packages/");
    if (packages) return packages + strlen("-packages/");
    const char *standard = strstr(path, "/python3.");
    const char *end =
        standard ? standard + strlen("/python3.") + strspn(standard + strlen("/python3."), "0123456789") : NULL;
    return end && *end == '/' ? end + 1 : NULL;
}

const char *source_brief_path(const struct diagnosis *diagnosis, struct source_line line) {
    const char *path = diagnosis_text(diagnosis, line.file);
    if (cells_find(path)) return cells_find(path)->name;
    return source_path_in_library(path) ? source_path_in_library(path) : text_after_last(path, '/');
}

const char *source_before_number(const struct diagnosis *diagnosis, struct source_line line) {
    return cells_find(diagnosis_text(diagnosis, line.file)) ? ", line " : ":";
}

name_id finding_place(struct diagnosis *diagnosis, const struct finding *finding) {
    struct source_line line = finding_user_line(finding);
    if (!line.file) return diagnosis_format(diagnosis, "outside Python code");
    if (!line.line) return diagnosis_format(diagnosis, "in %s", diagnosis_text(diagnosis, line.function));
    return diagnosis_format(diagnosis, "at %s%s%u", source_brief_path(diagnosis, line),
                            source_before_number(diagnosis, line), line.line);
}

const struct hop *finding_holder(const struct finding *finding) {
    const struct hop *holder = NULL;
    for (const struct hop *hop = finding->path; hop < finding->path + finding->hop_count && !(hop->traits & GROWS);
         hop++) {
        if (hop->traits & VIA_NAME) holder = hop;
    }
    return holder;
}

name_id finding_holder_name(const struct finding *finding) {
    name_id name = finding->path[0].name;
    for (const struct hop *hop = finding->path; hop < finding->path + finding->hop_count; hop++) {
        if (hop->traits & GROWS)
            return (hop->traits & (IS_NATIVE | IS_BLOCK | IS_TENSOR)) == IS_NATIVE ? hop->name : name;
        if (hop->traits & VIA_NAME) name = hop->via;
        if (hop->traits & LETS_GO) break;
    }
    return name;
}

void finding_spell_holders(const struct diagnosis *diagnosis, const struct finding *finding, text *out) {
    for (const struct finding *holder = finding; holder; holder = finding_next_holder(diagnosis, holder)) {
        const char *separator = holder == finding ? "" : holder->next_holder ? ", " : " and ";
        text_add(out, "%s`%s`", separator, diagnosis_text(diagnosis, finding_holder_name(holder)));
    }
}

void finding_spell_path(const struct diagnosis *diagnosis, const struct finding *finding, text *out) {
    for (const struct hop *hop = finding->path; hop < finding->path + finding->hop_count; hop++) {
        text_add(out, "%s", diagnosis_text(diagnosis, hop->object));
        if (hop->via) text_add(out, " > %s > ", diagnosis_text(diagnosis, hop->via));
    }
}
