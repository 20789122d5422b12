"""fine_tune.py STEPS healthy|leaking: trains the transformer. The leak keeps 256 KiB of predictions a step."""

import runpy
import sys
from pathlib import Path

import torch

step = runpy.run_path(str(Path(__file__).with_name("transformer.py")))["build"]()
predictions = []
for _ in range(int(sys.argv[1])):
    step()
    scores = torch.rand(64, 1024)
    if sys.argv[2] == "leaking":
        predictions.append(scores)
