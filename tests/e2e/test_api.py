"""The Python API. Each script runs in a process of its own, with no preload unless the test says so."""

import ctypes.util
import json
import sys

import pytest

from harness import path_of


def test_check_finds_a_leak_of_a_few_hundred_bytes(stanch):
    stanch.python_source("""
        import stanch, torch
        kept = []
        report = stanch.check(lambda: kept.append(torch.zeros(2, 3)))
        (finding,) = report.findings
        assert (report.verdict, finding.kind, finding["device"], len(kept)) == ("leak", "growth", "cpu", 13)
        assert finding.path[0].via == "kept" and finding.allocated_at[0].line == 4
        assert str(finding) in str(report) and "10 repeats" in str(report)
        assert stanch.check(lambda: kept.append(torch.zeros(2, 3)), tolerance=4096).verdict == "clean"
        assert stanch.check(lambda: torch.zeros(999).sum()).verdict == "clean"
    """)


def test_check_repeats_more_for_a_leak_at_only_some_calls(stanch):
    stanch.python_source("""
        import itertools, stanch
        def check(leaks_at):
            kept, calls = [], itertools.count(1)
            report = stanch.check(lambda: leaks_at(next(calls)) and kept.append(bytearray(1 << 20)), warmup=0)
            return report.verdict, next(calls) - 1
        for every in (2, 3, 4, 5):
            assert check(lambda call: call % every == 0) == ("leak", 8 * every), every
        assert check(lambda call: call <= 4) == ("clean", 10)
        assert check(lambda call: call in (3, 6, 9, 12)) == ("clean", 19)
        verdict, calls = check(lambda call: call in (4, 8, 16, 32, 64))
        assert verdict != "clean" and calls == 80
    """)


def test_check_takes_no_table_that_garbage_has_swollen_for_a_leak(stanch):
    stanch.python_source("""
        import gc, stanch, weakref
        listed = weakref.WeakSet()
        class Node:
            def __init__(self, data):
                self.data, self.me = data, self
                listed.add(self)
        class Edge(Node):
            pass
        def litters():
            for _ in range(10):
                Node(bytearray(2000))
            for _ in range(10):
                Edge(bytearray(2000))
        gc.set_threshold(100_000)
        report = stanch.check(litters)
        assert report.verdict == "clean", report
    """)


def test_garbage_hides_no_small_leak_from_check(stanch):
    stanch.python_source("""
        import itertools, stanch
        def litters_once(call):
            ring = [bytearray(400_000 * (call == 2))]
            ring.append(ring)
        def drops_a_file(call):
            ring = [open(__file__, "rb")]
            ring.append(ring)
        for litter in litters_once, drops_a_file, litters_once, drops_a_file:
            kept, calls = [], itertools.count()
            def leaks():
                litter(next(calls))
                kept.append(bytes(300))
            report = stanch.check(leaks)
            assert "growth" in [finding.kind for finding in report.findings], report
    """)


def test_check_runs_no_collection_that_its_caller_has_turned_off(stanch):
    stanch.python_source("""
        import gc, itertools, stanch
        calls = itertools.count(1)
        def rarely_litters():
            if next(calls) in (4, 8, 16, 32, 64):
                cycle = [bytearray(1 << 20)]
                cycle.append(cycle)
        gc.disable()
        collections = [generation["collections"] for generation in gc.get_stats()]
        assert stanch.check(rarely_litters, warmup=0).verdict != "clean"
        assert [generation["collections"] for generation in gc.get_stats()] == collections
    """)


def test_check_takes_no_saved_leaf_for_a_lost_reference(stanch):
    stanch.python_source("""
        import stanch, torch
        def forward():
            model = torch.nn.Sequential(torch.nn.Linear(16, 32), torch.nn.BatchNorm1d(32), torch.nn.ReLU())
            with torch.autograd.graph.saved_tensors_hooks(lambda tensor: tensor, lambda tensor: tensor):
                model(torch.randn(4, 16)).softmax(1)
        report = stanch.check(forward)
        assert [finding.kind for finding in report.findings] == ["unbreakable-cycle"], report
    """)


def test_check_knows_the_hooks_of_a_parameter(stanch):
    stanch.python_source("""
        import stanch, torch
        model = torch.nn.Linear(4, 4)
        for register in model.weight.register_hook, model.bias.register_post_accumulate_grad_hook:
            (finding,) = stanch.check(lambda: register(lambda _, mask=torch.ones(999): None)).findings
            assert "handle.remove()" in str(finding), finding
    """)


def test_check_knows_the_limit_on_shared_storages(stanch):
    stanch.python_source("""
        import stanch, torch
        loader = torch.utils.data.DataLoader(torch.randn(64, 16), 16, num_workers=1)
        report = stanch.check(lambda: [batch.sum() for batch in loader])
        assert (report.verdict, [note.code for note in report.notes]) == ("clean", ["bounded"]), report
    """)


def test_check_names_its_own_callers_each_time(stanch):
    stanch.python_source("""
        import stanch
        kept = []
        def leaks():
            kept.append([str(number) * 9 for number in range(500)])
        def callers():
            [finding] = stanch.check(leaks).findings
            return {place.function for place in finding.allocated_at}
        def first():
            return callers()
        def second():
            return callers()
        assert {"first", "second"} & first() == {"first"}
        assert {"first", "second"} & second() == {"second"}
    """)


def test_check_notes_growth_within_its_tolerance_in_its_own_terms(stanch):
    stanch.python_source("""
        import stanch
        kept = []
        report = stanch.check(lambda: kept.append(bytearray(8192)), tolerance=1 << 20)
        [note] = report.notes
        assert report.verdict == "clean" and "too little for a finding" in note.message, report
        assert "--min-rate" not in str(report) and "stanch.step()" not in str(report), report
    """)


def test_check_blames_the_later_of_two_lines_that_call_a_helper(stanch):
    stanch.python_source("""
        import stanch
        kept = []
        def make(sink):
            sink(bytes(size))
        def work():
            for _ in healthy:
                make(len)
            for _ in leaking:
                make(keep)
        size, keep, healthy, leaking = 300, kept.append, [0] * 1000, [0] * 100
        [finding] = stanch.check(work).findings
        assert finding.allocated_at[1].line - work.__code__.co_firstlineno == 4, finding
    """)


def test_check_takes_no_old_garbage_for_a_rare_leak(stanch):
    stanch.python_source("""
        import gc, itertools, stanch
        calls = itertools.count(-2)
        def litters():
            call = next(calls)
            ring = [bytearray(1 << 16 if call == 0 else 1 << 13 if call in (4, 8, 16, 32, 64) else 0)]
            ring.append(ring)
            if call > 0 and ring[0]:
                gc.collect(1)
        report = stanch.check(litters)
        assert report.verdict == "clean", report
    """)


def test_check_reports_garbage_only_if_it_holds_more_than_small_objects(stanch):
    stanch.python_source("""
        import inspect, stanch
        def harness(payload=0):
            frames = [inspect.stack() for _ in range(20)]
            frames.append((frames, bytearray(payload)))
        assert stanch.check(harness).verdict == "clean"
        assert [finding.kind for finding in stanch.check(lambda: harness(1 << 20)).findings] == ["collectable-cycle"]
        def drops_a_file():
            ring = [open(__file__, "rb", buffering=0)]
            ring.append(ring)
        assert stanch.check(drops_a_file).verdict == "leak"
    """)


def test_check_takes_the_snapshots_that_it_lacks(stanch):
    """A buffer that was full before the check seems to grow, and it takes two to tell."""
    stanch.python_source("""
        import stanch
        for gain, verdict in ((0, "clean"), (1, "leak")):
            older = [bytearray(1 << 16) for _ in range(200)]
            def swap():
                older.pop(0)
                older.extend(bytearray(1 << 16) for _ in range(1 + gain))
            assert (report := stanch.check(swap, warmup=0)).verdict == verdict, report
    """)


def test_a_class_holds_its_own_names(stanch):
    stanch.python_source("""
        import stanch
        kept = []
        def define():
            kept.append(type("Row" * 400 + str(len(kept)), (), {"__slots__": ["a" * 999 + str(len(kept))]}))
        assert [finding.kind for finding in stanch.check(define).findings] == ["growth"]
    """)


def test_classes_that_wait_for_a_full_collection_are_no_growth(stanch):
    stanch.python_source("""
        import gc, stanch
        class Base:
            pass
        def define():
            classes = [type("Row", (Base,), {}) for _ in range(12)]
            gc.collect(1)
        assert (report := stanch.check(define)).verdict == "clean", report
    """)


def test_check_in_a_worker_is_about_that_process(stanch):
    out = stanch.python_source("""
        import multiprocessing, os, stanch
        kept = []
        def work():
            (process,) = stanch.check(lambda: kept.append(bytearray(1 << 20))).findings[0].processes
            print(process.pid == os.getpid(), process.role)
        stanch.check(list)
        multiprocessing.get_context("fork").Process(target=work).start()
    """)
    assert out == "True main\n"


def test_leaks_in_pytorch_that_have_no_report_are_known(stanch):
    out = stanch.python_source("""
        import contextlib, stanch, torch, warnings
        warnings.simplefilter("ignore")
        def flatten():
            with contextlib.suppress(RuntimeError):
                torch._C._jit_flatten({"image": torch.ones(999), "meta": object()})
        def unflatten():
            torch._C._jit_unflatten(*torch._C._jit_flatten({"image" * 999: torch.ones(1)}))
        def get_data():
            torch.masked.masked_tensor(torch.ones(1 << 16), torch.ones(1 << 16) > 0).get_data()
        for leak in (flatten, unflatten, get_data):
            print([finding.known_leak.description[:22] for finding in stanch.check(leak).findings])
    """)
    assert out == "['the JIT keeps the item']\n['the JIT keeps a refere']\n['MaskedTensor.get_data(']\n"


def test_a_known_leak_with_no_report_has_empty_strings(stanch):
    out = stanch.python_source("""
        import stanch, torch
        flat = lambda: torch._C._jit_flatten({"image" * 999: torch.ones(1)})
        (finding,) = stanch.check(lambda: torch._C._jit_unflatten(*flat())).findings
        print([finding.known_leak[field] for field in ("report", "free_release")])
    """)
    assert out == "['', '']\n"


@pytest.mark.slow
def test_those_of_hooks_futures_and_bindings_are_known_too(stanch):
    out = stanch.python_source("""
        import contextlib, copy, stanch, torch
        from torch.autograd.graph import register_multi_grad_hook
        from torch.futures import Future
        leaf = lambda: torch.ones(64, 64, requires_grad=True)
        model, lasting = torch.nn.Linear(64, 64), leaf()
        model.register_full_backward_hook(lambda *_: None)
        register_multi_grad_hook([lasting], len, mode="any")
        def storage():
            with contextlib.suppress(RuntimeError):
                torch.UntypedStorage([1] * 9999 + [None])
        def post_accumulate():
            weight = leaf()
            weight.register_post_accumulate_grad_hook(lambda _: weight.shape)
        def failed_future():
            future, batch = Future(), leaf()
            future.set_exception(ValueError())
            with contextlib.suppress(ValueError):
                future.wait()
        for leak in (
            lambda: copy.deepcopy(torch.Generator()),
            storage,
            lambda: register_multi_grad_hook([leaf()], len),
            lambda: [lasting.sum().backward() for _ in range(100)],
            lambda: torch.autograd.grad(model(leaf()).square().sum(), model.weight, create_graph=True),
            post_accumulate,
            failed_future,
            lambda: Future().add_done_callback(lambda _, batch=leaf(): None),
        ):
            print(*(" ".join(each.known_leak.description.split()[:2]) for each in stanch.check(leak).findings))
    """)
    assert out.splitlines() == [
        "Generator.__setstate__ keeps",
        "a storage",
        "register_multi_grad_hook captures",
        "register_multi_grad_hook remembers",
        "a module's",
        "a tensor",
        "a failed",
        "a Future",
    ]


def test_the_sources_that_fx_keeps_are_known_and_can_be_suppressed(stanch):
    stanch.write("known", "growth: _EvalCacheLoader\ngrowth: module linecache")
    stanch.python_source("""
        import stanch, torch
        model = torch.nn.Sequential(*(torch.nn.ReLU() for _ in range(30)))
        report = stanch.check(lambda: torch.fx.symbolic_trace(model))
        assert report.findings[0].known_leak.description.startswith("torch.fx keeps"), report
        stanch.assert_no_leak(lambda: torch.fx.symbolic_trace(model), suppressions=["known"])
    """)


def test_check_takes_suppressions(stanch):
    stanch.write("known", "growth: kept")
    stanch.python_source("""
        import pytest, stanch
        kept = []
        assert stanch.check(lambda: kept.append(bytearray(1 << 20)), suppressions="known").json["suppressed"] == 1
        pytest.raises(ValueError, stanch.check, list, suppressions=["job.py"]).match("line 2")
    """)


def test_assert_no_leak(stanch):
    stanch.python_source("""
        import pickle, pytest, stanch
        kept = []
        stanch.assert_no_leak(lambda: bytearray(1 << 20))
        with pytest.raises(stanch.LeakError, match="kept") as caught:
            stanch.assert_no_leak(lambda: kept.append(bytearray(1 << 20)))
        assert pickle.loads(pickle.dumps(caught.value)).report.findings[0].kind == "growth"
        with pytest.raises(stanch.Inconclusive, match="3 steps"):
            stanch.assert_no_leak(list, repeat=3)
        assert issubclass(stanch.LeakError, AssertionError) and issubclass(stanch.Inconclusive, AssertionError)
    """)


def test_bad_input_and_exceptions_leave_nothing_behind(stanch):
    stanch.environment["TMPDIR"] = str(stanch.write("temporary/empty", "").parent)
    stanch.python_source("""
        import os, pytest, stanch
        for error, call in [
            (TypeError, lambda: stanch.check(5)),
            (TypeError, lambda: stanch.check(list, repeat="9")),
            (ValueError, lambda: stanch.check(list, warmup=-1)),
            (ValueError, lambda: stanch.top(0)),
            (RuntimeError, lambda: stanch.watch().report),
            (ZeroDivisionError, lambda: stanch.check(lambda: 1 / 0)),
        ]:
            pytest.raises(error, call)
        assert stanch.check(list).verdict == "clean"
        assert os.listdir("temporary") == ["empty"]
    """)


def test_calibration_is_out_of_reach_of_modes_and_pack_hooks(stanch):
    stanch.python_source("""
        import stanch, torch
        from torch.utils._python_dispatch import TorchDispatchMode
        seen = []
        class Spy(TorchDispatchMode):
            def __torch_dispatch__(self, func, types, args=(), kwargs=None):
                seen.append(func)
        with Spy(), torch.device("meta"), torch.autograd.graph.saved_tensors_hooks(seen.append, seen.append):
            assert stanch.check(list).verdict == "clean"
        assert not seen
    """)


def test_buffer_that_was_full_before_the_start_is_no_leak(stanch):
    stanch.python_source("""
        import collections, stanch, torch
        buffer = collections.deque((torch.zeros(1 << 16) for _ in range(200)), maxlen=200)
        with stanch.watch() as watch:
            for step in range(40):
                buffer.append(torch.zeros(1 << 16))
                stanch.step()
        assert watch.report.verdict == "clean", watch.report
    """)


def test_classes_that_wait_for_the_collector_are_no_growth_of_their_base(stanch):
    out = stanch.python_source("""
        import gc, stanch
        class Base: pass
        def define():
            for _ in range(30):
                class Local(Base): pass
        gc.disable()
        print([finding.kind for finding in stanch.check(define).findings])
    """)
    assert out == "['collectable-cycle']\n"


BLOCK, WORDS = "bytearray(256 << 10)", "[f'word {step} {i}' for i in range(2000)]"


@pytest.mark.parametrize(
    ("item", "turn", "verdict"),
    [
        pytest.param(BLOCK, "older.pop(); kept.append(make(step))", "leak", id="another list drains"),
        pytest.param(BLOCK, "older.pop(0); older += [make(step), make(step)]", "leak", id="two in, one out"),
        pytest.param(BLOCK, "older.pop(0); older.append(make(step))", "clean", id="full buffer"),
        pytest.param(BLOCK, "if step % 3 == 0: older[step] = make(step)", "clean", id="that turns at some steps"),
        pytest.param(BLOCK, "older[step] = make(step); kept.append(bytes(65536))", "leak", id="with a leak beside it"),
        pytest.param(WORDS, "older.pop(0); older.append(make(step))", "clean", id="of small objects"),
        pytest.param(WORDS, "older.pop(); kept.append(make(step))", "leak", id="that move to another list"),
    ],
)
def test_second_snapshot_tells_growth_from_replacement(stanch, item, turn, verdict):
    out = stanch.python_source(f"""
        import stanch
        make = lambda step: {item}
        older, kept = [make(step) for step in range(50)], []
        with stanch.watch() as watch:
            for step in range(40):
                {turn}
                stanch.step()
        print(watch.report.verdict)
    """)
    assert out.split() == [verdict]


def test_older_holder_in_another_threads_heap(stanch):
    stanch.python_source("""
        import stanch, threading, torch
        futures = []
        thread = threading.Thread(target=lambda: futures.append(torch.futures.Future()))
        thread.start(), thread.join()
        def wait():
            payload = torch.zeros(1 << 16)
            futures[0].add_done_callback(lambda _: payload)
        (finding,) = stanch.check(wait).findings
        assert (finding.kind, finding.path[0].via) == ("growth", "futures"), finding
    """)


@pytest.mark.skipif(not ctypes.util.find_library("jemalloc"), reason="jemalloc is not installed")
def test_late_start_over_another_malloc(stanch):
    stanch.environment["LD_PRELOAD"] = ctypes.util.find_library("jemalloc")
    stanch.python_source("""
        import stanch
        kept = []
        assert stanch.check(lambda: kept.append(bytearray(1 << 20))).findings[0].path[0].via == "kept"
        assert "may be missing" in str(stanch.why(kept))
    """)


def test_api_under_stanch_run_hides_nothing_from_it(stanch):
    result = stanch.run_source("""
        import stanch
        kept = []
        assert stanch.check(list).verdict == "clean"
        with stanch.watch() as watch:
            for step in range(20):
                kept.append(bytearray(1 << 20))
            assert stanch.why(kept).holders[0].path[0].via == "kept"
        assert watch.report.verdict == "leak"
    """)
    assert "kept" in path_of(result.only("growth"))


def test_a_clean_check_in_each_step_does_not_vouch_for_the_loop(stanch):
    stanch.python_source("""
        import stanch
        kept = []
        def step():
            stanch.check(list)
            kept.append(bytearray(1 << 20))
        with stanch.watch() as watch:
            for _ in range(12):
                step()
                stanch.step()
        for report in (watch.report, stanch.check(step)):
            assert report.verdict == "inconclusive" and "outside the loop" in report.notes[-1].message, report
        with stanch.watch() as watch:
            for _ in range(3):
                for _ in range(20):
                    stanch.step()
                step()
        assert watch.report.verdict == "inconclusive", watch.report
        with stanch.watch() as watch:
            for number in range(30):
                if number in (4, 28):
                    stanch.check(list)
                stanch.step()
        assert watch.report.verdict == "clean", watch.report
    """)


def test_why_names_every_holder_through_cpp_too(stanch):
    out = stanch.python_source("""
        import json, stanch, torch, weakref
        def holders(answer):
            return sorted([hop.via for hop in holder.path[:-1]] for holder in answer.holders)
        hidden = torch.ones(999, requires_grad=True).exp()
        hidden.me = hidden
        loss, cache, reference = (hidden * hidden).sum(), {"<b>": hidden}, weakref.ref(hidden)
        del hidden
        answer = stanch.why(reference)
        assert "&lt;b&gt;" in answer._repr_html_() and repr(answer) == str(answer)
        print(json.dumps([holders(answer), holders(stanch.why(cache.pop("<b>"))), holders(stanch.why(bytes(999)))]))
    """)
    through_history = ["loss", "grad_fn", "next_functions", "saved_tensors"]
    assert json.loads(out) == [[["cache", "['<b>']"], through_history], [through_history], []]


def test_why_of_what_is_dead_or_gone(stanch):
    stanch.python_source("""
        import ctypes, gc, stanch, weakref
        class Box:
            pass
        gc.disable()
        box = Box()
        box.me, reference = box, weakref.ref(box)
        del box
        assert "gc.collect() will free it" in stanch.why(reference).holders[0].hint
        gc.collect()
        assert "has been freed" in str(stanch.why(reference))
        box = Box()
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(box))
        assert "1 of its references belongs to nothing" in str(stanch.why(box))
    """)


def test_why_of_a_shared_object_blames_neither_stanch_nor_native_code(stanch):
    stanch.python_source("""
        import gc, stanch, torch
        gc.disable()
        assert not [holder for holder in stanch.why(5).holders if holder.hint]
        assert "StanchProbe" not in str(stanch.why(torch.autograd.function.BackwardCFunction))
    """)


def test_top_goes_by_what_would_be_freed(stanch):
    stanch.python_source("""
        import stanch
        shared = bytearray(50 << 20)
        small, large = [shared, bytearray(30 << 20)], [shared, *(bytearray(10 << 20) for _ in range(7))]
        top = [(holder.path[0].via, holder.bytes >> 20) for holder in stanch.top(3).holders]
        assert top == [("large", 70), ("shared", 50), ("small", 30)], top
    """)


@pytest.mark.slow
def test_notebook_names_the_output_cache_and_a_stored_traceback(stanch):
    from jupyter_client.manager import KernelManager

    manager = KernelManager(transport="ipc", ip=str(stanch.folder / "kernel"))
    manager.kernel_spec.argv[0] = sys.executable
    manager.start_kernel(cwd=stanch.folder, env={**stanch.environment, "IPYTHONDIR": str(stanch.folder)})
    client = manager.client()

    def cell(source):
        shown = []
        client.execute_interactive(source, timeout=300, output_hook=lambda message: shown.append(message["content"]))
        return next((content["data"] for content in shown if "data" in content), None)

    try:
        client.start_channels()
        client.wait_for_ready(timeout=300)
        cell("import stanch, torch, weakref\nresult = torch.zeros(30 << 20)\nshown = weakref.ref(result)\nresult")
        cell(
            "del result\ndef train():\n global local\n batch = torch.zeros(20 << 20)\n"
            " local = weakref.ref(batch)\n 1 / 0\ntrain()"
        )
        assert "output cache" in cell("stanch.why(shown)")["text/plain"]
        assert "stored traceback" in cell("stanch.why(local)")["text/html"]
        top = " ".join(cell("stanch.top(2)")["text/plain"].split())
        assert (
            top.index("120 MiB on") < top.index("output cache") < top.index("80 MiB on") < top.index("stored traceback")
        )
        cell("%load_ext stanch")
        cell("kept = []\ndef work():\n    row = bytearray(1 << 20)\n    kept.append(row)")
        report = cell("%%stanch\nfor turn in range(30):\n    work()")["text/plain"]
        assert "allocated at cell 7, line 3 in work\n      row = bytearray(1 << 20)" in report
        assert "stored at cell 7, line 4 in work\n      kept.append(row)" in report
        assert "the turn loop at cell 8, line 2" in report
        assert "output cache" in cell("%why shown")["text/plain"]
        assert cell("%why kept[3]")["text/plain"].startswith("bytearray has 1 holder\n")
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
