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
    const void *file;
    size_t file_size;
    bool mapped; /* the file is the table's own */
};

/* Loads the symbols of one ELF type, such as STT_OBJECT. A file that is missing or malformed gives none. */
void symbols_load(const char *path, unsigned type, struct symbols *out);
/* The same from a file's content, which is aligned as a page is, or as malloc does, and outlives the table. */
void symbols_parse(const void *file, size_t size, unsigned type, struct symbols *out);
const struct symbol *symbols_find(const struct symbols *symbols, uint64_t offset);
void symbols_free(struct symbols *symbols);

#endif
