"""The peak that every run reports, and what rests on it: --max-peak, diff, --stop-at and the breakdown."""

import json
import signal

import pytest

from harness import PROGRAMS, TESTS

MIB = 1 << 20
SPIKES = """
import sys
table = bytearray(20 << 20)
for step in range(1, 31):
    scratch = bytearray((int(sys.argv[1]) if step == 17 else 40) << 20)
    scratch[::4096] = bytes(len(scratch) // 4096)
    del scratch
    total = [step] * 1000
"""
UNDER_MEMRAY = """
import runpy, memray, torch, torch._dynamo
with memray.Tracker("memray.bin", file_format=memray.FileFormat.AGGREGATED_ALLOCATIONS):
    runpy.run_path({!r})
print(memray.FileReader("memray.bin").metadata.peak_memory)
"""


def lines_of(peak):
    return {line["allocated_at"][0]["line"]: line["bytes"] / MIB for line in peak["lines"] if line["allocated_at"]}


def test_every_run_has_its_peak_with_no_snapshot(stanch):
    result = stanch.run_source(SPIKES, "300")
    (peak,) = result.report["peaks"]
    assert (result.verdict, peak["device"], peak["step"]) == ("clean", "cpu", 17)
    assert peak["at"][0]["line"] in (5, 6)
    assert lines_of(peak) == pytest.approx({5: 300, 3: 20}, rel=0.01)
    assert 320 * MIB < peak["live_bytes"] < 335 * MIB
    assert peak["room_bytes"] > 0
    assert "savings" not in peak
    assert not stanch.files("*.graph") + stanch.files("*.peak") + stanch.files("*.lifetimes")
    assert "job.py:5  scratch = bytearray(" in result.err
    assert stanch.report().report["peaks"] == [peak]


def test_peak_is_in_the_record_before_a_kill(stanch):
    script = stanch.write("job.py", "import os\nblock = bytes(500 << 20)\nos.kill(os.getpid(), 9)\n")
    result = stanch.run_command(stanch.python, script)
    assert result.status == 128 + signal.SIGKILL
    assert lines_of(result.report["peaks"][0]) == pytest.approx({2: 500}, rel=0.01)


def test_peak_of_small_blocks_is_seen(stanch):
    result = stanch.run_source("kept = []\nfor step in range(30):\n    kept += [bytes(2000) for _ in range(1000)]\n")
    assert lines_of(result.report["peaks"][0])[3] == pytest.approx(30 * 2033000 / MIB, rel=0.05)


@pytest.mark.parametrize(("size", "ending", "status"), [("300", 0, 25), ("40", 0, 0), ("300", 3, 3)])
def test_max_peak_fails_a_job_that_succeeded(stanch, size, ending, status):
    script = stanch.write("job.py", f"{SPIKES}sys.exit({ending})")
    result = stanch.run_command(stanch.python, script, size, options=["--max-peak", "200MiB"])
    assert (result.status, "is above --max-peak 200 MiB" in result.err) == (status, size == "300")


def test_max_peak_needs_no_steps_but_needs_a_record(stanch):
    assert stanch("run", "--max-peak=1G", stanch.python, "-c", "bytes(1 << 20)").status == 0
    unwatched = stanch("run", "--max-peak=1G", "sh", "-c", "rm -r stanch-out")
    assert (unwatched.status, "cannot be checked" in unwatched.err) == (24, True), unwatched.err


@pytest.mark.parametrize("size", ["lots", "0", ""])
def test_max_peak_takes_a_size(stanch, size):
    result = stanch("run", "--max-peak", size, "true")
    assert (result.status, "--max-peak takes a size" in result.err) == (125, True)


def test_diff_names_the_line_whose_peak_differs_though_it_moved(stanch):
    stanch.run_source(SPIKES, "300", options=["-o", "before"])
    stanch.run_source(f"\n\n{SPIKES}", "100", options=["-o", "after"])
    result = stanch("diff", "before", "after")
    assert (result.status, "-200 MiB  job.py:7  scratch" in result.out) == (0, True), result.out
    result = stanch("diff", "--format=json", "after", "before")
    (peak,) = json.loads(result.out)["peaks"]
    (line,) = peak["lines"]
    assert (result.status, line["allocated_at"][0]["line"]) == (0, 5)
    assert (line["before_bytes"] / MIB, line["after_bytes"] / MIB) == pytest.approx((100, 300), rel=0.01)


def test_stop_at_sees_a_peak_inside_a_step_and_leaves_a_breakdown(stanch):
    source = SPIKES.replace("    del scratch", "    spare = bytes(1 << 20)\n    del scratch")
    result = stanch.run_command(stanch.python, stanch.write("job.py", source), "300", options=["--stop-at=200MiB"])
    assert result.status == 128 + signal.SIGTERM
    (breakdown,) = result.report["breakdowns"]
    assert "scratch" in breakdown["holders"][0]["path"]
    assert breakdown["holders"][0]["bytes"] == pytest.approx(300 * MIB, rel=0.01)
    assert "--stop-at: reached at job.py:" in result.err


def test_stop_at_sees_a_block_that_is_freed_at_once(stanch):
    source = "for step in range(30):\n    len(b'x' * ((300 if step == 17 else 1) << 20))\n"
    result = stanch.run_command(stanch.python, stanch.write("job.py", source), options=["--stop-at=200MiB"])
    assert result.status == 128 + signal.SIGTERM
    assert result.report["breakdowns"][0]["holders"][0]["bytes"] == pytest.approx(300 * MIB, rel=0.01)


def test_stop_at_spares_a_block_that_is_never_touched(stanch):
    source = "for step in range(30):\n    len(bytes(300 << 20))\n"
    assert "stopped-at" not in stanch.run_source(source, options=["--stop-at=200MiB"]).notes


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["caught", "creep"])
def test_failed_allocation_has_its_breakdown_under_a_limit_on_data(stanch, ending):
    command = f"ulimit -d 1500000; exec '{stanch.python}' '{PROGRAMS}/fills_memory.py' {ending}"
    (breakdown,) = stanch.run_command("sh", "-c", command).report["breakdowns"]
    assert breakdown["saved_activations"] == pytest.approx(96 * MIB, rel=0.05)
    assert ("pile" if ending == "creep" else "dataset") in breakdown["holders"][0]["path"]


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ["peak_language_model_step", "peak_long_forward", "peak_resumed_training"])
def test_peak_agrees_with_memray(stanch, name):
    """memray misses what a library allocates while it is loaded, so imports are left out on both sides."""
    script = TESTS / "cases" / f"{name}.py"
    theirs = int(stanch.python_source(UNDER_MEMRAY.format(str(script))).split()[-1])
    (peak,) = stanch.run(script).report["peaks"]
    imports = [
        line for line in peak["lines"] if "import" in str(line["description"]) or "objects" in str(line["description"])
    ]
    ours = peak["live_bytes"] - sum(line["bytes"] for line in imports)
    print(f"{name}: {ours / MIB:.1f} MiB, and by memray {theirs / MIB:.1f}")
    assert ours == pytest.approx(theirs, rel=0.03)
