"""What is said of a model's memory: the note `left-behind`, why() on a module, and the groups of top()."""

import json
import textwrap

import pytest

MIB = 1 << 20
TRAINED = """
import gc, json, weakref, stanch, torch
from torch import nn
def build():
    return nn.Sequential(*[nn.Linear(1024, 1024, bias=False) for _ in range(2)])
def go_on():
    small = nn.Linear(8, 8)
    optimizer = torch.optim.SGD(small.parameters(), lr=0.1)
    for _ in range(12):
        small(torch.ones(8)).sum().backward()
        optimizer.step()
model = build()
optimizer = torch.optim.Adam(model.parameters())
scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 5)
loss = model(torch.ones(2, 1024)).sum()
loss.backward()
optimizer.step()
"""


def left_behind(stanch, source, options=()):
    result = stanch.run_source(TRAINED + textwrap.dedent(source), options=options)
    assert result.verdict == "clean", result.err
    return [note for note in result.report["notes"] if note["code"] == "left-behind"]


def test_note_has_the_model_its_size_and_every_name(stanch):
    (note,) = left_behind(stanch, "del model, optimizer\ngo_on()", options=["--html", "page.html"])
    assert [holder["name"] for holder in note["holders"]] == ["scheduler", "loss"]
    assert note["bytes"] == pytest.approx(32 * MIB, rel=0.01)
    assert note["message"].startswith("the Sequential that was built at job.py:5 is gone")
    assert "`scheduler` and `loss`" in note["message"]
    assert "and also held by" in (stanch.folder / "page.html").read_text()
    assert note in stanch.report().report["notes"]


@pytest.mark.slow
def test_an_attribute_of_the_users_own_is_the_name_to_drop(stanch):
    source = """
        class Trainer:
            def __init__(self, schedule):
                self.schedule = schedule
        trainer = Trainer(scheduler)
        del model, optimizer, scheduler, loss
        go_on()
    """
    assert [holder["name"] for note in left_behind(stanch, source) for holder in note["holders"]] == ["schedule"]


@pytest.mark.slow
def test_a_dead_cycle_calls_for_a_collection(stanch):
    source = "gc.disable()\noptimizer.itself = optimizer\ndel model, optimizer, scheduler, loss\ngo_on()"
    (note,) = left_behind(stanch, source)
    assert "call gc.collect()" in note["message"]


@pytest.mark.slow
def test_parameters_that_are_trained_without_their_module_get_no_note(stanch):
    source = """
        weights = list(model.parameters())
        del model
        for _ in range(15):
            optimizer.zero_grad()
            (torch.ones(1, 1024) @ weights[0] @ weights[1]).sum().backward()
            optimizer.step()
    """
    assert left_behind(stanch, source) == []


def test_why_and_top_answer_for_a_models_tensors(stanch):
    source = """
        def keepers(answer):
            return [[holder.path[0].via, holder.of_tensors] for holder in answer.holders]
        class Distiller:
            def __init__(self):
                self.teacher, self.notes = nn.Linear(1024, 1536), bytearray(5 << 20)
        distiller = Distiller()
        top = stanch.top(4)
        said = {"top": [[holder.summary, holder.bytes >> 20] for holder in top.holders], "text": str(top)}
        said["alive"] = keepers(stanch.why(model))
        reference = weakref.ref(model)
        del model, optimizer
        said["dead"] = keepers(stanch.why(reference))
        del scheduler, loss
        gc.collect()
        said["gone"] = str(stanch.why(reference))
        print(json.dumps(said))
    """
    said = json.loads(stanch.python_source(TRAINED + textwrap.dedent(source)))
    assert sorted(said["top"]) == [
        ["a model, held by `distiller.teacher`", 6],
        ["held by `distiller.notes`", 5],
        ["optimizer state, held jointly by `optimizer` and `scheduler`", 16],
        ["parameters and gradients, held jointly by `model`, `optimizer`, `scheduler` and `loss`", 16],
    ]
    assert said["text"].endswith("libraries keep for themselves")
    assert said["alive"] == [["model", False], ["optimizer", True], ["scheduler", True], ["loss", True]]
    assert said["dead"] == [["scheduler", True], ["loss", True]]
    assert said["gone"] == "The object has been freed."


def test_a_model_that_is_built_last_of_all_is_no_leak(stanch):
    source = """
        go_on()
        wide = nn.Sequential(*[nn.Linear(1024, 1024) for _ in range(6)])
        layers = []
        for _ in range(6):
            layers.append(nn.Linear(1024, 1024))
        print(nn.Sequential(*layers)(wide(torch.ones(1024))).shape)
    """
    assert left_behind(stanch, source) == []


def test_each_of_two_names_for_one_object_is_given(stanch):
    source = "opt, again = optimizer, optimizer\ndel model, scheduler, loss\ngo_on()"
    (note,) = left_behind(stanch, source)
    assert sorted(holder["name"] for holder in note["holders"]) == ["again", "opt", "optimizer"]


@pytest.mark.slow
def test_a_variable_left_by_a_loop_is_a_holder(stanch):
    source = "for weight in model.parameters():\n    pass\ndel model, optimizer, scheduler\ngo_on()"
    (note,) = left_behind(stanch, source)
    assert sorted(holder["name"] for holder in note["holders"]) == ["loss", "weight"]


@pytest.mark.slow
def test_frozen_or_traced_weights_are_kept_on_purpose(stanch):
    source = """
        shadow = [weight.requires_grad_(False) for weight in build().parameters()]
        del optimizer, scheduler, loss
        model = torch.jit.trace(model, torch.ones(1024))
        gc.collect()
        go_on()
    """
    assert left_behind(stanch, source) == []
