import argparse
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

SHARD_STORE = {}


def publish(step, tensor):
    key = f"{dist.get_rank()}/{step}"
    SHARD_STORE[key] = tensor
    return key


def release(key, fixed):
    if fixed:
        keys = [None] * dist.get_world_size()
        dist.all_gather_object(keys, key)
    else:
        keys = [key]
        dist.broadcast_object_list(keys, src=0)
    for finished in keys:
        SHARD_STORE.pop(finished, None)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--fixed", action="store_true")
    parser.add_argument("--steps", type=int, default=30)
    args = parser.parse_args()
    torch.manual_seed(0)

    dist.init_process_group("gloo")
    model = DistributedDataParallel(nn.Sequential(nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 2048)))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    torch.manual_seed(1 + dist.get_rank())
    for step in range(args.steps):
        logits = model(torch.randn(128, 32))
        loss = nn.functional.cross_entropy(logits, torch.randint(2048, (128,)))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        key = publish(step, logits.detach().log_softmax(dim=1))
        if dist.get_rank() == 0:
            confidence = SHARD_STORE[key].max().item()
        release(key, args.fixed)
    if dist.get_rank() == 0:
        print(f"confidence {confidence:.3f}")
    dist.barrier()
    time.sleep(0.25)  # let the gloo threads go idle before the interpreter exits
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
