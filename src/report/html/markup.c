#include "report/html/markup.h"

#include <stdarg.h>
#include <string.h>

/* The page shows controls and invalid bytes as the terminal does. */
static void add_escaped(text *out, const char *string, size_t length) {
    struct page visible = {0};
    page_add(&visible, PLAIN, "%.*s", (int)length, string);
    for (const char *letter = text_get(&visible.text); *letter;) {
        size_t plain = strcspn(letter, "<>&\"'");
        text_add_bytes(out, letter, plain);
        letter += plain;
        if (*letter) text_add(out, "&#%d;", *letter++);
    }
    vec_free(&visible.text);
}

static bool take(const char **format, const char *code) {
    bool found = text_starts_with(*format, code);
    if (found) *format += strlen(code);
    return found;
}

void markup_add(struct markup *markup, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    while (*format) {
        if (take(&format, "%s")) {
            const char *string = va_arg(arguments, const char *);
            add_escaped(markup->out, string, strlen(string));
        } else if (take(&format, "{words}")) {
            add_escaped(markup->out, text_get(&markup->words.text), markup->words.text.count);
            vec_free(&markup->words.text);
        } else if (take(&format, "%zu")) {
            text_add(markup->out, "%zu", va_arg(arguments, size_t));
        } else if (take(&format, "%ld")) {
            text_add(markup->out, "%ld", va_arg(arguments, long));
        } else if (take(&format, "%.2f")) {
            text_add(markup->out, "%.2f", va_arg(arguments, double));
        } else {
            format += text_starts_with(format, "%%");
            size_t length = 1 + strcspn(format + 1, "%{");
            text_add_bytes(markup->out, format, length);
            format += length;
        }
    }
    va_end(arguments);
}

void markup_add_sentence(struct markup *markup, const char *words) {
    bool ends = text_ends_with(words, ".");
    for (const char *open = strchr(words, '`'); open && strchr(open + 1, '`'); open = strchr(words, '`')) {
        add_escaped(markup->out, words, (size_t)(open - words));
        text_add(markup->out, "<code>");
        add_escaped(markup->out, open + 1, strcspn(open + 1, "`"));
        text_add(markup->out, "</code>");
        words = open + strcspn(open + 1, "`") + 2;
    }
    markup_add(markup, ends ? "%s" : "%s.", words);
}
