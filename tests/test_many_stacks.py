"""Jobs with more different stacks than the agent has room for."""

FILL = """
def branch(depth):
    if depth:
        branch(depth - 1)
        branch(depth - 1)
    return bytearray(5000)
"""


def test_check_still_finds_a_leak_and_its_holder(stanch):
    source = """
import stanch
kept, depths = [], [18]
assert stanch.check(lambda: depths and branch(depths.pop())).verdict == "clean"
(finding,) = stanch.check(lambda: kept.append(bytearray(1 << 20))).findings
assert (finding.kind, finding.path[0].via, len(finding.allocated_at)) == ("growth", "kept", 0)
assert "too many different stacks" in str(finding)
"""
    stanch.python_source(FILL + source)


def test_loop_that_was_not_seen_is_not_called_clean(stanch):
    source = """
for _ in range(3000):
    bytearray(1 << 20)
branch(18)
kept = []
for _ in range(50):
    kept.append(bytearray(1 << 20))
"""
    result = stanch.run_source(FILL + source)
    assert result.verdict != "clean"
    assert "stanch.step()" in result.notes["too-many-stacks"]
