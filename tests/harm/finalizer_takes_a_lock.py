"""With --contain, a finalizer that the bare job never runs wants the lock that the job has at each step's end."""

import faulthandler
import threading

import torch

lock = threading.Lock()
model = torch.nn.Linear(16, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
gain = torch.ones(1, requires_grad=True)


class Ticket:
    def __del__(self):
        with lock:
            pass


def forward():
    features, ticket = torch.ones(1 << 18) * gain, Ticket()
    features.register_hook(lambda gradient: (gradient, features, ticket)[0])
    return model(torch.randn(8, 16)).sum()


faulthandler.dump_traceback_later(250, exit=True)
for _step in range(100):
    optimizer.zero_grad()
    forward().backward()
    with lock:
        optimizer.step()
print("done")
