"""What containment needs of PyTorch's Python side. The agent runs this text; the rules of _probe.py hold for it.

`agent` has the functions of src/agent/contain/owning_pointers.c.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def probe(torch: "Any", agent: "Any") -> None:
    """What an old release lacks comes last, so that the error leaves the rest measured."""

    def new_leaf() -> "Any":
        return torch.zeros(2, dtype=torch.float32, device="cpu").requires_grad_()

    def hook(*_arguments: object) -> None:
        pass

    def pack(_tensor: object) -> object:
        return packed

    with torch.enable_grad():
        leaf = new_leaf()
        product = leaf * leaf
        node = product.grad_fn
        agent.observe_edges(node, node.next_functions[0][0], leaf)
        agent.observe_hook(leaf, leaf.register_hook(hook).hooks_dict_ref())
        agent.observe_hook(node, product.register_hook(hook).hooks_dict_ref())
        agent.observe_hook(node, node.register_hook(hook).hooks_dict_ref())
        agent.observe_saved(node._raw_saved_self, leaf)

        packed = object()
        sine = new_leaf().sin()
        sine.grad_fn._raw_saved_self.register_hooks(pack, hook)
        agent.observe_packed(sine.grad_fn._raw_saved_self, pack, hook, packed)
        agent.observe_hook(node, node.register_prehook(hook).hooks_dict_ref())
