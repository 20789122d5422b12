"""The job ends as it would have in hostile surroundings, and the report names its leak or says what was lost."""

import ctypes.util
import json
import os
import platform
import subprocess
import sysconfig

import pytest

from harness import LEAK, PROGRAMS, PROJECT, TESTS, path_of, slow
from surroundings import HOSTILE, ORDERS, assert_lost, assert_named, build_library, job, run_unharmed, with_allocator

ALLOCATORS = ["jemalloc", "tcmalloc_minimal"]


def python(stanch, source):
    return [stanch.python, stanch.write("job.py", source)]


@pytest.mark.slow
@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("allocator", ALLOCATORS)
class TestOtherAllocators:
    def test_python(self, stanch, allocator, order):
        shell = with_allocator(allocator, order)
        assert_named(run_unharmed(stanch, *shell, *python(stanch, job())))
        assert run_unharmed(stanch, *shell, *python(stanch, job(leaks=False))).verdict == "clean"

    def test_new_and_delete(self, stanch, allocator, order):
        built = stanch.execute("c++", "-std=c++17", "-g", f"-I{PROJECT}/include", HOSTILE / "operators.cpp", "-ldl")
        assert built.status == 0, built.err
        command = [*with_allocator(allocator, order), "./a.out"]
        for form in ("plain", "aligned"):
            result = run_unharmed(stanch, *command, form, status=0)
            assert_named(result)
            assert result.findings[0]["bytes_per_step"] == pytest.approx(1 << 16, rel=0.02)
        result = run_unharmed(stanch, *command, "none", status=0)
        assert (result.out, result.verdict) == ("0 wrong, (nil)\nrefused\n", "clean")

    @pytest.mark.exhaustive
    def test_cycle_through_pytorch(self, stanch, allocator, order):
        example = PROJECT / "examples/leaky_training.py"
        result = stanch.run_command(*with_allocator(allocator, order), stanch.python, example)
        assert result.status == 0, result.err
        assert "PyFunctionTensorPreHook" in path_of(result.only("unbreakable-cycle"))
        assert result.findings[0]["proved"]


@pytest.mark.slow
def test_late_start_under_another_allocator(stanch):
    stanch.environment["LD_PRELOAD"] = ctypes.util.find_library("jemalloc")
    result = stanch.watch(TESTS / "cases/loss_sum_keeps_history.py")
    result.only("graph-chain")


@pytest.mark.slow
def test_allocator_that_checks_pairs_keeps_its_new_and_delete(stanch):
    source = 'extern "C" { int *make() { return new int; } void drop(int *number) { delete number; } }'
    assert stanch.execute("c++", "-shared", "-fPIC", stanch.write("a.cpp", source), "-o", "a.so").status == 0
    stanch.environment["LD_PRELOAD"] = ctypes.util.find_library("tcmalloc_minimal_debug")
    printed = stanch.python_source("""
        import ctypes, stanch
        library = ctypes.CDLL("./a.so")
        library.make.restype, library.drop.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
        older = library.make()
        report = stanch.check(lambda: library.drop(library.make()))
        library.drop(older)
        print(report.verdict, *(note["code"] for note in report.json["notes"]))
    """)
    assert printed == "inconclusive unseen-allocator\n"


def test_child_that_is_forked_beside_a_snapshot_can_load_a_library(stanch):
    built = stanch.execute("cc", f"-I{PROJECT}/include", HOSTILE / "forker.c", "-pthread", "-ldl")
    assert built.status == 0, built.err
    assert_named(run_unharmed(stanch, "./a.out", status=0))


def test_program_with_its_own_malloc_is_not_called_clean(stanch):
    source = """
        #include <stddef.h>
        static _Alignas(16) char pool[1 << 26], *rest = pool;
        void *malloc(size_t size) { return (rest += (size | 15) + 1) - (size | 15) - 1; }
        void *calloc(size_t count, size_t size) { return malloc(count * size); }
        void free(void *block) {}
        int main(void) { for (int step = 0; step < 30; step++) malloc(1 << 20); return 3; }
    """
    assert stanch.execute("cc", "-fno-builtin", stanch.write("a.c", source)).status == 0
    assert_lost(run_unharmed(stanch, "./a.out"), "agent-stopped", "a malloc of its own")


@pytest.mark.slow
@pytest.mark.parametrize("state", ["leak", "healthy"])
def test_crowd_of_threads(stanch, state):
    churn = build_library(stanch.folder, "churn", "-pthread")
    guest = build_library(stanch.folder, "traverses")
    result = run_unharmed(stanch, stanch.python, HOSTILE / "crowd.py", churn, guest, state)
    if state == "leak":
        assert_named(result)
    else:
        assert result.verdict == "clean", result.err


@pytest.mark.parametrize("forks", [False, True])
def test_thread_that_keeps_the_loaders_lock(stanch, forks):
    before = f"import ctypes\nctypes.CDLL('{build_library(stanch.folder, 'churn', '-pthread')}').churn_keep_loader()"
    if forks:
        before += "\nif os.fork(): os._exit(os.waitstatus_to_exitcode(os.wait()[1]))"
    assert_named(
        run_unharmed(stanch, *python(stanch, job(before=before, after="print(step, flush=True); os._exit(3)")))
    )


def test_frozen_heap(stanch):
    assert_named(run_unharmed(stanch, *python(stanch, job(before="import gc", at_step={3: "gc.freeze()"}))))
    always = dict.fromkeys(range(30), "gc.freeze()")
    assert_named(run_unharmed(stanch, *python(stanch, job(before="import gc", at_step=always))))
    healthy = job(before="import gc", at_step=always, leaks=False)
    assert run_unharmed(stanch, *python(stanch, healthy)).verdict == "clean"


GREENLETS = """
import sys
from greenlet import getcurrent, greenlet
hub = getcurrent()

def wait(depth):
    # Through C, so that the C stack differs from one switch to the next.
    return sum(map(wait, [depth - 1])) if depth else hub.switch() or 0

def serve(depth):
    while True:
        scratch = [bytearray(size) for size in (10, 1000, 50000)]
        wait(depth)

def collect():
    kept = []
    while True:
        kept.append(bytearray(1 << 20))
        wait(2)

def request():
    body = bytearray(1 << 20)
    wait(2)

def stream():
    body = bytearray(1 << 20)
    hub.switch()
    yield body

if sys.argv[1] == "many stream":
    def request():
        for chunk in stream():
            pass

servers = [greenlet(serve) for _ in range(20)]
collector = greenlet(collect)
waiting = []
for step in range(30):
    for depth, server in enumerate(servers):
        server.switch(depth)
    if sys.argv[1] == "one collects":
        collector.switch()
    waiting.append(greenlet(request))
    waiting[-1].switch()
    if "many" not in sys.argv[1]:
        waiting.pop().switch()
print(step, len(waiting))
sys.exit(3)
"""


@pytest.mark.parametrize(
    ("way", "names"),
    [
        ("one collects", ["collector", "kept"]),
        ("many wait", ["waiting", "body"]),
        ("many stream", ["waiting", "body"]),
        ("healthy", []),
    ],
)
def test_greenlets(stanch, way, names):
    result = run_unharmed(stanch, *python(stanch, GREENLETS), way)
    assert result.verdict == ("leak" if names else "clean"), result.err
    for name in names:
        assert name in path_of(result.only("growth")), result.err


TOOLS = {
    "cProfile": ["-m", "cProfile", "-o", "profile"],
    "trace": ["-m", "trace", "--count", "-C", "counts"],
    "coverage": ["-m", "coverage", "run", "--branch"],
    "coverage in Python": ["-m", "coverage", "run", "--timid"],
    "pdb": ["-m", "pdb", "-c", "break 1000", "-c", "tbreak 8", "-c", "continue", "-c", "continue"],
}


@pytest.mark.parametrize("tool", ["cProfile", "coverage", *map(slow, ["trace", "coverage in Python", "pdb"])])
def test_profilers_and_debuggers(stanch, tool):
    for leaks in (True, False):
        script = stanch.write("job.py", job(leaks=leaks, after="print(step, flush=True)\nos._exit(3)"))
        result = run_unharmed(stanch, stanch.python, *TOOLS[tool], script)
        assert result.report["step"]["count"] == pytest.approx(30, abs=1), result.err
        if leaks:
            assert_named(result)
        else:
            assert result.verdict == "clean", result.err


@pytest.mark.parametrize("hooks", [["profile"], ["trace"], ["profile", "trace"]], ids=" ".join)
def test_traced_thread_while_the_first_sleeps(stanch, hooks):
    """The job's hooks see the same events, and no others."""
    source = f"""
        import sys, threading
        events = [0]
        def hook(frame, event, argument):
            events[0] += 1
            return hook
        def train():
            kept = []
            for step in range(30):
                kept.append(bytearray(1 << 20))
                len(kept)
        def work():
            for name in {hooks}:
                getattr(sys, "set" + name)(hook)
            train()
            print(events, sys.getprofile() is hook, sys.gettrace() is hook)
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
        sys.exit(3)
    """
    assert_named(run_unharmed(stanch, *python(stanch, source)))


@pytest.mark.slow
def test_debugpy(stanch):
    """It traces every frame before any client comes, and needs no socket for that."""
    before = "import debugpy._vendored.force_pydevd, pydevd\npydevd.PyDB().enable_tracing()\nassert sys.gettrace()"
    assert_named(run_unharmed(stanch, *python(stanch, job(before=before))))


@pytest.mark.slow
def test_gdb(stanch):
    script = stanch.write("job.py", job())
    result = stanch.run_command(
        "gdb", "-batch", "-nx", "-return-child-result", "-ex", "run", "--args", stanch.python, script
    )
    assert (result.status, "29 30" in result.out) == (3, True), result.err
    assert_named(result)


@pytest.mark.parametrize("spare", [16, *map(slow, [24, 32, 48, 64, 96]), 256])
def test_limit_on_address_space(stanch, spare):
    """The limit leaves this many MiB beyond the bare job's peak."""
    peak = "print(*(line.split()[1] for line in open('/proc/self/status') if 'VmPeak' in line))"
    limit = int(stanch.execute(*python(stanch, job(after=peak))).out.split()[0]) + spare * 1024
    result = run_unharmed(stanch, "sh", "-c", f'ulimit -v {limit}; exec "$@"', "sh", *python(stanch, job()))
    if result.findings or spare == 256:
        assert_named(result)
    else:
        assert_lost(result, "unexplained-growth", "too little memory is left")


def test_job_that_needs_the_address_space_gets_it_back(stanch):
    """The map of a million small blocks takes far more than the limit leaves."""
    source = job(before="import ctypes", at_step={20: "small = list(map(ctypes.CDLL(None).malloc, [200] * 1000000))"})
    peak = "print(*(line.split()[1] for line in open('/proc/self/status') if 'VmPeak' in line))\nsys.exit(3)"
    limit = int(stanch.execute(*python(stanch, source.replace("print(step, len(kept))", peak))).out) + 16 * 1024
    source = source.replace("print(step, len(kept))", "print(step, small.count(0))")
    result = run_unharmed(stanch, "sh", "-c", f'ulimit -v {limit}; exec "$@"', "sh", *python(stanch, source))
    assert result.out == "29 0\n"
    assert "the job needed the address space" in result.notes["agent-stopped"]
    assert result.verdict != "clean"


def test_refused_clone(stanch):
    refuser = [stanch.python, HOSTILE / "refuses_clone.py"]
    result = run_unharmed(stanch, *refuser, *python(stanch, job()))
    assert_lost(result, "unexplained-growth", "could not be cloned (Operation not permitted)")
    assert run_unharmed(stanch, *refuser, *python(stanch, job(leaks=False))).verdict == "clean"


FILL = """
def fill(room):
    try:
        for number in range(100):
            with open(f"disk/{number}", "wb", buffering=0) as file:
                while room == "bytes":
                    file.write(bytes(4096))
    except OSError:
        pass
def empty():
    for name in filter(str.isdigit, os.listdir("disk")):
        os.unlink(f"disk/{name}")
"""


def run_on_small_disk(stanch, source):
    (stanch.folder / "disk").mkdir()
    mount = ["sh", "-c", 'mount -t tmpfs -o size=16m,nr_inodes=32 none disk && exec "$@"', "sh"]
    run = [stanch.executable, "run", "-o", "disk", "--json", "report.json"]
    result = stanch.execute(*stanch.namespace("--mount"), *mount, *run, *python(stanch, source))
    assert result.status == 3, result.err
    result.report = json.loads((stanch.folder / "report.json").read_text())
    return result


def test_disk_that_is_full_for_a_while(stanch):
    assert_named(run_on_small_disk(stanch, job(before=FILL, at_step={0: "fill('bytes')", 15: "empty()"})))


def test_disk_that_stays_full(stanch):
    result = run_on_small_disk(stanch, job(before=FILL, at_step={0: "fill('bytes')"}))
    assert (result.out, result.verdict) == ("29 30\n", "inconclusive")
    assert "No space left on device" in " ".join(result.notes.values())


@pytest.mark.parametrize("room", ["bytes", "inodes"])
def test_process_that_starts_on_a_full_disk_is_missed_by_no_clean_verdict(stanch, room):
    child = f"os.spawnv(os.P_WAIT, sys.executable, [sys.executable, '{stanch.write('child.py', job())}'])"
    result = run_on_small_disk(stanch, job(before=FILL, leaks=False, after=f"fill('{room}')\n{child}\nempty()"))
    assert result.out == "29 30\n29 0\n"
    assert_lost(result, "agent-stopped", "No space left on device")


def test_limit_on_file_size(stanch):
    before = "import signal\nsignal.signal(signal.SIGXFSZ, signal.SIG_DFL)"
    source = job(before=before, at_step={3: "resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))"})
    assert_lost(run_unharmed(stanch, *python(stanch, source)), "agent-stopped", "File too large")


def test_no_descriptor_left_for_a_while(stanch):
    limit = "resource.setrlimit(resource.RLIMIT_NOFILE, ({}, 100))".format
    result = run_unharmed(stanch, *python(stanch, job(at_step={3: limit(3), 27: limit(100)})))
    assert_named(result)
    assert not result.notes
    result = run_unharmed(stanch, *python(stanch, job(at_step={3: limit(3)})))
    assert_lost(result, "agent-stopped", "Too many open files")


# A file may be added while the others go.
DELETE = "[shutil.rmtree('stanch-out', True) for _ in iter(lambda: os.path.exists('stanch-out'), False)]"


@pytest.mark.parametrize("when", [{"at_step": {5: DELETE}}, {"after": DELETE, "leaks": False}], ids=["midway", "last"])
def test_deleted_folder(stanch, when):
    result = run_unharmed(stanch, *python(stanch, job(**when)))
    assert_lost(result, "damaged-record", "was deleted while the job ran")
    assert not (stanch.folder / "stanch-out").exists()


def test_emptied_folder(stanch):
    source = job(before="import glob", at_step={5: "list(map(os.unlink, glob.glob('stanch-out/*/*')))"})
    result = run_unharmed(stanch, *python(stanch, source))
    assert_named(result)
    assert "was deleted" in result.notes["damaged-record"]


def test_stopping_raises_no_signal_where_nobody_reads_standard_error(stanch):
    source = job(before="import signal\nsignal.signal(signal.SIGPIPE, signal.SIG_DFL)", at_step={5: DELETE})
    reader, writer = os.pipe()
    os.close(reader)
    with stanch.start("run", *python(stanch, source), stderr=writer) as process:
        os.close(writer)
        result = stanch.finish(process)
    assert (result.status, result.out) == (3, "29 30\n")


def test_stopping_writes_nothing_into_a_file_that_took_the_place_of_standard_error(stanch):
    source = job(before="os.close(2)\nweights = open('weights', 'wb')", at_step={5: DELETE})
    run_unharmed(stanch, *python(stanch, source))
    assert (stanch.folder / "weights").read_bytes() == b""


@pytest.mark.parametrize("fault", ["CRASHES", "SPINS", *map(slow, ["ABORTS", "TRAPS", "CIRCLES", "RECURSES", "WAITS"])])
def test_broken_tp_traverse(stanch, fault):
    """The job never collects, so only a snapshot calls it."""
    build_library(stanch.folder, "traverses", f"-DFAULT={fault}")
    source = """
        import gc, os
        from traverses import Box
        gc.disable()
        kept = []
        for step in range(30):
            kept.append(Box(bytearray(1 << 20)))
        print(len(kept), flush=True)
        os._exit(3)
    """
    result = run_unharmed(stanch, *python(stanch, source))
    assert_named(result)
    outcome = "did not end" if fault in ("SPINS", "CIRCLES", "WAITS") else "crashed"
    assert f"the tp_traverse of Box {outcome}" in result.notes["broken-traverse"]


OTHER_LAYOUT = """
    #include <Python.h>
    __attribute__((constructor)) static void widen(void) { if (&PyFunction_Type) PyFunction_Type.tp_basicsize += 16; }
    #pragma weak PyFunction_Type
"""


def test_python_with_another_layout_is_left_alone_and_named(stanch):
    source = stanch.write("widen.c", OTHER_LAYOUT)
    subprocess.run(
        ["cc", "-w", "-shared", "-fPIC", "-I", sysconfig.get_path("include"), source], cwd=stanch.folder, check=True
    )
    (stanch.folder / "job.py").write_text(LEAK + "print('done')")
    result = stanch.run_command("sh", "-c", f'LD_PRELOAD="$LD_PRELOAD:./a.out" exec {stanch.python} job.py')
    assert (result.out, result.verdict) == ("done\n", "inconclusive")
    assert f"the layout of functions in this Python {platform.python_version()}" in result.notes["agent-stopped"]
    late = stanch.execute("env", "LD_PRELOAD=./a.out", stanch.python, "-c", "import stanch; stanch.check(list)")
    assert "Stanch cannot start: the layout of functions" in late.err


def test_late_start_finds_older_blocks_in_every_heap(stanch):
    assert stanch.execute(stanch.python, PROGRAMS / "older_blocks.py").out == "216 False\n"
