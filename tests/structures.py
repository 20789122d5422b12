"""Checks that run on the current PyTorch, and again on each release."""

import json
from collections import Counter

from harness import PROGRAMS, PROJECT


def check_each_kind(stanch):
    result = stanch.run(PROGRAMS / "each_kind.py")
    rates = [(finding["kind"], round(finding["bytes_per_step"] / (1 << 20))) for finding in result.findings]
    never_freed = [
        ("native-leak", 6),
        ("lost-reference", 5),
        ("unbreakable-cycle", 3),
        ("graph-chain", 2),
        ("growth", 1),
    ]
    assert rates == [*never_freed, ("collectable-cycle", 4)], result.err
    assert [finding["proved"] for finding in result.findings] == [False, *5 * [True]], result.err
    assert "calibration-failed" not in result.notes


def check_random_structures(stanch, seed):
    """Compares Stanch's fates with what weak references and gc.collect() then show."""
    truth = json.loads(stanch.run(PROGRAMS / "random_structures.py", seed).out)
    newest = max(stanch.files("*.graph"), key=lambda path: int(path.suffixes[-2][1:]))
    listing = stanch.execute(PROJECT / "build/unit/tests/unit/list_fates", newest)
    found = dict(line.split() for line in listing.out.splitlines())

    pairs = Counter((" or ".join(fates), found.get(size)) for size, fates in truth.items())
    assert all(pairs[fate, fate] >= 10 for fate in ("alive", "collectable", "unbreakable")), pairs
    # Where a count leaves room for doubt, Stanch sides with a live holder. The reverse must never happen.
    cautious = pairs.pop(("unbreakable", "alive"), 0) + pairs.pop(("collectable", "alive"), 0)
    assert cautious <= len(truth) / 50, pairs
    agreeing = {"dead": ("collectable", "unbreakable")}
    wrong = [(true, said) for true, said in pairs if not any(str(fate) in true for fate in agreeing.get(said, [said]))]
    assert not wrong, pairs
    assert sum(count for (_, said), count in pairs.items() if said == "dead") < len(truth) / 5, pairs
