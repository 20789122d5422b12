"""Jobs with more different stacks than the agent has room for."""

from harness import path_of

PRELUDE = """
kept = []
def branch(depth):
    if depth:
        branch(depth - 1)
        branch(depth - 1)
    return bytearray(5000)
def under(frames, call):
    return under(frames - 1, call) if frames else call()
def leak():
    kept.append(bytearray(1 << 20))
def loop():
    for _ in range(50):
        leak()
"""


def test_check_still_finds_a_leak_with_its_holder_and_line(stanch):
    source = """
import stanch
depths = [18]
assert stanch.check(lambda: depths and branch(depths.pop())).verdict == "clean"
(finding,) = stanch.check(lambda: under(60, leak)).findings
assert (finding.kind, finding.path[0].via, finding.allocated_at[0].function) == ("growth", "kept", "leak")
"""
    stanch.python_source(PRELUDE + source)


def test_loop_after_a_full_table_loses_only_depth(stanch):
    source = "for _ in range(3000):\n    bytearray(1 << 20)\nunder(60, lambda: branch(18))\nunder(90, loop)"
    result = stanch.run_source(PRELUDE + source)
    finding = result.only("growth")
    assert ("kept" in path_of(finding), finding["step"]["count"]) == (True, 50)
    assert [place["function"] for place in finding["allocated_at"]] == ["leak", "loop"]
    assert "too-many-stacks" not in result.notes


def test_what_pytest_keeps_is_no_finding_though_it_has_no_line(stanch):
    source = """
import pytest, stanch
@pytest.mark.no_stanch
def test_fills_the_table():
    depths = [18]
    stanch.check(lambda: depths and branch(depths.pop()))
@pytest.fixture(scope="session")
def wide():
    pass
@pytest.fixture
def narrow(wide, tmp_path):
    pass
def test_leak(narrow, wide, tmp_path, capsys, caplog):
    under(40, lambda: kept.append(bytearray(5000)))
"""
    result = stanch.pytest(PRELUDE + source, "--stanch")
    assert (".kept" in result.out, "_finalizers" in result.out) == (True, False), result.out


def test_healthy_loop_that_lasts_to_the_end_is_clean(stanch):
    source = "for step in range(3000):\n    bytearray(1 << 20)\n    if step == 100:\n        branch(18)"
    assert stanch.run_source(PRELUDE + source).verdict == "clean"
