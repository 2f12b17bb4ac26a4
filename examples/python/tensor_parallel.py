"""A feed-forward layer whose hidden units are split over processes.

    torchrun --standalone --nproc-per-node 2 tensor_parallel.py

Raddle compiles the work on either side of the all-reduce. With a GPU for each
process that is NCCL's; otherwise it is Gloo's, on tensors in host memory.
"""

import os

import torch
import torch.distributed as dist
import torch.nn.functional as F


def layer(x: torch.Tensor, up: torch.Tensor, down: torch.Tensor) -> torch.Tensor:
    y = F.gelu(x @ up) @ down
    dist.all_reduce(y)
    return F.layer_norm(x + y, x.shape[-1:])


if torch.cuda.device_count() >= int(os.environ["LOCAL_WORLD_SIZE"]):
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    torch.cuda.set_device(device)
    dist.init_process_group("nccl")
else:
    device = torch.device("cpu")
    dist.init_process_group("gloo")
rank, ranks = dist.get_rank(), dist.get_world_size()

torch.manual_seed(0)
x, up, down = (
    torch.randn(shape).to(device) / 8 for shape in [(9, 64), (64, 256), (256, 64)]
)
shards = up.chunk(ranks, 1)[rank].contiguous(), down.chunk(ranks, 0)[rank]
result = torch.compile(layer, backend="raddle", fullgraph=True)(x, *shards)

whole = F.layer_norm(x + F.gelu(x @ up) @ down, x.shape[-1:])
torch.testing.assert_close(result, whole, rtol=1e-4, atol=1e-4)
print(f"rank {rank} of {ranks} matches the whole layer", flush=True)
dist.destroy_process_group()
