"""CUDA graph captures that are never ended, and those that only look so."""

import pytest

from environments import CONDA_CUDA, PYPI_CUDA, on, on_cuda_builds
from harness import TESTS

pytestmark = pytest.mark.cuda

MIB = 1 << 20
FAILED_CAPTURE = TESTS / "cuda" / "failed_capture.py"
START = """
import threading, torch
x = torch.zeros(8, device="cuda")
def capture(body, graph=None):
    try:
        with torch.cuda.graph(graph or torch.cuda.CUDAGraph()):
            x.add_(1)
            body()
    except (RuntimeError, ZeroDivisionError):
        pass
def quietly(call):
    try:
        call()
    except RuntimeError:
        pass
"""
STEPS = """
for step in range(12):
    y = x + step
    z = y * 2
"""


def source_line(place):
    return FAILED_CAPTURE.read_text().splitlines()[place["line"] - 1]


@pytest.mark.parametrize("build", [on(CONDA_CUDA)])
def test_failed_capture_is_reported_although_the_job_aborts(cuda):
    result = cuda.run_command(cuda.python, FAILED_CAPTURE)
    assert result.status == 134
    finding = result.only("open-scope")
    scope = finding["scope"]
    assert (finding["device"], finding["path"], scope["label"]) == ("cuda", [], "pool (1, 0)")
    assert finding["bytes_per_step"] == pytest.approx(16 * MIB, rel=0.01)
    assert "with torch.cuda.graph" in source_line(finding["allocated_at"][-2])
    assert "never ended: 16 MiB per turn of the step loop" in result.err
    assert result.report["forecast"]["limit"] == "device"
    assert "not permitted when stream is capturing" in scope["first_exception"]["message"]
    assert ".item()" in source_line(scope["first_exception"]["thrown_at"])
    assert "previous error during capture" in scope["skipping_exception"]["message"]
    assert "180395" in finding["known_leak"]["report"]
    assert "reserved-growth" not in result.notes
    assert cuda.report().findings == result.findings


@on_cuda_builds()
def test_capture_that_succeeds_is_clean(cuda):
    assert cuda.run(FAILED_CAPTURE, "--fixed").verdict == "clean"


@pytest.mark.parametrize("build", [on(PYPI_CUDA)])
def test_fixed_pytorch_leaves_no_capture_open(cuda):
    result = cuda.run(FAILED_CAPTURE)
    assert "running eagerly" in result.out
    assert result.verdict == "clean"
    assert "pool-not-released" not in result.notes


@pytest.mark.parametrize("build", [on(CONDA_CUDA)])
def test_pool_that_is_ended_but_never_released_is_only_a_note(cuda):
    ended_as_a_fix_would = "capture(x.sum().item)\ntorch._C._cuda_endAllocateToPool(0, (1, 0))\n"
    result = cuda.run_source(START + ended_as_a_fix_would + STEPS)
    assert result.verdict == "clean"
    assert "pool (1, 0) on cuda:0 was ended but never released" in result.notes["pool-not-released"]


@on_cuda_builds()
def test_exceptions_in_a_valid_capture_and_a_live_pool_are_innocent(cuda):
    innocent = """
capture(lambda: 1 / 0)
capture(lambda: x.view(3))
pool = torch.cuda.MemPool()
context = torch.cuda.use_mem_pool(pool)
context.__enter__()
"""
    result = cuda.run_source(START + innocent + STEPS + "import os\nos._exit(0)")
    assert (result.verdict, result.notes) == ("clean", {})


@pytest.mark.parametrize("build", [on(CONDA_CUDA)])
def test_first_exception_may_be_another_threads(cuda):
    spoiled = """
thread = threading.Thread(target=quietly, args=[lambda: torch.empty(8, pin_memory=True)])
capture(lambda: (quietly(lambda: x.view(3)), thread.start(), thread.join()))
"""
    first = cuda.run_source(START + spoiled).only("open-scope")["scope"]["first_exception"]
    assert "not permitted when stream is capturing" in first["message"]


@pytest.mark.parametrize("build", [on(CONDA_CUDA)])
def test_capture_whose_end_is_never_called(cuda):
    source = (
        START + "graph = torch.cuda.CUDAGraph()\ntorch.cuda.set_stream(torch.cuda.Stream())\ngraph.capture_begin()\n"
    )
    finding = cuda.run_command(cuda.python, cuda.write("job.py", source)).only("open-scope")
    assert finding["scope"]["skipping_exception"] is None
    assert finding["bytes_per_step"] is None


@pytest.mark.parametrize("build", [on(CONDA_CUDA)])
def test_captures_that_fail_again_and_again_are_one_finding(cuda):
    again = "for step in range(20):\n    capture(lambda: torch.ones(5 << 20, device='cuda').sum().item())\n"
    finding = cuda.run_source(START + again).only("open-scope")
    assert finding["scope"]["count"] == 20
    assert finding["bytes_per_step"] >= 20 * MIB


@pytest.mark.parametrize("build", [on(CONDA_CUDA)])
def test_pytest_blames_the_capture_and_not_the_test_that_it_would_crash(cuda):
    tests = """
def test_fallback():
    print("ran the fallback")
    capture(x.sum().item)

def test_later():
    pool = torch.cuda.MemPool()
    with torch.cuda.use_mem_pool(pool):
        torch.randn(1 << 20, device="cuda")
    del pool
"""
    assert cuda.pytest(START + tests).status == -6
    result = cuda.pytest(START + tests, "--stanch", "-s")
    assert "FAILED test_it.py::test_fallback" in result.out
    assert "PASSED test_it.py::test_later" in result.out
    assert "leak[open-scope]" in result.out
    assert result.out.count("ran the fallback\n") == 1


@pytest.mark.parametrize("build", [on(CONDA_CUDA)])
def test_containment_ends_the_capture(cuda):
    result = cuda.run(FAILED_CAPTURE, "--steps", 30, options=["--contain", "--min-rate", "1MiB"])
    reserved = [line.split()[-2] for line in result.out.splitlines() if line.startswith("step")]
    assert len(set(reserved[1:])) == 1
    assert "finished" in result.out
    assert result.only("open-scope")["containment"]["contained"]
