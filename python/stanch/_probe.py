"""Builds the small PyTorch objects from which the agent measures PyTorch's layout.

The agent runs this text once, just after the job has imported torch. It must import nothing, start no thread, draw no
random number and never call backward. `agent` has the functions of src/foreign/torch/calibration.c.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

DTYPES = "float32 float64 float16 bfloat16 int64 int32 int16 int8 uint8 bool complex64"


def probe(torch: "Any", agent: "Any") -> None:
    inference_mode = getattr(torch, "inference_mode", None)
    with inference_mode(False) if inference_mode else torch.enable_grad(), torch.enable_grad():
        probe_tensors(torch, agent)
        probe_autograd(torch, agent)
        probe_function(torch, agent)


def empty(torch: "Any", *shape: int, dtype: str = "float32") -> "Any":
    """Each kernel that runs adds pages of PyTorch's code to the job, so none fills it."""
    return torch.empty(shape, dtype=getattr(torch, dtype), device="cpu")


def probe_tensors(torch: "Any", agent: "Any") -> None:
    tensor = empty(torch, 3, 5, 7)
    storage = getattr(tensor, "untyped_storage", tensor.storage)()
    storage = getattr(storage, "_storage", storage)
    agent.observe_storage(tensor, tensor.data_ptr())
    agent.observe_shapes(tensor, empty(torch, 9, 11))
    agent.observe_dtypes({name: (empty(torch, 1, dtype=name), empty(torch, 2, dtype=name)) for name in DTYPES.split()})

    agent.remember_counts(tensor)
    alias = tensor.detach()
    agent.observe_strong_count(tensor)
    del alias

    agent.remember_counts(tensor)
    weak = storage._weak_ref()
    try:
        agent.observe_weak_count(tensor)
    finally:
        storage._free_weak_ref(weak)

    agent.observe_shared("storage", storage)
    del tensor
    agent.observe_released("storage", storage)


def probe_autograd(torch: "Any", agent: "Any") -> None:
    leaf = empty(torch, 2).requires_grad_()
    leaf.grad = grad = empty(torch, 2)
    result = leaf.clone()
    node = result.grad_fn
    agent.observe_autograd(leaf, grad, node.next_functions[0][0], result, node, result.view(1, 2))

    agent.observe_shared("tensor", grad)
    leaf.grad = None
    agent.observe_released("tensor", grad)

    agent.observe_shared("native node", node)
    del result
    agent.observe_released("native node", node)


def probe_function(torch: "Any", agent: "Any") -> None:
    def forward(_context: "Any", values: "Any") -> "Any":
        return values.clone()

    base = torch.autograd.Function
    function = type(base)("StanchProbe", (base,), {"forward": staticmethod(forward)})
    result = function.apply(empty(torch, 2).requires_grad_())
    node = result.grad_fn
    agent.observe_shared("Python node", node)
    del result
    agent.observe_released("Python node", node)
