"""`stanch run --peak` and `stanch.peak()`: what is offered, what never is, and whether the prediction comes true."""

import json
import textwrap

import pytest

from harness import TESTS, exhaustive, slow, torchrun
from peak_programs import apply_saving, make_program
from truths import CASES

MIB = 1 << 20
PEAK = ["--peak"]
ADVICE = {
    "peak_cleared_after_forward": "Calling `zero_grad()` right after that line",
    "peak_language_model_step": "after its last use at line 23. `del logits` right after that line",
    "peak_long_forward": "`del responses` right after that line",
    "peak_resumed_training": "at line 24. `del checkpoint` after line 25",
    "peak_validation_with_grad": "peak_validation_with_grad.py:24 under `torch.no_grad()`",
}
# `data` is idle while `work` makes the peak, unless what comes after uses it.
IDLE = """
import ctypes, io, pickle, torch
class Job:
    def run(self):
        for step in range(6):
            self.data = torch.ones(10 << 20)
            {before}
            work = (torch.ones(20 << 20) * 2).sum()
            {after}
            self.data = None
Job().run()
"""


def savings_of(result):
    return result.report["peaks"][0]["savings"]


def names_in(savings):
    return [holder["name"] for saving in savings for holder in saving["holders"]]


def height(result):
    return result.report["peaks"][0]["live_bytes"]


@pytest.mark.parametrize(
    "name",
    [name if "language" in name else slow(name) if "validation" in name else exhaustive(name) for name in ADVICE],
)
def test_first_saving_of_a_case(stanch, name):
    truth = CASES[name]["peak"]
    result = stanch.run(TESTS / "cases" / f"{name}.py", options=PEAK)
    first = savings_of(result)[0]
    assert (result.verdict, names_in([first])) == ("clean", truth["holders"])
    assert first["peak_bytes"] == pytest.approx(truth["saving"], rel=0.1)
    assert ADVICE[name] in first["advice"]
    assert stanch.report().report["peaks"] == result.report["peaks"]


@pytest.mark.parametrize("name", [exhaustive(name) for name in ADVICE])
def test_fixed_case_is_not_offered_it_again(stanch, name):
    result = stanch.run(TESTS / "cases" / f"{name}.py", "--fixed", options=PEAK)
    assert CASES[name]["peak"]["holders"][0] not in names_in(savings_of(result))


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ["peak_trap_numpy_alias", "peak_trap_periodic_check"])
def test_with_nothing_to_save_the_largest_part_is_named(stanch, name):
    result = stanch.run(TESTS / "cases" / f"{name}.py", options=PEAK)
    assert savings_of(result) == []
    assert "Its largest part" in result.report["peaks"][0]["remark"]


def test_idle_attribute_is_offered(stanch):
    (saving,) = savings_of(stanch.run_source(IDLE.format(before="self.data.sum()", after="pass"), options=PEAK))
    assert (saving["kind"], names_in([saving]), saving["edit_at"]["line"]) == ("attribute", ["data"], 7)
    assert saving["peak_bytes"] == saving["bytes"] == 40 * MIB


@pytest.mark.parametrize(
    ("before", "after"),
    [
        pytest.param(before, after, id=name, marks=[] if name == "save" else [pytest.mark.slow])
        for name, before, after in [
            ("save", "pass", "torch.save(self.data, io.BytesIO())"),
            ("pickle", "pass", "pickle.dumps(self.data)"),
            ("list", "pass", "torch.stack([self.data])"),
            ("view", "self.part = self.data[5:]", "self.part.sum(); self.part = None"),
            ("numpy", "self.array = self.data.numpy()", "self.array.sum(); self.array = None"),
            ("address", "address = self.data.data_ptr()", "ctypes.string_at(address, 8)"),
            ("storage", "self.bytes = self.data.untyped_storage()", "self.bytes[3]; self.bytes = None"),
            ("shape", "self.data.sum()", "self.data.size(0)"),
            ("rarely", "pass", "step == 4 and self.data.sum()"),
        ]
    ],
)
def test_what_is_read_later_is_never_offered(stanch, before, after):
    result = stanch.run_source(IDLE.format(before=before, after=after), options=PEAK)
    assert savings_of(result) == []
    assert "Nothing was found" in result.report["peaks"][0]["remark"]


LOOP = """
import torch
def main():
    carried = torch.ones(10 << 20)
    for step in range(6):
        {body}
    {after}
main()
"""
NEW = "carried = torch.ones(10 << 20)"
SPIKE = "(torch.ones(20 << 20) * 2).sum()"


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("body", "after", "advice"),
    [
        (["carried.sum()"], SPIKE, "`del carried` after the loop at lines 5 to"),
        (["carried = carried + 1", "carried.sum()"], SPIKE, "`del carried` after the loop at lines 5 to"),
        ([NEW, "carried.sum()", "carried.shape", SPIKE], "pass", "after line 8"),
        (["carried = {'a': torch.ones(10 << 20), 'b': 1}", SPIKE, "carried['b']"], "pass", "From line 8 on"),
        ([NEW, "alias = carried", SPIKE], "pass", "` after line 7"),
        (
            [NEW, "torch.add(", "    carried,", "    1,", ").sum()", SPIKE],
            "pass",
            "after the statement at lines 7 to 10",
        ),
        ([NEW, "if step >= 0:", "    carried.sum()", "else:", "    carried.max()", SPIKE], "pass", "at lines 7 to 10"),
        ([NEW, "if step >= 0:", "    carried.sum()", f"    {SPIKE}"], "pass", "`del carried` right after that line"),
        ([NEW, "if step % 2:", "    carried.sum()", SPIKE], "pass", "after the statement at lines 7 to 8"),
        ([NEW, SPIKE, "del carried"], "pass", "That replaces the `del` at line 8"),
        (
            ["with torch.no_grad():", f"    {NEW}", "carried.sum()", SPIKE],
            "pass",
            "`del carried` right after that line",
        ),
    ],
)
def test_deletion_is_placed_where_the_name_is_done_with(stanch, body, after, advice):
    source = LOOP.format(body="\n        ".join(body), after=after)
    assert advice in savings_of(stanch.run_source(source, options=PEAK))[0]["advice"]


@pytest.mark.slow
def test_checkpoint_is_offered_although_the_loop_starts_from_its_epoch(stanch):
    source = f"""
        import torch
        checkpoint = {{"weights": torch.ones(10 << 20), "epoch": 2}}
        checkpoint["weights"].sum()
        for epoch in range(checkpoint["epoch"], 8):
            {SPIKE}
    """
    (saving,) = savings_of(stanch.run_source(source, options=PEAK))
    assert (names_in([saving]), saving["peak_bytes"]) == (["checkpoint"], 40 * MIB)
    assert f"From line {saving['edit_at']['line'] + 1} on" in saving["advice"]


@pytest.mark.slow
def test_last_result_is_offered_in_a_loop_of_one_line(stanch):
    source = "import torch\nfor step in range(6):\n    result = torch.ones(10 << 20).add(1).add(1)\n"
    assert "`del result` right after that line" in savings_of(stanch.run_source(source, options=PEAK))[0]["advice"]


@pytest.mark.slow
def test_last_batchs_outputs_go_with_each_of_their_names(stanch):
    source = """
        import torch
        def make_cache(): return torch.ones(3 << 20) * 2
        for step in range(6):
            with torch.no_grad():
                outputs = {"cache": make_cache(), "logits": torch.ones(10 << 20) * 2}
            logits = outputs["logits"]
            logits.argmax()
    """
    (saving,) = savings_of(stanch.run_source(source, options=PEAK))
    assert (sorted(names_in([saving])), saving["edit_at"]["line"]) == (["logits", "outputs"], 8)
    assert saving["peak_bytes"] == 52 * MIB


@pytest.mark.slow
def test_outputs_go_before_backward_though_it_reads_some_of_them(stanch):
    source = textwrap.dedent("""
        import torch
        weight = torch.ones(10 << 20, requires_grad=True)
        def forward():
            hidden = weight.tanh()
            logits = hidden + 1
            return {"hidden": hidden, "logits": logits, "loss": logits.sum()}
        for step in range(6):
            outputs = forward()
            loss = outputs["loss"]
            loss.backward()
            (torch.ones(5 << 20) * 2).sum()
    """)
    before = stanch.run_source(source, options=PEAK)
    saving = savings_of(before)[0]
    assert "`del outputs` after line 10" in saving["advice"]
    after = stanch.run_source(apply_saving(source, saving))
    assert height(before) - height(after) == pytest.approx(saving["peak_bytes"], rel=0.1)


@pytest.mark.slow
@pytest.mark.parametrize(
    "body", [[NEW, SPIKE, "if step > 1000: carried.sum()"], ["if step % 2 == 0:", f"    {NEW}", "len(carried)", SPIKE]]
)
def test_tensor_whose_name_is_read_after_the_peak_is_not_offered(stanch, body):
    source = LOOP.format(body="\n        ".join(body), after="pass")
    assert savings_of(stanch.run_source(source, options=PEAK)) == []


@pytest.mark.slow
def test_job_that_fails_is_not_told_to_free_what_it_never_got_to(stanch):
    source = f"import torch\nsets = {{'test': torch.ones(10 << 20)}}\n{SPIKE}\nraise ValueError\nsets['test'].sum()\n"
    assert savings_of(stanch.run_command(stanch.python, stanch.write("job.py", source), options=PEAK)) == []


@pytest.mark.slow
def test_gradients_that_no_optimizer_was_seen_to_read_are_not_offered(stanch):
    body = [SPIKE, "carried.grad = None", "(carried.requires_grad_() * 2).sum().backward()", "carried.grad.norm()"]
    assert savings_of(stanch.run_source(LOOP.format(body="\n        ".join(body), after="pass"), options=PEAK)) == []


def test_job_without_pytorch_gets_its_holders_and_the_reason(stanch):
    source = "for step in range(12):\n    rows = bytes(50 << 20)\n    more = bytes(9 << 20)\n    del rows, more\n"
    (peak,) = stanch.run_source(source, options=PEAK).report["peaks"]
    assert "rows" in peak["holders"][0]["path"]
    assert (peak["savings"], "did not import PyTorch" in peak["remark"]) == ([], True)


@pytest.mark.parametrize("seed", [0, *map(exhaustive, range(1, 30))])
def test_first_saving_of_a_random_program_comes_true(stanch, seed):
    source = make_program(seed)
    print(source)
    before = stanch.run_source(source, options=PEAK)
    saving = savings_of(before)[0]
    after = stanch.run_source(apply_saving(source, saving))
    assert after.out == before.out
    assert height(before) - height(after) == pytest.approx(saving["peak_bytes"], rel=0.1)


TRAINING = """
import os, sys, torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.utils.checkpoint import checkpoint

def main(way):
    torch.manual_seed(0)
    model = forward = nn.Sequential(nn.Embedding(8000, 64), nn.Linear(64, 64), nn.GELU(), nn.Linear(64, 8000))
    if way in ("ddp", "fsdp"):
        dist.init_process_group("gloo")
    if way == "ddp":
        forward = nn.parallel.DistributedDataParallel(model)
    if way == "fsdp":
        fully_shard(model, mesh=init_device_mesh("cpu", (2,)))
    if way == "checkpoint":
        forward = lambda tokens: checkpoint(model, tokens, use_reentrant=False)
    if way == "compile":
        forward = torch.compile(model, fullgraph=True)
    optimizer = torch.optim.AdamW(model.parameters())
    state = {"shared": torch.ones(5 << 20)}
    for step in range(6):
        tokens = torch.randint(8000, (1024,))
        logits = forward(tokens)
        loss = nn.functional.cross_entropy(logits, tokens)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if way in ("ddp", "fsdp"):
            dist.all_reduce(state["shared"])
        elif way == "compile":
            total = torch.compile(lambda values: (values * 2).sum())(state["shared"])
        else:
            total = state["shared"].sum()
    if os.environ.get("RANK", "0") == "0":
        print(loss.item())

main(sys.argv[1])
# Only now: a group that dies with DDP's reducer waits for its threads with the GIL held.
if dist.is_initialized():
    dist.barrier()
    dist.destroy_process_group()
"""


@pytest.mark.parametrize("way", [slow("checkpoint"), *map(exhaustive, ["ddp", "fsdp", "compile"])])
def test_it_works_however_the_model_is_run_and_changes_nothing(stanch, way):
    stanch.environment["TORCHINDUCTOR_CACHE_DIR"] = str(stanch.folder / "compiled")

    def run(source, options=()):
        return stanch.run(*torchrun(2) * (way in ("ddp", "fsdp")), stanch.write("job.py", source), way, options=options)

    if way == "compile":
        run(TRAINING)
    plain, explained = run(TRAINING), run(TRAINING, PEAK)
    assert explained.out == plain.out
    assert height(explained) == pytest.approx(height(plain), rel=0.02)
    (saving,) = savings_of(explained)
    assert names_in([saving]) == ["logits"]
    fixed = run(apply_saving(TRAINING, saving))
    assert fixed.out == plain.out
    assert height(plain) - height(fixed) == pytest.approx(saving["peak_bytes"], rel=0.1)


@pytest.mark.exhaustive
def test_nothing_is_offered_where_compiled_code_hides_its_inputs(stanch):
    stanch.environment.update(TORCHINDUCTOR_CACHE_DIR=str(stanch.folder / "compiled"), TORCHINDUCTOR_SIZE_ASSERTS="0")
    peak = stanch.run_source(TRAINING, "compile", options=PEAK).report["peaks"][0]
    assert (peak["savings"], "size_asserts" in peak["remark"]) == ([], True)


@pytest.mark.parametrize("under_run", [False, slow(True)])
def test_peak_from_python(stanch, under_run):
    source = textwrap.dedent("""
        import json, torch, stanch
        model = torch.nn.Linear(32, 16000)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        def step():
            logits = model(torch.ones(768, 32))
            loss = torch.nn.functional.cross_entropy(logits, torch.zeros(768, dtype=torch.long))
            loss.backward()
            optimizer.step()
        for _ in range(2):
            report = stanch.peak(step)
            assert "`del logits` right after that line" in " ".join(str(report).split()), report
        print(json.dumps([report.peaks[0].parameters, report.savings[0].peak_bytes]))
    """)
    out = stanch.run_source(source).out if under_run else stanch.python_source(source)
    assert json.loads(out) == pytest.approx([33 * 16000 * 4, 768 * 16000 * 4], rel=0.05)
