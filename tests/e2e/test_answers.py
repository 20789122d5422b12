"""An answer names all that must let go and the line to edit, and says no more than is known."""

import re
import textwrap

import pytest

from harness import PROGRAMS, exhaustive, path_of
from truths import bytes_freed


def line_of(stanch, stack):
    own = next(frame for frame in stack if frame["file"].endswith("job.py"))
    return (stanch.folder / "job.py").read_text().splitlines()[own["line"] - 1].strip()


@pytest.mark.parametrize("seed", [1, *map(exhaustive, range(2, 25))])
def test_random_holders_are_all_named_and_free_the_memory(stanch, seed):
    result = stanch.run(PROGRAMS / "random_holders.py", seed)
    assert sorted(holder["name"] for holder in result.findings[0]["holders"]) == result.out.split(), result.err
    total = sum(finding["bytes"] for finding in result.findings)
    assert bytes_freed(stanch, PROGRAMS / "random_holders.py", seed) >= 0.9 * total


def test_second_holder_is_in_every_format_and_in_the_stored_findings(stanch):
    source = """
        rows, by_step = [], {}
        for step in range(30):
            row = bytearray(1 << 20)
            rows.append(row)
            by_step[step] = row
    """
    result = stanch.run_source(source, options=["--html", "page.html"])
    finding = result.only("growth")
    stores = {holder["name"]: holder["stored_source"] for holder in finding["holders"]}
    assert stores == {"rows": "rows.append(row)", "by_step": "by_step[step] = row"}
    assert finding["holders"][0]["path"] == finding["path"]
    assert finding["counted_at_step"] - int(re.search(r"(\d+) items", path_of(finding))[1]) in (0, 1)
    for shown in result.err, (stanch.folder / "page.html").read_text():
        assert all(words in shown for words in ["and also held by", "items counted at turn", *stores.values()])
    for graph in stanch.files("*.graph"):
        graph.unlink()
    assert stanch.report().findings == result.findings


STORES = {
    "set": ("kept = set()", "kept.add(Item())"),
    "dict": ("kept = {}", "kept[step] = Item()"),
    "attributes": ("kept = Item()", "setattr(kept, f'item{step}', Item())"),
    "inner list": ("kept = {'a': [], 'b': []}", "kept['ab'[step % 2]].append(Item())"),
    "replaced": ("kept = b''", "kept = kept + bytes(1 << 20)"),
}


@pytest.mark.parametrize("shape", STORES)
def test_line_that_stores(stanch, shape):
    start, store = STORES[shape]
    finding = stanch.run_source(f"""
        class Item:
            def __init__(self):
                self.data = bytearray(1 << 20)
        {start}
        for step in range(40):
            {store}
    """).only("growth")
    assert line_of(stanch, finding["stored_at"]) == store
    assert len(finding["holders"]) == 1


def test_line_that_made_the_container_is_not_taken_for_the_one_that_stores(stanch):
    finding = stanch.run_source("""
        import collections
        kept = collections.deque()
        for step in range(12):
            kept.append(bytearray(1 << 20))
    """).only("growth")
    assert finding["stored_at"] is None


LINKS = "".join(
    f"class Link{letter}: pass\n" for letter in [a + b for a in "abcdefgh" for b in "abcde"]
) + textwrap.dedent("""
    kinds = [kind for name, kind in sorted(globals().items()) if name.startswith("Link")]
    def chain(end):
        for kind in kinds:
            link = kind()
            vars(link)["onward"] = end
            end = link
        return end
""")


def test_short_path_keeps_what_grows(stanch):
    source = """
        class Store:
            def __init__(self):
                self.rows = []
        def find(link):
            while not isinstance(link, Store):
                link = link.onward
            return link
        top = chain(Store())
        for step in range(30):
            row = chain(bytearray(1 << 20))
            find(top).rows.append(row)
    """
    finding = stanch.run_source(LINKS + textwrap.dedent(source)).only("growth")
    grows = [index for index, hop in enumerate(finding["path"]) if hop.get("grows")]
    assert [finding["path"][index - 1]["via"] for index in grows] == ["rows"]
    assert len(finding["path"]) <= 30
    assert sum(int(count) - 1 for count in re.findall(r"\.\.\. (\d+) more", path_of(finding))) == 84 - len(
        finding["path"]
    )


def test_short_cycle_keeps_the_edge_that_closes_it(stanch):
    source = """
        import gc
        gc.disable()
        class Owner:
            def close(self, link):
                self.partner = link
        for step in range(30):
            owner = Owner()
            start = chain(owner)
            start.data = bytearray(1 << 20)
            owner.close(chain(start))
    """
    finding = stanch.run_source(LINKS + textwrap.dedent(source)).only("collectable-cycle")
    assert [hop["via"] for hop in finding["path"] if hop.get("closes_cycle")] == ["partner"]
    assert finding["cycle"] == {"hops": 18, "closed_in": "user"}


def test_advice_is_about_what_grows_and_not_the_root(stanch):
    finding = stanch.run_source("""
        import atexit, weakref
        class Log:
            def __init__(self):
                self.entries = []
            def flush(self):
                pass
        def open_log():
            log = Log()
            atexit.register(log.flush)
            return weakref.proxy(log)
        log = open_log()
        for step in range(30):
            log.entries.append(bytearray(1 << 20))
    """).only("growth")
    assert "atexit" in path_of(finding)
    assert finding["advice"].startswith("entries gains items")


def test_a_librarys_cycle_is_not_the_users_for_sharing_a_name(stanch):
    library = """
        class Figure:
            def __init__(self):
                self.pixels, self.axes = bytearray(1 << 20), Axes(self)
        class Axes:
            def __init__(self, figure):
                self.figure = figure
        def subplots():
            return Figure()
    """
    stanch.write("site-packages/plots/__init__.py", library)
    stanch.environment["PYTHONPATH"] = str(stanch.folder / "site-packages")
    result = stanch.run_source("""
        import gc, plots
        gc.disable()
        class Preview:
            def draw(self):
                self.figure = plots.subplots()
                self.axes = self.figure.axes
        preview = Preview()
        for step in range(30):
            preview.draw()
    """)
    finding = result.only("collectable-cycle")
    assert finding["cycle"]["closed_in"] == "library"
    assert "gc.collect()" in finding["advice"]
    assert "your own code" not in result.err
    assert "inside plots/__init__.py" in result.err


def test_a_guess_says_so_and_follows_a_larger_certainty(stanch):
    result = stanch.run_source("""
        import ctypes, gc
        gc.disable()
        libc = ctypes.CDLL(None)
        libc.malloc.restype = None
        for step in range(30):
            libc.malloc(1 << 18)
            ring = [bytearray(1 << 20)]
            ring.append(ring)
    """)
    assert [(one["kind"], one["proved"]) for one in result.findings] == [
        ("collectable-cycle", True),
        ("native-leak", False),
    ]
    assert result.findings[0]["cycle"]["closed_in"] == "user"
    assert "nothing seems to point to" in result.err
    assert "help, if so:" in result.err
    assert result.findings[1]["path"][0]["object"].startswith("native block from libffi")


@pytest.mark.exhaustive
def test_endless_recompilation_is_named(stanch):
    result = stanch.run_source("""
        import torch
        torch._dynamo.config.recompile_limit = 100
        layer = torch.nn.Linear(64, 64)
        optimizer = torch.optim.SGD(layer.parameters(), lr=0.1)
        forward = torch.compile(lambda batch, tag: layer(batch) * len(tag), backend="aot_eager")
        for step in range(24):
            forward(torch.ones(8, 64), f"step {step}").mean().backward()
            optimizer.step()
    """)
    assert "compiling again and again" in result.findings[0]["advice"]
    assert [finding["kind"] for finding in result.findings].count("growth") == 1
    assert "your own code" not in result.err


def test_a_full_buffer_is_not_blamed_for_what_it_shares(stanch):
    finding = stanch.run_source("""
        import collections
        recent, results = collections.deque(maxlen=30), {"train": []}
        for step in range(70):
            row = bytearray(1 << 19)
            recent.append(row)
            results["train"].append(row)
    """).only("growth")
    assert finding["holders"][0]["name"] == "results"


@pytest.mark.slow
def test_pybinds_table_for_keep_alive_is_no_holder(stanch):
    finding = stanch.run_source("""
        import torch
        torch.jit.save(torch.jit.trace(torch.nn.Linear(512, 512), torch.ones(512)), "model.ts")
        loaded = {}
        for tenant in range(30):
            loaded[tenant] = torch.jit.load("model.ts")
            loaded[tenant](torch.ones(512))
    """).findings[0]
    assert [holder["name"] for holder in finding["holders"]] == ["loaded"]


def test_holder_of_some_blocks_joins_the_finding_of_the_holder_of_all(stanch):
    source = """
        rows, even = [], []
        for step in range(40):
            row = bytearray(1 << 20)
            rows.append([[row]])
            if step % 2 == 0:
                even.append(row)
    """
    finding = stanch.run_source(source).only("growth")
    assert [holder["name"] for holder in finding["holders"]] == ["rows", "even"]
    assert finding["bytes_per_step"] == pytest.approx(1 << 20, rel=0.1)


def test_sample_of_a_bounded_buffer_does_not_make_it_a_leak(stanch):
    source = """
        import collections
        replay = collections.deque(maxlen=400)
        for step in range(100):
            replay.append((bytearray(100_000), step))
            frames = tuple(replay[len(replay) * part // 4][0] for part in range(4))
    """
    result = stanch.run_source(source)
    assert (result.verdict, "bounded" in result.notes) == ("clean", True), result.err
