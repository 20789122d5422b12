"""The includes of the C code follow the table of layers in docs/development.md."""

import re
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]
SOURCES = sorted(path for folder in ("include", "src") for path in (PROJECT / folder).rglob("*.[chS]"))

EXCEPTIONS = {
    # Containment is built on the agent's hooks and ledger, and yet may act only at the agent's safe point.
    ("src/agent/process/safe_point_python.c", "src/agent/contain/contain.h"),
}
# The build makes this one.
GENERATED = {"style_sheet.h"}
# Two agents are linked from src/agent, and each lacks the other's folders.
AGENT_OF = {"python": "python", "gpu": "python", "bare": "bare"}


def layers():
    section = (PROJECT / "docs/development.md").read_text().partition("## Layers")[2].partition("\n## ")[0]
    return re.findall(r"^\| `([\w/]+)` \|", section, re.MULTILINE)


def layer_of(file):
    places = [place for place, folder in enumerate(layers()) if file.startswith(f"{folder}/")]
    assert len(places) == 1, f"the folder of {file} needs one row in the table"
    return places[0]


def agent_of(file):
    return AGENT_OF.get(file.split("/")[2]) if file.startswith("src/agent/") else None


def includes():
    """Each file with each of the project's headers that it includes, as paths from the project's folder."""
    for source in SOURCES:
        for name in set(re.findall(r'^\s*#\s*include "(.+)"', source.read_text(), re.MULTILINE)) - GENERATED:
            homes = [f"{folder}/{name}" for folder in ("include", "src") if (PROJECT / folder / name).exists()]
            assert homes and ".." not in name, f"{source} must name {name} by its path from src or include"
            yield source.relative_to(PROJECT).as_posix(), homes[0]


def test_a_folder_includes_only_those_above_it():
    assert {(file, header) for file, header in includes() if layer_of(header) > layer_of(file)} == EXCEPTIONS


def test_an_agent_includes_nothing_of_the_other():
    in_agent = [(file, header) for file, header in includes() if file.startswith("src/agent/")]
    assert [(file, header) for file, header in in_agent if agent_of(header) not in (None, agent_of(file))] == []
