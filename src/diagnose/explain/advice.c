#include "diagnose/explain/advice.h"

#include <string.h>

#include "diagnose/explain/advice_rules.h"

static bool name_matches(const struct diagnosis *diagnosis, name_id name, const char *pattern) {
    if (!pattern) return true;
    return pattern[0] == '=' ? text_equal(diagnosis_text(diagnosis, name), pattern + 1)
                             : text_matches(diagnosis_text(diagnosis, name), pattern);
}

/* In a cycle only the way round counts. */
static struct hop *find_hop(const struct diagnosis *diagnosis, struct finding *finding,
                            const struct hop_pattern *pattern) {
    static const struct hop nothing;
    for (size_t i = 0; i < (finding->round_length ? finding->round_length : finding->hop_count); i++) {
        struct hop *hop = &finding->path[i];
        const struct hop *next = i + 1 < finding->hop_count ? hop + 1 : &nothing;
        if ((hop->traits & pattern->traits) != pattern->traits ||
            (next->traits & pattern->next_traits) != pattern->next_traits)
            continue;
        if (!name_matches(diagnosis, hop->name, pattern->name) || !name_matches(diagnosis, hop->via, pattern->via))
            continue;
        if (name_matches(diagnosis, next->name, pattern->next_name)) return hop;
    }
    return NULL;
}

static const char *fill_blank(const struct diagnosis *diagnosis, const struct finding *finding,
                              const struct hop *subject, const char *blank) {
    if (text_starts_with(blank, "{object}")) return diagnosis_text(diagnosis, subject->name);
    if (text_starts_with(blank, "{via}")) return diagnosis_text(diagnosis, subject->via);
    if (text_starts_with(blank, "{next}")) return diagnosis_text(diagnosis, subject[1].name);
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
 * if their line made the node or function at its end. */
static bool is_closed_by_user(const struct hop *closing) {
    if (closing->traits & VIA_ATTRIBUTE) return closing->traits & VIA_USER_NAME;
    if (closing->traits & IS_FUNCTION) return closing->traits & IS_USERS;
    const struct hop *next = closing + 1;
    return (next->traits & (IS_AUTOGRAD | IS_NATIVE | IS_FUNCTION)) || !closing->made_at.file ? next->made_at.user
                                                                                              : closing->made_at.user;
}

void advice_give(struct diagnosis *diagnosis, struct finding *finding) {
    for (const struct advice_rule *rule = advice_rules;; rule++) {
        struct hop *subject = rule->kinds & 1U << finding->kind ? find_hop(diagnosis, finding, &rule->subject) : NULL;
        if (!subject || !find_hop(diagnosis, finding, &rule->also)) continue;
        finding->advice = fill_in(diagnosis, finding, subject, rule->advice);
        if (finding->round_length) {
            subject->traits |= CLOSES_CYCLE;
            finding->closed_by_user = is_closed_by_user(subject);
        }
        return;
    }
}
