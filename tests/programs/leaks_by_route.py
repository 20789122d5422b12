"""Keeps 1 MiB in each step by one route, beside healthy work that a seed chooses. With `--fixed` it gives it back."""

import ctypes
import mmap
import os
import platform
import random
import sys
import threading

MIB = 1 << 20
PRIVATE = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
READ_WRITE = mmap.PROT_READ | mmap.PROT_WRITE
MAP_NORESERVE = 0x4000
IPC_RMID = 0
SYS_MMAP, SYS_MUNMAP = {"x86_64": (9, 11), "aarch64": (222, 215)}[platform.machine()]
libc = ctypes.CDLL(None)
kept = []


def call(name, *words):
    function = getattr(libc, name)
    function.restype = ctypes.c_long
    return function(*map(ctypes.c_long, words))


def fill(address):
    ctypes.memset(address, 1, MIB)
    return address


def keep(thing):
    kept.append(thing)
    return kept.pop


def by_malloc():
    block = fill(call("malloc", MIB))
    return lambda: call("free", block)


def by_brk():
    end = fill(call("sbrk", MIB)) + MIB
    return lambda: call("sbrk", 0) == end and call("sbrk", -MIB)


def by_raw_mmap(flags=PRIVATE):
    block = fill(call("syscall", SYS_MMAP, 0, MIB, READ_WRITE, flags, -1, 0))
    return lambda: call("syscall", SYS_MUNMAP, block, MIB)


def by_raw_shared_mmap():
    return by_raw_mmap(mmap.MAP_SHARED | mmap.MAP_ANONYMOUS)


def from_arena(protection, flags, arenas={}):  # noqa: B006
    if not arenas:
        arenas["next"] = call("mmap", 0, 256 * MIB, protection, flags, -1, 0)
    arenas["next"] += MIB
    block = arenas["next"]
    call("mprotect", block, MIB, READ_WRITE)
    fill(block)
    return lambda: call("madvise", block, MIB, mmap.MADV_DONTNEED)


def by_unreserved_arena():
    return from_arena(READ_WRITE, PRIVATE | MAP_NORESERVE)


def by_committed_arena():
    return from_arena(0, PRIVATE)


def by_memfd():
    descriptor = os.memfd_create("step")
    os.write(descriptor, bytes(MIB))
    return lambda: os.close(descriptor)


def by_one_memfd():
    if not kept:
        kept.append(os.memfd_create("log"))
    os.write(kept[0], bytes(MIB))
    return lambda: (os.ftruncate(kept[0], 0), os.lseek(kept[0], 0, os.SEEK_SET))


def by_system_v():
    segment = ctypes.c_int(call("shmget", 0, MIB, 0o600)).value
    block = fill(call("shmat", segment, 0, 0))
    call("shmctl", segment, IPC_RMID, 0)
    return lambda: call("shmdt", block)


def by_copied_file_pages():
    with open("pages", "ab+") as file:
        file.truncate(MIB)
        block = fill(call("mmap", 0, MIB, READ_WRITE, mmap.MAP_PRIVATE, file.fileno(), 0))
    return lambda: call("munmap", block, MIB)


def by_thread_stack():
    def descend(depth):
        return sum(map(descend, [depth - 1])) if depth else (deep.set(), done.wait(), 0)[2]

    deep, done = threading.Event(), threading.Event()
    sys.setrecursionlimit(10_000)
    thread = threading.Thread(target=descend, args=(1500,), daemon=True)
    thread.start()
    deep.wait()
    return lambda: (done.set(), thread.join())


def by_arrow():
    import pyarrow

    return keep(pyarrow.repeat(1.0, MIB // 8))


def by_polars():
    import polars

    return keep(polars.int_range(MIB // 8, eager=True))


def by_tokenizers(made={}):  # noqa: B006
    from tokenizers import Tokenizer, models, pre_tokenizers

    if not made:
        made["tokenizer"] = Tokenizer(models.WordLevel({"word": 0}, unk_token="word"))
        made["tokenizer"].pre_tokenizer = pre_tokenizers.Whitespace()
    return keep(made["tokenizer"].encode("word " * 10_000))


def main():
    leak = globals()[f"by_{sys.argv[1]}"]
    chance = random.Random(int(sys.argv[2]))
    unused = bytes(chance.choice([0, 256]) * MIB)
    freed = [bytearray(60_000) for _ in range(chance.choice([0, 1000]))][::50]
    if chance.random() < 0.5:
        call("malloc_trim", 0)
    swing = chance.choice([1, 4 * MIB])
    total = 0
    for _ in range(chance.randrange(40, 80)):
        batch = bytearray(1000 + chance.randrange(swing))
        give_back = leak()
        total += len(batch)
        if "--fixed" in sys.argv:
            give_back()
    print(total, len(unused), len(freed))


main()
