"""The agent's own sources under ThreadSanitizer, with no suppressions."""

import re
import subprocess
import sysconfig

import pytest

from harness import PROJECT, TESTS

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("threads")]

THREADS = TESTS / "threads"
SOURCES = ["base", "trend", "record", "foreign", "agent"]
# The driver has its own of the first. The rest is only for a snapshot's child, for PyTorch or for the Python API.
LEFT_OUT = re.compile(
    r"other_allocators|/contain/|/torch/(calibration|layout|wrapper_types)|python_module|session|script"
)
ONLY_IN = {
    "python": re.compile(r"_python\.c|/gpu/|/cpython/|/torch/|pymalloc|late_start|optimizers|stack_builder|backward"),
    "bare": re.compile(r"_native\.c"),
}


def compile_all(folder, sources):
    folder.mkdir()
    headers = [f"-I{path}" for path in (PROJECT / "src", PROJECT / "include", sysconfig.get_path("include"))]
    flags = ["-std=c11", "-D_GNU_SOURCE", "-fPIC", "-fvisibility=hidden", "-g1", "-fsanitize=thread"]
    subprocess.run(["cc", *flags, *headers, "-c", *sources], cwd=folder, check=True)
    return list(folder.iterdir())


def sources_of(agent):
    """With None, those that both agents have."""
    paths = [path for folder in SOURCES for path in (PROJECT / "src" / folder).rglob("*.[cS]")]
    names = {path: path.relative_to(PROJECT).as_posix() for path in paths}
    owners = {
        path: next((key for key, own in ONLY_IN.items() if own.search(name)), None) for path, name in names.items()
    }
    return [path for path in paths if owners[path] == agent and not LEFT_OUT.search(names[path])]


@pytest.fixture(scope="module")
def drivers(tmp_path_factory):
    """What only a snapshot's child or PyTorch would call is left unresolved."""
    folder = tmp_path_factory.mktemp("threads")
    shared = compile_all(folder / "shared", [*sources_of(None), *THREADS.glob("*.c")])
    for agent in ONLY_IN:
        objects = [*shared, *compile_all(folder / agent, sources_of(agent))]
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
@pytest.mark.parametrize("agent", ONLY_IN)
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
