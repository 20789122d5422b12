"""Data-parallel fit of a radial profile; the profile is a Warp kernel behind a torch custom op.

Start with: torchrun --nproc-per-node 2 --master-addr 127.0.0.1 warp_custom_op_ddp.py
"""

import argparse

import torch
import torch.distributed as dist
import warp as wp

parser = argparse.ArgumentParser()
parser.add_argument("--fixed", action="store_true")
parser.add_argument("--steps", type=int, default=30)
args = parser.parse_args()

wp.config.quiet = True
wp.init()
POINTS = 262144


@wp.kernel
def profile_kernel(width: wp.array(dtype=float), radius: wp.array(dtype=float), height: wp.array(dtype=float)):
    i = wp.tid()
    u = radius[i] / width[0]
    height[i] = 1.0 / (1.0 + u * u)


def borrow(tensor):
    return wp.from_torch(tensor.detach(), requires_grad=False)


@torch.library.custom_op("demo::profile", mutates_args=())
def profile(width: torch.Tensor, radius: torch.Tensor) -> torch.Tensor:
    height = wp.zeros(radius.shape[0], dtype=float, device="cpu")
    wp.launch(profile_kernel, dim=height.shape, inputs=[borrow(width), borrow(radius)], outputs=[height], device="cpu")
    return wp.to_torch(height)


@torch.library.custom_op("demo::profile_adjoint", mutates_args=())
def profile_adjoint(
    width: torch.Tensor, radius: torch.Tensor, height: torch.Tensor, d_height: torch.Tensor
) -> torch.Tensor:
    d_width = torch.zeros_like(width)
    wp.launch(
        profile_kernel,
        dim=radius.shape[0],
        inputs=[borrow(width), borrow(radius)],
        outputs=[borrow(height)],
        adj_inputs=[borrow(d_width), None],
        adj_outputs=[borrow(d_height.clone())],
        adjoint=True,
        device="cpu",
    )
    return d_width


def remember(ctx, inputs, output):
    if args.fixed:
        ctx.save_for_backward(*inputs, output)
    else:
        ctx.width, ctx.radius = inputs
        ctx.height = output


def differentiate(ctx, d_height):
    width, radius, height = ctx.saved_tensors if args.fixed else (ctx.width, ctx.radius, ctx.height)
    return profile_adjoint(width, radius, height, d_height), None


profile.register_autograd(differentiate, setup_context=remember)


class Surveys(torch.utils.data.Dataset):
    def __len__(self):
        return 20

    def __getitem__(self, index):
        readings = [{"station": k, "shift": [0.001 * ((index + k) % 7)]} for k in range(4000)]
        return sum(r["shift"][0] for r in readings) / len(readings)


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.width = torch.nn.Parameter(torch.tensor([0.7]))
        self.radius = torch.linspace(0.0, 4.0, POINTS)

    def forward(self, shift):
        return profile(self.width, self.radius) + shift


def main():
    dist.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(Model())
    target = 1.0 / (1.0 + (model.module.radius / 1.5) ** 2)
    optimizer = torch.optim.SGD(model.parameters(), lr=2.0)
    data = Surveys()
    sampler = torch.utils.data.DistributedSampler(data)
    loader = torch.utils.data.DataLoader(data, sampler=sampler, num_workers=2, multiprocessing_context="fork")
    step = 0
    while step < args.steps:
        sampler.set_epoch(step)
        for shift in loader:
            optimizer.zero_grad()
            loss = torch.nn.functional.mse_loss(model(shift.float()), target)
            loss.backward()
            optimizer.step()
            if step % 10 == 0 and dist.get_rank() == 0:
                print(f"step {step} loss {loss.item():.6f}")
            step += 1
            if step == args.steps:
                break
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
