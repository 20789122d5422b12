/* The interpreter's threads, modules and tables. */
#include "foreign/cpython/internals.h"

PyObject *cpython_modules(void) {
#if PY_VERSION_HEX >= 0x030C0000
    return *SHIFTED(&PyInterpreterState_Main()->imports.modules, modules);
#else
    return PyInterpreterState_Main()->modules;
#endif
}

bool cpython_is_finalizing(void) { return _PyRuntimeState_GetFinalizing(&_PyRuntime) != NULL; }

static const Py_tss_t *thread_key;

/* Every allocation asks, and PyGILState_GetThisThreadState gets to the same key through two more calls. */
PyThreadState *cpython_this_thread(void) {
    if (cpython_is_finalizing()) return NULL;
    const Py_tss_t *key = __atomic_load_n(&thread_key, __ATOMIC_RELAXED);
    return __builtin_expect(key && key->_is_initialized, 1) ? pthread_getspecific(key->_key)
                                                            : PyGILState_GetThisThreadState();
}

bool cpython_is_lasting(const PyThreadState *thread) {
    return (uintptr_t)thread - (uintptr_t)&_PyRuntime < sizeof(_PyRuntime);
}

/* From 3.15 the state is in a thread-local variable, and there is no key. */
void cpython_find_thread_key(void) {
#if PY_VERSION_HEX >= 0x030F0000
    const Py_tss_t *key = &(Py_tss_t)Py_tss_NEEDS_INIT;
#elif PY_VERSION_HEX >= 0x030C0000
    const Py_tss_t *key = &_PyRuntime.autoTSSkey;
#else
    const Py_tss_t *key = &_PyRuntime.gilstate.autoTSSkey;
#endif
    if (key->_is_initialized == 1 && pthread_getspecific(key->_key) == PyThreadState_Get())
        __atomic_store_n(&thread_key, key, __ATOMIC_RELAXED);
}

void cpython_pause_tracing(bool paused) {
    PyThreadState *thread = PyThreadState_Get();
#if PY_VERSION_HEX >= 0x030B0000
    (paused ? PyThreadState_EnterTracing : PyThreadState_LeaveTracing)(thread);
#else
    thread->tracing += paused ? 1 : -1;
#endif
}

/* In 3.9 the table belongs to the atexit module, whose tp_traverse shows it. */
void cpython_each_exit_handler(struct reference_visitor visitor) {
#if PY_VERSION_HEX >= 0x030E0000
    visitor.visit(visitor.context, NULL, *SHIFTED(&PyInterpreterState_Main()->atexit.callbacks, modules), true);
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
    const struct _Py_freelist *spare = SHIFTED(&PyInterpreterState_Main()->object_state.freelists.dictkeys, caches);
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
    const struct type_cache *cache = SHIFTED(&PyInterpreterState_Main()->types.type_cache, caches);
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

/* Before 3.11 this would number the classes' versions anew, and the bytecode's caches would take one class for another.
 */
void cpython_forget_cached_names(void) {
    if (PY_VERSION_HEX >= 0x030B0000) PyType_ClearCache();
}
