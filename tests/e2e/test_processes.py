"""Workers, forks and subprocesses."""

import pytest

from harness import HEALTHY, LEAK, exhaustive, path_of


def roles_of(item):
    return [process["role"] for process in item["processes"]]


@pytest.mark.parametrize("method", ["fork", exhaustive("spawn"), exhaustive("forkserver")])
def test_leak_in_dataloader_workers(stanch, method):
    result = stanch.run_source(f"""
        import torch
        class Memo(torch.utils.data.Dataset):
            seen = []
            def __len__(self):
                return 60
            def __getitem__(self, index):
                self.seen.append(torch.ones(1 << 18))
                return index
        if __name__ == "__main__":
            loader = torch.utils.data.DataLoader(Memo(), num_workers=2, multiprocessing_context="{method}")
            for epoch in range(1):
                for batch in loader:
                    batch.float().sum()
    """)
    finding = result.only("growth")
    assert "seen" in path_of(finding)
    assert roles_of(finding) == 2 * ["DataLoader worker"]
    assert sorted(roles_of(result.report)) == [*roles_of(finding), "main"]
    assert "in 2 DataLoader workers" in result.err


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_leak_in_a_multiprocessing_child(stanch, method):
    result = stanch.run_source(f"""
        import multiprocessing
        def work():
            kept = []
            for _ in range(30):
                kept.append(bytearray(1 << 20))
        if __name__ == "__main__":
            child = multiprocessing.get_context("{method}").Process(target=work)
            child.start()
            child.join()
    """)
    assert roles_of(result.only("growth")) == ["child"]


def test_leak_in_a_subprocess(stanch):
    result = stanch.run_source(f"import subprocess, sys\nsubprocess.run([sys.executable, '-c', {LEAK!r}])\n{HEALTHY}")
    assert roles_of(result.only("growth")) == ["subprocess"]


def test_helpers_add_no_noise(stanch):
    result = stanch.run_source(f"""
import os, subprocess, sys
os.system("true | cat")
subprocess.run(["cc", "--version"], capture_output=True)
subprocess.run([sys.executable, "-m", "json.tool", "--help"], capture_output=True)
{HEALTHY}""")
    assert (result.verdict, result.notes) == ("clean", {})


def test_child_does_not_report_what_it_inherited(stanch):
    result = stanch.run_source("""
        import os
        kept, parent = [], os.getpid()
        print(parent, flush=True)
        for step in range(60):
            block = bytearray(1 << 20)
            if os.getpid() == parent:
                kept.append(block)
            if step == 29 and os.fork():
                os.wait()
                break
    """)
    assert [process["pid"] for process in result.only("growth")["processes"]] == [int(result.out)]
    assert [process["judged"] for process in result.report["processes"]] == [True, True]


def test_small_shared_tensors_are_a_leak_of_descriptors(stanch):
    finding = stanch.run_source("""
        import torch
        kept = []
        for _ in range(30):
            kept.append(torch.zeros(16).share_memory_())
    """).only("growth")
    assert finding["descriptors_per_step"] == pytest.approx(1, rel=0.15)
    assert "in shared memory" in path_of(finding)


def test_tensors_mapped_from_a_file_count_as_mappings(stanch):
    (stanch.folder / "data").write_bytes(bytes(1 << 20))
    finding = stanch.run_source("""
        import torch
        kept = []
        for _ in range(400):
            kept.append(torch.from_file("data", size=1 << 18))
    """).only("growth")
    assert (finding["mappings_per_step"], finding["bytes"] < 1 << 20) == (pytest.approx(1, rel=0.05), True)
    assert "kept" in path_of(finding)


@pytest.mark.parametrize(
    ("before", "child", "hazard"),
    [("pass", "gc.collect()", "freed"), ("pass", "pass", "possible"), ("gc.collect()", "gc.collect()", None)],
)
def test_fork_hazard(stanch, before, child, hazard):
    result = stanch.run_source(f"""
        import gc, os
        gc.set_threshold(100000)
        def turn():
            ring = [bytearray(1 << 20)]
            ring.append(ring)
        for step in range(30):
            turn()
            if step == 19:
                {before}
                if not os.fork():
                    {child}
                    os._exit(0)
                os.wait()
    """)
    kinds = [finding["kind"] for finding in result.findings]
    assert kinds == ["collectable-cycle", "fork-hazard"][: 2 if hazard else 1]
    if hazard:
        assert result.findings[1]["fork"] == {"buffers": 20, "children": int(hazard == "freed"), "error": None}
        assert result.findings[1]["proved"] == (hazard == "freed")


def test_fragmentation_is_a_note(stanch):
    """The head of each block stays, so the hole behind it is too small for the next."""
    stanch.environment["MALLOC_MMAP_THRESHOLD_"] = str(16 << 20)
    result = stanch.run_source("""
        import ctypes
        libc = ctypes.CDLL(None)
        libc.malloc.restype = libc.realloc.restype = ctypes.c_void_p
        blocks = [None]
        for step in range(100):
            blocks.append(libc.malloc(2 << 20))
            ctypes.memset(blocks[-1], 1, 2 << 20)
            blocks[-2] = libc.realloc(ctypes.c_void_p(blocks[-2]), 8)
    """)
    assert result.verdict == "clean"
    assert "MiB per step" in result.notes["fragmentation"]


def test_copy_on_write_is_a_note(stanch):
    result = stanch.run_source("""
        import torch
        class Rows(torch.utils.data.Dataset):
            rows = ("x" * 200 + " ").join(map(str, range(400000))).split()
            def __len__(self):
                return 40
            def __getitem__(self, index):
                return torch.tensor(sum(map(len, self.rows[index * 10000 : (index + 1) * 10000])))
        for batch in torch.utils.data.DataLoader(Rows(), num_workers=1, multiprocessing_context="fork"):
            batch.float()
    """)
    assert result.verdict == "clean", result.err
    (note,) = [note for note in result.report["notes"] if note["code"] == "copy-on-write"]
    assert roles_of(note) == ["DataLoader worker"]


def test_workers_that_pile_up_are_growth(stanch):
    finding = stanch.run_source("""
        import torch
        iterators = []
        for _ in range(20):
            iterators.append(iter(torch.utils.data.DataLoader(range(100), num_workers=1)))
            next(iterators[-1])
    """).only("growth")
    assert "iterators" in path_of(finding)
    assert finding["processes_per_step"] == pytest.approx(1, rel=0.15)
    assert finding["bytes_per_step"] > 1 << 20


@pytest.mark.exhaustive
@pytest.mark.parametrize("leaks", [False, True])
def test_two_hundred_short_lived_workers(stanch, leaks):
    result = stanch.run_source(f"""
        import torch
        class Memo(torch.utils.data.Dataset):
            seen = []
            def __len__(self):
                return 24
            def __getitem__(self, index):
                self.seen[len(self.seen) * {leaks} :] = [torch.ones(1 << 16)]
                return index
        loader = torch.utils.data.DataLoader(Memo(), num_workers=2, multiprocessing_context="fork")
        for epoch in range(100):
            for batch in loader:
                batch.float()
    """)
    assert roles_of(result.report).count("DataLoader worker") == 200
    assert len(stanch.files("*.graph")) < 50
    if leaks:
        assert roles_of(result.only("growth")) == 200 * ["DataLoader worker"]
    else:
        assert result.verdict == "clean", result.err


@pytest.mark.exhaustive
def test_short_worker_is_judged_although_its_parent_no_longer_tracks_small_objects(stanch):
    result = stanch.run_source("""
        import stanch, torch
        class Memo(torch.utils.data.Dataset):
            seen = []
            def __len__(self):
                return 12
            def __getitem__(self, index):
                self.seen.append(torch.ones(1 << 16))
                return index
        loader = torch.utils.data.DataLoader(Memo(), num_workers=1, multiprocessing_context="fork")
        for step in range(100):
            labels = list(map(str, range(5000)))
            stanch.step()
            for batch in loader if step % 11 == 0 else []:
                batch.float()
    """)
    assert roles_of(result.only("growth")) == 10 * ["DataLoader worker"]


def test_workers_that_are_started_once_are_no_pile(stanch):
    result = stanch.run_source("""
        import multiprocessing, time
        start, done = time.monotonic(), multiprocessing.Event()
        crew = [multiprocessing.Process(target=done.wait) for _ in range(16)]
        for worker in crew:
            worker.start()
        time.sleep(2 * (time.monotonic() - start))
        done.set()
    """)
    assert not result.findings


def test_worker_with_a_second_leak_gets_its_own_snapshot(stanch):
    source = """
        import multiprocessing
        def work(number):
            meant, forgotten = [], []
            for _ in range(20):
                meant.append(bytearray(1 << 20))
                forgotten.append(bytearray((number == 9) << 18))
        for number in range(10):
            child = multiprocessing.get_context("fork").Process(target=work, args=[number])
            child.start()
            child.join()
    """
    result = stanch.run_source(source, options=["--suppressions", stanch.write("rules", "growth: meant")])
    assert "forgotten" in path_of(result.only("growth"))


@pytest.mark.exhaustive
def test_worker_is_counted_by_its_own_loop_and_not_by_its_queues(stanch):
    result = stanch.run_source("""
        import torch
        class Clips(torch.utils.data.Dataset):
            decoded = []
            def __len__(self):
                return 1200
            def __getitem__(self, index):
                self.decoded.append(bytearray(1 << 15))
                return torch.ones(64), index
        for batch in torch.utils.data.DataLoader(Clips(), batch_size=4, num_workers=1):
            pass
    """)
    result.only("growth")
    assert "loop at torch/utils/data/_utils/worker.py" in result.err
