#include "diagnose/advice/advice_rules.h"

enum {
    GROWTH = 1 << KIND_GROWTH,
    CHAIN = 1 << KIND_GRAPH_CHAIN,
    UNBREAKABLE = 1 << KIND_UNBREAKABLE_CYCLE,
    COLLECTABLE = 1 << KIND_COLLECTABLE_CYCLE,
    CYCLE = UNBREAKABLE | COLLECTABLE,
    LOST = 1 << KIND_LOST_REFERENCE,
    NATIVE = 1 << KIND_NATIVE_LEAK,
};

const char advice_for_recompiling[] =
    "torch.compile is compiling again and again, and keeps what each compilation made. TORCH_LOGS=recompiles shows the "
    "guard that fails. Compile once and outside the loop, pass changing values as tensors, and pad varying shapes or "
    "mark them dynamic";

static const char torchscript_growth[] =
    "TorchScript keeps every function that was ever traced or scripted, with its types, until the process ends. "
    "Trace once and reuse the result, or trace in a subprocess";
static const char native_growth[] =
    "the {owner} in {holder} keeps more and more in its native code, as a cache or a log would. Look for its own way "
    "to "
    "clear or bound that, try a newer release of its library, or replace it with a new one now and then";

/* clang-format off */
const struct advice_rule advice_rules[] = {
    {GROWTH, {.name = "autocast"}, {0},
     "autocast caches its cast of every leaf tensor that requires grad until the outermost autocast block ends. "
     "Enter autocast once per step, or pass cache_enabled=False"},
    {GROWTH, {.traits = IS_NATIVE, .name = "profiler"}, {0},
     "the profiler keeps its events, and with record_shapes their inputs, until it stops. "
     "Profile a few steps with torch.profiler.schedule, or turn record_shapes off"},
    {GROWTH, {.name = "c10d::RankLocal", .next_name = "Work"}, {0},
     "PyTorch keeps each functional collective, with its tensors, until its result is waited for. "
     "Use the result or call its wait(), on every rank"},
    {GROWTH, {.name = "=class finalize"}, {0},
     "weakref.finalize keeps its callback and arguments until its object dies, and these refer to that very object. "
     "Pass it neither the object nor one of its bound methods"},
    {GROWTH, {.name = "=cycle"}, {0},
     "itertools.cycle keeps a copy of every item that it has yielded. Loop with `while True: yield from loader` instead"},
    {GROWTH, {.traits = GROWS | IS_ROOT, .name = "running function"}, {0},
     "each step starts a thread or a call that never ends, and {object} keeps its locals. "
     "Stop and join the thread when it is no longer needed, or reuse one"},
    {GROWTH, {.name = "atexit"}, {0},
     "each atexit.register keeps its function, and a method's self, until the process ends. "
     "Call atexit.unregister when the object is done with, or use weakref.finalize"},
    {GROWTH, {.name = "=class Gcf"}, {0},
     "pyplot keeps every figure in {via} until it is closed. Call plt.close(figure) once it is saved or shown, or make "
     "it with matplotlib.figure.Figure(), which pyplot does not know of"},
    {GROWTH, {.name = "CompilationUnit"}, {0}, torchscript_growth},
    {GROWTH, {.name = "=ConcreteTypeStore"}, {0}, torchscript_growth},
    {GROWTH, {.via = "=_modules", .next_traits = GROWS}, {0},
     "a submodule is added to {holder} again and again, and none is removed. Delete each when it is done with, by `del` "
     "or its library's own call, or reuse one name"},
    {GROWTH, {.via = "_hooks", .next_traits = GROWS}, {0},
     "a hook is registered again and again, and {via} keeps every one with all that it refers to. "
     "Register it once, or keep the handle and call handle.remove()"},
    {GROWTH, {.traits = IS_TENSOR, .via = "=(reference)", .next_traits = GROWS, .next_name = "=OrderedDict"}, {0},
     "a hook is registered on this {object} again and again, and it keeps every one with all that it refers to. "
     "Register it once, or keep the handle and call handle.remove()"},
    {GROWTH, {.name = "_lru_cache_wrapper"}, {.traits = VIA_KEY},
     "the cache on {holder} keeps its arguments as keys, and on a method that includes self. "
     "Cache on the instance (functools.cached_property), key it by plain values, or give it a small maxsize"},
    {GROWTH, {.name = "_lru_cache_wrapper"}, {0},
     "the cache on {holder} keeps every call's arguments and result. Give it a small maxsize, or call cache_clear()"},
    {GROWTH, {.name = "WeakKeyDictionary"}, {0},
     "a WeakKeyDictionary drops an entry only when its key dies, and a value that refers to its own key prevents that. "
     "Have the value hold the key by weakref.proxy, or store it on the key itself"},
    {GROWTH, {.traits = GROWS, .name = "=traceback"}, {0},
     "raising the same exception object again adds the new frames, with their locals, to its traceback. "
     "Raise a new exception each time, or raise error.with_traceback(None)"},
    {GROWTH, {.via = "=__traceback__"}, {0},
     "each exception in {holder} keeps its traceback, and that keeps every frame's locals. "
     "Store str(error) or traceback.format_exc() instead"},
    {GROWTH, {.name = "=Task", .next_name = "coroutine"}, {.traits = GROWS, .next_name = "Future"},
     "tasks that never finish stay in {holder}, each with its coroutine's locals. "
     "Cancel a task when its result is no longer wanted"},
    {GROWTH, {.via = "=state", .next_traits = GROWS, .next_name = "defaultdict"}, {0},
     "the optimizer's state is keyed by parameter, and keeps those that have been replaced. "
     "Delete optimizer.state[old] when you replace a parameter, or update it in place"},
    {GROWTH, {.traits = GROWS, .name = "Queue"}, {0},
     "{holder} is filled faster than it is read. Give the queue a maxsize, or stop putting when nothing reads it"},
    {GROWTH, {.name = "Queue", .next_traits = GROWS}, {0},
     "this queue is filled faster than it is read. Give it a maxsize, or stop putting when nothing reads it"},
    {GROWTH, {.traits = IS_TENSOR, .via = "=grad_fn"}, {0},
     "each tensor in {holder} keeps its autograd history, and the activations saved in it. "
     "Store tensor.detach() or tensor.item(), and evaluate under torch.no_grad()"},
    {GROWTH, {.traits = IS_SMALL_VIEW}, {0},
     "each tensor in {holder} is a small view that keeps its whole storage alive. Store a copy: view.clone()"},
    {GROWTH, {.traits = GROWS | IS_TENSOR}, {0},
     "this tensor is replaced by a larger one every step, as by torch.cat. Reset it, crop it, or extend a copy"},
    {GROWTH, {.traits = GROWS | IS_CONTAINER, .name = "ict"}, {0},
     "{holder} gains entries and never drops any. Delete them when they are done with, or bound it as an LRU cache"},
    {GROWTH, {.traits = GROWS | IS_CONTAINER}, {0},
     "{holder} gains items and never drops any. Clear it when they have been used, keep only a summary of each, "
     "or bound it with collections.deque(maxlen=...)"},
    {GROWTH, {.traits = GROWS, .next_traits = IS_NATIVE}, {.is_named = true},
     native_growth},
    {GROWTH, {.traits = GROWS | IS_NATIVE}, {.is_named = true},
     native_growth},
    {GROWTH, {0}, {0},
     "{holder} holds more with every step. Release what is no longer needed, or put a bound on it"},

    {CHAIN, {.via = "=_buffers"}, {0},
     "a buffer is updated from a tensor that requires grad, so it keeps the history of every step. "
     "Update it under torch.no_grad(), or from a detached value"},
    {CHAIN, {.name = "_local"}, {0},
     "this thread's state is computed from its own last value with autograd on; torch.no_grad() holds only in the "
     "thread that entered it. Enter it in this thread, or detach() the state"},
    {CHAIN, {.traits = GROWS | IS_SCALAR, .next_name = "AddBackward"}, {0},
     "{holder} is a running sum of tensors that require grad, so it keeps the history of every step. "
     "Add loss.item() or loss.detach() instead"},
    {CHAIN, {0}, {0},
     "{holder} is computed from its own last value with autograd on, so it keeps the history of every step. "
     "Call detach() on it between steps, or update it under torch.no_grad()"},

    {UNBREAKABLE, {.traits = IS_FROZEN}, {0},
     "gc.freeze() has put this cycle out of the collector's reach. Call it once, before the loop, or call gc.unfreeze()"},
    {CYCLE, {.traits = IS_OPAQUE}, {0},
     "the extension type {object} holds Python objects but has no tp_traverse, so the collector cannot see through it. "
     "Give it tp_traverse, tp_clear and Py_TPFLAGS_HAVE_GC, or do not store it where what it holds can reach it"},
    {CYCLE, {.traits = IS_CONTEXT | VIA_ATTRIBUTE}, {.via = "=grad_fn"},
     "ctx.{via} holds an output, and an output's grad_fn is that same ctx. "
     "Keep it with ctx.save_for_backward, or store output.detach()"},
    {CYCLE, {.traits = IS_AUTOGRAD, .next_name = "SavedVariableHooks"}, {0},
     "the pack hook's result holds the tensor that it was given, whose grad_fn is the node that keeps that result. "
     "Pack tensor.detach() instead"},
    {CYCLE, {.traits = IS_FUNCTION | VIA_CELL}, {.traits = IS_NATIVE, .name = "Hook"},
     "the hook {object} captures {via}, which owns the node or tensor that the hook is registered on. "
     "Capture a weakref or a detached copy, or remove the hook by its handle"},
    {CYCLE, {.traits = IS_NATIVE, .name = "Hook"}, {0},
     "a hook refers to the tensor or node that it is registered on. "
     "Have it hold a weakref or a detached copy, or remove the hook by its handle"},
    {CYCLE, {.traits = IS_FUNCTION | VIA_CELL}, {.via = "=_backward_hooks"},
     "the hook {object} captures {via}, which owns the tensor that the hook is registered on. "
     "Capture a weakref or a detached copy, or remove the hook by its handle"},
    {CYCLE, {.traits = IS_TENSOR, .via = "=grad"}, {.name = "AccumulateGrad"},
     "backward(create_graph=True) gives the leaf a .grad whose history leads back to the leaf. "
     "Use torch.autograd.grad instead, or set .grad to None when you are done"},
    {CYCLE, {.traits = IS_CONTEXT, .next_traits = IS_TENSOR}, {.name = "CopySlices"},
     "a Function changes a view in place and saves it, so the view's history holds the view. "
     "Save a clone, or pass a tensor that is not a view"},
    {CYCLE, {.via = "=grad_fn", .next_traits = IS_CONTEXT}, {.name = "AccumulateGrad"},
     "the Function behind {next} returns a tensor that its input owns, and so gives it a history that leads back to "
     "that input. Return an alias from forward, such as tensor.detach()"},
    {CYCLE, {.via = "=grad_fn", .next_traits = IS_CONTEXT}, {.traits = IS_CLASS},
     "the Function behind {next} is defined anew on each call, and captures the owner of the tensor that it returns. "
     "Return an alias from forward, such as tensor.detach(), and define the Function once, at module level"},
    {CYCLE, {.traits = VIA_ATTRIBUTE}, {.via = "=_base"},
     "{via} leads to a view of the tensor that it is stored on, and a view keeps its base alive in C++. "
     "Store view.detach(), or keep the view elsewhere"},
    {CYCLE, {.traits = IS_NATIVE, .next_traits = IS_FUNCTION}, {.traits = IS_NATIVE, .name = "Future"},
     "a Future that never completes keeps its callbacks, and this one refers back to the Future's owner. "
     "Complete the Future, or have the callback hold a weakref"},
    {CYCLE, {.traits = IS_TENSOR | VIA_ATTRIBUTE}, {.via = "=grad_fn"},
     "{via} holds a tensor computed from the one that it is stored on, so its history leads back. "
     "Store a detached tensor, or delete the attribute after use"},
    {COLLECTABLE, {.traits = IS_CLASS}, {0},
     "{object} is defined anew on each call. A class is always in a cycle, and keeps what its methods capture. "
     "Define it once, at module level"},
    {COLLECTABLE, {.traits = IS_FUNCTION | VIA_CELL, .next_traits = IS_FUNCTION}, {0},
     "the nested {object} refers to itself through its closure, which keeps all else that it captures. "
     "Move it to module level and pass those as arguments, or `del {via}` before returning"},
    {COLLECTABLE, {.traits = VIA_LOCAL}, {.via = "=__traceback__"},
     "the local {via} holds an exception whose traceback holds this very frame. Delete it before returning"},
    {CYCLE, {.traits = VIA_ATTRIBUTE, .next_name = "method "}, {0},
     "{via} holds a bound method of the object that leads to it. Use weakref.WeakMethod, or a plain function"},
    {CYCLE, {.traits = VIA_ATTRIBUTE | VIA_USER_NAME}, {0},
     "{via} leads back to its own {object}. Make one link of the cycle a weakref, or clear {via} when you are done"},
    {CYCLE, {.traits = VIA_ATTRIBUTE}, {0},
     "{via} leads back to its own {object}. Make one link of the cycle a weakref, or clear {via} when you are done"},
    {CYCLE, {.traits = VIA_CELL}, {0},
     "{object} captures {via}, which leads back to it. Capture a weakref, or pass it as an argument"},
    {CYCLE, {.traits = IS_AUTOGRAD, .via = "=saved_tensors"}, {.via = "=_base"},
     "{object} saved a view of a tensor that was then written in place with a result of it, so that tensor's history "
     "holds its own view. Clone the view before it is used, write to a copy, or run under torch.no_grad()"},
    {CYCLE, {.traits = IS_TENSOR, .next_traits = IS_AUTOGRAD}, {0},
     "this tensor's autograd history leads back to the tensor itself. Keep a detached or cloned one there, do not write "
     "it in place, or run under torch.no_grad() if no gradient is needed"},
    {CYCLE, {.traits = IS_AUTOGRAD}, {0},
     "{object} keeps something whose autograd history leads back to it. Have it keep a detached tensor, or run under "
     "torch.no_grad() if no gradient is needed"},
    {UNBREAKABLE, {.traits = IS_NATIVE, .next_traits = IS_NATIVE}, {0},
     "{object} and {next} keep one another alive. Make one link a weak pointer, such as std::weak_ptr, or reset it "
     "when you are done"},
    {CYCLE, {0}, {0},
     "these objects keep one another alive. Make one link a weak reference, or clear it when you are done"},

    {LOST, {0}, {0},
     "native code took a reference to this {object} and never gave it back, so no Python code can free it. Look for a "
     "missing Py_DECREF or release in the extension or library that makes it or is passed it, on error paths too"},
    {NATIVE, {0}, {0},
     "native code allocated this block and lost its last pointer to it. Free it in the code that the native stack "
     "shows, or give it to an owner that will, such as a deleter or a capsule"},
};
/* clang-format on */
