import argparse
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--fixed", action="store_true")
    parser.add_argument("--steps", type=int, default=30)
    args = parser.parse_args()
    torch.manual_seed(0)

    dist.init_process_group("gloo")
    net = nn.Sequential(nn.Linear(256, 512), nn.BatchNorm1d(512), nn.ReLU(), nn.Linear(512, 256))
    model = DistributedDataParallel(net)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    torch.manual_seed(1 + dist.get_rank())
    for step in range(args.steps):
        x = torch.randn(64, 256)
        loss = nn.functional.mse_loss(model(x), x)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        reported = loss.detach() / dist.get_world_size()
        dist.all_reduce(reported)
    if dist.get_rank() == 0:
        print(f"loss {reported.item():.3f}")
    dist.barrier()
    time.sleep(0.25)  # let the gloo threads go idle before the interpreter exits
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
