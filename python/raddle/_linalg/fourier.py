"""The discrete Fourier transform, by Stockham's algorithm with mixed radices.

A complex number is a last dimension of two reals, so that each pass is an ordinary
reduction. Before a pass, `x[..., q, k]` is bin `k` of the transform of the `done`
elements that lie `length / done` apart from element `q` on.
"""

import math
from itertools import chain

from .elements import F64, Unsupported
from .function import Tensor
from .scalars import Index, Scalar, select
from .shapes import ZERO, replace, reshape, transpose

USUAL_RADIX = 16
# A pass costs as many steps for each element as its radix.
LARGEST_RADIX = 512


def choose_radix(length: int) -> int:
    for radix in chain(range(USUAL_RADIX, 1, -1), range(USUAL_RADIX, LARGEST_RADIX)):
        if length % radix == 0:
            return radix
    raise Unsupported(f"its length has a prime factor above {LARGEST_RADIX}")


def run_pass(x: Tensor, roots: Tensor, done: int, radix: int) -> Tensor:
    batch, length = x.shape[0], roots.shape[0]
    rest = length // done // radix
    x = reshape(x, [batch, radix, rest, done, 2])

    def term(at: Index, step: Index) -> Scalar:
        row, q, u, k, part = at
        turn = (step[0] * (u * done + k) * rest).combine("rem", length)
        re, im = (x[[row, step[0], q, k, which]] for which in (ZERO, ZERO + 1))
        cos, sin = (roots[[turn, which]] for which in (ZERO, ZERO + 1))
        return select(part.equals(0), re * cos - im * sin, re * sin + im * cos)

    return x.function.reduce([batch, rest, radix, done, 2], [radix], term, "add")


def transform(x: Tensor, is_forward: bool) -> Tensor:
    """Along the last dimension but one, with no scaling."""
    shape, length = x.shape, int(x.shape[-2])
    unit = (-2 if is_forward else 2) * math.pi / length

    def compute_root(at: Index) -> Scalar:
        angle = at[0].to(F64) * unit
        return select(at[1].equals(0), angle.apply("cos"), angle.apply("sin"))

    roots = x.function.generate([length, 2], compute_root).to(x.type)
    roots.store()
    x, done = reshape(x, [math.prod(shape[:-2]), length, 2]), 1
    while done < length:
        radix = choose_radix(length // done)
        x, done = run_pass(x, roots, done, radix), done * radix
    return reshape(x, shape)


def transform_along(pairs: Tensor, dim: int, is_forward: bool) -> Tensor:
    order = [*replace(range(pairs.rank - 1), dim), dim, pairs.rank - 1]
    pairs = transform(transpose(pairs, order), is_forward)
    return transpose(pairs, [order.index(d) for d in range(pairs.rank)])


def mirror(half: Tensor, length: int, dim: int) -> Tensor:
    """The whole spectrum of real numbers."""

    def read(at: Index) -> Scalar:
        element = half[replace(at, dim, at[dim].min(length - at[dim]))]
        return select((at[dim] > length // 2) & at[-1].equals(1), -element, element)

    return half.function.generate(replace(half.shape, dim, length), read)
