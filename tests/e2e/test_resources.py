"""Descriptors, threads, mappings and shared-memory files leak as bytes do."""

import pytest

from harness import path_of, torchrun

MIB = 1 << 20
LOOP = """
import ctypes, mmap, os, socket, subprocess, sys, tempfile, threading
from concurrent.futures import ThreadPoolExecutor
kept = []
{before}
for step in range({steps}):
    batch = bytearray(20_000)
    {line}
"""


def run_loop(stanch, line, steps=100, before=""):
    return stanch.run_source(LOOP.format(line=line, steps=steps, before=before))


def assert_on_the_line(stanch, finding, line):
    source = (stanch.folder / "job.py").read_text().splitlines()
    own = next(frame for frame in finding["allocated_at"] if frame["file"].endswith("job.py"))
    assert source[own["line"] - 1].strip() == line


@pytest.mark.parametrize(
    ("line", "resource", "rate", "is_held"),
    [
        ("kept.append(open(__file__, 'rb', buffering=0))", "descriptors", 1, True),
        ("kept.append(socket.socketpair())", "descriptors", 2, True),
        ("os.pipe()", "descriptors", 2, False),
        ("name = tempfile.mkstemp(dir='.')[1]", "descriptors", 1, False),
        ("threading.Thread(target=threading.Event().wait, daemon=True).start()", "threads", 1, None),
        ("kept.append(ThreadPoolExecutor()) or kept[-1].submit(int).result()", "threads", 1, None),
    ],
)
def test_pile_has_its_rate_line_and_holder(stanch, line, resource, rate, is_held):
    finding = run_loop(stanch, line).only("growth")
    assert finding[f"{resource}_per_step"] == pytest.approx(rate, rel=0.1)
    assert_on_the_line(stanch, finding, line)
    assert is_held is None or ("kept" in path_of(finding)) == is_held


@pytest.mark.parametrize(
    ("line", "before"),
    [
        ("open(__file__).close()", ""),
        ("kept = kept[-20:] + [open(__file__, 'rb', buffering=0)]", ""),
        ("kept.pop(0).close() or kept.append(open(__file__))", "kept += [open(__file__) for _ in range(200)]"),
        ("thread = threading.Thread(target=int); thread.start(); thread.join()", ""),
        ("kept.append(open(__file__)); step < 40 or kept.pop(0).close()", ""),
        ("step % 20 or kept.append(open(__file__))", ""),
    ],
)
def test_what_is_given_back_or_few_is_clean(stanch, line, before):
    assert run_loop(stanch, line, before=before).verdict == "clean"


def test_files_that_are_opened_for_a_later_loop_are_set_up(stanch):
    before = "for shard in range(200):\n    kept.append(open(__file__, 'rb', buffering=0))"
    source = LOOP.format(line="kept[step % 200].tell()", steps=400, before=before).replace("20_000", "600")
    assert stanch.run_source(source).verdict == "clean"


def test_one_in_each_of_a_few_epochs_is_a_leak(stanch):
    source = """
        import logging, stanch
        for epoch in range(12):
            logging.getLogger().addHandler(logging.FileHandler("log"))
            for step in range(50):
                batch = bytearray(20_000)
                stanch.step()
    """
    finding = stanch.run_source(source).only("growth")
    assert finding["descriptors_per_step"] * finding["step"]["count"] == pytest.approx(12, rel=0.2)


def test_descriptors_that_no_hook_sees_are_counted(stanch):
    finding = run_loop(stanch, "dup(0)", before="dup = ctypes.CDLL(None).dup").only("growth")
    assert (finding["descriptors_per_step"], finding["allocated_at"]) == (pytest.approx(1, rel=0.15), [])


def test_forecast_of_descriptors_comes_true(stanch):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (600, 600))"
    result = run_loop(stanch, "os.dup(0)", before=limit)
    forecast = result.report["forecast"]
    assert (forecast["limit"], "descriptors left under `ulimit -n`" in result.err) == ("descriptors", True)
    assert 100 + forecast["steps_left"] == pytest.approx(597, rel=0.05)
    job = stanch.write("job.py", LOOP.format(line="os.dup(0)", steps=1000, before=limit))
    died = stanch.run_command(stanch.python, job)
    assert (died.status, "Too many open files" in died.err, died.verdict) == (1, True, "leak")


def test_mappings_of_files_count_and_their_size_does_not(stanch):
    before = """
shard = open("shard", "wb+"); shard.truncate(256 << 20)
map_file = lambda: ctypes.CDLL(None).mmap(None, ctypes.c_size_t(256 << 20), 1, 2, shard.fileno(), ctypes.c_long(0))"""
    assert run_loop(stanch, "map_file()", 40, before).verdict == "clean"
    result = run_loop(stanch, "map_file()", 400, before)
    finding = result.only("growth")
    assert (finding["mappings_per_step"], finding["bytes"] < MIB) == (pytest.approx(1, rel=0.1), True)
    assert result.report["forecast"]["limit"] == "mappings"


@pytest.mark.parametrize(
    "line",
    [
        "with open(f'/dev/shm/batch{step}', 'wb') as file: file.write(bytes(1 << 20))",
        "with open('/dev/shm/log', 'ab') as file: file.write(bytes(1 << 20))",
        "open('/dev/shm/draft', 'wb').write(bytes(1 << 20)); os.replace('/dev/shm/draft', f'/dev/shm/{step}')",
    ],
)
def test_files_left_in_shared_memory_fill_it(stanch, line):
    job = stanch.write("job.py", LOOP.format(line=line, steps=100, before=""))
    small = 'mount -t tmpfs -o size=300m tmpfs /dev/shm && exec "$@"'
    result = stanch.run_command(*stanch.namespace("--mount"), "sh", "-c", small, "sh", stanch.python, job)
    finding, forecast = result.only("growth"), result.report["forecast"]
    assert finding["shared_file_bytes_per_step"] == pytest.approx(MIB, rel=0.15)
    assert_on_the_line(stanch, finding, line)
    assert (forecast["limit"], forecast["steps_left"]) == ("shared-memory", pytest.approx(200, rel=0.2))


def test_threads_run_into_the_limit_on_tasks(stanch):
    line = "threading.Thread(target=threading.Event().wait, daemon=True).start()"
    job = stanch.write("job.py", LOOP.format(line=line, steps=100, before=""))
    group = "mount -t tmpfs tmpfs /sys/fs/cgroup && mkdir /sys/fs/cgroup/pids && for top in /sys/fs/cgroup{,/pids}; do"
    group += ' echo 500 >$top/pids.max; echo 100 >$top/pids.current; done && exec "$@"'
    result = stanch.run_command(*stanch.namespace("--mount"), "bash", "-c", group, "bash", stanch.python, job)
    assert (result.report["forecast"]["limit"], result.report["forecast"]["count_left"]) == ("tasks", 400)


def test_threads_that_pile_up_are_found_where_they_wait(stanch):
    before = "import queue\ndef prefetch(batches): batches.put(1), batches.put(2)"
    line = "threading.Thread(target=prefetch, args=(queue.Queue(1),), daemon=True).start()"
    result = run_loop(stanch, line, before=before)
    finding = result.only("growth")
    assert finding["proved"]
    assert any("still in your function prefetch" in remark for remark in finding["evidence"])
    assert result.report["forecast"]["limit"] == "tasks"


def test_hooks_leave_a_job_its_results(stanch):
    source = """
        import errno, os, socket, subprocess, threading
        held = []
        for step in range(40):
            batch = bytearray(20_000)
            held.append(os.dup(0))
            left, right = socket.socketpair()
            socket.send_fds(left, [b"x"], [0])
            (passed,) = socket.recv_fds(right, 1, 1)[1]
            thread = threading.Thread(target=os.close, args=(passed,))
            thread.start(), thread.join(), left.close(), right.close()
            try:
                open("missing")
            except OSError as error:
                echoed = subprocess.check_output(["echo", str(step)]).strip()
                print(held[-1], passed, errno.errorcode[error.errno], echoed, os.listdir("/proc/self/task") != [])
    """
    result = stanch.run_source(source)
    assert result.out == stanch.python_source(source)
    assert result.only("growth")["descriptors_per_step"] == pytest.approx(1, rel=0.1)


@pytest.mark.slow
def test_process_groups_that_are_never_destroyed(stanch):
    source = """
        import os, torch, torch.distributed as dist
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        dist.init_process_group("gloo")
        for epoch in range(30):
            dist.all_reduce(torch.ones(1000), group=dist.new_group())
        dist.destroy_process_group()
    """
    finding = stanch.run(*torchrun(2), stanch.write("job.py", source)).findings[0]
    assert (finding["descriptors_per_step"] > 1, finding["threads_per_step"] > 1) == (True, True)
    assert "ProcessGroup" in path_of(finding)
    assert "destroy_process_group" in finding["advice"]


def test_workers_with_their_pipes_and_threads_are_one_finding(stanch):
    finding = run_loop(stanch, "kept.append(multiprocessing.Pool(1))", 24, "import multiprocessing").only("growth")
    assert {"processes_per_step", "descriptors_per_step", "threads_per_step"} <= set(finding)
    assert "kept" in path_of(finding)
