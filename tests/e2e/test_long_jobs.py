"""A job that has long been healthy has only a sample of its small blocks in the ledger. Its answers are as good."""

import textwrap

import pytest

import record_files
from harness import path_of, slow

JOB = """
import ctypes, threading, torch
from torch import nn

def build():
    return nn.Sequential(nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 1))

def forward(model, size=32):
    return model(torch.randn(size, 32)).square().mean()

def train(model, optimizer):
    loss = forward(model)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss

model = build()
optimizer = torch.optim.Adam(model.parameters())
kept = []
HEALTHY = 1500
"""
ROLE_TENSOR, NODE_PYTHON = 8, 1


def run(stanch, source):
    return stanch.run_source(JOB + textwrap.dedent(source))


def undated_tensors(graph):
    nodes = record_files.read(graph)[record_files.NODES]
    return sum(node[0] == ROLE_TENSOR and not node[1] & NODE_PYTHON and not node[8] for node in nodes)


@pytest.mark.parametrize("start", ["main()", slow("threading.Thread(target=main).start()")])
def test_history_that_begins_late_is_found(stanch, start):
    source = f"""
        def main():
            total = 0
            for step in range(HEALTHY + 200):
                train(model, optimizer)
                score = forward(model, 256)
                total = total + (score if step >= HEALTHY else score.item())
                del score
        {start}
    """
    result = run(stanch, source)
    assert "total" in path_of(result.only("graph-chain"))
    assert result.report["step"]["count"] == 1700


def test_turns_with_one_small_tensor_are_counted_after_others(stanch):
    source = """
        for step in range(3 * HEALTHY):
            torch.ones(3)
            if step < HEALTHY:
                forward(model).backward()
    """
    result = run(stanch, source)
    assert (result.verdict, result.report["step"]["count"]) == ("clean", pytest.approx(4500, rel=0.01))


def test_breakdown_follows_blocks_that_were_skipped(stanch):
    source = """
        def evaluate(size):
            return torch.ones(size, requires_grad=True).exp().view(-1).sum()

        for step in range(HEALTHY + 1):
            train(model, optimizer)
            latest = [evaluate(1 << (25 if step == HEALTHY else 4)) for _ in range(2)]
        torch.ones(1 << 27)
    """
    job = stanch.write("job.py", JOB + textwrap.dedent(source))
    result = stanch.run_command(stanch.python, job, options=["--stop-at", "1GiB"])
    (graph,) = stanch.files("*.oom")
    assert undated_tensors(graph) > 0
    (breakdown,) = result.report["breakdowns"]
    (held,) = [holder["bytes"] for holder in breakdown["holders"] if "latest" in (holder["path"] or "")]
    assert held == pytest.approx(256 << 20, rel=0.01)
    assert result.report["peaks"][0]["step"] == 1501


@pytest.mark.slow
def test_history_with_no_tensors_left_is_found_in_the_last_fifth(stanch):
    source = """
        total = 0
        for step in range(2 * HEALTHY):
            loss = train(model, optimizer)
            total = total + (loss if step >= 1.6 * HEALTHY else loss.item())
    """
    assert "total" in path_of(run(stanch, source).only("graph-chain"))


@pytest.mark.slow
def test_late_leak_of_nothing_but_small_blocks_is_found(stanch):
    source = """
        libc = ctypes.CDLL(None)
        libc.malloc.restype = ctypes.c_void_p
        libc.free.argtypes = [ctypes.c_void_p]

        def take(count):
            return list(map(libc.malloc, [900] * count))

        def use(releases):
            for block in take(64):
                if releases:
                    libc.free(block)

        def turn(step):
            train(model, optimizer)
            use(step < HEALTHY)

        for step in range(2 * HEALTHY):
            (lambda: turn(step))()
    """
    assert run(stanch, source).only("native-leak")["bytes_per_step"] == pytest.approx(64 * 900, rel=0.1)


@pytest.mark.slow
def test_model_from_a_steady_line_is_left_behind(stanch):
    source = """
        def make_head():
            return nn.Sequential(nn.Linear(512, 512), nn.Linear(512, 512))

        for step in range(HEALTHY):
            train(model, optimizer)
            head = make_head()
        tuner = torch.optim.SGD(head.parameters(), lr=0.1)
        del head
        for step in range(30):
            train(model, optimizer)
    """
    assert "tuner" in run(stanch, source).notes["left-behind"]
