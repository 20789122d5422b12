#include "diagnose/explain/native_fields.h"

/* An object is matched by its traits, and by a pattern for its name. The first row that fits applies. */
static const struct field {
    uint32_t from_traits;
    const char *from;
    uint32_t to_traits;
    const char *to;
    const char *name;
} fields[] = {
    {0, "", 0, "PyFunctionTensorPreHook", "register_hook()"},
    {0, "", 0, "PyFunctionTensorPostAccGradHooks", "register_post_accumulate_grad_hook()"},
    {IS_AUTOGRAD, "", 0, "PyFunctionPreHook", "register_prehook()"},
    {IS_TENSOR, "", 0, "PyFunctionPreHook", "register_hook()"},
    {IS_AUTOGRAD, "", 0, "PyFunctionPostHook", "register_hook()"},
    {0, "PyFunctionTensorPreHook", IS_CONTAINER, "", "_backward_hooks"},
    {0, "PyFunctionTensorPostAccGradHooks", IS_CONTAINER, "", "_post_accumulate_grad_hooks"},
    {0, "PyFunctionP*Hook", IS_CONTAINER, "", "hooks"},
    {IS_AUTOGRAD, "", 0, "SavedVariableHooks", "saved_tensors"},
    {0, "PySavedVariableHooks", IS_FUNCTION, "", "pack_hook or unpack_hook"},
    {0, "PySavedVariableHooks", 0, "", "pack_hook()"},
    {IS_AUTOGRAD, "", 0, "AnomalyMetadata", "metadata"},
    {0, "PyAnomalyMetadata", IS_CONTAINER, "", "metadata"},
    {0, "CopySlices", IS_AUTOGRAD, "", "_wrapped_node"},
    {IS_AUTOGRAD, "", IS_TENSOR, "", "saved_tensors"},
    {IS_TENSOR, "", 0, "UntypedStorage", "untyped_storage()"},
    {IS_ROOT, "atexit", 0, "", "register()"},
    {0, "Future", 0, "PythonFunctionGuard", "add_done_callback()"},
    {0, "PythonFunctionGuard", 0, "", "callback"},
    {0, "BatchedTensorImpl", IS_TENSOR, "", "value"},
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
