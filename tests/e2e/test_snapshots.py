"""What a snapshot's child gets of the job, and what it makes of the holes."""

import os
import re
import textwrap

import pytest

from harness import LEAK, TESTS, slow
from surroundings import assert_lost, assert_named, build_library, job, run_unharmed, under_limit

ADVISE = """
import ctypes, mmap, os, sys, torch
libc = ctypes.CDLL(None)
libc.madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
DONTFORK, WIPEONFORK, PAGE = 10, 18, mmap.PAGESIZE
def advise(tensor, advice, outwards=False):
    # InfiniBand's library rounds outwards, and so hides the neighbours too.
    start, end = tensor.data_ptr(), tensor.data_ptr() + tensor.nbytes
    start, end = (start, end + PAGE - 1) if outwards else (start + PAGE - 1, end)
    assert libc.madvise(start // PAGE * PAGE, end // PAGE * PAGE - start // PAGE * PAGE, advice) == 0
    return tensor
"""


def spied(stanch, source):
    build_library(stanch.folder, "spy")
    return stanch.run_source("import spy\n" + textwrap.dedent(source))


def snapshot_figures(stanch, key):
    """In MiB, one for each snapshot of a job that imported the spy."""
    status = (stanch.folder / "snapshots.status").read_text()
    return [int(number) / 1024 for number in re.findall(rf"{key}:\s+(\d+)", status)]


def test_child_gets_no_tensor_data(stanch):
    result = spied(stanch, "import torch\nweights = [torch.ones(1 << 22) for _ in range(64)]\n" + LEAK)
    assert_named(result)
    assert max(snapshot_figures(stanch, "VmHWM")) < 700


@pytest.mark.parametrize(
    "weights", ["[torch.ones(1 << 15) for _ in range(8192)]", "[numpy.ones(1 << 21) for _ in range(64)]"]
)
@pytest.mark.slow
def test_child_gives_up_other_data_before_it_reads_the_heap(stanch, weights):
    result = spied(stanch, f"import numpy, stanch, torch\nweights = {weights}\n{LEAK}    stanch.step()")
    assert_named(result)
    assert max(snapshot_figures(stanch, "RssAnon")) < 700


def test_array_of_objects_is_still_read(stanch):
    source = """
        import numpy
        kept = numpy.zeros(64, dtype=[("image", "f4", (256, 256)), ("extra", "O")])
        kept["image"] = 0.5
        for step in range(30):
            kept["extra"][step + 1] = bytearray(1 << 20)
    """
    assert_named(stanch.run_source(source))


def test_child_keeps_no_file_but_the_libraries(stanch):
    source = """
        import fcntl, locale, mmap, os
        locale.setlocale(locale.LC_ALL, "C.UTF-8")
        with open("shard", "w+b") as file:
            file.truncate(1 << 20)
            ways = [(mmap.MAP_SHARED, mmap.PROT_READ), (mmap.MAP_PRIVATE, mmap.PROT_WRITE), (mmap.MAP_SHARED, 0)]
            shards = [mmap.mmap(file.fileno(), 0, *way) for way in ways]
        kept = []
        for step in range(30):
            descriptor = os.memfd_create("message", os.MFD_ALLOW_SEALING)
            os.ftruncate(descriptor, 4096)
            with mmap.mmap(descriptor, 4096):
                kept.append(bytearray(1 << 20))
                len(kept)
            fcntl.fcntl(descriptor, fcntl.F_ADD_SEALS, fcntl.F_SEAL_WRITE)
            os.close(descriptor)
    """
    result = spied(stanch, source)
    assert_named(result)
    files = set(re.findall(r" (/\S+)", (stanch.folder / "snapshots.maps").read_text()))
    assert [file for file in files if ".so" not in file and "/bin/python" not in file] == []


def test_forks_see_the_jobs_own_marks_and_no_others(stanch):
    source = """
        import re, stanch
        plain, wiped, hidden = (torch.ones(1 << 24) for _ in range(3))
        advise(wiped, WIPEONFORK), advise(hidden, DONTFORK)
        middles = [tensor.data_ptr() + tensor.nbytes // 2 for tensor in (plain, wiped, hidden)]
        def fork_and_look():
            if not (child := os.fork()):
                values = [ctypes.c_float.from_address(address).value for address in middles[:2]]
                os._exit(values != [1, 0])
            return os.waitpid(child, 0)[1]
        def flags(address):
            for entry in re.split(r"\\n(?=[0-9a-f]+-)", open("/proc/self/smaps").read()):
                start, end = (int(number, 16) for number in entry.split()[0].split("-"))
                if start <= address < end:
                    return sorted({"wf", "dc"} & set(entry.partition("VmFlags:")[2].split()))
        kept, wrong = [], 0
        for step in range(30):
            kept.append(bytearray(1 << 20))
            stanch.step()
            wrong += fork_and_look()
        print(wrong, *map(flags, middles))
    """
    result = stanch.run_source(ADVISE + textwrap.dedent(source))
    assert_named(result)
    assert result.out == "0 [] ['wf'] ['dc']\n"


@pytest.mark.slow
def test_job_that_is_near_its_limit_on_mappings(stanch):
    source = """
        import mmap, torch
        weights = [torch.empty(1 << 19) for _ in range(1000)]
        limit = int(open("/proc/sys/vm/max_map_count").read())
        spare = limit - len(open("/proc/self/maps").readlines()) - 1000
        others = [mmap.mmap(-1, 1) for _ in range(spare if limit < 100000 else 0)]
    """
    assert_named(stanch.run_source(textwrap.dedent(source) + "import stanch\n" + LEAK + "    stanch.step()"))


SUBREAPER = "ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)"
WORKER = "\nif worker := os.fork(): os._exit(3 if os.wait()[0] == worker else 1)"


@pytest.mark.parametrize("setting", ["", SUBREAPER, SUBREAPER + WORKER], ids=["plain", "subreaper", "its worker"])
def test_job_hears_of_no_child(stanch, setting):
    before = f"import ctypes, signal, stanch\n{setting}\nsignal.signal(signal.SIGCHLD, lambda *_: print('SIGCHLD'))"
    after = "import glob, time\nwhile glob.glob('stanch-out/*/*.unfinished'): time.sleep(0.01)\n"
    after += "try: print(os.wait())\nexcept ChildProcessError: pass"
    # With its steps marked, the wait cannot pass for the job's own loop, however long it takes.
    source = job(before=before, at_step=dict.fromkeys(range(30), "stanch.step()"), after=after)
    assert_named(run_unharmed(stanch, stanch.python, stanch.write("job.py", source)))


def test_stanch_collects_the_snapshots_as_a_containers_first_process(stanch):
    after = """
import glob, time
def others():
    names = []
    for path in glob.glob("/proc/[0-9]*/comm"):
        try: names.append(open(path).read())
        except OSError: pass
    return names
while "stanch-snapshot\\n" in others(): time.sleep(0.01)
"""
    namespace = [*stanch.namespace("--pid"), "--fork", "--mount-proc"]
    result = stanch.execute(
        *namespace, stanch.executable, "run", stanch.python, stanch.write("job.py", job(after=after))
    )
    assert (result.status, "held by" in result.err) == (3, True), result.err


@pytest.mark.parametrize(
    ("room", "oom_group", "taken"), [(50, 0, False), (150, 0, True), (150, 1, False), (300, 1, True)]
)
def test_snapshot_needs_room_under_a_cgroup_limit(stanch, room, oom_group, taken):
    result = under_limit(stanch, room, stanch.python, stanch.write("job.py", LEAK), oom_group=oom_group)
    if taken:
        assert_named(result)
    else:
        assert_lost(result, "unexplained-growth", "too little memory is left")


def pinning(stanch, room, buffer, mebibytes, *prefix):
    result = under_limit(stanch, room, *prefix, stanch.python, TESTS / "harm/pinned_buffers.py", buffer, mebibytes)
    if result.out != "pinned\n":
        pytest.skip("this user cannot pin so much through io_uring")
    return result


def test_pinned_tensor_is_not_copied(stanch):
    build_library(stanch.folder, "spy")
    stanch.environment["PYTHONPATH"] = str(stanch.write("sitecustomize.py", "import spy").parent)
    assert_named(pinning(stanch, 500, "tensor", 1024))
    assert max(snapshot_figures(stanch, "VmHWM")) < 700


@pytest.mark.slow
def test_other_pinned_pages_need_room(stanch):
    """Recent kernels count what io_uring pins only for a process that has a limit on it."""
    limited = ["setpriv", "--bounding-set=-ipc_lock"] if os.geteuid() == 0 else []
    assert_named(pinning(stanch, 100, "other", 1, *limited))
    assert_lost(pinning(stanch, 100, "other", 5, *limited), "unexplained-growth", "too little memory is left")


@pytest.mark.parametrize("outwards", [False, slow(True)])
def test_leak_is_named_beside_a_hidden_tensor(stanch, outwards):
    result = stanch.run_source(f"{ADVISE}bucket = advise(torch.ones(1 << 24), DONTFORK, {outwards})\n{LEAK}")
    assert_named(result)
    assert (result.findings[0]["proved"], result.notes) == (True, {})


def test_report_says_when_a_hole_may_hide_pointers(stanch):
    before = "import mmap\ntable = mmap.mmap(-1, 1 << 20, mmap.MAP_PRIVATE)\ntable.madvise(mmap.MADV_DONTFORK)"
    result = run_unharmed(stanch, stanch.python, stanch.write("job.py", job(before=before)))
    assert_named(result)
    assert "MADV_DONTFORK" in result.notes["incomplete-snapshot"]


@pytest.mark.parametrize("outwards", [False, True])
@pytest.mark.parametrize("place", ["own mapping", slow("heap")])
def test_late_start_reads_past_a_hole(stanch, place, outwards):
    source = f"""
        import stanch
        M_MMAP_MAX = -4
        libc.mallopt(M_MMAP_MAX, 0 if {place == "heap"} else 65536)
        if {place == "heap"}:
            # An aligned block would leave gaps in its first and last pages, where other objects would be hidden.
            before, data, after = (bytearray(size << 20) for size in (32, 64, 32))
            bucket = torch.frombuffer(data, dtype=torch.uint8)
        else:
            bucket = torch.ones(1 << 24)
        advise(bucket, DONTFORK, {outwards})
        dataset = [torch.ones(1 << 20) for _ in range(32)]
        answer = stanch.top()
        print(*(round(holder.bytes / (1 << 20)) for holder in answer.holders[:2]), "could not be read" in str(answer))
        print(answer, file=sys.stderr)
    """
    dataset, bucket, is_incomplete = stanch.python_source(ADVISE + textwrap.dedent(source)).split()
    assert (int(dataset), int(bucket), is_incomplete) == (128, 64, str(outwards))
