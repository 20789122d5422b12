import shutil
import subprocess
import sys

import pytest

from environments import dist
from harness import LEAK, PROJECT, Stanch, exhaustive
from schemas import SCHEMA_FILE

pytestmark = pytest.mark.slow


def call(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.mark.parametrize("way", [exhaustive("folder"), "wheel", exhaustive("git")])
def test_installed_stanch_works_outside_the_checkout(tmp_path, way):
    source = tmp_path / "source"
    shutil.copytree(PROJECT, source, ignore=shutil.ignore_patterns(".*", "build", "stanch-out"))
    python = tmp_path / "an env" / "bin" / "python"
    call(sys.executable, "-m", "venv", python.parents[1])
    before = set(call(python, "-m", "pip", "list", "--format=freeze").split())
    target = source
    if way == "wheel":
        call(python, "-m", "pip", "wheel", "-w", tmp_path, source)
        (target,) = tmp_path.glob("stanch-*.whl")
    elif way == "git":
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for arguments in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "Copy"]):
            call("git", *arguments, cwd=source)
        target = f"git+file://{source}"
    call(python, "-m", "pip", "install", target)
    shutil.rmtree(source)

    added = set(call(python, "-m", "pip", "list", "--format=freeze").split()) - before
    assert [name.partition("==")[0] for name in added] == ["stanch"]
    (schema,) = python.parents[1].glob("lib/*/site-packages/stanch/report.schema.json")
    assert schema.read_bytes() == SCHEMA_FILE.read_bytes()
    stanch = Stanch(tmp_path, python)
    assert stanch.run_source(LEAK).verdict == "leak"
    assert stanch.execute(python, "-m", "stanch", "run", "--fail-on-leak", python, "job.py").status == 23


@pytest.mark.exhaustive
@pytest.mark.parametrize("way", ["sdist", "git"])
def test_what_is_committed_runs_the_demo(tmp_path, way):
    python = tmp_path / "env" / "bin" / "python"
    call(sys.executable, "-m", "venv", python.parents[1])
    target = f"git+file://{PROJECT}"
    if way == "sdist":
        call(python, "-m", "pip", "wheel", "-w", tmp_path, dist("sdist", tmp_path / "dist"))
        (target,) = tmp_path.glob("stanch-*.whl")
    call(python, "-m", "pip", "install", target)
    demo = shutil.copy(PROJECT / "examples" / "leaky_training.py", tmp_path)
    assert Stanch(tmp_path, python).run_command(sys.executable, demo).only("unbreakable-cycle")["proved"]
