#include "foreign/glibc/glibc.h"

#include <pthread.h>

/* Each thread has a table of its thread-local blocks by module. Its length lies just before it. */
uintptr_t glibc_thread_local_block(const mappings *memory, uintptr_t thread, size_t module) {
#if defined(__x86_64__)
    uintptr_t table_field = thread + WORD;
#else
    uintptr_t table_field = thread + ((uintptr_t)__builtin_thread_pointer() - (uintptr_t)pthread_self());
#endif
    if (!mappings_cover(memory, table_field, WORD)) return 0;
    uintptr_t table = word_at(table_field);
    if (!mappings_cover(memory, table - 2 * WORD, (module + 2) * 2 * WORD) || module > word_at(table - 2 * WORD))
        return 0;
    uintptr_t block = word_at(table + module * 2 * WORD);
    return block == UINTPTR_MAX ? 0 : block;
}
