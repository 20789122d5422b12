"""One source tree against old and new releases. Each environment is made once, from conda-forge, under build/."""

import shutil
import subprocess
from functools import cache

import pytest

from harness import LEAK, PROJECT, Stanch
from structures import check_each_kind, check_random_structures
from truths import CASES, check_healthy, check_leak

pytestmark = pytest.mark.releases

RELEASES = {
    "1.7.1": ["python=3.9", "pytorch=1.7.1=cpu*", "numpy"],
    "2.1.2": ["python=3.10", "pytorch=2.1.2=cpu_generic*", "numpy"],
    "2.4.1": ["python=3.11", "pytorch=2.4.1=cpu_generic*", "numpy"],
    "2.8.0": ["python=3.12", "pytorch=2.8.0=cpu_generic*", "numpy"],
    "2.14.1": ["python=3.13", "pytorch=2.14.1", "numpy"],
    "2.10.0": ["python=3.14", "pytorch=2.10.0=cpu_generic*", "numpy"],
}
# For each case in the table of known leaks, the release that the report says is free of it.
FREE_RELEASES = {
    "anomaly_mode_parent": "2.1.2",
    "from_numpy_rejected_dtype": "2.4.1",
    "masked_tensor_backward": "2.8.0",
    "inplace_function_on_view": "2.13.0",
    "save_keeps_storages": "2.13.0",
}


def create(name, packages):
    prefix = PROJECT / "build" / "releases" / name
    if not (prefix / "complete").exists():
        assert shutil.which("micromamba"), "these tests need micromamba"
        shutil.rmtree(prefix, ignore_errors=True)
        command = ["micromamba", "create", "-q", "-y", "-p", prefix, "-c", "conda-forge", "pip", *packages]
        subprocess.run(command, check=True)
        (prefix / "complete").touch()
    return prefix / "bin" / "python"


def install(python):
    command = [python, "-m", "pip", "install", "--force-reinstall", "-Csetup-args=-Dwerror=true", PROJECT]
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


@cache
def python_with(release):
    python = create(release, RELEASES[release])
    installation = install(python)
    assert installation.returncode == 0, installation.stdout
    return python


def on(release, *values):
    """The tests of one release go to one worker, which makes its environment."""
    return pytest.param(release, *values, marks=pytest.mark.xdist_group(release))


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
