"""Rewrites so many MiB of weights in each step, beside a small leak. Prints how long each step's end took."""

import json
import sys
import time

import torch

import stanch

LAYER_MEBIBYTES = 4
STEPS = 30

weights = [torch.ones(LAYER_MEBIBYTES << 18) for _ in range(int(sys.argv[1]) // LAYER_MEBIBYTES)]
kept = []
pauses = []
for _ in range(STEPS):
    for layer in weights:
        layer.mul_(1.0001)
    kept.append(bytearray(1 << 20))
    # A snapshot is taken at the first safe point after the step.
    start = time.perf_counter()
    stanch.step()
    abs(0)
    pauses.append(time.perf_counter() - start)
    time.sleep(0.1 if len(weights) < 64 else 0)
print(json.dumps(pauses))
