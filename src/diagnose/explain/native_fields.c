#include "diagnose/explain/native_fields.h"

/* An object is matched by its traits, and by a pattern for its name. The first row that fits applies. */
static const struct field {
    uint32_t from_traits;
    uint32_t to_traits;
    const char *from;
    const char *to;
    const char *name;
} fields[] = {
    {0, 0, "", "PyFunctionTensorPreHook", "register_hook()"},
    {0, 0, "", "PyFunctionTensorPostAccGradHooks", "register_post_accumulate_grad_hook()"},
    {IS_AUTOGRAD, 0, "", "PyFunctionPreHook", "register_prehook()"},
    {IS_TENSOR, 0, "", "PyFunctionPreHook", "register_hook()"},
    {IS_AUTOGRAD, 0, "", "PyFunctionPostHook", "register_hook()"},
    {0, IS_CONTAINER, "PyFunctionTensorPreHook", "", "_backward_hooks"},
    {0, IS_CONTAINER, "PyFunctionTensorPostAccGradHooks", "", "_post_accumulate_grad_hooks"},
    {0, IS_CONTAINER, "PyFunctionP*Hook", "", "hooks"},
    {IS_AUTOGRAD, 0, "", "SavedVariableHooks", "saved_tensors"},
    {0, IS_FUNCTION, "PySavedVariableHooks", "", "pack_hook or unpack_hook"},
    {0, 0, "PySavedVariableHooks", "", "pack_hook()"},
    {IS_AUTOGRAD, 0, "", "AnomalyMetadata", "metadata"},
    {0, IS_CONTAINER, "PyAnomalyMetadata", "", "metadata"},
    {0, IS_AUTOGRAD, "CopySlices", "", "_wrapped_node"},
    {IS_AUTOGRAD, IS_TENSOR, "", "", "saved_tensors"},
    {IS_TENSOR, 0, "", "UntypedStorage", "untyped_storage()"},
    {IS_ROOT, 0, "atexit", "", "register()"},
    {0, 0, "Future", "PythonFunctionGuard", "add_done_callback()"},
    {0, 0, "PythonFunctionGuard", "", "callback"},
    {0, IS_TENSOR, "BatchedTensorImpl", "", "value"},
};

static bool fits(const struct diagnosis *diagnosis, const struct hop *hop, uint32_t traits, const char *pattern) {
    return (hop->traits & traits) == traits && hop->name && text_matches(diagnosis_text(diagnosis, hop->name), pattern);
}

void native_fields_name(struct diagnosis *diagnosis, struct hop *hops, size_t count) {
    for (struct hop *hop = hops; hop + 1 < hops + count; hop++) {
        for (const struct field *field = fields; field < fields + COUNT_OF(fields); field++) {
            if (!text_equal(diagnosis_text(diagnosis, hop->via), NATIVE_FIELD)) break;
            if (!fits(diagnosis, hop, field->from_traits, field->from) ||
                !fits(diagnosis, hop + 1, field->to_traits, field->to))
                continue;
            hop->via = names_add(&diagnosis->names, field->name);
            hop->traits |= VIA_MEMBER;
        }
    }
}
