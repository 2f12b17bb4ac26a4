"""Ops that write where another tensor says. An index outside fails when they run.

Updates of one place are made in the order of their indices, as on the host.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from ..._linalg import shapes
from ..._linalg.elements import BOOL, F32, I32, I64, INDEX, Unsupported
from ..._linalg.function import Shape, Tensor
from ..._linalg.reductions import fold, linearize
from ..._linalg.scalars import Checked, Index, Scalar, divide_down, select
from ..._linalg.scans import get_identity, scan
from ..._linalg.scatters import scatter
from ..._linalg.shapes import replace
from .indexing import Subscripts, as_positions, as_table, wrap_position
from .registry import Result, aten, lowers, require_same_type, wrap

COMBINERS = {
    "add": "add",
    "sum": "add",
    "mean": "add",
    "multiply": "mul",
    "prod": "mul",
}
COMBINERS |= {"amax": "max", "amin": "min"}


def update(
    x: Tensor,
    extents: Shape,
    locate: Callable[[Index], Index],
    read: Callable[[Index], Scalar],
    reduce: str | None = None,
    include_self: bool = True,
) -> Tensor:
    """`reduce` has PyTorch's names. With none, an update replaces the element."""
    shape, x = x.shape, as_table(x)
    if reduce is None:
        return shapes.reshape(
            scatter(x, extents, locate, lambda at, _: read(at)), shape
        )
    if reduce not in COMBINERS:
        raise Unsupported(f"there is no reduction '{reduce}'")
    combiner, function = COMBINERS[reduce], x.function
    zeros = function.fill(x.shape, function.get_scalar(0, I32))
    if include_self and reduce != "mean":
        counts = zeros
    else:
        counts = scatter(zeros, extents, locate, lambda _, old: old + 1)
    start = x if include_self else function.fill(x.shape, get_identity(x, combiner))
    total = scatter(start, extents, locate, lambda at, y: y.combine(combiner, read(at)))

    def finish(at: Index) -> Scalar:
        own = total[at]
        if reduce == "mean":
            count = (counts[at] + include_self).max(1).to(own.type)
            own = divide_down(own, count)[0] if own.type.is_exact else own / count
        return own if include_self else select(counts[at] > 0, own, x[at])

    return shapes.reshape(
        total if counts is zeros else function.generate(x.shape, finish), shape
    )


def take_in_order(out: Result, mask: Tensor, values: Tensor) -> Tensor:
    """At each place where `mask` holds, the next row of `values`."""
    dims = range(mask.rank)
    ranks = scan(shapes.reshape(mask.to(I64), [math.prod(mask.shape)]), 0, "add")
    values = as_table(values)

    def read(at: Index) -> Scalar:
        rank = ranks[[linearize(mask, at, dims)]].to(INDEX) - 1
        return values[[rank.max(0), *at[mask.rank :]]]

    return out.generate(read)


def put_by_mask(
    out: Result, x: Tensor, indices: list[Any], values: Tensor, accumulate: bool
) -> Tensor:
    """`x[..., mask] = values`, which needs no list of the places."""
    *skipped, mask = indices
    dims = range(len(skipped), len(skipped) + mask.rank)
    rest = x.shape[dims.stop :]
    sizes = zip(mask.shape, x.shape[dims.start :], strict=False)
    if any(skipped) or not all(a == b for a, b in sizes) or dims.stop > x.rank:
        raise Unsupported("the number of its places depends on data")
    if all(map(shapes.is_one, values.shape[: max(values.rank - len(rest), 0)])):
        new = out.fill(
            shapes.reshape(values, values.shape[max(values.rank - len(rest), 0) :])
        )
    elif skipped or values.rank != len(rest) + 1 or values.is_empty:
        raise Unsupported("the number of its places depends on data")
    else:
        count, rows = fold(mask.to(I64), range(mask.rank), "add"), values.shape[0]
        fits = count[[]].equals(out.function.get_scalar(rows, I64))
        values = shapes.broadcast(values, [rows, *rest]).map(
            lambda y: Checked(
                y, fits, "the mask has not as many places as there are values"
            )
        )
        new = take_in_order(out, mask, values)

    def choose(at: Index) -> Scalar:
        own = x[at] + new[at] if accumulate else new[at]
        return select(mask[[at[dim] for dim in dims]], own, x[at])

    return out.generate(choose)


@lowers(aten.index_put.default, aten._unsafe_index_put, aten._index_put_impl.default)
def index_put(
    out: Result,
    x: Tensor,
    indices: list[Tensor | None],
    values: Tensor,
    accumulate: bool = False,
    unsafe: bool = False,
) -> Tensor:
    require_same_type(x, values)
    if indices and indices[-1] and indices[-1].type == BOOL:
        return put_by_mask(out, x, indices, values, accumulate)
    subscripts = Subscripts(x, indices)
    values = shapes.broadcast(values, subscripts.shape)
    reduce = "add" if accumulate else None
    return update(x, subscripts.shape, subscripts.locate, values.__getitem__, reduce)


def update_slices(
    x: Tensor, dim: int, places: Tensor, source: Tensor, *reduction: Any
) -> Tensor:
    """Slice `i` of `source` goes to slice `places[i]` of `x`."""
    require_same_type(x, source)
    dim, places = wrap(dim, x), shapes.reshape(places, places.shape or [1])
    source = shapes.reshape(source, source.shape or [1])
    extents = replace(x.shape or [1], dim, *places.shape)
    if source.shape != extents:
        raise Unsupported("its source has the wrong shape")

    def locate(at: Index) -> Index:
        return replace(at, dim, places[[at[dim]]])

    return update(x, extents, locate, source.__getitem__, *reduction)


def as_long_positions(indices: Tensor) -> Tensor:
    if indices.type != I64:
        raise Unsupported("its indices are not int64")
    return as_positions(indices)


@lowers(aten.index_copy.default)
def index_copy(
    out: Result, x: Tensor, dim: int, indices: Tensor, source: Tensor
) -> Tensor:
    return update_slices(x, dim, as_long_positions(indices), source)


@lowers(aten.index_add.default)
def index_add(
    out: Result, x: Tensor, dim: int, indices: Tensor, source: Tensor, alpha: Any = 1
) -> Tensor:
    if not (isinstance(alpha, int | float) and alpha == 1):
        factor = out.function.get_scalar(out.check(alpha), source.type)
        source = source.map(
            lambda y: (y.to(y.type.wide) * factor.to(y.type.wide)).to(y.type)
        )
    return update_slices(x, dim, as_positions(indices), source, "add")


@lowers(aten.index_reduce)
def index_reduce(
    out: Result,
    x: Tensor,
    dim: int,
    indices: Tensor,
    source: Tensor,
    reduce: str,
    include_self: bool = True,
) -> Tensor:
    return update_slices(x, dim, as_positions(indices), source, reduce, include_self)


def mark(x: Tensor, dim: int, places: Tensor, value: Scalar, out: Result) -> Tensor:
    """Sets one element of each line along `dim`, as for a one-hot code, in one pass."""
    size = out.function.get_scalar(x.shape[dim])
    message = "the index is outside its tensor"
    places = places.map(lambda at: Checked(at, (at >= 0) & (at < size), message))
    places = out.fill(places, INDEX)
    return out.generate(lambda at: select(at[dim].equals(places[at]), value, x[at]))


@lowers(aten.scatter.src, aten.scatter.value, aten.scatter.reduce)
@lowers(aten.scatter.value_reduce, aten.scatter_reduce.two)
def scatter_(
    out: Result,
    x: Tensor,
    dim: int,
    indices: Tensor,
    source: Any,
    reduce: str | None = None,
    include_self: bool = True,
) -> Tensor:
    if indices.is_empty:
        return x
    dim, places = (
        wrap(dim, x),
        as_positions(shapes.reshape(indices, indices.shape or [1])),
    )
    if isinstance(source, Tensor):
        require_same_type(x, source)
        source = shapes.reshape(source, source.shape or [1])
    else:
        value = out.function.get_scalar(out.check(source), x.type)
        lines = zip(places.shape, replace(x.shape, dim, 1), strict=True)
        if (
            x.rank
            and not reduce
            and all(out.function.are_equal(*pair) for pair in lines)
        ):
            return mark(x, dim, places, value, out)
        source = out.function.fill(places.shape, value)

    def locate(at: Index) -> Index:
        return replace(at, dim, places[at])

    return update(x, places.shape, locate, source.__getitem__, reduce, include_self)


lowers(aten.scatter_add.default)(partial(scatter_, reduce="add"))


@lowers(aten.put)
def put(
    out: Result, x: Tensor, indices: Tensor, source: Tensor, accumulate: bool = False
) -> Tensor:
    x, indices, source = (
        shapes.reshape(y, [math.prod(y.shape)]) for y in (x, indices, source)
    )
    places = as_long_positions(indices).map(lambda at: wrap_position(x, 0, at))
    flat = update_slices(x, 0, places, source, "add" if accumulate else None)
    return shapes.reshape(flat, out.shape)


@lowers(aten.masked_scatter)
def masked_scatter(out: Result, x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    require_same_type(x, source)
    if mask.type != BOOL or source.is_empty:
        raise Unsupported("its mask is not boolean, or its source is empty")
    x, mask = out.fill(x), out.fill(mask, BOOL)
    new = take_in_order(out, mask, shapes.reshape(source, [math.prod(source.shape)]))
    return out.generate(lambda at: select(mask[at], new[at], x[at]))


@lowers(aten.histc)
def histc(
    out: Result, x: Tensor, bins: int = 100, min: Any = 0, max: Any = 0
) -> Tensor:
    """With equal limits, they are the least and the greatest element."""
    if (x.type.is_exact and out.is_on_host) or x.is_empty or x.type.is_complex:
        raise Unsupported("it is not compiled for this operand")
    function, type = out.function, F32 if x.type.is_exact else x.type.wide
    x = shapes.reshape(x.to(type), [math.prod(x.shape)])
    low, high = (function.get_scalar(limit, type) for limit in (min, max))
    if min == max:
        low, high = (fold(x, [0], combiner)[[]] for combiner in ("min", "max"))
        widths = Checked(
            high - low, (high - low - (high - low)).equals(0), "the range is not finite"
        )
        margin = function.generate(
            [], lambda _: select(widths.equals(0), 1, low.lift(0))
        )
        margin.store()
        low, high = low - margin[[]], high + margin[[]]

    def locate(at: Index) -> Index:
        scaled = (x[at] - low) * function.get_scalar(bins, type) / (high - low)
        return [scaled.to(I32).to(INDEX).max(0).min(function.get_scalar(bins - 1))]

    def count(at: Index, old: Scalar) -> Scalar:
        return old + ((x[at] >= low) & (x[at] <= high)).to(I32)

    return scatter(out.fill(0, I32), x.shape, locate, count)
