"""Sorts by any number of keys, and the greatest few."""

from typing import Any

from ..._linalg import sorts
from ..._linalg.elements import INDEX
from ..._linalg.function import Tensor
from ..._linalg.scalars import Index, Scalar
from ..._linalg.shapes import replace
from ..registry import Result, lowers
from .pointwise import rank_totally


def arrange(x: Tensor, dim: int, places: Tensor) -> Tensor:
    def read(at: Index) -> Scalar:
        # The clamp is only for Raddle to prove that the place is inside.
        place = places[at].max(0).min(x.shape[dim] - 1)
        return x[replace(at, dim, place.to(INDEX))]

    return x.function.generate(places.shape, read)


def list_keys(x: Tensor) -> list[Tensor]:
    if not x.type.is_complex:
        return [x]
    return [x.map(lambda z: z.real), x.map(lambda z: z.imag)]


@lowers("sort")
def sort(out: Result, *operands: Tensor, dimension: int, num_keys: int) -> list[Tensor]:
    """Stable sorts, from the last key to the first."""
    *keys, last = (key for x in operands[:num_keys] for key in list_keys(x))
    values, places = sorts.sort(last, dimension)
    for key in reversed(keys):
        values, moves = sorts.sort(arrange(key, dimension, places), dimension)
        places = arrange(places, dimension, moves)
        places.store()
    results = [arrange(x, dimension, places) for x in operands]
    return results if operands[0].type.is_complex else [values, *results[1:]]


def take_best(out: Result, x: Tensor, dim: int, is_greatest: bool) -> list[Tensor]:
    """Unlike a sort, it tells -0 from +0, and a NaN by its sign."""
    ranks = x.map(rank_totally) if x.type.is_float else x
    best, places = sorts.sort(ranks, dim, is_greatest, out.shape[dim])
    if x.type.is_float:
        best = best.map(lambda rank: rank_totally(rank).reinterpret(x.type))
    return [best, places]


@lowers("top_k")
def top_k(out: Result, x: Tensor, *, axis: int = -1) -> list[Tensor]:
    return take_best(out, x, axis % x.rank, True)


@lowers("approx_top_k")
def approx_top_k(
    out: Result, x: Tensor, *, reduction_dimension: int, is_max_k: Any
) -> list[Tensor]:
    return take_best(out, x, reduction_dimension % x.rank, is_max_k)
