/* The fields of a protobuf message may come in any order, so each string, function and location is written when it is
 * first needed. */
#include "report/export/pprof.h"

#include <limits.h>
#include <string.h>
#include <sys/param.h>

#include "record/facts.h"
#include "trend/suspects.h"

/* The numbers of the fields in profile.proto. */
enum {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE = 2,
    PROFILE_MAPPING = 3,
    PROFILE_LOCATION = 4,
    PROFILE_FUNCTION = 5,
    PROFILE_STRING = 6,
    PROFILE_DEFAULT_SAMPLE_TYPE = 14,
};
enum { VALUE_TYPE = 1, VALUE_UNIT = 2 };
enum { SAMPLE_LOCATION = 1, SAMPLE_VALUE = 2, SAMPLE_LABEL = 3 };
enum { LABEL_KEY = 1, LABEL_STRING = 2, LABEL_NUMBER = 3, LABEL_UNIT = 4 };
enum { MAPPING_ID = 1, MAPPING_HAS_FUNCTIONS = 7, MAPPING_HAS_FILES = 8, MAPPING_HAS_LINES = 9 };
enum { LOCATION_ID = 1, LOCATION_MAPPING = 2, LOCATION_LINE = 4 };
enum { LINE_FUNCTION = 1, LINE_NUMBER = 2 };
enum { FUNCTION_ID = 1, FUNCTION_NAME = 2, FUNCTION_FILE = 4 };

enum { WIRE_NUMBER = 0, WIRE_BYTES = 2, ONLY_MAPPING = 1 };

/* A recursion has a site at each depth, so whole stacks would grow as its square. A process's live sites share these.
 */
enum { MOST_FRAMES = 1 << 24, FEWEST_FRAMES_OF_A_SITE = 64 };

static void add_varint(text *out, uint64_t value) {
    for (; value >= 0x80; value >>= 7) vec_push(out, (char)(value | 0x80));
    vec_push(out, (char)value);
}

static void add_number(text *out, unsigned field, uint64_t value) {
    add_varint(out, field << 3 | WIRE_NUMBER);
    add_varint(out, value);
}

static void add_bytes(text *out, unsigned field, const text *bytes) {
    add_varint(out, field << 3 | WIRE_BYTES);
    add_varint(out, bytes->count);
    text_add_bytes(out, text_get(bytes), bytes->count);
}

/* Frees the message. */
static void add_message(text *out, unsigned field, text *message) {
    add_bytes(out, field, message);
    vec_free(message);
}

/* Protobuf demands UTF-8, and pprof prints control characters as they are. */
static void add_printable(text *out, const char *string) {
    while (*string) {
        size_t length = text_printable_length(string);
        text_add_bytes(out, string, length);
        string += length;
        if (!*string) return;
        text_add(out, "\xef\xbf\xbd");
        string += MAX(text_sequence_length(string), (size_t)1);
    }
}

static uint32_t string_of(struct pprof *profile, const char *string) {
    uint32_t *slot = map_slot(&profile->strings, names_add(&profile->names, string));
    if (!*slot) {
        *slot = (uint32_t)profile->strings.count;
        text printable = {0};
        add_printable(&printable, string);
        add_message(&profile->bytes, PROFILE_STRING, &printable);
    }
    return *slot - 1;
}

static uint32_t function_of(struct pprof *profile, const char *name, const char *file) {
    uint32_t name_string = string_of(profile, name);
    uint32_t file_string = string_of(profile, file);
    uint32_t *id = map_slot(&profile->functions, (uint64_t)name_string << 32 | file_string);
    if (*id) return *id;
    *id = (uint32_t)profile->functions.count;
    text function = {0};
    add_number(&function, FUNCTION_ID, *id);
    add_number(&function, FUNCTION_NAME, name_string);
    add_number(&function, FUNCTION_FILE, file_string);
    add_message(&profile->bytes, PROFILE_FUNCTION, &function);
    return *id;
}

static uint32_t location_of(struct pprof *profile, uint32_t function, uint32_t line_number) {
    uint32_t *id = map_slot(&profile->locations, (uint64_t)function << 32 | line_number);
    if (*id) return *id;
    *id = (uint32_t)profile->locations.count;
    text line = {0};
    add_number(&line, LINE_FUNCTION, function);
    add_number(&line, LINE_NUMBER, line_number);
    text location = {0};
    add_number(&location, LOCATION_ID, *id);
    add_number(&location, LOCATION_MAPPING, ONLY_MAPPING);
    add_message(&location, LOCATION_LINE, &line);
    add_message(&profile->bytes, PROFILE_LOCATION, &location);
    return *id;
}

/* pprof merges functions by name, and many a Python file has a forward or a <module>. */
static uint32_t location_of_place(struct pprof *profile, const struct timeline *timeline, uint32_t id) {
    const struct location *place = &timeline->locations.items[id];
    const char *file = names_get(&timeline->names, place->file);
    const char *function = names_get(&timeline->names, place->function);
    char name[PATH_MAX];
    if (!place->offset) {
        TEXT_SET(name, "%s (%s)", function, text_after_last(file, '/'));
    } else if (function[0]) {
        TEXT_SET(name, "%s", function);
    } else {
        TEXT_SET(name, "%s+0x%lx", text_after_last(file, '/'), place->offset);
    }
    return location_of(profile, function_of(profile, name, file), place->line);
}

static const char *name_stackless(const struct timeline *timeline, uint32_t site) {
    if (timeline->sites.items[site].older) return "(before Stanch started)";
    switch (site) {
    case SITE_IMPORT: return "(imports)";
    case SITE_NO_FRAME: return "(no Python frame)";
    case SITE_ARENAS: return "(Python's small objects)";
    default: return "(unknown)";
    }
}

static void add_stack(struct pprof *profile, const struct timeline *timeline, uint32_t site, text *sample) {
    uint32_t frame = timeline->sites.items[site].frame;
    if (!frame) {
        uint32_t function = function_of(profile, name_stackless(timeline, site), "");
        add_number(sample, SAMPLE_LOCATION, location_of(profile, function, 0));
    }
    for (size_t room = profile->frames_of_a_site; frame && room > 0;
         frame = timeline->frames.items[frame].caller, room--) {
        uint32_t place = timeline->frames.items[frame].location;
        uint32_t *location = &profile->location_of_place.items[place];
        if (!*location) *location = location_of_place(profile, timeline, place);
        add_number(sample, SAMPLE_LOCATION, *location);
    }
}

static void add_string_label(struct pprof *profile, text *sample, const char *key, const char *value) {
    text label = {0};
    add_number(&label, LABEL_KEY, string_of(profile, key));
    add_number(&label, LABEL_STRING, string_of(profile, value));
    add_message(sample, SAMPLE_LABEL, &label);
}

/* pprof takes a filter of digits to be about numbers, and drops a zero that has no unit. */
static void add_number_label(struct pprof *profile, text *sample, const char *key, long value) {
    if (value < 0) return;
    text label = {0};
    add_number(&label, LABEL_KEY, string_of(profile, key));
    add_number(&label, LABEL_NUMBER, (uint64_t)value);
    add_number(&label, LABEL_UNIT, string_of(profile, key));
    add_message(sample, SAMPLE_LABEL, &label);
}

/* The arenas already count the bytes of small objects, so their sites have a value of their own. */
static void add_sample(struct pprof *profile, const struct timeline *timeline, const struct change *change,
                       const text *labels) {
    const struct site *site = &timeline->sites.items[change->site];
    text sample = {0};
    add_stack(profile, timeline, change->site, &sample);
    add_number(&sample, SAMPLE_VALUE, site->pooled || change->blocks < 0 ? 0 : (uint64_t)change->blocks);
    add_number(&sample, SAMPLE_VALUE, site->pooled ? 0 : (uint64_t)change->live);
    add_number(&sample, SAMPLE_VALUE, site->pooled ? (uint64_t)change->live : 0);
    add_string_label(profile, &sample, "device", space_name(site->space).text);
    text_add_bytes(&sample, text_get(labels), labels->count);
    add_message(&profile->bytes, PROFILE_SAMPLE, &sample);
}

static double live_in_all(const struct timeline *timeline, size_t samples) {
    double of_space[SPACE_COUNT];
    double total = 0;
    timeline_live(timeline, samples, of_space);
    for (int space = 0; space < SPACE_COUNT; space++) total += of_space[space];
    return total;
}

/* Returns a count of samples. By the exit, what the locals of main() held is gone, so the last sample competes only in
 * a process that was killed or still runs. Of several loops in a row, the one that ends fullest is taken. */
static size_t choose_moment(const struct timeline *timeline) {
    struct loops loops;
    loops_survey(timeline, STEPS_TO_JUDGE, &loops);
    size_t best = timeline_fact(timeline, FACT_EXITED)[0] ? 0 : timeline->samples.count;
    for (uint32_t clock = 1; clock < timeline->clocks.count && loops.nearest; clock++) {
        const struct activity *loop = &loops.of_clock.items[clock];
        bool is_later = loop->is_users && loop->turns >= STEPS_TO_JUDGE &&
                        loop->first_work >= loops.of_clock.items[loops.nearest].last_work;
        if (clock != loops.nearest && !is_later) continue;
        struct stretch stretch = stretches_whole(&loops, clock);
        size_t end =
            stretch.samples.count > stretch.has_end ? (size_t)vec_last(&stretch.samples)[-stretch.has_end] + 1 : 0;
        if (live_in_all(timeline, end) > live_in_all(timeline, best)) best = end;
        stretches_free_one(&stretch);
    }
    loops_free(&loops);
    return best ? best : timeline->samples.count;
}

void pprof_add_process(struct pprof *profile, const struct process *process, const struct timeline *timeline) {
    size_t samples = choose_moment(timeline);
    if (!samples) return;
    const char *role = timeline_fact(timeline, FACT_ROLE);
    text labels = {0};
    add_string_label(profile, &labels, "host", timeline_fact(timeline, FACT_HOST));
    add_string_label(profile, &labels, "role", role[0] ? role : ROLE_MAIN);
    add_number_label(profile, &labels, "pid", process->pid);
    add_number_label(profile, &labels, "rank", process->rank);
    byte_vec seen = {0};
    VEC(const struct change *) live = {0};
    vec_resize(&seen, timeline->sites.count);
    for (size_t i = timeline->samples.items[samples - 1].changes_end; i-- > 0;) {
        const struct change *change = &timeline->changes.items[i];
        if (!seen.items[change->site] && change->live > 0 && !timeline->sites.items[change->site].resource)
            vec_push(&live, change);
        seen.items[change->site] = 1;
    }
    vec_resize(&profile->location_of_place, timeline->locations.count);
    profile->frames_of_a_site = MAX(MOST_FRAMES / (live.count + 1), (size_t)FEWEST_FRAMES_OF_A_SITE);
    for (size_t i = 0; i < live.count; i++) add_sample(profile, timeline, live.items[i], &labels);
    vec_free(&profile->location_of_place);
    vec_free(&live);
    vec_free(&seen);
    vec_free(&labels);
}

static void add_sample_type(struct pprof *profile, const char *type, const char *unit) {
    text value = {0};
    add_number(&value, VALUE_TYPE, string_of(profile, type));
    add_number(&value, VALUE_UNIT, string_of(profile, unit));
    add_message(&profile->bytes, PROFILE_SAMPLE_TYPE, &value);
}

/* The mapping tells pprof that there is no binary to look for symbols in. */
void pprof_start(struct pprof *profile) {
    *profile = (struct pprof){0};
    string_of(profile, "");
    add_sample_type(profile, "inuse_objects", "count");
    add_sample_type(profile, "inuse_space", "bytes");
    add_sample_type(profile, "small_object_space", "bytes");
    add_number(&profile->bytes, PROFILE_DEFAULT_SAMPLE_TYPE, string_of(profile, "inuse_space"));
    text mapping = {0};
    add_number(&mapping, MAPPING_ID, ONLY_MAPPING);
    add_number(&mapping, MAPPING_HAS_FUNCTIONS, true);
    add_number(&mapping, MAPPING_HAS_FILES, true);
    add_number(&mapping, MAPPING_HAS_LINES, true);
    add_message(&profile->bytes, PROFILE_MAPPING, &mapping);
}

void pprof_free(struct pprof *profile) {
    vec_free(&profile->bytes);
    names_free(&profile->names);
    map_free(&profile->strings);
    map_free(&profile->functions);
    map_free(&profile->locations);
}
