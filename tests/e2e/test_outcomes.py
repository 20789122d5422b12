"""Which loop a rise follows, and whether it is a finding, a note or nothing."""

import pytest

from harness import path_of

MIB = 1 << 20
WORK = """
import asyncio, collections, functools, gc, queue, random, threading
kept = []
def work(steps=1):
    for step in range(steps):
        batch = bytes(1 << 16)
        total = len(batch + batch)
"""


def judge(stanch, source, **options):
    return stanch.run_source(WORK + source, **options)


def note_of(result, code):
    assert result.verdict == "clean", result.err
    (note,) = (note for note in result.report["notes"] if note["code"] == code)
    return note


@pytest.mark.parametrize("folds", [3, 5])
@pytest.mark.parametrize("call", ["main()", "main(); print('done')"])
def test_a_few_folds_that_keep_their_models_leak_by_the_fold(stanch, folds, call):
    source = f"""
def main():
    models = []
    for fold in range({folds}):
        model = bytearray(12 << 20)
        models.append(model)
        work(200)
{call}
"""
    result = judge(stanch, source)
    finding = result.only("growth")
    assert "models" in path_of(finding)
    assert finding["bytes"] == pytest.approx(folds * 12 * MIB, rel=0.01)
    assert "12 MiB per turn of the fold loop at job.py:11" in result.err


@pytest.mark.parametrize(
    "loop",
    [
        "for fold in range(3):\n model = bytearray(12 << 20); work(20); best = model if fold == 0 else best",
        "for size in (8, 16, 32, 64):\n batch = bytearray(size << 20); work(20)",
        "for epoch in range(4):\n kept.clear()\n for batch in range(20 + 10 * epoch):\n  kept.append(bytes(1 << 20))",
        "for epoch in range(12):\n for batch in range(3000):\n  work(); kept.append(random.random())",
        "for fold in range(3):\n for epoch in range(9):\n  bytes(5000); work(20)",
        "for step in range(40):\n loop = [bytes(1 << 20)]; loop.append(loop); gc.collect()",
    ],
    ids=[
        "the best model",
        "a sweep of sizes",
        "ever longer epochs",
        "a loss curve",
        "a few short runs",
        "garbage that is collected",
    ],
)
def test_look_alike_is_clean(stanch, loop):
    result = judge(stanch, loop)
    assert result.verdict == "clean", result.err


def test_outputs_that_are_never_cleared_leak_by_their_own_loop(stanch):
    source = """
import stanch
for epoch in range(4):
    for step in range(300):
        work(); stanch.step()
    for batch in range(20):
        work()
        kept.append(bytes(1 << 16))
"""
    finding = judge(stanch, source).only("growth")
    assert (finding["step"]["count"], finding["bytes_per_step"]) == (80, pytest.approx(1 << 16, rel=0.05))


@pytest.mark.parametrize("outer", ["for request in range(300):", "while (request := next(numbers)) < 300:"])
def test_outer_loop_that_allocates_only_in_an_inner_one_is_counted(stanch, outer):
    source = f"""
numbers = iter(range(301))
{outer}
    rows = []
    for _ in range(2000):
        rows.append(bytes(1000))
    if request >= 270:
        kept.append(rows)
"""
    finding = judge(stanch, source).only("growth")
    assert finding["step"]["count"] == pytest.approx(300, abs=2)
    assert finding["bytes"] == pytest.approx(30 * 2000 * 1033, rel=0.1)


@pytest.mark.parametrize("keeps", [False, True])
def test_evaluation_in_every_tenth_step_whose_outputs_stay_until_the_next(stanch, keeps):
    source = f"""
sizes = iter([3, 2, 5, 2, 4, 7, 5, 8, 6, 7])
for step in range(100):
    work()
    if step % 10 == 9:
        size = next(sizes) * (1 << 19)
        outputs = [bytes(size) for _ in range(8)]
        kept.extend(outputs[:{keeps}])
"""
    assert ["kept" in path_of(finding) for finding in judge(stanch, source).findings] == [True] * keeps


def test_total_leaves_out_a_one_off_block_of_the_same_line(stanch):
    source = "for step in range(40):\n kept.append(bytes(128 << 20 if step == 17 else 128 << 10))"
    finding = judge(stanch, source).only("growth")
    assert (finding["bytes"], finding["bytes_per_step"]) == pytest.approx((5 * MIB, 128 << 10), rel=0.05)


def test_buffer_that_is_made_anew_in_each_of_a_few_epochs_leaks(stanch):
    source = "log = b''\nfor epoch in range(7):\n work(20)\n log = log + bytes(2 << 20)"
    assert "log" in path_of(judge(stanch, source).only("growth"))


def test_first_turn_counts_though_its_block_is_made_elsewhere_on_the_line(stanch):
    source = "log = b''\nfor fold in range(3):\n log = log + bytes(4 << 20)\n work(20)\nprint('done')"
    assert "log" in path_of(judge(stanch, source).only("growth"))


@pytest.mark.parametrize("counts", [(3, 2, 8), (7, 2, 4, 8), (5, 2, 7, 8, 5)], ids=str)
def test_one_kept_of_several_leaks_in_a_few_turns(stanch, counts):
    source = f"""
for count in {counts}:
    crops = [bytes(4 << 20) for _ in range(count)]
    kept.append(crops[0])
    work(20)
del crops
work()
"""
    finding = judge(stanch, source).only("growth")
    assert "kept" in path_of(finding)
    assert finding["bytes"] == pytest.approx(len(counts) * 4 * MIB, rel=0.05)


@pytest.mark.parametrize("generations", [6, 12])
def test_heap_of_the_best_is_no_leak_once_it_is_full(stanch, generations):
    source = f"""
import heapq
random.seed(0)
for generation in range({generations}):
    for trial in range(200):
        entry = (random.random(), bytes(120_000))
        (heapq.heappush if len(kept) < 300 else heapq.heappushpop)(kept, entry)
"""
    assert judge(stanch, source).verdict == "clean"


@pytest.mark.parametrize("folds", range(3, 8))
def test_queue_that_takes_two_and_gives_one_leaks_in_a_few_turns(stanch, folds):
    source = f"""
kept = collections.deque()
for fold in range({folds}):
    kept.append(bytes({12 * MIB // folds}))
    kept.append(bytes({12 * MIB // folds}))
    kept.popleft()
    work(20)
print("done")
"""
    assert "kept" in path_of(judge(stanch, source).only("growth"))


# Each block of the list looks like a turn, until the second epoch begins.
LONG_STATEMENT = """
import stanch
def train():
    for step in range(20):
        work(); stanch.step()
epoch = 0
while epoch < {}:
    train()
    {}
    epoch += 1
print("done")
"""


def test_first_turn_counts_though_a_long_statement_passed_for_many(stanch):
    source = LONG_STATEMENT.format(3, "kept.append(list(map(bytes, [4096] * 1000)))")
    finding = judge(stanch, source).only("growth")
    assert ("kept" in path_of(finding), finding["step"]["count"]) == (True, 3)


@pytest.mark.parametrize("epochs", [2, 5])
def test_long_statement_is_no_leak(stanch, epochs):
    result = judge(stanch, LONG_STATEMENT.format(epochs, "rows = list(map(bytes, [1 << 16] * 100))"))
    assert result.verdict == "clean", result.err


def test_short_outer_loop_does_not_hide_a_small_leak_of_an_inner_one(stanch):
    source = "for fold in range(6):\n for epoch in range(8):\n  work(10)\n  kept.append(bytes(100 << 10))"
    assert judge(stanch, source).only("growth")["step"]["count"] == 48


def test_one_collection_hides_nothing(stanch):
    source = """
for step in range(30):
    pair = [bytes(size) for size in (1 << 20, random.Random(step).randrange(1, 60) << 20)]
    kept.append(pair[0])
    if step == 2:
        pair.append(pair); del pair; gc.collect()
"""
    assert "kept" in path_of(judge(stanch, source).only("growth"))


def test_idle_loop_withdraws_nothing(stanch):
    source = """
async def handle():
    kept.append(bytes(1 << 20))
async def serve():
    for request in range(5000):
        await (asyncio.create_task(handle()) if request < 30 else asyncio.sleep(0))
asyncio.run(serve())
"""
    result = judge(stanch, source)
    assert result.only("growth")["step"]["count"] == 30
    assert "1.0 MiB per call of handle" in result.err


PREDICT = """
def predict():
    outputs = []
    for batch in range(30):
        outputs.append(bytes(1 << 20))
    return len(outputs)
"""


def test_results_that_are_given_back_are_a_note_with_all_that_a_finding_has(stanch):
    result = judge(stanch, PREDICT + "predict()\nwork()", options=["--html", "page.html"])
    note = note_of(result, "collected")
    assert (note["bytes"], note["bytes_per_step"]) == pytest.approx((30 * MIB, MIB), rel=0.05)
    assert ("outputs" in path_of(note), note["allocated_at"][0]["function"]) == (True, "predict")
    assert "given back while" in note["message"]
    assert "MiB on cpu over 30 turns of the batch loop" in result.err
    assert "outputs.append(bytes(" in (stanch.folder / "page.html").read_text()


@pytest.mark.parametrize(
    "ending",
    [
        "predict()",
        "def main(): predict()\nmain()\nwork()",
        "async def serve(): predict()\nasyncio.run(serve())",
        "import atexit, json\natexit.register(json.dumps, [1.5] * 100_000)\npredict()",
    ],
    ids=["the exit", "main", "asyncio.run", "a library's exit handler"],
)
def test_the_end_of_the_job_gives_nothing_back(stanch, ending):
    assert "outputs" in path_of(judge(stanch, PREDICT + ending).only("growth"))


LOAD = "kept = [bytes(1 << 20) for shard in range(40)]\n"


def test_data_set_is_a_note(stanch):
    assert "not given back" in note_of(judge(stanch, LOAD + "work(12)"), "collected")["message"]


def test_loop_after_a_large_data_set_is_judged_too(stanch):
    source = LOAD + "log = []\nfor step in range(12):\n log.append(bytes(1 << 16))"
    assert "log" in path_of(judge(stanch, source).only("growth"))


@pytest.mark.parametrize(
    "set_up", [LOAD, "names = [str(shard) * 600 for shard in range(50)]\n"], ids=["large", "small"]
)
def test_crash_after_the_set_up_is_inconclusive(stanch, set_up):
    result = stanch.run_command(stanch.python, stanch.write("job.py", set_up + "open('missing.pt')"))
    assert result.verdict == "inconclusive"
    assert "setting it up" in result.notes["too-few-steps"]


def test_crash_inside_a_leaking_loop_is_a_leak(stanch):
    source = "def main():\n kept = []\n for step in range(50):\n  kept.append(bytes(1 << 20)); 1 / (30 - step)\nmain()"
    assert stanch.run_command(stanch.python, stanch.write("job.py", source)).verdict == "leak"


@pytest.mark.parametrize(
    ("make", "put"),
    [
        ("collections.deque(maxlen=400)", "buffer.append(bytes(1 << 16))"),
        ("queue.Queue(maxsize=400)", "buffer.put(bytes(1 << 16))"),
        ("functools.lru_cache(400)(lambda key: bytes(1 << 16))", "buffer(step)"),
    ],
    ids=["deque", "queue", "lru_cache"],
)
def test_bounded_buffer_says_where_it_will_stop(stanch, make, put):
    note = note_of(judge(stanch, f"buffer = {make}\nfor step in range(60):\n {put}"), "bounded")
    assert "buffer" in path_of(note)
    assert "400 will stop it at about 25 MiB" in note["message"]


def test_bound_that_does_not_fit_in_memory_is_none(stanch):
    source = "buffer = collections.deque(maxlen=10**8)\nfor step in range(30):\n buffer.append(bytes(1 << 20))"
    assert judge(stanch, source).verdict == "leak"


def test_slow_leak_of_small_objects_that_begins_late_is_seen(stanch):
    source = """
room = list(map(str, range(200_000)))[::50]
chain = None
for step in range(400):
    labels = list(map(str, range(3000)))
    if step >= 200:
        chain = (chain, bytes(400 + step % 2), bytes(400), bytes(300))
"""
    note = note_of(judge(stanch, source), "small-growth")
    assert ("chain" in path_of(note), note["bytes_per_step"]) == (True, pytest.approx(1300, rel=0.2))


def test_helper_is_charged_to_the_caller_that_keeps_its_block(stanch):
    source = """
def make():
    return bytes(3000)
def send():
    make()
    kept.append(make())
for step in range(300):
    for message in range(30):
        send()
    labels = list(map(str, range(3000)))
"""
    finding = judge(stanch, source).only("growth")
    assert finding["allocated_at"][1]["line"] == 13
    assert finding["bytes"] == pytest.approx(300 * 30 * 3033, rel=0.05)


def test_cell_is_told_from_an_earlier_one_at_the_same_address(stanch):
    source = """
cells = {"cell-1": "out = len(bytes(1 << 20))", "cell-2": "out = keep(bytes(1 << 20))"}
keep = kept.append
for rerun in range(30):
    for name, cell in cells.items():
        exec(compile(cell, name, "exec"))
"""
    assert judge(stanch, source).only("growth")["allocated_at"][0]["file"] == "cell-2"


def test_metrics_keep_a_leak_through_a_healthy_later_phase(stanch):
    source = "import stanch\nfor step in range(30):\n kept.append(bytes(1 << 20)); stanch.step()\nwork(300)"
    judge(stanch, source, options=["--prometheus", "metrics"])
    lines = [line for line in (stanch.folder / "metrics").read_text().splitlines() if line[0] != "#"]
    values = {line.partition("{")[0]: float(line.split()[-1]) for line in lines}
    assert values["stanch_leak_bytes_per_step"] == pytest.approx(MIB, rel=0.05)
    assert min(values["stanch_leak_bytes_per_second"], values["stanch_resident_bytes"]) > 0
    assert [line for line in lines if line.startswith("stanch_verdict") and line.endswith("1")] == [
        'stanch_verdict{verdict="leak"} 1'
    ]


def test_bound_is_none_where_a_list_keeps_the_same_items(stanch):
    source = """
buffer = collections.deque(maxlen=400)
for step in range(60):
    buffer.append(bytes(1 << 16))
    kept.append(buffer[-1])
"""
    assert judge(stanch, source).verdict == "leak"


def test_batch_that_is_drawn_from_a_buffer_is_no_second_holder(stanch):
    source = """
buffer = collections.deque(maxlen=400)
for step in range(60):
    buffer.append(bytes(1 << 16))
    batch = random.sample(buffer, min(len(buffer), 16))
"""
    assert "buffer" in path_of(note_of(judge(stanch, source), "bounded"))


def test_holder_that_grows_in_two_loops_is_one_finding(stanch):
    source = (
        "for shard in range(60):\n kept.append(bytes(1 << 20))\nfor step in range(30):\n kept.append(bytes(1 << 17))"
    )
    result = judge(stanch, source)
    assert result.only("growth")["bytes"] == pytest.approx(63.75 * MIB, rel=0.03)
    assert "collected" not in result.notes


def test_while_loop_with_one_place_outlasts_an_odd_allocation(stanch):
    source = """
work(20)
while True:
    kept.append(bytes(1 << 20))
    if len(kept) == 40:
        print(bytearray(5000)[:1])
        break
"""
    assert "kept" in path_of(judge(stanch, source).only("growth"))


def test_recursion_has_one_loop_and_leaves_room_for_others(stanch):
    source = """
def walk(depth):
    for side in range(2 if depth else 0):
        walk(depth - 1) if side else len(bytes(600))
        walk(depth - 1) if not side else len(bytes(600))
walk(13)
for step in range(30):
    kept.append(bytes(1 << 20))
"""
    result = judge(stanch, source)
    assert (result.only("growth")["step"]["count"], "too-many-stacks" in result.notes) == (30, False)
