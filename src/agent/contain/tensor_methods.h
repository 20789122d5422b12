/* Calls PyTorch's own methods on tensors. No subclass sees it. */
#ifndef STANCH_AGENT_CONTAIN_TENSOR_METHODS_H
#define STANCH_AGENT_CONTAIN_TENSOR_METHODS_H

#include "foreign/cpython/cpython.h"

enum tensor_action { ACTION_REVIVE, ACTION_DROP_GRAD, ACTION_DETACH };

/* Returns whether all went well. It leaves no exception set. */
bool tensor_methods_call(enum tensor_action action, PyObject *const *tensors, size_t count);

#endif
