"""How an op with no lowering is taken apart: by PyTorch's own rule, or by one here."""

import math
from functools import partial
from typing import Any

import torch
import torch._refs.fft
import torch._refs.linalg
import torch._refs.nn.functional
import torch._refs.special
from torch._decomp import decomposition_table

from .attention_gradients import STEPS
from .composites import COMPOSITES
from .foreach import split_foreach

aten, prims = torch.ops.aten, torch.ops.prims


def var(x: Any, dims: list[int] | None, correction: float | None = 1, **_: Any) -> Any:
    """In two passes. `x` has its wide type already."""
    dims = list(range(x.dim())) if dims is None or x.dim() == 0 else dims
    count = math.prod(x.size(dim) for dim in dims)
    deviation = x - x.mean(dims, keepdim=True)
    deviation = deviation.abs() if x.is_complex() else deviation
    freedom = count - (1 if correction is None else correction)
    return (deviation * deviation).sum(dims) / torch.sym_max(freedom, 0)


def cdist(a: Any, b: Any, p: float, compute_mode: int | None) -> Any:
    p = 1 if a.numel() == 0 or b.numel() == 0 else p
    gaps = a.unsqueeze(-2) - b.unsqueeze(-3)
    return torch.linalg.vector_norm(gaps, p, gaps.dim() - 1)


def pdist(x: Any, p: float = 2) -> Any:
    first, second = torch.triu_indices(x.size(0), x.size(0), 1, device=x.device)
    return torch.linalg.vector_norm(x[first] - x[second], p, 1)


def resize(x: Any, size: list[int], *, memory_format: Any = None) -> Any:
    if not x.is_contiguous() or memory_format not in (None, torch.contiguous_format):
        return NotImplemented
    return aten.constant_pad_nd(x.flatten(), [0, math.prod(size) - x.numel()]).view(
        size
    )


def space_evenly(op: Any, *arguments: Any, **options: Any) -> Any:
    """In other types, eager PyTorch rounds the ends and the step first."""
    if options.get("dtype") not in (None, torch.float32, torch.float64):
        return NotImplemented
    return decomposition_table[op](*arguments, **options)


OWN = {
    aten._cdist_forward.default: cdist,
    aten._pdist_forward.default: pdist,
    aten.max.default: torch.amax,
    aten.min.default: torch.amin,
    aten.resize.default: resize,
    aten.take.default: lambda x, places: aten.index(x.flatten(), [places]),
    prims.var.default: var,
    **COMPOSITES,
    **STEPS,
} | {
    op: partial(space_evenly, op)
    for op in decomposition_table
    if getattr(op, "overloadpacket", None) in (aten.linspace, aten.logspace)
}


def find_decomposition(op: Any) -> Any:
    if op in OWN or torch.Tag.nondeterministic_seeded in op.tags:
        return OWN.get(op)
    if rule := split_foreach(op):
        return rule
    return decomposition_table.get(op, op.decompose if op._can_decompose() else None)
