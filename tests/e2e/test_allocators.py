"""The hooks keep the allocator's contract, and the ledger follows mappings that are cut or replaced."""

import subprocess

import pytest

from harness import PROJECT, exhaustive, path_of, slow
from surroundings import HOSTILE, run_unharmed, with_allocator

MIB = 1 << 20
ALLOCATORS = [(), *(slow((name, order)) for name in ("jemalloc", "tcmalloc_minimal") for order in ("behind", "ahead"))]


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    program = tmp_path_factory.mktemp("calls") / "calls"
    flags = ["-D_GNU_SOURCE", "-fno-builtin", f"-I{PROJECT}/include"]
    subprocess.run(["cc", *flags, HOSTILE / "allocator_calls.c", "-o", program], check=True)
    return program


@pytest.mark.parametrize("seed", [1, slow(2), *map(exhaustive, range(3, 12))])
@pytest.mark.parametrize("allocator", ALLOCATORS, ids=lambda pair: " ".join(pair) or "glibc")
def test_random_calls_give_the_same_bare_and_watched(stanch, calls, allocator, seed):
    command = [*(with_allocator(*allocator) if allocator else []), calls, seed]
    bare = stanch.execute(*command)
    watched = stanch.run_command(*command)
    assert (bare.status, watched.status) == (0, 0), watched.err
    pairs = list(zip(bare.out.splitlines(), watched.out.splitlines(), strict=True))
    assert len(pairs) > 20000
    assert [pair for pair in pairs if pair[0] != pair[1]][:5] == []
    assert watched.verdict == "clean"
    assert watched.report["processes"][0]["live_bytes"] < MIB


MAPS = """
import ctypes, mmap
libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_void_p
libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long]
libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
MIB, ANONYMOUS, FIXED = 1 << 20, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, 0x10
kept = []
for step in range(30):
    start = libc.mmap(None, 4 * MIB, mmap.PROT_READ | mmap.PROT_WRITE, ANONYMOUS, -1, 0)
    {}
print(len(kept))
"""
CUTS = {
    "head": "libc.munmap(start, 3 * MIB), kept.append(start + 3 * MIB)",
    "tail": "libc.munmap(start + MIB, 3 * MIB), kept.append(start)",
    "both": "libc.munmap(start, MIB), libc.munmap(start + 2 * MIB, 2 * MIB), kept.append(start + MIB)",
    "replaced": "libc.mmap(start + MIB, 3 * MIB, 0, ANONYMOUS | FIXED, -1, 0), kept.append(start)",
    "refused": "libc.munmap(start + MIB, 3 * MIB), libc.munmap(start, 0), kept.append(start)",
}


@pytest.mark.parametrize("cut", CUTS)
def test_what_is_left_of_a_mapping_counts(stanch, cut):
    script = stanch.write("job.py", MAPS.format(CUTS[cut]))
    finding = run_unharmed(stanch, stanch.python, script, status=0).only("growth")
    assert finding["bytes_per_step"] == pytest.approx(MIB, rel=0.01)
    assert "kept" in path_of(finding)
