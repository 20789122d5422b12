import pytest

from harness import exhaustive, path_of
from structures import check_each_kind, check_freed_tables, check_random_structures


def test_each_kind_is_told_apart_in_one_process(stanch):
    check_each_kind(stanch)


@pytest.mark.parametrize("seed", [1, *map(exhaustive, range(2, 9))])
def test_fates_agree_with_weak_references_and_the_collector(stanch, seed):
    check_random_structures(stanch, seed)


@pytest.mark.parametrize("collector", ["gc.disable()", "gc.set_threshold(200)"])
def test_collectable_cycle_is_found_with_the_collector_on_or_off(stanch, collector):
    finding = stanch.run_source(f"""
        import gc
        {collector}
        def turn():
            ring = [bytearray(1 << 20), [[] for _ in range(10)]]
            ring.append(ring)
        for _ in range(200):
            turn()
    """).only("collectable-cycle")
    assert finding["bytes_per_step"] == pytest.approx(1 << 20, rel=0.1)
    assert (finding["bytes"] > 150 << 20) == (collector == "gc.disable()")


def test_scratch_buffer_from_the_first_step_is_not_blamed(stanch):
    finding = stanch.run_source("""
        def make(size):
            return bytearray(size)
        holders = {"scratch": [], "kept": []}
        for step in range(30):
            for name in ["scratch", "kept"][step > 0 :]:
                holders[name].append(make(1 << 27 if name == "scratch" else 1 << 20))
    """).only("growth")
    assert "kept" in path_of(finding)
    assert finding["bytes"] < 32 << 20


def test_lost_reference_has_the_stack_that_made_it(stanch):
    finding = stanch.run_source("""
        import ctypes, torch
        source = torch.zeros(1 << 16)
        for _ in range(20):
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(source.neg().clone()))
    """).only("lost-reference")
    assert finding["references"] == {"count": 1, "found": 0}
    assert any("clone" in frame for frame in finding["native_stack"])
    assert "known_leak" not in finding


def test_table_of_a_freed_dictionary_is_no_holder(stanch):
    check_freed_tables(stanch)


def test_address_kept_in_an_int_is_a_holder(stanch):
    finding = stanch.run_source("""
        import ctypes
        malloc = ctypes.CDLL(None).malloc
        malloc.restype = ctypes.c_void_p
        handles = []
        for _ in range(20):
            handles.append(malloc(1 << 20))
    """).only("growth")
    assert "handles" in path_of(finding)


def test_failed_calibration_is_said_and_no_kind_is_guessed(stanch):
    stanch.write("torch/__init__.py", "_C = object()\n")
    result = stanch.run_source("""
        import ctypes, torch
        kept = []
        for _ in range(20):
            kept.append(bytearray(1 << 20))
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(bytearray(1 << 20)))
    """)
    assert "kept" in path_of(result.only("growth"))
    assert not result.findings[0]["proved"]
    assert {"calibration-failed", "unexplained-growth"} <= result.notes.keys()


# At these sizes a recursion overflows the snapshot's stack, and a quadratic step outlasts its alarm.
@pytest.mark.slow
@pytest.mark.parametrize(
    ("turn", "hop"),
    [
        ("kept.extend(map(list, repeat((), 120_000)))", "list (840000 items"),
        ("kept = reduce(slice, repeat(None, 100_000), kept)", " more > "),
    ],
    ids=["wide", "deep"],
)
def test_a_huge_structure_is_read_whole(stanch, turn, hop):
    finding = stanch.run_source(f"""
        import gc, os, stanch
        from functools import reduce
        from itertools import repeat
        gc.disable()
        kept = []
        for _ in range(8):
            {turn}
            stanch.step()
        os._exit(0)
    """).only("growth")
    assert finding["proved"]
    assert "kept" in path_of(finding)
    assert hop in path_of(finding)


@pytest.mark.parametrize(("steps", "verdict"), [(20, "clean"), (60, "leak")])
def test_lost_small_objects_are_a_note_until_they_add_up(stanch, steps, verdict):
    source = f"""
        import ctypes
        for step in range({steps}):
            scratch = bytearray(1 << 20)
            for number in range(36):
                ctypes.pythonapi.Py_IncRef(ctypes.py_object(1_000_000 + step + number))
    """
    result = stanch.run_source(source)
    assert (result.verdict, "small-growth" in result.notes) == (verdict, verdict == "clean")
