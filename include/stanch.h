/* Tells Stanch what it cannot see by itself: steps, begins and ends, and the blocks of an allocator of your own.
 *
 * For C and C++, with GCC or Clang. There is nothing to link. Without Stanch each call is one test of a pointer, and
 * does nothing. All may be called from any thread, but not from a signal handler. */
#ifndef STANCH_H
#define STANCH_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* For `device`, in place of the index of a CUDA device. */
#define STANCH_HOST (-1)

/* What the functions below are made of. These numbers never change. */
enum stanch_event {
    STANCH_STEP = 1,
    STANCH_SCOPE_BEGIN = 2,
    STANCH_SCOPE_END = 3,
    STANCH_SCOPE_OVERDUE = 4,
    STANCH_REGION_ADDED = 5,
    STANCH_REGION_REMOVED = 6,
    STANCH_BLOCK_ALLOCATED = 7,
    STANCH_BLOCK_FREED = 8
};

/* Keeps GCC from warning that new memory is passed before it has been written. */
#if defined(__GNUC__) && __GNUC__ >= 11 && !defined(__clang__)
#define STANCH_UNREAD(argument) __attribute__((access(none, argument)))
#else
#define STANCH_UNREAD(argument)
#endif

/* Without `noplt`, GCC lets the linker settle on null in a program that is not position-independent. */
#if defined(__GNUC__) && !defined(__clang__)
__attribute__((noplt))
#endif
STANCH_UNREAD(3)
    __attribute__((weak, visibility("default"))) void stanch_event_v1(int event, const char *name, const void *address,
                                                                      size_t size, int device);

STANCH_UNREAD(3)
static inline void stanch_send(int event, const char *name, const void *address, size_t size, int device) {
    if (__builtin_expect(!!stanch_event_v1, 0)) stanch_event_v1(event, name, address, size, device);
}

/* Marks one turn of the program's main loop. Rates are per step, and it takes ten steps to judge. */
static inline void stanch_step(void) { stanch_send(STANCH_STEP, NULL, NULL, 0, STANCH_HOST); }

/* A scope is a begin that needs its end. `key` tells apart those of one name that may be open at once, and is never
 * read. A scope is reported if it is begun again while it is open, or if its thread or the program ends first. */
STANCH_UNREAD(2) static inline void stanch_scope_begin(const char *name, const void *key) {
    stanch_send(STANCH_SCOPE_BEGIN, name, key, 0, STANCH_HOST);
}

STANCH_UNREAD(2) static inline void stanch_scope_end(const char *name, const void *key) {
    stanch_send(STANCH_SCOPE_END, name, key, 0, STANCH_HOST);
}

/* Says that the scope should end now. Unless it does, it is reported even if the program is killed. */
STANCH_UNREAD(2) static inline void stanch_scope_overdue(const char *name, const void *key) {
    stanch_send(STANCH_SCOPE_OVERDUE, name, key, 0, STANCH_HOST);
}

/* A region is memory that your allocator has taken, as from malloc, to cut blocks from. From now on it counts as
 * reserved, and only the blocks that you report in it count as live, or as holding anything. */
STANCH_UNREAD(1) static inline void stanch_region_added(const void *start, size_t size, int device) {
    stanch_send(STANCH_REGION_ADDED, NULL, start, size, device);
}

/* Call it before the region is given back. The blocks that are still in it count as freed. */
STANCH_UNREAD(1) static inline void stanch_region_removed(const void *start, size_t size, int device) {
    stanch_send(STANCH_REGION_REMOVED, NULL, start, size, device);
}

/* A block on the host is searched for pointers. One on a device is never read. */
STANCH_UNREAD(1) static inline void stanch_block_allocated(const void *block, size_t size, int device) {
    stanch_send(STANCH_BLOCK_ALLOCATED, NULL, block, size, device);
}

/* Call it before the block can be handed out again. */
STANCH_UNREAD(1) static inline void stanch_block_freed(const void *block) {
    stanch_send(STANCH_BLOCK_FREED, NULL, block, 0, STANCH_HOST);
}

#ifdef __cplusplus
}
#endif

#endif
