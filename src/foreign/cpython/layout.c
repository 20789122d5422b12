/* Checks the running interpreter against the headers that Stanch was built with, which may be those of another patch
 * release or distribution. Patch releases of 3.14 have added fields to the interpreter's state, so the parts of that
 * which come after them are looked for. */
#include "foreign/cpython/internals.h"

#include <sys/mman.h>

#include "base/mappings.h"
#include "base/text.h"

enum { FURTHEST_SHIFT = 512 };

struct layout_shifts layout_shifts;

static const char *mismatch(const char *part) {
    static char words[256];
    const char *version = Py_GetVersion();
    TEXT_SET(words,
             "the layout of %s in this Python %.*s is not that of " PY_VERSION
             ", for which Stanch was built; install Stanch from source with this Python",
             part, (int)strcspn(version, " "), version);
    return words;
}

#if PY_VERSION_HEX >= 0x030D0000
/* The interpreter describes itself, for debuggers. */
#define DIFFERS(part, type, field, name) (_PyRuntime.debug_offsets.part.name != offsetof(type, field))

static const char *check_description(void) {
    if (DIFFERS(runtime_state, _PyRuntimeState, _finalizing, finalizing)) return mismatch("the runtime's state");
    if (DIFFERS(interpreter_state, PyInterpreterState, gc, gc)) return mismatch("the interpreter's state");
    if (DIFFERS(thread_state, PyThreadState, current_frame, current_frame) ||
        DIFFERS(thread_state, PyThreadState, thread_id, thread_id))
        return mismatch("a thread's state");
    if (DIFFERS(interpreter_frame, python_frame, instr_ptr, instr_ptr) ||
        DIFFERS(interpreter_frame, python_frame, owner, owner) ||
        DIFFERS(interpreter_frame, python_frame, localsplus, localsplus))
        return mismatch("frames");
    return NULL;
}

size_t cpython_interpreter_size(void) { return _PyRuntime.debug_offsets.interpreter_state.size; }
#else
static const char *check_description(void) { return NULL; }

size_t cpython_interpreter_size(void) { return sizeof(PyInterpreterState); }
#endif

const char *cpython_check_objects(void) {
    const struct {
        const char *name;
        const PyTypeObject *type;
        size_t size;
    } sorts[] = {
        {"objects", &PyBaseObject_Type, sizeof(PyObject)},
        {"classes", &PyType_Type, sizeof(PyHeapTypeObject)},
        {"functions", &PyFunction_Type, sizeof(PyFunctionObject)},
        {"dictionaries", &PyDict_Type, sizeof(PyDictObject)},
        {"weak references", &_PyWeakref_RefType, sizeof(PyWeakReference)},
#if PY_VERSION_HEX >= 0x030B0000
        {"code objects", &PyCode_Type, offsetof(PyCodeObject, co_code_adaptive)},
        {"frames", &PyFrame_Type, offsetof(PyFrameObject, _f_frame_data) + offsetof(python_frame, localsplus)},
#else
        {"code objects", &PyCode_Type, sizeof(PyCodeObject)},
        {"frames", &PyFrame_Type, sizeof(PyFrameObject)},
#endif
    };
    for (size_t i = 0; i < COUNT_OF(sorts); i++) {
        if ((size_t)sorts[i].type->tp_basicsize != sorts[i].size) return mismatch(sorts[i].name);
    }
    return check_description();
}

/* How far from its place in the headers a field with this value lies. */
static bool find_shift(const void *field, const void *value, ptrdiff_t *out) {
    for (ptrdiff_t distance = 0; distance <= FURTHEST_SHIFT; distance += WORD) {
        for (ptrdiff_t sign = -1; sign <= 1; sign += 2) {
            *out = sign * distance;
            if (word_at((uintptr_t)field + (uintptr_t)*out) == (uintptr_t)value) return true;
        }
    }
    return false;
}

#if PY_VERSION_HEX >= 0x030E0000
static bool is_list(const PyObject *object) {
    uintptr_t page = (uintptr_t)object / (uintptr_t)getpagesize() * (uintptr_t)getpagesize();
    return (uintptr_t)object % WORD == 0 && msync((void *)page, 1, MS_ASYNC) == 0 && object->ob_type == &PyList_Type;
}

/* A float that is freed goes to the head of its free list. Were that full, this one would have made room. */
static bool find_later_parts(const PyInterpreterState *interpreter) {
    PyObject *number = PyFloat_FromDouble(0.5);
    PyErr_Clear();
    Py_XDECREF(number);
    return number && find_shift(&interpreter->object_state.freelists.floats.freelist, number, &layout_shifts.caches) &&
           is_list(*SHIFTED(&interpreter->atexit.callbacks, modules));
}
#else
static bool find_later_parts(const PyInterpreterState *interpreter) {
    (void)interpreter;
    return layout_shifts.modules == 0;
}
#endif

const char *cpython_check_interpreter(void) {
    const PyThreadState *thread = PyThreadState_Get();
    const PyInterpreterState *interpreter = PyInterpreterState_Main();
    if (thread->thread_id != pthread_self() || thread->interp != PyInterpreterState_Get())
        return mismatch("a thread's state");
    PyObject *sys = PyDict_GetItemString(PyImport_GetModuleDict(), "sys");
    if (!sys || !PyModule_Check(sys) ||
        !find_shift(&interpreter->sysdict, PyModule_GetDict(sys), &layout_shifts.modules) ||
        cpython_modules() != PyImport_GetModuleDict() || !find_later_parts(interpreter))
        return mismatch("the interpreter's state");
    return collector_matches_headers() ? NULL : mismatch("the collector's state");
}
