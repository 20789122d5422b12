"""drive.py loops|marks|race: threads run the same loops side by side, and allocate there with the GIL released."""

import ctypes
import sys
import threading

driver = ctypes.CDLL(None)
marks = sys.argv[1] == "marks"

# The sanitizer's report can hang while other threads are at work, so these two do nothing else.
if sys.argv[1] == "race":
    racers = [threading.Thread(target=driver.drive_race) for _ in range(2)]
    for racer in racers:
        racer.start()
    for racer in racers:
        racer.join()
    sys.exit()

# The agent knows an optimizer by the name of its file.
optimizers = {"driver": driver}
source = """
class Optimizer:
    def __init__(self):
        driver.drive_blocks(0, 2)
    def step(self, seed):
        driver.drive_blocks(seed, 4)
"""
exec(compile(source, "/torch/optim/sgd.py", "exec"), optimizers)


def work(seed, steps, optimizer):
    for step in range(steps):
        seed += 1
        for _ in range(3):
            driver.drive_blocks(seed, 30)
        garbage = [[step] * 100]
        garbage.append(garbage)
        # New stacks keep coming.
        eval(compile(f"driver.drive_blocks({seed}, 2)", f"line{seed % 50}", "eval"))
        if seed % 1000 < 30:
            driver.drive_leak()
        if marks:
            driver.drive_marks(seed)
            driver.drive_step()
        elif optimizer:
            optimizers["Optimizer"]().step(seed)


def start(steps, optimizer):
    threads = [threading.Thread(target=work, args=[1000 * number, steps, optimizer]) for number in range(8)]
    for thread in threads:
        thread.start()
    return threads


# The second crowd takes over what the first has left, and the third is at work when the agent stops.
for steps, optimizer in [(40, False), (20, True)]:
    for thread in start(steps, optimizer):
        thread.join()
threads = start(10, True)
work(0, 5, True)
driver.drive_stop()
for thread in threads:
    thread.join()
