"""What counts as a step."""

import pytest

from harness import HEALTHY, LEAK, PROJECT, path_of
from structures import check_loops_after_a_jump_back

TRAINING = """
import torch
weights = [torch.nn.Parameter(torch.zeros(4)) for _ in range(2)]
first, second = (torch.optim.SGD([weight], lr=0.1) for weight in weights)
kept = []
def train(*optimizers):
    kept.append(torch.zeros(1 << 18))
    sum(weight.sum() for weight in weights).backward()
    for optimizer in optimizers:
        optimizer.step()
        optimizer.zero_grad()
        torch.zeros(100)
"""


@pytest.mark.parametrize(
    "loop",
    [
        "for _ in range(5): train(first)\nfor _ in range(15): train(first)",
        "for _ in range(20): train(first, second)",
        "old = []\nfor _ in range(20): old.append(torch.optim.SGD(weights, lr=0.1)); train(old[-1])",
    ],
    ids=["two loops", "two optimizers", "a new optimizer each turn"],
)
@pytest.mark.slow
def test_optimizer_steps_count_once_a_turn(stanch, loop):
    result = stanch.run_source(TRAINING + loop)
    assert result.report["step"] == {"source": "optimizer", "count": 20}
    assert result.findings[0]["bytes_per_step"] == pytest.approx(1 << 20, rel=0.05)


def test_job_without_torch_is_checked_by_its_loop(stanch):
    result = stanch.run_source(LEAK + "import sys; assert 'torch' not in sys.modules")
    assert (result.report["step"]["source"], result.report["step"]["count"]) == ("loop", 30)
    assert "kept" in path_of(result.only("growth"))


@pytest.mark.parametrize(
    "loop",
    [
        "for step in range(300): kept.append(bytearray(1 << 16))",
        "for step, _ in enumerate([0] * 300):\n kept.append(bytes(1 << 16))\n if step % 50 == 0: print(step)",
        "with open(__file__):\n for _ in (1,):\n  for _ in range(300): (lambda: kept.append(bytes(1 << 16)))()",
        "for step in range(300):\n if step % 2: kept.append(bytes(1 << 17))\n else: bytes(1 << 17)",
        "while len(kept) < 250: kept.append(bytearray(1 << 16))",
    ],
    ids=["one statement", "rare logging", "nested", "branches", "while"],
)
def test_turn_that_allocates_in_one_place_is_counted(stanch, loop):
    result = stanch.run_source("kept = []\n" + loop)
    assert result.report["step"]["count"] == (250 if "while" in loop else 300)
    assert result.only("growth")["bytes_per_step"] == pytest.approx(1 << 16, rel=0.05)


def test_turn_that_allocates_only_in_two_calls_on_one_line_is_counted(stanch):
    result = stanch.run_source("""
        kept = []
        def run(batches, keeps):
            done = 0
            while done < batches:
                inputs = bytearray(50_000)
                labels = bytearray(10_000)
                if keeps and not done: kept.append(inputs)
                done += 1
        def main():
            epoch = 0
            while epoch < 2000:
                trained, tested = run(50, False), run(10, True)
                epoch += 1
        main()
    """)
    assert result.report["step"]["count"] == 2000
    assert "+1 per turn" in path_of(result.only("growth"))


def test_loops_nest_rightly_after_a_jump_back(stanch):
    check_loops_after_a_jump_back(stanch)


def test_explicit_steps_come_first(stanch):
    result = stanch.run_source("""
        import stanch
        kept = []
        for turn in range(45):
            kept.append(bytearray(1 << 20))
            if turn % 3 == 0:
                stanch.step()
    """)
    assert result.report["step"] == {"source": "explicit", "count": 15}
    assert result.only("growth")["bytes_per_step"] == pytest.approx(3 << 20, rel=0.05)


def test_step_does_nothing_unwatched(stanch):
    assert stanch.execute(stanch.python, "-c", "import stanch; print(stanch.step())").out == "None\n"


@pytest.mark.parametrize(
    ("source", "steps", "verdict"),
    [(LEAK, 9, "inconclusive"), (LEAK, 10, "leak"), (HEALTHY, 9, "inconclusive"), (HEALTHY, 10, "clean")],
    ids=["leak 9", "leak 10", "healthy 9", "healthy 10"],
)
def test_ten_steps_are_enough_to_judge(stanch, source, steps, verdict):
    result = stanch.run_source(source.replace("range(30)", f"range({steps})").replace("1 << 20", "1 << 19"))
    assert result.verdict == verdict
    assert ("too-few-steps" in result.notes) == (verdict == "inconclusive")


def test_leak_that_starts_late_is_found(stanch):
    finding = stanch.run_source("""
        kept = []
        for step in range(3000):
            block = bytearray(1 << 18)
            if step > 2500:
                kept.append(block)
            label = [step] * 100
    """).only("growth")
    assert finding["bytes_per_step"] == pytest.approx(1 << 18, rel=0.25)


def test_healthy_training_pays_for_no_snapshot(stanch):
    source = f"import runpy\nstep = runpy.run_path('{PROJECT}/bench/workloads/tiny_ops.py')['build']()\n"
    assert stanch.run_source(source + "for _ in range(100):\n    step()").verdict == "clean"
    assert not stanch.files("*.graph")


def test_leak_in_the_last_few_steps_is_found(stanch):
    finding = stanch.run_source("""
        kept = []
        for step in range(1000):
            block = bytearray(1 << 20)
            if step >= 960:
                kept.append(block)
    """).only("growth")
    assert finding["bytes"] == pytest.approx(40 << 20, rel=0.1)


@pytest.mark.parametrize("seed", range(5))
def test_leak_under_batches_of_varying_size_is_found(stanch, seed):
    finding = stanch.run_source(f"""
        import random
        rng, kept = random.Random({seed}), []
        for step in range(30):
            batch = [bytes(size) for size in (1 << 20, rng.randrange(1, 60) << 20)]
            kept.append(batch[0])
    """).only("growth")
    assert "kept" in path_of(finding)
    assert finding["bytes_per_step"] == pytest.approx(1 << 20, rel=0.2)


def test_leak_under_a_new_stack_each_step_is_found(stanch):
    finding = stanch.run_source("""
        kept = []
        def descend(depth):
            return descend(depth - 1) if depth else bytearray(1 << 20)
        for step in range(30):
            kept.append(descend(step))
    """).only("growth")
    assert finding["bytes_per_step"] == pytest.approx(1 << 20, rel=0.1)


@pytest.mark.parametrize("evaluations", [(14,), (9, 19)])
@pytest.mark.slow
def test_evaluation_between_steps_takes_over(stanch, evaluations):
    source = f"""
total = 0
for step in range(30):
    train(first)
    kept.clear()
    for _ in range(50 * (step in {evaluations})):
        total = total + (weights[0] * torch.ones(1 << 16, 4)).sum()
"""
    assert "total" in path_of(stanch.run_source(TRAINING + source).only("graph-chain"))


@pytest.mark.slow
def test_unrolled_loop_in_every_step_is_no_interlude(stanch):
    source = """
for step in range(30):
    hidden = weights[0] * torch.ones(1 << 16, 4)
    for _ in range(20):
        hidden = hidden.tanh()
    hidden.sum().backward()
    first.step()
"""
    assert stanch.run_source(TRAINING + source).verdict == "clean"


def test_leak_once_an_epoch_marks_the_list(stanch):
    finding = stanch.run_source("""
        best = []
        for step in range(60):
            scratch = bytes(1 << 16)
            if step % 15 == 7:
                best.append(bytearray(4 << 20))
    """).only("growth")
    assert [hop["object"].split()[0] for hop in finding["path"] if hop.get("grows")] == ["list"]


def test_state_is_named_although_its_next_value_is_on_the_way(stanch):
    finding = stanch.run_source("""
        import torch
        def main():
            hidden = torch.zeros(1 << 18, requires_grad=True)
            for _ in range(20):
                hidden = hidden.tanh()
        main()
    """).only("graph-chain")
    assert finding["path"][0]["via"] == "hidden"


STATISTICS = 'kept.append({f"layer{i}": {"mean": i * 0.5, "std": i * 0.25} for i in range(200)})'


def test_small_objects_that_begin_to_leak_after_the_window_are_counted(stanch):
    """Only a tenth of the leak comes from malloc, and the arenas have room for the rest."""
    finding = stanch.run_source(f"""
        import stanch
        kept = []
        room = list(map(str, range(500_000)))[::50]
        for step in range(120):
            labels = list(map(str, range(5000)))
            if step >= 70:
                {STATISTICS}
            stanch.step()
    """).only("growth")
    assert finding["bytes_per_step"] > 32 << 10


@pytest.mark.slow
def test_small_objects_that_leak_once_an_epoch_are_counted(stanch):
    finding = stanch.run_source(f"""
        kept = []
        for epoch in range(20):
            for step in range(100):
                scratch = bytearray(5000)
                labels = list(map(str, range(8000)))
            {STATISTICS}
    """).only("growth")
    assert finding["bytes_per_step"] > 32 << 10


@pytest.mark.parametrize(("use", "is_tracked"), [("del shape", False), ("kept.append(shape)", True)])
def test_tuples_that_fill_a_free_list_do_not_open_the_window(stanch, use, is_tracked):
    """Each tuple is made long and then cut, so it goes back to a list that nothing takes from."""
    result = stanch.run_source(f"""
        import ctypes
        allocator = ctypes.pythonapi._PyMem_GetCurrentAllocatorName
        allocator.restype = ctypes.c_char_p
        kept = []
        was_tracked = False
        for step in range(250):
            labels = list(map(str, range(3000)))
            scratch = bytearray(5000)
            for _ in range(10 * (step > 70)):
                shape = tuple(size for size in (1, 2, 3, 4, 5, 6, 7))
                {use}
            was_tracked |= step > 70 and allocator() is None
        print(was_tracked)
    """)
    assert result.out.strip() == str(is_tracked)


def run_rare_leak_of_small_objects(stanch, steps):
    """No block of the leak comes from malloc, and it begins after the window has closed."""
    return stanch.run_source(f"""
        import stanch
        chain = None
        for step in range({steps}):
            labels = list(map(str, range(3000)))
            if step > 60 and step % 60 == 0:
                for i in range(60_000):
                    chain = (chain, i + 0.5)
            stanch.step()
    """)


@pytest.mark.parametrize("steps", [330, 420, pytest.param(700, marks=pytest.mark.slow)])
def test_small_objects_that_leak_more_rarely_than_a_window_lasts_are_counted(stanch, steps):
    assert "chain" in path_of(run_rare_leak_of_small_objects(stanch, steps).only("growth"))


@pytest.mark.parametrize("strikes", ["step % 13 == 12", "step >= 15"])
def test_small_objects_that_leak_in_the_first_dozens_of_steps_are_counted(stanch, strikes):
    """The loop makes nothing else, and the arenas have room for the leak."""
    result = stanch.run_source(f"""
        room = list(map(str, range(500_000)))[::50]
        chain = None
        for step in range(45):
            for i in range(3000):
                label = str(i)
            if {strikes}:
                for i in range(20_000):
                    chain = (chain, i + 0.5)
    """)
    assert "chain" in path_of(result.only("growth"))


def test_neither_calibration_nor_the_exit_is_a_loop_of_the_job(stanch):
    result = stanch.run_source("import torch")
    assert (result.verdict, result.findings) == ("inconclusive", [])
    assert "StanchProbe" not in str(result.report)


def test_loop_after_thousands_of_a_librarys_loops_is_counted(stanch):
    stanch.write("site-packages/vast.py", "def load():\n" + "    for _ in range(2): bytearray(600)\n" * 100)
    stanch.write("site-packages/setup.py", "import vast\ndef load():\n" + "    vast.load()\n" * 50)
    result = stanch.run_source("import sys\nsys.path.append('site-packages')\nimport setup\nsetup.load()\n" + LEAK)
    assert result.report["step"]["count"] == 30
    assert result.only("growth")["bytes_per_step"] == pytest.approx(1 << 20, rel=0.05)


def test_loop_of_a_thread_that_only_keeps_watch_is_not_the_main_one(stanch):
    source = """
        import queue, threading
        kept, asked, answered = [], queue.SimpleQueue(), queue.SimpleQueue()
        def monitor():
            while asked.get():
                answered.put(len(bytearray(600)))
        def look():
            asked.put(True)
            answered.get()
        def serve():
            threading.Thread(target=monitor, daemon=True).start()
            look(), bytearray(1 << 20), bytearray(1 << 20), look(), bytearray(1 << 20), bytearray(1 << 20)
            for step in range(200):
                kept.append(bytearray(1 << 20))
                if step % 10 == 9:
                    look()
    """
    stanch.write("site-packages/server.py", source)
    result = stanch.run_source("import sys\nsys.path.append('site-packages')\nimport server\nserver.serve()")
    assert result.only("growth")["bytes_per_step"] == pytest.approx(1 << 20, rel=0.05)


def test_formatting_a_deep_stack_is_no_main_loop(stanch):
    for number in range(30):
        call = f"import link{number + 1}\ndef go(): link{number + 1}.go()" if number < 29 else ""
        last = "import traceback\ngo = traceback.format_stack"
        stanch.write(f"link{number}.py", (call or last) + "\n# padding that is read with the source" * 2000)
    result = stanch.run_source("import link0\nlink0.go()")
    assert (result.verdict, result.findings) == ("inconclusive", [])
