"""One source tree against old and new releases."""

import pytest

from attaching import attach, running_job
from environments import RELEASES, create, install, on, on_each, python_with
from harness import LEAK, TESTS, Stanch, path_of
from structures import (
    check_cached_names,
    check_contained_structures,
    check_containment,
    check_each_kind,
    check_freed_tables,
    check_loops_after_a_jump_back,
    check_random_structures,
    check_shared_hook,
)
from truths import CASES, check_healthy, check_leak

pytestmark = pytest.mark.releases

# For each case in the table of known leaks, the release that the report says is free of it.
FREE_RELEASES = {
    "anomaly_mode_parent": "2.1.2",
    "from_numpy_rejected_dtype": "2.4.1",
    "masked_tensor_backward": "2.8.0",
    "inplace_function_on_view": "2.13.0",
    "save_keeps_storages": "2.13.0",
}
OLD_ADVICE = {
    "anomaly_mode_parent": "missing Py_DECREF",
    "from_numpy_rejected_dtype": "missing Py_DECREF",
    "masked_tensor_backward": "Return an alias",
    "inplace_function_on_view": "Save a clone",
    "save_keeps_storages": "is defined anew on each call",
}


def old_cases(field):
    return [on(truth[field][len("torch-") :], name) for name, truth in CASES.items() if truth[field] != "current"]


@pytest.fixture
def stanch(tmp_path, release):
    return Stanch(tmp_path, python_with(release))


@on_each("release", RELEASES)
def test_calibration(stanch, release):
    result = stanch("doctor")
    assert result.status == 0, result.out
    assert release in result.out
    assert "its layout was measured" in result.out


@on_each("release", RELEASES)
def test_each_kind(stanch, release):
    check_each_kind(stanch)


@pytest.mark.parametrize("release", [on("2.14.1"), on("2.16.0")])
def test_specialised_constructor_has_no_frame_of_its_own(stanch, release):
    source = """
        class Page:
            def __init__(self):
                self.pixels = bytearray(1 << 20)
        kept = []
        for step in range(30):
            kept.append(Page())
    """
    finding = stanch.run_source(source).only("growth")
    assert ([place["line"] for place in finding["allocated_at"]], finding["step"]["count"]) == ([4, 7], 30)


@on_each("release", RELEASES)
def test_check_leaves_the_bytecodes_caches_right(stanch, release):
    stanch.python_source("""
        import itertools, stanch
        layouts = itertools.cycle([("x", "y"), ("a", "x")])
        def get(point):
            return point.x
        def step():
            point = type("Point", (), {"__slots__": next(layouts)})()
            for name in point.__slots__:
                setattr(point, name, name)
            assert all(get(point) == "x" for _ in range(1500))
        stanch.check(step)
    """)


@on_each("release", RELEASES, first="2.14.1")
def test_loops_nest_rightly_after_a_jump_back(stanch, release):
    check_loops_after_a_jump_back(stanch)


@on_each("release", RELEASES)
def test_table_of_a_freed_dictionary_is_no_holder(stanch, release):
    check_freed_tables(stanch)


@on_each("release", [release for release in RELEASES if release != "1.7.1"])
def test_cache_of_attribute_names_is_no_leak(stanch, release):
    check_cached_names(stanch)


@on_each("release", RELEASES, first="2.10.0")
def test_random_structures(stanch, release):
    check_random_structures(stanch, 1)


@pytest.mark.parametrize(("release", "name"), old_cases("env"))
def test_leak_in_an_old_release(stanch, release, name):
    finding = check_leak(stanch, name)
    assert finding.get("known_leak", {}).get("free_release") == FREE_RELEASES.get(name)
    assert OLD_ADVICE[name] in finding["advice"]
    if name in FREE_RELEASES:
        assert finding["known_leak"]["description"]
    if name == "masked_tensor_backward":
        assert finding["cycle"]["closed_in"] == "library"


@pytest.mark.exhaustive
@pytest.mark.parametrize(("release", "name"), old_cases("env"))
def test_leak_in_an_old_release_after_a_late_start(stanch, release, name):
    check_leak(stanch, name, late=True)


@on_each("release", RELEASES)
def test_why_leaves_out_its_argument(stanch, release):
    source = """
        import stanch, torch
        rows = [torch.ones(999, requires_grad=True)]
        loss = rows[0].sum()
        print([[hop.via for hop in holder.path[:-1]] for holder in stanch.why(rows.pop()).holders])
    """
    assert stanch.python_source(source) == "[['loss', 'grad_fn', 'next_functions', 'variable']]\n"


@pytest.mark.parametrize("release", [on("2.4.1")])
def test_masked_tensor_backward_fails_an_ordinary_test(stanch, release):
    source = """
        import torch
        def test_backward():
            mask = torch.ones(2, 3, dtype=torch.bool)
            values = torch.masked.masked_tensor(torch.ones(2, 3), mask, requires_grad=True)
            values.sum().backward()
    """
    assert stanch.pytest(source).status == 0
    result = stanch.pytest(source, "--stanch")
    assert result.status == 1
    assert all(words in result.out for words in ("leak[unbreakable-cycle]", "┌─▶", "_masked_data", "GetDataBackward"))


@pytest.mark.parametrize("release", [on("2.10.0")])
def test_attach_by_remote_exec_needs_no_gdb(stanch, release):
    with running_job(stanch, leaks=True) as job:
        stanch.environment["PATH"] = "/nonexistent"
        assert "kept" in path_of(attach(stanch, job).only("growth"))


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("release", "name"),
    old_cases("fixed_env") + [on(release, name) for name, release in FREE_RELEASES.items() if release in RELEASES],
)
def test_release_that_is_free_of_the_leak(stanch, release, name):
    check_healthy(stanch, name)


@pytest.mark.parametrize("release", [on("2.1.2")])
def test_child_with_another_python_is_left_alone_and_named(tmp_path, release):
    result = Stanch(tmp_path).run_command(python_with(release), "-c", LEAK + "print('done')")
    assert (result.status, result.out, result.verdict) == (0, "done\n", "inconclusive")
    assert "not watching process" in result.err
    assert "Python 3.10" in result.notes["other-python"]
    assert Stanch(tmp_path)("doctor", python_with(release)).out.startswith("FAIL Python")


def test_free_threaded_python_is_refused_by_name(tmp_path):
    python = create("free-threaded", ["python-freethreading=3.13"])
    installation = install(python)
    assert installation.returncode != 0
    assert "does not support free-threaded Python" in installation.stdout
    result = Stanch(tmp_path).run_command(python, "-c", LEAK)
    assert (result.status, result.verdict) == (0, "inconclusive")
    assert "does not support free-threaded Python" in result.err


@pytest.mark.parametrize(
    ("release", "name"),
    [
        on("2.8.0", "save_keeps_storages", exhaustive=True),
        on("2.4.1", "masked_tensor_backward"),
        on("2.1.2", "pack_hook_keeps_output", exhaustive=True),
        on("2.10.0", "hook_captures_output"),
        on("2.14.1", "create_graph_leaf_grad", exhaustive=True),
    ],
)
def test_containment(stanch, release, name):
    check_containment(stanch, name)


@pytest.mark.exhaustive
@on_each("release", [release for release in RELEASES if release != "1.7.1"])
def test_contained_structures(stanch, release):
    check_contained_structures(stanch, 1)
    check_shared_hook(stanch)


@on_each("release", RELEASES, first="2.1.2")
def test_saving_at_the_peak(stanch, release):
    script = TESTS / "cases" / "peak_resumed_training.py"
    peak = stanch.run(script, "--steps=4", options=["--peak"]).report["peaks"][0]
    if release.startswith("1."):
        assert (peak["savings"], "needs PyTorch 2" in peak["remark"]) == ([], True)
    else:
        assert "`del checkpoint` after line 25" in peak["savings"][0]["advice"]


@pytest.mark.parametrize("release", [on("2.16.0")])
def test_inputs_that_a_compiled_graph_checks_together_are_in_use(stanch, release):
    stanch.environment["TORCHINDUCTOR_CACHE_DIR"] = str(stanch.folder / "compiled")
    source = """
        import torch
        blend = torch.compile(lambda left, right: (left * right).sum())
        def main():
            for step in range(6):
                left, right, idle = (torch.ones(5 << 20) for _ in range(3))
                torch.ones(40 << 20).sum()
                blend(left, right)
                del left, right, idle
        main()
    """
    savings = stanch.run_source(source, options=["--peak"]).report["peaks"][0]["savings"]
    assert [saving["path"][0]["via"] for saving in savings] == ["idle"]
