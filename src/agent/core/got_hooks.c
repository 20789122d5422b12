#include "agent/core/got_hooks.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/elf.h"
#include "base/text.h"
#include "foreign/glibc/glibc.h"

#if defined(__x86_64__)
enum { BOUND_AT_LOAD = R_X86_64_GLOB_DAT, BOUND_AT_CALL = R_X86_64_JUMP_SLOT };
#else
enum { BOUND_AT_LOAD = R_AARCH64_GLOB_DAT, BOUND_AT_CALL = R_AARCH64_JUMP_SLOT };
#endif

struct library {
    struct dl_phdr_info info;
    char path[PATH_MAX];
    void *handle;
    size_t to_skip;
};

/* The loader protects only the whole pages of the segment, so its last one may share writable data. */
static bool write_slot(const struct dl_phdr_info *library, void **slot, void *value) {
    size_t size = (size_t)getpagesize();
    uintptr_t page = (uintptr_t)slot / size * size;
    const ElfW(Phdr) *constants = elf_segment_at(library, PT_GNU_RELRO, (uintptr_t)slot);
    const ElfW(Phdr) *segment = elf_segment_at(library, PT_LOAD, (uintptr_t)slot);
    bool sealed = constants && page + size <= library->dlpi_addr + constants->p_vaddr + constants->p_memsz;
    if (!segment || !(segment->p_flags & PF_W)) return false;
    if (sealed && mprotect((void *)page, size, PROT_READ | PROT_WRITE) != 0) return false;
    __atomic_store_n(slot, value, __ATOMIC_RELEASE);
    if (sealed) mprotect((void *)page, size, PROT_READ);
    return true;
}

bool got_hooks_write(void **slot, void *value) {
    struct dl_phdr_info library;
    return elf_library_at((uintptr_t)slot, &library) && write_slot(&library, slot, value);
}

static int take_next(struct dl_phdr_info *info, size_t size, void *argument) {
    (void)size;
    struct library *library = argument;
    library->info = *info;
    if (library->to_skip-- > 0) return 0;
    TEXT_SET(library->path, "%s", info->dlpi_name);
    return 1;
}

static void *defined_in(const struct library *library, const char *name) {
    void *handle = dlopen(library->path, RTLD_LAZY | RTLD_NOLOAD);
    void *function = handle ? dlsym(handle, name) : NULL;
    if (handle) dlclose(handle);
    return elf_segment_at(&library->info, PT_LOAD, (uintptr_t)function) ? function : NULL;
}

/* A program that is not position-independent gives its own stub as a function's address, and that goes through a slot
 * which may have our hook in it. */
void *got_hooks_resolve(const char *name) {
    void *function = dlsym(RTLD_DEFAULT, name);
    const ElfW(Sym) *symbol = NULL;
    if (!function || !dladdr1(function, &(Dl_info){0}, (void **)&symbol, RTLD_DL_SYMENT) ||
        (symbol && symbol->st_shndx != SHN_UNDEF))
        return function;
    struct library library = {.to_skip = 0};
    if (!dl_iterate_phdr(take_next, &library) || !elf_segment_at(&library.info, PT_LOAD, (uintptr_t)function))
        return function;
    function = NULL;
    for (size_t index = 1; !function && (library.to_skip = index, dl_iterate_phdr(take_next, &library)); index++)
        function = defined_in(&library, name);
    return function;
}

void got_hooks_find_usable_size(struct allocator *table) {
    struct library library;
    if (!elf_library_at((uintptr_t)table->realloc, &library.info)) return;
    TEXT_SET(library.path, "%s", library.info.dlpi_name);
    *(void **)&table->malloc_usable_size = defined_in(&library, "malloc_usable_size");
    dlerror();
}

/* A slot that has not been called through yet leads to the library's own stub, which would bind it over our hook. */
static void *target_of(const struct library *library, void *value, const char *name) {
    if (!elf_segment_at(&library->info, PT_LOAD, (uintptr_t)value)) return value;
    Dl_info place;
    if (dladdr(value, &place) && place.dli_saddr == value && library->path[0]) return value;
    void *global = got_hooks_resolve(name);
    return global ? global : dlsym(library->handle, name);
}

static void patch_slot(const struct library *library, struct got_hook_set *set, const struct got_hook *hook,
                       void **slot) {
    void **next = hook->next;
    if (set->restoring && next && *slot == (void *)hook->hook) write_slot(&library->info, slot, *next);
    if (set->only_known && !(next && *next)) return;
    if (set->restoring || *slot == (void *)hook->hook || (hook->only_in && !strstr(library->path, hook->only_in)))
        return;
    void *target = target_of(library, *slot, hook->name);
    if (next && !*next) *next = target;
    set->met_rival |= next && target && target != *next;
    if (next ? target && target == *next : !target) write_slot(&library->info, slot, (void *)hook->hook);
}

static bool is_noting(const struct got_hook_set *set) {
    return set->slots && set->slots->libraries == set->libraries_done && set->slots->count < COUNT_OF(set->slots->list);
}

static void note_slot(struct got_hook_set *set, struct got_slot slot) {
    if (is_noting(set)) set->slots->list[set->slots->count++] = slot;
}

static bool is_noted(const struct got_hook_set *set) {
    return set->slots && set->libraries_done < set->slots->libraries;
}

static const struct got_slot *next_noted(const struct got_hook_set *set, const struct got_slot *slot) {
    for (; slot < set->slots->list + set->slots->count; slot++) {
        if (slot->library == set->libraries_done) return slot;
    }
    return NULL;
}

static void patch_table(const struct library *library, struct got_hook_set *set, long table, long size) {
    const ElfW(Rela) *entries = elf_table(&library->info, table);
    const ElfW(Sym) *symbols = elf_table(&library->info, DT_SYMTAB);
    const char *names = elf_table(&library->info, DT_STRTAB);
    size_t count = entries && symbols && names ? elf_entry(&library->info, size) / sizeof(*entries) : 0;
    /* Those that name no symbol come first, and are nearly all. */
    for (size_t i = table == DT_RELA ? elf_entry(&library->info, DT_RELACOUNT) : 0; i < count; i++) {
        if (ELF64_R_TYPE(entries[i].r_info) != BOUND_AT_LOAD && ELF64_R_TYPE(entries[i].r_info) != BOUND_AT_CALL)
            continue;
        const char *name = names + symbols[ELF64_R_SYM(entries[i].r_info)].st_name;
        for (const struct got_hook *hook = set->hooks; hook < set->hooks + set->count; hook++) {
            if (name[0] != hook->name[0] || !text_equal(name, hook->name)) continue;
            void **slot = (void **)(library->info.dlpi_addr + entries[i].r_offset);
            patch_slot(library, set, hook, slot);
            note_slot(set, (struct got_slot){slot, (uint32_t)set->libraries_done, (uint32_t)(hook - set->hooks)});
        }
    }
}

static void patch_opened(const struct library *library, struct got_hook_set *set) {
    if (is_noted(set)) {
        for (const struct got_slot *slot = set->slots->list; (slot = next_noted(set, slot)); slot++)
            patch_slot(library, set, &set->hooks[slot->hook], slot->address);
        return;
    }
    /* A weak function is tested through the second, and then called through the first. */
    patch_table(library, set, DT_JMPREL, DT_PLTRELSZ);
    patch_table(library, set, DT_RELA, DT_RELASZ);
}

/* Opening the library waits for another thread that is loading it, and keeps one from unloading it. */
static void patch_library(struct library *library, struct got_hook_set *set) {
    if (text_starts_with(text_after_last(library->path, '/'), "libstanch_") ||
        (is_noted(set) && !next_noted(set, set->slots->list)))
        return;
    library->handle = dlopen(library->path[0] ? library->path : NULL, RTLD_LAZY | RTLD_NOLOAD);
    const struct link_map *opened = NULL;
    if (library->handle && dlinfo(library->handle, RTLD_DI_LINKMAP, (void *)&opened) == 0 &&
        opened->l_addr == library->info.dlpi_addr)
        patch_opened(library, set);
    if (library->handle) dlclose(library->handle);
    dlerror();
}

bool got_hooks_patch(struct got_hook_set *set) {
    if (loader_is_lost() || __atomic_exchange_n(&set->at_work, true, __ATOMIC_ACQUIRE)) return false;
    bool patched = false;
    int saved_errno = errno;
    for (struct library library;;) {
        library.to_skip = set->libraries_done;
        bool found = dl_iterate_phdr(take_next, &library);
        if (library.info.dlpi_subs != set->unloads) {
            set->unloads = library.info.dlpi_subs;
            set->libraries_done = 0;
            if (set->slots) set->slots->libraries = set->slots->count = 0;
        } else if (found) {
            patch_library(&library, set);
            if (is_noting(set)) set->slots->libraries++;
            set->libraries_done++;
            patched = true;
        } else {
            break;
        }
    }
    errno = saved_errno;
    __atomic_store_n(&set->at_work, false, __ATOMIC_RELEASE);
    return patched;
}

void got_hooks_find(const struct dl_phdr_info *library, const struct got_hook *hooks, size_t count) {
    for (const struct got_hook *hook = hooks; hook < hooks + count; hook++) {
        void *function = got_hooks_resolve(hook->name);
        if (elf_segment_at(library, PT_LOAD, (uintptr_t)function)) *(void **)hook->next = function;
    }
    dlerror();
}

/* A symbol's value counts from the library's base, and may wrap. */
static bool redefine(const struct dl_phdr_info *library, const struct got_hook *hook) {
    const char *names = elf_table(library, DT_STRTAB);
    size_t names_size = elf_entry(library, DT_STRSZ);
    ElfW(Sym) *symbol = (ElfW(Sym) *)elf_table(library, DT_SYMTAB);
    const ElfW(Phdr) *segment = elf_segment_at(library, PT_LOAD, (uintptr_t)symbol);
    while (segment && elf_segment_at(library, PT_LOAD, (uintptr_t)(symbol + 1) - 1) == segment) {
        if (library->dlpi_addr + symbol->st_value == *(uintptr_t *)hook->next && symbol->st_name < names_size &&
            text_equal(names + symbol->st_name, hook->name)) {
            size_t size = (size_t)getpagesize();
            void *page = (void *)((uintptr_t)&symbol->st_value / size * size);
            int usual =
                PROT_READ | (segment->p_flags & PF_X ? PROT_EXEC : 0) | (segment->p_flags & PF_W ? PROT_WRITE : 0);
            /* NOLINTBEGIN(clang-analyzer-security.MmapWriteExec): other threads may be running code in this page */
            if (mprotect(page, size, usual | PROT_WRITE) != 0) return false;
            __atomic_store_n(&symbol->st_value, (uintptr_t)hook->hook - library->dlpi_addr, __ATOMIC_RELEASE);
            mprotect(page, size, usual);
            /* NOLINTEND(clang-analyzer-security.MmapWriteExec) */
            return true;
        }
        symbol++;
    }
    return false;
}

/* A slot that is not bound yet finds the new definition. */
bool got_hooks_divert(const struct dl_phdr_info *library, const struct got_hook *hooks, size_t count) {
    got_hooks_find(library, hooks, count);
    for (const struct got_hook *hook = hooks; hook < hooks + count; hook++) {
        if (*(void **)hook->next && !redefine(library, hook)) return false;
    }
    got_hooks_patch(&(struct got_hook_set){.hooks = hooks, .count = count, .only_known = true});
    return true;
}

void got_hooks_restore(struct got_hook_set *set) {
    set->libraries_done = 0;
    set->restoring = true;
    got_hooks_patch(set);
    set->libraries_done = 0;
    set->restoring = false;
}
