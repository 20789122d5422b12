"""Jobs that are killed, crash, or run out of memory."""

import os
import random
import signal
import subprocess

import pytest

from harness import LEAK, PROGRAMS, exhaustive, path_of, slow, wait_until
from schemas import SNAPSHOT, load_report

MIB = 1 << 20
SHARES = {"parameters": 32, "gradients": 32, "optimizer_state": 64, "saved_activations": 96}
ENDLESS = """
import os, sys
kept = []
print(os.getpid(), flush=True)
for line in sys.stdin:
    kept.append(bytearray(1 << 18))
    print(len(kept), flush=True)
"""


@pytest.mark.parametrize(("crash", "number"), [("os.abort()", signal.SIGABRT), ("ctypes.string_at(0)", signal.SIGSEGV)])
def test_run_reports_after_a_crash(stanch, crash, number):
    source = f"import ctypes, os, resource\nresource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n{LEAK}{crash}"
    result = stanch.run_command(stanch.python, "-c", source)
    assert result.status == 128 + number
    assert "kept" in path_of(result.only("growth"))


@pytest.mark.parametrize("seed", [0, 1, *map(slow, range(2, 6)), *map(exhaustive, range(6, 50))])
def test_kill_at_a_random_moment(stanch, seed):
    """The job is given more steps than are waited for, so the kill finds it at work."""
    rng = random.Random(seed)
    with stanch.start("run", stanch.python, "-c", ENDLESS, stdin=subprocess.PIPE) as process:
        job = int(process.stdout.readline())
        steps = rng.randrange(1, 12) if seed % 3 == 0 else rng.randrange(1, 200)
        process.stdin.write("\n" * (steps + rng.choice([0, 0, 50])))
        process.stdin.flush()
        for _ in range(steps):
            process.stdout.readline()
        (os.killpg if seed % 2 else os.kill)(process.pid if seed % 2 else job, signal.SIGKILL)
        process.wait()
    result = stanch.report()
    if stanch.files("*.graph"):
        assert "kept" in path_of(result.only("growth"))
    else:
        assert result.verdict == "inconclusive"


def test_kill_just_after_the_first_snapshot(stanch):
    with stanch.start("run", stanch.python, "-c", ENDLESS, stdin=subprocess.PIPE) as process:
        process.stdin.write("\n" * 8)
        process.stdin.flush()
        wait_until(lambda: stanch.files("*.graph"))
        os.killpg(process.pid, signal.SIGKILL)
    assert "kept" in path_of(stanch.report().only("growth"))


def assert_shares(breakdown):
    assert {key: breakdown[key] / MIB for key in SHARES} == pytest.approx(SHARES, rel=0.05)
    (dataset,) = [holder for holder in breakdown["holders"] if "dataset" in holder["path"]]
    assert dataset["bytes"] == pytest.approx(80 * MIB, rel=0.05)
    assert "images" in dataset["path"]


@pytest.mark.parametrize("ending", ["caught", exhaustive("uncaught"), slow("creep")])
def test_out_of_memory_shows_what_filled_it(stanch, ending):
    command = f"ulimit -v 2500000; exec '{stanch.python}' '{PROGRAMS}/fills_memory.py' {ending}"
    result = stanch.run_command("sh", "-c", command)
    assert result.status == (ending == "uncaught"), result.err
    (breakdown,) = result.report["breakdowns"]
    assert_shares(breakdown)
    assert breakdown["failed_at"]["function"] == "step"
    if ending == "creep":
        assert "pile" in breakdown["holders"][0]["path"]
    else:
        assert not result.findings
        assert breakdown["failed_bytes"] == 4096 * 8 * MIB
    assert "out of memory: an allocation of" in result.err
    assert stanch.report().report["breakdowns"] == [breakdown]


@pytest.mark.slow
def test_snapshot_asks_a_job_that_is_idle(stanch):
    with stanch.start("run", stanch.python, PROGRAMS / "fills_memory.py", "wait", stdin=subprocess.PIPE) as process:
        assert process.stdout.readline() == "ready\n"
        for _ in range(2):
            result = stanch("snapshot", "--json", "answer.json", "stanch-out")
            assert result.status == 0, result.err
            assert "saved activations" in result.out
            assert_shares(*load_report((stanch.folder / "answer.json").read_text(), SNAPSHOT)["breakdowns"])
        process.communicate("\n")
    assert process.returncode == 0
    result = stanch("snapshot", "stanch-out")
    assert (result.status, result.err.count("\n")) == (125, 1)
    assert "has ended" in result.err


def test_last_failure_stands_after_harmless_probes_and_among_small_blocks(stanch):
    script = stanch.write(
        "job.py",
        """
        import contextlib
        for _ in range(5):
            with contextlib.suppress(MemoryError):
                bytearray(1 << 34)
        pile = []
        while True:
            pile.append(bytearray(50000))
    """,
    )
    result = stanch.run_command("sh", "-c", f"ulimit -v 700000; exec '{stanch.python}' '{script}'")
    (breakdown,) = result.report["breakdowns"]
    assert "pile" in breakdown["holders"][0]["path"]
    assert breakdown["holders"][0]["bytes"] > 300 * MIB


@pytest.mark.slow
def test_job_that_is_killed_in_its_first_forward_has_no_chain(stanch):
    """A recurrent layer repeats its allocations inside one call, which looks like turns of the loop around it."""
    source = """
        import os, torch
        layer = torch.nn.GRU(64, 128)
        for batch in (torch.ones(200, 64, 64) for _ in range(5)):
            layer(batch)
            os.kill(os.getpid(), 9)
    """
    result = stanch.run_command(stanch.python, stanch.write("job.py", source))
    assert stanch.files("*.graph")
    assert not result.findings
