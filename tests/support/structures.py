"""Checks that run on the current PyTorch, and again on each release."""

import json
import re
from collections import Counter

from harness import PROGRAMS, PROJECT, TESTS
from truths import CASES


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


def check_each_plain_kind(result):
    """For a run of each_plain_kind.py."""
    rates = {finding["kind"]: round(finding["bytes_per_step"] / (1 << 20)) for finding in result.findings}
    assert rates == {"growth": 1, "lost-reference": 2, "native-leak": 3, "collectable-cycle": 4}, result.err
    assert "maxlen" in result.notes["bounded"]


def check_random_structures(stanch, seed):
    """Compares Stanch's fates with what weak references and gc.collect() then show."""
    truth = json.loads(stanch.run(PROGRAMS / "random_structures.py", seed).out)
    listing = stanch.execute(PROJECT / "build/unit/tests/unit/list_fates", "before.graph")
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


def check_contained_structures(stanch, seed):
    program = PROGRAMS / "contained_structures.py"
    unaided = stanch.execute(stanch.python, program, seed)
    contained = stanch.run(program, seed, options=["--contain"])
    assert unaided.status == 0, unaided.err
    assert contained.out == unaided.out
    left = [int(re.search(r"^\d+$", result.err, re.MULTILINE)[0]) for result in (contained, unaided)]
    assert left[0] < 0.8 * left[1]


def check_containment(stanch, name, steps=300):
    def peak_mebibytes():
        return int((stanch.folder / "measured.txt").read_text().split()[0]) / 1024

    # In glibc's heap, holes between the buffers add up to three times their size, by an amount that varies from run to
    # run. With a mapping for each buffer, resident memory is what is held.
    stanch.environment["MALLOC_MMAP_THRESHOLD_"] = str(128 << 10)
    command = [PROGRAMS / "measured.py", TESTS / "cases" / f"{name}.py", "--steps"]
    stanch.execute(stanch.python, *command, 30)
    short = peak_mebibytes()
    contained = stanch.run(*command, steps, options=["--contain"])
    assert peak_mebibytes() < short + 128
    assert contained.out == stanch.execute(stanch.python, *command, steps).out
    finding = contained.findings[0]
    assert finding["kind"] == CASES[name]["kind"], contained.err
    assert finding["containment"]["bytes_given_back"] > 0.7 * steps * finding["bytes_per_step"], contained.err
    assert "was given back" in contained.err


def check_shared_hook(stanch):
    """At each step's end a live loss shares the hooked node, of which a dead cycle is otherwise the only owner."""
    source = """
        import stanch, torch
        def tangle(**attributes):
            leaf = torch.zeros(1 << 20, requires_grad=True)
            leaf.__dict__.update(attributes)
            leaf.grad = leaf.neg()
        weight = torch.ones(1, requires_grad=True)
        history = weight * 1
        history.grad_fn.next_functions[0][0].register_prehook(lambda grads: (grads[0].clamp(max=0.125),))
        tangle(history=history)
        del history
        for _ in range(30):
            tangle()
            loss = weight * 5
            stanch.step()
            del loss
        (weight * 5).backward()
        print(weight.grad.item())
    """
    result = stanch.run_source(source, options=["--contain"])
    assert result.out == "0.125\n"
    assert result.only("unbreakable-cycle")["containment"]["contained"]


def check_freed_tables(stanch):
    """Python keeps the tables of freed dictionaries for reuse, with their old values in them."""
    stanch.run_source("""
        import ctypes
        addresses, first_tables = [], [{"index": index} for index in range(200)]
        for _ in range(20):
            lost = bytearray(1 << 20)
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(lost))
            addresses.append(~id(lost))
            rows = [{"buffer": ctypes.cast(~address, ctypes.py_object).value} for address in addresses]
            del rows, lost
    """).only("lost-reference")


def check_loops_after_a_jump_back(stanch):
    """Each `if` jumps to the head of the outer loop, the last two only in some releases of Python."""
    result = stanch.run_source("""
        kept = []
        for step in range(60):
            scratch = bytearray(5000)
            if step % 7 == 6:
                continue
            if step >= 14:
                kept.append([bytearray(4000) for _ in range(30)])
                for i in range(100):
                    kept.append(bytearray(4000))
                    if i == 29:
                        break
                    scratch = bytearray(6000)
    """)
    assert [(each["step"]["count"], each["step"]["loop"]["line"]) for each in result.findings] == [(60, 3)]


def check_cached_names(stanch):
    """Python's cache of attribute lookups has a fixed size. The same names in a list do leak."""
    source = """
        import itertools, stanch
        numbers, kept = itertools.count(), []
        def look_up():
            names = [f"a{number}".ljust(20 + number % 79, "x") for number in itertools.islice(numbers, 100)]
            for name in names:
                getattr(kept, name, None)
            return names
        for call in look_up, lambda: kept.extend(look_up()):
            print([finding.kind for finding in stanch.check(call, warmup=0).findings])
    """
    assert stanch.python_source(source) == "[]\n['growth']\n"
