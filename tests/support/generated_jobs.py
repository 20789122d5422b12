"""Writes jobs from parts, as people write them. Those with an odd seed have one leak, and the rest none.

The truth of a job follows from how it was made, and stays well away from every threshold:

- A leak keeps 64 KiB a turn for ten turns, or 12 MiB over three, and goes on until its loop ends. Unless that loop
  steps an optimizer, no other loop comes after it, since the memory could then be taken for a data set.
- All else that grows is tiny, declares its bound, stops in the first quarter, is given back, or lasts through a
  later loop.

In the parts, `$name` is a variable that lasts for the job. The layout makes it a global, a local or an attribute.
"""

import random
import re
import textwrap
from dataclasses import dataclass

KIB = 1 << 10
MIB = 1 << 20
LEAST_RATE = 64 * KIB
LEAST_TOTAL = 12 * MIB

LEVELS = ("batch", "every k-th batch", "late batch", "evaluation batch", "queue item", "epoch", "fold")
HOLDERS = ("kept_outputs", "debug_trail", "seen_inputs", "snapshots_so_far", "audit_log", "activations_by_id")
MODULES = [
    "collections",
    "contextlib",
    "copy",
    "functools",
    "gc",
    "hashlib",
    "queue",
    "random",
    "threading",
    "time",
    "zlib",
]


@dataclass(frozen=True)
class Job:
    source: str
    leaks: bool
    holder: str  # Empty in a healthy job.
    description: str


@dataclass(frozen=True)
class Form:
    """A way to leak. In its code, HOLDER is the holder's name, and BLOCK makes SIZE bytes."""

    start: str
    turn: str
    definition: str = ""
    # So that a job stays quick.
    most_turns: int = 2000
    most_bytes: int = 96 * MIB


FORMS = {
    "list": Form("$HOLDER = []", "$HOLDER.append(BLOCK)"),
    "dict": Form("$HOLDER = {}", '$HOLDER[f"entry-{len($HOLDER)}"] = BLOCK'),
    "attribute": Form(
        "$tracker = Tracker()",
        "$tracker.record(BLOCK)",
        """
        class Tracker:
            def __init__(self):
                self.HOLDER = []

            def record(self, value):
                self.HOLDER.append({"time": time.time(), "value": value})
        """,
    ),
    "closure": Form(
        "$remember = make_recorder()",
        "$remember(BLOCK)",
        """
        def make_recorder():
            HOLDER = []

            def record(value):
                HOLDER.append(value)

            return record
        """,
    ),
    # A float and its place in a list take 32 bytes.
    "small objects": Form(
        "$HOLDER = []", "$HOLDER.append(list(map(float, range(SIZE // 32))))", most_turns=400, most_bytes=24 * MIB
    ),
    "replaced buffer": Form('$HOLDER = b""', "$HOLDER = $HOLDER + bytes(SIZE)", most_turns=90, most_bytes=6 * MIB),
    "two in, one out": Form(
        "$HOLDER = collections.deque()", "$HOLDER.append(BLOCK)\n$HOLDER.append(BLOCK)\n$HOLDER.popleft()"
    ),
    "one of several": Form(
        "$HOLDER = []",
        "crops = [BLOCK for _ in range(random.randint(2, 8))]\n$HOLDER.append(crops[0])",
        most_turns=600,
        most_bytes=32 * MIB,
    ),
    # The layer saves its input, which has 128 bytes a row.
    "autograd history": Form("$HOLDER = 0", "$HOLDER = $HOLDER + $model[0](torch.ones(SIZE // 128, 32)).mean()"),
}

TORCH_MODEL = """
    def build_model():
        layers = []
        for _ in range(DEPTH):
            layers += [torch.nn.Linear(32, 32), torch.nn.ReLU()]
        return torch.nn.Sequential(*layers)


    def load_batch(rows):
        return torch.randn(rows, 32)
"""
PLAIN_MODEL = """
    def build_model():
        layers = []
        for _ in range(DEPTH):
            layers.append(bytearray(random.randbytes(256) * WIDTH))
        return layers


    def forward(model, batch):
        for layer in model:
            batch = batch.translate(layer[:256])
        return batch


    def load_batch(rows):
        return bytearray(random.randbytes(128) * rows)
"""


def lines_of(text):
    return textwrap.dedent(text).strip("\n").splitlines()


def under(head, body):
    return [head, *(f"    {line}" if line else "" for line in body)]


def variables_in(lines):
    return list(dict.fromkeys(re.findall(r"\$\w+", "\n".join(lines))))


def variables_set_in(lines):
    return variables_in(re.findall(r"^[ $\w,]+ \+?= ", "\n".join(lines), re.MULTILINE))


class Writer:
    def __init__(self, seed):
        self.seed = seed
        self.random = random.Random(seed)
        # Apart, so that how a job is spelled does not change what it does.
        self.spelling = random.Random(f"spelling {seed}")
        self.torch = self.chance(1 / 3)
        self.layout = self.random.choice(["script", "main", "class"])
        self.level = self.random.choice(LEVELS) if seed % 2 else None
        self.holder = self.random.choice(HOLDERS) if self.level else ""
        self.parts = []
        self.constants = {}
        self.definitions = []
        self.helpers = []
        self.set_up = ["$step = 0"]
        self.shut_down = []
        self.choose_lengths()
        self.leak, self.summary = self.plant() if self.level else ([], "healthy")

    def chance(self, share):
        return self.random.random() < share

    def has(self, part, share, needed=False):
        """Decides whether the job has a part, and if so puts it in the description."""
        present = self.chance(share) or needed
        if present:
            self.parts.append(part)
        return present

    def choose_lengths(self):
        """No folds or epochs means that the job has no such loop."""
        least_depth = {"fold": 3, "epoch": 2, "evaluation batch": 2}.get(self.level, 1)
        depth = max(least_depth, self.random.choice([1, 2, 2, 2, 3]))
        most_steps = 600 if self.torch else 1200
        self.folds = self.random.randint(3, 6) if depth == 3 else 0
        self.epochs = self.random.randint(3, min(15, most_steps // 10 // (self.folds or 1))) if depth > 1 else 0
        self.passes = (self.folds or 1) * (self.epochs or 1)
        longest = self.random.randint(10 if self.epochs else 30, min(200, most_steps // self.passes))
        if self.epochs and self.has("uneven epochs", 0.3):
            lengths = [self.random.randint(10, longest) for _ in range(self.epochs)]
            self.constants["BATCHES"] = lengths
            self.batches, self.steps = "BATCHES[epoch]", sum(lengths) * (self.folds or 1)
        else:
            self.constants["BATCHES"] = longest
            self.batches, self.steps = "BATCHES", longest * self.passes
        self.evaluation_batches = self.random.randint(10, 20)

    def block(self, size):
        if self.torch:
            return f"torch.zeros({size // 4})"
        return self.random.choice(["bytearray({})", "bytes({})", 'b"x" * {}']).format(size)

    # ---- The leak ----

    def plant(self):
        """Returns the lines of one turn of the leak, and its description."""
        condition, period = None, 1
        if self.level == "every k-th batch":
            period = self.random.randint(2, 10)
            condition, turns = f"$step % {period} == 0", self.steps // period
        elif self.level == "late batch":
            turns = max(12, int(self.steps * self.random.uniform(0.3, 0.6)))
            condition = f"$step > {self.steps - turns}"
        else:
            evaluated = self.passes * self.evaluation_batches
            turns = {"evaluation batch": evaluated, "epoch": self.passes, "fold": self.folds}.get(
                self.level, self.steps
            )
        name = self.random.choice([name for name in FORMS if self.can_leak(name, turns * period)])
        form = FORMS[name]
        least = LEAST_RATE * period if turns >= 10 else max(LEAST_RATE * period, LEAST_TOTAL // turns + KIB)
        most = max(least, min(8 * least, form.most_bytes // turns))
        size = self.random.randint(least // KIB, most // KIB) * KIB
        block = self.block(size)

        def filled(code):
            code = re.sub(r"SIZE // (\d+)", lambda match: str(size // int(match[1])), code)
            return lines_of(code.replace("HOLDER", self.holder).replace("BLOCK", block).replace("SIZE", str(size)))

        self.set_up += filled(form.start)
        if form.definition:
            self.definitions.append(filled(form.definition))
        lines = under(f"if {condition}:", filled(form.turn)) if condition else filled(form.turn)
        return lines, f"{self.holder} ({name}) keeps {size // KIB} KiB per {self.level}, {turns} times"

    def can_leak(self, form, turns):
        if form == "autograd history":
            return self.torch and self.level not in ("evaluation batch", "queue item")
        # It would be the worker's own variable, and so be given back when the worker ends.
        if form == "replaced buffer" and (self.level, self.layout) == ("queue item", "main"):
            return False
        return turns <= FORMS[form].most_turns

    def with_leak(self, body, *levels):
        if self.level not in levels:
            return body
        return body + self.leak if self.chance(0.7) else self.leak + body

    def may_loop_after_the_leak(self):
        return not self.level or (self.torch and self.level not in ("evaluation batch", "queue item"))

    # ---- Loops, functions and threads ----

    def guarded(self, body):
        """Sometimes under a statement that changes nothing but the bytecode."""
        ways = [
            [*under("try:", body), *under("except FloatingPointError:", ["pass"])],
            [*under("try:", body), *under("finally:", ["pass"])],
            under("with contextlib.nullcontext():", body),
            under("if ROWS:", body),
        ]
        return self.spelling.choice(ways) if self.spelling.random() < 0.3 else body

    def loop(self, variable, count, body):
        body = self.guarded(body)
        if self.chance(0.75):
            skip = under(f"if {variable} < 0:", ["continue"]) if self.spelling.random() < 0.25 else []
            return under(f"for {variable} in range({count}):", skip + body)
        return [f"{variable} = 0", *under(f"while {variable} < {count}:", [*body, f"{variable} += 1"])]

    def define(self, name, body, takes=(), gives=()):
        """Adds a helper, and returns what to call, with which arguments, and what to assign."""
        takes, gives = list(takes), list(gives)
        if self.layout == "main":
            takes += variables_in(body)
            gives += variables_set_in(body)
        elif self.layout == "script" and (changed := variables_set_in(body)):
            body = [f"global {', '.join(changed)}", *body]
        parameters = ["self", *takes] if self.layout == "class" else takes
        ending = [f"return {', '.join(gives)}"] if gives else []
        self.helpers.append(under(f"def {name}({', '.join(parameters)}):", body + ending))
        return f"self.{name}" if self.layout == "class" else name, ", ".join(takes), ", ".join(gives)

    def call(self, name, body, takes=(), gives=()):
        function, arguments, results = self.define(name, body, takes, gives)
        return [f"{results} = {function}({arguments})" if results else f"{function}({arguments})"]

    def inline_or_call(self, name, body, takes=(), gives=()):
        return self.call(name, body, takes, gives) if self.chance(0.5) else body

    def start_thread(self, name, body):
        function, arguments, _ = self.define(name, body)
        arguments = f", args=[{arguments}]" if arguments else ""
        self.set_up += [f"${name}_thread = threading.Thread(target={function}{arguments}, daemon=True)"]
        self.set_up += [f"${name}_thread.start()"]

    # ---- Parts ----

    def new_model(self):
        if not self.torch:
            return ["$model = build_model()"]
        return ["$model = build_model()", "$optimizer = OPTIMIZER($model.parameters(), lr=0.01)"]

    def forward(self, batch):
        return f"$model({batch})" if self.torch else f"forward($model, {batch})"

    def without_gradients(self, lines):
        return under("with torch.no_grad():", lines) if self.torch else lines

    def prepare(self):
        self.definitions.append(lines_of(TORCH_MODEL if self.torch else PLAIN_MODEL))
        self.constants["DEPTH"] = self.random.randint(1, 3) if self.torch else self.random.randint(2, 12)
        self.constants["ROWS"] = self.random.choice([16, 64, 128])
        if self.torch:
            self.constants["OPTIMIZER"] = self.random.choice(["torch.optim.SGD", "torch.optim.Adam"])
        else:
            self.constants["WIDTH"] = self.random.choice([1, 256, 2048])
        self.set_up += self.new_model()
        if self.has("warm-up", 0.3):
            self.set_up += self.loop("attempt", self.random.randint(3, 12), [self.forward("load_batch(ROWS)")])

    def next_batch(self):
        rows = "random.randint(ROWS // 4, ROWS * 2)" if self.has("uneven batches", 0.35) else "ROWS"
        if self.has("data set", 0.4):
            count, sample = self.random.randint(20, 200), f"load_batch({self.random.choice([512, 1024, 2048])})"
            if self.chance(0.5):
                self.set_up += [f"$dataset = [{sample} for _ in range({count})]"]
            else:
                self.set_up += ["$dataset = []", *self.loop("shard", count, [f"$dataset.append({sample})"])]
            batch = f"random.choice($dataset)[: {rows}{'' if self.torch else ' * 128'}]"
        else:
            batch = f"load_batch({rows})"
        if not self.has("prefetching", 0.2):
            return [f"batch = {batch}"]
        self.set_up += [f"$ready = queue.Queue(maxsize={self.random.randint(2, 8)})"]
        self.start_thread("prefetch", under(f"for _ in range({self.steps}):", [f"$ready.put({batch})"]))
        self.shut_down += ["$prefetch_thread.join()"]
        return ["batch = $ready.get()"]

    def learn(self):
        if not self.torch:
            return [f"output = {self.forward('batch')}", "loss = zlib.crc32(output) / 2**32"]
        return lines_of("""
            error = ($model(batch) - batch).pow(2).mean()
            $optimizer.zero_grad()
            error.backward()
            $optimizer.step()
            loss = error.item()
        """)

    def caches(self):
        def entry(count):
            return self.block(min(self.random.choice([16, 64, 256]), 24 * KIB // count) * KIB)

        lines = []
        if self.has("deque", 0.25):
            bound = self.random.randint(self.steps // 5, self.steps * 3 // 2)
            self.set_up += [f"$replay = collections.deque(maxlen={bound})"]
            lines += [f"$replay.append({entry(bound)})"]
        if self.has("lru_cache", 0.2):
            bound = self.random.choice([16, 128, 512])
            function = under("def features_of(key):", [f"return {entry(bound)}"])
            self.definitions.append([f"@functools.lru_cache(maxsize={bound})", *function])
            lines += ["features_of($step)"]
        if self.has("dict cache", 0.2):
            keys = self.random.randint(self.steps // 10, self.steps // 4)
            self.set_up += ["$masks = {}"]
            lines += [f"key = $step % {keys}", *under("if key not in $masks:", [f"$masks[key] = {entry(keys)}"])]
        return lines

    def hand_to_worker(self):
        if not self.has("worker", 0.2, needed=self.level == "queue item"):
            return []
        work = self.with_leak(["hashlib.sha256(message).hexdigest()"], "queue item")
        self.set_up += ["$outbox = queue.Queue(maxsize=4)"]
        if self.chance(0.5):
            body = ["message = $outbox.get()", *under("if message is None:", ["break"]), *work]
            self.shut_down += ["$outbox.put(None)", "$upload_thread.join()"]
        else:
            body = ["message = $outbox.get()", *work, "$outbox.task_done()"]
            self.shut_down += ["$outbox.join()"]
        self.start_thread("upload", under("while True:", body))
        return ['$outbox.put(f"{$step} {loss}".encode() * 100)']

    def monitor(self):
        if self.has("monitor", 0.2):
            self.set_up += ["$finished = threading.Event()", "$status = {}"]
            poll = ['$status["threads"] = [thread.name for thread in threading.enumerate()]']
            self.start_thread("monitor", under("while not $finished.wait(0.005):", poll))
            self.shut_down += ["$finished.set()", "$monitor_thread.join()"]

    def pause(self):
        return f"time.sleep({self.random.choice([0.05, 0.1, 0.3])})"

    def train(self):
        body = self.next_batch() + self.inline_or_call("train_step", self.learn(), ["batch"], ["loss"])
        body += self.caches() + self.hand_to_worker()
        if self.has("loss curve", 0.5):
            self.set_up += ["$losses = []"]
            body += ["$losses.append(loss)"]
        if self.has("gc.collect", 0.25):
            when = self.random.choice(["$step == 2", f"$step % {self.steps // 3 + 1} == 0"])
            body += under(f"if {when}:", ["gc.collect()"])
        if self.has("idle gap", 0.2):
            body += under(f"if $step == {self.random.randint(1, self.steps - 1)}:", [self.pause()])
        body = ["$step += 1", *self.with_leak(body, "batch", "every k-th batch", "late batch")]
        takes = ["epoch"] if "epoch" in self.batches else []
        return self.inline_or_call("train", self.loop("index", self.batches, body), takes, ["loss"])

    def evaluate(self):
        body = [f"output = {self.forward('load_batch(ROWS)')}"]
        body += [f"outputs.append((output, {self.block(self.random.choice([1, 64, 256]) * KIB)}))"]
        loop = self.loop("number", self.evaluation_batches, self.with_leak(body, "evaluation batch"))
        lines = ["outputs = []", *self.without_gradients(loop), "score = len(outputs) / (1 + $step)"]
        lines += self.random.choice([[], ["outputs.clear()"], ["del outputs"]])
        return [*self.inline_or_call("evaluate", lines, gives=["score"]), 'print(f"epoch {epoch}: {score:.3f}")']

    def epoch(self):
        body = self.train()
        if self.has("evaluation", 0.5, needed=self.level == "evaluation batch"):
            last = self.may_loop_after_the_leak() or self.level in ("evaluation batch", "epoch", "fold")
            body = body + self.evaluate() if last else self.evaluate() + body
        if self.has("best model", 0.35):
            self.set_up += ['$best_loss = float("inf")', "$best_weights = None"]
            weights = "$model.state_dict()" if self.torch else "$model"
            body += under("if loss < $best_loss:", ["$best_loss = loss", f"$best_weights = copy.deepcopy({weights})"])
        return self.with_leak(body, "epoch")

    def main_loop(self):
        if not self.epochs:
            return self.train()
        self.constants["EPOCHS"] = self.epochs
        lines = self.inline_or_call("fit", self.loop("epoch", "EPOCHS", self.epoch()), gives=["loss"])
        if not self.folds:
            return lines
        self.constants["FOLDS"] = self.folds
        return self.loop("fold", "FOLDS", self.new_model() + self.with_leak(lines, "fold"))

    def predict(self):
        if not (self.may_loop_after_the_leak() and self.has("prediction", 0.4)):
            return []
        output = self.forward("load_batch(ROWS)")
        copies = self.random.choice([4, 8, 16])
        row = f"{output}.repeat({copies}, 1).numpy()" if self.torch else f"{output} * {copies}"
        loop = self.loop("number", self.random.randint(15, 80), [f"predictions.append({row})"])
        lines = self.call("predict", ["predictions = []", *self.without_gradients(loop)], gives=["predictions"])
        lines += ["written = 0", *under("for row in predictions:", ["written += len(zlib.compress(row[:4096], 1))"])]
        return [*lines, *self.random.choice([[], ["del predictions"]]), 'print(f"wrote {written} bytes")']

    # ---- The whole ----

    def lay_out(self, work):
        """Returns the script's paragraphs, from the helpers on."""
        if self.layout == "script":
            return [*self.helpers, [*self.set_up, "", *work]]
        if self.layout == "main":
            main = under("def main():", [*self.set_up, "", *work])
            return [*self.helpers, main, under('if __name__ == "__main__":', ["main()"])]
        methods = [under("def __init__(self):", self.set_up), *self.helpers, under("def run(self):", work)]
        body = [line for method in methods for line in ["", *method]][1:]
        return [under("class Trainer:", body), ["trainer = Trainer()", "trainer.run()"]]

    def job(self):
        self.prepare()
        self.monitor()
        work = self.main_loop() + self.shut_down + self.predict()
        if self.has("idle end", 0.15):
            work += [self.pause()]
        work += ['print(f"{$step} steps, loss {loss:.3f}")']
        constants = [*(f"{name} = {value}" for name, value in self.constants.items()), "", f"random.seed({self.seed})"]
        code = "\n\n\n".join("\n".join(lines) for lines in [constants, *self.definitions, *self.lay_out(work)])
        code = code.replace("$", "self." if self.layout == "class" else "")
        imports = "".join(f"import {module}\n" for module in (*MODULES, "torch") if f"{module}." in code)
        loops = [f"{count} {name}" for count, name in [(self.folds, "folds"), (self.epochs, "epochs")] if count]
        traits = ["torch" if self.torch else "plain", self.layout, *loops, f"{self.steps} steps", *self.parts]
        return Job(f"{imports}\n{code}\n", bool(self.level), self.holder, f"{self.summary}; {', '.join(traits)}")


def generate(seed: int) -> Job:
    return Writer(seed).job()
