#include "foreign/cpython/cpython.h"

#include <dlfcn.h>
#include <pthread.h>

/* Some releases' internal headers define these a second time. */
#if PY_VERSION_HEX < 0x030D0000
#undef _PyGC_FINALIZED
#endif
#include <internal/pycore_ceval.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#if PY_VERSION_HEX >= 0x030B0000
#include <internal/pycore_dict.h>
#include <internal/pycore_frame.h>
#endif

#include "base/hash.h"
#include "base/text.h"

PyThreadState *cpython_this_thread(void) {
    return _PyRuntimeState_GetFinalizing(&_PyRuntime) ? NULL : PyGILState_GetThisThreadState();
}

#if PY_VERSION_HEX >= 0x030C0000
bool cpython_call_on_own_thread(PyThreadState *thread, int (*function)(void *)) {
    (void)thread, (void)function;
    return false;
}

bool cpython_call_soon(PyThreadState *thread, int (*function)(void *)) {
    return thread->interp == PyInterpreterState_Main() &&
           _PyEval_AddPendingCall(thread->interp, function, NULL, 0) == 0;
}
#else
static int (*wanted_call)(void *);
static _Thread_local Py_tracefunc jobs_profiler __attribute__((tls_model("initial-exec")));

static void set_own_profiler(PyThreadState *thread, Py_tracefunc profiler) {
    thread->c_profilefunc = profiler;
    bool on = profiler && !thread->tracing;
#if PY_VERSION_HEX >= 0x030B0000
    if (on) thread->cframe->use_tracing = 255;
#elif PY_VERSION_HEX >= 0x030A0000
    if (on) thread->cframe->use_tracing = 1;
#else
    if (on) thread->use_tracing = 1;
#endif
}

/* The interpreter works out afresh whether to go on tracing when this returns. */
static int profile_once(PyObject *self, PyFrameObject *frame, int event, PyObject *argument) {
    set_own_profiler(PyThreadState_Get(), jobs_profiler);
    if (jobs_profiler && jobs_profiler(self, frame, event, argument) != 0) return -1;
    return __atomic_load_n(&wanted_call, __ATOMIC_RELAXED)(NULL);
}

/* Pending calls wait for the main thread here, and it may be asleep in a join. Any other thread borrows its own
 * profile hook for one event, which it passes on. */
bool cpython_call_on_own_thread(PyThreadState *thread, int (*function)(void *)) {
    if (thread->interp != PyInterpreterState_Main() || thread->thread_id == _PyRuntime.main_thread) return false;
    __atomic_store_n(&wanted_call, function, __ATOMIC_RELAXED);
    if (thread->c_profilefunc != profile_once) jobs_profiler = thread->c_profilefunc;
    set_own_profiler(thread, profile_once);
    return true;
}

bool cpython_call_soon(PyThreadState *thread, int (*function)(void *)) {
    return thread->interp == PyInterpreterState_Main() && Py_AddPendingCall(function, NULL) == 0;
}
#endif

static struct _gc_runtime_state *collector(void) { return &PyInterpreterState_Main()->gc; }

const int *cpython_collecting_flag(void) { return &collector()->collecting; }

uint64_t cpython_full_collections(void) {
    const PyInterpreterState *interpreter = PyInterpreterState_Main();
    return interpreter ? (uint64_t)__atomic_load_n(&interpreter->gc.generation_stats[NUM_GENERATIONS - 1].collections,
                                                   __ATOMIC_RELAXED)
                       : 0;
}

void cpython_abandon_collection(void) { collector()->collecting = 0; }

bool cpython_allow_collections(bool allowed) {
    bool before = collector()->enabled;
    collector()->enabled = allowed;
    return before;
}

enum { FROZEN_BY_THE_JOB = 4096 };

static PyGC_Head *next_link(const PyGC_Head *link) { return (PyGC_Head *)(link->_gc_next & ~(uintptr_t)3); }

/* The lists of the three generations, then the permanent one. */
static PyGC_Head *collector_list(int index) {
    struct _gc_runtime_state *state = collector();
    if (index == NUM_GENERATIONS) return &state->permanent_generation.head;
#if PY_VERSION_HEX >= 0x030E0000
    /* Patch releases name the generations differently, but keep them just before the permanent one. */
    size_t first =
        offsetof(struct _gc_runtime_state, permanent_generation) - NUM_GENERATIONS * sizeof(struct gc_generation);
    return &((struct gc_generation *)((char *)state + first))[index].head;
#else
    return &state->generations[index].head;
#endif
}

PyObject *cpython_modules(void) {
#if PY_VERSION_HEX >= 0x030C0000
    return PyInterpreterState_Main()->imports.modules;
#else
    return PyInterpreterState_Main()->modules;
#endif
}

bool cpython_collector_is_armed(void) {
    const PyGC_Head *frozen = collector_list(NUM_GENERATIONS);
    size_t count = 0;
    /* Python itself freezes a few hundred immortal objects. */
    for (const PyGC_Head *link = frozen; count < FROZEN_BY_THE_JOB && next_link(link) != frozen; link = next_link(link))
        count++;
    return collector()->enabled && count < FROZEN_BY_THE_JOB;
}

bool cpython_layout_matches(void) {
    PyObject *sys = PyDict_GetItemString(PyImport_GetModuleDict(), "sys");
    if (!sys || !PyModule_Check(sys) || PyModule_GetDict(sys) != PyInterpreterState_Main()->sysdict) return false;
#if PY_VERSION_HEX < 0x030E0000
    if (collector()->generation0 != collector_list(0)) return false;
#endif
    return collector()->garbage && (unsigned)collector()->enabled <= 1;
}

void cpython_each_tracked(void (*visit)(void *context, PyObject *object, bool frozen), void *context) {
    for (int index = 0; index <= NUM_GENERATIONS; index++) {
        PyGC_Head *list = collector_list(index);
        for (PyGC_Head *link = list; (link = next_link(link)) != list;) {
            visit(context, (PyObject *)(link + 1), index == NUM_GENERATIONS);
        }
    }
}

void cpython_pause_tracing(bool paused) {
    PyThreadState *thread = PyThreadState_Get();
#if PY_VERSION_HEX >= 0x030B0000
    (paused ? PyThreadState_EnterTracing : PyThreadState_LeaveTracing)(thread);
#else
    thread->tracing += paused ? 1 : -1;
#endif
}

bool cpython_uses_pymalloc(void) {
    const char *(*allocator_name)(void) = NULL;
    *(void **)&allocator_name = dlsym(RTLD_DEFAULT, "_PyMem_GetCurrentAllocatorName");
    const char *name = allocator_name ? allocator_name() : NULL;
    return name && text_equal(name, "pymalloc");
}

/* A pool's header is four pointers, its arena's index, its size class and two offsets. Its blocks follow. */
enum { POOL_BYTES = PY_VERSION_HEX >= 0x030A0000 ? 16384 : 4096, POOL_HEADER_BYTES = 48 };

size_t cpython_pooled_size(const void *pointer) {
    const unsigned *numbers = (const unsigned *)((uintptr_t)pointer / POOL_BYTES * POOL_BYTES + 4 * sizeof(void *));
    return ((size_t)(numbers[1] & 31) + 1) * 16;
}

/* The second of the offsets is that of the last block that fits. */
size_t cpython_pool_at(uintptr_t page) {
    const unsigned *numbers = (const unsigned *)(page + 4 * sizeof(void *));
    bool is_pool = page % POOL_BYTES == 0 && numbers[1] < 32 && numbers[2] <= POOL_BYTES &&
                   numbers[3] == POOL_BYTES - cpython_pooled_size((void *)page);
    return is_pool ? POOL_BYTES : 0;
}

/* Its pools are begun in order, and each counts its blocks in its first field. */
int64_t cpython_arena_use(uintptr_t arena, size_t size) {
    int64_t bytes = 0;
    for (uintptr_t pool = (arena + POOL_BYTES - 1) / POOL_BYTES * POOL_BYTES;
         pool + POOL_BYTES <= arena + size && cpython_pool_at(pool); pool += POOL_BYTES)
        bytes += (int64_t)(*(const unsigned *)pool * cpython_pooled_size((void *)pool));
    return bytes;
}

bool cpython_starts_pooled_block(const void *pointer) {
    size_t offset = (uintptr_t)pointer % POOL_BYTES;
    return offset >= POOL_HEADER_BYTES && (offset - POOL_HEADER_BYTES) % cpython_pooled_size(pointer) == 0;
}

/* In 3.9 the table belongs to the atexit module, whose tp_traverse shows it. */
void cpython_each_exit_handler(struct reference_visitor visitor) {
#if PY_VERSION_HEX >= 0x030E0000
    visitor.visit(visitor.context, NULL, PyInterpreterState_Main()->atexit.callbacks, true);
#elif PY_VERSION_HEX >= 0x030A0000
    const struct atexit_state *state = &PyInterpreterState_Main()->atexit;
    for (int i = 0; i < state->ncallbacks; i++) {
        if (!state->callbacks[i]) continue;
        visitor.visit(visitor.context, NULL, state->callbacks[i]->func, true);
        visitor.visit(visitor.context, NULL, state->callbacks[i]->args, true);
        visitor.visit(visitor.context, NULL, state->callbacks[i]->kwargs, true);
    }
#else
    (void)visitor;
#endif
}

void cpython_each_spare_table(void (*visit)(void *context, const void *table), void *context) {
#if PY_VERSION_HEX >= 0x030E0000
    const struct _Py_freelist *spare = &PyInterpreterState_Main()->object_state.freelists.dictkeys;
    void *const *table = spare->freelist;
    for (Py_ssize_t i = 0; table && i < spare->size; i++, table = *table) visit(context, table);
#elif PY_VERSION_HEX >= 0x030D0000
    const struct _Py_dictkeys_freelist *spare = &PyInterpreterState_Main()->object_state.freelists.dictkeys;
    for (int i = 0; i < spare->numfree; i++) visit(context, spare->items[i]);
#elif PY_VERSION_HEX >= 0x030A0000
    const struct _Py_dict_state *spare = &PyInterpreterState_Main()->dict_state;
    for (int i = 0; i < spare->keys_numfree; i++) visit(context, spare->keys_free_list[i]);
#else
    (void)visit, (void)context;
#endif
}

bool cpython_is_unlisted_spare_table(const void *block, size_t size) {
    enum { SLOTS = 8, ENTRIES = 5 };
    const struct {
        size_t references, slots;
        void *lookup;
        size_t usable, used;
        char indices[SLOTS];
        void *entries[ENTRIES][3];
    } *table = block;
    return PY_VERSION_HEX < 0x030A0000 && size >= sizeof *table && table->references == 0 && table->slots == SLOTS &&
           table->lookup && table->used <= ENTRIES && table->usable <= ENTRIES - table->used;
}

void cpython_each_cached_name(void (*visit)(void *context, PyObject *name), void *context) {
#if PY_VERSION_HEX >= 0x030A0000
#if PY_VERSION_HEX >= 0x030C0000
    const struct type_cache *cache = &PyInterpreterState_Main()->types.type_cache;
#else
    const struct type_cache *cache = &PyInterpreterState_Main()->type_cache;
#endif
    for (size_t i = 0; i < sizeof cache->hashtable / sizeof *cache->hashtable; i++) {
        if (cache->hashtable[i].name) visit(context, cache->hashtable[i].name);
    }
#else
    (void)visit, (void)context;
#endif
}

static int local_count(const PyCodeObject *code) {
#if PY_VERSION_HEX >= 0x030B0000
    return code->co_nlocalsplus;
#else
    return code->co_nlocals + (int)(PyTuple_GET_SIZE(code->co_cellvars) + PyTuple_GET_SIZE(code->co_freevars));
#endif
}

static PyObject *local_name(const PyCodeObject *code, Py_ssize_t index) {
#if PY_VERSION_HEX >= 0x030B0000
    return PyTuple_GET_ITEM(code->co_localsplusnames, index);
#else
    if (index < code->co_nlocals) return PyTuple_GET_ITEM(code->co_varnames, index);
    index -= code->co_nlocals;
    Py_ssize_t cells = PyTuple_GET_SIZE(code->co_cellvars);
    return index < cells ? PyTuple_GET_ITEM(code->co_cellvars, index)
                         : PyTuple_GET_ITEM(code->co_freevars, index - cells);
#endif
}

/* From 3.14 its low bits mark a borrowed reference or an integer. */
static uintptr_t frame_slot(const python_frame *frame, int index) {
#if PY_VERSION_HEX >= 0x030E0000
    return frame->localsplus[index].bits;
#elif PY_VERSION_HEX >= 0x030B0000
    return (uintptr_t)frame->localsplus[index];
#else
    return (uintptr_t)frame->f_localsplus[index];
#endif
}

const void *cpython_frame_self(const python_frame *frame) {
    const PyCodeObject *code = cpython_frame_code(frame);
    if (!code->co_argcount && !(code->co_flags & CO_VARARGS)) return NULL;
    PyObject *first = (PyObject *)(frame_slot(frame, 0) & ~(uintptr_t)3);
    if (first && PyCell_Check(first)) first = PyCell_GET(first);
    return first && PyTuple_CheckExact(first) && Py_SIZE(first) ? PyTuple_GET_ITEM(first, 0) : first;
}

static uint64_t state_of(const PyObject *iterator) {
    const PyTypeObject *type = iterator->ob_type;
    bool shows_progress = type == &PyRangeIter_Type || type == &PyListIter_Type || type == &PyTupleIter_Type ||
                          type == &PyEnum_Type || type == &PyDictIterKey_Type || type == &PyDictIterValue_Type ||
                          type == &PyDictIterItem_Type || type == &PySetIter_Type;
    uint64_t state = 0;
    for (size_t i = sizeof(PyObject) / sizeof(uintptr_t);
         shows_progress && i < (size_t)type->tp_basicsize / sizeof(uintptr_t); i++) {
        state = hash_mix(state, ((const uintptr_t *)iterator)[i]);
    }
    return state;
}

/* Each `with` keeps its __exit__ among the iterators. Whatever else lies there only makes this stop too early, at a
 * slot that is in use all the same. */
uint64_t cpython_iterator_state(const python_frame *frame, uint8_t iterators) {
    for (int index = local_count(cpython_frame_code(frame));; index++) {
        uintptr_t slot = frame_slot(frame, index);
        const PyObject *object = slot & 3 ? NULL : (PyObject *)slot;
        const PyTypeObject *type = object ? object->ob_type : NULL;
        if (type == &PyMethod_Type || type == &PyCFunction_Type) continue;
        if (--iterators == 0) return object ? state_of(object) : 0;
    }
}

bool cpython_frame_hides_locals(const python_frame *frame) {
#if PY_VERSION_HEX >= 0x030B0000 && PY_VERSION_HEX < 0x030E0000
    return frame->stacktop < 0;
#else
    (void)frame;
    return false;
#endif
}

/* A running frame does not say how much of its evaluation stack is in use, so those slots may be stale. */
void cpython_each_local(python_frame *frame, struct reference_visitor visitor) {
    PyCodeObject *code = cpython_frame_code(frame);
    if (!code) return;
    int locals = local_count(code);
    for (int i = 0; i < locals + code->co_stacksize; i++) {
        uintptr_t slot = frame_slot(frame, i);
        if (slot && !(slot & 3))
            visitor.visit(visitor.context, i < locals ? local_name(code, i) : NULL, (PyObject *)slot, i < locals);
    }
}

void cpython_each_frame_part(python_frame *frame, struct reference_visitor visitor) {
#if PY_VERSION_HEX >= 0x030E0000
    void *parts[] = {frame->frame_obj, (void *)(frame->f_funcobj.bits & ~(uintptr_t)3)};
#elif PY_VERSION_HEX >= 0x030C0000
    void *parts[] = {frame->frame_obj, frame->f_funcobj};
#elif PY_VERSION_HEX >= 0x030B0000
    void *parts[] = {frame->frame_obj, frame->f_func};
#else
    void *parts[] = {frame};
#endif
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (parts[i]) visitor.visit(visitor.context, NULL, parts[i], false);
    }
}

void cpython_each_free_variable(PyFunctionObject *function, struct reference_visitor visitor) {
    if (!function->func_closure) return;
    const PyCodeObject *code = (PyCodeObject *)function->func_code;
    Py_ssize_t count = PyTuple_GET_SIZE(function->func_closure);
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *name = local_name(code, local_count(code) - count + i);
        visitor.visit(visitor.context, name, PyTuple_GET_ITEM(function->func_closure, i), true);
    }
}

python_frame *cpython_frame_of(PyObject *object) {
    bool generator = PyGen_CheckExact(object) || PyCoro_CheckExact(object) || PyAsyncGen_CheckExact(object);
#if PY_VERSION_HEX >= 0x030B0000
    if (PyFrame_Check(object)) {
        python_frame *frame = ((PyFrameObject *)object)->f_frame;
        return frame->owner == FRAME_OWNED_BY_FRAME_OBJECT ? frame : NULL;
    }
    if (!generator || ((PyGenObject *)object)->gi_frame_state >= FRAME_CLEARED) return NULL;
    return (python_frame *)&((PyGenObject *)object)->gi_iframe;
#else
    (void)generator; /* it refers to a frame object */
    return PyFrame_Check(object) ? (PyFrameObject *)object : NULL;
#endif
}

#if PY_VERSION_HEX >= 0x030B0000
static PyObject **inline_values(PyObject *object) {
    if (!PyType_HasFeature(Py_TYPE(object), Py_TPFLAGS_MANAGED_DICT)) return NULL;
#if PY_VERSION_HEX >= 0x030D0000
    if (!PyType_HasFeature(Py_TYPE(object), Py_TPFLAGS_INLINE_VALUES)) return NULL;
    PyDictValues *values = (PyDictValues *)((char *)object + Py_TYPE(object)->tp_basicsize);
    return values->valid ? values->values : NULL;
#elif PY_VERSION_HEX >= 0x030C0000
    uintptr_t dict_or_values = ((uintptr_t *)object)[-3];
    return dict_or_values & 1 ? (PyObject **)(dict_or_values + 1) : NULL;
#else
    return ((PyObject ***)object)[-4];
#endif
}
#endif

void cpython_each_inline_attribute(PyObject *object, struct reference_visitor visitor) {
#if PY_VERSION_HEX >= 0x030B0000
    PyObject **values = inline_values(object);
    PyDictKeysObject *keys = values ? ((PyHeapTypeObject *)Py_TYPE(object))->ht_cached_keys : NULL;
    for (Py_ssize_t i = 0; keys && i < keys->dk_nentries; i++) {
        const PyDictUnicodeEntry *entries = (const void *)(keys->dk_indices + ((size_t)1 << keys->dk_log2_index_bytes));
        if (values[i]) visitor.visit(visitor.context, entries[i].me_key, values[i], true);
    }
#else
    (void)object, (void)visitor;
#endif
}

PyObject *cpython_instance_dict(PyObject *object) {
#if PY_VERSION_HEX >= 0x030B0000
    if (PyType_HasFeature(Py_TYPE(object), Py_TPFLAGS_MANAGED_DICT)) {
        uintptr_t dict_or_values = ((uintptr_t *)object)[-3];
        return dict_or_values & 1 ? NULL : (PyObject *)dict_or_values;
    }
#endif
    PyObject **slot = _PyObject_GetDictPtr(object);
    return slot ? *slot : NULL;
}

size_t cpython_preheader_size(PyTypeObject *type) {
    size_t size = PyType_IS_GC(type) ? sizeof(PyGC_Head) : 0;
#if PY_VERSION_HEX >= 0x030C0000
    if (PyType_HasFeature(type, Py_TPFLAGS_PREHEADER)) size += 2 * sizeof(PyObject *);
#elif PY_VERSION_HEX >= 0x030B0000
    if (PyType_HasFeature(type, Py_TPFLAGS_MANAGED_DICT)) size += 2 * sizeof(PyObject *);
#endif
    return size;
}

PyWeakReference *cpython_weak_references(PyObject *object) {
    Py_ssize_t offset = Py_TYPE(object)->tp_weaklistoffset;
    return offset ? *(PyWeakReference **)((char *)object + offset) : NULL;
}

/* A reference has forgotten its object by the time of its callback, but not the object's hash, which by default is its
 * address without these bits. */
enum { ALIGNMENT_BITS = 4 };

/* The reference must stay on the collector's lists, which moves it from there to call its callback. */
bool cpython_watch(PyObject *object, PyObject *callback) {
    for (const PyWeakReference *weak = cpython_weak_references(object); weak; weak = weak->wr_next) {
        if (weak->wr_callback == callback) return true;
    }
    if ((uintptr_t)object % (1 << ALIGNMENT_BITS)) return true;
    PyObject *reference = PyWeakref_NewRef(object, callback);
    if (!reference) return false;
    ((PyWeakReference *)reference)->hash = (Py_hash_t)((uintptr_t)object >> ALIGNMENT_BITS);
    return true;
}

PyObject *cpython_end_watch(PyObject *reference) {
    PyWeakReference *weak = (PyWeakReference *)reference;
    if (!PyWeakref_CheckRefExact(reference) || weak->wr_object != Py_None || weak->hash == -1) return NULL;
    PyObject *object = (PyObject *)((uintptr_t)weak->hash << ALIGNMENT_BITS);
    weak->hash = -1;
    Py_DECREF(reference);
    return object;
}

bool cpython_is_linked(const PyObject *object, bool (*readable)(uintptr_t address, size_t size)) {
    const PyGC_Head *link = (const PyGC_Head *)object - 1;
    const PyGC_Head *next = readable((uintptr_t)link, sizeof(*link)) ? next_link(link) : NULL;
    return next && (uintptr_t)next % sizeof(void *) == 0 && readable((uintptr_t)next, sizeof(*next)) &&
           (next->_gc_prev & ~(uintptr_t)3) == (uintptr_t)link;
}

/* Before 3.12, statically allocated objects start at a count of almost a billion. */
bool cpython_is_immortal(const PyObject *object) { return (uint32_t)object->ob_refcnt >= 1U << 29; }

size_t cpython_interpreter_size(void) { return sizeof(PyInterpreterState); }

void cpython_text(PyObject *string, char *out, size_t size) {
    size_t used = 0;
    Py_ssize_t length = PyUnicode_Check(string) && PyUnicode_IS_COMPACT(string) ? PyUnicode_GET_LENGTH(string) : 0;
    for (Py_ssize_t i = 0; i < length && used + 5 <= size; i++) {
        Py_UCS4 point = PyUnicode_READ_CHAR(string, i);
        /* Python stores a byte of a file name that is not UTF-8 as a lone surrogate. */
        if (point < 0x80 || (point >= 0xdc80 && point <= 0xdcff)) {
            out[used++] = (char)(point & 0xff);
            continue;
        }
        int following = 1 + (point >= 0x800) + (point >= 0x10000);
        out[used++] = (char)((0xff80U >> following | point >> (6 * following)) & 0xff);
        while (following--) out[used++] = (char)(0x80 | ((point >> (6 * following)) & 0x3f));
    }
    out[used] = '\0';
}

#if PY_VERSION_HEX >= 0x030B0000
python_frame *cpython_running_frame_of(PyObject *frame_object) {
    python_frame *frame = ((PyFrameObject *)frame_object)->f_frame;
    return frame->owner == FRAME_OWNED_BY_FRAME_OBJECT ? NULL : frame;
}

bool cpython_frame_is_threads(const python_frame *frame) { return frame->owner == FRAME_OWNED_BY_THREAD; }

PyObject *cpython_frame_object(const python_frame *frame) { return (PyObject *)frame->frame_obj; }
#else
python_frame *cpython_running_frame_of(PyObject *frame_object) {
    (void)frame_object;
    return NULL;
}

bool cpython_frame_is_threads(const python_frame *frame) { return frame->f_gen == NULL; }

PyObject *cpython_frame_object(const python_frame *frame) { return (PyObject *)frame; }
#endif
