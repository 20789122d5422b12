#include "report/process_names.h"

#include "diagnose/job/coverage.h"
#include "record/facts.h"

enum { MOST_LISTED = 4 };

static bool spans_hosts(const struct diagnosis *diagnosis) {
    vec_each(const struct process, process, &diagnosis->processes) {
        if (process->host != diagnosis->processes.items[0].host) return true;
    }
    return false;
}

static size_t count_with_role(const struct diagnosis *diagnosis, name_id role) {
    size_t count = 0;
    vec_each(const struct process, process, &diagnosis->processes) count += process->role == role;
    return count;
}

static void add_ids(const struct diagnosis *diagnosis, const id_vec *processes, text *out) {
    if (processes->count > MOST_LISTED) return;
    for (size_t i = 0; i < processes->count; i++) {
        const struct process *process = &diagnosis->processes.items[processes->items[i]];
        text_add(out, "%s%ld", i ? ", " : " (pid ", process->pid);
        if (spans_hosts(diagnosis)) text_add(out, " on %s", diagnosis_text(diagnosis, process->host));
    }
    text_add(out, ")");
}

static void add_ranks(const struct diagnosis *diagnosis, const id_vec *processes, text *out) {
    text list = {0};
    size_t count = coverage_spell_ranks(diagnosis, processes, &list);
    const char *space = out->count ? " " : "";
    if (count > 1 && count == diagnosis->ranks) {
        text_add(out, count == 2 ? "%son both ranks" : "%son all %zu ranks", space, count);
    } else if (count) {
        text_add(out, "%son rank%s %s", space, count == 1 ? "" : "s", text_get(&list));
        if (count < diagnosis->ranks) text_add(out, " only, %zu of %zu", count, diagnosis->ranks);
    }
    vec_free(&list);
}

void process_names_spell(const struct diagnosis *diagnosis, const id_vec *processes, text *out) {
    if (!processes->count) return;
    const struct process *first = &diagnosis->processes.items[processes->items[0]];
    bool alike = true;
    vec_each(const uint32_t, index, processes) alike &= diagnosis->processes.items[*index].role == first->role;
    const char *role = alike ? diagnosis_text(diagnosis, first->role) : "";
    bool main = text_equal(role, ROLE_MAIN);
    if (main && first->rank < 0 && count_with_role(diagnosis, first->role) == 1) return;
    if (!main || first->rank < 0) {
        const char *noun = text_ends_with(role, "worker") || text_ends_with(role, "process") ? ""
                           : role[0]                                                         ? " process"
                                                                                             : "process";
        const char *plural = processes->count == 1 ? "" : text_ends_with(role, "worker") ? "s" : "es";
        text_add(out, "in %zu %s%s%s", processes->count, role, noun, plural);
    }
    add_ranks(diagnosis, processes, out);
    if (!main || processes->count < count_with_role(diagnosis, first->role) || first->rank < 0)
        add_ids(diagnosis, processes, out);
}

void process_names_spell_note(const struct diagnosis *diagnosis, const struct note *note, text *out) {
    process_names_spell(diagnosis, &note->processes, out);
    text_add(out, "%s%s", out->count ? ": " : "", diagnosis_text(diagnosis, note->message));
}
