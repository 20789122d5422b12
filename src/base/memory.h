/* Memory taken straight from the kernel, so that code inside an allocator hook can use it.
 *
 * Nothing built on this returns a failure: when the kernel refuses, the exhaustion handler runs and does not return.
 * The command line's handler exits; the agent's jumps back to where it entered its lock, and turns the agent off.
 *
 * This folder has what any C program needs. It never calls malloc, so that a hook can use all of it. */
#ifndef STANCH_BASE_MEMORY_H
#define STANCH_BASE_MEMORY_H

#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define KIB ((size_t)1024)
#define MIB (KIB * KIB)
#define HUGE_PAGE (2 * MIB)

/* AddressSanitizer guards only its own heap, so under it all this memory comes from there, exact to the byte. */
#if defined(__SANITIZE_ADDRESS__)
#define MEMORY_IS_GUARDED 1
#elif defined(__has_feature)
#define MEMORY_IS_GUARDED __has_feature(address_sanitizer)
#else
#define MEMORY_IS_GUARDED 0
#endif

void memory_on_exhaustion(void (*handler)(void));
_Noreturn void memory_exhausted(void);

/* From now on, large mappings ask for huge pages. It is for processes of Stanch's own, and never for the job. */
void memory_prefer_huge_pages(void);

/* Zeroed pages, or NULL. The one call that reports its failure. */
void *memory_try_map(size_t size);
/* Resizes a mapping, or makes one from NULL. New bytes are zero. */
void *memory_resize(void *pages, size_t old_size, size_t new_size);
void memory_unmap(void *pages, size_t size);
/* The same for one from memory_resize that was never larger. A single page may be kept for the next. */
void memory_release(void *pages, size_t size);
/* Visits the larger mappings from memory_resize. Another thread may unmap one meanwhile, so do not read them. */
void memory_each(void (*visit)(void *context, uintptr_t start, size_t size), void *context);

#endif
