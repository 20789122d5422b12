"""The job that `stanch doctor` runs. Each step leaks in every way that the doctor then looks for."""

import importlib
from typing import Any

STEPS = 16


def import_torch() -> Any:
    try:
        return importlib.import_module("torch")
    except (ImportError, OSError):
        return None


def main() -> None:
    torch = import_torch()
    kept_buffers, kept_words, kept_tensors = [], [], []
    for step in range(STEPS):
        kept_buffers.append(bytearray(1 << 18))
        kept_words += [f"word {step} {index}" for index in range(4000)]
        if torch is not None:
            kept_tensors.append(torch.zeros(1 << 14))
            leaf = torch.zeros(1 << 14, requires_grad=True)
            leaf.grad = leaf.neg()


if __name__ == "__main__":
    main()
