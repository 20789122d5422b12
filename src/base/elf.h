/* Libraries as the loader has mapped them. */
#ifndef STANCH_BASE_ELF_H
#define STANCH_BASE_ELF_H

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

/* The library's segment of this type that has the address in it, or NULL. */
const ElfW(Phdr) *elf_segment_at(const struct dl_phdr_info *library, unsigned type, uintptr_t address);
/* The value of an entry of the dynamic section, or 0; and the same for one that is an address. */
uintptr_t elf_entry(const struct dl_phdr_info *library, long tag);
const void *elf_table(const struct dl_phdr_info *library, long tag);
/* The library with this address in it. Takes the loader's lock. */
bool elf_library_at(uintptr_t address, struct dl_phdr_info *out);
/* Whether a library with this in its file's name is loaded. Likewise. */
bool elf_is_loaded(const char *name);
/* Whether the file came with the system, by its folder. */
bool elf_is_systems(const char *path);
/* Whether the library imports or exports a symbol whose name ends so. */
bool elf_names_symbol(const struct dl_phdr_info *library, const char *name);

#endif
