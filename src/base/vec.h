/* A growable array. All zeroes is an empty one; growing it moves its items. The macros evaluate `vec` and `n` several
 * times, so neither may have an effect. */
#ifndef STANCH_BASE_VEC_H
#define STANCH_BASE_VEC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/memory.h"

#define VEC(type) \
    struct { \
        type *items; \
        size_t count; \
        size_t bytes; \
    }

typedef VEC(uint8_t) byte_vec;
typedef VEC(uint32_t) id_vec;

__attribute__((returns_nonnull)) void *vec_make_room(void *items, size_t *bytes, size_t count, size_t item_size);

/* Afterwards `items` is not NULL, even for no items. */
#define vec_reserve(vec, n) \
    (!(vec)->items || (size_t)(n) * sizeof(*(vec)->items) > (vec)->bytes \
         ? (void)((vec)->items = vec_make_room((vec)->items, &(vec)->bytes, (n), sizeof(*(vec)->items))) \
         : (void)0)
/* Items that were never written are zero. */
#define vec_resize(vec, n) (vec_reserve(vec, n), (void)((vec)->count = (n)))
#define vec_push(vec, ...) \
    (vec_reserve(vec, (vec)->count + 1), (vec)->items[(vec)->count] = (__VA_ARGS__), (void)(vec)->count++)
#define vec_copy(vec, from) \
    (vec_resize(vec, (from)->count), \
     (from)->count ? (void)__builtin_memcpy((vec)->items, (from)->items, (from)->count * sizeof(*(from)->items)) \
                   : (void)0)
#define vec_pop(vec) ((vec)->items[--(vec)->count])
#define vec_last(vec) (&(vec)->items[(vec)->count - 1])
#define vec_free(vec) \
    (memory_release((vec)->items, (vec)->bytes), (vec)->items = NULL, (void)((vec)->count = (vec)->bytes = 0))
/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares its argument */
#define vec_each(type, item, vec) for (type *item = (vec)->items; item && item < (vec)->items + (vec)->count; item++)

/* A stable sort; qsort would call malloc. */
void sort_items(void *items, size_t count, size_t item_size, bool (*before)(const void *, const void *));
#define vec_sort(vec, before) sort_items((vec)->items, (vec)->count, sizeof(*(vec)->items), before)

#endif
