"""crowd.py CHURN LIBRARY leak|healthy: 64 threads allocate, while others fork, load a library, and exit."""

import ctypes
import os
import sys
import threading
import time

import stanch

ctypes.CDLL(sys.argv[1]).churn_start(library := os.fsencode(sys.argv[2]))
kept = []
done = False


def allocate():
    while True:
        scratch = [bytearray(size) for size in (10, 1000, 20000)]
        del scratch
        time.sleep(0.005)


def fork(statuses):
    while not done or not statuses:
        if not (child := os.fork()):
            total = 0
            for _ in range(8):
                stanch.step()
                total += len(bytearray(10000))
            os._exit(total // 10000)
        statuses.add(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


for _ in range(64):
    threading.Thread(target=allocate, daemon=True).start()
statuses = set()
forker = threading.Thread(target=fork, args=[statuses])
forker.start()
for _ in range(40):
    stanch.step()
    block = bytearray(1 << 20)
    if sys.argv[3] == "leak":
        kept.append(block)
    passing = threading.Thread(target=bytearray, args=[1 << 16])
    passing.start()
    passing.join()
    time.sleep(0.01)
done = True
forker.join()
print(statuses, len(kept))
sys.exit(3)
