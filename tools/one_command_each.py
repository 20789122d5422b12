"""Copies a compilation database from one folder to another, with one command for each file.

clang-tidy reads a file once for every target that has it.
"""

import json
import sys
from pathlib import Path

source, target = (Path(folder, "compile_commands.json") for folder in sys.argv[1:])
commands = {command["file"]: command for command in reversed(json.loads(source.read_text()))}
target.parent.mkdir(exist_ok=True)
target.write_text(json.dumps(list(commands.values())))
