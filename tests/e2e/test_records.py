"""A record of each released format must go on opening, with the findings that it had. A damaged one gets a clear error
or a partial report, and takes little time and memory to get it."""

import json
import math
import os
import struct
import tarfile

import pytest

import record_files as files
from harness import LEAK, TESTS, slow
from schemas import load_report

MIB = 1 << 20
FIRST_SITE, EXPLICIT, LOOP = 6, 1, 4
ROOT, NATIVE, IS_ROOT, IS_MANGLED, OWNING = 1, 11, 8, 32, 1


def essentials(report):
    fields = ("kind", "bytes_per_step", "processes", "allocated_at")
    findings = [{field: finding[field] for field in fields} for finding in report["findings"]]
    return report["verdict"], report["step"], findings, report["notes"]


def unpack(stanch, name="format-1", left_out=".findings"):
    with tarfile.open(TESTS / "records" / f"{name}.tar.xz") as archive:
        for member in (member for member in archive if member.isfile() and not member.name.endswith(left_out)):
            (stanch.folder / member.name).parent.mkdir(exist_ok=True)
            (stanch.folder / member.name).write_bytes(archive.extractfile(member).read())
    return stanch.folder / "run"


def confined(stanch, *arguments):
    """Each of these needs a small part of the limits, and a lapse into quadratic work many times them."""
    return stanch.execute(
        "sh", "-c", 'ulimit -v 1000000 && ulimit -t 20 && exec "$@"', "-", stanch.executable, *arguments
    )


def report(stanch, format="json"):
    result = confined(stanch, "report", "--format", format, "--output", "out", "run")
    assert result.status == 0, result.err
    if format == "json":
        result.report = load_report((stanch.folder / "out").read_text())
    return result


class Names(bytearray):
    def add(self, name):
        self += name.encode() + b"\0"
        return len(self) - len(name) - 1


def timeline_of(steps=20, leak=0):
    """One site, in one frame, gains `leak` bytes at each step."""
    names = Names(1)
    return {
        files.NAMES: names,
        files.FACTS: [[names.add(key), names.add(value)] for key, value in [("host", "here"), ("pid", "7")]],
        files.LOCATIONS: [[0] * 5, [names.add("<job>"), names.add("main"), 1, 0, 0]],
        files.FRAMES: [[0, 0], [0, 1]],
        files.SITES: [[0] * 4] * FIRST_SITE + [[1, 0, 0, 0]],
        files.CLOCKS: [[kind, 0, 0, 0] for kind in range(LOOP)],
        files.CHANGES: [[FIRST_SITE, step * leak] for step in range(1, steps + 1)],
        files.TICKS: [[EXPLICIT, step, step] for step in range(1, steps + 1)],
        files.SAMPLES: [[EXPLICIT, step, step, step, step] for step in range(1, steps + 1)],
    }


def graph_of(type="Block", steps=20, size=MIB):
    """A static holds one native object from each step."""
    names = Names(1)
    root, block = [ROOT, IS_ROOT, 0, 0, 0, names.add("static"), 0, 0, 0, 0], names.add(type)
    blocks = [[NATIVE, IS_MANGLED, size, 0, 0, block, 0, 0, FIRST_SITE, step] for step in range(steps)]
    edges = [[1, 2 + step, 0, OWNING] for step in range(steps)]
    return {files.NAMES: names, files.NODES: [[0] * 10, root, *blocks], files.EDGES: edges, files.ENDING: [[steps]]}


def write_run(stanch, timeline, graph=None):
    run = stanch.folder / "run"
    run.mkdir(exist_ok=True)
    files.write(run / "run.stanch", "R", timeline_of(steps=0))
    files.write(run / "job.timeline", "T", timeline)
    if graph:
        files.write(run / "job.0.graph", "G", graph)
    return run


@pytest.mark.parametrize("left_out", [".findings", "nothing"])
@pytest.mark.parametrize("name", ["format-1", "format-2"])
def test_released_record_opens(stanch, name, left_out):
    stored = load_report((unpack(stanch, name, left_out) / "report.json").read_text())
    assert len(stored["findings"]) == 2
    assert essentials(stanch.report("run").report) == essentials(stored)


def test_record_written_from_the_docs_is_judged(stanch):
    write_run(stanch, timeline_of())
    assert report(stanch).verdict == "clean"
    write_run(stanch, timeline_of(leak=MIB), graph_of())
    assert report(stanch).only("growth")["bytes_per_step"] == MIB


def sparse(size, content=b""):
    def make(path):
        sort = {".stanch": "R", ".timeline": "T", ".graph": "G"}.get(path.suffix, "F")
        path.write_bytes(files.header(sort) + content)
        os.truncate(path, size)

    return make


STAND_INS = {
    "fifo": (os.mkfifo, "is not a plain file"),
    "device": (lambda path: path.symlink_to("/dev/zero"), "is not a plain file"),
    "folder": (os.mkdir, "is not a plain file"),
    "loop": (lambda path: path.symlink_to(path.name), "Too many levels of symbolic links"),
    "vast": (sparse(17 << 30), "MiB, which is beyond what Stanch reads"),
    "claims rows": (sparse(31, files.entry(2, files.encode_numbers([1, 1 << 31, 0]))), "is damaged"),
    "half a packed row": (sparse(28, files.entry(8, files.encode_numbers([12, 1, 0b11, 2]))), "is damaged"),
}


@pytest.mark.parametrize("kind", STAND_INS)
def test_stand_in_for_a_file_is_named(stanch, kind):
    make, words = STAND_INS[kind]
    run = write_run(stanch, timeline_of(leak=MIB))
    for name in "job.0.graph", "job.findings", "other.timeline", "job.1.unfinished", "job.stopped", "ceiling.reached":
        make(run / name)
    result = report(stanch)
    damage = [note["message"] for note in result.report["notes"] if note["code"] == "damaged-record"]
    assert result.verdict == "inconclusive"
    assert [message.split()[0] for message in damage if words in message] == ["job.0.graph", "other.timeline"]
    (run / "run.stanch").unlink()
    make(run / "run.stanch")
    refusal = confined(stanch, "report", "run")
    assert refusal.status == 125
    assert "run/run.stanch" in refusal.err and words in refusal.err


@pytest.mark.parametrize("content", [b"", struct.pack("<III", 0, 2, 0xFFFFFFFF)], ids=["zeroes", "vast entry"])
def test_hole_within_the_limit_is_not_read(stanch, content):
    sparse(15 << 30, content)(write_run(stanch, timeline_of(leak=MIB)) / "job.0.graph")
    assert report(stanch).notes["damaged-record"] == "job.0.graph is cut short or damaged"


@pytest.mark.parametrize(
    ("table", "rows", "words"),
    [
        (files.SITES, [[0]] * 65536 * 16, "more than 1048576 sites"),
        (files.SITES, [[0, 0, 0, 1]] * 1025, "more than 1024 sites of older blocks"),
        (files.CLOCKS, [[LOOP]] * 16384, "more than 16384 loops"),
        (files.CLOCKS, [[LOOP, 0, LOOP - 1 + depth] for depth in range(64)], "more than 64 loops inside one another"),
        (files.OPEN_SCOPES, [[name, 0, 0, 0, 1] for name in range(1025)], "more than 1024 places with open scopes"),
        (files.TICKS, [[EXPLICIT, -1]], "is damaged"),
        (files.RESERVES, [[2], [1]], "is damaged"),
        (files.FORKS, [[2], [1]], "is damaged"),
        (files.LOCATIONS, [[2]], "is damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_timeline_that_no_job_could_write_is_refused(stanch, table, rows, words):
    with (write_run(stanch, timeline_of()) / "job.timeline").open("ab") as file:
        file.write(files.entry(table, files.payload_of(rows)))
    result = report(stanch)
    assert result.verdict == "inconclusive"
    assert words in result.notes["damaged-record"]


def add_sites(timeline, frames):
    """Each gains a byte at the last step."""
    first = len(timeline[files.SITES])
    timeline[files.SITES] += [[frame, 0, 0, 0] for frame in frames]
    timeline[files.CHANGES] += [[site, 1] for site in range(first, len(timeline[files.SITES]))]
    timeline[files.SAMPLES][-1][3] = len(timeline[files.CHANGES])


@pytest.mark.slow
def test_many_rows_cost_their_sum_and_not_their_product(stanch):
    many = 150_000
    timeline = timeline_of(steps=many)
    add_sites(timeline, [1] * (many // 10))
    timeline[files.RESERVES] = [[step + 1] for step in range(many * 4)]
    timeline[files.OPEN_SCOPES] = [[1 + row * 256 // many, 0, 0, 0, 0] for row in range(many)]
    timeline[files.LOCATIONS] += [[(1 << 20) + library, 0, 0, 0, 1] for library in range(many)]
    write_run(stanch, timeline)
    result = report(stanch)
    assert (result.verdict, result.report["step"]["count"]) == ("clean", many)


@pytest.mark.slow
def test_deep_recursion_makes_a_profile_of_bounded_size(stanch):
    depth = 50_000
    timeline = timeline_of()
    timeline[files.FRAMES] += [[caller, 1] for caller in range(1, depth)]
    add_sites(timeline, range(1, depth))
    write_run(stanch, timeline)
    report(stanch, "pprof")
    assert depth * 64 < (stanch.folder / "out").stat().st_size < 64 * MIB


def test_false_sizes_make_a_heapsnapshot_of_bounded_size(stanch):
    write_run(stanch, timeline_of(leak=MIB), graph_of(steps=10_000, size=1 << 60))
    report(stanch, "heapsnapshot")
    assert 10_000 < json.loads((stanch.folder / "out").read_text())["snapshot"]["node_count"] < 200_000


def nested_pairs(depth):
    """The mangled name of a Pair of two Pairs of two Pairs, and so on."""
    digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    ends = "".join(f"S{digits[level // 36].strip('0')}{digits[level % 36]}_E" for level in range(depth))
    return f"4PairI{'S_I' * depth}iiE{ends}"


@pytest.mark.parametrize(
    ("type", "shown"),
    [(nested_pairs(3), "Pair"), (nested_pairs(12).replace("ii", "i" + "S_" * 9), "Pair"), (nested_pairs(60), None)],
    ids=["plain", "intricate", "vast"],
)
def test_cpp_name_is_left_mangled_only_if_it_is_vast(stanch, type, shown):
    write_run(stanch, timeline_of(leak=MIB), graph_of(type))
    assert report(stanch).only("growth")["path"][-1]["object"] == (shown or type[:199])


def test_long_name_is_cut(stanch):
    timeline = timeline_of(leak=MIB)
    timeline[files.LOCATIONS][1][1] = timeline[files.NAMES].add("f" * MIB)
    write_run(stanch, timeline, graph_of())
    assert report(stanch).only("growth")["allocated_at"][0]["function"] == "f" * 4096


@pytest.mark.parametrize("amount", [math.nan, slow(math.inf), slow(1e300)])
def test_stored_findings_with_an_impossible_amount_are_made_afresh(stanch, amount):
    before = stanch.run_source(LEAK)
    [path] = stanch.files("*.findings")
    [(table, payload)] = files.entries_of(path.read_bytes())
    rate = before.only("growth")["bytes_per_step"]
    places = [at for at in range(len(payload) - 8) if abs(struct.unpack_from("<d", payload, at)[0] - rate) < 1]
    payload = bytearray(payload)
    for at in places:
        struct.pack_into("<d", payload, at, amount)
    path.write_bytes(files.header("F") + files.entry(table, bytes(payload)))
    assert places
    assert stanch.report().findings == before.findings


def test_size_beyond_any_memory_is_refused(stanch):
    result = stanch("report", "--min-rate", "1e18G", ".")
    assert result.status == 125
    assert "--min-rate takes a size" in result.err
