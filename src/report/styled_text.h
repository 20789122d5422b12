/* Text for a terminal or a log. Whatever is written through this cannot move the cursor or start a line of its own. */
#ifndef STANCH_REPORT_STYLED_TEXT_H
#define STANCH_REPORT_STYLED_TEXT_H

#include "base/text.h"

enum style { PLAIN, BOLD, DIM, RED, GREEN, YELLOW, CYAN };

struct page {
    text text;
    bool colour;
    size_t column;
};

/* Whether the descriptor is a terminal on which colour is wanted. */
bool page_wants_colour(int descriptor);
void page_add(struct page *page, enum style style, const char *format, ...) PRINTF_LIKE(3);
void page_end_line(struct page *page);
/* Moves to the column, or two past the present one if that is further. */
void page_tab(struct page *page, size_t column);
/* Ends the line with these words, wrapped under where they begin. */
void page_add_paragraph(struct page *page, const char *words);

#endif
