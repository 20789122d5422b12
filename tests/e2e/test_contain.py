"""--contain, stanch.contain() and --stop-at."""

import textwrap

import pytest

from harness import TESTS, exhaustive, slow, torchrun
from schemas import load_report
from structures import check_contained_structures, check_containment, check_shared_hook
from truths import CASES, LOOK_ALIKES, by_cost

CONTAIN = ["--contain"]
START = """
import gc, sys, weakref, stanch, torch
def tangle(size=1 << 20, **attributes):
    leaf = torch.zeros(size, requires_grad=True)
    leaf.__dict__.update(attributes)
    leaf.grad = leaf.neg()
    return leaf
def steps(work=tangle, count=30):
    for _ in range(count):
        work()
        stanch.step()
"""


def contained(stanch, source):
    return stanch.run_source(START + textwrap.dedent(source), options=CONTAIN)


@pytest.mark.parametrize(
    "name",
    [
        "pack_hook_keeps_output",
        *map(
            exhaustive, ["subclass_unwrap_cycle", "hook_captures_output", "create_graph_leaf_grad", "recursive_closure"]
        ),
    ],
)
def test_cycle_is_contained(stanch, name):
    check_containment(stanch, name)


@pytest.mark.parametrize("seed", [slow(1), exhaustive(2)])
def test_random_structures_keep_every_live_object(stanch, seed):
    check_contained_structures(stanch, seed)


def test_dead_owner_of_a_live_parameters_hook_is_left_alone(stanch):
    source = """
        weight = torch.ones(1, requires_grad=True)
        accumulator = weight.view(-1).grad_fn.next_functions[0][0]
        accumulator.register_prehook(lambda grads: (grads[0].clamp(max=0.125),))
        owner = tangle(history=weight * 1)
        del accumulator, owner
        steps()
        (weight * 5).backward()
        print(weight.grad.item())
    """
    result = contained(stanch, source)
    assert result.out == "0.125\n"
    assert result.only("unbreakable-cycle")["containment"]["contained"]


@pytest.mark.slow
def test_hook_that_a_live_graph_shares_with_a_dead_cycle_outlives_both(stanch):
    check_shared_hook(stanch)


@pytest.mark.slow
def test_object_that_is_shared_for_now_stays_within_reach_of_its_weak_reference(stanch):
    source = """
        class Settings:
            pass
        settings = Settings()
        reference = weakref.ref(settings)
        owner = weakref.ref(tangle(settings=settings).grad.untyped_storage())
        steps()
        del settings
        print(owner() is None, type(reference()).__name__)
    """
    assert contained(stanch, source).out == "True Settings\n"


def test_exception_of_a_signal_handler_reaches_the_job(stanch):
    source = """
        import _thread, functools, signal
        def preempt(*_):
            raise TimeoutError
        signal.signal(signal.SIGINT, preempt)
        raised, caught = [], 0
        # The signal comes from C as containment's collection ends, so it is pending throughout the proof.
        class Trip(functools.partial):
            __del__ = staticmethod(_thread.interrupt_main)
        gc.disable()
        for _ in range(40):
            try:
                trip = Trip(print)
                trip.cycle, gone = trip, weakref.ref(trip, raised.append)
                del trip
                steps(count=1)
                abs(0)
            except TimeoutError:
                caught += 1
        print(caught == len(raised) > 0)
    """
    assert contained(stanch, source).out == "True\n"


@pytest.mark.parametrize(
    "loop",
    [
        "steps(lambda: [tangle(768) for _ in range(300)], 100)",
        "for _ in range(30):\n    tangle()\n    with torch.inference_mode():\n        stanch.step()",
    ],
    ids=["small tensors", "inference mode"],
)
@pytest.mark.slow
def test_cycles_are_contained_all_the_same(stanch, loop):
    assert contained(stanch, loop).findings[0]["containment"]["contained"]


def test_what_a_live_weak_reference_reaches_is_left_alone_if_it_has_state(stanch):
    source = """
        bare, stateful = weakref.ref(tangle()), []
        steps(lambda: (tangle(), stateful.append(weakref.ref(tangle(label="kept")))))
        print(bare(), {reference().label for reference in stateful})
    """
    assert contained(stanch, source).out == "None {'kept'}\n"


def test_report_says_why_a_cycle_was_left_alone(stanch):
    source = "seen = []\nsteps(lambda: seen.append(weakref.ref(tangle(label=[]))))"
    containment = contained(stanch, source).only("unbreakable-cycle")["containment"]
    assert (containment["contained"], "weak pointer" in containment["message"]) == (False, True)


@pytest.mark.slow
def test_finalizers_find_their_objects_whole_and_may_bring_them_back(stanch):
    source = """
        revived, said = [], set()
        class Owner:
            def __init__(self, revives):
                self.revives, self.tensor = revives, tangle(owner=self)
                self.reference = weakref.ref(self.tensor, said.add)
            def __del__(self):
                said.add((self.tensor.grad.grad_fn.name(), self.reference()))
                if self.revives:
                    revived.append(self)
        Owner(True)
        steps(lambda: Owner(False))
        print(said, revived[0].tensor.grad.grad_fn.name(), revived[0].tensor.owner is revived[0])
    """
    result = contained(stanch, source)
    assert result.out == "{('NegBackward0', None)} NegBackward0 True\n"
    assert result.findings[0]["containment"]["contained"]


@pytest.mark.slow
def test_no_mode_and_no_subclass_sees_it(stanch):
    source = """
        seen = set()
        class Spy(torch.overrides.TorchFunctionMode):
            def __torch_function__(self, func, types, args=(), kwargs=None):
                seen.add(func.__name__)
                return func(*args, **(kwargs or {}))
        def work():
            hidden = torch.zeros(1 << 20, requires_grad=True).exp()
            hidden.grad_fn.register_prehook(lambda _, view=hidden[:1]: hidden and None)
        with Spy():
            steps(work)
        print("detach_" in seen)
    """
    result = contained(stanch, source)
    assert (result.out, result.findings[0]["containment"]["contained"]) == ("False\n", True)


def test_nothing_is_freed_inside_backward(stanch):
    source = """
        first = weakref.ref(tangle())
        root = torch.ones(1, requires_grad=True)
        root.register_hook(lambda _: steps())
        root.backward()
        print(first() is None)
        steps()
        print(first() is None)
    """
    assert contained(stanch, source).out == "False\nTrue\n"


COUNTED_CYCLES = """
import gc
class Cycle:
    alive = most = 0
    def __init__(self):
        self.itself, self.buffer = self, bytearray(1 << 20)
        Cycle.alive += 1
        Cycle.most = max(Cycle.most, Cycle.alive)
    def __del__(self):
        Cycle.alive -= 1
gc.disable()
kept = []
"""
RIGHTFUL_GROWTH = {
    "in an earlier loop": """
        for _ in range(40):
            kept.append(bytearray(8 << 20))
        for _ in range(300):
            Cycle()
    """,
    "in the first steps": """
        for step in range(300):
            Cycle()
            kept.append(bytearray(8 << 20 if step < 40 else 0))
    """,
    "once before the leak": """
        for step in range(300):
            kept.append(bytearray(64 << 20 if step == 20 else 0))
            if step > 40:
                Cycle()
    """,
    "a while before the leak": """
        import stanch
        for step in range(450):
            stanch.step()
            kept.append(bytearray(8 << 20 if step < 40 else 0))
            if step > 150:
                Cycle()
    """,
}


@pytest.mark.parametrize("when", RIGHTFUL_GROWTH)
def test_rightful_growth_does_not_let_cycles_pile_up(stanch, when):
    source = COUNTED_CYCLES + textwrap.dedent(RIGHTFUL_GROWTH[when]) + "print(Cycle.most)"
    assert int(stanch.run_source(source, options=CONTAIN).out) < 48


def test_cycles_that_outlive_an_attempt_do_not_pile_up(stanch):
    """The latest cycle is alive at each attempt, and a young collection moves it to the oldest generation."""
    source = COUNTED_CYCLES + "for _ in range(3000):\n    latest = Cycle()\nprint(Cycle.most)"
    assert int(stanch.run_source(source, options=CONTAIN).out) < 56


def test_unbreakable_cycles_are_freed_beside_larger_collectable_ones(stanch):
    source = """
        def work():
            ring = [bytearray(4 << 20)]
            ring.append(ring)
            tangle(1 << 16)
        gc.disable()
        first = weakref.ref(tangle(1 << 16))
        steps(work, 100)
        print(first())
    """
    assert contained(stanch, source).out == "None\n"


@pytest.mark.parametrize(
    ("steps", "work"),
    [(500, "kept.append(bytearray(1 << 20))"), (1000, "kept = bytearray(step % 10 * 10 << 20 if step % 7 < 2 else 0)")],
    ids=["grows", "swings"],
)
def test_job_with_no_cycles_pays_for_few_attempts(stanch, steps, work):
    source = f"""
        import gc, stanch
        gc.disable()
        kept, generations = [], []
        gc.callbacks.append(lambda phase, info: phase == "stop" and generations.append(info["generation"]))
        for step in range({steps}):
            {work}
            stanch.step()
        print(generations.count(2))
    """
    assert 0 < int(stanch.run_source(source, options=CONTAIN).out) <= 5


def test_growth_is_never_touched(stanch):
    result = contained(
        stanch, "kept = []\nsteps(lambda: kept.append(tangle()))\nassert all(leaf.grad.grad_fn for leaf in kept)"
    )
    assert not result.only("growth")["containment"]["contained"]
    assert "not contained: the job can still reach" in result.err


def test_it_is_off_by_default(stanch):
    result = stanch.run_source(START + "first = weakref.ref(tangle())\nsteps()\nassert first() is not None")
    assert "containment" not in result.only("unbreakable-cycle")


def test_contain_from_python_reports_at_exit(stanch):
    source = START + "stanch.contain()\nfirst = weakref.ref(tangle())\nsteps()\nassert first() is None"
    result = stanch.execute(stanch.python, stanch.write("job.py", source))
    assert result.status == 0, result.err
    assert all(words in result.err for words in ("leak[unbreakable-cycle]", "was given back"))


@pytest.mark.exhaustive
def test_no_worker_frees_its_parents_buffers(stanch):
    result = stanch.run(*torchrun(2), TESTS / "cases" / "warp_custom_op_ddp.py", options=CONTAIN)
    hazards = [finding for finding in result.findings if finding["kind"] == "fork-hazard"]
    assert hazards
    assert all(hazard["fork"]["children"] == 0 and hazard["containment"]["contained"] for hazard in hazards)


@pytest.mark.parametrize("name", by_cost(LOOK_ALIKES))
def test_healthy_case_prints_the_same(stanch, name):
    command = [*(torchrun(2) if CASES[name]["ranks"] > 1 else []), TESTS / "cases" / f"{name}.py"]
    result = stanch.run(*command, options=CONTAIN)
    assert result.verdict == "clean", result.err
    assert sorted(result.out.split()) == sorted(stanch.execute(stanch.python, *command).out.split())


GROWS = """
import os, signal, sys, time
def save(number, frame):
    print("saved", number, flush=True)
    os._exit(0)
signal.signal(signal.SIGUSR1, save), signal.signal(signal.SIGTERM, save)
kept = []
while len(kept) < 1000 and "idle" not in sys.argv:
    kept.append(b"x" * (1 << 20))
    print(len(kept), file=open("steps", "w"))
while "idle" in sys.argv:
    open("ready", "w").close(), time.sleep(0.01)
"""


def test_stop_at_signals_the_job_in_time(stanch):
    result = stanch.run_source(GROWS, options=["--stop-at", "100MiB", "--stop-signal", "USR1"])
    assert result.out == "saved 10\n"
    assert 80 < int((stanch.folder / "steps").read_text()) < 100
    assert "so --stop-at signalled the job" in result.notes["stopped-at"]
    assert load_report(stanch.files("report.json")[0].read_text())["verdict"] == "leak"


def test_stop_at_reaches_the_jobs_other_main_processes(stanch):
    job = f"{stanch.python} {stanch.write('job.py', GROWS)}"
    script = f"{job} idle & until [ -e ready ]; do sleep 0.1; done; {job}; wait"
    assert stanch.run_command("sh", "-c", script, options=["--stop-at=100M"]).out == 2 * "saved 15\n"


@pytest.mark.parametrize(
    "options", [["--stop-at=lots"], ["--stop-at=0"], ["--stop-signal=USR1"], ["--stop-at=1G", "--stop-signal=NO"]]
)
def test_bad_stop_options(stanch, options):
    result = stanch("run", *options, "true")
    assert (result.status, "--stop-" in result.err) == (125, True)


@pytest.mark.slow
def test_leak_is_named_however_soon_it_is_freed(stanch):
    source = (
        "import torch\nfor _ in range(60):\n    leaf = torch.zeros(1 << 20, requires_grad=True)\n    leaf.grad = -leaf"
    )
    assert stanch.run_source(source, options=["--contain"]).only("unbreakable-cycle")["containment"]["contained"]
