#include "report/styled_text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { WIDTH = 100 };

bool page_wants_colour(int descriptor) {
    const char *refusal = getenv("NO_COLOR");
    const char *terminal = getenv("TERM");
    return isatty(descriptor) && !(refusal && refusal[0]) && !(terminal && text_equal(terminal, "dumb"));
}

static void add_escaped(struct page *page, const char *string) {
    while (*string) {
        size_t length = text_printable_length(string);
        text_add_bytes(&page->text, string, length);
        for (; length > 0; length--) page->column += ((unsigned char)*string++ & 0xc0) != 0x80;
        if (!*string) return;
        text_add(&page->text, "\\x%02x", (unsigned char)*string++);
        page->column += 4;
    }
}

void page_add(struct page *page, enum style style, const char *format, ...) {
    static const char *const codes[] = {[BOLD] = "1",     [DIM] = "2",       [RED] = "1;31",
                                        [GREEN] = "1;32", [YELLOW] = "1;33", [CYAN] = "36"};
    char formatted[8 * KIB];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(formatted, sizeof(formatted), format, arguments);
    va_end(arguments);
    bool styled = page->colour && style != PLAIN;
    if (styled) text_add(&page->text, "\033[%sm", codes[style]);
    add_escaped(page, formatted);
    if (styled) text_add(&page->text, "\033[0m");
}

void page_end_line(struct page *page) {
    text_add(&page->text, "\n");
    page->column = 0;
}

void page_tab(struct page *page, size_t column) {
    page_add(page, PLAIN, "%*s", page->column + 2 < column ? (int)(column - page->column) : 2, "");
}

void page_add_paragraph(struct page *page, const char *words) {
    size_t margin = page->column;
    while (*words) {
        size_t length = strcspn(words, " ");
        if (page->column > margin && page->column + 1 + length > WIDTH) {
            page_end_line(page);
            page_add(page, PLAIN, "%*s", (int)margin, "");
        }
        page_add(page, PLAIN, "%s%.*s", page->column > margin ? " " : "", (int)length, words);
        words += length + strspn(words + length, " ");
    }
    page_end_line(page);
}
