"""Other releases of PyTorch and Python, each made once under build/, with this tree installed."""

import fcntl
import os
import shutil
import subprocess
import sys
import sysconfig
from functools import cache
from pathlib import Path

import pytest

from harness import PROJECT

RELEASES = {
    "1.7.1": ["python=3.9", "pytorch=1.7.1=cpu*", "numpy"],
    "2.1.2": ["python=3.10", "pytorch=2.1.2=cpu_generic*", "numpy"],
    "2.4.1": ["python=3.11", "pytorch=2.4.1=cpu_generic*", "numpy", "pytest"],
    "2.8.0": ["python=3.12", "pytorch=2.8.0=cpu_generic*", "numpy"],
    "2.14.1": ["python=3.13", "pytorch=2.14.1", "numpy"],
    "2.10.0": ["python=3.14", "pytorch=2.10.0=cpu_generic*", "numpy"],
    "2.16.0": ["python=3.15", *(PROJECT / "requirements/newest.txt").read_text().split()],
}
CONDA_CUDA = "2.10.0-cuda"
PYPI_CUDA = "2.14.1-pypi"
# The allocator up to 2.7 finds the driver's functions in another way.
OLD_CUDA = "2.6.0-pypi"
CUDA_BUILDS = {
    CONDA_CUDA: ["python=3.13", "pytorch=2.10.0=cuda129*", "numpy", "pytest"],
    PYPI_CUDA: ["torch==2.14.1", "numpy", "pytest"],
}
OLD_CUDA_BUILD = {OLD_CUDA: ["torch==2.6.0", "numpy", "pytest"]}
# Each takes minutes to install. The other tests have the Python of the first, and another CUDA build.
EXHAUSTIVE = ("2.4.1", "2.16.0", CONDA_CUDA, OLD_CUDA)


def compile_what_is_used(python):
    """That is a small part of what an installer would compile."""
    source = """
import importlib.util
if importlib.util.find_spec("pytest"):
    import pytest
if importlib.util.find_spec("torch"):
    import torch
    torch.optim.SGD([torch.zeros(1)], lr=1).step()
import pip._internal.commands.install
"""
    subprocess.run([python, "-E", "-c", source], check=True)


def conda_create(prefix, *arguments):
    assert shutil.which("micromamba"), "these tests need micromamba"
    command = ["micromamba", "create", "-q", "-y", "--no-pyc", "-p", prefix, "-c", "conda-forge", *arguments]
    subprocess.run(command, check=True, env={**os.environ, "CONDA_OVERRIDE_CUDA": "12.9"})
    return prefix


def dist(part, folder, *options):
    """One of the files of `make dist`."""
    subprocess.run([sys.executable, PROJECT / "tools/dist.py", "--only", part, "--into", folder, *options], check=True)
    (built,) = folder.glob("stanch-*")
    return built


def create(name, packages):
    prefix = PROJECT / "build" / "releases" / name
    stamp = prefix / "complete"
    if not stamp.exists() or stamp.read_text().split() != packages:
        shutil.rmtree(prefix, ignore_errors=True)
        # Only PyPI calls it torch. Whatever comes before that is from conda-forge.
        first_wheel = next((i for i, package in enumerate(packages) if package.startswith("torch==")), len(packages))
        if first_wheel:
            conda_create(prefix, "pip", *packages[:first_wheel])
        else:
            subprocess.run([sys.executable, "-m", "venv", prefix], check=True)
        if wheels := packages[first_wheel:]:
            subprocess.run([prefix / "bin/python", "-m", "pip", "install", "-q", "--no-compile", *wheels], check=True)
        compile_what_is_used(prefix / "bin" / "python")
        stamp.write_text(" ".join(packages))
    return prefix / "bin" / "python"


def install(python):
    command = [python, "-m", "pip", "install", "--force-reinstall", "-Csetup-args=-Dwerror=true", PROJECT]
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


@cache
def python_with(release):
    python = create(release, {**RELEASES, **CUDA_BUILDS, **OLD_CUDA_BUILD}[release])
    installation = install(python)
    assert installation.returncode == 0, installation.stdout
    return python


def packages_in_front(packages):
    """A folder for PYTHONPATH with these, and with what they need beyond the packages of this Python."""
    prefix = PROJECT / "build" / "packages" / "+".join(packages)
    prefix.mkdir(parents=True, exist_ok=True)
    folder = Path(sysconfig.get_path("purelib", vars={"base": prefix}))
    with (prefix / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "complete").exists():
            subprocess.run([sys.executable, "-m", "venv", "--without-pip", prefix], check=True)
            (folder / "base.pth").write_text(sysconfig.get_path("purelib"))
            subprocess.run(
                [prefix / "bin" / "python", "-m", "pip", "install", "-q", "--no-compile", *packages], check=True
            )
            (prefix / "complete").touch()
    return folder


def on(release, *values, exhaustive=False):
    """The tests of one release go to one worker, which makes its environment."""
    marks = [pytest.mark.xdist_group(release)]
    if exhaustive or release in EXHAUSTIVE:
        marks.append(pytest.mark.exhaustive)
    return pytest.param(release, *values, marks=marks)


def on_each(argument, releases, first=None):
    """Given `first`, the other releases are left to `make test-exhaustive`."""
    return pytest.mark.parametrize(argument, [on(name, exhaustive=first not in (None, name)) for name in releases])


def on_cuda_builds(first=None, old_too=False):
    builds = [on(name, exhaustive=first not in (None, name)) for name in CUDA_BUILDS]
    return pytest.mark.parametrize("build", builds + [on(OLD_CUDA)] * old_too)
