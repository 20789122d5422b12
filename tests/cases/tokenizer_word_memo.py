import argparse
import random
import zlib

import torch
from torch import nn


class Tokenizer:
    def __init__(self, limit):
        self.limit = limit
        self.piece_cache = {}

    def split(self, word):
        pieces = self.piece_cache.get(word)
        if pieces is None:
            pieces = [word[i : i + 3] for i in range(0, len(word), 3)]
            self.piece_cache[word] = pieces
            if self.limit and len(self.piece_cache) > self.limit:
                del self.piece_cache[next(iter(self.piece_cache))]
        return pieces

    def encode(self, text):
        return [zlib.crc32(piece.encode()) % 1024 for word in text.split() for piece in self.split(word)]


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--fixed", action="store_true")
    parser.add_argument("--steps", type=int, default=30)
    args = parser.parse_args()
    torch.manual_seed(0)

    rng = random.Random(0)
    tokenizer = Tokenizer(500 if args.fixed else None)
    model = nn.Sequential(nn.EmbeddingBag(1024, 16), nn.Linear(16, 2)).eval()
    flagged = 0
    for step in range(args.steps):
        text = " ".join(f"{rng.getrandbits(96):024x}" for _ in range(1000))
        with torch.no_grad():
            flagged += int(model(torch.tensor([tokenizer.encode(text)])).argmax())
    print("flagged", flagged)


if __name__ == "__main__":
    main()
