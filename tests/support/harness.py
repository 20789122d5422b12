"""Runs Stanch as a user would, in a test's own folder."""

import os
import signal
import socket
import subprocess
import sys
import textwrap
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

from schemas import load_report

TESTS = Path(__file__).resolve().parents[1]
PROJECT = TESTS.parent
PROGRAMS = TESTS / "programs"
# Only so that a hang ends. No test depends on being faster than this.
PATIENCE = 300

LEAK = "kept = []\nfor step in range(30):\n    kept.append(bytearray(1 << 20))\n"
HEALTHY = "for step in range(30):\n    scratch = bytearray(1 << 20)\n    total = len(scratch) * [step][0]\n"


@dataclass
class Result:
    status: int
    out: str
    err: str
    report: dict = None

    @property
    def verdict(self):
        return self.report["verdict"]

    @property
    def findings(self):
        return self.report["findings"]

    @property
    def notes(self):
        return {note["code"]: note["message"] for note in self.report["notes"]}

    def only(self, kind):
        assert [finding["kind"] for finding in self.findings] == [kind], self.err
        return self.findings[0]


def path_of(finding):
    return " > ".join(f"{hop['object']} > {hop['via'] or ''}" for hop in finding["path"])


def slow(value):
    return pytest.param(value, marks=pytest.mark.slow)


def exhaustive(value):
    return pytest.param(value, marks=pytest.mark.exhaustive)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def torchrun(ranks, port=None):
    """The arguments that make Python start this many ranks."""
    rendezvous = ["--master-addr=127.0.0.1", f"--master-port={port or free_port()}"]
    return ["-m", "torch.distributed.run", f"--nproc-per-node={ranks}", *rendezvous]


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result


class Stanch:
    def __init__(self, folder, python=sys.executable):
        self.folder = folder
        self.python = str(python)
        self.executable = str(Path(python).parent / "stanch")
        self.environment = {**os.environ, "OMP_NUM_THREADS": "1"}
        self.environment.pop("NO_COLOR", None)

    def write(self, name, source):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(source), encoding="utf-8")
        return path

    @contextmanager
    def spawn(self, *command, **options):
        """Starts any command in a process group of its own, and ends that group afterwards."""
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        with subprocess.Popen(
            [str(word) for word in command],
            cwd=self.folder,
            env=self.environment,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
            **streams,
        ) as process:
            try:
                yield process
            finally:
                if process.poll() is None:
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)

    def finish(self, process):
        out, err = process.communicate(timeout=PATIENCE)
        return Result(process.returncode, out, err)

    def execute(self, *command):
        with self.spawn(*command) as process:
            return self.finish(process)

    def __call__(self, *arguments):
        return self.execute(self.executable, *arguments)

    def start(self, *arguments, **options):
        return self.spawn(self.executable, *arguments, **options)

    def run_command(self, *command, options=()):
        report = self.folder / "report.json"
        report.unlink(missing_ok=True)
        result = self("run", "--json", report, *options, "--", *command)
        assert report.exists(), result.err
        # pytest shows this if the test fails.
        print(result.err.encode("ascii", "backslashreplace").decode())
        result.report = load_report(report.read_text(encoding="utf-8"))
        return result

    def run(self, *arguments, options=()):
        """Runs Python with these arguments, which must succeed."""
        result = self.run_command(self.python, *arguments, options=options)
        assert result.status == 0, result.err
        return result

    def run_source(self, source, *arguments, options=()):
        return self.run(self.write("job.py", source), *arguments, options=options)

    def watch(self, *arguments):
        """Runs a script with a late start."""
        result = self.execute(self.python, PROGRAMS / "watched.py", "report.json", *arguments)
        assert result.status == 0, result.err
        result.report = load_report((self.folder / "report.json").read_text())
        return result

    def python_source(self, source):
        """Runs Python with no `stanch run`, and returns what it printed."""
        result = self.execute(self.python, self.write("job.py", source))
        assert result.status == 0, result.err
        return result.out

    def pytest(self, source, *arguments):
        self.write("test_it.py", source)
        self.write("pytest.ini", "[pytest]")
        return self.execute(self.python, "-m", "pytest", "-rA", "-p", "no:cacheprovider", *arguments)

    def report(self, *arguments):
        result = self("report", "--format", "json", *(arguments or ["stanch-out"]))
        assert result.status == 0, result.err
        result.report = load_report(result.out)
        return result

    def namespace(self, kind):
        """The words that start a command in a namespace of its own."""
        words = ["unshare", "--map-root-user", kind]
        if self.execute(*words, "true").status:
            pytest.skip("this user cannot make a namespace")
        return words

    def files(self, pattern):
        return sorted(self.folder.glob(f"stanch-out/*/{pattern}"))
