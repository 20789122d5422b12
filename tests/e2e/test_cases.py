import pytest

from harness import TESTS
from truths import CASES, LOOK_ALIKES, by_cost, bytes_freed, check_healthy, check_leak, launcher_of

LEAKS = [name for name, truth in CASES.items() if truth["kind"] != "none"]
CURRENT = [name for name in LEAKS if CASES[name]["env"] == "current"]
HAVE_FIXES = [name for name, truth in CASES.items() if name in LEAKS or truth.get("has_fix")]
TIDY = ("held", "dead", "jobs")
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
SAMPLE = ["ext_buildvalue_extra_ref", "hooks_added_every_step"]
SLOWER = ["autocast_cast_cache", "ext_unowned_buffer", "group_per_epoch", "healthy_float_log", "subclass_unwrap_cycle"]

ADVICE = {
    "adapters_never_deleted": "a submodule is added to lora_",
    "arrow_columns_kept": "variants gains items",
    "asyncio_tasks_left_pending": "Cancel a task",
    "autocast_cast_cache": "cache_enabled=False",
    "cached_error_reraised": "Raise a new exception",
    "collective_never_waited": "call its wait()",
    "create_graph_leaf_grad": "create_graph=True",
    "ctx_output_unused_head": "save_for_backward",
    "ema_keeps_history": "under torch.no_grad()",
    "epoch_scores_as_lists": "predictions gains items",
    "evaluation_after_training": "evaluate under torch.no_grad()",
    "exit_handler_per_run": "atexit.unregister",
    "ext_buildvalue_extra_ref": "missing Py_DECREF",
    "ext_opaque_container_ctx": "tp_traverse",
    "ext_unowned_buffer": "give it to an owner",
    "figures_left_open": "plt.close(figure)",
    "first_frame_of_varying_clips": "posters gains items",
    "flat_buffer_fragment_map": "view.detach()",
    "forecast_to_json_dates": "Free it in the code that the native stack shows",
    "func_grad_updates": "detach() on it between steps",
    "future_never_completed": "Complete the Future",
    "grad_accumulator_hook": "weakref",
    "group_per_epoch": "destroy_process_group",
    "growth_beside_dontfork_buffer": "outgoing gains items",
    "h5_files_in_batches": "missing Py_DECREF",
    "h5_string_fill_value": "Free it in the code that the native stack shows",
    "hook_captures_output": "captures",
    "hooks_added_every_step": "handle.remove()",
    "kfold_accelerator_keeps_models": "_models gains items",
    "late_requests_keep_rows": "audit_trail gains items",
    "lightning_outputs_not_cleared": "val_outputs gains items",
    "list_and_dict_share_tensors": "timeline gains items",
    "loss_sum_keeps_history": "loss.item()",
    "method_cache_keeps_self": "cached_property",
    "no_grad_in_wrong_thread": "Enter it in this thread",
    "notebook_cells_rerun": "shown gains items",
    "one_helper_two_callers": "unacknowledged gains items",
    "one_rank_never_released": "SHARD_STORE gains",
    "pack_hook_keeps_output": "Pack tensor.detach()",
    "prepared_loader_half_read": "dataloader_references",
    "previews_and_one_collection": "gallery gains items",
    "profiler_vmap_shapes": "record_shapes",
    "pytree_leaf_predicate": "module level",
    "queue_without_reader": "maxsize",
    "recursive_closure": "del descend",
    "replaced_params_old_moments": "optimizer.state[old]",
    "rwkv_state_cache": "Clone the view",
    "safetensors_reloaded": "missing Py_DECREF",
    "sample_files_left_open": "never closed",
    "server_aborted_requests": "in_flight gains entries",
    "server_idle_after_traffic": "sessions gains entries",
    "server_session_cache": "sessions gains entries",
    "shared_prompt_cache_extended": "extend a copy",
    "small_loss_sum": "loss.item()",
    "subclass_unwrap_cycle": "returns a tensor that its input owns",
    "three_model_swaps": "the cache on dtype_of",
    "tokenizer_long_text_cache": "the Tokenizer in tokenizer keeps more",
    "tokenizer_word_memo": "piece_cache gains entries",
    "trace_for_every_export": "Trace once",
    "trainer_eval_workers_pile_up": "processes are started again",
    "view_pins_storage": "clone()",
    "warp_custom_op": "ctx.height",
    "warp_custom_op_ddp": "ctx.height",
    "watchdog_thread_per_step": "threads are started again",
    "weak_dict_value_owns_key": "weakref.proxy",
    "worker_batches_kept": "view.clone()",
    "worker_dataset_memo": "decoded_clips gains entries",
}
# A holder of these is native, or a thread, or their bytes are those of other processes.
OUT_OF_REACH = [
    "autocast_cast_cache",
    "collective_never_waited",
    "exit_handler_per_run",
    "group_per_epoch",
    "profiler_vmap_shapes",
    "tokenizer_long_text_cache",
    "trace_for_every_export",
    "trainer_eval_workers_pile_up",
    "watchdog_thread_per_step",
]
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


@pytest.mark.parametrize("name", by_cost(LOOK_ALIKES, QUICK, SLOWER))
def test_look_alike_is_clean(stanch, name):
    check_healthy(stanch, name)


@pytest.mark.parametrize(
    "name", by_cost([name for name in HAVE_FIXES if CASES[name]["fixed_env"] == "current"], slower=SAMPLE)
)
def test_fixed_program_is_clean(stanch, name):
    check_healthy(stanch, name, fixed=True)


@pytest.mark.parametrize(
    "name",
    by_cost(
        [name for name in CURRENT + LOOK_ALIKES if CASES[name]["ranks"] == 1 and CASES[name]["group"] in TIDY],
        slower=SAMPLE,
    ),
)
def test_late_start_gives_the_same(stanch, name):
    (check_leak if name in LEAKS else check_healthy)(stanch, name, late=True)
