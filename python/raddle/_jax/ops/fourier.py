"""Fourier transforms over the last dimensions."""

import math
from typing import Any

from ..._linalg import fourier, shapes
from ..._linalg.function import Tensor
from ..._linalg.scalars import Index, Scalar, constant, create_complex, select
from ..._linalg.shapes import ZERO, replace
from ..registry import Result, lowers


def transform(pairs: Tensor, dim: int, is_forward: bool) -> Tensor:
    order = [*replace(range(pairs.rank - 1), dim), dim, pairs.rank - 1]
    pairs = fourier.transform(shapes.transpose(pairs, order), is_forward)
    return shapes.transpose(pairs, [order.index(d) for d in range(pairs.rank)])


def mirror(half: Tensor, length: int) -> Tensor:
    """The whole spectrum of real numbers."""
    dim = half.rank - 2

    def read(at: Index) -> Scalar:
        element = half[replace(at, dim, at[dim].min(length - at[dim]))]
        return select((at[dim] > length // 2) & at[-1].equals(1), -element, element)

    return half.function.generate(replace(half.shape, dim, length), read)


@lowers("fft")
def fft(out: Result, x: Tensor, *, fft_type: Any, fft_lengths: Any) -> Tensor:
    if x.is_empty:
        return out.function.hold(constant(0, out.type), out.shape)
    kind, last = fft_type.name, x.rank - 1
    is_forward, others = (
        not kind.startswith("I"),
        range(x.rank - len(fft_lengths), last),
    )
    pairs = out.function.generate(
        [*x.shape, 2],
        lambda at: select(at[-1].equals(0), x[at[:-1]].real, x[at[:-1]].imag),
    )
    # The other dimensions are transformed while the last has only its half.
    if kind != "IRFFT":
        pairs = transform(pairs, last, is_forward)
        pairs = shapes.take_slice(pairs, last, 0, out.shape[last])
    for dim in others:
        pairs = transform(pairs, dim, is_forward)
    if kind == "IRFFT":
        pairs = transform(mirror(pairs, out.shape[last]), last, False)
    if not is_forward:
        pairs = pairs.map(lambda part: part * (1 / math.prod(fft_lengths)))
    return out.generate(
        lambda at: create_complex(pairs[[*at, ZERO]], pairs[[*at, ZERO + 1]])
    )
