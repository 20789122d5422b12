#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void text_add(text *out, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (length < 0) return;
    vec_reserve(out, out->count + (size_t)length + 1);
    va_start(arguments, format);
    vsnprintf(out->items + out->count, (size_t)length + 1, format, arguments);
    va_end(arguments);
    out->count += (size_t)length;
}

void text_add_bytes(text *out, const char *bytes, size_t length) {
    vec_reserve(out, out->count + length + 1);
    memcpy(out->items + out->count, bytes, length);
    out->count += length;
    out->items[out->count] = '\0';
}

const char *text_get(const text *built) { return built->count ? built->items : ""; }

bool text_format(char *out, size_t size, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(out, size, format, arguments);
    va_end(arguments);
    return length >= 0 && (size_t)length < size;
}

void text_append(char *out, size_t size, const char *format, ...) {
    size_t used = strlen(out);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(out + used, size - used, format, arguments);
    va_end(arguments);
}

struct size_text text_size(double bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    size_t unit = 0;
    for (; bytes >= 1000 && unit + 1 < COUNT_OF(units); unit++) bytes /= 1024;
    struct size_text size;
    TEXT_SET(size.text, "%.*f %s", unit > 0 && bytes < 9.95, bytes, units[unit]);
    return size;
}

bool text_equal(const char *left, const char *right) { return strcmp(left, right) == 0; }

bool text_starts_with(const char *whole, const char *prefix) { return strncmp(whole, prefix, strlen(prefix)) == 0; }

bool text_ends_with(const char *whole, const char *suffix) {
    size_t length = strlen(whole);
    return length >= strlen(suffix) && text_equal(whole + length - strlen(suffix), suffix);
}

const char *text_after_last(const char *whole, char separator) {
    const char *last = strrchr(whole, separator);
    return last ? last + 1 : whole;
}

bool text_matches(const char *whole, const char *pattern) {
    while (*pattern) {
        size_t length = strcspn(pattern, "*");
        const char *found = memmem(whole, strlen(whole), pattern, length);
        if (!found) return false;
        whole = found + length;
        pattern += length + (pattern[length] == '*');
    }
    return true;
}

size_t text_sequence_length(const char *bytes) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    uint8_t lead = (uint8_t)bytes[0];
    if (lead < 0x80) return 1;
    if (lead < 0xc0 || lead >= 0xf8) return 0;
    size_t length = 2 + (size_t)(lead >= 0xe0) + (size_t)(lead >= 0xf0);
    uint32_t point = lead & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if (((uint8_t)bytes[i] & 0xc0) != 0x80) return 0;
        point = point << 6 | ((uint8_t)bytes[i] & 0x3f);
    }
    return point >= smallest[length] && point <= 0x10ffff && (point < 0xd800 || point > 0xdfff) ? length : 0;
}

unsigned text_code_point(const char *bytes) {
    size_t length = text_sequence_length(bytes);
    unsigned point = (unsigned char)bytes[0] & (length == 1 ? 0x7fU : 0x7fU >> length);
    for (size_t i = 1; i < length; i++) point = point << 6 | ((unsigned char)bytes[i] & 0x3fU);
    return point;
}

bool text_disturbs(const char *bytes) {
    unsigned point = text_code_point(bytes);
    return point < 0x20 || (point >= 0x7f && point < 0xa0) || (point >= 0x2028 && point <= 0x202e) ||
           (point >= 0x2066 && point <= 0x2069);
}

size_t text_printable_length(const char *bytes) {
    for (const char *at = bytes;;) {
        while (*at >= ' ' && *at <= '~') at++;
        size_t length = text_sequence_length(at);
        if (!length || text_disturbs(at)) return (size_t)(at - bytes);
        at += length;
    }
}
