import pytest

from truths import CASES, LOOK_ALIKES, by_cost, check_healthy, check_leak

LEAKS = [name for name, truth in CASES.items() if truth["kind"] != "none"]
CURRENT = [name for name in LEAKS if CASES[name]["env"] == "current"]
QUICK = [
    "ctx_output_unused_head",
    "ext_opaque_container_ctx",
    "healthy_heap_fragmentation",
    "healthy_replay_buffer",
    "hook_captures_output",
    "loss_sum_keeps_history",
    "view_pins_storage",
]
# These also run in their fixed form, and after a late start.
SAMPLE = ["ext_buildvalue_extra_ref", "ext_unowned_buffer", "hooks_added_every_step", "subclass_unwrap_cycle"]

ADVICE = {
    "autocast_cast_cache": "cache_enabled=False",
    "create_graph_leaf_grad": "create_graph=True",
    "ctx_output_unused_head": "save_for_backward",
    "ext_opaque_container_ctx": "tp_traverse",
    "hook_captures_output": "captures",
    "hooks_added_every_step": "handle.remove()",
    "loss_sum_keeps_history": "loss.item()",
    "method_cache_keeps_self": "self",
    "pack_hook_keeps_output": "Pack tensor.detach()",
    "subclass_unwrap_cycle": "returns a tensor that its input owns",
    "view_pins_storage": "clone()",
    "warp_custom_op": "ctx.height",
}
CLOSED_IN = {"future_never_completed": "user", "subclass_unwrap_cycle": "user", "warp_custom_op": "user"}


@pytest.mark.parametrize("name", by_cost(CURRENT, QUICK, [*ADVICE, *SAMPLE, "worker_batches_kept"]))
def test_leak_is_diagnosed(stanch, name):
    finding = check_leak(stanch, name)
    assert ADVICE.get(name, " ") in finding["advice"]
    if name in CLOSED_IN:
        assert finding["cycle"]["closed_in"] == CLOSED_IN[name]


@pytest.mark.parametrize(
    "name", by_cost(LOOK_ALIKES, QUICK, [name for name in LOOK_ALIKES if CASES[name]["ranks"] == 1])
)
def test_look_alike_is_clean(stanch, name):
    check_healthy(stanch, name)


@pytest.mark.parametrize(
    "name", by_cost([name for name in LEAKS if CASES[name]["fixed_env"] == "current"], slower=SAMPLE)
)
def test_fixed_program_is_clean(stanch, name):
    check_healthy(stanch, name)


@pytest.mark.parametrize(
    "name", by_cost([name for name in CURRENT + LOOK_ALIKES if CASES[name]["ranks"] == 1], slower=SAMPLE)
)
def test_late_start_gives_the_same(stanch, name):
    (check_leak if name in LEAKS else check_healthy)(stanch, name, late=True)
