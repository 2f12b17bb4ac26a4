"""Running sums, products and extremes along one dimension."""

import math
from functools import partial

from .function import Tensor
from .scalars import Index, Scalar, constant, select
from .shapes import pad, replace, take_slice


def get_identity(x: Tensor, combiner: str) -> Scalar:
    numbers = {"add": 0, "mul": 1, "max": x.type.lowest, "min": x.type.highest}
    return constant(numbers.get(combiner, -math.inf), x.type)


def add_exponentials(a: Scalar, b: Scalar) -> Scalar:
    """The logarithm of their sum."""
    rest = (-abs(a - b)).apply("exp").apply("log1p")
    return select(a.equals(b), a + math.log(2), a.max(b) + rest)


def shift(x: Tensor, dim: int, distance: int, fill: Scalar, reverse: bool) -> Tensor:
    """Each element moves toward the end, or else toward the start."""
    widths, none = replace([0] * x.rank, dim, distance), [0] * x.rank
    padded = pad(x, none, widths, fill) if reverse else pad(x, widths, none, fill)
    return take_slice(padded, dim, distance * reverse, x.shape[dim])


def scan_by_doubling(x: Tensor, dim: int, combiner: str, reverse: bool) -> Tensor:
    """For what Raddle does not scan itself. Each step reaches twice as far."""

    def combine(near: Tensor, far: Tensor, at: Index) -> Scalar:
        if combiner == "logaddexp":
            return add_exponentials(near[at], far[at])
        return near[at].combine(combiner, far[at])

    distance, length = 1, int(x.shape[dim])
    while distance < length:
        far = shift(x, dim, distance, get_identity(x, combiner), reverse)
        x = x.function.generate(x.shape, partial(combine, x, far))
        x.store()
        distance *= 2
    return x


def scan(x: Tensor, dim: int, combiner: str, reverse: bool = False) -> Tensor:
    """Each result includes its own element, and has the wide type.

    The combiner is `add`, `mul`, `max`, `min` or `logaddexp`.
    """
    x, length = x.to(x.type.wide), x.shape[dim]
    if x.is_empty or x.function.are_equal(length, 1):
        return x
    if combiner == "logaddexp" or x.type.is_complex:
        return scan_by_doubling(x, dim, combiner, reverse)
    # Raddle knows a window as long as its padded axis for a scan.
    widths, none = replace([0] * x.rank, dim, length - 1), [0] * x.rank
    lows, highs = (none, widths) if reverse else (widths, none)
    padded = pad(x, lows, highs, get_identity(x, combiner))

    def read(at: Index, step: Index) -> Scalar:
        return padded[replace(at, dim, at[dim] + step[0])]

    return x.function.reduce(x.shape, [length], read, combiner)
