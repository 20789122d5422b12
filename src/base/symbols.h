/* The symbol table of one library, read from its file: statics are named only in .symtab, which is never loaded. */
#ifndef STANCH_BASE_SYMBOLS_H
#define STANCH_BASE_SYMBOLS_H

#include "base/vec.h"

struct symbol {
    uint64_t start; /* from the library's base, or from the start of its thread-local block */
    uint64_t size;
    const char *name; /* lives as long as the table */
};

struct symbols {
    VEC(struct symbol) list;
    void *file;
    size_t file_size;
};

/* Loads the symbols of one ELF type, such as STT_OBJECT. A file that is missing or malformed gives none. */
void symbols_load(const char *path, unsigned type, struct symbols *out);
const struct symbol *symbols_find(const struct symbols *symbols, uint64_t offset);
void symbols_free(struct symbols *symbols);

#endif
