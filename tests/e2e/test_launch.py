"""The job runs as it would have, however it is started and ended."""

import itertools
import os
import signal
import subprocess
import textwrap

import pytest

from harness import LEAK, PATIENCE, path_of


def test_output_status_and_weights_are_identical(stanch):
    script = stanch.write(
        "job.py",
        """
        import gc, hashlib, sys, torch
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Dropout(), torch.nn.Linear(64, 1))
        optimizer = torch.optim.Adam(model.parameters())
        kept = []
        for _ in range(40):
            kept.append(torch.randn(512, 64))
            optimizer.zero_grad()
            model(kept[-1]).square().mean().backward()
            optimizer.step()
        print(hashlib.sha256(b"".join(p.detach().numpy().tobytes() for p in model.parameters())).hexdigest())
        print(torch.rand(1).item(), sorted(sys.modules), gc.isenabled())
        sys.exit(3)
        """,
    )
    bare = stanch.execute(stanch.python, script)
    watched = stanch.run_command(stanch.python, script)
    assert (bare.status, watched.verdict) == (3, "leak")
    assert (watched.status, watched.out) == (bare.status, bare.out)


def test_standard_input_reaches_the_job(stanch):
    with stanch.start("run", stanch.python, "-c", "print(input()[::-1])", stdin=subprocess.PIPE) as process:
        assert process.communicate("abc\n", timeout=PATIENCE)[0] == "cba\n"


@pytest.mark.parametrize(("number", "send"), [(signal.SIGINT, os.killpg), (signal.SIGTERM, os.kill)])
def test_signal_reaches_the_job_and_a_report_follows(stanch, number, send):
    script = stanch.write("job.py", LEAK + "import time\nprint('ready', flush=True)\ntime.sleep(1000)")
    with stanch.start("run", stanch.python, script) as process:
        assert process.stdout.readline() == "ready\n"
        send(process.pid, number)
        result = stanch.finish(process)
    assert result.status == 128 + number
    assert "stanch: leak, 1 finding" in result.err


@pytest.mark.timeout(PATIENCE)
def test_first_finding_is_printed_while_the_job_runs(stanch):
    script = stanch.write("job.py", LEAK + "input()")
    with stanch.start("run", stanch.python, script, stdin=subprocess.PIPE) as process:
        assert any(line.startswith("leak[growth]") for line in process.stderr)
        assert process.poll() is None


STEPS_THAT_LEAK = """
import stanch
history = []
for step in range(60):
    history.append(bytearray(4 << 20))
    stanch.step()
input()
"""


def next_early_finding(process):
    assert any("found while the job runs" in line for line in process.stderr)
    return "".join(itertools.takewhile(lambda line: "help:" not in line, process.stderr))


@pytest.mark.slow
@pytest.mark.timeout(PATIENCE)
@pytest.mark.parametrize("holder", ["loaded", "ring"])
def test_start_up_that_is_counted_in_seconds_is_not_printed_while_the_job_runs(stanch, holder):
    start_up = f"""
        import gc, time
        loaded = []
        def load(_):
            ring = []
            ring.append(ring)
            {holder}.append(bytearray(1 << 19))
            time.sleep(0.1)
        list(map(load, range(150)))
        gc.collect()
    """
    script = stanch.write("job.py", textwrap.dedent(start_up) + STEPS_THAT_LEAK)
    with stanch.start("run", stanch.python, script, stdin=subprocess.PIPE) as process:
        assert "history" in next_early_finding(process)


@pytest.mark.slow
@pytest.mark.timeout(PATIENCE)
def test_loop_that_loads_data_does_not_silence_a_later_finding(stanch):
    script = stanch.write("job.py", LEAK + "input()" + STEPS_THAT_LEAK)
    with stanch.start("run", stanch.python, script, stdin=subprocess.PIPE) as process:
        assert "kept" in next_early_finding(process)
        print(file=process.stdin, flush=True)
        assert "history" in next_early_finding(process)


@pytest.mark.parametrize("way", ["module", "command", "console script", "shell", "odd path"])
def test_ways_to_start_python(stanch, way):
    stanch.write("job.py", LEAK)
    stanch.write("tool", f"#!{stanch.python}\n{LEAK}").chmod(0o755)
    command = {
        "module": [stanch.python, "-m", "job"],
        "command": [stanch.python, "-c", LEAK],
        "console script": ["./tool"],
        "shell": ["sh", "-c", f"cd / && '{stanch.python}' '{stanch.folder}/job.py' && echo done"],
        "odd path": [stanch.python, stanch.write("my données/训练 1.py", LEAK)],
    }[way]
    result = stanch.run_command(*command, options=["-o", "our résultats/ü"])
    assert "kept" in path_of(result.only("growth"))
    assert stanch.report("our résultats/ü").report == result.report
    if way == "odd path":
        assert "my données/训练 1.py:3" in result.err


def test_own_sitecustomize_still_runs(stanch):
    stanch.environment["PYTHONPATH"] = str(stanch.write("site/sitecustomize.py", "print('mine')").parent)
    stanch.executable = stanch.execute(stanch.python, "-E", "-c", "import stanch; print(*stanch.__path__)").out.strip()
    stanch.executable += "/_stanch"
    result = stanch.run_source(LEAK)
    assert (result.out, result.verdict) == ("mine\n", "leak")


def test_snapshot_does_not_hold_the_jobs_file_locks(stanch):
    result = stanch.run_source("""
        import fcntl
        kept = []
        for _ in range(300):
            with open("lock", "w") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                kept.append(bytearray(1 << 18))
                len(kept)
    """)
    assert result.verdict == "leak"
