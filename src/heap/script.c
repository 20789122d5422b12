#include "heap/script.h"

PyObject *script_load(const char *source, PyMethodDef *functions) {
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

bool script_probe(PyObject *module, PyObject *torch) {
    PyObject *result = module ? PyObject_CallMethod(module, "probe", "OO", torch, module) : NULL;
    Py_XDECREF(result);
    return result != NULL;
}
