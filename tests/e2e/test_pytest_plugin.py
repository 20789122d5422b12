import json
import re
from xml.etree import ElementTree

import pytest

from harness import slow

SUITE = """
    import collections, functools, logging, unittest, warnings
    import pytest, torch

    kept = []
    runs = collections.Counter()

    @pytest.fixture(autouse=True)
    def count(request):
        runs[request.node.name] += 1

    @pytest.fixture(scope="module")
    def shared():
        runs["shared set up"] += 1
        yield []
        print("shared torn down")

    @pytest.fixture
    def batch():
        return [torch.ones(64, 64)]

    def test_warm_up(shared):
        torch.ones(64, 64).sum()

    def test_healthy(batch, shared):
        assert batch.pop().sum() == 4096

    @pytest.mark.parametrize("leaks", [False, True])
    def test_parameter(leaks):
        if leaks:
            kept.append(torch.zeros(2, 3))

    def test_fills_a_cache(cached=functools.lru_cache(None)(torch.zeros)):
        cached(1 << 20)

    def test_leaks_into_a_fixture(shared):
        shared.append(torch.zeros(99))

    def test_gives_pytest_things_to_keep(caplog, tmp_path, record_property, shared):
        print("x" * 100_000)
        logging.error("y" * 100_000)
        warnings.warn("z" * 100_000)
        record_property("tensor", str(torch.zeros(999)))
        assert len(caplog.records) == 1

    def test_leaves_garbage():
        ring = [torch.zeros(1 << 20)]
        ring.append(ring)

    def test_fails():
        kept.append(torch.zeros(99))
        assert not kept

    @pytest.mark.no_stanch
    def test_opted_out():
        kept.append(torch.zeros(99))

    @pytest.mark.stanch(tolerance=8192)
    def test_tolerated():
        kept.append(torch.zeros(999))

    def test_passes_only_once():
        kept.append(torch.zeros(99))
        assert runs["test_passes_only_once"] == 1

    class TestCase(unittest.TestCase):
        def setUp(self):
            self.weight = torch.ones(2, 3, requires_grad=True)

        def test_cycle(self):
            (self.weight * self.weight).sum().backward(create_graph=True)

        def test_plain(self):
            self.weight.sum().backward()

    @pytest.mark.no_stanch
    def test_runs():
        assert [runs[name] for name in ("test_healthy", "test_fails", "test_opted_out", "shared set up")] == [1] * 4
        assert runs["test_fills_a_cache"] == 2
"""
LEAKY = """
    import pytest
    kept = []
    {marker}
    def test_leak():
        kept.append(bytearray(1 << 20))
"""


def failures(result):
    return set(re.findall(r"^(?:FAILED|ERROR) test_it.py::(\S+)", result.out, re.MULTILINE))


@pytest.mark.parametrize(
    "plugins",
    [[], pytest.param(["-n2", "--dist=loadfile", "--cov=."], marks=pytest.mark.slow)],
    ids=["plain", "xdist and cov"],
)
def test_suite(stanch, plugins):
    result = stanch.pytest(SUITE, "--stanch", "--show-capture=no", *plugins)
    leaks = {"test_parameter[True]", "test_leaks_into_a_fixture", "TestCase::test_cycle"}
    assert failures(result) == {*leaks, "test_fails"}, result.out[-9000:]
    assert "4 failed, 11 passed" in result.out
    assert result.out.count("\nleak[") == 3
    assert "leak[unbreakable-cycle]" in result.out
    assert re.findall(r"test_it.py::(\S+): ", result.out.partition("stanch could not judge")[2]) == [
        "test_passes_only_once"
    ]


def test_does_nothing_unless_asked(stanch):
    source = LEAKY.format(marker="") + "        assert 'libstanch' not in open('/proc/self/maps').read()"
    assert stanch.pytest(source).status == 0


def test_marker_opts_in(stanch):
    result = stanch.pytest(LEAKY.format(marker="@pytest.mark.stanch"), "--strict-markers")
    assert (failures(result), ".kept" in result.out) == ({"test_leak"}, True)


def test_bad_marker_is_explained(stanch):
    result = stanch.pytest(LEAKY.format(marker="@pytest.mark.stanch(tolerance='1KiB')"))
    assert (result.status, "tolerance must be a number" in result.err) == (4, True)


def test_wider_fixture_is_torn_down_after_repeats(stanch):
    source = """
        import pytest
        kept = []
        @pytest.fixture(scope="module")
        def server():
            print("<up>", end="")
            yield
            print("<down>", end="")
        def test_leak(server):
            kept.append(bytearray(1 << 20))
    """
    assert re.findall("<up>|<down>", stanch.pytest(source, "--stanch", "-s").out) == 2 * ["<up>", "<down>"]


def test_mixin(stanch):
    source = """
        import stanch, unittest
        kept = []
        class Test(stanch.LeakCheckMixin, unittest.TestCase):
            def setUp(self):
                self.rows = []
            def test_healthy(self):
                self.rows.append(bytearray(1 << 20))
                self.assertEqual(len(self.rows), 1)
            def test_leak(self):
                kept.append(bytearray(1 << 20))
            @unittest.skip("no reason")
            def test_skipped(self):
                raise AssertionError
    """
    result = stanch.execute(stanch.python, "-m", "unittest", stanch.write("test_it.py", source).stem)
    assert re.findall(r"FAIL: (\w+)", result.err) == ["test_leak"]
    assert all(words in result.err for words in (".kept", "(failures=1, skipped=1)"))


def test_each_run_has_its_own_timer_and_the_diagnosis_none(stanch):
    source = """
        import pytest, signal, stanch._session
        kept = []
        def loads(text, real=stanch._session.loads):
            assert signal.getitimer(signal.ITIMER_REAL)[0] == 0
            return real(text)
        stanch._session.loads = loads
        @pytest.mark.timeout(10_000)
        def test_leak():
            assert signal.setitimer(signal.ITIMER_REAL, 1000)[0] > 1000
            kept.append(bytearray(1 << 20))
        def test_untimed():
            assert signal.getitimer(signal.ITIMER_REAL)[0] == 0
    """
    result = stanch.pytest(source, "--stanch")
    assert (failures(result), result.out.count("\nleak[growth]")) == ({"test_leak"}, 1), result.out


MOCKING = """
    import contextlib, pytest
    from unittest import mock
    kept = []
    @pytest.fixture(scope="module", autouse=True)
    def mocks():
        with contextlib.ExitStack() as stack:
            for name in {names}:
                stack.enter_context(mock.patch(name, side_effect=OSError("mocked")))
            yield
    def test_first():
        pass
    def test_leak():
        kept.append(bytearray(1 << 20))
    def test_fails():
        assert not kept
"""


def test_mocks_do_not_reach_stanch(stanch):
    names = ["subprocess.run", "subprocess.Popen", "tempfile.mkdtemp", "shutil.rmtree", "json.loads", "gc.collect"]
    result = stanch.pytest(MOCKING.format(names=names), "--stanch")
    assert (failures(result), "leak[growth]" in result.out) == ({"test_leak", "test_fails"}, True), result.out


@pytest.mark.parametrize("broken", ["mkdtemp", "Popen"], ids=["before the test", "after it"])
def test_failure_of_stanch_leaves_the_tests_own_result(stanch, broken):
    result = stanch.pytest(MOCKING.format(names=[f"stanch._session.{broken}"]), "--stanch")
    assert (failures(result), "1 failed, 2 passed" in result.out) == ({"test_fails"}, True), result.out
    assert "test_leak: Stanch failed: OSError: mocked" in result.out


def test_folder_named_as_a_runner_hides_no_leak(stanch):
    files = ["coverage/test_a.py", "tests/pytest/test_b.py", "tests/stanch/test_c.py", "execnet/test_d.py"]
    for file in files:
        stanch.write(file, LEAKY.format(marker=""))
    stanch.write("execnet/__init__.py", "")
    result = stanch.pytest("", "--stanch", "-p", "no:xdist", "-p", "no:cov")
    assert sorted(re.findall(r"^FAILED (\S+)::", result.out, re.MULTILINE)) == sorted(files), result.out


def test_flaky_test_is_rerun_and_checked(stanch):
    source = """
        import itertools, pytest
        kept, attempts, runs = [], itertools.count(), itertools.count()
        pytestmark = pytest.mark.flaky(reruns=1)
        @pytest.fixture(scope="module", autouse=True)
        def server():
            yield
            print("<down>")
        def test_flaky():
            assert next(attempts)
        def test_leak():
            kept.append(bytearray(1 << 20))
        def test_passes_only_once():
            kept.append(bytearray(1 << 20))
            assert not next(runs)
    """
    result = stanch.pytest(source, "--stanch", "-s")
    assert (failures(result), "1 failed, 2 passed, 2 rerun" in result.out) == ({"test_leak"}, True), result.out
    assert result.out.count("<down>") == 2


def test_bounded_cache_may_fill(stanch):
    source = """
        import collections, functools, stanch._vetting
        stanch._vetting.MOST_FILLING_SECONDS = 1000
        recent, kept = collections.deque(maxlen=32), []
        def test_deque():
            recent.append(bytearray(1 << 16))
        def test_lru(cached=functools.lru_cache(lambda _: bytearray(1 << 16))):
            cached(object())
        def test_leak_beside_a_cache(recent=collections.deque(maxlen=32)):
            recent.append(bytearray(1 << 20))
            kept.append(bytearray(1 << 12))
    """
    result = stanch.pytest(source, "--stanch")
    assert (failures(result), result.out.count("\nleak[")) == ({"test_leak_beside_a_cache"}, 1), result.out
    assert ".kept" in result.out and "could not judge" not in result.out


FREE_LISTS = """
    import collections, pytest
    runs = collections.Counter()
    kept = []

    @pytest.mark.parametrize("case", range(6))
    def test_fills_free_lists(case):
        runs[case] += 1
        tuples = [tuple([case] * length) for length in range(1, 8) for _ in range(1000)]

    def test_leaks_fewer_objects_than_they_hold():
        tuples = [tuple([0] * length) for length in range(1, 8) for _ in range(1000)]
        kept.append([(number, None, None) for number in range(200)])

    @pytest.mark.no_stanch
    def test_runs():
        assert [runs[case] for case in range(1, 6)] == [1] * 5
"""


def test_pythons_free_lists_cause_no_repeat_and_hide_no_leak(stanch):
    result = stanch.pytest(FREE_LISTS, "--stanch")
    assert failures(result) == {"test_leaks_fewer_objects_than_they_hold"}, result.out


def test_first_run_sees_the_collector_as_the_suite_left_it(stanch):
    source = """
        import gc
        older = []
        def test_nothing_is_hidden():
            assert any(found is older for found in gc.get_objects())
        def test_freezes():
            gc.freeze()
        def test_stays_frozen():
            assert not any(found is older for found in gc.get_objects())
    """
    assert "3 passed" in stanch.pytest(source, "--stanch").out


def test_garbage_of_wider_fixtures_does_not_pile_up(stanch):
    source = """
        import pytest, weakref
        alive = weakref.WeakSet()
        class Ring:
            def __init__(self):
                self.itself, self.payload = self, bytearray(4 << 20)
        @pytest.fixture(scope="class", params=range(40))
        def ring():
            alive.add(made := Ring())
            return made
        class TestRing:
            def test_first(self, ring):
                pass
            def test_second(self, ring):
                assert len(alive) <= 10
    """
    assert "80 passed" in stanch.pytest(source, "--stanch").out


def test_collecting_older_garbage_hides_no_leak(stanch):
    source = """
        import gc, pytest
        kept, rings = [], [[[] for _ in range(5000)]]
        rings[0].append(rings[0])
        def test_makes_garbage():
            rings.clear()
        def test_leaks_and_collects():
            kept.append([(number, None) for number in range(1000, 1300)])
            gc.collect()
    """
    assert failures(stanch.pytest(source, "--stanch")) == {"test_leaks_and_collects"}


def test_mixin_collects_nothing_between_set_up_and_the_test(stanch):
    source = """
        import gc, stanch, weakref
        class Ring:
            pass
        class Test(stanch.LeakCheckMixin):
            def setUp(self):
                gc.disable()
                ring = Ring()
                ring.itself, self.ring = ring, weakref.ref(ring)
            def test_it(self):
                self.assertIsNotNone(self.ring())
    """
    result = stanch.execute(stanch.python, "-m", "unittest", stanch.write("test_it.py", source).stem)
    assert (result.status, "Ran 1 test" in result.err) == (0, True), result.err


def test_repeat_does_not_swallow_an_unraisable_exception(stanch):
    source = """
        kept = {}
        def test_leaves_a_file_open():
            kept.setdefault("cache", bytearray(100_000))
            ring = [open(__file__)]
            ring.append(ring)
        def test_later():
            pass
    """
    result = stanch.pytest(source, "--stanch", "-W", "error")
    assert (result.status, "unclosed file" in result.out, "could not judge" in result.out) == (1, True, False), (
        result.out
    )


@pytest.mark.parametrize(
    "prelude",
    [
        "import numpy; numpy.random.set_bit_generator(numpy.random.PCG64(0))",
        "import sys, types; sys.modules['torch'] = types.ModuleType('torch')",
    ],
    ids=["another kind", "a stub"],
)
def test_odd_generator_hides_no_leak(stanch, prelude):
    source = f"{prelude}\nkept = []\ndef test_leak():\n    kept.append(bytearray(1 << 20))"
    assert "leak[growth]" in stanch.pytest(source, "--stanch", "-W", "error").out


def test_repeats_leave_later_tests_their_random_numbers(stanch):
    source = """
        import numpy, random, torch
        random.seed(0), numpy.random.seed(0), torch.manual_seed(0)
        kept = {}
        drawn = []
        def draw():
            numbers = random.random(), numpy.random.rand(), torch.rand(1, dtype=torch.float64).item()
            assert not set(numbers) & set(drawn)
            drawn.extend(numbers)
            return numbers
        def test_is_repeated():
            kept.setdefault("cache", torch.zeros(999))
            draw()
        def test_later():
            print("drew", draw())
    """
    bare, checked = (re.search("drew .*", stanch.pytest(source, "-s", *flags).out)[0] for flags in ([], ["--stanch"]))
    assert checked == bare


GATED = """
    import pytest
    kept, other = [], []
    @pytest.mark.parametrize("case", range(2))
    def test_leak(case):
        kept.append(bytearray(1 << 20))
    def test_healthy():
        pass
    def test_skipped():
        pytest.skip()
"""
NEW_LEAK = "    def test_new():\n        other.append(bytearray(1 << 20))\n"


@pytest.mark.parametrize("workers", [[], slow(["-n2"])], ids=["plain", "xdist"])
def test_summary_and_files(stanch, workers):
    result = stanch.pytest(GATED, "--stanch", "--stanch-json=found.json", "--junitxml=junit.xml", *workers)
    assert re.search(r"stanch: 3 tests checked, [23] repeated, 0 not judged, 2 failed for 1 cause\n", result.out)
    shown = result.out.partition("short test summary")[0]
    assert (shown.count("  held by"), shown.count("\n  for the same cause as test_it.py::")) == (1, 1)
    (finding,) = json.loads((stanch.folder / "found.json").read_text())["findings"]
    assert sorted(finding["tests"]) == ["test_it.py::test_leak[0]", "test_it.py::test_leak[1]"]
    cases = ElementTree.parse(stanch.folder / "junit.xml").findall(".//testcase[failure]")
    assert [".kept" in case.find("failure").text for case in cases] == [True, True]
    fingerprints = [json.loads(case.find(".//property").get("value"))["fingerprint"] for case in cases]
    assert fingerprints == [finding["fingerprint"]] * 2


@pytest.mark.slow
def test_hypothesis_lets_a_method_be_repeated_and_a_failed_repeat_says_why(stanch):
    source = """
        import hypothesis, hypothesis.strategies, unittest
        kept, once = [], []
        class Test(unittest.TestCase):
            @hypothesis.settings(max_examples=2, database=None)
            @hypothesis.given(hypothesis.strategies.integers())
            def test_given(self, number):
                kept.append(bytearray(1 << 20))
        def test_once():
            once.append(bytearray(1 << 20))
            assert len(once) == 1, "only once"
    """
    result = stanch.pytest(source, "--stanch")
    assert "1 not judged, 1 failed" in result.out
    assert "test_once: it left memory behind, and failed when it was repeated: AssertionError: only once" in result.out
    assert "it takes --stanch" not in stanch.pytest(source, "--stanch", "-k", "nothing").out


CYCLES = """
    import pytest, torch
    kept = []
    def watch(closes):
        output = torch.ones(1 << 16, requires_grad=True) * 2
        seen = [output] if closes else []
        output.grad_fn.register_hook(lambda *_: seen.clear())
        return output
    @pytest.mark.parametrize("case", range(2))
    def test_cycle(case):
        watch(True)
    def test_other_leak():
        watch(False)
        kept.append(bytearray(1 << 20))
"""


HOOKS_THAT_ARE_REMOVED = """
    import torch
    recent, kept = [], []
    def watch():
        output = torch.ones(1 << 16, requires_grad=True) * 2
        seen = [output]
        return output, output.grad_fn.register_hook(lambda *_: seen.clear())
    def test_cycle():
        watch()
    def test_ring():
        recent.append(watch())
        if len(recent) > 4:
            recent.pop(0)[1].remove()
    def test_growth():
        kept.append(watch())
"""


def test_a_known_cycle_is_not_taken_for_what_a_list_holds(stanch):
    result = stanch.pytest(HOOKS_THAT_ARE_REMOVED, "--stanch", "--junitxml=junit.xml")
    cases = ElementTree.parse(stanch.folder / "junit.xml").findall(".//testcase[failure]")
    kinds = {case.get("name"): json.loads(case.find(".//property").get("value"))["kind"] for case in cases}
    assert kinds == {"test_cycle": "unbreakable-cycle", "test_growth": "growth"}, result.out


def test_a_known_cycle_takes_one_repeat_and_is_not_taken_for_a_graph_that_is_replaced(stanch):
    source = """
        import collections, pytest, torch
        runs, latest = collections.Counter(), torch.ones(1)
        def watch(closes):
            output = torch.ones(1 << 16, requires_grad=True) * 2
            seen = [output if closes else output.detach()]
            output.grad_fn.register_hook(lambda *_: seen.clear())
            return output
        @pytest.mark.parametrize("case", range(2))
        def test_cycle(case):
            runs[case] += 1
            watch(True)
        def test_keeps_the_latest():
            global latest
            latest = watch(False).sum()
        def test_runs():
            assert runs[1] == 2
    """
    assert failures(stanch.pytest(source, "--stanch")) == {"test_cycle[0]", "test_cycle[1]"}


def test_a_test_that_runs_a_check_is_not_passed_as_judged(stanch):
    source = """
        import stanch
        kept = []
        def test_checks():
            kept.append(bytearray(1 << 20))
            stanch.assert_no_leak(list)
        def test_asks():
            assert stanch.why(kept).holders
    """
    result = stanch.pytest(source, "--stanch")
    assert (result.status, "1 not judged" in result.out) == (0, True), result.out
    assert "test_checks: it or one of its fixtures calls Stanch itself" in result.out


def test_a_known_cycle_is_not_diagnosed_again(stanch):
    stanch.environment["TMPDIR"] = str(stanch.write("temporary/empty", "").parent)
    result = stanch.pytest(CYCLES, "--stanch", "--junitxml=junit.xml")
    assert "3 failed for 2 causes" in result.out
    cases = ElementTree.parse(stanch.folder / "junit.xml").findall(".//testcase[failure]")
    findings = [json.loads(case.find(".//property").get("value")) for case in cases]
    assert [(finding["kind"], finding.get("diagnosed_in")) for finding in findings] == [
        ("unbreakable-cycle", None),
        ("unbreakable-cycle", "test_it.py::test_cycle[0]"),
        ("growth", None),
    ]
    assert "closes the cycle" in cases[1].find("failure").text
    assert not list((stanch.folder / "temporary").glob("stanch-*"))


@pytest.mark.slow
def test_a_cycle_in_the_baseline_hides_no_other_leak(stanch):
    options = ["--stanch", "--stanch-baseline=leaks.json"]
    assert stanch.pytest(CYCLES, *options, "--stanch-update-baseline", "-k", "test_cycle and 0").status == 0
    assert failures(stanch.pytest(CYCLES.replace("watch(False)", "watch(True)"), *options)) == {"test_other_leak"}


def test_baseline_fails_only_new_leaks(stanch):
    options = ["--stanch", "--stanch-baseline=leaks.json"]
    baseline = stanch.folder / "leaks.json"
    assert stanch.pytest(GATED, *options, "--stanch-update-baseline").status == 0
    baseline.write_text(baseline.read_text(), encoding="utf-8-sig")
    result = stanch.pytest(GATED + NEW_LEAK, *options)
    assert (failures(result), "1 failed for 1 cause, 2 with leaks in the baseline" in result.out) == (
        {"test_new"},
        True,
    )

    fixed = GATED.replace("kept.append", "len") + NEW_LEAK
    assert "1 leak of the baseline did not show" in stanch.pytest(fixed, *options, "-k", "test_leak").out
    stanch.pytest(fixed, *options, "--stanch-update-baseline", "-k", "0 or new")
    tests = sorted(leak["tests"] for leak in json.loads(baseline.read_text())["leaks"])
    assert tests == [["test_it.py::test_leak[1]"], ["test_it.py::test_new"]]


def test_baseline_tells_holders_of_one_name_apart(stanch):
    options = ["--stanch", "--stanch-baseline=leaks.json"]
    source = """
        import pytest, {name}
        @pytest.fixture(scope="module")
        def {name}_rows():
            return []
        def test_{name}_module():
            {name}.cache.append(bytearray(1 << 20))
        def test_{name}_fixture({name}_rows):
            {name}_rows.append(bytearray(1 << 20))
    """
    for name in ("old", "new"):
        stanch.write(f"{name}.py", "cache = []")
    stanch.pytest(source.format(name="old"), *options, "--stanch-update-baseline")
    result = stanch.pytest(source.format(name="old") + source.format(name="new"), *options)
    assert failures(result) == {"test_new_module", "test_new_fixture"}


def test_to_set_a_seed_causes_no_repeat(stanch):
    source = """
        import pytest, torch
        torch.manual_seed(0)
        @pytest.mark.parametrize("case", range(9))
        def test_seeds(case):
            torch.manual_seed(case)
    """
    assert re.search("9 tests checked, [01] repeated", stanch.pytest(source, "--stanch").out)


def test_a_seed_in_the_last_test_of_a_class_causes_no_repeat(stanch):
    source = """
        import torch, unittest
        class Seeds:
            def test_seeds(self):
                torch.manual_seed(1)
        for number in range(9):
            globals()[f"Test{number}"] = type(f"Test{number}", (Seeds, unittest.TestCase), {})
    """
    assert re.search("9 tests checked, [01] repeated", stanch.pytest(source, "--stanch").out)


def test_descriptor_that_no_object_stands_for(stanch):
    result = stanch.pytest("import os\ndef test_opens():\n    os.open(os.devnull, os.O_RDONLY)", "--stanch")
    assert (failures(result), "descriptor" in result.out) == ({"test_opens"}, True), result.out


def test_suppressions(stanch):
    stanch.write("known", "growth: > kept >")
    result = stanch.pytest(GATED + NEW_LEAK, "--stanch", "-o", "stanch_suppressions=known")
    assert (failures(result), "2 with suppressed findings" in result.out) == ({"test_new"}, True)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--stanch-suppressions=test_it.py"], "cannot use the suppressions in"),
        (["--stanch-baseline=test_it.py", "--stanch-update-baseline"], "cannot use the baseline"),
        (["--stanch-baseline=missing"], "--stanch-update-baseline makes it"),
        (["--stanch-update-baseline"], "needs --stanch-baseline FILE"),
        (["--stanch-json=both", "--junitxml=both"], "would overwrite"),
        (["--stanch-json=missing/found.json"], "cannot write"),
    ],
)
def test_bad_option_stops_the_session_before_it_starts(stanch, options, words):
    result = stanch.pytest(GATED, "--stanch", *options)
    assert (result.status, words in result.err, result.out) == (4, True, ""), result.err


@pytest.mark.parametrize("last", [False, True], ids=["in the middle", "at the end"])
def test_verdict_does_not_depend_on_the_tests_before(stanch, last):
    source = """
        import pytest
        older = [[str(number)] for number in range(90_000)]
        @pytest.fixture(scope="module")
        def hooks():
            return []
        def test_first(hooks):
            pass
        def test_adds_a_hook(hooks):
            del older[-1000:]
            hooks.append([str(number) for number in range(1000, 1300)])
    """
    source += "    def test_last(hooks):\n            pass" * (not last)
    assert failures(stanch.pytest(source, "--stanch")) == {"test_adds_a_hook"}


HOOKS_ON_A_SHARED_MODEL = """
    import functools, pytest, torch

    @pytest.fixture(scope="module")
    def model():
        return torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Linear(8, 8))

    @pytest.fixture
    def batch(model):
        return torch.ones(4, model[0].in_features)

    class Extractor:
        def __init__(self, model):
            self.features = {}
            self.handles = [layer.register_forward_hook(functools.partial(self.save, id(layer))) for layer in model]

        def save(self, name, layer, inputs, output):
            self.features[name] = output

    def test_trains(model, batch):
        model.zero_grad()
        model(batch).sum().backward()
"""


@pytest.mark.parametrize(
    "last", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["in the middle", "at the end"]
)
def test_hook_that_only_replaces_what_it_saved(stanch, last):
    source = """
    def test_removes_its_hooks(model, batch):
        extractor = Extractor(model)
        model.last = model(batch)
        for handle in extractor.handles:
            handle.remove()

    def test_leaves_its_hooks(model, batch):
        Extractor(model)
        model(batch)
    """
    source += "\n    def test_evaluates(model, batch): model(batch)" * (not last)
    result = stanch.pytest(HOOKS_ON_A_SHARED_MODEL + source, "--stanch")
    assert failures(result) == {"test_leaves_its_hooks"}, result.out
    assert ("_forward_hooks" in result.out, "0 not judged" in result.out) == (True, True)


@pytest.mark.slow
@pytest.mark.parametrize(("saved", "rows"), [("output", 1000), ("output.detach().clone()", 4)])
def test_a_test_is_not_blamed_for_feeding_an_earlier_tests_leak(stanch, saved, rows):
    source = f"""
    kept = []

    @pytest.fixture
    def batch():
        return torch.ones({rows}, 8)

    @pytest.mark.parametrize("case", range(2))
    def test_leaves_a_hook(model, batch, case):
        seen = []
        model[0].register_forward_hook(lambda layer, inputs, output: seen.append({saved}))
        model(batch)

    def test_evaluates(model, batch):
        model(batch)

    def test_has_its_own_leak(model, batch):
        kept.append(model(batch)[:4].detach().repeat(99, 9))

    def test_last(model):
        pass
    """
    result = stanch.pytest(HOOKS_ON_A_SHARED_MODEL + source, "--stanch")
    assert failures(result) == {"test_leaves_a_hook[0]", "test_leaves_a_hook[1]", "test_has_its_own_leak"}, result.out
    assert "test_evaluates: it adds to what test_it.py::test_leaves_a_hook[0] has leaked" in result.out
    assert "1 not judged" in result.out


@pytest.mark.slow
def test_a_leak_in_the_baseline_excuses_no_later_test(stanch):
    source = """
    def test_leaves_a_hook(model, batch):
        seen = []
        model[0].register_forward_hook(lambda layer, inputs, output: seen.append(output.detach().clone()))
        model(batch)

    def test_evaluates(model, batch):
        model(batch)

    def test_last(model):
        pass
    """
    arguments = [HOOKS_ON_A_SHARED_MODEL + source, "--stanch", "--stanch-baseline=leaks.json"]
    assert "0 not judged" in stanch.pytest(*arguments, "--stanch-update-baseline").out
    assert "0 not judged, 0 failed, 2 with leaks in the baseline" in stanch.pytest(*arguments).out


@pytest.mark.slow
def test_an_earlier_leak_of_the_same_shape_excuses_no_other(stanch):
    source = """
    def record(seen, layer, inputs, output):
        seen.append(output.detach().repeat(99, 9))

    @pytest.fixture(scope="module")
    def served():
        layer = torch.nn.Linear(8, 8)
        layer.register_forward_hook(functools.partial(record, []))
        return layer

    def test_leaves_a_hook(model, batch):
        model[0].register_forward_hook(functools.partial(record, []))
        model(batch)

    def test_serves(served, batch):
        served(batch)
    """
    result = stanch.pytest(HOOKS_ON_A_SHARED_MODEL + source, "--stanch")
    assert failures(result) == {"test_leaves_a_hook", "test_serves"}, result.out


@pytest.mark.slow
def test_what_hypothesis_keeps_is_not_the_tests_but_what_it_draws_may_be(stanch):
    source = """
    from hypothesis import given, settings, strategies
    kept = []

    @settings(max_examples=3, database=None)
    @given(rows=strategies.integers(1, 5))
    def test_backward(model, rows):
        model.zero_grad()
        model(torch.ones(rows, 8)).sum().backward()

    @settings(max_examples=3, database=None)
    @given(text=strategies.binary(min_size=3000))
    def test_keeps_examples(text):
        kept.append(text + b".")
    """
    result = stanch.pytest(HOOKS_ON_A_SHARED_MODEL + source, "--stanch")
    assert failures(result) == {"test_keeps_examples"}, result.out


@pytest.mark.slow
def test_device_generic_suite_of_pytorchs_own(stanch):
    source = """
        import torch
        from torch.testing._internal.common_device_type import dtypes, instantiate_device_type_tests
        from torch.testing._internal.common_utils import TestCase, parametrize
        class TestGradient(TestCase):
            @dtypes(torch.float32, torch.float64)
            @parametrize("keeps_graph", [False, True])
            def test_square(self, device, dtype, keeps_graph):
                weight = torch.ones(64, 64, device=device, dtype=dtype, requires_grad=True)
                (weight * weight).sum().backward(create_graph=keeps_graph)
                self.assertEqual(weight.grad, 2 * weight)
        instantiate_device_type_tests(TestGradient, globals())
    """
    result = stanch.pytest(source, "--stanch")
    assert failures(result) == {f"TestGradientCPU::test_square_keeps_graph_True_cpu_float{bits}" for bits in (32, 64)}
    assert re.search(r"4 tests checked, . repeated, 0 not judged, 2 failed for 1 cause", result.out), result.out
