#include "agent/imports.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/elf.h"
#include "base/text.h"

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

bool imports_write(void **slot, void *value) {
    struct dl_phdr_info library;
    return elf_library_at((uintptr_t)slot, &library) && write_slot(&library, slot, value);
}

/* A slot that has not been called through yet leads to the library's own stub, which would bind it over our hook. */
static void *target_of(const struct library *library, void *value, const char *name) {
    if (!elf_segment_at(&library->info, PT_LOAD, (uintptr_t)value)) return value;
    void *global = dlsym(RTLD_DEFAULT, name);
    return global ? global : dlsym(library->handle, name);
}

static void patch_slot(const struct library *library, const struct import_hook *hook, void **slot) {
    if (*slot == (void *)hook->hook || (hook->only_in && !strstr(library->path, hook->only_in))) return;
    void **next = hook->next;
    void *target = target_of(library, *slot, hook->name);
    if (!*next) *next = target;
    if (target && target == *next) write_slot(&library->info, slot, (void *)hook->hook);
}

static void patch_table(const struct library *library, const struct import_set *set, long table, long size) {
    const ElfW(Rela) *entries = elf_table(&library->info, table);
    const ElfW(Sym) *symbols = elf_table(&library->info, DT_SYMTAB);
    const char *names = elf_table(&library->info, DT_STRTAB);
    size_t count = entries && symbols && names ? elf_entry(&library->info, size) / sizeof(*entries) : 0;
    /* Those that name no symbol come first, and are nearly all. */
    for (size_t i = table == DT_RELA ? elf_entry(&library->info, DT_RELACOUNT) : 0; i < count; i++) {
        if (ELF64_R_TYPE(entries[i].r_info) != BOUND_AT_LOAD && ELF64_R_TYPE(entries[i].r_info) != BOUND_AT_CALL)
            continue;
        const char *name = names + symbols[ELF64_R_SYM(entries[i].r_info)].st_name;
        for (const struct import_hook *hook = set->hooks; hook < set->hooks + set->count; hook++) {
            if (name[0] == hook->name[0] && text_equal(name, hook->name))
                patch_slot(library, hook, (void **)(library->info.dlpi_addr + entries[i].r_offset));
        }
    }
}

static int take_next(struct dl_phdr_info *info, size_t size, void *argument) {
    (void)size;
    struct library *library = argument;
    library->info = *info;
    if (library->to_skip-- > 0) return 0;
    TEXT_SET(library->path, "%s", info->dlpi_name);
    return 1;
}

/* Opening the library waits for another thread that is loading it, and keeps one from unloading it. */
static void patch_library(struct library *library, const struct import_set *set) {
    if (text_starts_with(text_after_last(library->path, '/'), "libstanch_")) return;
    library->handle = dlopen(library->path[0] ? library->path : NULL, RTLD_LAZY | RTLD_NOLOAD);
    const struct link_map *opened = NULL;
    if (library->handle && dlinfo(library->handle, RTLD_DI_LINKMAP, (void *)&opened) == 0 &&
        opened->l_addr == library->info.dlpi_addr) {
        patch_table(library, set, DT_RELA, DT_RELASZ);
        patch_table(library, set, DT_JMPREL, DT_PLTRELSZ);
    }
    if (library->handle) dlclose(library->handle);
    dlerror();
}

void imports_patch(struct import_set *set) {
    if (__atomic_exchange_n(&set->at_work, true, __ATOMIC_ACQUIRE)) return;
    int saved_errno = errno;
    for (struct library library;;) {
        library.to_skip = set->libraries_done;
        bool found = dl_iterate_phdr(take_next, &library);
        if (library.info.dlpi_subs != set->unloads) {
            set->unloads = library.info.dlpi_subs;
            set->libraries_done = 0;
        } else if (found) {
            patch_library(&library, set);
            set->libraries_done++;
        } else {
            break;
        }
    }
    errno = saved_errno;
    __atomic_store_n(&set->at_work, false, __ATOMIC_RELEASE);
}
