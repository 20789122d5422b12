"""`stanch report --format heapsnapshot` and `--format pprof`, as DevTools and pprof read them."""

import os
import pty
import re
import subprocess

import pytest

import viewers
from harness import HEALTHY, LEAK, PROGRAMS, Stanch
from viewers import pprof, pprof_top

MIB = 1 << 20
# One worker installs the viewers, and runs one browser.
pytestmark = pytest.mark.xdist_group("viewers")

TWO_RANKS = """
    import os, subprocess, sys
    if "RANK" not in os.environ:
        for rank in "01":
            subprocess.run([sys.executable, __file__], env={**os.environ, "RANK": rank, "WORLD_SIZE": "2"}, check=True)
        sys.exit()
    larger, smaller = [], []
    for step in range(30):
        if os.environ["RANK"] == "0":
            larger.append(bytearray(2 << 20))
        else:
            smaller.append(bytearray(1 << 20))
"""

ODD_NAMES = r"""
    name = 'a"b\\c\n\x1b\u00e9'
    Odd = type(name, (), {})
    kept = Odd()
    setattr(kept, name, [])
    source = "for step in range(30):\n    getattr(kept, name).append(bytearray(1 << 20))"
    exec(compile(source, 'odd"\x01\udcff.py', "exec"))
"""


@pytest.fixture(scope="module")
def devtools(tmp_path_factory):
    with viewers.devtools(Stanch(tmp_path_factory.mktemp("devtools"))) as window:
        yield window


def export(stanch, format, *options):
    result = stanch("report", "stanch-out", "--format", format, "--output", format, *options)
    assert (result.status, result.out) == (0, ""), result.err
    return result.err


def refusal(stanch, *options):
    result = stanch("report", "stanch-out", "--output", "refused", *options)
    assert (result.status, result.out, (stanch.folder / "refused").exists()) == (125, "", False)
    return result.err


def load(devtools, stanch, *options):
    said = export(stanch, "heapsnapshot", *options)
    devtools.load(stanch.folder / "heapsnapshot")
    assert devtools("census") == {"repeated": 0, "unreached": 0}
    return said


def take_snapshot(stanch, program):
    with stanch.start("run", stanch.python, program, stdin=subprocess.PIPE) as process:
        if process.stdout.readline() == "no room\n":
            pytest.skip("this machine does not promise that much memory")
        assert stanch("snapshot", "stanch-out").status == 0
        process.communicate("\n")


def retained(devtools, name):
    return max((edge["retained"] for edge in devtools("edgesNamed", name)), default=0) / MIB


@pytest.mark.slow
def test_devtools_shows_who_retains_what(stanch, devtools):
    take_snapshot(stanch, PROGRAMS / "holds_each_way.py")
    assert ".requested" in load(devtools, stanch)
    assert retained(devtools, "kept_batches") == pytest.approx(20, abs=0.1)
    assert retained(devtools, "watchers") < 0.1
    assert retained(devtools, "running_loss") == pytest.approx(10, abs=0.1)

    groups = {group["name"]: group for group in devtools("children", 0)}
    dead = {"(Unbreakable cycles)": 30, "(Collectable cycles)": 40, "(Lost references)": 50, "(Orphaned blocks)": 60}
    assert {name: groups[name]["retained"] / MIB for name in dead} == pytest.approx(dead, abs=3)
    cycles = devtools("children", groups["(Unbreakable cycles)"]["index"])
    assert max(cycle["retained"] for cycle in cycles) / MIB == pytest.approx(30, abs=0.1)

    summary = devtools("summary")
    assert summary["buffer on cpu"]["size"] / MIB == pytest.approx(150, abs=1)
    assert summary["torch::autograd::AccumulateGrad"]["count"] >= 2
    (ring,) = summary["Ring"]["nodes"]
    assert "itself" in [edge["via"] for edge in devtools("retainers", ring)]

    (kept,) = devtools("edgesNamed", "kept_batches")
    tensor = next(edge for edge in devtools("children", kept["index"]) if edge["type"] == "element")
    native = next(edge for edge in devtools("children", tensor["index"]) if edge["via"] == "(C++ object)")
    facts = {edge["via"]: edge["name"] for edge in devtools("children", native["index"])}
    assert (tensor["name"], native["name"], facts["(detail)"]) == ("Tensor", "c10::TensorImpl", "(262144,) float32")
    assert facts["(allocated at)"].endswith("holds_each_way.py:32")


@pytest.mark.exhaustive
def test_devtools_counts_a_block_beyond_32_bits(stanch, devtools):
    source = """
        import torch
        try:
            huge = torch.empty((4 << 30) + (5 << 20), dtype=torch.uint8)
        except RuntimeError:
            raise SystemExit(print("no room"))
        print("ready", flush=True)
        input()
    """
    take_snapshot(stanch, stanch.write("job.py", source))
    load(devtools, stanch)
    assert retained(devtools, "huge") == pytest.approx(4101, abs=0.1)


@pytest.mark.slow
def test_snapshot_is_of_the_first_finding_unless_a_pid_is_given(stanch, devtools):
    first, second = (finding["processes"][0]["pid"] for finding in stanch.run_source(TWO_RANKS).findings)
    assert f"process {first}\n" in load(devtools, stanch)
    assert retained(devtools, "larger") > 16
    assert retained(devtools, "smaller") < 1
    assert f"process {second}\n" in load(devtools, stanch, "--pid", second)
    assert retained(devtools, "smaller") > 8


@pytest.mark.slow
def test_devtools_reads_odd_names(stanch, devtools):
    stanch.run_source(ODD_NAMES)
    load(devtools, stanch)
    assert retained(devtools, "kept") > 8
    assert any(name.startswith('a"b\\c') for name in devtools("summary"))


def test_damaged_snapshot_gives_way_to_an_older_one(stanch):
    stanch.run_source(LEAK)
    older, newer = stanch.files("*.graph")
    assert f"exported {newer.name}" in export(stanch, "heapsnapshot")
    newer.write_bytes(newer.read_bytes()[:1000])
    assert f"exported {older.name}" in export(stanch, "heapsnapshot")
    older.unlink()
    assert "no snapshot that can be read" in refusal(stanch, "--format", "heapsnapshot")


def test_refusals_name_the_remedy(stanch):
    stanch.run_source(HEALTHY)
    assert re.search("the job has no snapshot.*`stanch snapshot DIR`", refusal(stanch, "--format", "heapsnapshot"))
    assert "no process 0; --format json" in refusal(stanch, "--format", "pprof", "--pid", "0")
    assert 'not "-1"' in refusal(stanch, "--format", "pprof", "--pid", "-1")
    assert "--pid is for" in refusal(stanch, "--pid", "1")
    master, terminal = pty.openpty()
    with stanch.start("report", "stanch-out", "--format", "pprof", stdout=terminal) as process:
        result = stanch.finish(process)
    os.close(master)
    os.close(terminal)
    assert (result.status, "add --output FILE" in result.err) == (125, True)


@pytest.mark.slow
def test_pprof_has_the_line_whose_holder_is_gone_at_exit(stanch):
    source = """
        def main():
            kept = []
            for step in range(30):
                kept.append(bytearray(1 << 20))
        main()
    """
    stanch.run_source(source)
    export(stanch, "pprof")
    (line, (own, _)), *_ = pprof_top(stanch, "-lines", "pprof").items()
    assert re.fullmatch(r"main \(job.py\) .*job.py:5", line)
    assert own / MIB == pytest.approx(30, abs=1.1)
    assert pprof_top(stanch, "pprof")["<module> (job.py)"][1] >= own
    assert pprof_top(stanch, "-sample_index=inuse_objects", "pprof")["main (job.py)"][0] == pytest.approx(30, abs=2)


@pytest.mark.slow
def test_pprof_counts_small_objects_once(stanch):
    stanch.run_source("kept = None\nfor step in range(40):\n    for _ in range(4096): kept = (kept, bytes(200))\n")
    export(stanch, "pprof")
    top = pprof_top(stanch, "pprof")
    assert top["(Python's small objects)"][0] > 32 * MIB > MIB > top.get("<module> (job.py)", [0])[0]
    line, *_ = pprof_top(stanch, "-lines", "-sample_index=small_object_space", "pprof")
    assert line.endswith("job.py:3")


@pytest.mark.slow
def test_pprof_tells_processes_apart(stanch):
    def leaked(*options):
        return pprof_top(stanch, *options, "pprof")["<module> (job.py)"][0] / MIB

    pid = stanch.run_source(TWO_RANKS).findings[1]["processes"][0]["pid"]
    assert "3 processes" in export(stanch, "pprof")
    assert leaked("-tagfocus=device=cpu") == pytest.approx(90, abs=3.5)
    assert leaked("-tagfocus=rank=0") == pytest.approx(60, abs=2.5)
    assert leaked(f"-tagfocus=pid={pid}") == pytest.approx(30, abs=1.5)
    assert re.findall(r"(\w+): Total", pprof(stanch, "-tags", "pprof")) == ["device", "host", "pid", "rank", "role"]
    assert f"process {pid}\n" in export(stanch, "pprof", "--pid", pid)
    assert leaked() == pytest.approx(30, abs=1.5)


@pytest.mark.slow
def test_pprof_reads_odd_names(stanch):
    stanch.run_source(ODD_NAMES)
    export(stanch, "pprof")
    name, *_ = pprof_top(stanch, "pprof")
    assert name.startswith('<module> (odd"\ufffd')
    assert b"\xed\xb3\xbf" not in (stanch.folder / "pprof").read_bytes()


@pytest.mark.slow
def test_exports_of_a_program_with_no_python(stanch, devtools):
    source = """
        #include <stdlib.h>
        #include <stanch.h>
        void *kept[30];
        static void fill(int step) { kept[step] = calloc(1, 1 << 20); }
        int main(void) {
            for (int step = 0; step < 30; step++) fill(step), stanch_step();
        }
    """
    include = PROGRAMS.parents[1] / "include"
    assert stanch.execute("cc", "-g", f"-I{include}", stanch.write("a.c", source), "-ldl").status == 0
    stanch.run_command("./a.out")
    export(stanch, "pprof")
    (line, (own, _)), *_ = pprof_top(stanch, "-lines", "pprof").items()
    assert line.startswith("fill ")
    assert line.endswith("a.c:5"), "lines need libdw, which `tools/get libdw` installs"
    assert own / MIB == pytest.approx(30, abs=1.1)
    load(devtools, stanch)
    assert devtools("summary")["native block"]["size"] > 8 * MIB
