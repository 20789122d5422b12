/* An input is a library: its symbols are read and named, and its calls are given their lines. Whatever does not begin
 * as ELF is a mangled name. */
#include <elf.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/symbols.h"
#include "diagnose/explain/cpp_names.h"
#include "diagnose/explain/native_lines.h"
#include "target.h"

enum { MOST_CALLS = 8 };

static void tidy_name(const char *mangled, size_t room) {
    char *name = malloc(room);
    REQUIRE(name);
    cpp_name(mangled, name, room);
    REQUIRE(strlen(cpp_unqualified(name)) < room);
    free(name);
}

static void check_table(const struct symbols *symbols, struct timeline *timeline) {
    vec_each(const struct symbol, symbol, &symbols->list) {
        REQUIRE(symbol->name + strlen(symbol->name) < (const char *)symbols->file + symbols->file_size);
        uint64_t inside = symbol->start + symbol->size / 2;
        const struct symbol *found = symbols_find(symbols, inside);
        REQUIRE(!found || inside - found->start < found->size);
        REQUIRE(symbols_find(symbols, symbol->start));
        if (timeline->locations.count < MOST_CALLS)
            vec_push(&timeline->locations, (struct location){.file = 1, .offset = inside});
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < SELFMAG || memcmp(data, ELFMAG, SELFMAG) != 0) {
        text mangled = {0};
        text_add_bytes(&mangled, (const char *)data, size);
        tidy_name(text_get(&mangled), size % 2 ? 200 : 1 + size % 16);
        vec_free(&mangled);
        return 0;
    }
    static const unsigned types[] = {STT_FUNC, STT_OBJECT, STT_TLS};
    struct timeline timeline = {0};
    REQUIRE(names_add(&timeline.names, "library") == 1);
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        struct symbols symbols;
        symbols_parse(data, size, types[i], &symbols);
        check_table(&symbols, &timeline);
        symbols_free(&symbols);
    }
    target_write_file("library", data, size);
    native_lines_resolve(&timeline);
    timeline_free(&timeline);
    return 0;
}
