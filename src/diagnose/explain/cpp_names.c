#include "diagnose/explain/cpp_names.h"

#include <ctype.h>
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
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

static void tidy(const char *mangled, char *out, size_t size) {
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

/* A name can refer back to its own parts, and so double in length every few bytes. A pack repeats a whole part. */
static bool may_be_vast(const char *mangled) {
    enum { MOST_REFERENCES = 20, REFERENCES_IN_A_PACK = 6 };
    size_t references = 0;
    for (const char *at = mangled; *at; at++) {
        if (*at == 'S' || *at == 'T') references += at[strspn(at, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ")] == '_';
        if (text_starts_with(at, "Dp") || text_starts_with(at, "sp")) references += REFERENCES_IN_A_PACK;
    }
    return references > MOST_REFERENCES;
}

/* The demangler cannot be told to give up, so it runs in a child with a timer. Returns false if that did not answer. */
static bool tidy_in_child(const char *mangled, char *out, size_t size) {
    enum { PATIENCE_MICROSECONDS = 250000 };
    int ends[2];
    free(demangle("")); /* loads the library once, and not in each child */
    if (pipe(ends) != 0) return false;
    pid_t child = fork();
    if (child == 0) {
        sigset_t none;
        sigemptyset(&none);
        sigprocmask(SIG_SETMASK, &none, NULL);
        signal(SIGVTALRM, SIG_DFL);
        setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_usec = PATIENCE_MICROSECONDS}, NULL);
        tidy(mangled, out, size);
        _exit(!file_write(ends[1], out, strlen(out) + 1));
    }
    close(ends[1]);
    if (child > 0) waitpid(child, NULL, 0);
    ssize_t got = read(ends[0], out, size);
    close(ends[0]);
    return got > 0 && !out[got - 1];
}

void cpp_name(const char *mangled, char *out, size_t size) {
    /* After one such name, others that could be are left mangled, so that many cost no more than one. */
    static bool met_vast_name;
    if (!may_be_vast(mangled)) {
        tidy(mangled, out, size);
    } else if (met_vast_name || !tidy_in_child(mangled, out, size)) {
        met_vast_name = true;
        text_format(out, size, "%s", mangled);
    }
}

const char *cpp_unqualified(const char *name) { return text_after_last(name, ':'); }
