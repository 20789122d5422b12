#include "diagnose/peaks/outline.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/stamp.h"
#include "base/text.h"

enum { NO_STATEMENT = INT32_MAX };

void outline_read(const struct timeline *timeline, const struct location *place, struct outline *out) {
    const char *path = names_get(&timeline->names, place->file);
    *out = (struct outline){0};
    if (!place->stamp || stamp_of_file(path, true) != place->stamp || !file_read(path, LARGEST_SOURCE, &out->source))
        return;
    vec_push(&out->starts, 0);
    for (uint32_t at = 0; at < out->source.count; at++) {
        if (!at || out->source.items[at - 1] == '\n') vec_push(&out->starts, at);
    }
    vec_push(&out->source, 0);
}

void outline_free(struct outline *outline) {
    vec_free(&outline->source);
    vec_free(&outline->starts);
}

static const char *text_of(const struct outline *outline, uint32_t line) {
    return line && line < outline->starts.count ? (const char *)outline->source.items + outline->starts.items[line]
                                                : "";
}

static const char *first_word(const struct outline *outline, uint32_t line) {
    return text_of(outline, line) + strspn(text_of(outline, line), " \t");
}

static bool begins_with(const struct outline *outline, uint32_t line, const char *keyword) {
    const char *word = first_word(outline, line);
    return text_starts_with(word, keyword) && !isalnum((unsigned char)word[strlen(keyword)]) &&
           word[strlen(keyword)] != '_';
}

/* NO_STATEMENT for a blank line, a comment, and a line that only closes brackets. */
static int depth_of(const struct outline *outline, uint32_t line) {
    const char *word = first_word(outline, line);
    return strchr("\r\n#)]}", *word) ? NO_STATEMENT : (int)(word - text_of(outline, line));
}

static bool is_further_clause(const struct outline *outline, uint32_t line) {
    return begins_with(outline, line, "else") || begins_with(outline, line, "elif") ||
           begins_with(outline, line, "except") || begins_with(outline, line, "finally");
}

static bool begins_statement(const struct outline *outline, uint32_t line, int depth) {
    return depth_of(outline, line) <= depth && !is_further_clause(outline, line);
}

struct statement outline_statement(const struct outline *outline, uint32_t since, uint32_t line) {
    struct statement statement = {line, line};
    if (line >= outline->starts.count) return statement;
    int depth = NO_STATEMENT - 1;
    for (uint32_t at = MIN(since, line); at <= line; at++) depth = MIN(depth, depth_of(outline, at));
    while (statement.first > 1 && !begins_statement(outline, statement.first, depth)) statement.first--;
    for (uint32_t at = line + 1; at < outline->starts.count && !begins_statement(outline, at, depth); at++) {
        if (depth_of(outline, at) < depth) break;
        if (!strchr("\r\n#", *first_word(outline, at))) statement.last = at;
    }
    return statement;
}

uint32_t outline_body(const struct outline *outline, uint32_t header) {
    for (uint32_t at = header; at < outline->starts.count; at++) {
        const char *line = text_of(outline, at);
        size_t length = strcspn(line, "#\r\n");
        while (length && line[length - 1] == ' ') length--;
        if (length && line[length - 1] == ':') return at + 1;
    }
    return header + 1;
}

static bool may_not_run(const struct outline *outline, uint32_t header, bool has_twin) {
    static const char *const keywords[] = {"if", "elif", "while", "except", "case"};
    for (size_t i = 0; i < COUNT_OF(keywords); i++) {
        if (begins_with(outline, header, keywords[i])) return true;
    }
    return begins_with(outline, header, "else") && !has_twin;
}

bool outline_may_skip(const struct outline *outline, uint32_t line, uint32_t later, bool has_twin) {
    if (later <= line || later >= outline->starts.count) return false;
    int shallowest = NO_STATEMENT;
    for (uint32_t at = line + 1; at <= later; at++) shallowest = MIN(shallowest, depth_of(outline, at));
    int depth = NO_STATEMENT;
    for (uint32_t at = line; at && depth > shallowest; at--) {
        if (depth_of(outline, at) >= depth) continue;
        depth = depth_of(outline, at);
        if (depth >= shallowest && may_not_run(outline, at, has_twin)) return true;
    }
    return false;
}
