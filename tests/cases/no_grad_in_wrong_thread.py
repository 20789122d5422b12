import argparse
import threading
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import nn

per_thread = threading.local()


class Vocoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.expand = nn.Linear(64, 1024)
        self.reduce = nn.Linear(1024, 64)


def synthesize(model, frames):
    previous = getattr(per_thread, "voice_state", 0.0)
    wide = model.expand(frames + previous).relu_()
    audio = model.reduce(wide)
    per_thread.voice_state = audio.mean(dim=0)
    return audio.abs().max().item()


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--fixed", action="store_true")
    parser.add_argument("--steps", type=int, default=30)
    args = parser.parse_args()
    torch.manual_seed(0)

    model = Vocoder().eval()
    job = torch.no_grad()(synthesize) if args.fixed else synthesize
    peak = 0.0
    with torch.no_grad(), ThreadPoolExecutor(max_workers=1) as pool:
        for step in range(args.steps):
            peak = max(peak, pool.submit(job, model, torch.randn(192, 64)).result())
    print(f"peak {peak:.3f}")


if __name__ == "__main__":
    main()
