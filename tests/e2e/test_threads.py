"""The agent's own sources under ThreadSanitizer, with no suppressions."""

import subprocess
import sysconfig

import pytest

from harness import PROJECT, TESTS

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("threads")]

THREADS = TESTS / "threads"
SHARED = ["base/*.c", "trend/*.c", "record/*.c", "agent/*.c", "heap/glibc.c", "heap/mappings.c"]
OWN = {
    "python": ["agent/python/*.c", "agent/gpu/*.[cS]", "heap/cpython*.c", "heap/user_code.c"],
    "bare": ["agent/bare/*.c"],
}


def compile_all(folder, sources):
    folder.mkdir()
    headers = [f"-I{path}" for path in (PROJECT / "src", PROJECT / "include", sysconfig.get_path("include"))]
    flags = ["-std=c11", "-D_GNU_SOURCE", "-fPIC", "-fvisibility=hidden", "-g1", "-fsanitize=thread"]
    subprocess.run(["cc", *flags, *headers, "-c", *sources], cwd=folder, check=True)
    return list(folder.iterdir())


def sources_of(patterns):
    return [path for pattern in patterns for path in (PROJECT / "src").glob(pattern) if path.name != "rivals.c"]


@pytest.fixture(scope="module")
def drivers(tmp_path_factory):
    """What only a snapshot's child or PyTorch would call is left unresolved."""
    folder = tmp_path_factory.mktemp("threads")
    shared = compile_all(folder / "shared", [*sources_of(SHARED), *THREADS.glob("*.c")])
    for agent, patterns in OWN.items():
        objects = [*shared, *compile_all(folder / agent, sources_of(patterns))]
        linking = "-Wl,-z,lazy,--wrap=syscall,--wrap=clone,--wrap=cpython_uses_pymalloc"
        subprocess.run(
            ["cc", "-shared", "-fsanitize=thread", linking, *objects, "-o", folder / f"{agent}.so"], check=True
        )
    return folder


def drive(stanch, library, way):
    runtime = stanch.execute("cc", "-print-file-name=libtsan.so").out.strip()
    (stanch.folder / "record").mkdir()
    settings = [f"LD_PRELOAD={runtime} {library}", f"STANCH_AGENT={library}", f"STANCH_RECORD={stanch.folder}/record"]
    # Older releases of the runtime cannot cope with the addresses that newer kernels choose.
    fixed = ["setarch", "-R"] if stanch.execute("setarch", "-R", "true").status == 0 else []
    return stanch.execute(*fixed, "env", *settings, stanch.python, "-S", THREADS / "drive.py", way)


@pytest.mark.parametrize("way", ["loops", "marks"])
@pytest.mark.parametrize("agent", OWN)
def test_no_race(stanch, drivers, agent, way):
    result = drive(stanch, drivers / f"{agent}.so", way)
    assert (result.status, result.err.count("\n")) == (0, 1), result.err
    assert result.err.endswith("the test is over\n")
    # It counted steps, took samples, and came to suspect the leak.
    (timeline,) = stanch.folder.glob("record/*.timeline")
    assert b"the process could not be cloned" in timeline.read_bytes()


def test_race_would_be_reported(stanch, drivers):
    result = drive(stanch, drivers / "python.so", "race")
    assert result.status != 0
    assert "in drive_race" in result.err
