import json
import os
import shutil
import subprocess
import sys

import pytest

from attaching import ask, attach, running_job
from harness import path_of, wait_until


@pytest.fixture
def ptrace():
    with subprocess.Popen(["sleep", "100"]) as sleeper:
        works = (
            shutil.which("gdb")
            and not subprocess.run(["gdb", "-batch", "-p", str(sleeper.pid)], capture_output=True).returncode
        )
        sleeper.kill()
    if not works:
        pytest.skip("gdb is missing, or ptrace is forbidden")


def digests_of(stanch, job):
    result = stanch.finish(job)
    assert (result.status, result.err) == (0, "")
    return result.out.split()


@pytest.mark.slow
def test_attach_by_gdb_names_the_holder(stanch, ptrace):
    with running_job(stanch, leaks=True) as job:
        result = attach(stanch, job)
        assert "kept" in path_of(result.only("growth"))
        assert "leak[growth]" in result.out
        assert stanch.report().findings == result.findings
        assert len(digests_of(stanch, job)) == 1


def test_job_that_listens_needs_no_gdb(stanch):
    with running_job(stanch, listens=True) as job:
        stanch.environment["PATH"] = "/nonexistent"
        assert attach(stanch, job).verdict == "clean"
        assert stanch("attach", "--seconds", "0.01", job.pid).status == 0


@pytest.mark.exhaustive
@pytest.mark.parametrize("listens", [True, False])
def test_hundred_attaches_leave_the_job_as_it_was(stanch, request, listens):
    if not listens:
        request.getfixturevalue("ptrace")
    with running_job(stanch) as bare:
        expected = digests_of(stanch, bare)
    with running_job(stanch, listens=listens) as job:
        memory = []
        for _ in range(100):
            attach(stanch, job, rounds=2)
            memory.append(ask(job)[1])
        print(memory)
        assert max(memory[80:]) - max(memory[10:30]) < 1024
        assert digests_of(stanch, job) == expected


def test_job_stops_watching_when_attach_is_killed(stanch):
    with running_job(stanch, listens=True) as job:
        with stanch.start("attach", job.pid) as command:
            command.stderr.readline()
            assert "already watching" in stanch("attach", job.pid).err
        wait_until(lambda: not stanch.files("session.open"))
        assert attach(stanch, job).verdict == "clean"


def test_job_that_ends_meanwhile_is_reported(stanch):
    with running_job(stanch, listens=True) as job, stanch.start("attach", "--seconds", 1000, job.pid) as command:
        command.stderr.readline()
        digests_of(stanch, job)
        result = stanch.finish(command)
    assert (result.status, "ended while it was watched" in result.err) == (0, True)


@pytest.mark.parametrize("call", ["stanch.check(leak)", "watch()", "in_child()"])
def test_jobs_own_check_is_unharmed(stanch, call):
    source = f"""
        import os, stanch, sys
        kept = []
        def leak():
            kept.append(bytearray(1 << 20))
        def watch():
            with stanch.watch() as watch:
                for _ in range(20):
                    leak()
                    stanch.step()
            return watch.report
        def in_child():
            if os.fork():
                sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
            return stanch.check(leak)
        stanch.listen()
        print(flush=True)
        input()
        print({call}.verdict, flush=True)
    """
    with stanch.spawn(stanch.python, "-Wignore", stanch.write("job.py", source), stdin=subprocess.PIPE) as job:
        job.stdout.readline()
        with stanch.start("attach", "--seconds", 1000, job.pid) as command:
            assert "watching process" in command.stderr.readline()
            print(file=job.stdin, flush=True)
            assert stanch.finish(command).status == 0
        assert digests_of(stanch, job) == ["leak"]


def assert_refused(stanch, words, *arguments):
    result = stanch("attach", *arguments)
    assert (result.status, words in result.err) == (125, True), result.err
    assert not stanch.files("*")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "id of one process"),
        (["-1"], "not an option"),
        (["1.5"], "id of a process"),
        (["--seconds", "0", "1"], "--seconds"),
    ],
)
def test_bad_usage(stanch, arguments, words):
    assert_refused(stanch, words, *arguments)


def test_no_such_process(stanch):
    with subprocess.Popen(["true"]) as gone:
        pass
    assert_refused(stanch, "there is no process", gone.pid)


def test_not_python(stanch):
    with stanch.spawn("sleep", 100) as sleeper:
        assert_refused(stanch, "is not Python", sleeper.pid)
        assert sleeper.poll() is None


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can start another user's process")
def test_another_users_process(stanch):
    with stanch.spawn("sleep", 100, user=65534) as sleeper:
        assert_refused(stanch, "no permission", sleeper.pid)


def test_job_with_no_stanch_installed_is_lent_this_one(stanch, ptrace):
    source = "import select, sys\nprint(flush=True)\npath = sys.path[:]\n"
    source += "while not select.select([0], [], [], 0.01)[0]: pass\nprint(sys.path == path)"
    with stanch.spawn(sys.executable, "-S", "-c", source, stdin=subprocess.PIPE) as job:
        job.stdout.readline()
        result = stanch("attach", "--seconds", "0.01", "--json", "-", job.pid)
        assert (result.status, len(json.loads(result.out)["processes"])) == (0, 1), result.err
        assert digests_of(stanch, job) == ["True"]
