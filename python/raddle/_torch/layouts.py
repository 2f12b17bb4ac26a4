"""Ops whose fake results have other strides, or even sizes, than their eager ones.

Tracing applies these rules, so that all later ops see the right ones.
"""

from functools import partial
from typing import Any

import torch
from torch._prims_common import (
    compute_elementwise_output_logical_to_physical_perm,
    suggest_memory_format,
)
from torch.utils._pytree import tree_map_only

from .._linalg.shapes import invert
from .checks import CHECKS
from .values import list_tensors

aten = torch.ops.aten


def order_as_operands(result: Any, *operands: Any) -> list[int]:
    spread = [x.expand(result.shape) for x in operands]
    return list(compute_elementwise_output_logical_to_physical_perm(*spread)[0])


def order_as_first(result: Any, first: Any, second: Any) -> list[int]:
    return order_as_operands(result, first, second.contiguous())


def order_as_image(result: Any, image: Any, *_: Any) -> list[int]:
    """Channels last, if the image is. A GPU's kernels do not keep that."""
    if image.is_cpu and suggest_memory_format(image) != torch.contiguous_format:
        return [0, *range(2, image.dim()), 1]
    return order_plainly(result)


def order_plainly(result: Any, *_: Any) -> list[int]:
    return list(range(result.dim()))


def lay_out(op: Any, find_order: Any, *args: Any, **kwargs: Any) -> Any:
    """Gives the first result the memory order that `find_order` says."""
    operands = list_tensors(args)
    if all(x.is_contiguous() for x in operands):
        return NotImplemented
    results = op(*tree_map_only(torch.Tensor, torch.Tensor.contiguous, args), **kwargs)
    first, *rest = results if isinstance(results, tuple) else [results]
    order = find_order(first, *operands)
    empty = torch.empty_permuted(
        first.shape, order, dtype=first.dtype, device=first.device
    )
    return (aten.copy(empty, first), *rest) if rest else aten.copy(empty, first)


def batch_norm(op: Any, x: Any, *args: Any) -> Any:
    is_plain = suggest_memory_format(x) == torch.contiguous_format
    if not x.is_cpu or x.is_contiguous() or not is_plain:
        return NotImplemented
    return op(x.contiguous(), *args)


def roll(x: Any, shifts: list[int], dims: Any = ()) -> Any:
    """The host joins two slices."""
    if not x.is_cpu or x.is_contiguous() or not dims or x.numel() == 0:
        return NotImplemented
    for shift, dim in zip(shifts, dims, strict=True):
        start = -shift % x.size(dim)
        x = torch.cat(
            [x.narrow(dim, start, x.size(dim) - start), x.narrow(dim, 0, start)], dim
        )
    return x


def fft(op: Any, x: Any, dims: list[int], *options: Any) -> Any:
    """The host's library puts the transformed dimensions innermost."""
    halved = dims[-1:] if op is aten._fft_r2c.default else []
    order = sorted(range(x.dim()), key=lambda d: (d in dims, d in halved, -x.stride(d)))
    if not (x.is_cpu and torch.backends.mkl.is_available()) or order == sorted(order):
        return NotImplemented
    last = list(range(x.dim()))[-len(dims) :]
    return op(x.permute(order), last, *options).permute(invert(order))


def vector_norm(
    x: Any, p: float = 2, dims: Any = None, *rest: Any, **options: Any
) -> Any:
    """The fake result keeps a dimension of size 1 that is named from the end."""
    if not dims or min(dims) >= 0 or x.dim() == 0:
        return NotImplemented
    return aten.linalg_vector_norm(
        x, p, [dim % x.dim() for dim in dims], *rest, **options
    )


ORDERS = {
    order_as_operands: [
        aten.copysign.Scalar,
        aten.copysign.Tensor,
        aten.div.Tensor_mode,
        aten.floor_divide.default,
        aten.heaviside.default,
        aten.logaddexp.default,
        aten.logaddexp2.default,
        aten.logical_and.default,
        aten.logical_or.default,
        aten.logical_xor.default,
    ],
    order_as_first: [aten.ldexp.Tensor],
    order_as_image: [
        aten.channel_shuffle.default,
        aten.max_unpool2d.default,
        aten.reflection_pad2d.default,
        aten.reflection_pad3d.default,
        aten.replication_pad2d.default,
        aten.replication_pad3d.default,
    ],
    order_plainly: [aten.log_sigmoid_forward.default, aten.nll_loss2d_forward.default],
}
BATCH_NORMS = [
    aten._native_batch_norm_legit.no_stats,
    aten._native_batch_norm_legit_functional.default,
    aten._native_batch_norm_legit_no_training.default,
]
LAYOUTS = (
    {op: partial(lay_out, op, order) for order, ops in ORDERS.items() for op in ops}
    | {op: partial(batch_norm, op) for op in BATCH_NORMS}
    | {op: partial(fft, op) for op in (aten._fft_c2c.default, aten._fft_r2c.default)}
    | {aten.linalg_vector_norm.default: vector_norm, aten.roll.default: roll}
    | CHECKS
)
