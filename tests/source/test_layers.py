"""The C code follows the tree in docs/development.md."""

import re
from collections import Counter
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]
SOURCE = PROJECT / "src"
FILES = {path.relative_to(SOURCE).as_posix(): path.read_text() for path in sorted(SOURCE.rglob("*.[chS]"))}
TREE = (PROJECT / "docs/development.md").read_text().partition("```text\n")[2].partition("```")[0]
# Each folder with its contract, from the lowest layer up.
LAYERS = dict(re.findall(r"^(\S+/) +(\w+\.h)?", TREE, re.MULTILINE))
# The build makes the first, and the second is the public header.
NOT_IN_SOURCE = {"style_sheet.h", "stanch.h"}
MOST_FILES = 24


def folder_of(file):
    return file.rpartition("/")[0] + "/"


def includes():
    for file, code in FILES.items():
        for header in set(re.findall(r'^\s*#\s*include "(.+)"', code, re.MULTILINE)) - NOT_IN_SOURCE:
            assert header in FILES, f"{file} must name {header} by its path from src"
            yield file, header


def test_tree_has_every_folder():
    assert set(LAYERS) == set(map(folder_of, FILES))


def test_a_folder_includes_only_those_above_it():
    place = list(LAYERS).index
    assert [(file, header) for file, header in includes() if place(folder_of(header)) > place(folder_of(file))] == []


def test_no_folder_is_crowded():
    assert {folder: count for folder, count in Counter(map(folder_of, FILES)).items() if count > MOST_FILES} == {}


def test_each_contract_says_what_its_folder_is_for():
    openings = {folder: FILES[folder + header].partition("*/")[0] for folder, header in LAYERS.items() if header}
    assert [folder for folder, opening in openings.items() if "This folder" not in opening] == []


def test_a_foreign_system_is_behind_its_one_header():
    from_outside = {header for file, header in includes() if folder_of(file) != folder_of(header)}
    contracts = {folder + header for folder, header in LAYERS.items() if folder.startswith("foreign/")}
    assert {header for header in from_outside if header.startswith("foreign/")} == contracts


def test_only_one_folder_knows_pythons_releases():
    knowing = [file for file, code in FILES.items() if re.search(r"PY_\w*VERSION|<Python\.h>|<internal/", code)]
    assert set(map(folder_of, knowing)) == {"foreign/cpython/"}
