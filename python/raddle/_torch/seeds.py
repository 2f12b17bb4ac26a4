"""Where random numbers start: seeds that PyTorch's own generator draws."""

from functools import lru_cache
from typing import Any

import torch

from .._function import Function, compile
from .._linalg import function as linalg
from .._linalg.elements import F32, I64
from .._linalg.random import draw, to_uniform


def draw_seeds(shape: list[int], device: Any) -> Any:
    """On the device, so that a CUDA graph draws new ones in each replay."""
    return torch.randint(I64.lowest, I64.highest, shape, device=device)


@lru_cache(16)
def compile_uniform(shape: tuple[int, ...]) -> Function:
    function = linalg.Function("uniform")
    bits = draw(function.add_tensor([], I64), shape)
    return compile(function.print("main", [bits.map(lambda x: to_uniform(x, F32))]))


def run_uniform(seed: Any, shape: list[int]) -> Any:
    """Like `torch.rand`, but a backward pass can draw the same numbers again."""
    return compile_uniform(tuple(shape))(seed)


schema = "(Tensor seed, SymInt[] shape) -> Tensor"
torch.library.custom_op(
    "raddle::uniform", run_uniform, mutates_args=(), schema=schema
).register_fake(lambda seed, shape: seed.new_empty(shape, dtype=torch.float32))
seeded_uniform = torch.ops.raddle.uniform.default
