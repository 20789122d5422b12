"""watched.py REPORT SCRIPT...: runs a script under stanch.watch(), once PyTorch has been imported with no Stanch."""

import json
import runpy
import sys
from pathlib import Path

import torch  # noqa: F401

import stanch

report, *sys.argv = sys.argv[1:]
sys.path[0] = str(Path(sys.argv[0]).parent)
with stanch.watch() as watch:
    runpy.run_path(sys.argv[0], run_name="__main__")
Path(report).write_text(json.dumps(watch.report.json))
print(watch.report, file=sys.stderr)
