/* CPython's frames, bytecode, interpreter and objects, as Stanch reads them.
 *
 * This folder is all that depends on the release of CPython, and the only one to include its headers. Other folders
 * include only this header. */
#ifndef STANCH_FOREIGN_CPYTHON_CPYTHON_H
#define STANCH_FOREIGN_CPYTHON_CPYTHON_H

#define Py_BUILD_CORE_MODULE 1
#include <Python.h>
#include <frameobject.h>
#include <structmember.h>

#include "base/vec.h"

#ifdef Py_GIL_DISABLED
#error "Stanch does not support free-threaded Python: it reads the heap while one thread holds the GIL."
#endif

/* ---- Frames. A thread may read its own without the GIL, since they stand still while it runs C code. ---- */

#if PY_VERSION_HEX >= 0x030B0000
#include <internal/pycore_frame.h>
#if PY_VERSION_HEX >= 0x030E0000
#include <internal/pycore_interpframe.h>
#endif

typedef struct _PyInterpreterFrame python_frame;
#else
typedef PyFrameObject python_frame;
#endif

static inline python_frame *cpython_top_frame(const PyThreadState *thread) {
#if PY_VERSION_HEX >= 0x030D0000
    return thread->current_frame;
#elif PY_VERSION_HEX >= 0x030B0000
    return thread->cframe->current_frame;
#else
    return thread->frame;
#endif
}

static inline python_frame *cpython_caller(const python_frame *frame) {
#if PY_VERSION_HEX >= 0x030B0000
    return frame->previous;
#else
    return frame->f_back;
#endif
}

/* NULL for the frames that the interpreter pushes for its own use. From 3.13, one with code of its own comes before an
 * __init__ once the call is specialised. */
static inline PyCodeObject *cpython_frame_code(const python_frame *frame) {
#if PY_VERSION_HEX >= 0x030E0000
    PyCodeObject *code = (PyCodeObject *)(frame->f_executable.bits & ~(uintptr_t)3);
    return frame->owner >= FRAME_OWNED_BY_INTERPRETER || (code->co_flags & CO_NO_MONITORING_EVENTS) ? NULL : code;
#elif PY_VERSION_HEX >= 0x030D0000
    PyCodeObject *code = (PyCodeObject *)frame->f_executable;
    return frame->owner == FRAME_OWNED_BY_CSTACK || (code->co_flags & CO_NO_MONITORING_EVENTS) ? NULL : code;
#elif PY_VERSION_HEX >= 0x030C0000
    return frame->owner == FRAME_OWNED_BY_CSTACK ? NULL : frame->f_code;
#else
    return frame->f_code;
#endif
}

/* One number for the frame's code and its instruction that is running, good only for comparing. */
static inline uintptr_t cpython_frame_position(const python_frame *frame) {
#if PY_VERSION_HEX >= 0x030D0000
    return (uintptr_t)frame->instr_ptr;
#elif PY_VERSION_HEX >= 0x030B0000
    return (uintptr_t)frame->prev_instr;
#else
    return (uintptr_t)frame->f_code ^ (uintptr_t)frame->f_lasti << 44;
#endif
}

/* Of the instruction that is running, in bytes. Negative before the first. */
static inline int cpython_frame_offset(const python_frame *frame, const PyCodeObject *code) {
#if PY_VERSION_HEX >= 0x030D0000
    return (int)((const char *)frame->instr_ptr - code->co_code_adaptive);
#elif PY_VERSION_HEX >= 0x030B0000
    return (int)((const char *)frame->prev_instr - code->co_code_adaptive);
#else
    (void)code;
    return PY_VERSION_HEX >= 0x030A0000 ? frame->f_lasti * 2 : frame->f_lasti;
#endif
}

/* False if C code called the frame, as map() does many times over. Before 3.11 frames do not say. */
static inline bool cpython_may_be_called_directly(const python_frame *frame) {
#if PY_VERSION_HEX >= 0x030C0000
    return frame->previous && cpython_frame_code(frame->previous);
#elif PY_VERSION_HEX >= 0x030B0000
    return !frame->is_entry;
#else
    return frame != NULL;
#endif
}

static inline uint64_t cpython_word_of(const void *bytes, size_t size, size_t offset) {
    uint64_t word = 0;
    if (size >= sizeof(word)) {
        memcpy(&word, (const char *)bytes + (offset < size - sizeof(word) ? offset : size - sizeof(word)),
               sizeof(word));
        return word;
    }
    while (size--) word = word << 8 | ((const uint8_t *)bytes)[size];
    return word;
}

/* Tells code of other files or lines apart, by two parts of its file's name and the start of its table of lines. */
static inline uint64_t cpython_code_mark(const PyCodeObject *code) {
#if PY_VERSION_HEX >= 0x030A0000
    const PyBytesObject *lines = (PyBytesObject *)code->co_linetable;
#else
    const PyBytesObject *lines = (PyBytesObject *)code->co_lnotab;
#endif
    const void *file = PyUnicode_DATA(code->co_filename);
    size_t length = (size_t)PyUnicode_GET_LENGTH(code->co_filename) * PyUnicode_KIND(code->co_filename);
    size_t size = (size_t)lines->ob_base.ob_size;
    return cpython_word_of(file, length, length) * 3 + cpython_word_of(file, length, 12) * 5 +
           cpython_word_of(lines->ob_sval, size, 0) * 7 + cpython_word_of(lines->ob_sval, size, 8) * 11 + size;
}

enum { CALLERS_KEEP_ARGUMENTS = PY_VERSION_HEX < 0x030B0000 };

/* The `self` of a running method, or of a wrapper that takes *args. Only its address may be used. */
const void *cpython_frame_self(const python_frame *frame);

/* A number that changes when the last of the frame's iterators advances; 0 if it is of no type that shows this. */
uint64_t cpython_iterator_state(const python_frame *frame, uint8_t iterators);

/* ---- Bytecode. Needs no GIL. ---- */

struct code_range {
    int start;
    int end;
};

/* The loops around the instruction at `offset`, outermost first. Returns how many were stored.
 * `in_handler` says that the compiler moved the instruction out of its place, so that its loops are not known. */
size_t cpython_loops_at(PyCodeObject *code, int offset, struct code_range *loops, size_t room, bool *in_handler);
/* How many `for` loops keep an iterator on the frame's stack at this instruction, given the loops around it. Returns 0
 * unless the last of those is sure to be the innermost loop's. */
uint8_t cpython_iterators_at(PyCodeObject *code, int offset, const struct code_range *loops, size_t count);
/* Tells the instruction's expression from others on its line. It stays the same when the code is specialised. */
uint64_t cpython_expression_at(PyCodeObject *code, int offset);
enum variable_access { ACCESS_READ, ACCESS_GLOBAL_READ, ACCESS_ATTRIBUTE_READ, ACCESS_WRITE, ACCESS_DELETE };
/* Visits the instructions that name a local or a global, or read an attribute, in order. */
void cpython_each_variable_access(PyCodeObject *code,
                                  void (*see)(void *context, PyObject *name, int offset, enum variable_access access),
                                  void *context);
void cpython_each_assigned_attribute(PyCodeObject *code, void (*see)(void *context, PyObject *name), void *context);
/* Writes a str as UTF-8, cut to fit, without making a copy on the object. */
void cpython_text(PyObject *string, char *out, size_t size);

/* ---- The interpreter. ---- */

/* The calling thread's state; NULL if it has none or the interpreter is shutting down. Needs no GIL. */
PyThreadState *cpython_this_thread(void);
bool cpython_is_finalizing(void);
/* Whether this state can be read until Python finalizes, whatever becomes of it. From 3.11 the first thread's can. */
bool cpython_is_lasting(const PyThreadState *thread);
/* Makes cpython_this_thread cheaper, if the key of the threads' states is where the headers say. Needs the GIL. */
void cpython_find_thread_key(void);
/* Ask for a call between two bytecodes, soon, and are safe inside an allocator. The second queues it for any thread
 * that serves pending calls. The first has this thread make it where those would wait, and otherwise returns false. */
bool cpython_call_on_own_thread(PyThreadState *thread, int (*function)(void *));
bool cpython_call_soon(PyThreadState *thread, int (*function)(void *));
/* These say how this Python differs from the headers that Stanch was built with, or return NULL. The first needs no
 * interpreter. The second needs the GIL, and must come before any other function that reads the interpreter's state. */
const char *cpython_check_objects(void);
const char *cpython_check_interpreter(void);
/* sys.modules. Needs no thread state. */
PyObject *cpython_modules(void);
/* Whether the collector runs by itself, and no object is frozen out of its reach. */
bool cpython_collector_is_armed(void);
/* Says whether the collector may run by itself from now on, and returns whether it could. */
bool cpython_allow_collections(bool allowed);
/* Non-zero while the collector runs. */
const int *cpython_collecting_flag(void);
/* How many full collections have ended. Needs no GIL. */
uint64_t cpython_full_collections(void);
/* For the child of a fork, if the thread that was collecting did not come along. */
void cpython_abandon_collection(void);
/* Hides the calling thread from debuggers, profilers and coverage tools, or shows it again. */
void cpython_pause_tracing(bool paused);
/* Whether small objects come from pymalloc with nothing in between, and if so the size of the block at `pointer`. */
bool cpython_uses_pymalloc(void);
size_t cpython_pooled_size(const void *pointer);
/* The size of the pool that starts at this readable page, or 0. */
size_t cpython_pool_at(uintptr_t page);
/* The bytes of the objects in an arena. */
int64_t cpython_arena_use(uintptr_t arena, size_t size);
/* Of those, what rests on the free lists of tuples, which a job may take thousands of steps to fill. Needs the GIL. */
int64_t cpython_spare_tuple_bytes(void);
bool cpython_starts_pooled_block(const void *pointer);

/* ---- Objects. These run no Python code and allocate nothing. ---- */

struct reference_visitor {
    /* `name` is a str, or NULL. Unless `owned`, `value` may be stale and must be checked before it is read. */
    void (*visit)(void *context, PyObject *name, PyObject *value, bool owned);
    void *context;
};

void cpython_each_tracked(void (*visit)(void *context, PyObject *object, bool frozen), void *context);
void cpython_each_exit_handler(struct reference_visitor visitor);
/* The tables of freed dictionaries that wait to be used again. */
void cpython_each_spare_table(void (*visit)(void *context, const void *table), void *context);
/* Python 3.9 has its list of those out of reach, so there a pooled block is known for one by its header. That misses a
 * table that its dictionary outgrew, whose count stays 1. */
bool cpython_is_unlisted_spare_table(const void *block, size_t size);
/* The name that each entry of the cache of attribute lookups owns. Python 3.9 has that cache out of reach. */
void cpython_each_cached_name(void (*visit)(void *context, PyObject *name), void *context);
/* Empties that cache, where that is safe. Needs the GIL. */
void cpython_forget_cached_names(void);
/* The frame of a frame object, if it is still running, as in a greenlet that waits. Before Python 3.11 such a frame is
 * an object like any other, and this is NULL. */
python_frame *cpython_running_frame_of(PyObject *frame_object);
/* Of such a frame and its callers: whether it belongs to its thread and not to a generator, and its object or NULL. */
bool cpython_frame_is_threads(const python_frame *frame);
PyObject *cpython_frame_object(const python_frame *frame);
/* Whether tp_traverse leaves out the locals of this frame, which is running. */
bool cpython_frame_hides_locals(const python_frame *frame);
/* A frame's locals, then the slots of its evaluation stack. */
void cpython_each_local(python_frame *frame, struct reference_visitor visitor);
/* What a running frame keeps besides those: its frame object and its function. */
void cpython_each_frame_part(python_frame *frame, struct reference_visitor visitor);
/* The attributes that an instance keeps without a dictionary. */
void cpython_each_inline_attribute(PyObject *object, struct reference_visitor visitor);
void cpython_each_free_variable(PyFunctionObject *function, struct reference_visitor visitor);
/* The frame of a frame object, generator or coroutine, while it has one. */
python_frame *cpython_frame_of(PyObject *object);
PyObject *cpython_instance_dict(PyObject *object);
/* What an object owns and no tp_traverse shows, since it cannot be in a cycle: a class's names and subclasses, and
 * from 3.15 the bytes object that has a bytearray's data. */
void cpython_each_unreported_part(PyObject *object, struct reference_visitor visitor);
/* An attribute that the instance itself has, borrowed; or NULL. */
PyObject *cpython_attribute(PyObject *object, const char *name);
/* Whether it is an instance of the Python class with this name, from this module. */
bool cpython_is_a(PyObject *object, const char *module, const char *name);
/* The bytes that an instance's block has before the object itself. */
size_t cpython_preheader_size(PyTypeObject *type);
/* The first of the weak references to it, or NULL. */
PyWeakReference *cpython_weak_references(PyObject *object);
/* Whether the collector's two words before what may be an object are a true link of one of its lists. `readable` says
 * whether a range can be read. */
bool cpython_is_linked(const PyObject *object, bool (*readable)(uintptr_t address, size_t size));
bool cpython_is_immortal(const PyObject *object);
size_t cpython_interpreter_size(void);

/* ---- Containers that may declare a bound. These too run no Python code and allocate nothing. ---- */

enum container_sort {
    CONTAINER_OTHER,
    CONTAINER_DEQUE,
    CONTAINER_LRU_CACHE,
    CONTAINER_QUEUE,
    CONTAINER_ASYNCIO_QUEUE,
    CONTAINER_SHARED_CACHE
};

struct capacity {
    PyObject *store; /* borrowed: the deque itself, a cache's dictionary, a queue's deque or list; or NULL */
    double limit;    /* 0 or less if there is none */
};

enum container_sort cpython_container_sort(const PyTypeObject *type);
struct capacity cpython_capacity(PyObject *object, enum container_sort sort);

/* ---- Hearing of an object's death. Needs the GIL. ---- */

/* Has `callback` called with a weak reference as the object dies, unless it will be already. The object's attributes
 * are cleared only after that, whether its count or the collector ends it. Returns false with an exception set. */
bool cpython_watch(PyObject *object, PyObject *callback);
/* For that callback: gives up the reference, and returns its dying object. NULL for any other argument. */
PyObject *cpython_end_watch(PyObject *reference);

/* ---- Whose code a file is. ---- */

/* Whether a file name, a str, is the user's own code: not installed, not the standard library, not generated. */
bool cpython_is_users_file(PyObject *file_name);

/* Whether it is that of Python's import machinery. This is asked of every frame, so it goes by length first. */
static inline bool cpython_is_importer(PyObject *file_name) {
    static const char prefix[] = "<frozen importlib._bootstrap";
    size_t length = (size_t)((PyASCIIObject *)file_name)->length;
    if (length != sizeof(prefix) && length != sizeof(prefix) + sizeof("external")) return false;
    return PyUnicode_IS_COMPACT_ASCII(file_name) &&
           memcmp((PyASCIIObject *)file_name + 1, prefix, sizeof(prefix) - 1) == 0;
}

/* ---- The job's modules, read without running any of its code. Needs the GIL. ---- */

/* A borrowed reference, or NULL. It is taken straight from the module's dictionary, since a lazy module imports things
 * when an attribute is read. */
static inline PyObject *cpython_global(const char *module_name, const char *name) {
    PyObject *module = PyDict_GetItemString(PyImport_GetModuleDict(), module_name);
    return module && PyModule_Check(module) ? PyDict_GetItemString(PyModule_GetDict(module), name) : NULL;
}

/* ---- Stanch's own Python source, run in a job that has not imported Stanch. Needs the GIL. ---- */

enum script_outcome { SCRIPT_NOT_LOADED, SCRIPT_RAISED, SCRIPT_FINISHED };

/* Makes a module of the source and these functions, which is never put in sys.modules, and calls its
 * `probe(torch, module)` out of sight of debuggers and profilers. Unless that finishes, an exception is set. */
enum script_outcome cpython_run_probe(const char *source, PyMethodDef *functions);
/* Puts that exception into words and clears it. One that is the job's, such as KeyboardInterrupt, stays set, and the
 * result is then false. */
bool cpython_take_probe_failure(char *out, size_t size);

#endif
