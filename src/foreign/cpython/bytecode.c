/* Finds a function's loops from the backward jumps in its bytecode. */
#include "foreign/cpython/cpython.h"

#include <opcode.h>
#include <sys/param.h>

/* CPython does not export its tables of opcodes, but its headers define them on request. */
#if PY_VERSION_HEX >= 0x030D0000
#define NEED_OPCODE_METADATA
#include <internal/pycore_code.h>
#include <internal/pycore_opcode_metadata.h>
#elif PY_VERSION_HEX >= 0x030B0000
#define NEED_OPCODE_TABLES
#include <internal/pycore_opcode.h>
#endif

enum { MOST_LOOPS = 256 };

struct instruction {
    int opcode;
    int argument;
    int next; /* offsets are in bytes */
};

#if PY_VERSION_HEX >= 0x030B0000
static int code_size(PyCodeObject *code) { return (int)Py_SIZE(code) * 2; }

static struct instruction decode(PyCodeObject *code, int offset) {
    const uint8_t *bytes = (const uint8_t *)code->co_code_adaptive + offset;
    int opcode = bytes[0];
#if PY_VERSION_HEX >= 0x030C0000
    if (opcode == INSTRUMENTED_JUMP_BACKWARD) opcode = JUMP_BACKWARD;
#endif
    opcode = _PyOpcode_Deopt[opcode];
    return (struct instruction){opcode, bytes[1], offset + 2 + 2 * _PyOpcode_Caches[opcode]};
}

static int jump_target(struct instruction instruction) {
    switch (instruction.opcode) {
#if PY_VERSION_HEX < 0x030C0000
    case POP_JUMP_BACKWARD_IF_FALSE:
    case POP_JUMP_BACKWARD_IF_TRUE:
    case POP_JUMP_BACKWARD_IF_NONE:
    case POP_JUMP_BACKWARD_IF_NOT_NONE:
#endif
    case JUMP_BACKWARD: return instruction.next - 2 * instruction.argument;
    default: return INT_MAX;
    }
}
#else
static int code_size(PyCodeObject *code) { return (int)PyBytes_GET_SIZE(code->co_code); }

static struct instruction decode(PyCodeObject *code, int offset) {
    const uint8_t *bytes = (const uint8_t *)PyBytes_AS_STRING(code->co_code) + offset;
    return (struct instruction){bytes[0], bytes[1], offset + 2};
}

static int jump_target(struct instruction instruction) {
    switch (instruction.opcode) {
    case JUMP_ABSOLUTE:
    case POP_JUMP_IF_FALSE:
    case POP_JUMP_IF_TRUE: return instruction.argument * (PY_VERSION_HEX >= 0x030A0000 ? 2 : 1);
    default: return INT_MAX;
    }
}
#endif

/* From 3.12, exception handlers are moved to the end of the code, and their jumps back from there are no loops. */
static bool starts_moved_handlers(int opcode) {
#if PY_VERSION_HEX >= 0x030C0000
    return opcode == PUSH_EXC_INFO || opcode == CLEANUP_THROW || opcode == END_ASYNC_FOR;
#else
    (void)opcode;
    return false;
#endif
}

static struct instruction first_of(PyCodeObject *code, struct code_range loop) {
    struct instruction first = decode(code, loop.start);
    while (first.opcode == EXTENDED_ARG) first = decode(code, first.next);
    return first;
}

/* All jumps of a `for` go to its head, and those of a `while` to its test or its body. */
static bool is_same_loop(PyCodeObject *code, struct code_range loop, struct code_range jump) {
    if (jump.start <= loop.start || jump.start > loop.end) return jump.start == loop.start;
    return first_of(code, loop).opcode != FOR_ITER && first_of(code, jump).opcode != FOR_ITER;
}

/* A loop may have more jumps: for a `continue`, an `if` that ends its body, or a `break` from a loop that does so. The
 * loops stay in the order of their ends. */
static void add_jump(PyCodeObject *code, struct code_range *loops, size_t *count, struct code_range jump) {
    for (size_t i = 0; i < *count; i++) {
        if (is_same_loop(code, loops[i], jump)) {
            jump.start = loops[i].start;
            memmove(&loops[i], &loops[i + 1], (--*count - i) * sizeof(*loops));
            break;
        }
    }
    if (*count < MOST_LOOPS) loops[(*count)++] = jump;
}

static size_t find_loops(PyCodeObject *code, struct code_range *loops, int *handlers_out) {
    size_t count = 0;
    int handlers = 0;
    unsigned high_bits = 0;
    for (int offset = 0; offset < code_size(code);) {
        struct instruction instruction = decode(code, offset);
        instruction.argument |= (int)(high_bits & 0xffff00);
        high_bits = instruction.opcode == EXTENDED_ARG ? (unsigned)instruction.argument << 8 : 0;
        if (!handlers && starts_moved_handlers(instruction.opcode)) handlers = offset;
        int target = jump_target(instruction);
        if (target <= offset && target >= handlers) add_jump(code, loops, &count, (struct code_range){target, offset});
        offset = instruction.next;
    }
    *handlers_out = handlers;
    return count;
}

size_t cpython_loops_at(PyCodeObject *code, int offset, struct code_range *loops, size_t room, bool *in_handler) {
    struct code_range all[MOST_LOOPS];
    size_t stored = 0;
    int handlers = 0;
    /* An outer loop ends later, so it was found later. */
    for (size_t i = find_loops(code, all, &handlers); i-- > 0 && stored < room;) {
        if (all[i].start <= offset && offset <= all[i].end) loops[stored++] = all[i];
    }
    *in_handler = handlers && offset >= handlers;
    return stored;
}

/* A `return` drops the iterators and may then run a `finally`, all within the loop's range. */
static bool returns_within(PyCodeObject *code, struct code_range range) {
    for (int offset = range.start; offset <= range.end; offset = decode(code, offset).next) {
#ifdef RETURN_CONST
        if (decode(code, offset).opcode == RETURN_CONST) return true;
#endif
        if (decode(code, offset).opcode == RETURN_VALUE) return true;
    }
    return false;
}

uint8_t cpython_iterators_at(PyCodeObject *code, int offset, const struct code_range *loops, size_t count) {
    uint8_t iterators = 0;
    bool in_body = false;
    for (size_t i = 0; i < count; i++) {
        struct instruction first = first_of(code, loops[i]);
        iterators += first.opcode == FOR_ITER;
        in_body = first.opcode == FOR_ITER && offset >= first.next;
    }
    return in_body && !returns_within(code, loops[0]) ? iterators : 0;
}

void cpython_each_assigned_attribute(PyCodeObject *code, void (*see)(void *context, PyObject *name), void *context) {
    unsigned high_bits = 0;
    for (int offset = 0; offset < code_size(code); offset = decode(code, offset).next) {
        struct instruction instruction = decode(code, offset);
        Py_ssize_t index = instruction.argument | (int)(high_bits & 0xffff00);
        high_bits = instruction.opcode == EXTENDED_ARG ? (unsigned)index << 8 : 0;
        if (instruction.opcode == STORE_ATTR && index < PyTuple_GET_SIZE(code->co_names))
            see(context, PyTuple_GET_ITEM(code->co_names, index));
    }
}

struct accesses {
    PyCodeObject *code;
    void (*see)(void *context, PyObject *name, int offset, enum variable_access access);
    void *context;
    int offset;
};

static void see_name(const struct accesses *accesses, PyObject *names, int index, enum variable_access access) {
    if (index < PyTuple_GET_SIZE(names))
        accesses->see(accesses->context, PyTuple_GET_ITEM(names, index), accesses->offset, access);
}

static void see_local(const struct accesses *accesses, int index, enum variable_access access) {
#if PY_VERSION_HEX >= 0x030B0000
    see_name(accesses, accesses->code->co_localsplusnames, index, access);
#else
    see_name(accesses, accesses->code->co_varnames, index, access);
#endif
}

/* From 3.13 one instruction may name two locals, in four bits each. */
static void see_accesses(const struct accesses *accesses, int opcode, int argument) {
    PyObject *names = accesses->code->co_names;
    switch (opcode) {
#if PY_VERSION_HEX >= 0x030E0000
    case LOAD_FAST_BORROW_LOAD_FAST_BORROW:
#endif
#if PY_VERSION_HEX >= 0x030D0000
    case LOAD_FAST_LOAD_FAST:
    case STORE_FAST_LOAD_FAST:
    case STORE_FAST_STORE_FAST:
        see_local(accesses, argument >> 4,
                  opcode == STORE_FAST_LOAD_FAST || opcode == STORE_FAST_STORE_FAST ? ACCESS_WRITE : ACCESS_READ);
        see_local(accesses, argument & 15, opcode == STORE_FAST_STORE_FAST ? ACCESS_WRITE : ACCESS_READ);
        break;
#endif
#if PY_VERSION_HEX >= 0x030E0000
    case LOAD_FAST_BORROW:
#endif
#if PY_VERSION_HEX >= 0x030C0000
    case LOAD_FAST_CHECK:
#endif
    case LOAD_FAST: see_local(accesses, argument, ACCESS_READ); break;
    case STORE_FAST: see_local(accesses, argument, ACCESS_WRITE); break;
    case LOAD_NAME: see_name(accesses, names, argument, ACCESS_READ); break;
    case LOAD_GLOBAL: see_name(accesses, names, argument >> (PY_VERSION_HEX >= 0x030B0000), ACCESS_GLOBAL_READ); break;
    case STORE_NAME:
    case STORE_GLOBAL: see_name(accesses, names, argument, ACCESS_WRITE); break;
    case DELETE_FAST: see_local(accesses, argument, ACCESS_DELETE); break;
    case DELETE_NAME: see_name(accesses, names, argument, ACCESS_DELETE); break;
    case LOAD_ATTR: see_name(accesses, names, argument >> (PY_VERSION_HEX >= 0x030C0000), ACCESS_ATTRIBUTE_READ); break;
    default: break;
    }
}

void cpython_each_variable_access(PyCodeObject *code,
                                  void (*see)(void *context, PyObject *name, int offset, enum variable_access access),
                                  void *context) {
    unsigned high_bits = 0;
    for (int offset = 0; offset < code_size(code); offset = decode(code, offset).next) {
        struct instruction instruction = decode(code, offset);
        int argument = instruction.argument | (int)(high_bits & 0xffff00);
        high_bits = instruction.opcode == EXTENDED_ARG ? (unsigned)argument << 8 : 0;
        see_accesses(&(struct accesses){code, see, context, offset}, instruction.opcode, argument);
    }
}

uint64_t cpython_expression_at(PyCodeObject *code, int offset) {
#if PY_VERSION_HEX >= 0x030B0000
    int line = 0;
    int column = 0;
    int end_line = 0;
    int end_column = 0;
    PyCode_Addr2Location(code, offset, &line, &column, &end_line, &end_column);
    return (uint64_t)(uint32_t)end_line << 32 | (uint32_t)(uint16_t)column << 16 | (uint16_t)end_column;
#else
    (void)code;
    return (uint32_t)offset;
#endif
}
