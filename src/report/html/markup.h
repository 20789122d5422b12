/* Writes HTML. Markup comes only from literals, and every other string goes through one escape. */
#ifndef STANCH_REPORT_HTML_MARKUP_H
#define STANCH_REPORT_HTML_MARKUP_H

#include "report/styled_text.h"

struct markup {
    text *out;
    struct page words; /* a scratch page for phrases, which {words} takes and empties */
};

/* The format is markup, in which %s is text to escape, and {words} is `words`, escaped too. The other conversions are
 * %zu, %ld, %.2f and %%. */
void markup_add(struct markup *markup, const char *format, ...) PRINTF_LIKE(2);
/* Escaped like %s, with a full stop, and `code` set as code. */
void markup_add_sentence(struct markup *markup, const char *words);

#endif
