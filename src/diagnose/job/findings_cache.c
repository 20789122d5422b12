#include "diagnose/job/findings_cache.h"

#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/hash.h"
#include "diagnose/advice/known_leaks.h"
#include "diagnose/peak.h"
#include "record/entries.h"

/* Raise it with any change to the fields below. */
enum { LAYOUT = 8 };

/* The same functions write and read, so the two cannot drift apart. */
struct stream {
    struct diagnosis *diagnosis;
    struct process *process;
    uint64_t key;
    struct extent from;
    byte_vec *out; /* NULL when reading */
    const uint8_t *at;
    const uint8_t *end;
    bool whole;
};

static void pass_bytes(struct stream *stream, void *bytes, size_t size) {
    if (stream->out) {
        vec_resize(stream->out, stream->out->count + size);
        memcpy(stream->out->items + stream->out->count - size, bytes, size);
    } else if ((stream->whole &= size <= (size_t)(stream->end - stream->at))) {
        memcpy(bytes, stream->at, size);
        stream->at += size;
    }
}

#define PASS(stream, field) pass_bytes(stream, &(field), sizeof(field))

/* When reading, returns a number that is at most `most`, whatever the file says. */
static size_t pass_count(struct stream *stream, size_t count, size_t most) {
    uint32_t number = (uint32_t)count;
    PASS(stream, number);
    stream->whole &= number <= most;
    return stream->out ? count : stream->whole ? number : 0;
}

/* No size, rate or time comes near this, and the reports can add and divide what stays below it. */
#define LARGEST_AMOUNT 0x1p90
#define SMALLEST_AMOUNT 0x1p-90

static void pass_amounts(struct stream *stream, double *amounts, size_t count) {
    for (double *amount = amounts; amount < amounts + count; amount++) {
        double stored = *amount > -SMALLEST_AMOUNT && *amount < SMALLEST_AMOUNT ? 0 : *amount;
        PASS(stream, stored);
        double size = stored < 0 ? -stored : stored;
        stream->whole &= size == 0 || (size >= SMALLEST_AMOUNT && size < LARGEST_AMOUNT);
        if (!stream->out && stream->whole) *amount = stored;
    }
}

static void pass_amount(struct stream *stream, double *amount) { pass_amounts(stream, amount, 1); }

static void pass_flag(struct stream *stream, bool *flag) { *flag = pass_count(stream, *flag, 1); }

static void pass_name(struct stream *stream, name_id *name) {
    const char *letters = diagnosis_text(stream->diagnosis, *name);
    size_t length = pass_count(stream, strlen(letters), MIB);
    if (stream->out) {
        pass_bytes(stream, (char *)letters, length);
    } else if ((stream->whole &= length <= (size_t)(stream->end - stream->at))) {
        *name = names_add_bytes(&stream->diagnosis->names, (const char *)stream->at, length);
        stream->at += length;
    }
}

static void pass_names(struct stream *stream, name_id *names, size_t *count, size_t most) {
    *count = pass_count(stream, *count, most);
    for (size_t i = 0; i < *count; i++) pass_name(stream, &names[i]);
}

static void pass_line(struct stream *stream, struct source_line *line) {
    pass_name(stream, &line->file);
    pass_name(stream, &line->function);
    PASS(stream, line->line), PASS(stream, line->stamp);
    pass_flag(stream, &line->user);
}

static void pass_step(struct stream *stream, struct step *step) {
    PASS(stream, step->source), PASS(stream, step->dispatch);
    PASS(stream, step->count);
    pass_line(stream, &step->loop);
    pass_flag(stream, &step->native);
}

static void pass_exception(struct stream *stream, struct exception *exception) {
    pass_name(stream, &exception->type);
    pass_name(stream, &exception->message);
    pass_line(stream, &exception->thrown_at);
}

static void pass_scope(struct stream *stream, struct open_scope *scope) {
    pass_name(stream, &scope->name);
    pass_name(stream, &scope->label);
    PASS(stream, scope->count), PASS(stream, scope->repaired);
    pass_exception(stream, &scope->first);
    pass_exception(stream, &scope->skipping);
}

static void pass_stack(struct stream *stream, struct source_line *lines, size_t *count) {
    *count = pass_count(stream, *count, MOST_LINES);
    for (size_t i = 0; i < *count; i++) pass_line(stream, &lines[i]);
}

static void pass_holder(struct stream *stream, struct finding *finding) {
    pass_flag(stream, &finding->proved);
    PASS(stream, finding->instances);
    pass_name(stream, &finding->advice);
    pass_stack(stream, finding->stored_at, &finding->stored_count);
    finding->hop_count = pass_count(stream, finding->hop_count, MOST_HOPS);
    finding->round_length = pass_count(stream, finding->round_length, finding->hop_count);
    for (struct hop *hop = finding->path; hop < finding->path + finding->hop_count; hop++) {
        pass_name(stream, &hop->object);
        pass_name(stream, &hop->name);
        pass_name(stream, &hop->via);
        PASS(stream, hop->traits);
        pass_line(stream, &hop->made_at);
    }
}

static void pass_other_holders(struct stream *stream, struct finding *finding) {
    size_t count = 0;
    for (const struct finding *other = finding; (other = finding_next_holder(stream->diagnosis, other));) count++;
    const struct finding *stored = finding;
    for (count = pass_count(stream, count, MOST_OTHER_HOLDERS); count > 0; count--) {
        struct finding other = {0};
        if (stream->out && stored) stored = finding_next_holder(stream->diagnosis, stored);
        if (stream->out && stored) other = *stored;
        pass_holder(stream, &other);
        if (!stream->out) finding_add_holder(stream->diagnosis, finding, &other);
    }
}

static void pass_finding(struct stream *stream, struct finding *finding) {
    finding->kind = (enum kind)pass_count(stream, finding->kind, KIND_COUNT - 1);
    PASS(stream, finding->counted_at);
    pass_flag(stream, &finding->closed_by_user);
    PASS(stream, finding->fingerprint), PASS(stream, finding->site_key);
    pass_amount(stream, &finding->rate), pass_amount(stream, &finding->bytes);
    pass_amounts(stream, finding->pile_rates, RESOURCE_COUNT);
    PASS(stream, finding->buffers), PASS(stream, finding->children);
    PASS(stream, finding->references), PASS(stream, finding->references_found);
    finding->space = (uint8_t)pass_count(stream, finding->space, SPACE_COUNT - 1);
    pass_name(stream, &finding->child_error);
    pass_name(stream, &finding->containment);
    pass_flag(stream, &finding->contained);
    pass_amount(stream, &finding->given_back);
    pass_scope(stream, &finding->scope);
    pass_step(stream, &finding->step);
    pass_stack(stream, finding->allocated_at, &finding->line_count);
    pass_holder(stream, finding);
    pass_other_holders(stream, finding);
    pass_names(stream, finding->native_stack, &finding->native_line_count, MOST_NATIVE_LINES);
    pass_names(stream, finding->remarks, &finding->remark_count, MOST_REMARKS);
    finding->known = known_leaks_numbered(pass_count(stream, known_leaks_number(finding->known), UINT32_MAX));
}

static void pass_note(struct stream *stream, struct note *note) {
    note->code = (enum note_code)pass_count(stream, note->code, NOTE_COUNT - 1);
    pass_name(stream, &note->message);
    pass_flag(stream, &note->inconclusive);
    PASS(stream, note->subject), pass_amount(stream, &note->weight);
    if (pass_count(stream, note_has_memory(note), 1)) pass_finding(stream, &note->growth);
}

static void pass_breakdown(struct stream *stream, struct breakdown *breakdown) {
    pass_amount(stream, &breakdown->failed_bytes), pass_amounts(stream, breakdown->shares, SHARE_COUNT);
    breakdown->space = (uint8_t)pass_count(stream, breakdown->space, SPACE_COUNT - 1);
    pass_flag(stream, &breakdown->idle.known);
    pass_amount(stream, &breakdown->idle.cached), pass_amount(stream, &breakdown->idle.waiting),
        pass_amount(stream, &breakdown->idle.in_pools);
    pass_line(stream, &breakdown->failed_at);
    breakdown->holder_count = pass_count(stream, breakdown->holder_count, MOST_HOLDERS);
    for (size_t i = 0; i < breakdown->holder_count; i++) {
        pass_name(stream, &breakdown->holders[i].path);
        pass_amount(stream, &breakdown->holders[i].bytes);
    }
}

enum { MOST_ITEMS = 4096 };

static void pass_chart(struct stream *stream, struct chart *chart) {
    chart->space = (uint8_t)pass_count(stream, chart->space, SPACE_COUNT - 1);
    pass_step(stream, &chart->step);
    pass_flag(stream, &chart->leaks), pass_flag(stream, &chart->awaits_collector);
    pass_amount(stream, &chart->rate), pass_amount(stream, &chart->seconds),
        pass_amounts(stream, chart->room, LIMIT_COUNT);
    pass_amounts(stream, chart->pile_rates, LIMIT_COUNT);
    size_t count = pass_count(stream, chart->points.count, MOST_ITEMS);
    stream->whole &= count >= 2;
    vec_resize(&chart->points, count);
    vec_each(struct chart_point, point, &chart->points) {
        pass_amount(stream, &point->step), pass_amount(stream, &point->live), pass_amount(stream, &point->reserved);
        pass_amount(stream, &point->leaking), pass_amount(stream, &point->stuck), pass_amount(stream, &point->peak);
        pass_flag(stream, &point->collected);
        /* Steps are counts, and a chart spans some. */
        stream->whole &= point->step >= 0 && point->step <= 0x1p53 && point->step == (double)(uint64_t)point->step;
    }
    stream->whole = stream->whole && vec_last(&chart->points)->step > chart->points.items[0].step;
}

static void pass_chain(struct stream *stream, struct call_chain *chain) {
    pass_stack(stream, chain->lines, &chain->count);
}

static void pass_saving(struct stream *stream, struct saving *saving) {
    saving->kind = (enum saving_kind)pass_count(stream, saving->kind, SAVING_KINDS - 1);
    pass_finding(stream, &saving->held);
    pass_amount(stream, &saving->peak_bytes);
    pass_chain(stream, &saving->last_used_at);
    pass_line(stream, &saving->edit_at);
    PASS(stream, saving->statement_line), pass_flag(stream, &saving->is_after_loop);
    PASS(stream, saving->read_again_line), PASS(stream, saving->deleted_again_line);
}

#define PASS_COUNT(stream, vec, most) \
    do { \
        size_t count = pass_count(stream, (vec)->count, most); \
        if (count) vec_resize(vec, count); \
    } while (0)

static void pass_peak(struct stream *stream, struct peak *peak) {
    peak->space = (uint8_t)pass_count(stream, peak->space, SPACE_COUNT - 1);
    pass_amount(stream, &peak->bytes), pass_amount(stream, &peak->room);
    stream->whole &= peak->bytes > 0;
    PASS(stream, peak->step), pass_flag(stream, &peak->is_in_step);
    pass_chain(stream, &peak->at);
    PASS_COUNT(stream, &peak->lines, MOST_PEAK_LINES);
    vec_each(struct peak_line, line, &peak->lines)
        pass_amount(stream, &line->bytes), pass_chain(stream, &line->allocated_at),
            pass_name(stream, &line->description);
    pass_flag(stream, &peak->has_breakdown);
    if (peak->has_breakdown) pass_breakdown(stream, &peak->breakdown), pass_amount(stream, &peak->mapped);
    PASS_COUNT(stream, &peak->savings, MOST_SAVINGS);
    vec_each(struct saving, saving, &peak->savings) pass_saving(stream, saving);
    pass_name(stream, &peak->remark);
    PASS_COUNT(stream, &peak->profile, MOST_PROFILE_POINTS);
    vec_each(struct profile_point, point, &peak->profile)
        pass_amounts(stream, point->shares, SHARE_COUNT), pass_amount(stream, &point->needless),
            PASS(stream, point->line);
    pass_line(stream, &peak->loop);
}

#define PASS_LIST(stream, list, pass_item) \
    for (size_t i = (stream)->from.list, \
                end = i + pass_count(stream, (stream)->diagnosis->list.count - i, MOST_ITEMS); \
         i < end && (stream)->whole; i++) { \
        if (!(stream)->out) vec_push(&(stream)->diagnosis->list, (__typeof__(*(stream)->diagnosis->list.items)){0}); \
        pass_item(stream, &(stream)->diagnosis->list.items[i]); \
    }

static void pass_all(struct stream *stream) {
    uint64_t key = stream->key;
    PASS(stream, key);
    stream->whole &= key == stream->key;
    pass_step(stream, &stream->process->step);
    pass_flag(stream, &stream->process->judged);
    pass_amount(stream, &stream->process->rate), pass_amount(stream, &stream->process->rate_per_second);
    PASS_LIST(stream, findings, pass_finding)
    PASS_LIST(stream, notes, pass_note)
    PASS_LIST(stream, breakdowns, pass_breakdown)
    PASS_LIST(stream, charts, pass_chart)
    PASS_LIST(stream, peaks, pass_peak)
}

static uint64_t key_for(uint64_t inputs) {
    return hash_bytes(hash_pair(inputs, LAYOUT), STANCH_VERSION, sizeof(STANCH_VERSION));
}

struct extent findings_cache_extent(const struct diagnosis *diagnosis) {
    return (struct extent){diagnosis->findings.count, diagnosis->notes.count, diagnosis->breakdowns.count,
                           diagnosis->charts.count, diagnosis->peaks.count};
}

void findings_cache_write(const char *path, uint64_t inputs, struct diagnosis *diagnosis, struct extent from,
                          struct process *process) {
    byte_vec bytes = {0};
    entries_add_header(&bytes, RECORD_FINDINGS);
    size_t start = entries_begin(&bytes, 1);
    struct stream stream = {diagnosis, process, key_for(inputs), from, .out = &bytes, .whole = true};
    pass_all(&stream);
    entries_end(&bytes, start);
    unlink(path);
    if (stream.whole) file_append(path, bytes.items, bytes.count);
    vec_free(&bytes);
}

static bool read_entry(void *context, const struct entry *entry) {
    struct stream *stream = context;
    if (stream->at) return false;
    stream->at = entry->payload;
    stream->end = entry->payload + entry->length;
    stream->whole = true;
    pass_all(stream);
    return stream->whole;
}

bool findings_cache_read(const char *path, uint64_t inputs, struct diagnosis *diagnosis, struct process *process) {
    struct process recalled = *process;
    struct stream stream = {diagnosis, &recalled, key_for(inputs), findings_cache_extent(diagnosis), .whole = false};
    if (entries_read(path, RECORD_FINDINGS, read_entry, &stream) == RECORD_OK && stream.whole) {
        *process = recalled;
        return true;
    }
    diagnosis->findings.count = stream.from.findings;
    diagnosis->notes.count = stream.from.notes;
    diagnosis->breakdowns.count = stream.from.breakdowns;
    while (diagnosis->charts.count > stream.from.charts) {
        vec_free(&vec_last(&diagnosis->charts)->points);
        diagnosis->charts.count--;
    }
    while (diagnosis->peaks.count > stream.from.peaks) peak_free(&vec_pop(&diagnosis->peaks));
    return false;
}
