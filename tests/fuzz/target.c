#include "target.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"

/* Coverage of the checks would only steer the fuzzer away from the code that they check. */
#ifdef __clang__
#pragma clang attribute push(__attribute__((no_sanitize("coverage"))), apply_to = function)
#endif

void target_write_file(const char *path, const void *bytes, size_t length) {
    int descriptor = file_open(path, O_WRONLY | O_CREAT | O_TRUNC);
    REQUIRE(descriptor >= 0 && file_write(descriptor, bytes, length));
    file_close(descriptor);
}

bool target_is_printable(const text *output) {
    for (size_t at = 0, length = 1; at < output->count; at += length) {
        const char *letter = output->items + at;
        bool plain = *letter == '\n' || (*letter >= ' ' && *letter <= '~');
        length = plain ? 1 : text_sequence_length(letter);
        if (!plain && (!length || text_disturbs(letter))) return false;
    }
    return true;
}

static const char *skip_space(const char *at) {
    while (*at == ' ' || *at == '\n') at++;
    return at;
}

/* These return what follows, or NULL. */
static const char *skip_string(const char *at) {
    if (*at++ != '"') return NULL;
    for (; *at != '"'; at++) {
        if (!*at || *at == '\n') return NULL;
        if (*at != '\\') continue;
        at++;
        if (*at != 'u' && *at != '"' && *at != '\\') return NULL;
    }
    return at + 1;
}

static const char *skip_value(const char *at) {
    at = skip_space(at);
    if (*at == '"') return skip_string(at);
    if (*at == '[' || *at == '{') {
        char closing = *at == '[' ? ']' : '}';
        if (*skip_space(at + 1) == closing) return skip_space(at + 1) + 1;
        do {
            if (closing == '}' && (!(at = skip_string(skip_space(at + 1))) || *at != ':')) return NULL;
            at = skip_value(at + 1);
        } while (at && *(at = skip_space(at)) == ',');
        return at && *at == closing ? at + 1 : NULL;
    }
    if (isdigit((unsigned char)at[*at == '-'])) {
        while (isdigit((unsigned char)*at) || *at == '-' || *at == '+' || *at == '.' || *at == 'e') at++;
        return at;
    }
    if (text_starts_with(at, "true") || text_starts_with(at, "null")) return at + 4;
    return text_starts_with(at, "false") ? at + 5 : NULL;
}

bool target_is_json(const text *output) {
    const char *end = skip_value(text_get(output));
    return end && !*skip_space(end) && target_is_printable(output);
}

#ifdef __clang__
#pragma clang attribute pop
#endif
