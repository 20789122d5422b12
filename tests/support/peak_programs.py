"""Random training scripts with tensors that outlive their use, and an editor that does what a saving says."""

import random
import re

HEAD = """\
import hashlib, io, pickle
import torch
torch.manual_seed(0)
MIB = 1 << 18
digest = hashlib.sha256()
def note(value): digest.update(repr(value).encode())
def saved_size(tensor): file = io.BytesIO(); torch.save(tensor, file); return file.tell()
class Keeper:
    def __init__(self): self.kept = None
"""
# Each reads `{}` in a way of its own. Only the first few go through an operator.
READS = [
    "note({}.sum().item())",
    "note({}[5:50].view(5, 9).t().sum().item())",
    "note(torch.cat([{}, torch.ones(3)])[7].item())",
    "note(float({}.numpy()[11]))",
    "note(saved_size({}))",
    "note(len(pickle.dumps({})) // 1000)",
    "note({}.shape)",
    "if step % 3 == 2: note({}.max().item())",
]


def make_value(rng, name, earlier):
    """Returns the lines that make it, and the expression that reads it."""
    size = rng.randint(8, 24)
    source = (
        f"{rng.choice(earlier)}[:MIB].repeat({size})" if earlier and rng.random() < 0.5 else f"torch.rand({size} * MIB)"
    )
    return rng.choice(
        [
            ([f"{name} = {source}"], name),
            ([f"{name} = {source}"], name),
            ([f"{name} = {{'values': {source}, 'step': step}}"], f"{name}['values']"),
            ([f"{name} = [{source}, torch.rand(4 * MIB)]"], f"{name}[0]"),
            ([f"{name} = {source}", f"{name}_view = {name}[1:]"], f"{name}_view"),
            ([f"{name} = {source}", f"{name}_array = {name}.numpy()"], f"torch.from_numpy({name}_array)"),
            ([f"keeper.{name} = {source}"], f"keeper.{name}"),
        ]
    )


def make_body(rng):
    lines, readers = [], []
    for number in range(rng.randint(3, 5)):
        made, reader = make_value(rng, f"value{number}", readers)
        lines += made
        readers.append(reader)
        lines += [rng.choice(READS).format(rng.choice(readers)) for _ in range(rng.randint(0, 2))]
    clears_late = rng.random() < 0.4
    lines += [f"idle = torch.rand({rng.randint(8, 24)} * MIB)", "note(idle.mean().item())"]
    lines.append(f"loss = model(torch.rand({rng.choice([2048, 4096, 8192])}, 256)).square().mean()")
    lines += ["optimizer.zero_grad()"] * clears_late + ["loss.backward()", "optimizer.step()"]
    lines += ["optimizer.zero_grad()"] * (not clears_late) + ["note(loss.item())"]
    if rng.random() < 0.3:
        lines += ["score = model(torch.rand(16384, 256)).mean()", "note(score.item())"]
    return lines + [rng.choice(READS).format(reader) for reader in readers if rng.random() < 0.5]


def make_program(seed):
    rng = random.Random(seed)
    wide = rng.choice([256, 2048])
    lines = [
        f"model = torch.nn.Sequential(torch.nn.Linear(256, {wide}), torch.nn.Tanh(), torch.nn.Linear({wide}, {wide}))",
        "optimizer = torch.optim.SGD(model.parameters(), lr=0.01)",
        "keeper = Keeper()",
    ]
    if rng.random() < 0.4:
        lines += [f"loaded = torch.rand({rng.randint(8, 32)} * MIB)", "note(loaded.sum().item())"]
    lines += ["for step in range(6):", *["    " + line for line in make_body(rng)]]
    lines.append("print(digest.hexdigest())")
    if rng.random() < 0.6:
        lines = ["def main():", *["    " + line for line in lines], "main()"]
    return HEAD + "\n".join(lines) + "\n"


def indentation(line):
    return re.match(" *", line)[0]


def statement_for(saving):
    if saving["kind"] == "gradients":
        return "optimizer.zero_grad()"
    statements = []
    for holder in saving["holders"]:
        names = [hop["via"] for hop in holder["path"] if hop.get("via_kind")]
        is_variable = names[0] == holder["name"]
        statements.append(f"del {names[0]}" if is_variable else f"{names[0]}.{holder['name']} = None")
    return "; ".join(statements)


def apply_saving(source, saving):
    lines = source.splitlines()
    index = saving["edit_at"]["line"] - 1
    margin = indentation(lines[(saving["statement_line"] or index + 1) - 1])
    if saving["kind"] == "graph":
        lines[index] = f"{margin}with torch.no_grad(): {lines[index].strip()}"
    else:
        lines.insert(index + 1, margin + statement_for(saving))
    return "\n".join(lines) + "\n"
