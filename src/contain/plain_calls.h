/* Calls PyTorch's own methods on tensors. No subclass sees it. */
#ifndef STANCH_CONTAIN_PLAIN_CALLS_H
#define STANCH_CONTAIN_PLAIN_CALLS_H

#include "heap/cpython.h"

enum tensor_action { ACTION_REVIVE, ACTION_DROP_GRAD, ACTION_DETACH };

/* Returns whether all went well. It leaves no exception set. */
bool plain_calls_make(enum tensor_action action, PyObject *const *tensors, size_t count);

#endif
