"""Memory on a device, with real CUDA builds of PyTorch: over the double, or with --gpu on hardware."""

import pytest

from environments import CONDA_CUDA, PYPI_CUDA, on_cuda_builds
from harness import TESTS, path_of
from surroundings import assert_lost, assert_named, under_limit

pytestmark = pytest.mark.cuda

MIB = 1 << 20
LEAKS = TESTS / "cuda" / "device_leaks.py"
ALLOCATORS = {
    "expandable": {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"},
    "async": {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"},
    "uncached": {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"},
}
TRAINING = """
import torch
model = torch.nn.Sequential(torch.nn.Linear(512, 512), torch.nn.ReLU(), torch.nn.Linear(512, 8)).cuda()
optimizer = torch.optim.Adam(model.parameters())
kept = []
for step in range(20):
    loss = model(torch.randn(512, 512, device="cuda")).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""


def device_of(result):
    (device,) = result.report["processes"][0]["devices"]
    return device


def needs_double(double, reason):
    if not double:
        pytest.skip(f"only the double can {reason}")


@on_cuda_builds(old_too=True)
def test_each_kind_is_found_on_the_device(cuda):
    result = cuda.run(LEAKS)
    findings = {finding["kind"]: finding for finding in result.findings}
    mebibytes = {
        "growth": 1,
        "graph-chain": 2.5,  # Every other block has 1 MiB too much, which the allocator does not split off.
        "unbreakable-cycle": 6,
        "collectable-cycle": 5,
        "lost-reference": 7,
        "native-leak": 9,
    }
    assert sorted(finding["kind"] for finding in result.findings) == sorted(mebibytes), result.err
    for kind, finding in findings.items():
        assert (finding["device"], finding["processes"][0]["device_index"]) == ("cuda", 0)
        assert finding["bytes_per_step"] == pytest.approx(mebibytes[kind] * MIB, rel=0.25), result.err
    assert "kept" in path_of(findings["growth"])
    assert "state" in path_of(findings["graph-chain"])
    assert "> grad >" in path_of(findings["unbreakable-cycle"])
    assert "device_leaks.py:25 on cuda:0" in result.err
    forecast = result.report["forecast"]
    capacity = int(cuda.python_source("import torch\nprint(torch.cuda.get_device_properties(0).total_memory)"))
    assert (forecast["limit"], "· reserved" in result.err) == ("device", True)
    assert forecast["bytes_left"] == pytest.approx(capacity - device_of(result)["reserved_bytes"], abs=64 * MIB)


@on_cuda_builds(first=PYPI_CUDA)
def test_fixed_twin_is_clean(cuda):
    assert cuda.run(LEAKS, "--fixed").verdict == "clean"


@on_cuda_builds(first=PYPI_CUDA)
def test_leak_after_a_long_healthy_time(cuda):
    """By then most small blocks are skipped, those of autograd's thread too, which has no frame."""
    source = """
def train():
    optimizer.zero_grad()
    model(torch.randn(4, 512, device="cuda")).sum().backward()
    optimizer.step()

for step in range(1100):
    train()
    if step >= 1000:
        kept.append(torch.empty(1 << 18, device="cuda"))
"""
    assert "kept" in path_of(cuda.run_source(TRAINING + source).only("growth"))


@pytest.mark.parametrize("allocator", ALLOCATORS)
@on_cuda_builds(first=PYPI_CUDA)
def test_other_allocators(cuda, allocator):
    cuda.environment.update(ALLOCATORS[allocator])
    finding = cuda.run_source(TRAINING + "    kept.append(torch.empty(1 << 18, device='cuda'))").only("growth")
    assert (finding["device"], finding["bytes_per_step"]) == ("cuda", pytest.approx(MIB, rel=0.01))
    assert "kept" in path_of(finding)


@pytest.mark.parametrize("allocator", ["caching", "expandable"])
@on_cuda_builds()
def test_live_and_reserved_bytes_are_pytorchs_own(cuda, allocator):
    cuda.environment.update(ALLOCATORS.get(allocator, {}))
    ending = """
import os, stanch
stanch.step()
print(torch.cuda.memory_allocated(), torch.cuda.memory_reserved(), flush=True)
os._exit(0)
"""
    result = cuda.run_source(TRAINING + ending)
    device = device_of(result)
    assert [device["live_bytes"], device["reserved_bytes"]] == [int(word) for word in result.out.split()]
    assert device["cached_bytes"] == device["reserved_bytes"] - device["live_bytes"]


@on_cuda_builds(first=CONDA_CUDA)
def test_stanch_makes_no_cuda_call(cuda, double):
    needs_double(double, "count calls")
    counting = "import ctypes\ncalls = ctypes.CDLL(None).cuda_double_calls\nimport torch\nprint(calls())\n"
    source = counting + TRAINING + "    kept.append(torch.empty(1 << 20, device='cuda'))\nprint(calls())"
    watched = cuda.run_source(source)
    assert watched.verdict == "leak"
    assert watched.out == cuda.execute(cuda.python, "job.py").out
    assert watched.out.startswith("0\n")


@on_cuda_builds(first=CONDA_CUDA)
def test_backward_allocates_under_the_line_that_called_it(cuda):
    source = TRAINING + "    kept.append(model[0].weight.grad)"
    finding = cuda.run_source(source).only("growth")
    assert finding["device"] == "cuda"
    assert source.splitlines()[finding["allocated_at"][-1]["line"] - 1].strip() == "loss.backward()"


@on_cuda_builds(first=PYPI_CUDA)
def test_hook_in_a_backward_thread_has_the_callers_frames_too(cuda):
    source = TRAINING.replace("for step", "model[0].weight.register_hook(lambda g: kept.append(g.clone()))\nfor step")
    stack = cuda.run_source(source).only("growth")["allocated_at"]
    assert stack[0]["function"] == "<lambda>"
    assert source.splitlines()[stack[-1]["line"] - 1].strip() == "loss.backward()"


@on_cuda_builds(first=PYPI_CUDA)
def test_pinned_memory(cuda):
    result = cuda.run_source(TRAINING + "    kept.append(torch.empty(1 << 18, pin_memory=True))")
    finding = result.only("growth")
    assert (finding["device"], finding["pinned"]) == ("cpu", True)
    assert finding["bytes_per_step"] == pytest.approx(MIB, rel=0.01)
    assert "kept" in path_of(finding)


@on_cuda_builds(first=CONDA_CUDA)
def test_second_device_is_named(cuda, double):
    needs_double(double, "be sure of two devices")
    result = cuda.run_source(TRAINING + "    kept.append(torch.empty(1 << 18, device='cuda:1'))")
    assert result.only("growth")["processes"][0]["device_index"] == 1
    assert [device["device_index"] for device in result.report["processes"][0]["devices"]] == [0, 1]


@on_cuda_builds()
def test_out_of_memory_under_a_cap(cuda):
    cap = "torch.cuda.set_per_process_memory_fraction((300 << 20) / torch.cuda.mem_get_info()[1])\nkept = []"
    source = TRAINING.replace("kept = []", cap).replace("range(20)", "range(99)")
    result = cuda.run_command(
        cuda.python, cuda.write("job.py", source + "    kept.append(torch.empty(3 << 20, device='cuda'))")
    )
    assert result.status == 1
    assert "OutOfMemoryError" in result.err
    assert result.only("growth")["device"] == "cuda"
    (breakdown,) = result.report["breakdowns"]
    assert (breakdown["device"], breakdown["failed_bytes"]) == ("cuda", 12 * MIB)
    assert breakdown["parameters"] == pytest.approx(MIB, rel=0.05)
    assert breakdown["optimizer_state"] == pytest.approx(2 * MIB, rel=0.05)
    assert 200 * MIB < breakdown["live_bytes"] < breakdown["reserved_bytes"] <= 300 * MIB
    assert "kept" in breakdown["holders"][0]["path"]
    assert "reserved on cuda:0" in result.err
    assert "on cuda:0 failed" in result.notes["out-of-memory"]


@on_cuda_builds(first=PYPI_CUDA)
def test_cached_growth_is_called_fragmentation(cuda):
    result = cuda.run_source(TRAINING + "    torch.empty((step + 6) << 20, device='cuda')")
    assert result.verdict == "clean"
    assert "fragmentation" in result.notes["reserved-growth"]


@on_cuda_builds(first=CONDA_CUDA)
def test_stream_that_falls_behind_is_named(cuda, double):
    needs_double(double, "stall a stream")
    start = "import ctypes\nctypes.CDLL(None).cuda_double_stall(1)\nside = torch.cuda.Stream()\nkept = []"
    use = "    for _ in range(3): torch.empty(4 << 20, device='cuda').record_stream(side)"
    result = cuda.run_source(TRAINING.replace("kept = []", start) + use)
    assert result.verdict == "inconclusive"
    assert "waiting on a stream" in result.notes["reserved-growth"]
    assert device_of(result)["waiting_bytes"] >= 18 * 48 * MIB


@pytest.mark.parametrize("allocator", ["caching", "expandable"])
@pytest.mark.parametrize("keeps", [True, False])
@on_cuda_builds(first=PYPI_CUDA, old_too=True)
def test_graphs_that_are_kept_hold_their_pools(cuda, keeps, allocator):
    cuda.environment.update(ALLOCATORS.get(allocator, {}))
    source = f"""
        import torch
        graphs = []
        for step in range(20):
            graphs.append(torch.cuda.CUDAGraph())
            with torch.cuda.graph(graphs[-1]):
                torch.zeros(5 << 20, device="cuda")
            if not {keeps}:
                graphs.clear()
    """
    result = cuda.run_source(source)
    if not keeps:
        assert result.verdict == "clean", result.err
        return
    finding = result.findings[0]
    assert (finding["device"], finding["bytes_per_step"]) == ("cuda", pytest.approx(20 * MIB, rel=0.15))
    assert "graphs" in path_of(finding)
    assert "private pools" in " ".join(finding["evidence"])


@on_cuda_builds(first=PYPI_CUDA)
def test_segments_that_were_not_seen_rule_out_clean(cuda):
    """The allocator has looked the driver's functions up before this start."""
    cuda.environment.update(ALLOCATORS["expandable"])
    source = """
        import stanch, torch
        first = torch.zeros(1, device="cuda")
        with stanch.watch() as watching:
            for step in range(20):
                torch.empty((step + 1) * 20 << 20, dtype=torch.uint8, device="cuda")
                stanch.step()
        print(watching.report)
    """
    printed = " ".join(cuda.python_source(source).split())
    assert "stanch: inconclusive" in printed
    assert "segments that Stanch did not see" in printed


@on_cuda_builds(first=PYPI_CUDA)
def test_memory_outside_the_allocator_is_in_the_books(cuda, double):
    needs_double(double, "say what the driver will report")
    cuda.environment["CUDA_DOUBLE_USAGE"] = str(cuda.folder / "usage")
    wait = """
import glob, os, time
with open("draft", "w") as usage:
    print(os.getpid(), torch.cuda.memory_reserved() + (300 << 20), file=usage)
os.rename("draft", "usage")
while not glob.glob("stanch-out/*/*.device"):
    time.sleep(0.2)
"""
    (process,) = cuda.run_source(TRAINING + wait).report["processes"]
    assert process["device_outside_bytes"] == 300 * MIB


@pytest.mark.parametrize("on_two_streams", [False, True])
@on_cuda_builds(first=CONDA_CUDA)
def test_fork_hazard_names_device_buffers_and_the_childs_error(cuda, on_two_streams):
    source = f"""
        import gc, os, torch
        class Holder:
            pass
        side = torch.cuda.Stream()
        gc.set_threshold(1 << 20)
        for step in range(20):
            holder = Holder()
            holder.me, holder.buffer = holder, torch.zeros(1 << 18, device="cuda")
            if {on_two_streams}:
                holder.buffer.record_stream(side)
        if not os.fork():
            gc.collect()
            os._exit(0)
        os.wait()
    """
    result = cuda.run_source(source)
    (hazard,) = [finding for finding in result.findings if finding["kind"] == "fork-hazard"]
    assert (hazard["device"], hazard["proved"]) == ("cuda", True)
    assert hazard["fork"]["buffers"] >= 19
    assert ("initialization error" in (hazard["fork"]["error"] or "")) == on_two_streams
    assert "dead buffers on cuda:0" in result.err


@on_cuda_builds(first=PYPI_CUDA)
def test_output_that_outlives_its_graph_holds_the_pool(cuda):
    source = """
        import torch
        outputs = []
        for step in range(20):
            with torch.cuda.graph(torch.cuda.CUDAGraph()):
                outputs.append(torch.ones(1, device="cuda"))
    """
    finding = cuda.run_source(source).findings[0]
    assert (finding["device"], finding["bytes_per_step"]) == ("cuda", pytest.approx(2 * MIB, rel=0.15))
    assert "private pools" in " ".join(finding["evidence"])


@on_cuda_builds(first=CONDA_CUDA)
def test_late_start_sees_the_device(cuda):
    source = """
        import stanch, torch
        older = torch.zeros(64 << 20, device="cuda")
        kept = []
        (finding,) = stanch.check(lambda: kept.append(torch.zeros(1 << 18, device="cuda"))).findings
        largest = stanch.top(1).holders[0]
        print(finding.kind, finding.device, largest.device, largest.bytes >> 20, largest.path[0].via)
    """
    assert cuda.python_source(source) == "growth cuda cuda 256 older\n"


@on_cuda_builds(first=PYPI_CUDA)
def test_containment_on_the_device(cuda):
    source = """
        import torch
        for step in range(200):
            leaf = torch.zeros(1 << 18, device="cuda", requires_grad=True)
            leaf.square().sum().backward(create_graph=True)
        print(torch.cuda.max_memory_allocated())
    """
    result = cuda.run_source(source, options=["--contain"])
    assert int(result.out) < 64 * MIB
    assert result.only("unbreakable-cycle")["containment"]["contained"]


@on_cuda_builds()
def test_registered_pages_need_room_for_a_snapshot(cuda):
    source = """
        import ctypes, sys, stanch, torch
        staging = bytearray(b"x") * (600 << 20)
        address = ctypes.addressof(ctypes.c_char.from_buffer(staging))
        assert int(torch.cuda.cudart().cudaHostRegister(address, 500 << 20, 0)) == 0
        if "unregisters" in sys.argv:
            torch.cuda.cudart().cudaHostUnregister(address)
        kept = []
        for step in range(30):
            kept.append(bytearray(1 << 20))
            stanch.step()
    """
    command = [cuda.python, cuda.write("job.py", source)]
    assert_lost(under_limit(cuda, 500, *command), "unexplained-growth", "too little memory is left")
    assert_named(under_limit(cuda, 500, *command, "unregisters"))


@on_cuda_builds(old_too=True)
@pytest.mark.parametrize("allocator", ["native", pytest.param("expandable", marks=pytest.mark.exhaustive)])
def test_peak_is_pytorchs_own_to_the_byte(cuda, allocator):
    cuda.environment.update(ALLOCATORS.get(allocator, {}))
    result = cuda.run_source(f"{TRAINING}print(torch.cuda.max_memory_allocated())")
    (peak,) = [peak for peak in result.report["peaks"] if peak["device"] == "cuda"]
    assert peak["live_bytes"] == int(result.out)
    assert 0.97 * peak["live_bytes"] < sum(line["bytes"] for line in peak["lines"]) <= peak["live_bytes"]
    assert peak["room_bytes"] > 0


@on_cuda_builds(first=PYPI_CUDA)
def test_saving_on_a_device_comes_true(cuda):
    source = """
        import sys, torch
        model = torch.nn.Linear(512, 4096).cuda()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for step in range(6):
            hidden = model(torch.randn(4096, 512, device="cuda"))
            loss = hidden.relu().square().mean()
            if "fixed" in sys.argv: del hidden
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        print(torch.cuda.max_memory_allocated())
    """
    result = cuda.run_source(source, options=["--peak"])
    (peak,) = [peak for peak in result.report["peaks"] if peak["device"] == "cuda"]
    saving = peak["savings"][0]
    assert "`del hidden` right after that line" in saving["advice"]
    assert peak["parameters"] == pytest.approx(8 * MIB, rel=0.01)
    assert int(result.out) - int(cuda.run_source(source, "fixed").out) == pytest.approx(saving["peak_bytes"], rel=0.1)
