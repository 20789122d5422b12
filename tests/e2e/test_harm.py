"""A job cannot tell that it is being watched."""

import contextlib
import os
import pty
import shlex
import signal

import pytest

from harness import LEAK, TESTS, slow
from surroundings import assert_lost, assert_named, job, run_unharmed

HARM = TESTS / "harm"
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")


@pytest.mark.parametrize("name", ["realloc_keeps_usable_bytes", "ends_its_children", "lock_on_mapped_shard"])
def test_job_prints_the_same(stanch, name):
    run_unharmed(stanch, stanch.python, HARM / f"{name}.py", status=0)


@pytest.mark.slow
def test_record_of_many_threads_is_as_thin_as_any(stanch):
    """Each look at the trend goes through all samples, so the cost of a thread follows their number.

    A record's size varies by half with how the threads are scheduled, so each is the mean of many.
    """
    sizes = []
    for threads, runs in (2000, 24), (16000, 16):
        for _ in range(runs):
            assert stanch.run(HARM / "short_threads.py", threads, options=["-o", threads]).verdict == "clean"
        sizes.append(sum(path.stat().st_size for path in stanch.folder.glob(f"{threads}/*/*.timeline")) / runs)
    assert sizes[1] < 1.5 * sizes[0]


def test_finalizer_waits_for_the_jobs_lock(stanch):
    result = stanch.run(HARM / "finalizer_takes_a_lock.py", options=["--contain"])
    assert (result.out, result.only("unbreakable-cycle")["containment"]["contained"]) == ("done\n", True)
    assert "TimeoutError" not in result.err


CRITICAL_SECTIONS = """
import gc, queue, threading, weakref, stanch
gc.disable()
lock, other, recursive, inbox = threading.Lock(), threading.Lock(), threading.RLock(), queue.SimpleQueue()
inside, intrusions = False, 0
def finalize():
    global intrusions
    {}
def make_garbage():
    ring = [bytearray(1 << 20), lambda: None]
    ring.append(ring)
    weakref.finalize(ring[1], finalize).atexit = False
for step in range(60):
    make_garbage()
    with lock, recursive:
        inside = True
        stanch.step(), len([])
        with other:
            inside = False
    inbox.put(step), inbox.put(step)
print(step, intrusions)
"""
FINALIZERS = {
    "lock": "with lock: intrusions += inside",
    "recursive lock": "with recursive: intrusions += inside",
    "other order": "with other, lock: pass",
    "waits for the job": "inbox.get(), inbox.get()",
}


@pytest.mark.parametrize("way", ["lock", "recursive lock", slow("other order"), slow("waits for the job")])
def test_collection_does_not_deadlock_the_job(stanch, way):
    result = stanch.run_source(CRITICAL_SECTIONS.format(FINALIZERS[way]), options=["--contain"])
    assert result.out == "59 0\n"


@pytest.mark.slow
def test_collector_that_is_enabled_keeps_to_the_jobs_thread_and_does_not_wait_for_good(stanch):
    source = CRITICAL_SECTIONS.replace("gc.disable()", "gc.set_threshold(1 << 30)")
    elsewhere = "intrusions += threading.current_thread() is not threading.main_thread()"
    result = stanch.run_source(source.format(elsewhere), options=["--contain"])
    assert (result.out, result.only("collectable-cycle")["containment"]["contained"]) == ("59 0\n", True)
    result = stanch.run_source(source.format(FINALIZERS["lock"]), options=["--contain"])
    assert (result.out, "TimeoutError" in result.err) == ("59 0\n", True)


def test_finalizers_leave_no_thread_listed_and_no_lock_taken_in_a_child(stanch):
    source = CRITICAL_SECTIONS.format("with lock: threading.current_thread(), time.sleep(0.001)")
    forks = "if not os.fork(): os._exit(not lock.acquire(False))\n    intrusions += os.wait()[1]"
    source = "import os, time" + source.replace("inbox.put(step), inbox.put(step)", forks)
    result = stanch.run_source(source + "print(threading.active_count())", options=["--contain"])
    assert result.out == "59 0\n1\n"


@pytest.mark.slow
def test_child_that_is_forked_while_a_finalizer_waits_can_collect_and_wait(stanch):
    source = """
        import gc, os, threading, weakref, stanch
        gc.disable()
        lock, waiting = threading.Lock(), []
        def finalize():
            waiting.append(True)
            with lock:
                pass
        with lock:
            while not waiting:
                ring = [bytearray(1 << 20), lambda: None]
                ring.append(ring)
                weakref.finalize(ring[1], finalize).atexit = False
                stanch.step()
            if not (child := os.fork()):
                ring = []
                ring.append(ring)
                del ring
                event, woken = threading.Event(), []
                thread = threading.Thread(target=lambda: woken.append(event.wait()))
                thread.start(), thread.join(11), event.set(), thread.join()
                print(gc.collect() > 0, woken, flush=True)
                os._exit(0)
        os.waitpid(child, 0)
    """
    assert stanch.run_source(source, options=["--contain"]).out == "True [True]\n"


def after_control_c(stanch, source, *prefix):
    """Types Ctrl-C at the first job of a shell's loop. Returns the shell's status, and the screen."""
    command = shlex.join([*prefix, stanch.python, str(stanch.write("job.py", source))])
    shell, terminal = pty.fork()
    if shell == 0:
        os.chdir(stanch.folder)
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        os.execvp("bash", ["bash", "-c", f"for turn in 1000 0 0; do {command} $turn; done"])
    screen = b""
    with contextlib.suppress(OSError):
        while b"STARTED" not in screen:
            screen += os.read(terminal, 4096)
        os.write(terminal, b"\x03")
        while more := os.read(terminal, 4096):
            screen += more
    os.close(terminal)
    return os.waitpid(shell, 0)[1], screen.decode()


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
@pytest.mark.parametrize(("handler", "started"), [("signal.default_int_handler", 1), ("lambda *_: sys.exit(0)", 3)])
def test_control_c_ends_a_shells_loop_if_it_ends_the_job(stanch, handler, started):
    source = f"import signal, sys, time\nsignal.signal(2, {handler})\n{LEAK}print('START' + 'ED', flush=True)\n"
    source += "for _ in range(int(sys.argv[1]) * 10): time.sleep(0.1)"
    bare_status, bare = after_control_c(stanch, source)
    status, screen = after_control_c(stanch, source, stanch.executable, "run", "--")
    assert (status, screen.count("STARTED"), bare.count("STARTED")) == (bare_status, started, started)
    assert screen.count("1 finding") == started


DROPS = {
    "at the start": {"before": "os.setuid(65534)"},
    "midway": {"at_step": {4: "os.setuid(65534)"}},
    "in a worker": {"before": "if os.fork(): os._exit(os.wait()[1] >> 8)\nos.setuid(65534)"},
    "before a fork": {"before": "os.setuid(65534)\nif os.fork(): os._exit(os.wait()[1] >> 8)"},
}


@as_root
@pytest.mark.parametrize("when", DROPS)
def test_process_that_drops_its_privileges_goes_on_recording(stanch, when):
    result = run_unharmed(stanch, stanch.python, stanch.write("job.py", job(**DROPS[when])))
    assert_named(result)
    assert not result.notes
    assert {path.stat().st_uid for path in stanch.files("*")} == {0}
    healthy = stanch.write("job.py", job(**DROPS[when], leaks=False))
    assert run_unharmed(stanch, stanch.python, healthy).verdict == "clean"


@as_root
@pytest.mark.slow
def test_crowd_of_workers_that_drop_their_privileges(stanch):
    before = "if all(os.fork() for _ in range(40)): sys.exit(max(os.wait()[1] >> 8 for _ in range(40)))"
    before += "\nos.setuid(65534)"
    result = stanch.run_command(stanch.python, stanch.write("job.py", job(before=before, leaks=False)))
    assert (result.status, len(result.report["processes"]), "agent-stopped" in result.notes) == (3, 41, False)


@as_root
def test_program_that_is_started_as_another_user_is_recorded(stanch):
    may_read = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    assert_named(
        run_unharmed(stanch, "setpriv", "--reuid=65534", *may_read, stanch.python, stanch.write("job.py", job()))
    )


def test_job_that_makes_its_outputs_read_only_goes_on_recording(stanch):
    obeys_modes = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    script = stanch.write("job.py", job(at_step={4: "os.system('chmod -R a-w stanch-out/*')"}))
    assert stanch.execute(*obeys_modes, stanch.executable, "run", stanch.python, script).status == 3
    assert_named(stanch.report())


@as_root
def test_job_that_changes_its_root_is_not_called_clean(stanch):
    source = job(before="os.makedirs('jail', exist_ok=True)", at_step={2: "os.chroot('jail')"})
    assert_lost(
        run_unharmed(stanch, stanch.python, stanch.write("job.py", source)), "unexplained-growth", "No such file"
    )


@as_root
@pytest.mark.slow
def test_broker_serves_nobody_without_the_key(stanch):
    source = """
        import os, sys
        name, key, user = os.environ["STANCH_BROKER"].split()
        os.environ["STANCH_BROKER"] = f"{name} {key[::-1]} {user}"
        may_read = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
        os.execvp("setpriv", ["setpriv", "--reuid=65534", *may_read, sys.executable, "-c", "print('ran')"])
    """
    result = stanch.run_source(source)
    assert (result.out, result.verdict, len(stanch.files("*.timeline"))) == ("ran\n", "inconclusive", 1)


@as_root
def test_worker_that_stops_where_no_broker_is_tells_its_parent(stanch):
    source = f"""
        import os, stanch
        with stanch.watch() as watch:
            for step in range(30):
                scratch = bytearray(1 << 20)
                stanch.step()
            if not os.fork():
                os.setuid(65534)
                exec({LEAK!r})
                os._exit(0)
            os.wait()
        print(watch.report.verdict, *(note["code"] for note in watch.report.json["notes"]))
    """
    assert stanch.python_source(source) == "inconclusive agent-stopped\n"


@pytest.mark.exhaustive
def test_healthy_job_with_a_large_heap_leaves_little_on_disk(stanch):
    source = """
        import torch
        rows = [[number] for number in range(7_500_000)]
        model = torch.nn.Linear(64, 1)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        curve = []
        for step in range(300):
            optimizer.zero_grad()
            loss = model(torch.randn(32, 64)).square().mean()
            loss.backward()
            optimizer.step()
            curve.append(loss.detach())
    """
    assert stanch.run_source(source).verdict == "clean"
    assert sum(path.stat().st_size for path in stanch.files("*")) < 10_000_000
    assert stanch.report().verdict == "clean"
    assert "were deleted" in stanch.report("--min-rate=256", "stanch-out").notes["unexplained-growth"]
