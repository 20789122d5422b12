"""The report's JSON Schema. The harness checks every other report against it."""

import json
import re

import pytest
from jsonschema import Draft202012Validator, ValidationError

from harness import LEAK, PROJECT, Stanch
from schemas import SCHEMA, load_report


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return json.dumps(Stanch(tmp_path_factory.mktemp("schema")).run_source(LEAK).report)


def changed(source, change):
    report = json.loads(source)
    change(report)
    return report


def test_schema_is_well_formed():
    Draft202012Validator.check_schema(SCHEMA)


def test_schema_has_every_key_that_the_writer_has():
    """Some are written only on a GPU."""
    writers = "".join(path.read_text() for path in PROJECT.glob("src/report/export/json*.c"))
    keys = set(re.findall(r'\\"(\w+)\\":', writers))
    only_in_answers = {"hint", "of_tensors", "summary", "before_bytes", "after_bytes"}
    assert {key for key in keys if f'"{key}":' not in json.dumps(SCHEMA)} == only_in_answers


def test_schema_has_every_note_code():
    table = re.search(r"names\[NOTE_COUNT\] = \{(.*?)\}", (PROJECT / "src/diagnose/finding.c").read_text(), re.S)
    codes = SCHEMA["$defs"]["note"]["properties"]["code"]["anyOf"][0]["enum"]
    assert sorted(codes) == sorted(re.findall(r'"(.*?)"', table[1]))


@pytest.mark.parametrize(
    "change",
    [
        lambda report: report.update(verdict="fine"),
        lambda report: report.pop("notes"),
        lambda report: report["findings"][0].update(bytes="many"),
        lambda report: report["findings"][0].update(kind="open-scope"),
        lambda report: report["findings"][0]["path"][0].pop("via"),
        lambda report: report["processes"][0].update(rank=-1),
    ],
)
def test_wrong_report_is_rejected(source, change):
    assert not Draft202012Validator(SCHEMA).is_valid(changed(source, change))


@pytest.mark.parametrize(
    "change",
    [
        lambda report: report.update(later=1),
        lambda report: report["findings"][0].update(kind="later"),
        lambda report: report["findings"][0]["path"][0].update(later=1),
        lambda report: report["notes"].append({"code": "later", "message": "later", "processes": []}),
    ],
)
def test_addition_passes_the_shipped_schema_but_not_the_harness(source, change):
    report = changed(source, change)
    Draft202012Validator(SCHEMA).validate(report)
    with pytest.raises(ValidationError):
        load_report(json.dumps(report))
