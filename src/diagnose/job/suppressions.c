#include "diagnose/job/suppressions.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct span {
    const char *start;
    const char *end;
};

static struct span trimmed(const char *start, const char *end) {
    while (start < end && isspace((unsigned char)*start)) start++;
    while (start < end && isspace((unsigned char)end[-1])) end--;
    return (struct span){start, end};
}

static bool parse_line(struct span line, struct suppressions *out, char *problem, size_t problem_size) {
    if (line.start == line.end || *line.start == '#') return true;
    const char *colon = memchr(line.start, ':', (size_t)(line.end - line.start));
    struct span pattern = trimmed(colon ? colon + 1 : line.end, line.end);
    if (pattern.start == pattern.end) {
        text_append(problem, problem_size, "expected KIND: PATTERN, such as \"growth: replay_buffer\"");
        return false;
    }
    struct span word = trimmed(line.start, colon);
    char name[48];
    TEXT_SET(name, "%.*s", (int)MIN(word.end - word.start, 40), word.start);
    enum kind kind = kind_named(name);
    if (kind == KIND_COUNT && !text_equal(name, "*")) {
        text_append(problem, problem_size,
                    "\"%s\" is no kind of finding; `stanch explain` lists them, and * stands for any", name);
        return false;
    }
    vec_push(&out->list, (struct suppression){
                             kind, names_add_bytes(&out->names, pattern.start, (size_t)(pattern.end - pattern.start))});
    return true;
}

bool suppressions_parse(const char *source, size_t length, struct suppressions *out, char *problem,
                        size_t problem_size) {
    const char *end = source + length;
    if (memchr(source, '\0', length)) {
        text_format(problem, problem_size, "it is not UTF-8 text");
        return false;
    }
    if (length >= 3 && memcmp(source, BYTE_ORDER_MARK, 3) == 0) source += 3;
    for (int number = 1; source < end; number++) {
        const char *line_end = source;
        while (line_end < end && *line_end != '\n' && *line_end != '\r') line_end++;
        text_format(problem, problem_size, "line %d: ", number);
        if (!parse_line(trimmed(source, line_end), out, problem, problem_size)) return false;
        bool two_bytes = end - line_end >= 2 && line_end[0] == '\r' && line_end[1] == '\n';
        source = line_end + (line_end < end) + two_bytes;
    }
    return true;
}

bool suppressions_cover(const struct suppressions *suppressions, const struct diagnosis *diagnosis,
                        const struct finding *finding) {
    text path = {0};
    finding_spell_path(diagnosis, finding, &path);
    text_add(&path, "%s", diagnosis_text(diagnosis, finding->scope.name));
    /* A native leak's path names nothing, so its stack stands in. */
    for (size_t i = 0; i < finding->native_line_count; i++)
        text_add(&path, " < %s", diagnosis_text(diagnosis, finding->native_stack[i]));
    bool covered = false;
    vec_each(const struct suppression, rule, &suppressions->list) {
        if (rule->kind == KIND_COUNT || rule->kind == finding->kind)
            covered |= text_matches(text_get(&path), names_get(&suppressions->names, rule->pattern));
    }
    vec_free(&path);
    return covered;
}

void suppressions_free(struct suppressions *suppressions) {
    names_free(&suppressions->names);
    vec_free(&suppressions->list);
}
