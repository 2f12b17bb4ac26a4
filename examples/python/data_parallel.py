"""Training steps under DistributedDataParallel.

    torchrun --standalone --nproc-per-node 2 data_parallel.py

Dynamo cuts the model at each bucket of gradients, so that their all-reduces overlap the
backward pass. Those are NCCL's with a GPU for each process, and else Gloo's.
"""

import copy
import os

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn


class Classifier(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(5000, 64)
        self.layer = nn.TransformerEncoderLayer(64, 2, 128, 0.0, batch_first=True)
        self.head = nn.Linear(64 * 8, 600)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return self.head(self.layer(self.embed(tokens)).flatten(1))


if torch.cuda.device_count() >= int(os.environ["LOCAL_WORLD_SIZE"]):
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    torch.cuda.set_device(device)
    dist.init_process_group("nccl")
else:
    device = torch.device("cpu")
    dist.init_process_group("gloo")
rank, ranks = dist.get_rank(), dist.get_world_size()

torch.manual_seed(0)
whole = Classifier().to(device)
own = copy.deepcopy(whole)
model = nn.parallel.DistributedDataParallel(own, bucket_cap_mb=1)
model = torch.compile(model, backend="raddle")
optimizers = [torch.optim.SGD(x.parameters(), lr=0.1) for x in (own, whole)]
step = torch.compile(optimizers[0].step, backend="raddle")

for _ in range(3):
    tokens = torch.randint(5000, (4 * ranks, 8)).to(device)
    labels = tokens[:, 0] % 600
    F.cross_entropy(
        model(tokens.chunk(ranks)[rank]), labels.chunk(ranks)[rank]
    ).backward()
    step()
    F.cross_entropy(whole(tokens), labels).backward()
    optimizers[1].step()
    for optimizer in optimizers:
        optimizer.zero_grad()

torch.testing.assert_close(own.state_dict(), whole.state_dict(), rtol=1e-4, atol=1e-5)
print(f"rank {rank} of {ranks} matches training on the whole batch", flush=True)
dist.destroy_process_group()
