"""Ops that read where another tensor says. An index outside fails when they run."""

from typing import Any

from ..._linalg import shapes
from ..._linalg.elements import INDEX, Unsupported
from ..._linalg.function import Tensor
from ..._linalg.scalars import Checked, Index, Loop, Scalar, constant, select
from ..._linalg.shapes import ZERO, replace
from .registry import Result, aten, lowers, require_same_type, wrap

SUM, MEAN, MAX = range(3)


def as_positions(indices: Tensor) -> Tensor:
    if indices.type.kind != "i" or indices.type.bits < 32:
        raise Unsupported("its indices are neither int32 nor int64")
    return indices.to(INDEX)


def as_table(x: Tensor) -> Tensor:
    """Only a stored tensor checks the indices that it is read at."""
    table = shapes.reshape(x, x.shape or [1])
    table.store()
    return table


@lowers(aten.embedding)
def embedding(out: Result, table: Tensor, indices: Tensor, *_: Any) -> Tensor:
    table, rows = as_table(table), as_positions(indices)
    return out.generate(lambda at: table[[rows[at[:-1]], at[-1]]])


@lowers(aten.index_select.default)
def index_select(out: Result, x: Tensor, dim: int, indices: Tensor) -> Tensor:
    x, dim = as_table(x), wrap(dim, x)
    places = shapes.reshape(as_positions(indices), indices.shape or [1])
    picked = out.function.generate(
        replace(x.shape, dim, *places.shape),
        lambda at: x[replace(at, dim, places[[at[dim]]])],
    )
    return shapes.reshape(picked, out.shape)


@lowers(aten.gather.default)
def gather(
    out: Result, x: Tensor, dim: int, indices: Tensor, sparse_grad: bool = False
) -> Tensor:
    x, dim, places = as_table(x), wrap(dim, x), as_positions(indices)
    return out.generate(lambda at: x[replace(at, dim, places[at])])


@lowers(aten.index.Tensor, aten._unsafe_index.Tensor)
def index(out: Result, x: Tensor, indices: list[Tensor | None]) -> Tensor:
    x = as_table(x)
    given = {dim: as_positions(places) for dim, places in enumerate(indices) if places}
    # The indices' dimensions come first, unless they are for neighbours.
    first = min(given) if max(given) - min(given) < len(given) else 0
    end = first + len(out.shape) - x.rank + len(given)
    given = {dim: shapes.broadcast(y, out.shape[first:end]) for dim, y in given.items()}

    def locate(dim: int, at: Index) -> Scalar:
        place = given[dim][at[first:end]]
        return select(place < 0, place + out.function.get_scalar(x.shape[dim]), place)

    def read(at: Index) -> Scalar:
        others = iter([*at[:first], *at[end:]])
        return x[[locate(d, at) if d in given else next(others) for d in range(x.rank)]]

    return out.generate(read)


@lowers(aten._embedding_bag, aten._embedding_bag_forward_only)
def embedding_bag(
    out: Result,
    table: Tensor,
    indices: Tensor,
    offsets: Tensor,
    scale_grad_by_freq: bool = False,
    mode: int = SUM,
    sparse: bool = False,
    weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding: int = -1,
) -> Tensor:
    """Only the first result. The others serve only the backward pass."""
    require_same_type(table, weights)
    table, scalar, wide = as_table(table), out.function.get_scalar, out.type.wide
    rows, starts = (as_positions(as_table(x)) for x in (indices, offsets))

    def reduce_bag(at: Index) -> Scalar:
        bag, column = at
        last, count = scalar(starts.shape[0] - 1), scalar(rows.shape[0])
        first = Checked(starts[[bag]], starts[[ZERO]].equals(0), "offsets[0] is not 0")
        end = select(bag < last, starts[[(bag + 1).min(last)]], count)

        def walk(start: Scalar, step: Any) -> Scalar:
            def skip_padding(i: Scalar, old: Scalar) -> Scalar:
                return select(rows[[i]].equals(padding), old, step(i, old))

            return Loop(first, end, start, skip_padding if padding >= 0 else step)

        def read(row: Scalar) -> Scalar:
            return table[[row, column]].to(wide)

        def add(i: Scalar, total: Scalar) -> Scalar:
            element = read(rows[[i]])
            return total + (element * weights[[i]].to(wide) if weights else element)

        def keep_best(i: Scalar, best: Scalar) -> Scalar:
            wins = (best < 0) | (read(rows[[i]]) > read(best.max(0)))
            return select(wins, rows[[i]], best)

        if mode == MAX:
            best = walk(ZERO - 1, keep_best)
            return select(best < 0, 0, read(best.max(0)))
        total = walk(constant(0, wide), add)
        if mode == MEAN:
            return total / walk(ZERO, lambda _, size: size + 1).max(1).to(wide)
        return total

    return out.generate(reduce_bag)
