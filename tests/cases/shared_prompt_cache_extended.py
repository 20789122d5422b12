import argparse
import copy

import torch
from transformers import LlamaConfig, LlamaForCausalLM


class Assistant:
    def __init__(self, fixed):
        config = LlamaConfig(
            vocab_size=256,
            hidden_size=64,
            intermediate_size=128,
            num_hidden_layers=4,
            num_attention_heads=4,
            num_key_value_heads=4,
            head_dim=128,
            max_position_embeddings=16384,
        )
        self.fixed = fixed
        self.model = LlamaForCausalLM(config).eval()
        with torch.no_grad():
            self.prefix_kv = self.model(torch.randint(256, (1, 32)), use_cache=True).past_key_values

    @torch.no_grad()
    def answer(self, question):
        past = copy.deepcopy(self.prefix_kv) if self.fixed else self.prefix_kv
        logits = self.model(question, past_key_values=past).logits
        return int(logits[0, -1].argmax())


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--fixed", action="store_true")
    parser.add_argument("--steps", type=int, default=30)
    args = parser.parse_args()
    torch.manual_seed(0)

    bot = Assistant(args.fixed)
    checksum = 0
    for step in range(args.steps):
        checksum += bot.answer(torch.randint(256, (1, 24)))
    print("checksum", checksum)


if __name__ == "__main__":
    main()
