"""aarch64 under QEMU's user mode, which has this machine's stronger ordering of memory, and its page size."""

import os
import subprocess
import sys
import sysconfig

import pytest

from environments import conda_create, dist
from harness import PROJECT, TESTS, Stanch
from structures import check_each_kind

pytestmark = [pytest.mark.exhaustive, pytest.mark.xdist_group("aarch64")]

# The first release with mimalloc, and the last whose build for aarch64 is small, with no CUDA.
TORCH = ["torch==2.10.0", "typing_extensions", "sympy", "mpmath", "networkx", "filelock", "fsspec"]


@pytest.fixture(scope="module")
def qemu(tmp_path_factory):
    """This build follows a program into those that it starts, with no change to the machine's binfmt_misc."""
    return conda_create(tmp_path_factory.mktemp("qemu") / "env", "qemu-execve-aarch64") / "bin/qemu-execve-aarch64"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("aarch64")
    wheel = dist("aarch64", folder, "--pythons", "3.11")
    prefix = conda_create(folder / "env", "--platform=linux-aarch64", "python=3.11", "libstdcxx")
    wanted = ["--platform=manylinux_2_28_aarch64", "--python-version=3.11", "--only-binary=:all:", "--no-deps"]
    target = prefix / "lib/python3.11/site-packages"
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", *wanted, "--target", target, wheel, *TORCH], check=True
    )
    return prefix


@pytest.fixture
def stanch(tmp_path, qemu, prefix):
    stanch = Stanch(tmp_path, prefix / "bin/python3.11")
    launcher = f'#!/bin/sh\nexec "{qemu}" "{prefix}/lib/python3.11/site-packages/stanch/_stanch" "$@"\n'
    stanch.executable = stanch.write("stanch", launcher)
    stanch.executable.chmod(0o755)
    stanch.environment.update(
        QEMU_EXECVE=str(qemu),
        QEMU_LD_PREFIX=str(PROJECT / "build/tools/gcc-aarch64/aarch64-conda-linux-gnu/sysroot"),
        QEMU_SET_ENV=f"LD_LIBRARY_PATH={prefix}/lib",
    )
    return stanch


def unpack_cmocka(folder):
    """Debian's, fetched with lists of its own, so that the machine gains no second architecture."""
    (folder / "partial").mkdir(parents=True)
    settings = ["APT::Architecture=arm64", "APT::Architectures=arm64", "Dir::State::status=/dev/null"]
    settings += [f"Dir::State::Lists={folder}", f"Dir::Cache={folder}"]
    for action in (["update"], ["download", "libcmocka0", "libcmocka-dev"]):
        subprocess.run(["apt-get", "-qq", *(f"-o{each}" for each in settings), *action], cwd=folder, check=True)
    for package in folder.glob("*.deb"):
        subprocess.run(["dpkg", "--extract", package, folder], check=True)
    return folder / "usr"


def test_unit_tests(tmp_path, qemu):
    cmocka = unpack_cmocka(tmp_path / "cmocka")
    libraries = cmocka / "lib/aarch64-linux-gnu"
    (tmp_path / "cross.ini").write_text(f"""
[binaries]
c = 'aarch64-linux-gnu-gcc'
cpp = 'aarch64-linux-gnu-g++'
ar = 'aarch64-linux-gnu-gcc-ar'
exe_wrapper = ['{qemu}', '-L', '/usr/aarch64-linux-gnu', '-E', 'LD_LIBRARY_PATH={libraries}']
[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
[built-in options]
c_args = ['-I{cmocka}/include']
c_link_args = ['-L{libraries}']
""")
    meson = [sys.executable, "-m", "mesonbuild.mesonmain"]
    options = ["-Dunit_tests=true", "-Dwerror=true", f"-Dpython_headers={sysconfig.get_path('include')}"]
    environment = {**os.environ, "PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}
    setup = ["setup", "--cross-file", tmp_path / "cross.ini", *options, tmp_path / "build", PROJECT]
    subprocess.run([*meson, *setup], env=environment, check=True)
    test = ["test", "-C", tmp_path / "build", "--print-errorlogs", "--timeout-multiplier=20"]
    assert subprocess.run([*meson, *test], env=environment).returncode == 0


def test_each_kind(stanch):
    check_each_kind(stanch)


def test_saving_at_the_peak_of_a_healthy_job(stanch):
    result = stanch.run(TESTS / "cases" / "peak_resumed_training.py", "--steps=12", options=["--peak"])
    assert result.verdict == "clean"
    assert "`del checkpoint` after line 25" in result.report["peaks"][0]["savings"][0]["advice"]
