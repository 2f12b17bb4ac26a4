"""Fourier transforms."""

import math
from typing import Any

from ..._linalg import fourier, shapes
from ..._linalg.function import Tensor
from .registry import Result, aten, lowers
from .views import view_as_complex, view_as_real


def transform(pairs: Tensor, dims: list[int], is_forward: bool) -> Tensor:
    for dim in dims:
        pairs = fourier.transform_along(pairs, dim, is_forward)
    return pairs


def normalize(pairs: Tensor, dims: list[int], kind: int) -> Tensor:
    """By nothing, by the root of the length, or by the length."""
    factor = math.prod(int(pairs.shape[dim]) for dim in dims) ** (-kind / 2)
    return pairs.map(lambda element: element * factor)


@lowers(aten._fft_c2c)
def complex_to_complex(
    out: Result, x: Tensor, dims: Any, kind: int, is_forward: bool
) -> Tensor:
    pairs = transform(view_as_real(out, x), dims, is_forward)
    return view_as_complex(out, normalize(pairs, dims, kind))


@lowers(aten._fft_r2c)
def real_to_complex(
    out: Result, x: Tensor, dims: Any, kind: int, is_onesided: bool
) -> Tensor:
    pairs = normalize(transform(view_as_real(out, x), dims, True), dims, kind)
    return view_as_complex(
        out, shapes.take_slice(pairs, dims[-1], 0, out.shape[dims[-1]])
    )


@lowers(aten._fft_c2r)
def complex_to_real(
    out: Result, x: Tensor, dims: Any, kind: int, length: Any
) -> Tensor:
    *others, dim = dims
    half, length = transform(view_as_real(out, x), others, False), int(length)
    whole = fourier.mirror(half, length, dim)
    pairs = normalize(transform(whole, [dim], False), dims, kind)
    return out.generate(lambda at: pairs[[*at, shapes.ZERO]])
