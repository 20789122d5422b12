"""Data-parallel or sharded training. The ranks that are named on the command line keep each step's activations."""

import sys

import torch
import torch.distributed as dist

parallelism, *leaking = sys.argv[1:]
dist.init_process_group("gloo")
model = torch.nn.Sequential(torch.nn.Linear(64, 1024), torch.nn.ReLU(), torch.nn.Linear(1024, 1024))
if parallelism == "fsdp":
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    mesh = init_device_mesh("cpu", (dist.get_world_size(),))
    for part in (model[0], model[2], model):
        fully_shard(part, mesh=mesh)
else:
    model = torch.nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.AdamW(model.parameters())
archive = []
for _ in range(24):
    optimizer.zero_grad()
    output = model(torch.randn(256, 64))
    output.square().mean().backward()
    optimizer.step()
    if str(dist.get_rank()) in leaking:
        archive.append(output.detach())
dist.barrier()
dist.destroy_process_group()
