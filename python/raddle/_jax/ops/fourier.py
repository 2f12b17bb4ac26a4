"""Fourier transforms over the last dimensions."""

import math
from typing import Any

import jax.numpy as jnp
import numpy

from ..._linalg import fourier, shapes
from ..._linalg.function import Tensor
from ..._linalg.scalars import constant, create_complex, select
from ..._linalg.shapes import ZERO
from ..registry import Result, defines, lowers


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
        pairs = fourier.transform_along(pairs, last, is_forward)
        pairs = shapes.take_slice(pairs, last, 0, out.shape[last])
    for dim in others:
        pairs = fourier.transform_along(pairs, dim, is_forward)
    if kind == "IRFFT":
        pairs = fourier.transform_along(
            fourier.mirror(pairs, out.shape[last], last), last, False
        )
    if not is_forward:
        pairs = pairs.map(lambda part: part * (1 / math.prod(fft_lengths)))
    return out.generate(
        lambda at: create_complex(pairs[[*at, ZERO]], pairs[[*at, ZERO + 1]])
    )


def has_large_factor(length: int) -> bool:
    for factor in range(2, fourier.LARGEST_RADIX):
        while length > 1 and length % factor == 0:
            length //= factor
    return length > 1


def transform_by_chirps(x: Any, axis: int, is_forward: bool) -> Any:
    """Bluestein's algorithm: any length, as a convolution of a power of two."""
    x = jnp.moveaxis(x, axis, -1)
    length = x.shape[-1]
    size, steps = 1 << (2 * length - 2).bit_length(), numpy.arange(length)
    angles = steps**2 % (2 * length) * (math.pi / length)
    chirp = numpy.exp(angles * (-1j if is_forward else 1j))
    taps = numpy.zeros(size, complex)
    taps[steps] = taps[-steps] = chirp.conj()
    spectrum = numpy.fft.fft(taps) / (1 if is_forward else length)
    chirp, spectrum = (
        jnp.broadcast_to(y.astype(x.dtype), (*x.shape[:-1], y.size))
        for y in (chirp, spectrum)
    )
    y = jnp.fft.ifft(jnp.fft.fft(x * chirp, size) * spectrum)
    return jnp.moveaxis(y[..., :length] * chirp, -1, axis)


@defines(
    "fft", when=lambda _, fft_lengths, **__: any(map(has_large_factor, fft_lengths))
)
def transform_any_length(x: Any, *, fft_type: Any, fft_lengths: Any) -> Any:
    kind, last = fft_type.name, fft_lengths[-1]
    x = x.astype(jnp.result_type(x.dtype, jnp.complex64))
    for axis in range(-len(fft_lengths), 0):
        if kind == "IRFFT" and axis == -1:
            mirrored = x[..., 1 : last - last // 2][..., ::-1].conj()
            x = jnp.concatenate([x, mirrored], -1)
        x = transform_by_chirps(x, axis, not kind.startswith("I"))
    return {"RFFT": x[..., : last // 2 + 1], "IRFFT": x.real}.get(kind, x)
