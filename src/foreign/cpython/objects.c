/* An object's attributes, header, weak references and text. */
#include "foreign/cpython/internals.h"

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

void cpython_each_unreported_part(PyObject *object, struct reference_visitor visitor) {
#if PY_VERSION_HEX >= 0x030F0000
    if (PyByteArray_Check(object))
        visitor.visit(visitor.context, NULL, ((PyByteArrayObject *)object)->ob_bytes_object, true);
#endif
    if (!PyType_Check(object) || !PyType_HasFeature((PyTypeObject *)object, Py_TPFLAGS_HEAPTYPE)) return;
    const PyHeapTypeObject *type = (PyHeapTypeObject *)object;
    PyObject *parts[] = {type->ht_name, type->ht_qualname, type->ht_slots, type->ht_type.tp_subclasses};
    for (size_t i = 0; i < COUNT_OF(parts); i++) visitor.visit(visitor.context, NULL, parts[i], true);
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

/* Before 3.12, statically allocated objects start at a count of almost a billion. */
bool cpython_is_immortal(const PyObject *object) { return (uint32_t)object->ob_refcnt >= 1U << 29; }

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
