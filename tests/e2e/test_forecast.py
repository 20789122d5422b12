"""The terminal's chart, and when memory runs out."""

import pytest

from harness import HEALTHY, LEAK, torchrun

CAPPED = """
import resource
mapped = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (mapped + (2 << 30), resource.RLIM_INFINITY))
kept = []
try:
    for step in range({steps}):
        kept.append(bytes(4 << 20))
except MemoryError:
    kept.clear()
    print(step)
"""


def test_forecast_comes_true(stanch):
    result = stanch.run_source(CAPPED.format(steps=40))
    forecast = result.report["forecast"]
    assert (forecast["limit"], forecast["device"]) == ("address-space", "cpu")
    assert "left under `ulimit -v` is gone in about" in result.err
    failed_at = int(stanch.run_source(CAPPED.format(steps=10_000)).out)
    assert 40 + forecast["steps_left"] == pytest.approx(failed_at, rel=0.05)


def test_chart_rises_with_the_leak(stanch):
    result = stanch.run_source(LEAK)
    rows = [line[14:] for line in result.err.splitlines() if line[13:14] in ("│", "┤")]
    heights = [sum(row[column : column + 1] == "█" for row in rows) for column in range(60)]
    assert (len(rows), heights[0]) == (6, 0)
    assert heights[0] < heights[30] < heights[59]
    forecast = result.report["forecast"]
    assert forecast["steps_left"] == pytest.approx(forecast["bytes_left"] / 2**20, rel=0.01)


def test_what_is_clean_or_suppressed_has_no_chart_and_no_forecast(stanch):
    rules = ["--suppressions", stanch.write("rules", "growth: kept")]
    for result in (stanch.run_source(HEALTHY), stanch.run_source(LEAK, options=rules)):
        assert (result.verdict, result.report["forecast"], "leaking" in result.err) == ("clean", None, False)


@pytest.mark.slow
def test_ranks_on_one_host_use_up_its_memory_together(stanch):
    forecast = stanch.run(*torchrun(2), stanch.write("job.py", LEAK)).report["forecast"]
    assert forecast["steps_left"] == pytest.approx(forecast["bytes_left"] / 2**21, rel=0.01)


def test_suppressed_growth_is_left_out_of_the_forecast(stanch):
    source = "meant = []\n" + LEAK + "    meant.append(bytearray(3 << 20))\n"
    result = stanch.run_source(source, options=["--suppressions", stanch.write("rules", "growth: meant")])
    forecast = result.report["forecast"]
    assert forecast["steps_left"] == pytest.approx(forecast["bytes_left"] / 2**20, rel=0.01)


@pytest.mark.parametrize(
    ("step", "proviso"),
    [
        ("kept.append(bytearray(step << 15))", "the leak is speeding up"),
        ("knot = [bytearray(1 << 20)]; knot.append(knot)", "later if the collector runs"),
    ],
)
def test_forecast_says_what_it_depends_on(stanch, step, proviso):
    result = stanch.run_source(f"import gc\ngc.disable()\nkept = []\nfor step in range(80):\n    {step}\n")
    assert proviso in " ".join(result.err.split())
