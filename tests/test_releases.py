"""One source tree against old and new releases."""

import pytest

from environments import RELEASES, create, install, on, python_with
from harness import LEAK, Stanch
from structures import check_each_kind, check_random_structures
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


def old_cases(field):
    return [on(truth[field][len("torch-") :], name) for name, truth in CASES.items() if truth[field] != "current"]


@pytest.fixture
def stanch(tmp_path, release):
    return Stanch(tmp_path, python_with(release))


@pytest.mark.parametrize("release", [on(release) for release in RELEASES])
def test_calibration(stanch, release):
    result = stanch("doctor")
    assert result.status == 0, result.out
    assert release in result.out
    assert "its layout was measured" in result.out


@pytest.mark.parametrize("release", [on(release) for release in RELEASES])
def test_each_kind(stanch, release):
    check_each_kind(stanch)


@pytest.mark.parametrize("release", [on(release) for release in RELEASES])
def test_random_structures(stanch, release):
    check_random_structures(stanch, 1)


@pytest.mark.parametrize(("release", "name"), old_cases("env"))
def test_leak_in_an_old_release(stanch, release, name):
    finding = check_leak(stanch, name)
    assert finding.get("known_leak", {}).get("free_release") == FREE_RELEASES.get(name)
    if name == "masked_tensor_backward":
        assert finding["cycle"]["closed_in"] == "library"
        assert "Return an alias" in finding["advice"]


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


def test_free_threaded_python_is_refused_by_name(tmp_path):
    python = create("free-threaded", ["python-freethreading=3.13"])
    installation = install(python)
    assert installation.returncode != 0
    assert "does not support free-threaded Python" in installation.stdout
    result = Stanch(tmp_path).run_command(python, "-c", LEAK)
    assert (result.status, result.verdict) == (0, "inconclusive")
    assert "does not support free-threaded Python" in result.err
