"""usual_loops.py MODEL train|evaluate: the plain loops with which a model of transformers is tuned and measured."""

import sys

import torch
from digest import print_digest
from torch.utils.data import DataLoader
from transformers import AutoModelForCausalLM, AutoModelForMaskedLM, AutoModelForSeq2SeqLM

MODELS = {
    "distilgpt2": (AutoModelForCausalLM, "distilbert/distilgpt2"),
    "distilbert": (AutoModelForMaskedLM, "distilbert/distilbert-base-uncased"),
    "t5-small": (AutoModelForSeq2SeqLM, "google-t5/t5-small"),
}


def train(model, loader):
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5)
    losses = []
    model.train()
    for batch in loader:
        outputs = model(**batch)
        loss = outputs.loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.detach())
    return losses


def evaluate(model, loader):
    predictions = []
    model.eval()
    for batch in loader:
        with torch.no_grad():
            outputs = model(**batch)
        logits = outputs.logits
        predictions.append(logits.argmax(dim=-1))
    return predictions


torch.manual_seed(0)
kind, name = MODELS[sys.argv[1]]
rows = [{"input_ids": tokens, "labels": tokens} for tokens in torch.randint(1000, 30000, (16, 128))]
loop = train if sys.argv[2] == "train" else evaluate
print_digest(loop(kind.from_pretrained(name), DataLoader(rows, batch_size=4)))
