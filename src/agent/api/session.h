/* The stretches of a process's life that the Python API watches. Each has a record of its own, and one that is
 * interrupted by another goes on in a further record. All of this needs the GIL. */
#ifndef STANCH_AGENT_API_SESSION_H
#define STANCH_AGENT_API_SESSION_H

#include "foreign/cpython/cpython.h"

#include "agent/core/agent.h"

/* Begins a record, and starts the agent if it is off. Returns why not, or NULL. */
const char *session_begin(const char *library, const char *folder, const char *name, enum agent_mode mode);
/* Ends the record, once its snapshots are written. Returns whether a scope is overdue. */
bool session_end(bool scopes_are_due);
/* Leaves the process as a late start found it. */
void session_pause(void);
/* In MODE_COUNT: see tracking_count_anew. Returns whether Python's small objects are counted too. */
bool session_count_anew(void);
void session_stop_counting(void);
/* Enters a block that a device had before a late start. */
void session_adopt(uintptr_t address, uint64_t size, int device);
/* Writes a snapshot beside the record, and waits for it. `target` is where the object asked about is, or NULL. */
void session_ask(PyObject **target);

#endif
