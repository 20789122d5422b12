/* Names C++ objects from their run-time type information, as the Itanium ABI lays it out, and knows libstdc++'s
 * shared_ptr. It needs no symbols, so it works in stripped libraries.
 *
 * This folder is all that is known of C++'s run-time types. Other folders include only this header. */
#ifndef STANCH_FOREIGN_CXX_CXX_H
#define STANCH_FOREIGN_CXX_CXX_H

#include "base/mappings.h"

/* The mangled name of the polymorphic object at `address`, or NULL if it is not one. */
const char *rtti_name(const mappings *memory, uintptr_t address);
/* Whether the object, which rtti_name has named, is of this class or derives from it at its own address. */
bool rtti_is_a(const mappings *memory, uintptr_t address, const char *mangled_class);

/* The same for a type_info. With no `memory`, it is trusted to be one. */
const char *rtti_type_name(const mappings *memory, uintptr_t info);
bool rtti_type_is_a(const mappings *memory, uintptr_t info, const char *mangled_class);

/* A shared_ptr's control block: a vtable, the two counts, and then the object itself or a pointer to it. */
enum { CONTROL_STRONG = 8, CONTROL_WEAK = 12, CONTROL_PAYLOAD = 16 };

enum control_kind { CONTROL_NONE, CONTROL_IN_PLACE, CONTROL_SEPARATE };

enum control_kind rtti_control_kind(const char *mangled_name);

#endif
