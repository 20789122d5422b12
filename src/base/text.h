/* Building and testing strings. */
#ifndef STANCH_BASE_TEXT_H
#define STANCH_BASE_TEXT_H

#include "base/vec.h"

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

typedef VEC(char) text;

void text_add(text *out, const char *format, ...) PRINTF_LIKE(2);
void text_add_bytes(text *out, const char *bytes, size_t length);
const char *text_get(const text *built);

/* Formats into a fixed buffer, cutting what does not fit. Returns whether all of it did. */
bool text_format(char *out, size_t size, const char *format, ...) PRINTF_LIKE(3);
#define TEXT_SET(array, ...) text_format(array, sizeof(array), __VA_ARGS__)
/* The same, after what the buffer already holds. */
void text_append(char *out, size_t size, const char *format, ...) PRINTF_LIKE(3);
#define TEXT_APPEND(array, ...) text_append(array, sizeof(array), __VA_ARGS__)

struct size_text {
    char text[24];
};
/* "1.0 MiB", "600 B". */
struct size_text text_size(double bytes);

bool text_equal(const char *left, const char *right);
bool text_starts_with(const char *whole, const char *prefix);
bool text_ends_with(const char *whole, const char *suffix);
/* What follows the last `separator`, or the whole. */
const char *text_after_last(const char *whole, char separator);
/* Whether `pattern` occurs anywhere in `whole`. In a pattern, `*` stands for any run of characters. */
bool text_matches(const char *whole, const char *pattern);
/* The length of the UTF-8 sequence at `bytes`, or 0 if it is not a valid one. */
size_t text_sequence_length(const char *bytes);
/* These take a valid sequence. The second is true of controls, and of what breaks a line or turns its direction. */
unsigned text_code_point(const char *bytes);
bool text_disturbs(const char *bytes);
/* How many bytes at the start are valid UTF-8 that disturbs nothing. */
size_t text_printable_length(const char *bytes);

#endif
