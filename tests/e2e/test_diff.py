"""`stanch diff`, and above all that it calls nothing fixed that is not."""

import json
import re

import pytest

from harness import HEALTHY, LEAK, Stanch

MIB = 1 << 20
CYCLE = """
class Node:
    pass
def make_cycle():
    node = Node()
    node.data = bytearray(1 << 20)
    node.me = node
for step in range(200):
    make_cycle()
"""
FORK = """
if sys.argv[1] == "fork":
    if not os.fork():
        gc.collect()
        os._exit(0)
    os.wait()
"""
CHILD = """
import multiprocessing, stanch
def work():
    kept = []
    for step in range(30):
        kept.append(bytearray({size}))
        del kept[{keep}:]
        stanch.step()
for _ in range({children}):
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join()
for step in range(30):
    stanch.step()
"""


def leak(size=MIB, steps=30, name="kept", onset=0):
    return f"""
        import stanch
        {name} = []
        for step in range({steps}):
            if step >= {onset}:
                {name}.append(bytearray({size}))
            stanch.step()
    """


def healthy(steps=30):
    return leak(steps=steps, onset=steps)


def record(stanch, folder, source, *options):
    return stanch.run_source(source, options=["-o", folder, *options])


def diff(stanch, *arguments):
    result = stanch("diff", "--format", "json", *(arguments or ["before", "after"]))
    assert result.status in (0, 1), result.err
    result.report = json.loads(result.out)
    assert result.status == (result.report["answer"] == "worse")
    return result.report


def only(comparison):
    (change,) = comparison["changes"]
    return change


def outcomes(comparison):
    return [(change["status"], change["doubt"]) for change in comparison["changes"]]


@pytest.fixture(scope="module")
def leaky(tmp_path_factory):
    stanch = Stanch(tmp_path_factory.mktemp("leaky"))
    record(stanch, "record", leak())
    return stanch.folder / "record"


def test_text_of_a_fixed_leak_and_of_a_new_one(stanch):
    record(stanch, "leaks", LEAK)
    record(stanch, "healthy", HEALTHY)
    origin = "  held by module __main__ > kept > list\n  allocated at job.py:3 in <module>\n"
    result = stanch("diff", "leaks", "healthy")
    assert result.status == 0
    peak = r"peak on cpu: .* MiB -> .* MiB, [+-]2\d MiB\n +[+-]2\d MiB  job.py:\d .*\n\n"
    assert (
        re.sub(peak, "PEAK", result.out)
        == f"fixed[growth]: 1.0 MiB per turn -> none, on cpu\n{origin}\nPEAKfixed: 1 fixed\n"
    )
    result = stanch("diff", "--output", "diff.txt", "healthy", "leaks")
    assert (result.status, result.out) == (1, "")
    written = (stanch.folder / "diff.txt").read_text()
    assert (
        re.sub(peak, "PEAK", written) == f"new[growth]: none -> 1.0 MiB per turn, on cpu\n{origin}\nPEAKworse: 1 new\n"
    )
    assert diff(stanch, "healthy", "healthy")["answer"] == "no-findings"


@pytest.mark.parametrize(
    ("size", "status"),
    [(MIB, "still-there"), (MIB * 9 // 8, "still-there"), (MIB // 2, "still-there"), (2 * MIB, "larger")],
)
def test_rates_are_compared_with_room_for_noise(stanch, leaky, size, status):
    record(stanch, "after", leak(size, steps=40))
    comparison = diff(stanch, leaky, "after")
    assert comparison["answer"] == ("worse" if status == "larger" else "not-fixed")
    assert only(comparison)["status"] == status
    assert only(comparison)["after"]["bytes_per_step"] == pytest.approx(size, rel=0.05)


def test_rates_in_different_steps_are_not_compared(stanch, leaky):
    record(stanch, "after", LEAK.replace("1 << 20", "2 << 20"))
    change = only(diff(stanch, leaky, "after"))
    assert (change["status"], change["steps_differ"]) == ("still-there", True)


@pytest.mark.parametrize("without_snapshots", [False, True])
@pytest.mark.parametrize(
    ("size", "options", "presence"),
    [
        (8192, [], "below-min-rate"),
        (MIB, ["--min-rate", "8MiB"], "below-min-rate"),
        (MIB, ["--suppressions", "rules"], "suppressed"),
    ],
)
def test_leak_that_is_only_left_out_is_not_fixed(stanch, leaky, size, options, presence, without_snapshots):
    stanch.write("rules", "growth: kept")
    assert record(stanch, "after", leak(size), *options).verdict == "clean"
    for snapshot in stanch.folder.glob("after/*/*.graph") if without_snapshots else []:
        snapshot.unlink()
    change = only(diff(stanch, leaky, "after"))
    assert (change["status"], change["after"]["presence"]) == ("still-there", presence)
    assert only(diff(stanch, "after", leaky))["status"] == ("still-there" if size == MIB else "larger")


def test_options_apply_to_both_runs(stanch, leaky):
    record(stanch, "before", healthy())
    stanch.write("rules", "growth: kept")
    assert diff(stanch, "--suppressions", "rules", "before", leaky)["changes"] == []
    assert diff(stanch, "--min-rate", "8MiB", "before", leaky)["changes"] == []


def test_short_run_settles_nothing(stanch, leaky):
    record(stanch, "short", healthy(3))
    comparison = diff(stanch, leaky, "short")
    assert (comparison["answer"], outcomes(comparison)) == ("cannot-tell", [("not-seen", "inconclusive")])
    assert outcomes(diff(stanch, "short", leaky)) == [("new", "inconclusive")]
    assert "it may not be new: the earlier run is inconclusive: the job ran 3" in stanch("diff", "short", leaky).out
    assert diff(stanch, "short", "short")["answer"] == "cannot-tell"


def test_another_leak_does_not_hide_that_a_run_is_inconclusive(stanch, leaky):
    record(stanch, "after", leak(3 * MIB, name="rows").replace("import stanch", "import stanch\n"))
    assert outcomes(diff(stanch, leaky, "after")) == [("new", None), ("fixed", None)]
    (run,) = stanch.folder.glob("after/*/")
    (run / "damaged.timeline").write_bytes(b"not a timeline" * 8)
    comparison = diff(stanch, leaky, "after")
    assert comparison["verdicts"]["after"] == "leak"
    assert outcomes(comparison) == [("new", None), ("not-seen", "inconclusive")]


@pytest.mark.parametrize("moved", ["", "\n\n"])
def test_renamed_holder_is_not_fixed(stanch, leaky, moved):
    record(stanch, "after", moved + leak(name="rows"))
    assert outcomes(diff(stanch, leaky, "after")) == [("new", "look-alike"), ("not-seen", "look-alike")]


def test_run_that_ends_before_the_leak_begins(stanch):
    record(stanch, "before", leak(steps=100, onset=40))
    record(stanch, "after", leak(steps=30, onset=40))
    assert outcomes(diff(stanch)) == [("not-seen", "ended-early")]
    record(stanch, "longer", healthy(70))
    assert outcomes(diff(stanch, "before", "longer")) == [("fixed", None)]


def test_run_of_something_else(stanch, leaky):
    record(stanch, "after", HEALTHY)
    assert outcomes(diff(stanch, leaky, "after")) == [("not-seen", "other-steps")]


@pytest.mark.parametrize(("children", "outcome"), [(0, ("not-seen", "missing-process")), (1, ("fixed", None))])
def test_process_that_leaked_must_run_again(stanch, children, outcome):
    record(stanch, "before", CHILD.format(size=MIB, keep=99, children=1))
    record(stanch, "after", CHILD.format(size=MIB, keep=0, children=children))
    assert outcomes(diff(stanch)) == [outcome]


def test_rank_that_leaked_must_run_again(stanch):
    stanch.environment["RANK"] = "1"
    record(stanch, "before", leak())
    stanch.environment["RANK"] = "0"
    record(stanch, "after", healthy())
    assert outcomes(diff(stanch)) == [("not-seen", "missing-process")]


def test_contained_leak_is_still_there(stanch):
    source = "import gc\ngc.set_threshold(10 ** 6)" + CYCLE
    record(stanch, "before", source)
    record(stanch, "after", source, "--contain")
    change = only(diff(stanch))
    assert (change["status"], change["after"]["contained"], change["subject"]) == ("still-there", True, "Node > me")


def test_names_cannot_move_the_cursor(stanch, leaky):
    stanch.run(stanch.write("a\033[2J.py", leak()), options=["-o", "after"])
    assert "a\\x1b[2J.py" in stanch("diff", leaky, "after").out
    assert only(diff(stanch, leaky, "after"))["place"]["file"].endswith("a\033[2J.py")


def test_one_record_twice_is_pointed_out(stanch, leaky):
    result = stanch("diff", leaky, leaky)
    assert result.status == 0
    assert "BEFORE and AFTER are both" in result.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "diff needs the folders of two records"),
        ([".", "."], "diff needs the folders of two records"),
        (["missing"], "cannot read missing"),
        (["."], ". holds no Stanch record"),
        (["--format", "xml", "."], "--format takes text or json"),
        (["--min-rate", "much", "."], "--min-rate takes a size"),
    ],
)
def test_bad_input(stanch, leaky, arguments, message):
    result = stanch("diff", leaky, *arguments)
    assert (result.status, result.out) == (125, "")
    assert message in result.err


def test_fork_hazard_has_no_rate_and_needs_a_child(stanch):
    source = "import gc, os, sys\ngc.disable()" + CYCLE + FORK
    for folder in ("fork", "stay"):
        stanch.run_source(source, folder, options=["-o", folder])

    def hazard(*folders):
        (change,) = (change for change in diff(stanch, *folders)["changes"] if change["kind"] == "fork-hazard")
        return change

    assert hazard("fork", "fork")["status"] == "still-there"
    assert hazard("fork", "fork")["after"]["bytes_per_step"] is None
    assert (hazard("fork", "stay")["status"], hazard("fork", "stay")["doubt"]) == ("not-seen", "no-fork")


def test_run_too_short_to_meet_a_rare_leak_fixes_nothing(stanch):
    def rare(steps):
        return leak(size=8 * MIB, steps=steps).replace("step >= 0", "step % 20 == 19")

    record(stanch, "before", rare(400)).only("growth")
    record(stanch, "after", rare(18))
    assert only(diff(stanch))["doubt"] == "ended-early"


def test_leak_is_not_fixed_by_a_longer_loop_after_it(stanch):
    record(stanch, "before", LEAK).only("growth")
    record(stanch, "after", LEAK + HEALTHY.replace("30", "300"))
    assert only(diff(stanch))["status"] != "fixed"
    record(stanch, "moved", "\n\n" + HEALTHY)
    assert only(diff(stanch, "before", "moved"))["status"] == "fixed"
