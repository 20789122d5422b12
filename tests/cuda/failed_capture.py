"""A service tries to speed its model up with a CUDA graph and falls back to eager mode if it can't.

The model has a sanity check that reads a value back, which is illegal during capture. The fallback
seems to work, but from then on GPU memory grows with each batch, empty_cache() returns nothing and
the process aborts when it drops a MemPool. --fixed leaves the check out of the capture.
"""

import argparse

import torch

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--fixed", action="store_true", help="same work, no failing capture")
parser.add_argument("--steps", type=int, default=8)
parser.add_argument("--no-pool", action="store_true", help="skip the last phase, the one that aborts")
args = parser.parse_args()

torch.set_grad_enabled(False)
model = torch.nn.Linear(1024, 1024).cuda()
static_in = torch.zeros(1024, 1024, device="cuda")
upload_stream = torch.cuda.Stream()


def show(label):
    print(
        f"{label:18} allocated {torch.cuda.memory_allocated() >> 20:4} MiB"
        f"  reserved {torch.cuda.memory_reserved() >> 20:4} MiB",
        flush=True,
    )


def forward(x, check=True):
    y = model(x).relu()
    if check and y.max().item() > 1e30:
        print("activations are blowing up")
    return y


def try_capture():
    graph = torch.cuda.CUDAGraph()
    try:
        with torch.cuda.graph(graph):
            out = forward(static_in, check=not args.fixed)
    except RuntimeError as error:
        print("no graph, running eagerly:", str(error).splitlines()[0])
        return None, None
    return graph, out


def upload():
    with torch.cuda.stream(upload_stream):
        batch = torch.ones(4096, 1024, device="cuda")
    torch.cuda.current_stream().wait_stream(upload_stream)
    batch.record_stream(torch.cuda.current_stream())
    return batch


def serve(batch):
    for part in batch.split(1024):
        static_in.copy_(part)
        if graph:
            graph.replay()
        else:
            forward(static_in)
    torch.cuda.synchronize()


forward(static_in)  # warm up
graph, static_out = try_capture()
for step in range(args.steps):
    serve(upload())
    show(f"step {step}")
torch.cuda.empty_cache()
show("after empty_cache")

if not args.no_pool:
    pool = torch.cuda.MemPool()
    with torch.cuda.use_mem_pool(pool):
        scratch = torch.empty(1 << 20, device="cuda")
    del scratch, pool
print("finished")
