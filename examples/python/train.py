"""Trains a small Llama. Raddle compiles both passes and the optimiser's step.

    python train.py [STEPS]

It needs transformers.
"""

import copy
import sys
from typing import Any

import torch
import transformers

device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)
config = transformers.LlamaConfig(
    vocab_size=64,
    hidden_size=64,
    intermediate_size=128,
    num_hidden_layers=2,
    num_attention_heads=2,
    num_key_value_heads=1,
    use_cache=False,
)
first = transformers.LlamaForCausalLM(config).to(device)
# Each row counts up from a random start.
starts = torch.randint(64, (int(sys.argv[1]) if sys.argv[1:] else 20, 4, 1))
batches = ((starts + torch.arange(16)) % 64).to(device)


def train(compile: Any) -> list[float]:
    model = copy.deepcopy(first)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    forward, step = compile(model), compile(optimizer.step)
    losses = []
    for tokens in batches:
        loss = forward(tokens, labels=tokens).loss
        loss.backward()
        step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return losses


losses = train(torch.compile(backend="raddle"))
torch.testing.assert_close(losses, train(lambda eager: eager), rtol=1e-3, atol=0)
print(f"the loss fell from {losses[0]:.3f} to {losses[-1]:.3f}, as in eager PyTorch")
