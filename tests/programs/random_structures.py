"""Builds random structures, drops some, and holds still for a snapshot. Then it finds out what each tensor really was.

The last line of output maps the size of each buffer to the fates that it may have.
"""

import gc
import glob
import json
import shutil
import time

import torch
from structure import Structure, buffers


def await_snapshots():
    while glob.glob("stanch-out/*/*.unfinished"):
        time.sleep(0.05)


def survivors_of_collection():
    while gc.collect():
        pass
    return {size for size, buffer in buffers.items() if not buffer.expired()}


gc.collect()
gc.disable()
structures = [Structure().build() for _ in range(300)]
present = {size for size, buffer in buffers.items() if not buffer.expired()}

bait = []
for _ in range(12):
    bait.append(torch.zeros(1 << 22))
await_snapshots()
# Later ones may be taken, after the collections.
shutil.copy(max(glob.glob("stanch-out/*/*.graph"), key=lambda path: int(path.split(".")[-2])), "before.graph")

uncollected = survivors_of_collection()
for structure in structures:
    structure.things = None
never_freed = survivors_of_collection()

fates = {}
for structure in structures:
    for size in present.intersection(structure.sizes):
        if size not in uncollected:
            fates[size] = ["collectable"]
        elif size not in never_freed:
            fates[size] = ["alive"]
        else:
            fates[size] = ["unbreakable", "alive"] if structure.partly_kept else ["unbreakable"]
print(json.dumps(fates))
