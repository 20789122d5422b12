#include "foreign/cxx/cxx.h"

#include "base/text.h"

#define PLAIN_CLASS "N10__cxxabiv117__class_type_infoE"
#define ONE_BASE "N10__cxxabiv120__si_class_type_infoE"
#define MANY_BASES "N10__cxxabiv121__vmi_class_type_infoE"

enum { MOST_CLASSES = 64 };

static bool in_library(const mappings *memory, uintptr_t address, size_t length) {
    if (!memory) return true;
    const struct mapping *mapping = mappings_find(memory, address);
    return mapping && mapping->from_file && mappings_cover(memory, address, length);
}

/* The word before a vtable is the type_info; the one before that is zero for a complete object. */
static uintptr_t type_info_of(const mappings *memory, uintptr_t object) {
    uintptr_t vtable = word_at(object);
    if (vtable % WORD || !in_library(memory, vtable - 2 * WORD, 2 * WORD) || word_at(vtable - 2 * WORD)) return 0;
    uintptr_t info = word_at(vtable - WORD);
    return info % WORD == 0 && in_library(memory, info, 2 * WORD) ? info : 0;
}

const char *rtti_type_name(const mappings *memory, uintptr_t info) {
    if (!info) return "";
    const char *name = (const char *)word_at(info + WORD);
    const struct mapping *mapping = memory ? mappings_find(memory, (uintptr_t)name) : NULL;
    if (memory && (!mapping || !mapping->from_file || !memchr(name, '\0', mapping->end - (uintptr_t)name))) return "";
    return name + (name[0] == '*'); /* marks a type that is local to its file */
}

/* A type_info is itself a polymorphic object, and its own class says how it lists its bases. */
static const char *form_of(const mappings *memory, uintptr_t info) {
    return rtti_type_name(memory, type_info_of(memory, info));
}

const char *rtti_name(const mappings *memory, uintptr_t address) {
    uintptr_t info = type_info_of(memory, address);
    const char *form = info ? form_of(memory, info) : "";
    bool is_class = text_equal(form, PLAIN_CLASS) || text_equal(form, ONE_BASE) || text_equal(form, MANY_BASES);
    return is_class ? rtti_type_name(memory, info) : NULL;
}

bool rtti_is_a(const mappings *memory, uintptr_t address, const char *mangled_class) {
    return rtti_type_is_a(memory, type_info_of(memory, address), mangled_class);
}

bool rtti_type_is_a(const mappings *memory, uintptr_t info, const char *mangled_class) {
    uintptr_t classes[MOST_CLASSES] = {info};
    size_t count = 1;
    for (size_t next = 0; next < count; next++) {
        info = classes[next];
        if (text_equal(rtti_type_name(memory, info), mangled_class)) return true;
        const char *form = form_of(memory, info);
        if (text_equal(form, ONE_BASE) && count < MOST_CLASSES) classes[count++] = word_at(info + 2 * WORD);
        uint32_t bases = text_equal(form, MANY_BASES) ? half_word_at(info + 2 * WORD + 4) : 0;
        for (uint32_t i = 0; i < bases && count < MOST_CLASSES; i++) {
            uintptr_t base = info + (3 + 2 * (size_t)i) * WORD;
            if (word_at(base + WORD) >> 8 == 0)
                classes[count++] = word_at(base); /* the rest of the word is its offset */
        }
    }
    return false;
}

enum control_kind rtti_control_kind(const char *mangled_name) {
    if (text_starts_with(mangled_name, "St23_Sp_counted_ptr_inplace")) return CONTROL_IN_PLACE;
    bool separate = text_starts_with(mangled_name, "St15_Sp_counted_ptr") ||
                    text_starts_with(mangled_name, "St19_Sp_counted_deleter");
    return separate ? CONTROL_SEPARATE : CONTROL_NONE;
}
