#include "diagnose/cpp_names.h"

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

static void strip(const char *name, char *out, size_t size) {
    static const char anonymous[] = "(anonymous namespace)::";
    size_t used = 0;
    int depth = 0;
    for (const char *at = name; *at && used + 1 < size; at++) {
        if (text_starts_with(at, anonymous)) at += strlen(anonymous);
        if (strchr("<([", *at)) depth++;
        if (depth < 0 || (depth == 0 && *at == ',')) break;
        if (depth == 0 && *at != '>') out[used++] = *at;
        if (strchr(">)]", *at)) depth--;
    }
    out[used] = '\0';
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
