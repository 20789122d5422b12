#include "diagnose/cpp_names.h"

#include <ctype.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

/* libstdc++ is loaded at run time, so that building Stanch needs no C++ compiler. */
static char *demangle(const char *mangled) {
    static char *(*function)(const char *, char *, size_t *, int *);
    static bool tried;
    void *library = tried ? NULL : dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_LOCAL);
    if (library) *(void **)&function = dlsym(library, "__cxa_demangle");
    tried = true;
    int status = 0;
    return function ? function(mangled, NULL, NULL, &status) : NULL;
}

/* Copies an operator's sign, which may look like a bracket. Returns what follows it. */
static const char *copy_operator(const char *at, char *out, size_t size) {
    const char *sign = at + strlen("operator");
    size_t length = text_starts_with(sign, "()") ? 2 : strcspn(sign, "(");
    if (*sign == '<' || *sign == '>') length = strspn(sign, "<>=");
    text_append(out, size, "operator%.*s", (int)length, sign);
    return sign + length;
}

/* Leaves out whatever stands in brackets, a function's result before its name, and its qualifiers after it. */
static void strip(const char *name, char *out, size_t size) {
    static const char anonymous[] = "(anonymous namespace)::";
    int depth = 0;
    out[0] = '\0';
    for (const char *at = name; *at;) {
        if (text_starts_with(at, anonymous)) {
            at += strlen(anonymous);
        } else if (text_starts_with(at, " const")) {
            at += strlen(" const");
        } else if (depth == 0 && text_starts_with(at, "operator") && !isalnum((unsigned char)at[8]) && at[8] != '_') {
            at = copy_operator(at, out, size);
        } else {
            if (strchr("<([{", *at)) depth++;
            if (depth == 0 && strchr(",>", *at)) return;
            if (depth == 0 && *at == ' ' && isalpha((unsigned char)at[1]) && strchr(at, '(')) out[0] = '\0';
            if (depth == 0 && *at != ' ') text_append(out, size, "%c", *at);
            if (strchr(">)]}", *at)) depth--;
            at++;
        }
    }
}

void cpp_name(const char *mangled, char *out, size_t size) {
    /* A plain C name such as "f" would otherwise be read as the type float. */
    char *full = strlen(mangled) > 2 ? demangle(mangled) : NULL;
    if (!full) {
        text_format(out, size, "%s", mangled);
        return;
    }
    /* A shared_ptr's control block goes by the name of what it holds. */
    strip(text_starts_with(full, "std::_Sp_counted_") && strchr(full, '<') ? strchr(full, '<') + 1 : full, out, size);
    free(full);
}

const char *cpp_unqualified(const char *name) { return text_after_last(name, ':'); }
