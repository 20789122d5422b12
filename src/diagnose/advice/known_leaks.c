#include "diagnose/advice/known_leaks.h"

#include <string.h>

static const struct known_leak known_leaks[] = {
    {KIND_LOST_REFERENCE,
     {"Backward", "PyAnomalyMetadata::assign_parent"},
     "anomaly mode with create_graph=True keeps a reference to each parent node",
     "https://github.com/pytorch/pytorch/pull/51610",
     "2.1.2"},
    {KIND_LOST_REFERENCE,
     {"ndarray (",
      ") longdouble,|) clongdouble,|) uint16,|) uint32,|) uint64,|) object_,|) str_,|) bytes_,|) datetime64,"},
     "torch.from_numpy keeps a reference to an array whose dtype it rejects",
     "https://github.com/pytorch/pytorch/pull/121156",
     "2.4.1"},
    {KIND_UNBREAKABLE_CYCLE,
     {"MaskedTensor*_masked_data", "GetDataBackward"},
     "MaskedTensor.get_data() returns the tensor's own data from a Function",
     "https://github.com/pytorch/pytorch/pull/137815",
     "2.8.0"},
    {KIND_UNBREAKABLE_CYCLE,
     {"CopySlices", "Backward*_base"},
     "a view that a Function marks dirty and saves is stored as if it were an input",
     "https://github.com/pytorch/pytorch/issues/160317",
     "2.13.0"},
    {KIND_COLLECTABLE_CYCLE,
     {"class PyTorchPickler", "serialized_storages"},
     "torch.save defines a class on each call that captures the saved storages",
     "https://github.com/pytorch/pytorch/pull/165204",
     "2.13.0"},
    {KIND_OPEN_SCOPE,
     {"", ""},
     "CUDAGraph::capture_end throws before it tells the allocator",
     "https://github.com/pytorch/pytorch/issues/180395",
     "2.14.1"},
    {KIND_LOST_REFERENCE,
     {"list*tuple (2 items)", "jit::python::flatten_rec"},
     "the JIT keeps the items of a dictionary when it refuses one of its values",
     "",
     ""},
    {KIND_LOST_REFERENCE,
     {"str", "jit::python::unflatten_rec"},
     "the JIT keeps a reference to each string that it puts back into a traced function's arguments",
     "",
     ""},
    {KIND_COLLECTABLE_CYCLE,
     {"class GetData", "MaskedTensor"},
     "MaskedTensor.get_data() defines a class on each call that captures the tensor",
     "",
     ""},
    {KIND_LOST_REFERENCE,
     {"Generator*CPUGeneratorImpl", "_reconstruct"},
     "Generator.__setstate__ keeps two references to the generator",
     "",
     ""},
    {KIND_LOST_REFERENCE,
     {"UntypedStorage", "THPStorage_pynew"},
     "a storage is never freed if its constructor refuses one of its items",
     "",
     ""},
    {KIND_UNBREAKABLE_CYCLE,
     {"register_multi_grad_hook*grad_fns", "AccumulateGrad"},
     "register_multi_grad_hook captures the nodes that own its tensors",
     "",
     ""},
    {KIND_GROWTH,
     {"ran_hook > defaultdict", "wrapped_fn"},
     "register_multi_grad_hook remembers each backward pass in its mode any",
     "",
     ""},
    {KIND_UNBREAKABLE_CYCLE,
     {"BackwardHook > grad_outputs", "setup_output_hook"},
     "a module's backward hook keeps its grad_outputs if the gradient of its input is not asked for",
     "",
     ""},
    {KIND_UNBREAKABLE_CYCLE,
     {"PyFunctionTensorPostAccGradHooks", "_post_accumulate_grad_hooks"},
     "a tensor does not show its post-accumulate hooks to the collector",
     "",
     ""},
    {KIND_UNBREAKABLE_CYCLE,
     {"__traceback__", "PythonFutureWrapper"},
     "a failed Future hides its exception from the collector",
     "",
     ""},
    {KIND_UNBREAKABLE_CYCLE,
     {"ivalue::Future*PythonFutureWrapper", "PythonFunctionGuard"},
     "a Future with a callback owns itself until it is completed",
     "",
     ""},
    {KIND_GROWTH,
     {"_EvalCacheLoader > eval_cache", "torch.fx.graph_module"},
     "torch.fx keeps the source of every GraphModule that it has generated",
     "",
     ""},
};

static bool shows(const text *evidence, const char *choices) {
    for (const char *choice = choices;; choice++) {
        char pattern[80];
        int length = (int)strcspn(choice, "|");
        TEXT_SET(pattern, "%.*s", length, choice);
        if (text_matches(text_get(evidence), pattern)) return true;
        choice += length;
        if (!*choice) return false;
    }
}

const struct known_leak *known_leaks_find(const struct diagnosis *diagnosis, const struct finding *finding,
                                          const char *torch_version) {
    text evidence = {0};
    finding_spell_path(diagnosis, finding, &evidence);
    for (size_t i = 0; i < finding->native_line_count; i++)
        text_add(&evidence, "\n%s", diagnosis_text(diagnosis, finding->native_stack[i]));
    if (finding->line_count) text_add(&evidence, "\n%s", diagnosis_text(diagnosis, finding->allocated_at[0].function));
    const struct known_leak *found = NULL;
    for (const struct known_leak *leak = known_leaks; leak < known_leaks + COUNT_OF(known_leaks); leak++) {
        bool is_fixed = leak->free_release[0] && strverscmp(torch_version, leak->free_release) >= 0;
        if (leak->kind != finding->kind || !torch_version[0] || is_fixed) continue;
        if (shows(&evidence, leak->evidence[0]) && shows(&evidence, leak->evidence[1])) found = leak;
    }
    vec_free(&evidence);
    return found;
}

size_t known_leaks_number(const struct known_leak *leak) { return leak ? (size_t)(leak - known_leaks) + 1 : 0; }

const struct known_leak *known_leaks_numbered(size_t number) {
    return number - 1 < COUNT_OF(known_leaks) ? &known_leaks[number - 1] : NULL;
}
