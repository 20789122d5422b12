/* The part of walk.h that needs Python's headers. Private to this folder. */
#ifndef STANCH_HEAP_PYTHON_WALK_H
#define STANCH_HEAP_PYTHON_WALK_H

#include "foreign/cpython/cpython.h"

#include "heap/walk.h"

enum type_kind { TYPE_OTHER, TYPE_ATOM, TYPE_ARRAY };

struct type_facts {
    name_id name;
    enum type_kind kind;
    enum node_role role;
    enum container_sort container;
    size_t builtin_size; /* the leading bytes of an instance that tp_traverse tells the whole truth about */
    const struct wrapper_layout *wrapper;
    bool bound_by_pybind;
};

struct found_object {
    PyObject *object;
    node_id node;
};

/* The node of an object that is known to be one, queued for reading if new. 0 for old numbers and strings. */
node_id objects_node(struct walk *walk, PyObject *object);
/* The edge that a number would be as an address, with no source yet; `to` is 0 if it is none. */
struct edge objects_handle(const struct walk *walk, PyObject *object);
/* The facts hold until the next call. */
const struct type_facts *objects_type(struct walk *walk, PyTypeObject *type);
name_id objects_name(struct walk *walk, PyObject *string);

void references_note_user_code(struct walk *walk, PyCodeObject *code);

/* mentions.c, for the user's code. `offset` is where the frame stands. */
void mentions_add_frame(struct walk *walk, node_id frame, PyCodeObject *code, int offset);
void mentions_add_shared(struct walk *walk, PyCodeObject *code);

/* Calls the object's tp_traverse. If that crashes or does not end, it flags the node, and returns false. */
bool traverse_object(struct walk *walk, struct found_object found, visitproc visit, void *context);

void arrays_read(struct walk *walk, struct found_object found);

void torch_edges_from_wrapper(struct walk *walk, struct found_object wrapper, const struct wrapper_layout *layout,
                              bool hides);

/* The edges of a frame object whose frame runs, but on no thread, as in a greenlet that waits. */
void roots_read_suspended(struct walk *walk, struct found_object found);

#endif
