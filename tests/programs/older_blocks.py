"""Before Stanch starts, an object is given to a native block in each sort of glibc's heaps. Prints what why() sees."""

import ctypes
import threading
import weakref

libc = ctypes.CDLL(None)
libc.malloc.restype = libc.memalign.restype = ctypes.c_void_p


class Prize:
    pass


def hand_to(block):
    prize = Prize()
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(prize))
    ctypes.c_void_p.from_address(block).value = id(prize)
    blocks.append(block)
    prizes.append(weakref.ref(prize))


blocks, prizes = [], []
hand_to(libc.malloc(2000))
hand_to(libc.malloc(64 << 20))
hand_to(libc.memalign(256, 64 << 20))
thread = threading.Thread(target=lambda: hand_to(libc.malloc(2000)))
thread.start()
thread.join()

import stanch  # noqa: E402

for prize in prizes:
    answer = stanch.why(prize)
    print([hop.via for holder in answer.holders for hop in holder.path][:1], "missing" in str(answer))
