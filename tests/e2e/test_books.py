"""Resident memory adds up, and what no hook on malloc sees cannot pass for clean."""

import pytest

from harness import HEALTHY, LEAK, PROGRAMS, exhaustive, path_of, slow

MIB = 1 << 20
ROUTES = PROGRAMS / "leaks_by_route.py"
PLAIN_ROUTES = [
    "malloc",
    "brk",
    "raw_mmap",
    "raw_shared_mmap",
    "unreserved_arena",
    "committed_arena",
    "memfd",
    "one_memfd",
    "system_v",
    "thread_stack",
    "copied_file_pages",
]
LIBRARIES = ["arrow", "polars", "tokenizers"]


def memory_of(result):
    return result.report["processes"][0]["memory"]


@pytest.mark.parametrize("seed", [0, *map(exhaustive, range(1, 4))])
@pytest.mark.parametrize("route", [*PLAIN_ROUTES, *map(slow, LIBRARIES)])
def test_no_route_is_clean_until_it_is_fixed(stanch, route, seed):
    assert stanch.run(ROUTES, route, seed).verdict != "clean"
    assert stanch.run(ROUTES, route, seed, "--fixed").verdict == "clean"


@pytest.mark.slow
@pytest.mark.parametrize("library", LIBRARIES)
def test_holder_of_a_librarys_own_memory_is_named(stanch, library):
    finding = stanch.run(ROUTES, library, 0).only("growth")
    assert "kept" in path_of(finding)
    assert f"by_{library}" in [frame["function"] for frame in finding["allocated_at"]]
    assert finding["bytes_per_step"] == pytest.approx(MIB, rel=0.3)


@pytest.mark.parametrize(
    ("route", "place"),
    [
        ("brk", "[heap]"),
        ("raw_mmap", "not mapped through the C library"),
        ("committed_arena", "libffi"),
        ("system_v", "shmat"),
    ],
)
def test_untracked_growth_says_where_it_is(stanch, route, place):
    result = stanch.run(ROUTES, route, 0)
    assert (result.verdict, place in result.notes["untracked-growth"]) == ("inconclusive", True)
    assert memory_of(result)["unexplained_bytes"] > 30 * MIB


@pytest.mark.parametrize("dropped_at", [5, 11, None])
@pytest.mark.parametrize(
    "leaks_at", [range(1, 99), range(7, 99), range(10, 99), range(1, 99, 2), range(2, 99, 2)], ids=str
)
def test_check_sees_untracked_growth_whenever_it_comes(stanch, leaks_at, dropped_at):
    stanch.python_source(f"""
        import ctypes, itertools, mmap, platform, stanch
        syscall = ctypes.CDLL(None).syscall
        syscall.restype, syscall.argtypes = ctypes.c_void_p, [ctypes.c_long] * 7
        number = {{"x86_64": 9, "aarch64": 222}}[platform.machine()]
        calls, older = itertools.count(1), [bytearray(b"x") * (100 << 20)]
        def leaks():
            if (call := next(calls)) == {dropped_at}:
                older.clear()
            if call in {leaks_at}:
                ctypes.memset(syscall(number, 0, 6 << 20, 3, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0), 1, 6 << 20)
        report = stanch.check(leaks)
        assert (report.verdict, report.notes[0].code) == ("inconclusive", "untracked-growth"), report
    """)


@pytest.mark.parametrize("touches_at", [(10,), (12,), (13,), range(1, 14), range(9, 14)])
def test_check_takes_no_first_touch_for_growth(stanch, touches_at):
    stanch.python_source(f"""
        import itertools, numpy, stanch
        calls, blocks, older = itertools.count(1), [], bytearray(b"x") * (100 << 20)
        def fills():
            if not blocks:
                blocks.append(numpy.zeros((14, 16 << 20), numpy.uint8))
            if (call := next(calls)) in {touches_at}:
                blocks[0][call] = 1
        assert stanch.check(fills).verdict == "clean"
    """)


def test_parts_add_up_to_what_the_kernel_says(stanch):
    source = "weights = bytearray(b'x') * (100 << 20)\nuntouched = bytes(500 << 20)\n" + HEALTHY
    result = stanch.run_source(source + "print(open('/proc/self/statm').read().split()[1])")
    memory = memory_of(result)
    resident = memory.pop("resident_bytes")
    assert sum(memory.values()) == resident == pytest.approx(int(result.out) * 4096, rel=0.05)
    assert memory["live_bytes"] == pytest.approx(102 * MIB, rel=0.05)
    assert memory["unexplained_bytes"] < 0.02 * resident


@pytest.mark.parametrize("trims", [False, True])
def test_free_space_comes_with_a_remedy_that_works(stanch, trims):
    source = f"""
import ctypes
rows = [bytearray(b"x") * 60_000 for _ in range(4000)]
rows = rows[::-100]
if {trims}:
    ctypes.CDLL(None).malloc_trim(0)
"""
    result = stanch.run_source(source + HEALTHY.replace("30", "300"))
    assert result.verdict == "clean"
    assert ("malloc_trim" in result.notes.get("free-space", "")) != trims
    assert (memory_of(result)["allocator_free_bytes"] > 200 * MIB) != trims


@pytest.mark.parametrize("buffer", ["numpy.zeros(200 << 20, 'u1')", "numpy.frombuffer(mmap.mmap(-1, 200 << 20), 'u1')"])
def test_first_touch_is_no_leak(stanch, buffer):
    source = f"""
        import mmap, numpy
        buffer = {buffer}
        for step in range(60):
            buffer[step << 20 : step + 1 << 20] = numpy.ones(1 << 20, "u1")
    """
    result = stanch.run_source(source)
    assert (result.verdict, list(result.notes), result.report["forecast"]) == ("clean", ["first-touch"], None)


def test_pages_of_files_are_no_leak(stanch):
    source = """
        import numpy
        numpy.ones(60 << 20, "u1").tofile("shard")
        shard = numpy.memmap("shard", mode="r")
        for step in range(60):
            total = shard[step << 20 : step + 1 << 20].astype("f4").sum()
    """
    result = stanch.run_source(source)
    assert (result.verdict, result.report["forecast"]) == ("clean", None)
    assert memory_of(result)["file_bytes"] + memory_of(result)["shared_bytes"] > 50 * MIB
    assert {"mapped-files", "first-touch"} & set(result.notes)


def test_page_draws_the_parts(stanch):
    stanch.run_source(LEAK + "    __import__('time').sleep(0.01)", options=["--html", "page.html"])
    page = (stanch.folder / "page.html").read_text()
    assert ("Where resident memory goes" in page, page.count('<polygon class="part ')) == (True, 9)


ARROW = """
import numpy, pyarrow, pyarrow.compute
base = seen = pyarrow.array(numpy.ones(60_000))
log = []
for step in range(150):
    {line}
"""


@pytest.mark.slow
def test_untracked_memory_that_swings_upwards_is_not_clean(stanch):
    result = stanch.run_source(ARROW.format(line="seen = pyarrow.concat_arrays([seen, base])"))
    assert (result.verdict, "libarrow" in result.notes["untracked-growth"]) == ("inconclusive", True)


@pytest.mark.slow
def test_log_of_small_arrays_is_not_blamed_for_the_large(stanch):
    line = "seen = pyarrow.concat_arrays([seen, base]); log.append(pyarrow.compute.quantile(base))"
    assert stanch.run_source(ARROW.format(line=line)).verdict == "inconclusive"


def test_weights_that_are_written_where_they_were_mapped_are_live(stanch):
    result = stanch.run_source("""
        import mmap
        with open("weights", "w+b") as file:
            file.truncate(100 << 20)
            weights = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        for step in range(40):
            update = bytes([step]) * (25 << 10)
            weights[::4096] = update
    """)
    memory = memory_of(result)
    assert result.verdict == "clean"
    assert memory["live_bytes"] > 95 * MIB
    assert memory["unexplained_bytes"] < 5 * MIB
