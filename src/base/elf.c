#include "base/elf.h"

#include <string.h>

#include "base/memory.h"

const ElfW(Phdr) *elf_segment_at(const struct dl_phdr_info *library, unsigned type, uintptr_t address) {
    for (const ElfW(Phdr) *segment = library->dlpi_phdr; segment < library->dlpi_phdr + library->dlpi_phnum;
         segment++) {
        if (segment->p_type == type && address - library->dlpi_addr - segment->p_vaddr < segment->p_memsz)
            return segment;
    }
    return NULL;
}

uintptr_t elf_entry(const struct dl_phdr_info *library, long tag) {
    for (const ElfW(Phdr) *segment = library->dlpi_phdr; segment < library->dlpi_phdr + library->dlpi_phnum;
         segment++) {
        if (segment->p_type != PT_DYNAMIC) continue;
        for (const ElfW(Dyn) *entry = (const void *)(library->dlpi_addr + segment->p_vaddr); entry->d_tag; entry++) {
            if (entry->d_tag == tag) return entry->d_un.d_val;
        }
    }
    return 0;
}

/* glibc adds the library's base to these entries only where it can write to them. */
const void *elf_table(const struct dl_phdr_info *library, long tag) {
    uintptr_t address = elf_entry(library, tag);
    return (const void *)(address && address < library->dlpi_addr ? address + library->dlpi_addr : address);
}

struct search {
    uintptr_t address;
    struct dl_phdr_info *out;
};

static int has_address(struct dl_phdr_info *library, size_t size, void *argument) {
    (void)size;
    const struct search *search = argument;
    *search->out = *library;
    return elf_segment_at(library, PT_LOAD, search->address) != NULL;
}

bool elf_library_at(uintptr_t address, struct dl_phdr_info *out) {
    return dl_iterate_phdr(has_address, &(struct search){address, out});
}

static int has_name(struct dl_phdr_info *library, size_t size, void *name) {
    (void)size;
    const char *slash = strrchr(library->dlpi_name, '/');
    return strstr(slash ? slash : library->dlpi_name, name) != NULL;
}

bool elf_is_loaded(const char *name) { return dl_iterate_phdr(has_name, (void *)name); }

bool elf_names_symbol(const struct dl_phdr_info *library, const char *name) {
    const void *names = elf_table(library, DT_STRTAB);
    return names && memmem(names, elf_entry(library, DT_STRSZ), name, strlen(name) + 1);
}

bool elf_is_systems(const char *path) {
    static const char *const folders[] = {"/bin/",      "/sbin/",   "/lib",         "/usr/bin/",
                                          "/usr/sbin/", "/usr/lib", "/usr/include/"};
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        if (strncmp(path, folders[i], strlen(folders[i])) == 0) return true;
    }
    return false;
}
