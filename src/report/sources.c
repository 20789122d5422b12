#include "report/sources.h"

#include <ctype.h>
#include <iconv.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/stamp.h"
#include "diagnose/cells.h"

enum { TAB_WIDTH = 4, LONGEST_LINE = 160, LONGEST_CODING = 32 };

static const char changed[] = "has changed since the run";

const char *sources_short_path(const char *path) {
    if (cells_find(path)) return cells_find(path)->name;
    if (source_path_in_library(path)) return source_path_in_library(path);
    char here[PATH_MAX];
    if (!getcwd(here, sizeof(here)) || !text_starts_with(path, here) || path[strlen(here)] != '/') return path;
    return path + strlen(here) + 1;
}

/* Python ends a line at LF, at CRLF and at a lone CR. */
static const char *next_line(const char *line) {
    line += strcspn(line, "\r\n");
    return line + (line[0] == '\r' && line[1] == '\n' ? 2 : line[0] != '\0');
}

/* PEP 263: a comment on the first or second line may name the encoding. */
static bool find_coding(const char *source, char name[LONGEST_CODING]) {
    for (int number = 0; number < 2; number++, source = next_line(source)) {
        source += strspn(source, " \t\f");
        const char *end = source + strcspn(source, "\r\n");
        if (source < end && *source != '#') return false;
        for (const char *word = source; word < end; word++) {
            if (!text_starts_with(word, "coding:") && !text_starts_with(word, "coding=")) continue;
            word += strlen("coding:") + strspn(word + strlen("coding:"), " \t");
            int length = 0;
            while (isalnum((unsigned char)word[length]) || (word[length] && strchr("-_.", word[length]))) length++;
            return length && text_format(name, LONGEST_CODING, "%.*s", length, word);
        }
    }
    return false;
}

/* Python's names differ from iconv's mostly in their punctuation: latin-1 and euc_jp are latin1 and eucjp there. */
static bool open_decoder(const char *source, iconv_t *out) {
    char name[LONGEST_CODING];
    if (!find_coding(source, name)) return false;
    *out = iconv_open("UTF-8", name);
    if ((intptr_t)*out != -1) return true;
    char *kept = name;
    for (const char *letter = name; *letter; letter++) {
        if (isalnum((unsigned char)*letter)) *kept++ = *letter;
    }
    *kept = '\0';
    *out = iconv_open("UTF-8", strcasestr(name, "latin1") && !strcasestr(name, "latin10") ? "latin1" : name);
    return (intptr_t)*out != -1;
}

/* What cannot be decoded is left as it is, and shows as escapes. */
static void decode(byte_vec *source) {
    iconv_t decoder;
    if (!open_decoder((const char *)source->items, &decoder)) return;
    byte_vec decoded = {0};
    vec_resize(&decoded, 4 * source->count + 1);
    char *from = (char *)source->items;
    char *to = (char *)decoded.items;
    size_t left = source->count;
    size_t room = decoded.count - 1;
    if (iconv(decoder, &from, &left, &to, &room) != (size_t)-1) {
        vec_free(source);
        *source = decoded;
    } else {
        vec_free(&decoded);
    }
    iconv_close(decoder);
}

static void expand(const char *line, text *out) {
    for (size_t column = 0; *line && *line != '\r' && *line != '\n';) {
        size_t length = MAX(text_sequence_length(line), (size_t)1);
        if (column >= LONGEST_LINE) {
            text_add(out, "…");
            return;
        }
        size_t width = *line == '\t' ? TAB_WIDTH - column % TAB_WIDTH : 1;
        text_add_bytes(out, *line == '\t' ? "    " : line, *line == '\t' ? width : length);
        column += width;
        line += length;
    }
}

static void dedent(struct excerpt *excerpt) {
    size_t shared = SIZE_MAX;
    for (const text *line = excerpt->lines; line < excerpt->lines + excerpt->count; line++) {
        size_t indentation = strspn(text_get(line), " ");
        if (indentation < line->count) shared = MIN(shared, indentation);
    }
    for (text *line = excerpt->lines; line < excerpt->lines + excerpt->count; line++) {
        text rest = {0};
        text_add(&rest, "%s", text_get(line) + MIN(shared, line->count));
        vec_free(line);
        *line = rest;
    }
}

/* Native code and older records have no stamp, and go by the file's time. */
static const char *problem_with(const struct diagnosis *diagnosis, struct source_line line) {
    const char *path = diagnosis_text(diagnosis, line.file);
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode)) return "is missing";
    if (status.st_size > LARGEST_SOURCE || access(path, R_OK) != 0) return "cannot be read";
    /* An empty file had no line to run. Those of /proc look empty, and to read some of them is to wait. */
    if (status.st_size == 0) return changed;
    if (line.stamp != STAMP_UNKNOWN) return stamp_of_file(path, line.user) == line.stamp ? NULL : changed;
    return diagnosis->started > 0 && (double)status.st_mtime > diagnosis->started + 1 ? changed : NULL;
}

static void take_lines(const char *source, uint64_t last, struct excerpt *out) {
    for (uint64_t number = 1; *source && number <= last; number++, source = next_line(source)) {
        if (number >= out->first) expand(source, &out->lines[out->count++]);
    }
    dedent(out);
}

void sources_read(const struct diagnosis *diagnosis, struct source_line line, uint32_t context, struct excerpt *out) {
    const char *path = diagnosis_text(diagnosis, line.file);
    const struct cell *cell = cells_find(path);
    *out = (struct excerpt){.first = line.line > context ? line.line - context : 1};
    if (cell && line.line) take_lines(cell->source, (uint64_t)line.line + context, out);
    if (cell || !line.line || line.stamp == STAMP_NO_FILE || path[0] == '<' || !path[0]) return;
    out->problem = problem_with(diagnosis, line);
    byte_vec source = {0};
    if (!out->problem && file_read(path, LARGEST_SOURCE, &source)) {
        bool has_mark = text_starts_with((const char *)source.items, "\xef\xbb\xbf");
        if (!has_mark) decode(&source);
        take_lines((const char *)source.items + (has_mark ? 3 : 0), (uint64_t)line.line + context, out);
    }
    vec_free(&source);
}

void sources_free(struct excerpt *excerpt) {
    for (size_t i = 0; i < excerpt->count; i++) vec_free(&excerpt->lines[i]);
}
