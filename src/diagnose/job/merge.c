#include "diagnose/job/merge.h"

#include "base/hash.h"

static int urgency_of(const struct finding *finding) {
    return finding->kind == KIND_FORK_HAZARD ? 0 : finding->kind == KIND_COLLECTABLE_CYCLE ? 1 : 2;
}

static bool comes_first(const void *left_pointer, const void *right_pointer) {
    const struct finding *left = left_pointer;
    const struct finding *right = right_pointer;
    if (urgency_of(left) != urgency_of(right)) return urgency_of(left) > urgency_of(right);
    if (left->kind == KIND_FORK_HAZARD && left->proved != right->proved) return left->proved;
    return left->bytes > right->bytes;
}

static bool is_lower(const void *left, const void *right) { return *(const uint32_t *)left < *(const uint32_t *)right; }

static void move_processes(id_vec *to, id_vec *from) {
    vec_each(const uint32_t, index, from) vec_push(to, *index);
    vec_free(from);
}

static void drop_repeats(id_vec *processes) {
    vec_sort(processes, is_lower);
    size_t kept = 0;
    vec_each(const uint32_t, index, processes) {
        if (!kept || processes->items[kept - 1] != *index) processes->items[kept++] = *index;
    }
    processes->count = kept;
}

/* However urgent its kind, a guess goes behind each larger leak that is certain. */
static void put_proof_first(struct diagnosis *diagnosis) {
    struct finding *list = diagnosis->findings.items;
    for (size_t guess = diagnosis->findings.count; guess-- > 0;) {
        if (list[guess].proved) continue;
        size_t place = guess;
        for (size_t i = guess + 1; i < diagnosis->findings.count; i++) {
            if (list[i].proved && list[i].kind != KIND_FORK_HAZARD && list[i].bytes > list[guess].bytes) place = i;
        }
        struct finding moved = list[guess];
        for (size_t i = guess; i < place; i++) list[i] = list[i + 1];
        list[place] = moved;
    }
}

static void merge_findings(struct diagnosis *diagnosis) {
    vec_sort(&diagnosis->findings, comes_first);
    struct map by_fingerprint = {0};
    size_t kept = 0;
    vec_each(struct finding, finding, &diagnosis->findings) {
        uint32_t *index = map_slot(&by_fingerprint, finding->fingerprint);
        if (*index) {
            move_processes(&diagnosis->findings.items[*index - 1].processes, &finding->processes);
        } else {
            diagnosis->findings.items[kept++] = *finding;
            *index = (uint32_t)kept;
        }
    }
    diagnosis->findings.count = kept;
    map_free(&by_fingerprint);
    put_proof_first(diagnosis);
}

/* Growth with no snapshot of its own is explained by another process's finding for the same lines. */
static struct finding *explanation_of(const struct diagnosis *diagnosis, const struct note *note) {
    vec_each(struct finding, finding, &diagnosis->findings) {
        bool elsewhere = note->processes.count && finding->processes.items[0] != note->processes.items[0];
        if (note->code == NOTE_UNEXPLAINED_GROWTH && finding->site_key == note->subject && elsewhere) return finding;
    }
    return NULL;
}

static void merge_notes(struct diagnosis *diagnosis) {
    struct map by_subject = {0};
    size_t kept = 0;
    vec_each(struct note, note, &diagnosis->notes) {
        struct finding *finding = explanation_of(diagnosis, note);
        uint32_t *index = map_slot(&by_subject, hash_pair(note->code, note->subject));
        if (finding) {
            move_processes(&finding->processes, &note->processes);
        } else if (*index) {
            struct note *first = &diagnosis->notes.items[*index - 1];
            move_processes(&first->processes, &note->processes);
            first->inconclusive |= note->inconclusive;
            if (note->weight <= first->weight) continue;
            first->message = note->message;
            first->weight = note->weight;
            first->growth = note->growth;
        } else {
            diagnosis->notes.items[kept++] = *note;
            *index = (uint32_t)kept;
        }
    }
    diagnosis->notes.count = kept;
    map_free(&by_subject);
}

void merge_all(struct diagnosis *diagnosis, const struct suppressions *suppressions) {
    merge_findings(diagnosis);
    merge_notes(diagnosis);
    vec_each(struct note, note, &diagnosis->notes) drop_repeats(&note->processes);
    size_t kept = 0;
    vec_each(struct finding, finding, &diagnosis->findings) {
        drop_repeats(&finding->processes);
        if (suppressions_cover(suppressions, diagnosis, finding)) {
            diagnosis->suppressed++;
            vec_free(&finding->processes);
        } else {
            diagnosis->findings.items[kept++] = *finding;
        }
    }
    diagnosis->findings.count = kept;
}
