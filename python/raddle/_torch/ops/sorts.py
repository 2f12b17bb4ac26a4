"""Sorts, and what follows from an order. Among ties, the earlier element comes first."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from ..._linalg import shapes
from ..._linalg.elements import BOOL, I64, INDEX, Unsupported
from ..._linalg.function import Tensor
from ..._linalg.reductions import find_best, fold
from ..._linalg.scalars import Index, Scalar, select
from ..._linalg.scans import scan
from ..._linalg.shapes import replace
from ..._linalg.sorts import count_leading, sort
from .indexing import as_positions, as_table
from .registry import Result, aten, get_common_type, lowers, wrap


def as_rows(x: Tensor) -> Tensor:
    return shapes.reshape(x, x.shape or [1])


def require_numbers(x: Tensor) -> None:
    if x.type == BOOL:
        raise Unsupported("it is not compiled for booleans")


@lowers(aten.sort.default, aten.sort.stable)
def sort_(
    out: Result, x: Tensor, dim: int = -1, descending: bool = False, stable: Any = None
) -> list[Tensor]:
    both = sort(as_rows(x), wrap(dim, x), descending)
    return [shapes.reshape(result, out.shape) for result in both]


@lowers(aten.topk)
def topk(
    out: Result, x: Tensor, count: Any, dim: int = -1, largest: bool = True, *_: Any
) -> list[Tensor]:
    require_numbers(x)
    both = sort(as_rows(x), wrap(dim, x), largest, count if x.rank else 1)
    return [shapes.reshape(result, out.shape) for result in both]


def pick(
    out: Result, both: tuple[Tensor, Tensor], dim: int, rank: Callable[[Index], Scalar]
) -> list[Tensor]:
    """One element of each sorted row, and its place. `rank` takes the row's index."""

    def read(x: Tensor, row: Index) -> Scalar:
        return x[[*row[:dim], rank(row), *row[dim:]]]

    rows = replace(both[0].shape, dim)
    picked = (out.function.generate(rows, partial(read, x)) for x in both)
    return [shapes.reshape(x, out.shape) for x in picked]


@lowers(aten.kthvalue.default)
def kthvalue(out: Result, x: Tensor, k: Any, dim: int = -1, *_: Any) -> list[Tensor]:
    require_numbers(x)
    x, dim = as_rows(x), wrap(dim, x)
    if not 1 <= k <= x.shape[dim]:
        raise Unsupported("its rank is outside the row")
    last = out.function.get_scalar(k - 1)
    return pick(out, sort(x, dim, count=k), dim, lambda _: last)


def median(skips_nan: bool, out: Result, x: Tensor, dim: Any = None, *_: Any) -> Any:
    """The lower of two in the middle."""
    require_numbers(x)
    if x.is_empty:
        raise Unsupported("its operand is empty")
    if dim is None:
        return median(skips_nan, out, shapes.reshape(x, [math.prod(x.shape)]), 0)[0]
    x, dim = as_rows(x), wrap(dim, x)
    length = out.function.get_scalar(x.shape[dim])
    counts = fold(x.map(lambda element: (~element.is_nan()).to(I64)), [dim], "add")

    def find_rank(row: Index) -> Scalar:
        count = counts[row].to(INDEX) if x.type.is_float else length
        if skips_nan:
            return select(count.equals(0), length - 1, (count - 1) / 2)
        return select(count < length, count, (length - 1) / 2)

    return pick(out, sort(x, dim), dim, find_rank)


lowers(aten.median.default, aten.median.dim)(partial(median, False))
lowers(aten.nanmedian.default, aten.nanmedian.dim)(partial(median, True))


@lowers(aten.mode.default)
def mode(out: Result, x: Tensor, dim: int = -1, *_: Any) -> list[Tensor]:
    """The least of the commonest values, at its last place."""
    x, dim = as_rows(x), wrap(dim, x)
    both = sort(x, dim)
    ordered = both[0]

    def place_if_first(at: Index) -> Scalar:
        before = ordered[replace(at, dim, (at[dim] - 1).max(0))]
        return select(ordered[at].equals(before), 0, at[dim].to(I64))

    starts = scan(out.function.generate(x.shape, place_if_first), dim, "max")
    runs = out.function.generate(x.shape, lambda at: at[dim].to(I64) - starts[at])
    ends = find_best(runs, [dim], "max")[1]
    return pick(out, both, dim, lambda row: ends[row].to(INDEX))


@lowers(aten.searchsorted.Tensor, aten.searchsorted.Scalar)
def searchsorted(
    out: Result,
    rows: Tensor,
    values: Any,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    require_numbers(rows)
    if (
        rows.rank == 0
        or (right and side == "left")
        or side not in (None, "left", "right")
    ):
        raise Unsupported("its arguments do not agree")
    if rows.is_empty:
        return out.fill(0)
    type = get_common_type(out.operands[:2])
    rows, wanted = as_table(rows), out.fill(values, type)
    order = sorter and as_positions(as_table(sorter))

    def search(at: Index) -> Scalar:
        def is_before(place: Scalar) -> Scalar:
            row = at[: rows.rank - 1]
            element = rows[[*row, order[[*row, place]] if order else place]].to(type)
            return ~(
                element > wanted[at]
                if right or side == "right"
                else element >= wanted[at]
            )

        return count_leading(out.function.get_scalar(rows.shape[-1]), is_before)

    return out.generate(search)
