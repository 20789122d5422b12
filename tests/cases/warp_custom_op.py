"""Fit the width of a radial profile; the profile is a Warp kernel behind a torch custom op."""

import argparse

import torch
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


def main():
    radius = torch.linspace(0.0, 4.0, POINTS)
    target = 1.0 / (1.0 + (radius / 1.5) ** 2)
    width = torch.nn.Parameter(torch.tensor([0.7]))
    optimizer = torch.optim.SGD([width], lr=2.0)
    for step in range(args.steps):
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(profile(width, radius), target)
        loss.backward()
        optimizer.step()
        if step % 10 == 0:
            print(f"step {step} loss {loss.item():.6f} width {width.item():.4f}")


if __name__ == "__main__":
    main()
