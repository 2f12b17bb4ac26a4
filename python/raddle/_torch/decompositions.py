"""What becomes simpler ops before torch-mlir sees it."""

import math
from functools import cache, partial
from typing import Any

import torch

aten = torch.ops.aten


def var_mean(
    x: Any,
    dim: list[int] | None = None,
    *,
    correction: float | None = None,
    keepdim: bool = False,
) -> Any:
    """In two passes. torch-mlir's is in f64, and computes the mean twice."""
    if x.is_complex() or x.dim() == 0:
        return NotImplemented
    dims = dim or list(range(x.dim()))
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    mean = wide.mean(dims, keepdim=True)
    deviation = wide - mean
    freedom = math.prod(x.size(d) for d in dims) - (
        1 if correction is None else correction
    )
    variance = (deviation * deviation).sum(dims, keepdim) / torch.sym_max(freedom, 0)
    return variance.to(x.dtype), (mean if keepdim else mean.squeeze(dims)).to(x.dtype)


def var(*arguments: Any, **keywords: Any) -> Any:
    both = var_mean(*arguments, **keywords)
    return both if both is NotImplemented else both[0]


def batch_norm(
    x: Any,
    weight: Any,
    bias: Any,
    mean: Any,
    variance: Any,
    momentum: float,
    eps: float,
) -> Any:
    """Takes the root for each element, which joins a convolution's kernel and saves a launch."""
    wide = torch.promote_types(x.dtype, torch.float32)

    def spread(channels: Any) -> Any:
        return channels.to(wide).view(-1, *[1] * (x.dim() - 2)).expand(x.shape)

    y = (x.to(wide) - spread(mean)) * (spread(variance) + eps).rsqrt()
    y = y if weight is None else y * spread(weight)
    y = y if bias is None else y + spread(bias)
    usual = torch._decomp.decomposition_table[
        aten._native_batch_norm_legit_no_training.default
    ]
    return y.to(x.dtype), *usual(x, weight, bias, mean, variance, momentum, eps)[1:]


def addmm(bias: Any, a: Any, b: Any, *, beta: float = 1, alpha: float = 1) -> Any:
    """PyTorch's own widens the operands, which takes them off the tensor cores."""
    product = a @ b if alpha == 1 else a @ b * alpha
    return product if beta == 0 else product + (bias if beta == 1 else bias * beta)


def maximum(a: Any, b: Any) -> Any:
    return torch.where((a > b) | a.isnan(), a, b) if is_float(a, b) else NotImplemented


def minimum(a: Any, b: Any) -> Any:
    return torch.where((a < b) | a.isnan(), a, b) if is_float(a, b) else NotImplemented


def equal(a: Any, b: Any) -> Any:
    return ~(a != b) if is_float(a, b) else NotImplemented


def find_best(reduce: Any, x: Any, dim: int, keepdim: bool = False) -> Any:
    """The best value along `dim`, and its first position. A NaN is the best."""
    if not x.is_floating_point() or x.dim() == 0:
        return NotImplemented
    best = reduce(x, [dim], keepdim=True)
    positions = torch.arange(x.size(dim), device=x.device).view(
        -1, *[1] * (x.dim() - 1 - dim % x.dim())
    )
    first = torch.where((x == best) | x.isnan(), positions, 2**63 - 1).amin(
        dim, keepdim
    )
    return best if keepdim else best.squeeze(dim), first


def find_position(
    reduce: Any, x: Any, dim: int | None = None, keepdim: bool = False
) -> Any:
    if not x.is_floating_point() or x.dim() == 0:
        return NotImplemented
    if dim is None:
        return find_best(reduce, x.flatten(), 0)[1].view(
            [1] * x.dim() if keepdim else []
        )
    return find_best(reduce, x, dim, keepdim)[1]


def is_float(a: Any, b: Any) -> bool:
    return bool(a.is_floating_point() or b.is_floating_point())


def pad(x: Any, widths: list[Any], value: Any = 0) -> Any:
    """A negative width crops, which tensor.pad cannot."""
    if all(width >= 0 for width in widths):
        return NotImplemented
    for dim, (low, high) in enumerate(zip(widths[::2], widths[1::2], strict=True), 1):
        x = aten.slice(x, -dim, max(-low, 0), x.size(-dim) + min(high, 0))
    return aten.constant_pad_nd(x, [max(width, 0) for width in widths], value)


@cache
def get_decompositions() -> dict[Any, Any]:
    from torch_mlir.extras.fx_decomp_util import get_decomposition_table

    # torch-mlir's own lose a NaN.
    keeping_nan = {
        aten.argmax.default: partial(find_position, torch.amax),
        aten.argmin.default: partial(find_position, torch.amin),
        aten.eq.Tensor: equal,
        aten.hardtanh.default: lambda x, low=-1, high=1: x.clamp(low, high).to(x.dtype),
        aten.max.dim: partial(find_best, torch.amax),
        aten.min.dim: partial(find_best, torch.amin),
        aten.maximum.default: maximum,
        aten.minimum.default: minimum,
        **torch._decomp.get_decompositions([aten.clamp.default, aten.clamp.Tensor]),
    }
    return {
        **get_decomposition_table(),
        **keeping_nan,
        aten._native_batch_norm_legit_no_training.default: batch_norm,
        aten.addmm.default: addmm,
        aten.constant_pad_nd.default: pad,
        aten.var.correction: var,
        aten.var_mean.correction: var_mean,
    }
