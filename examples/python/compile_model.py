"""Runs a PyTorch model through Raddle: on the GPU, or else on the simulator."""

import torch
from torch import nn

device = "cuda" if torch.cuda.is_available() else "cpu"
model = nn.Sequential(
    nn.LayerNorm(64), nn.Linear(64, 128), nn.GELU(), nn.Linear(128, 10)
)
model = model.eval().to(device)
compiled = torch.compile(model, backend="raddle", dynamic=True)

with torch.no_grad():
    for batch in 5, 37:  # One compilation serves both.
        x = torch.randn(batch, 64, device=device)
        torch.testing.assert_close(compiled(x), model(x), rtol=1e-4, atol=1e-4)
        print(f"a batch of {batch} matches PyTorch")
