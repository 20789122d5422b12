#include "diagnose/checks/open_scopes.h"

#include <string.h>
#include <sys/param.h>

#include "base/hash.h"
#include "diagnose/checks/reserved_growth.h"
#include "diagnose/explain/cpp_names.h"
#include "diagnose/explain/describe.h"
#include "diagnose/advice/known_leaks.h"
#include "record/facts.h"

bool open_scopes_have_capture(const struct timeline *timeline, uint8_t space) {
    vec_each(const struct open_scopes, row, &timeline->open_scopes) {
        if (row->sort == SCOPE_CAPTURE && row->space == space && row->repaired < row->count) return true;
    }
    return false;
}

static struct exception describe_exception(struct diagnosis *diagnosis, const struct timeline *timeline,
                                           struct thrown thrown) {
    if (!thrown.text) return (struct exception){0};
    const char *words = names_get(&timeline->names, thrown.text);
    size_t length = strcspn(words, " ");
    char mangled[LONGEST_EXCEPTION];
    char type[LONGEST_EXCEPTION];
    TEXT_SET(mangled, "%.*s", (int)length, words);
    cpp_name(mangled, type, sizeof(type));
    struct finding where = {0};
    describe_site(diagnosis, timeline, thrown.site, &where);
    struct exception exception = {.type = names_add(&diagnosis->names, type), .thrown_at = finding_user_line(&where)};
    exception.message = names_add(&diagnosis->names, words + length + (words[length] == ' '));
    return exception;
}

/* The loop around the main one is the user's idea of a step, and was passed over only for being too short to judge. */
uint32_t open_scopes_clock(const struct loops *loops) {
    const struct activity *all = loops->of_clock.items;
    uint32_t clock = loops->nearest;
    while (all[clock].outer && all[all[clock].outer].turns >= RISE_FEWEST_POINTS) clock = all[clock].outer;
    return clock;
}

static void measure_growth(struct diagnosis *diagnosis, const struct timeline *timeline, const struct suspects *steps,
                           const struct open_scopes *row, struct finding *out) {
    series points = {0};
    reserved_read(timeline, steps, row->space, row->samples, idle_total, &points);
    struct idle idle = idle_in(timeline, timeline->samples.count, row->space);
    /* The first step after it has its own warm-up. */
    if (points.count > 2) out->rate = MAX(rise_slope(points.items + 1, points.count - 1), 0);
    out->bytes = MAX(idle.waiting, out->rate > 0 ? vec_last(&points)->bytes - points.items[0].bytes : 0);
    if (out->bytes > 0)
        finding_add_remark(
            out, diagnosis_format(diagnosis,
                                  "reserved memory grows and torch.cuda.memory_allocated() does not: by the "
                                  "end, %s has been freed and waits on a stream, and %s is free in private pools",
                                  text_size(idle.waiting).text, text_size(idle.in_pools).text));
    vec_free(&points);
}

static void explain_capture(struct diagnosis *diagnosis, const struct timeline *timeline, struct finding *out) {
    finding_add_remark(
        out,
        diagnosis_format(diagnosis, "PyTorch's allocator was not told that the capture is over. Until it is, it never "
                                    "again uses a block that was given to record_stream(), empty_cache() frees "
                                    "nothing, and deleting a MemPool aborts the process"));
    out->advice = diagnosis_format(
        diagnosis,
        out->scope.skipping.type
            ? "keep whatever made the capture fail out of it, such as .item() or another wait for the device. To "
              "catch the error is not enough"
            : "end every capture that is begun, on error paths too, as `with torch.cuda.graph(...)` does");
    if (out->scope.skipping.type) out->known = known_leaks_find(diagnosis, out, timeline_fact(timeline, FACT_TORCH));
}

static void add_finding(struct diagnosis *diagnosis, const struct timeline *timeline, const struct suspects *steps,
                        const struct open_scopes *row, size_t first_finding) {
    struct finding finding = {
        .kind = KIND_OPEN_SCOPE, .proved = true, .scope = {.count = row->count, .repaired = row->repaired}};
    finding.step = describe_step(diagnosis, timeline, &steps->stretch);
    describe_site(diagnosis, timeline, row->site, &finding);
    finding.space = row->space;
    const char *name = names_get(&timeline->names, row->name);
    finding.scope.name = names_add(&diagnosis->names, name);
    finding.scope.label = names_add(&diagnosis->names, names_get(&timeline->names, row->label));
    finding.scope.first = describe_exception(diagnosis, timeline, row->first);
    finding.scope.skipping = describe_exception(diagnosis, timeline, row->skipping);
    const char *function = diagnosis_text(diagnosis, finding_user_line(&finding).function);
    finding.fingerprint =
        (uint32_t)hash_bytes(hash_bytes(KIND_OPEN_SCOPE, name, strlen(name)), function, strlen(function));
    for (size_t i = first_finding; i < diagnosis->findings.count; i++) {
        if (diagnosis->findings.items[i].fingerprint != finding.fingerprint) continue;
        diagnosis->findings.items[i].scope.count += row->count;
        diagnosis->findings.items[i].scope.repaired += row->repaired;
        return;
    }
    if (row->sort == SCOPE_CAPTURE) {
        if (row->repaired < row->count) measure_growth(diagnosis, timeline, steps, row, &finding);
        explain_capture(diagnosis, timeline, &finding);
    } else {
        finding.advice =
            diagnosis_format(diagnosis, "some path from this begin skips its end. Look at each early return, goto "
                                        "and exception after it, or end the scope in a destructor");
    }
    vec_push(&diagnosis->findings, finding);
}

static void note_pool(struct diagnosis *diagnosis, const struct timeline *timeline, const struct open_scopes *row) {
    struct finding where = {0};
    describe_site(diagnosis, timeline, row->site, &where);
    name_id place = finding_place(diagnosis, &where);
    name_id others = row->count > 1 ? diagnosis_format(diagnosis, "; so were %lu more", row->count - 1) : 0;
    diagnosis_add_note(diagnosis, NOTE_POOL_NOT_RELEASED, false,
                       "the CUDA graph capture %s failed, and its %s on %s was ended but never released%s",
                       diagnosis_text(diagnosis, place), names_get(&timeline->names, row->label),
                       space_name(row->space).text, diagnosis_text(diagnosis, others))
        ->subject = where.site_key;
}

void open_scopes_find(struct diagnosis *diagnosis, const struct timeline *timeline, const struct suspects *steps) {
    size_t first_finding = diagnosis->findings.count;
    vec_each(const struct open_scopes, row, &timeline->open_scopes) {
        if (!row->count) continue;
        if (row->sort == SCOPE_POOL) {
            note_pool(diagnosis, timeline, row);
        } else {
            add_finding(diagnosis, timeline, steps, row, first_finding);
        }
    }
    const char *piling = timeline_fact(timeline, FACT_PILING_SCOPES);
    if (piling[0] && !timeline_fact(timeline, FACT_EXITED)[0])
        diagnosis_add_note(
            diagnosis, NOTE_PILING_SCOPES, true,
            "ever more scopes are open, such as %s, and the process did not exit to show whether they would end",
            piling);
}
