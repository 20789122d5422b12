"""The one wheel of `make dist`, installed once, on jobs in other environments."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from attaching import ask, attach
from environments import conda_create, dist
from harness import HEALTHY, LEAK, PROGRAMS, PROJECT, Stanch, path_of
from structures import check_each_plain_kind

pytestmark = [pytest.mark.exhaustive, pytest.mark.xdist_group("wheel")]

PYTHONS = ["3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.15"]
# Their interpreters' states differ from those of the newest patch releases, which the wheel is built with.
EARLY_PATCHES = ["3.12.0", "3.13.1", "3.14.0", "3.14.4"]
TOOLS = Path(sys.executable).parent
OLDER_BLOCKS = "216 False\n"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return dist("x86_64", tmp_path_factory.mktemp("dist"))


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    home = tmp_path_factory.mktemp("uv")
    environment = {"PATH": "/nonexistent", "UV_TOOL_DIR": home, "UV_TOOL_BIN_DIR": home / "bin", "UV_NO_CACHE": "1"}
    subprocess.run(
        [TOOLS / "uv", "tool", "install", "--offline", "-p", sys.executable, wheel], env=environment, check=True
    )
    return home / "bin" / "stanch"


@pytest.fixture
def stanch(tmp_path, installed):
    stanch = Stanch(tmp_path)
    stanch.executable = str(installed)
    return stanch


def python_of(version, folder):
    if version == "system":
        return "/usr/bin/python3"
    if version in PYTHONS:
        return PROJECT / f"build/tools/python-{version}/bin/python"
    return (
        conda_create(folder / "python", f"python={version}", f"python_abi=*=*_cp3{version.split('.')[1]}")
        / "bin/python"
    )


def test_wheel_fits_any_python_and_names_no_folder_of_its_builder(wheel, tmp_path):
    assert wheel.name.endswith("-py3-none-manylinux_2_28_x86_64.whl")
    zipfile.ZipFile(wheel).extractall(tmp_path)
    sections = subprocess.check_output(["readelf", "-d", tmp_path / "stanch/_stanch", *tmp_path.glob("stanch/*.so")])
    assert b"PATH" not in sections


@pytest.mark.parametrize("version", [*PYTHONS, *EARLY_PATCHES, "system"])
def test_job_with_nothing_installed(stanch, version):
    stanch.python = python_of(version, stanch.folder)
    stanch.environment["PATH"] = "/nonexistent"
    check_each_plain_kind(stanch.run(PROGRAMS / "each_plain_kind.py"))
    assert stanch.run_source(HEALTHY).verdict == "clean"
    handlers = "import atexit\nfor step in range(30):\n    atexit.register(len, bytearray(1 << 20))\n"
    assert "atexit" in path_of(stanch.run_source(handlers).only("growth"))
    assert stanch("doctor", stanch.python).status == 0


@pytest.mark.parametrize("version", ["3.9", "system", "3.15"])
def test_attach_with_nothing_installed(stanch, version):
    source = """
        import select, sys
        kept = []
        while True:
            kept.append(bytearray(1 << 16))
            if select.select([sys.stdin], [], [], 0.002)[0] and sys.stdin.readline():
                print(len(kept), flush=True)
    """
    command = python_of(version, stanch.folder), stanch.write("job.py", source)
    with stanch.spawn(*command, stdin=subprocess.PIPE) as job:
        ask(job)
        assert "kept" in path_of(attach(stanch, job).only("growth"))


@pytest.mark.parametrize("runner", [["uvx", "--offline", "--no-cache", "--from"], ["pipx", "run", "--spec"]])
def test_tool_runners(stanch, wheel, runner):
    stanch.environment.update(PIPX_HOME=str(stanch.folder / "pipx"), UV_PYTHON=sys.executable)
    job = python_of("3.13", stanch.folder), stanch.write("job.py", LEAK)
    result = stanch.execute(TOOLS / runner[0], *runner[1:], wheel, "stanch", "run", "--fail-on-leak", *job)
    assert result.status == 23, result.err


def test_job_that_has_its_own_stanch_shares_the_agent(stanch):
    source = """
        import stanch
        kept = []
        print(stanch.check(lambda: kept.append(bytearray(1 << 20))).verdict)
        print(len({line.split()[-1] for line in open("/proc/self/maps") if "libstanch_agent" in line}))
    """
    assert stanch.run_source(source).out == "leak\n1\n"


def test_oldest_glibc(stanch, installed):
    """The job runs on the libraries that the wheel is linked against."""
    libraries = PROJECT / "build/tools/gcc-x86_64/x86_64-conda-linux-gnu/sysroot/lib64"
    python = python_of("3.12", stanch.folder).resolve()
    loader = [libraries / "ld-linux-x86-64.so.2", "--library-path", f"{libraries}:{python.parents[1]}/lib", python]
    assert stanch.execute(*loader, "-c", "import os; print(os.confstr('CS_GNU_LIBC_VERSION'))").out == "glibc 2.28\n"
    check_each_plain_kind(stanch.run_command(*loader, PROGRAMS / "each_plain_kind.py"))


@pytest.mark.skipif(os.geteuid() != 0 or not shutil.which("debootstrap"), reason="it takes root and debootstrap")
@pytest.mark.parametrize("suite", ["bullseye", "sid"])
def test_oldest_and_newest_debian(stanch, wheel, suite):
    """The first has glibc 2.31. The second has 2.43 or later, whose arenas and mapped chunks have changed."""
    root = stanch.folder / "root"
    subprocess.run(["debootstrap", "--variant=minbase", "--include=python3", suite, root], check=True)
    subprocess.run([sys.executable, "-m", "pip", "install", "--target", root / "opt", wheel], check=True)
    for program in ("each_plain_kind.py", "older_blocks.py"):
        shutil.copy(PROGRAMS / program, root)
    enter = 'mount -t proc proc "$0/proc" && exec chroot "$0" "$@"'
    inside = ["unshare", "--mount", "sh", "-c", enter, root, "env", "PYTHONPATH=/opt", "/usr/bin/python3"]
    run = stanch.execute(*inside, "-m", "stanch", "run", "/usr/bin/python3", "each_plain_kind.py")
    assert run.status == 0, run.err
    check_each_plain_kind(stanch.report(root / "stanch-out"))
    assert stanch.execute(*inside, "older_blocks.py").out == OLDER_BLOCKS
