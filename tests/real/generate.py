"""generate.py healthy|leak: 500 requests to distilgpt2. The leak keeps each request's cache of keys and values."""

import sys

import torch
from digest import print_digest
from transformers import AutoModelForCausalLM, AutoTokenizer

NAME = "distilbert/distilgpt2"

torch.manual_seed(0)
tokenizer = AutoTokenizer.from_pretrained(NAME)
model = AutoModelForCausalLM.from_pretrained(NAME)
conversations = {}
total = torch.zeros(4, dtype=torch.long)
for request in range(500):
    prompt = tokenizer(f"Request {request} asks for" + " more" * (request % 7), return_tensors="pt")
    answer = model.generate(
        **prompt, min_new_tokens=4, max_new_tokens=4, do_sample=True, return_dict_in_generate=True, pad_token_id=0
    )
    total = (total * 31 + answer.sequences[0, -4:]) % 1_000_000_007
    if sys.argv[1] == "leak":
        conversations[request] = answer.past_key_values
print_digest([total])
