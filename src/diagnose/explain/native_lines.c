#include "diagnose/explain/native_lines.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/elf.h"
#include "base/file.h"
#include "base/symbols.h"
#include "base/text.h"
#include "diagnose/explain/cpp_names.h"

enum {
    DWARF_READ = 0,
    TAG_FUNCTION = 0x2e,
    TAG_INLINED = 0x1d,
    AT_FOLDER = 0x1b,
    AT_CALL_FILE = 0x58,
    AT_CALL_LINE = 0x59
};

/* libdw's Dwarf_Die and Dwarf_Attribute, of which only the sizes matter here. */
struct die {
    void *words[4];
};

struct attribute {
    void *words[3];
};

/* Loaded at run time, so that building Stanch needs no header of it. */
static struct {
    void *(*begin)(int, int);
    int (*end)(void *);
    struct die *(*addrdie)(void *, uint64_t, struct die *);
    void *(*getsrc_die)(struct die *, uint64_t);
    int (*lineno)(void *, int *);
    const char *(*linesrc)(void *, void *, void *);
    int (*getscopes)(struct die *, uint64_t, struct die **);
    int (*getscopes_die)(struct die *, struct die **);
    int (*tag)(struct die *);
    const char *(*diename)(struct die *);
    struct attribute *(*attr)(struct die *, unsigned, struct attribute *);
    int (*formudata)(struct attribute *, uint64_t *);
    const char *(*formstring)(struct attribute *);
    int (*getsrcfiles)(struct die *, void **, size_t *);
    const char *(*filesrc)(void *, size_t, void *, void *);
} dwarf;

#define LOAD(name) (whole &= (*(void **)&dwarf.name = dlsym(library, "dwarf_" #name)) != NULL)

static bool load_libdw(void) {
    void *library = dlopen("libdw.so.1", RTLD_LAZY | RTLD_LOCAL);
    if (!library) return false;
    bool whole = true;
    LOAD(begin), LOAD(end), LOAD(addrdie), LOAD(getsrc_die), LOAD(lineno), LOAD(linesrc), LOAD(getscopes);
    LOAD(getscopes_die), LOAD(tag), LOAD(diename), LOAD(attr), LOAD(formudata), LOAD(formstring), LOAD(getsrcfiles);
    LOAD(filesrc);
    return whole;
}

struct line {
    const char *file;
    uint64_t number;
    const char *function; /* if it was inlined */
};

static bool is_users(const char *file) {
    return !elf_is_systems(file) && !text_matches(file, "/include/c++/") && !text_ends_with(file, "/stanch.h");
}

static uint64_t number_of(struct die *die, unsigned name) {
    uint64_t number = 0;
    dwarf.formudata(dwarf.attr(die, name, &(struct attribute){0}), &number);
    return number;
}

/* Goes out through the calls that were inlined at this address, as far as the first line of the user's. */
static void leave_inlined(struct die *unit, uint64_t address, struct line *line) {
    struct die *innermost = NULL;
    struct die *scopes = NULL;
    void *files = NULL;
    int count = dwarf.getscopes(unit, address, &innermost) > 0 && dwarf.getsrcfiles(unit, &files, NULL) == 0
                    ? dwarf.getscopes_die(innermost, &scopes)
                    : 0;
    for (int i = 0; i < count && dwarf.tag(&scopes[i]) != TAG_FUNCTION && !line->function; i++) {
        if (dwarf.tag(&scopes[i]) != TAG_INLINED) continue;
        const char *caller = dwarf.filesrc(files, number_of(&scopes[i], AT_CALL_FILE), NULL, NULL);
        if (is_users(line->file)) {
            line->function = dwarf.diename(&scopes[i]);
        } else if (caller) {
            *line = (struct line){caller, number_of(&scopes[i], AT_CALL_LINE), NULL};
        }
    }
    free(innermost);
    free(scopes);
}

static void find_line(struct timeline *timeline, void *information, struct location *location) {
    struct die unit;
    void *row = dwarf.addrdie(information, location->offset, &unit) ? dwarf.getsrc_die(&unit, location->offset) : NULL;
    int number = 0;
    struct line line = {.file = row && dwarf.lineno(row, &number) == 0 ? dwarf.linesrc(row, NULL, NULL) : NULL};
    if (!line.file) return;
    line.number = (uint64_t)number;
    leave_inlined(&unit, location->offset, &line);
    const char *folder =
        line.file[0] == '/' ? NULL : dwarf.formstring(dwarf.attr(&unit, AT_FOLDER, &(struct attribute){0}));
    char path[PATH_MAX];
    TEXT_SET(path, "%s%s%s", folder ? folder : "", folder ? "/" : "", line.file);
    location->file = names_add(&timeline->names, path);
    location->line = (uint32_t)line.number;
    location->user = is_users(path);
    if (line.function) location->function = names_add(&timeline->names, line.function);
}

static void name_function(struct timeline *timeline, const struct symbols *symbols, struct location *location) {
    const struct symbol *symbol = symbols_find(symbols, location->offset);
    char name[256];
    TEXT_SET(name, "0x%lx", location->offset);
    if (symbol) TEXT_SET(name, "%s", symbol->name);
    if (symbol && text_starts_with(name, "_Z")) cpp_name(symbol->name, name, sizeof(name));
    location->function = names_add(&timeline->names, name);
    if (text_starts_with(name, "std::") || text_starts_with(name, "__gnu_cxx::") || text_starts_with(name, "stanch_") ||
        text_equal(name, "_start"))
        location->user = false;
}

/* A location that has no function yet. */
struct call {
    name_id library;
    uint32_t location;
};

/* The files of /proc have no size, and to read some of them is to wait. */
static void resolve_library(struct timeline *timeline, const struct call *first, const struct call *end) {
    const char *path = names_get(&timeline->names, first->library);
    struct stat status;
    bool readable = stat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_size > 0;
    int descriptor = readable && load_libdw() ? file_open(path, O_RDONLY) : -1;
    void *information = descriptor >= 0 ? dwarf.begin(descriptor, DWARF_READ) : NULL;
    struct symbols symbols = {0};
    if (readable) symbols_load(path, STT_FUNC, &symbols);
    for (const struct call *call = first; call < end; call++) {
        name_function(timeline, &symbols, &timeline->locations.items[call->location]);
        if (information) find_line(timeline, information, &timeline->locations.items[call->location]);
    }
    symbols_free(&symbols);
    if (information) dwarf.end(information);
    if (descriptor >= 0) file_close(descriptor);
}

static bool by_library(const void *left, const void *right) {
    return ((const struct call *)left)->library < ((const struct call *)right)->library;
}

void native_lines_resolve(struct timeline *timeline) {
    VEC(struct call) calls = {0};
    for (uint32_t i = 0; i < timeline->locations.count; i++) {
        const struct location *location = &timeline->locations.items[i];
        if (location->offset && !location->function) vec_push(&calls, (struct call){location->file, i});
    }
    vec_sort(&calls, by_library);
    for (size_t first = 0, end = 0; first < calls.count; first = end) {
        while (end < calls.count && calls.items[end].library == calls.items[first].library) end++;
        resolve_library(timeline, calls.items + first, calls.items + end);
    }
    vec_free(&calls);
}
