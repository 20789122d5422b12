import os
import pty
import re
import stat
import struct
from contextlib import suppress

import pytest

from harness import HEALTHY, LEAK, slow
from schemas import load_report

KINDS = [
    "growth",
    "graph-chain",
    "unbreakable-cycle",
    "collectable-cycle",
    "lost-reference",
    "native-leak",
    "fork-hazard",
]


def assert_refused(result, status, words):
    assert (result.status, result.out) == (status, "")
    assert re.fullmatch(r"stanch: [^\n]*\n", result.err), result.err
    assert words in result.err


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["run", "no-such-command"], 127, "no-such-command: command not found"),
        (["run", "./plain"], 126, "Permission denied"),
        (["run"], 125, "needs a command"),
        (["run", "-o", "plain/out", "true"], 125, "cannot write to the output folder plain/out"),
        (["run", "--json", "missing/report.json", "true"], 125, "cannot write missing/report.json"),
        (["run", "--min-rate", "lots", "true"], 125, '"lots"'),
        (["run", "--suppressions", "plain", "true"], 125, "line 1"),
        (["run", "--frobnicate", "true"], 125, "--frobnicate is not an option"),
        (["report", "."], 125, "holds no Stanch record"),
        (["report", "missing"], 125, "No such file"),
        (["report", "--format", "yaml", "."], 125, '"yaml"'),
        (["run", "--prometheus", ".", "true"], 125, "needs a plain file"),
        (["run", "--prometheus", "-", "true"], 125, "needs a plain file"),
        (["run", "--json", "new", "--html", "./new", "true"], 125, "--json and --html would both write to ./new"),
        (["run", "--html", "plain", "--prometheus", "plain", "true"], 125, "--html and --prometheus would both"),
        (["run", "--json", "/dev/stdout", "--html", "-", "true"], 125, "would both write to standard output"),
        (["doctor", "no-such-python"], 125, "no-such-python: command not found"),
        (["completions", "fish"], 125, "bash or zsh"),
        (["snapshot", "."], 125, "holds no Stanch record"),
        (["snapshot"], 125, "needs the folder"),
        (["explain", "drip"], 125, "drip"),
        (["frobnicate"], 125, "not a command"),
    ],
)
def test_bad_input_gets_one_line(stanch, arguments, status, words):
    stanch.write("plain", "words\n")
    assert_refused(stanch(*arguments), status, words)
    assert not stanch.files("*")
    assert {path.name: path.read_text() for path in stanch.folder.iterdir() if path.is_file()} == {"plain": "words\n"}


@pytest.mark.parametrize("words", [["run", "--json", "known"], ["report", "--output", "./known"]])
def test_output_does_not_replace_the_suppressions(stanch, words):
    known = stanch.write("known", "growth: kept")
    assert_refused(stanch(*words, "--suppressions", "known", "true"), 125, "it is an input too")
    assert known.read_text() == "growth: kept"


def test_dash_is_standard_output(stanch):
    ran = stanch("run", "--json", "-", "--html", "/dev/null", stanch.python, "-c", LEAK)
    assert load_report(ran.out)["verdict"] == "leak"
    assert stanch("report", "--format", "json", "--output", "-", "stanch-out").out == ran.out
    assert not (stanch.folder / "-").exists()


COMPLETIONS = [
    ("stanch re", "report"),
    ("stanch run --fail", "--fail-on-leak"),
    ("stanch report --format pp", "pprof"),
    ("stanch explain lost", "lost-reference"),
    ("stanch run -- whoam", "whoami"),
    ("stanch report pla", "plain"),
]


@pytest.mark.parametrize("shell", ["bash", slow("zsh")])
def test_tab_completes(stanch, shell):
    stanch.write("plain", "")
    stanch.environment.update(PATH=f"{os.path.dirname(stanch.executable)}:/usr/bin:/bin", HOME=str(stanch.folder))
    start = {"bash": "", "zsh": "autoload compinit; compinit -u; "}[shell]
    keys = f"{start}source <(stanch completions {shell})\nbind '\"\\C-a\": beginning-of-line' || bindkey -e\n"
    keys += "".join(f"{typed}\t\x01>>done echo \n" for typed, _ in COMPLETIONS) + "exit\n"
    terminal, its_end = pty.openpty()
    with stanch.spawn(shell, "-fi" if shell == "zsh" else "--norc", stdin=its_end, stdout=its_end, stderr=its_end):
        os.close(its_end)
        os.write(terminal, keys.encode())
        with suppress(OSError):
            while os.read(terminal, 4096):
                pass
    os.close(terminal)
    assert [line.split()[-1] for line in (stanch.folder / "done").read_text().splitlines()] == [
        word for _, word in COMPLETIONS
    ]


@pytest.mark.parametrize("pattern", ["run.stanch", "*.timeline"])
def test_record_from_a_newer_version_is_refused(stanch, pattern):
    stanch.run_source(HEALTHY)
    with stanch.files(pattern)[0].open("r+b") as file:
        file.seek(8)
        file.write(struct.pack("<I", 999))
    assert_refused(stanch("report", "stanch-out"), 125, "newer version")


@pytest.mark.parametrize(
    ("source", "status"),
    [(HEALTHY, 0), (LEAK, 23), ("pass", 24), (LEAK + "raise SystemExit(7)", 7)],
    ids=["clean", "leak", "inconclusive", "failed"],
)
def test_fail_on_leak(stanch, source, status):
    assert stanch("run", "--fail-on-leak", stanch.python, "-c", source).status == status


def test_each_run_has_a_private_folder_and_report_takes_the_newest(stanch):
    first = stanch.run_source(LEAK).err.splitlines()[0].removeprefix("stanch: recording in ")
    stanch.run_source(HEALTHY)
    assert (stanch.report(first).verdict, stanch.report().verdict) == ("leak", "clean")
    assert stat.S_IMODE((stanch.folder / first).stat().st_mode) == 0o700


def test_min_rate_turns_a_note_into_a_finding(stanch):
    result = stanch.run_source(LEAK.replace("1 << 20", "8192"))
    assert result.verdict == "clean"
    assert "kept" in result.notes["small-growth"]
    assert stanch.report("--min-rate", "4KiB", "stanch-out").verdict == "leak"


def test_suppressed_findings_are_counted(stanch):
    rules = stanch.write("rules", "# meant\ngrowth: __main__ > kept\n")
    result = stanch.run_source(LEAK, options=["--suppressions", rules, "--fail-on-leak"])
    assert (result.verdict, result.report["suppressed"]) == ("clean", 1)
    assert "1 suppressed" in result.err
    assert stanch.report().verdict == "clean"
    assert stanch.report("--suppressions", os.devnull, "stanch-out").verdict == "leak"


@pytest.mark.parametrize("no_color", ["", "1"])
def test_colour_only_on_a_terminal_that_wants_it(stanch, no_color):
    stanch.environment.update(TERM="xterm", NO_COLOR=no_color)
    assert "\033" not in stanch.run_source(LEAK).err
    ours, theirs = pty.openpty()
    with os.fdopen(ours, "rb", 0) as terminal, stanch.start("report", "stanch-out", stdout=theirs) as process:
        os.close(theirs)
        process.wait()
        assert (b"\033[" in terminal.readline()) == (not no_color)


def test_names_from_the_job_stay_text(stanch):
    result = stanch.run_source("""
        import sys
        table = {sys.intern('a"\\x1b[2J\\nb'): []}
        for _ in range(20):
            next(iter(table.values())).append(bytearray(1 << 20))
    """)
    assert "['a\"\x1b[2J\nb']" in [hop["via"] for hop in result.only("growth")["path"]]
    assert "['a\"\\x1b[2J\\x0ab']" in result.err


def test_explain_has_a_page_for_each_kind(stanch):
    index = stanch("explain").out
    pages = {stanch("explain", kind).out for kind in KINDS}
    assert len(pages) == len(KINDS)
    assert all(kind in index for kind in KINDS)


def test_doctor_says_what_it_can_and_cannot_see(stanch):
    result = stanch("doctor")
    assert result.status == 0, result.out
    assert re.search(r"ok +C\+\+ cycles", result.out)
    assert re.search(r"no +other devices", result.out)


def test_doctor_fails_where_calibration_does(stanch):
    stanch.environment["PYTHONPATH"] = str(stanch.write("site/torch/__init__.py", "_C = object()").parents[1])
    result = stanch("doctor")
    assert result.status == 1
    assert "could not be measured" in result.out
