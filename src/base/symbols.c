#include "base/symbols.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"

/* A sparse file can claim a table that would take hours to go through. */
enum { MOST_SYMBOLS = 1 << 25 };

static const void *part_of_file(const struct symbols *symbols, uint64_t offset, uint64_t size, size_t alignment) {
    bool inside = offset <= symbols->file_size && size <= symbols->file_size - offset && offset % alignment == 0;
    return inside ? (const char *)symbols->file + offset : NULL;
}

static void add_table(struct symbols *out, const Elf64_Shdr *table, const Elf64_Shdr *strings, unsigned type) {
    const Elf64_Sym *entries = part_of_file(out, table->sh_offset, table->sh_size, _Alignof(Elf64_Sym));
    const char *names = part_of_file(out, strings->sh_offset, strings->sh_size, 1);
    if (!entries || !names || !strings->sh_size || names[strings->sh_size - 1]) return;
    size_t count = table->sh_size / sizeof(*entries);
    if (count > MOST_SYMBOLS) return;
    for (const Elf64_Sym *entry = entries; entry < entries + count; entry++) {
        if (ELF64_ST_TYPE(entry->st_info) != type || !entry->st_size || entry->st_name >= strings->sh_size) continue;
        vec_push(&out->list, (struct symbol){entry->st_value, entry->st_size, names + entry->st_name});
    }
}

static bool starts_before(const void *left, const void *right) {
    return ((const struct symbol *)left)->start < ((const struct symbol *)right)->start;
}

void symbols_parse(const void *file, size_t size, unsigned type, struct symbols *out) {
    *out = (struct symbols){.file = file, .file_size = size};
    const Elf64_Ehdr *header = part_of_file(out, 0, sizeof(*header), 1);
    if (!header || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_ident[EI_CLASS] != ELFCLASS64) return;
    const Elf64_Shdr *sections =
        part_of_file(out, header->e_shoff, header->e_shnum * sizeof(*sections), _Alignof(Elf64_Shdr));
    const Elf64_Shdr *best = NULL;
    for (size_t i = 0; sections && i < header->e_shnum; i++) {
        if (sections[i].sh_type == SHT_SYMTAB || (sections[i].sh_type == SHT_DYNSYM && !best)) best = &sections[i];
    }
    if (best && best->sh_link < header->e_shnum) add_table(out, best, &sections[best->sh_link], type);
    vec_sort(&out->list, starts_before);
}

void symbols_load(const char *path, unsigned type, struct symbols *out) {
    *out = (struct symbols){0};
    /* The open of a FIFO would otherwise wait for a writer. */
    int descriptor = file_open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (descriptor < 0) return;
    struct stat status;
    void *file = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode)
                     ? mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0)
                     : MAP_FAILED;
    file_close(descriptor);
    if (file == MAP_FAILED) return;
    symbols_parse(file, (size_t)status.st_size, type, out);
    out->mapped = true;
}

const struct symbol *symbols_find(const struct symbols *symbols, uint64_t offset) {
    size_t low = 0;
    for (size_t high = symbols->list.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (symbols->list.items[middle].start <= offset) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    const struct symbol *symbol = low ? &symbols->list.items[low - 1] : NULL;
    return symbol && offset - symbol->start < symbol->size ? symbol : NULL;
}

void symbols_free(struct symbols *symbols) {
    vec_free(&symbols->list);
    if (symbols->mapped) syscall(SYS_munmap, symbols->file, symbols->file_size);
}
