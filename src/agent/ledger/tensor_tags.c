#include "agent/ledger/tensor_tags.h"

#include <string.h>

#include "agent/ledger/shadow.h"
#include "base/elf.h"
#include "foreign/torch/torch.h"

/* NumPy asks for little that is large but the data of arrays. */
static struct data_library {
    const char *name;
    enum block_tag tag;
    uintptr_t code;
    size_t code_size;
} libraries[] = {{.name = "/" TORCH_CORE_LIBRARY, .tag = TAG_TENSOR},
                 {.name = "/_multiarray_umath.", .tag = TAG_ARRAY}};

static int find_code(struct dl_phdr_info *loaded, size_t size, void *argument) {
    (void)size;
    struct data_library *library = argument;
    if (!strstr(loaded->dlpi_name, library->name)) return 0;
    for (const ElfW(Phdr) *segment = loaded->dlpi_phdr; segment < loaded->dlpi_phdr + loaded->dlpi_phnum; segment++) {
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X)) continue;
        RELAXED_SET(library->code, loaded->dlpi_addr + segment->p_vaddr);
        __atomic_store_n(&library->code_size, segment->p_memsz, __ATOMIC_RELEASE);
        break;
    }
    return 1;
}

void tensor_tags_look(void) {
    for (size_t i = 0; i < COUNT_OF(libraries); i++) {
        if (!RELAXED_GET(libraries[i].code_size)) dl_iterate_phdr(find_code, &libraries[i]);
    }
}

bool tensor_tags_know_torch(void) { return RELAXED_GET(libraries[0].code_size) != 0; }

void tensor_tags_tag(const void *block, const void *caller) {
    for (const struct data_library *library = libraries; library < libraries + COUNT_OF(libraries); library++) {
        size_t size = __atomic_load_n(&library->code_size, __ATOMIC_ACQUIRE);
        if ((uintptr_t)caller - RELAXED_GET(library->code) < size) shadow_tag((uintptr_t)block, library->tag);
    }
}
