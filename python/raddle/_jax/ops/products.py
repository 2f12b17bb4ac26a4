"""Contractions and convolutions."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax.numpy as jnp
from jax import lax

from ..._linalg import shapes
from ..._linalg.elements import F32, I64, INDEX, ElementType
from ..._linalg.function import Tensor
from ..._linalg.groups import Groups
from ..._linalg.scalars import Index, Scalar, constant
from ..._linalg.scans import scan
from ..._linalg.shapes import invert, replace
from ..._linalg.windows import Windows, split_groups
from ..registry import Result, defines, lowers
from ..types import get_type
from .views import spread

# A complex product with no more terms in each sum stays one plain kernel.
PLAIN_DEPTH = 64
Preset = lax.DotAlgorithmPreset
COARSE = lax.Precision.DEFAULT, lax.Precision.HIGH, Preset.TF32_TF32_F32
NARROWING = {
    Preset.BF16_BF16_BF16: "bfloat16",
    Preset.BF16_BF16_F32: "bfloat16",
    Preset.F16_F16_F16: "float16",
    Preset.F16_F16_F32: "float16",
}


def prepare(
    out: Result, a: Tensor, b: Tensor, precision: Any
) -> tuple[Tensor, Tensor, ElementType]:
    """The operands as `precision` has them, and the type that their products add in."""
    asked = precision if type(precision) is tuple else (precision,)
    if asked[0] in NARROWING:
        a, b = (x.to(get_type(NARROWING[asked[0]])) for x in (a, b))
        a.store(), b.store()
    if F32 in (a.type.real, b.type.real):
        out.function.allows_tf32.append(all(x in COARSE for x in asked))
    for x in a, b:
        # Whether to compute it again for each use is Raddle's choice.
        if out.function.is_formula(x):
            x.store()
    types = [x.wide for x in (out.type, a.type, b.type) if x.kind == out.type.kind]
    return a, b, max(types, key=lambda x: x.bits)


def arrange(dims: Sequence[int], at: Index) -> Index:
    """An index that has `at[n]` in dimension `dims[n]`."""
    return [at[place] for place in invert(dims)]


@lowers("dot_general")
def dot_general(
    out: Result, a: Tensor, b: Tensor, *, dimension_numbers: Any, precision: Any
) -> Tensor:
    a, b, wide = prepare(out, a, b, precision)
    (a_summed, b_summed), (a_batch, b_batch) = dimension_numbers
    a_free = [d for d in range(a.rank) if d not in (*a_summed, *a_batch)]
    b_free = [d for d in range(b.rank) if d not in (*b_summed, *b_batch)]
    batch, rows = len(a_batch), len(a_batch) + len(a_free)

    def term(at: Index, step: Index) -> Scalar:
        left = arrange([*a_batch, *a_free, *a_summed], [*at[:rows], *step])
        right = arrange(
            [*b_batch, *b_free, *b_summed], [*at[:batch], *at[rows:], *step]
        )
        return a[left].to(wide) * b[right].to(wide)

    return out.function.reduce(out.shape, [a.shape[d] for d in a_summed], term, "add")


def is_long_and_complex(a: Any, b: Any, *, dimension_numbers: Any, **_: Any) -> bool:
    depth = math.prod(a.shape[dim] for dim in dimension_numbers[0][0])
    return bool(a.dtype.kind == "c" and depth > PLAIN_DEPTH)


@defines("dot_general", when=is_long_and_complex)
def multiply_parts(
    a: Any, b: Any, *, preferred_element_type: Any, **params: Any
) -> Any:
    """Four real products, which Raddle tiles."""
    dtype = preferred_element_type or jnp.result_type(a, b)
    multiply = partial(lax.dot_general_p.bind, preferred_element_type=None, **params)
    a, b = a.astype(dtype), b.astype(dtype)
    return lax.complex(
        multiply(a.real, b.real) - multiply(a.imag, b.imag),
        multiply(a.real, b.imag) + multiply(a.imag, b.real),
    )


def has_ragged_rows(x: Any, matrices: Any, sizes: Any, **params: Any) -> bool:
    numbers = params["ragged_dot_dimension_numbers"]
    layout = *numbers.lhs_ragged_dimensions, *numbers.rhs_group_dimensions
    is_usual = (x.ndim, matrices.ndim, sizes.ndim, *layout) == (2, 3, 1, 0, 0)
    is_usual &= tuple(numbers.dot_dimension_numbers[0][0]) == (1,)
    is_plain = params["group_offset"] is None and x.dtype.kind != "c"
    return bool(is_usual and is_plain and x.size and matrices.size)


@lowers("ragged_dot_general", when=has_ragged_rows)
def ragged_dot(
    out: Result,
    x: Tensor,
    matrices: Tensor,
    sizes: Tensor,
    *,
    ragged_dot_dimension_numbers: Any,
    precision: Any,
) -> Tensor:
    """JAX's own definition multiplies each row by every matrix."""
    x, matrices, wide = prepare(out, x, matrices, precision)
    if not x.type == matrices.type == out.type:
        x, matrices = x.to(wide), matrices.to(wide)
    (_, (summed,)), _ = ragged_dot_dimension_numbers.dot_dimension_numbers
    ends = scan(sizes.map(lambda size: size.to(I64).max(0)), 0, "add").to(INDEX)
    return Groups(ends, x.shape[0]).multiply(
        x, shapes.transpose_matrices(matrices, summed == 2)
    )


@lowers("conv_general_dilated")
def convolution(
    out: Result,
    x: Tensor,
    filters: Tensor,
    *,
    window_strides: Any,
    padding: Any,
    lhs_dilation: Any,
    rhs_dilation: Any,
    dimension_numbers: Any,
    feature_group_count: int,
    batch_group_count: int,
    precision: Any,
) -> Tensor:
    """Each of the dimension numbers lists two dimensions, and then those in space."""
    main, (x_dims, filter_dims, out_dims) = out.function, dimension_numbers
    x, filters, wide = prepare(out, x, filters, precision)
    widths = [(0, 0, 0)] * x.rank
    for dim, (low, high), gap in zip(x_dims[2:], padding, lhs_dilation, strict=True):
        widths[dim] = low, high, gap - 1
    x = spread(main, x, widths, main.hold(constant(0, x.type)))
    x.store(), filters.store()
    extents = [filters.shape[dim] for dim in filter_dims[1:]]
    windows = Windows(extents[1:], window_strides, rhs_dilation, [])

    # A group is a further dimension, in front of the one that it divides.
    groups = int(feature_group_count * batch_group_count)
    x_split, channel = x_dims[feature_group_count > 1], out_dims[1]
    x = split_groups(x, x_split, groups)
    filters = split_groups(filters, filter_dims[0], groups)
    lead = [groups] * (groups > 1)
    shape = replace(out.shape, channel, *lead, out.shape[channel] // groups)
    # The steps follow the image's order in memory.
    order = sorted(range(len(extents)), key=lambda n: x_dims[n + 1])

    def term(at: Index, step: Index) -> Scalar:
        group, step = at[channel : channel + len(lead)], arrange(order, step)
        at = [*at[:channel], *at[channel + len(lead) :]]
        batch, feature, *place = (at[dim] for dim in out_dims)
        left = arrange(x_dims, [batch, step[0], *windows.locate(place, step[1:])])
        right = arrange(filter_dims, [feature, *step])
        left = replace(left, x_split, *group, left[x_split])
        right = replace(right, filter_dims[0], *group, feature)
        return x[left].to(wide) * filters[right].to(wide)

    total = main.reduce(shape, [extents[n] for n in order], term, "add")
    return shapes.reshape(total, out.shape)


def has_phases(x: Any, filters: Any, **params: Any) -> bool:
    steps = *params["window_strides"], *params["rhs_dilation"]
    is_dense = x.size and filters.size and set(steps) == {1}
    return bool(is_dense and max(params["lhs_dilation"]) > 1 and x.ndim <= 5)


@defines("conv_general_dilated", when=has_phases)
def convolve_by_phases(x: Any, filters: Any, **params: Any) -> Any:
    """A transposed convolution, without the zeros between the image's elements.

    With a dilation of n, every n-th result meets the same taps. So each such phase is a
    further channel of an ordinary convolution, and the channels are then interleaved.
    """
    x_dims, filter_dims, out_dims = params["dimension_numbers"]
    gaps, rank = params["lhs_dilation"], x.ndim - 2
    filters = filters.transpose(filter_dims)
    features, depth, *extents = filters.shape
    widths, taps, padding, windows = [(0, 0, 0)] * 2, [], [], []
    for dim, n, extent, (low, high) in zip(
        x_dims[2:], gaps, extents, params["padding"], strict=True
    ):
        count = max((x.shape[dim] - 1) * n + low + high - extent + 2, 0)
        # So many results in front let all phases start at one element.
        extra, each = (n - 1 - low) % n, -(-extent // n)
        before = (low + extra) // n
        after = max(-(-(count + extra) // n), 1) + each - 1 - before - x.shape[dim]
        widths.append((0, each * n - extent, 0))
        taps += [each, n]
        padding.append((before, after))
        windows.append(slice(extra, extra + count))

    groups = params["feature_group_count"] * params["batch_group_count"]
    filters = lax.pad(filters, filters.dtype.type(0), widths)
    filters = filters.reshape(groups, features // groups, depth, *taps)
    phases, steps = range(4, filters.ndim, 2), range(3, filters.ndim, 2)
    filters = lax.rev(filters, phases).transpose(0, *phases, 1, 2, *steps)
    filters = filters.reshape(features * math.prod(gaps), depth, *taps[::2])
    y = lax.conv_general_dilated_p.bind(
        x,
        filters.transpose(invert(filter_dims)),
        **params | {"lhs_dilation": (1,) * rank, "padding": tuple(padding)},
    ).transpose(out_dims)
    batch, _, *counts = y.shape
    y = y.reshape(batch, groups, *gaps, features // groups, *counts)
    pairs = (dim for n in range(rank) for dim in (rank + 3 + n, 2 + n))
    y = y.transpose(0, 1, rank + 2, *pairs)
    y = y.reshape(batch, features, *(a * b for a, b in zip(counts, gaps, strict=True)))
    return y[:, :, *windows].transpose(invert(out_dims))
