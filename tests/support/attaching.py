"""A running job, and `stanch attach` on it."""

import signal
import subprocess
from contextlib import contextmanager

from harness import PROGRAMS
from schemas import load_report


def ask(job):
    """Its rounds of training so far, and its private memory in KiB."""
    print(file=job.stdin, flush=True)
    return [int(word) for word in job.stdout.readline().split()]


@contextmanager
def running_job(stanch, **ways):
    arguments = [way for way, wanted in ways.items() if wanted]
    with stanch.spawn(stanch.python, PROGRAMS / "serves_steps.py", *arguments, stdin=subprocess.PIPE) as job:
        ask(job)
        yield job


def attach(stanch, job, rounds=30):
    """Ends by Ctrl-C once the job has done enough, so that it does not depend on the machine's speed."""
    with stanch.start("attach", "--seconds", 1000, "--json", "attached.json", job.pid) as command:
        said = command.stderr.readline()
        assert "watching process" in said, said
        first = ask(job)[0]
        while ask(job)[0] < first + rounds:
            pass
        command.send_signal(signal.SIGINT)
        result = stanch.finish(command)
    assert result.status == 0, result.err
    result.report = load_report((stanch.folder / "attached.json").read_text())
    return result
