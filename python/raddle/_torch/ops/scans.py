"""Running sums, products and extremes."""

from functools import partial
from typing import Any

from ..._linalg.elements import I64
from ..._linalg.function import Tensor
from ..._linalg.scalars import Index, Scalar, select
from ..._linalg.scans import scan
from .registry import Result, aten, lowers, wrap


def accumulate(combiner: str, out: Result, x: Tensor, dim: int, **_: Any) -> Tensor:
    return scan(x.to(out.type), wrap(dim, x), combiner) if x.rank else x


lowers(aten.cumsum.default)(partial(accumulate, "add"))
lowers(aten.cumprod.default)(partial(accumulate, "mul"))
lowers(aten.logcumsumexp.default, aten._logcumsumexp)(partial(accumulate, "logaddexp"))


def follow_extreme(combiner: str, out: Result, x: Tensor, dim: int) -> list[Tensor]:
    """The running extreme, and the last place that had it."""
    if not x.rank:
        return [x, out.fill(0, I64)]
    dim = wrap(dim, x)
    best = scan(x, dim, combiner).to(x.type)

    def place_if_best(at: Index) -> Scalar:
        return select(x[at].equals(best[at]) | x[at].is_nan(), at[dim].to(I64), 0)

    return [best, scan(out.generate(place_if_best), dim, "max")]


lowers(aten.cummax.default)(partial(follow_extreme, "max"))
lowers(aten.cummin.default)(partial(follow_extreme, "min"))
