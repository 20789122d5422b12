/* Which of a test's objects an older one leads to, by the references that the collector sees. Such an object is no
 * part of a dead cycle. */
#ifndef STANCH_AGENT_API_HELD_OBJECTS_H
#define STANCH_AGENT_API_HELD_OBJECTS_H

#include "foreign/cpython/cpython.h"

/* `young` is a list of all that the collector tracks and has not frozen. Returns a new list of those that a frozen
 * object leads to, or NULL with an exception. Needs the GIL, and follows every frozen object's references once. */
PyObject *held_objects_among(PyObject *young);

#endif
