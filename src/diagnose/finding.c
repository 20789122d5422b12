#include "diagnose/finding.h"

#include <stdarg.h>
#include <stdio.h>

const char *kind_name(enum kind kind) {
    static const char *const names[KIND_COUNT] = {
        "growth", "graph-chain", "unbreakable-cycle", "collectable-cycle", "lost-reference", "native-leak"};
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

name_id diagnosis_format(struct diagnosis *diagnosis, const char *format, ...) {
    char message[8 * KIB];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    return names_add(&diagnosis->names, message);
}

void diagnosis_add_note(struct diagnosis *diagnosis, const char *code, bool inconclusive, name_id message) {
    vec_each(const struct note, note, &diagnosis->notes) {
        if (note->message == message) return;
    }
    vec_push(&diagnosis->notes, (struct note){code, message, inconclusive});
}

void diagnosis_free(struct diagnosis *diagnosis) {
    vec_each(struct finding, finding, &diagnosis->findings) vec_free(&finding->processes);
    vec_free(&diagnosis->findings);
    vec_free(&diagnosis->notes);
    names_free(&diagnosis->names);
}

void finding_add_remark(struct finding *finding, name_id remark) {
    if (finding->remark_count < MOST_REMARKS) finding->remarks[finding->remark_count++] = remark;
}

struct source_line finding_user_line(const struct finding *finding) {
    for (size_t i = 0; i < finding->line_count; i++) {
        if (finding->allocated_at[i].user) return finding->allocated_at[i];
    }
    return finding->allocated_at[0];
}

const struct hop *finding_holder(const struct finding *finding) {
    const struct hop *holder = NULL;
    for (const struct hop *hop = finding->path; hop < finding->path + finding->hop_count && !(hop->traits & GROWS);
         hop++) {
        if (hop->traits & VIA_NAME) holder = hop;
    }
    return holder;
}

void finding_spell_path(const struct diagnosis *diagnosis, const struct finding *finding, text *out) {
    for (const struct hop *hop = finding->path; hop < finding->path + finding->hop_count; hop++) {
        text_add(out, "%s", diagnosis_text(diagnosis, hop->object));
        if (hop->via) text_add(out, " > %s > ", diagnosis_text(diagnosis, hop->via));
    }
}
