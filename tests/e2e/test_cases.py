import pytest

from harness import TESTS
from truths import CASES, LOOK_ALIKES, by_cost, bytes_freed, check_healthy, check_leak, launcher_of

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

SLOWER = [
    "autocast_cast_cache",
    "create_graph_leaf_grad",
    "method_cache_keeps_self",
    "pack_hook_keeps_output",
    "warp_custom_op",
    "worker_batches_kept",
]

ADVICE = {
    "asyncio_tasks_left_pending": "Cancel a task",
    "autocast_cast_cache": "cache_enabled=False",
    "cached_error_reraised": "Raise a new exception",
    "collective_never_waited": "call its wait()",
    "create_graph_leaf_grad": "create_graph=True",
    "ctx_output_unused_head": "save_for_backward",
    "ema_keeps_history": "under torch.no_grad()",
    "evaluation_after_training": "evaluate under torch.no_grad()",
    "exit_handler_per_run": "atexit.unregister",
    "ext_buildvalue_extra_ref": "missing Py_DECREF",
    "ext_opaque_container_ctx": "tp_traverse",
    "ext_unowned_buffer": "give it to an owner",
    "flat_buffer_fragment_map": "view.detach()",
    "func_grad_updates": "detach() on it between steps",
    "future_never_completed": "Complete the Future",
    "grad_accumulator_hook": "weakref",
    "hook_captures_output": "captures",
    "hooks_added_every_step": "handle.remove()",
    "lightning_outputs_not_cleared": "val_outputs gains items",
    "loss_sum_keeps_history": "loss.item()",
    "method_cache_keeps_self": "cached_property",
    "no_grad_in_wrong_thread": "Enter it in this thread",
    "one_rank_never_released": "SHARD_STORE gains",
    "pack_hook_keeps_output": "Pack tensor.detach()",
    "profiler_vmap_shapes": "record_shapes",
    "pytree_leaf_predicate": "module level",
    "queue_without_reader": "maxsize",
    "recursive_closure": "del descend",
    "replaced_params_old_moments": "optimizer.state[old]",
    "shared_prompt_cache_extended": "extend a copy",
    "small_loss_sum": "loss.item()",
    "subclass_unwrap_cycle": "returns a tensor that its input owns",
    "tokenizer_word_memo": "piece_cache gains entries",
    "view_pins_storage": "clone()",
    "warp_custom_op": "ctx.height",
    "warp_custom_op_ddp": "ctx.height",
    "weak_dict_value_owns_key": "weakref.proxy",
    "worker_batches_kept": "view.clone()",
    "worker_dataset_memo": "decoded_clips gains entries",
}
OUT_OF_REACH = []
CLOSED_IN = {"future_never_completed": "user", "subclass_unwrap_cycle": "user", "warp_custom_op": "user"}


@pytest.mark.parametrize("name", by_cost(CURRENT, QUICK, [*SLOWER, *SAMPLE]))
def test_leak_is_diagnosed_and_its_answer_frees_it(stanch, name):
    finding = check_leak(stanch, name)
    assert ADVICE[name] in finding["advice"]
    if finding["kind"] in ("growth", "graph-chain") and name not in OUT_OF_REACH:
        freed = bytes_freed(stanch, TESTS / "cases" / f"{name}.py", launcher=launcher_of(name))
        assert freed >= 0.9 * finding["bytes"]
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
