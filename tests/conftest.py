import os
import signal
from pathlib import Path

import pytest

pytest.register_assert_rewrite("attaching", "harness", "truths", "structures")

import cuda_double  # noqa: E402
from environments import python_with  # noqa: E402
from harness import Stanch  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="run the CUDA tests on a GPU, with no double")


def pytest_configure():
    """A shell's background jobs ignore these, and would pass that on to the jobs that the tests signal."""
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGQUIT, signal.SIG_DFL)


@pytest.fixture
def stanch(tmp_path):
    return Stanch(tmp_path)


@pytest.fixture(scope="session")
def double(request, tmp_path_factory):
    """The double's library, or None on a GPU."""
    if not request.config.getoption("--gpu"):
        return cuda_double.build(tmp_path_factory.mktemp("double"))
    if not any(Path(device).exists() for device in ("/dev/nvidiactl", "/dev/dxg")):
        pytest.skip("this machine has no NVIDIA GPU: /dev/nvidiactl is missing")
    return None


@pytest.fixture
def cuda(tmp_path, double, build):
    """Stanch for a CUDA build of PyTorch."""
    stanch = Stanch(tmp_path, python_with(build))
    if double:
        stanch.environment["LD_PRELOAD"] = os.fspath(double)
    return stanch
