"""A model that is gone while its weights are not gets a snapshot, and a healthy job gets none that counts."""

import textwrap

import pytest

import record_files
from environments import PYPI_CUDA, on_cuda_builds
from harness import exhaustive

PRELUDE = """
import copy, gc, io, torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(512, 512), nn.Tanh(), nn.Linear(512, 512))

    def forward(self, batch):
        return self.body(batch)

def train(model, optimizer, steps):
    for _ in range(steps):
        optimizer.zero_grad()
        model(torch.ones(8, 512)).sum().backward()
        optimizer.step()

def go_on(steps):
    small = nn.Linear(512, 2)
    train(small, torch.optim.SGD(small.parameters(), lr=0.01), steps)
"""
ROLE_TENSOR, EDGE_BORROWED = 8, 2


def name_at(tables, offset):
    names = tables[record_files.NAMES]
    return names[offset : names.index(0, offset)].decode()


def history_of_fact(timeline):
    tables = record_files.read(timeline)
    values = [name_at(tables, row[1]) for row in tables[record_files.FACTS] if name_at(tables, row[0]) == "left behind"]
    return [[int(number) for number in value.split()] for value in values]


def models_in(graph):
    """For each number, the model's class and how many weights it has left."""
    tables = record_files.read(graph)
    nodes = tables[record_files.NODES]
    kind = tables[record_files.NAMES].index(b"\0dead model\0") + 1
    weights = {index: [] for index, node in enumerate(nodes) if node[5] == kind}
    for source, target, _, strength, _ in tables[record_files.EDGES]:
        if source in weights:
            assert (nodes[target][0], strength) == (ROLE_TENSOR, EDGE_BORROWED)
            weights[source].append(target)
    return {nodes[root][7]: (name_at(tables, nodes[root][6]), len(held)) for root, held in weights.items()}


def run(stanch, source, options=()):
    """The models that count at the end, and how many snapshots were taken for any."""
    stanch.run_source(PRELUDE + textwrap.dedent(source), options=options)
    histories = [history for history in map(history_of_fact, stanch.files("*.timeline")) if any(history)]
    graphs = stanch.files("*.left")
    assert len(graphs) == len(histories) <= 1
    if not graphs:
        return [], 0
    history = histories[0]
    shown = models_in(graphs[0]) if history[-1] else {}
    snapshots = sum(bool(set(now) - set(before)) for before, now in zip([[], *history], history))
    return [shown[number] for number in history[-1]], snapshots


def test_each_way_to_die_is_seen(stanch):
    source = """
        model = Net()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        twin = copy.deepcopy(model)
        del model
        torch.ones(4096)

        copied = list(twin.parameters())
        del twin
        torch.ones(4096)

        ring = nn.Sequential(*[nn.Linear(512, 512) for _ in range(3)])
        ring[0].parent, ring[1].itself = [ring], ring[1]
        loss = ring[2](ring[1](torch.ones(1, 512, requires_grad=True)))
        del ring
        gc.collect()

        file = io.BytesIO()
        torch.save(nn.ModuleList([nn.Linear(1024, 512)]), file)
        loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
        other = torch.optim.SGD(loaded.parameters(), lr=0.01)
        del loaded
        go_on(15)
    """
    assert run(stanch, source)[0] == [("Net", 4), ("Net", 4), ("Sequential", 4), ("ModuleList", 2)]


def test_weights_that_are_kept_on_purpose_cost_no_snapshot(stanch):
    source = """
        def main():
            model = Net()
            optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
            train(model, optimizer, 3)
            best, copied, average = model.state_dict(), copy.deepcopy(model.state_dict()), copy.deepcopy(model)
            model.body[:2](torch.ones(1, 512))
            copy.copy(model.body[0])
            backbone = model.body
            del model, optimizer
            gc.collect()

            heir = nn.Linear(512, 512)
            heir.weight = backbone[0].weight
            del backbone
            with torch.device("meta"):
                shapes = list(Net().parameters())
            go_on(15)

            last = Net()
            optimizer = torch.optim.SGD(last.parameters(), lr=0.01)
            train(last, optimizer, 3)
            return optimizer

        print(len(main().param_groups))
    """
    assert run(stanch, source) == ([], 0)


NO_LOOP = """
model = Net()
loss = model(torch.ones(8, 512)).sum()
del model
"""


def in_main(source):
    return f"def main():\n{textwrap.indent(source, '    ')}\nmain()\n"


HELD = {
    "in main, with a collection": in_main(NO_LOOP + "gc.collect()\nprint('freed?')"),
    "in main, with more work": in_main(NO_LOOP + "print(torch.ones(64, 512).sum())"),
    "at the end of a long script": "go_on(2000)\n" + NO_LOOP + "gc.collect()",
    "in main, after a long loop": in_main("go_on(2000)\n" + NO_LOOP + "gc.collect()\nprint('freed?')"),
    "in a script": NO_LOOP + "print(torch.ones(64, 512).sum())",
    "freed after many steps": NO_LOOP + "go_on(15)\ndel loss\ngo_on(15)",
    "in a thread": "import threading\n"
    + in_main(NO_LOOP + "go_on(3)").replace("\nmain()", "\nthreading.Thread(target=main).start()"),
    "in a forked child": "import os\nmodel = Net()\nweights = list(model.parameters())\n"
    "if not os.fork():\n    del model\n    go_on(3)\n    os._exit(0)\nos.wait()",
}


@pytest.mark.parametrize("case", [name if "collection" in name else exhaustive(name) for name in HELD])
def test_held_weights_count(stanch, case):
    assert run(stanch, HELD[case])[0] == [("Net", 4)]


K_FOLD = """
for fold in range(5):
    model = Net()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss = model(torch.ones(8, 512)).sum()
        loss.backward()
        optimizer.step()
"""
GIVEN_BACK = {
    "k-fold": in_main(K_FOLD.replace("STEPS", "12")),
    "k-fold of one step": K_FOLD.replace("STEPS", "1"),
    "before one last allocation": in_main(NO_LOOP + "gc.collect()\ndel loss\ntorch.empty(64, 512)"),
    "at the end of a script": NO_LOOP + "gc.collect()\nprint('half')\ndel loss\ngc.collect()",
    "to a new model": "weight = nn.Linear(1024, 512).weight\ngo_on(1)\nheir = Net()\nheir.spare = weight\ngo_on(15)",
    "a model in each step": "for _ in range(200):\n    loss = Net()(torch.ones(8, 512)).sum()\ndel loss\ngo_on(1)",
}


@pytest.mark.parametrize("case", [name if name == "k-fold" else exhaustive(name) for name in GIVEN_BACK])
def test_weights_that_are_soon_freed_cost_one_snapshot_at_most(stanch, case):
    assert run(stanch, GIVEN_BACK[case]) in [([], 0), ([], 1)]


@pytest.mark.exhaustive
@pytest.mark.parametrize("ending", ["torch.ones(4096)", "go_on(15)"])
def test_a_model_after_a_healthy_k_fold_still_counts(stanch, ending):
    assert run(stanch, K_FOLD.replace("STEPS", "30") + f"del model\n{ending}") == ([("Net", 4)], 2)


@pytest.mark.exhaustive
def test_the_exit_is_seen_while_small_objects_are_not_tracked(stanch):
    source = K_FOLD.replace("STEPS", "2") + "go_on(2000)\ndel model\ntorch.ones(4096)"
    assert run(stanch, source) == ([("Net", 4)], 2)


@pytest.mark.exhaustive
def test_a_late_start_sees_the_models_that_it_saw_built(stanch):
    save_from_temporary_record = """
        import glob, shutil, time
        while not (graphs := glob.glob("stanch-*/*.left")):
            time.sleep(0.1)
        shutil.copy(graphs[0], "saved")
    """
    stanch.environment["TMPDIR"] = str(stanch.folder)
    source = PRELUDE + NO_LOOP + "go_on(15)" + textwrap.dedent(save_from_temporary_record)
    stanch.watch(stanch.write("job.py", source))
    assert models_in(stanch.folder / "saved") == {1: ("Net", 4)}


@pytest.mark.cuda
@on_cuda_builds(first=PYPI_CUDA)
def test_weights_on_a_device_count(cuda):
    source = "model = Net().cuda()\noptimizer = torch.optim.SGD(model.parameters(), lr=0.01)\ndel model\n"
    assert run(cuda, source + "torch.ones(4096, device='cuda')")[0] == [("Net", 4)]


@pytest.mark.exhaustive
def test_a_model_that_has_lasted_keeps_its_snapshot(stanch):
    source = NO_LOOP + "go_on(15)\ndel loss\n" + K_FOLD.replace("STEPS", "3")
    assert run(stanch, source) == ([("Net", 4)], 1)


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["", "del model"])
def test_a_job_that_does_not_go_on_takes_no_snapshot(stanch, ending):
    source = "model = Net()\noptimizer = torch.optim.SGD(model.parameters(), lr=0.01)\ntrain(model, optimizer, 15)\n"
    assert run(stanch, source + ending) == ([], 0)


@pytest.mark.slow
def test_models_that_pile_up_alive_are_one_finding(stanch):
    source = "kept = []\nfor _ in range(30):\n    kept.append(nn.Sequential(*[nn.Linear(32, 32) for _ in range(40)]))"
    stanch.run_source(PRELUDE + source).only("growth")


@pytest.mark.slow
def test_a_watched_module_does_not_keep_containment_from_its_cycle(stanch):
    source = """
        import weakref
        for step in range(60):
            layer = nn.Linear(512, 512)
            output = layer(torch.ones(512, 512))
            output.register_hook(lambda grad, kept=(output, layer): None)
            if step == 3:
                early = weakref.finalize(layer.weight.untyped_storage(), print, "freed")
                early.atexit = False
    """
    assert "freed" in stanch.run_source(PRELUDE + textwrap.dedent(source), options=["--contain"]).out
