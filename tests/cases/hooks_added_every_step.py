import argparse

import torch
from torch import nn


class Heatmap:
    def __init__(self, model, layer):
        self.model = model
        self.feature_map = None
        self.handle = layer.register_forward_hook(self.capture)

    def capture(self, module, inputs, output):
        self.feature_map = output.detach().clone()

    def explain(self, image):
        with torch.no_grad():
            label = self.model(image).argmax().item()
            weights = self.model[-1].weight[label].view(1, -1, 1, 1)
            return (self.feature_map * weights).sum(dim=1).relu()


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--fixed", action="store_true")
    parser.add_argument("--steps", type=int, default=30)
    args = parser.parse_args()
    torch.manual_seed(0)

    model = nn.Sequential(
        nn.Conv2d(3, 8, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(8, 32, 3, padding=1),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(32, 5),
    ).eval()
    coverage = 0.0
    for step in range(args.steps):
        explainer = Heatmap(model, model[2])
        coverage += explainer.explain(torch.randn(1, 3, 64, 64)).mean().item()
        if args.fixed:
            explainer.handle.remove()
    print(f"coverage {coverage / args.steps:.4f}")


if __name__ == "__main__":
    main()
