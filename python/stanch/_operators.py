"""Shows the agent where an operator has its inputs, and which functions reach a tensor's data without one.

The agent runs this text once, for --peak, under the rules of _probe.py. `agent` has the functions of
src/foreign/torch/uses.c.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# As in enum torch_use.
PLAIN, OF_ADDRESS, IN_GRAPH = range(3)


def probe(torch: "Any", agent: "Any") -> None:
    if int(torch.version.__version__.partition(".")[0]) < 2:
        raise RuntimeError("that needs PyTorch 2")
    first, second = (torch.zeros(2, device="cpu") for _ in range(2))
    agent.observe_operators(lambda: (torch.mul(first, second), torch.cat([first, second])), first, second)

    methods = torch.Tensor.__base__
    for owner, name, use in (
        (methods, "untyped_storage", PLAIN),  # torch.save and pickle
        (methods, "tolist", PLAIN),
        (methods, "numpy", PLAIN),
        (methods, "data_ptr", OF_ADDRESS),
        (methods, "const_data_ptr", OF_ADDRESS),
        (torch._C, "_to_dlpack", OF_ADDRESS),
        (torch._C, "_to_dlpack_versioned", OF_ADDRESS),
        (torch._C._dynamo.guards, "assert_size_stride", IN_GRAPH),  # Inductor's code calls one of these on each input
        (torch._C._dynamo.guards, "assert_size_stride_grouped", IN_GRAPH),
    ):
        if hasattr(owner, name):
            agent.wrap(getattr(owner, name), use)
