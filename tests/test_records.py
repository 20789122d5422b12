"""A record of each released format must go on opening, with the findings that it had."""

import tarfile

import pytest

from harness import TESTS
from schemas import load_report


def essentials(report):
    fields = ("kind", "bytes_per_step", "processes", "allocated_at")
    findings = [{field: finding[field] for field in fields} for finding in report["findings"]]
    return report["verdict"], report["step"], findings, report["notes"]


@pytest.mark.parametrize("left_out", [".findings", "nothing"])
@pytest.mark.parametrize("name", ["format-1"])
def test_released_record_opens(stanch, name, left_out):
    with tarfile.open(TESTS / "records" / f"{name}.tar.xz") as archive:
        for member in (member for member in archive if member.isfile() and not member.name.endswith(left_out)):
            (stanch.folder / member.name).parent.mkdir(exist_ok=True)
            (stanch.folder / member.name).write_bytes(archive.extractfile(member).read())
    stored = load_report((stanch.folder / "run/report.json").read_text())
    assert len(stored["findings"]) == 2
    assert essentials(stanch.report("run").report) == essentials(stored)
