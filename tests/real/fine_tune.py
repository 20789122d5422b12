"""fine_tune.py healthy|leak: transformers' Trainer on distilgpt2. The leak keeps each step's logits."""

import argparse
import inspect
import sys

from digest import print_digest
from transformers import AutoModelForCausalLM, AutoTokenizer, Trainer, TrainingArguments, set_seed

NAME = "distilbert/distilgpt2"
LENGTH = 12


class Tuner(Trainer):
    def __init__(self, **options):
        super().__init__(**options)
        self.predictions = []

    def compute_loss(self, model, inputs, **options):
        loss, outputs = super().compute_loss(model, inputs, **{**options, "return_outputs": True})
        if sys.argv[1] == "leak":
            self.predictions.append(outputs.logits[:, -1].detach().clone())
        return loss


set_seed(0)
text = inspect.getdoc(argparse) * 3
tokens = AutoTokenizer.from_pretrained(NAME)(text, verbose=False).input_ids
pieces = [tokens[start : start + LENGTH] for start in range(0, len(tokens) - LENGTH, LENGTH)]
model = AutoModelForCausalLM.from_pretrained(NAME)
arguments = TrainingArguments(
    "tuned", max_steps=500, per_device_train_batch_size=1, logging_steps=20, save_steps=400, use_cpu=True
)
Tuner(model=model, args=arguments, train_dataset=[{"input_ids": ids, "labels": ids} for ids in pieces]).train()
print_digest(model.parameters())
