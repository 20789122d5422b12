#include "diagnose/advice/advice.h"

#include <string.h>

#include "diagnose/advice/advice_rules.h"

static bool name_matches(const struct diagnosis *diagnosis, name_id name, const char *pattern) {
    if (!pattern) return true;
    return pattern[0] == '=' ? text_equal(diagnosis_text(diagnosis, name), pattern + 1)
                             : text_matches(diagnosis_text(diagnosis, name), pattern);
}

/* The part of a path that advice is about. */
struct scope {
    struct hop *first;
    struct hop *end;
    struct hop *last; /* of the whole path */
};

/* In a cycle only the way round counts. What grows is to blame from its last name on, and not whatever leads there. */
static struct scope scope_of(enum kind kind, struct hop *hops, size_t count, size_t round_length) {
    struct scope scope = {hops, hops + (round_length ? round_length : count), hops + count - 1};
    for (struct hop *hop = hops; kind == KIND_GROWTH && hop < scope.end && !(hop->traits & GROWS); hop++) {
        if (hop->traits & VIA_NAME) scope.first = hop;
    }
    return scope;
}

static struct hop *find_hop(const struct diagnosis *diagnosis, struct scope scope, const struct hop_pattern *pattern) {
    static const struct hop nothing;
    for (struct hop *hop = scope.first; hop < scope.end; hop++) {
        const struct hop *next = hop < scope.last ? hop + 1 : &nothing;
        if ((hop->traits & pattern->traits) != pattern->traits ||
            (next->traits & pattern->next_traits) != pattern->next_traits)
            continue;
        if (!name_matches(diagnosis, hop->name, pattern->name) || !name_matches(diagnosis, hop->via, pattern->via))
            continue;
        if (pattern->is_named && !(hop->traits & VIA_NAME)) continue;
        if (name_matches(diagnosis, next->name, pattern->next_name)) return hop;
    }
    return NULL;
}

struct match {
    const struct advice_rule *rule;
    struct hop *subject;
    struct hop *also;
};

static struct match find_rule(const struct diagnosis *diagnosis, enum kind kind, struct scope scope) {
    for (const struct advice_rule *rule = advice_rules;; rule++) {
        struct hop *subject = rule->kinds & 1U << kind ? find_hop(diagnosis, scope, &rule->subject) : NULL;
        struct hop *also = subject ? find_hop(diagnosis, scope, &rule->also) : NULL;
        if (also) return (struct match){rule, subject, also};
    }
}

void advice_mark_telling(const struct diagnosis *diagnosis, enum kind kind, struct hop *hops, size_t count,
                         size_t round_length) {
    if (kind == KIND_COUNT) return;
    struct scope scope = scope_of(kind, hops, count, round_length);
    struct match match = find_rule(diagnosis, kind, scope);
    scope.first->traits |= IS_TELLING;
    match.subject->traits |= IS_TELLING;
    match.also->traits |= IS_TELLING;
}

static const struct hop *python_owner_of(const struct finding *finding, const struct hop *hop) {
    while (hop > finding->path && (hop_is_fold(hop) || (hop->traits & IS_NATIVE))) hop--;
    return hop;
}

static const char *fill_blank(const struct diagnosis *diagnosis, const struct finding *finding,
                              const struct hop *subject, const char *blank) {
    if (text_starts_with(blank, "{object}")) return diagnosis_text(diagnosis, subject->name);
    if (text_starts_with(blank, "{via}")) return diagnosis_text(diagnosis, subject->via);
    if (text_starts_with(blank, "{next}")) return diagnosis_text(diagnosis, subject[1].name);
    if (text_starts_with(blank, "{owner}")) return diagnosis_text(diagnosis, python_owner_of(finding, subject)->name);
    const struct hop *holder = finding_holder(finding);
    return diagnosis_text(diagnosis, holder ? holder->via : finding->path[0].name);
}

static name_id fill_in(struct diagnosis *diagnosis, const struct finding *finding, const struct hop *subject,
                       const char *wording) {
    text advice = {0};
    for (const char *blank; (blank = strchr(wording, '{')); wording = strchr(blank, '}') + 1) {
        text_add(&advice, "%.*s%s", (int)(blank - wording), wording, fill_blank(diagnosis, finding, subject, blank));
    }
    text_add(&advice, "%s", wording);
    name_id name = names_add(&diagnosis->names, text_get(&advice));
    vec_free(&advice);
    return name;
}

/* An attribute is the user's if their code names it, a closure if they wrote the function, and a link that PyTorch made
 * if their line made the node or function at its end. Containers have no line, and go by that of what they hold. */
static bool is_closed_by_user(const struct finding *finding, const struct hop *closing) {
    if (closing->traits & VIA_ATTRIBUTE) return closing->traits & VIA_USER_NAME;
    if (closing->traits & IS_FUNCTION) return closing->traits & IS_USERS;
    const struct hop *next = closing + 1;
    if (!closing->made_at.file && !next->made_at.file) return finding->allocated_at[0].user;
    return (next->traits & (IS_AUTOGRAD | IS_NATIVE | IS_FUNCTION)) || !closing->made_at.file ? next->made_at.user
                                                                                              : closing->made_at.user;
}

/* To compile is the only work of these. The rest of Dynamo also runs what has been compiled. */
static bool is_made_by_compiler(const struct diagnosis *diagnosis, const struct finding *finding) {
    static const char *const files[] = {"/torch/_dynamo/convert_frame.py", "/torch/_dynamo/symbolic_convert.py",
                                        "/torch/_dynamo/output_graph.py", "/torch/_inductor/compile_fx.py"};
    for (size_t line = 0; line < finding->line_count; line++) {
        for (size_t i = 0; i < COUNT_OF(files); i++) {
            if (text_ends_with(diagnosis_text(diagnosis, finding->allocated_at[line].file), files[i])) return true;
        }
    }
    return false;
}

void advice_give(struct diagnosis *diagnosis, struct finding *finding) {
    struct match match = find_rule(diagnosis, finding->kind,
                                   scope_of(finding->kind, finding->path, finding->hop_count, finding->round_length));
    finding->recompiles = is_made_by_compiler(diagnosis, finding);
    finding->advice =
        fill_in(diagnosis, finding, match.subject, finding->recompiles ? advice_for_recompiling : match.rule->advice);
    if (!finding->round_length) return;
    match.subject->traits |= CLOSES_CYCLE;
    finding->closed_by_user = !finding->recompiles && is_closed_by_user(finding, match.subject);
    if (finding->kind == KIND_COLLECTABLE_CYCLE && !finding->closed_by_user && !finding->recompiles)
        finding->advice = diagnosis_format(diagnosis, "%s. Until the library does, call gc.collect() now and then",
                                           diagnosis_text(diagnosis, finding->advice));
}
