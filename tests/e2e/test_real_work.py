"""Real jobs of 500 steps or more, bare, watched, and watched with a planted leak that does not change their results."""

import pytest

import harness
from harness import TESTS, path_of
from peak_programs import apply_saving

pytestmark = pytest.mark.real


def digest_of(result):
    assert result.status == 0, result.err
    (digest,) = [line for line in result.out.splitlines() if line.startswith("digest ")]
    return digest


@pytest.mark.parametrize(
    ("name", "kind", "holder"),
    [
        ("fine_tune", "growth", "predictions"),
        ("generate", "growth", "conversations"),
        ("lightning_resnet", "growth", "outputs"),
        ("compiled", "graph-chain", "total"),
    ],
)
def test_real_work(stanch, monkeypatch, name, kind, holder):
    monkeypatch.setattr(harness, "PATIENCE", 3600)
    script = TESTS / "real" / f"{name}.py"
    # The compiler's cache starts empty, so that the first watched run compiles.
    stanch.environment["TORCHINDUCTOR_CACHE_DIR"] = str(stanch.folder / "compiled")
    healthy = stanch.run(script, "healthy")
    assert (healthy.verdict, healthy.findings) == ("clean", [])
    assert healthy.report["step"]["count"] >= 499
    assert "found while the job runs" not in healthy.err
    for memory in filter(None, (process["memory"] for process in healthy.report["processes"])):
        print(f"unexplained: {memory['unexplained_bytes'] / memory['resident_bytes']:.2%}")
        assert memory["unexplained_bytes"] < 0.05 * memory["resident_bytes"]
    assert healthy.report["processes"][0]["memory"]
    leaking = stanch.run(script, "leak")
    assert holder in path_of(leaking.only(kind))
    assert digest_of(healthy) == digest_of(leaking) == digest_of(stanch.execute(stanch.python, script, "healthy"))


@pytest.mark.parametrize("loop", ["train", "evaluate"])
@pytest.mark.parametrize("model", ["distilgpt2", "distilbert", "t5-small"])
def test_saving_in_a_usual_loop(stanch, model, loop):
    source = (TESTS / "real" / "usual_loops.py").read_text()
    stanch.environment["PYTHONPATH"] = str(TESTS / "real")
    before = stanch.run_source(source, model, loop, options=["--peak"])
    peak = before.report["peaks"][0]
    saving = peak["savings"][0]
    after = stanch.run_source(apply_saving(source, saving), model, loop)
    fall = peak["live_bytes"] - after.report["peaks"][0]["live_bytes"]
    figures = [f"{size / 2**20:.1f}" for size in (peak["live_bytes"], saving["peak_bytes"], fall)]
    print(model, loop, "peak, predicted and measured MiB:", *figures, saving["advice"])
    assert digest_of(after) == digest_of(before)
    assert fall == pytest.approx(saving["peak_bytes"], rel=0.1)
