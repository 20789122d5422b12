#include "foreign/cpython/cpython.h"

#include "base/text.h"

static PyObject *load(const char *source, PyMethodDef *functions) {
    PyObject *module = PyModule_New("stanch._probe");
    if (!module) return NULL;
    PyObject *globals = PyModule_GetDict(module);
    bool ready = PyModule_AddFunctions(module, functions) == 0 &&
                 PyDict_SetItemString(globals, "__builtins__", PyEval_GetBuiltins()) == 0;
    PyObject *code = ready ? Py_CompileString(source, "<stanch probe>", Py_file_input) : NULL;
    PyObject *defined = code ? PyEval_EvalCode(code, globals, globals) : NULL;
    if (!defined) Py_CLEAR(module);
    Py_XDECREF(defined);
    Py_XDECREF(code);
    return module;
}

enum script_outcome cpython_run_probe(const char *source, PyMethodDef *functions) {
    cpython_pause_tracing(true);
    PyObject *module = load(source, functions);
    PyObject *torch = module ? PyDict_GetItemString(PyImport_GetModuleDict(), "torch") : NULL;
    PyObject *result = module ? PyObject_CallMethod(module, "probe", "OO", torch, module) : NULL;
    enum script_outcome outcome = result ? SCRIPT_FINISHED : module ? SCRIPT_RAISED : SCRIPT_NOT_LOADED;
    Py_XDECREF(result);
    Py_XDECREF(module);
    cpython_pause_tracing(false);
    return outcome;
}

bool cpython_take_probe_failure(char *out, size_t size) {
    text_format(out, size, "the probe was interrupted");
    if (!PyErr_ExceptionMatches(PyExc_Exception)) return false;
    PyObject *type = NULL;
    PyObject *value = NULL;
    PyObject *traceback = NULL;
    PyErr_Fetch(&type, &value, &traceback);
    PyObject *message = value ? PyObject_Str(value) : NULL;
    text_format(out, size, "the probe failed");
    if (message) cpython_text(message, out, size);
    Py_XDECREF(message);
    Py_XDECREF(type);
    Py_XDECREF(value);
    Py_XDECREF(traceback);
    PyErr_Clear();
    return true;
}
