#include "foreign/torch/torch.h"

#include <stdlib.h>

#include "base/text.h"
#include "foreign/cxx/cxx.h"

/* A tensor keeps this many sizes inside itself. */
enum { INLINE_SIZES = 5 };
/* Recent releases keep a flag in the top bit of the counts. */
#define COUNT_BITS 0x7fffffffU

enum torch_family torch_family_of(const mappings *memory, uintptr_t object) {
    if (rtti_is_a(memory, object, "N3c1010TensorImplE")) return FAMILY_TENSOR;
    if (rtti_is_a(memory, object, "N3c1011StorageImplE")) return FAMILY_STORAGE;
    if (rtti_is_a(memory, object, "N5torch8autograd12AutogradMetaE")) return FAMILY_AUTOGRAD_META;
    return rtti_is_a(memory, object, "N5torch8autograd4NodeE") ? FAMILY_NODE : FAMILY_NONE;
}

bool torch_is_intrusive(const mappings *memory, uintptr_t object) {
    return rtti_is_a(memory, object, "N3c1020intrusive_ptr_targetE");
}

uint32_t torch_strong_count(const struct torch_layout *layout, uintptr_t object) {
    return half_word_at(object + layout->strong_count) & COUNT_BITS;
}

uint32_t torch_weak_count(const struct torch_layout *layout, uintptr_t object) {
    return half_word_at(object + layout->weak_count) & COUNT_BITS;
}

static bool is_reversed(const struct wrapper_layout *wrapper, uintptr_t native) {
    return wrapper->to_wrapper && (word_at(native + wrapper->to_wrapper) & 1);
}

bool torch_native_owns_wrapper(const struct wrapper_layout *wrapper, uintptr_t native, uint32_t owners) {
    if (wrapper->ownership == OWNS_ONE_WAY) return is_reversed(wrapper, native);
    return wrapper->ownership == OWNED_BY_NATIVE || owners > 1;
}

bool torch_wrapper_owns_native(const struct wrapper_layout *wrapper, uintptr_t native) {
    return wrapper->ownership == OWNS_BOTH_WAYS ||
           (wrapper->ownership == OWNS_ONE_WAY && !is_reversed(wrapper, native));
}

static const char *dtype_name(const struct torch_layout *layout, uintptr_t tensor) {
    for (size_t i = 0; i < MOST_DTYPES && layout->tensor.dtype; i++) {
        if (layout->dtypes[i].code == (uint16_t)half_word_at(tensor + layout->tensor.dtype))
            return layout->dtypes[i].name;
    }
    return "";
}

uint64_t torch_describe_tensor(const struct torch_layout *layout, uintptr_t tensor, char *out, size_t size) {
    out[0] = '\0';
    uintptr_t sizes = tensor + layout->tensor.sizes;
    uint64_t rank = UINT64_MAX;
    if (layout->tensor.rank) rank = half_word_at(tensor + layout->tensor.rank);
    if (layout->tensor.sizes_end) rank = (word_at(tensor + layout->tensor.sizes_end) - sizes) / WORD;
    const char *dtype = dtype_name(layout, tensor);
    if (rank > INLINE_SIZES) {
        text_append(out, size, "%s", dtype);
        return 0;
    }
    const char *bits = strpbrk(dtype, "123456789");
    uint64_t bytes = bits ? strtoul(bits, NULL, 10) / 8 : dtype[0] != '\0';
    text_append(out, size, "(");
    for (uint64_t i = 0; i < rank; i++) {
        bytes *= word_at(sizes + i * WORD);
        text_append(out, size, "%s%ld", i ? ", " : "", (long)word_at(sizes + i * WORD));
    }
    text_append(out, size, "%s)%s%s", rank == 1 ? "," : "", dtype[0] ? " " : "", dtype);
    return bytes;
}
