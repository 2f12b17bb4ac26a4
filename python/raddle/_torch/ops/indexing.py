"""Ops that read where another tensor says. An index outside fails when they run."""

from typing import Any

import torch

from ..._linalg import shapes
from ..._linalg.elements import INDEX, Unsupported
from ..._linalg.function import Tensor
from ..._linalg.scalars import Index, Scalar, select
from ..._linalg.shapes import replace
from .registry import Result, aten, lowers, wrap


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


def wrap_position(x: Tensor, dim: int, place: Scalar) -> Scalar:
    """A negative one counts from the end."""
    return select(place < 0, place + x.function.get_scalar(x.shape[dim]), place)


class Subscripts:
    """The elements that `x[indices]` names, and the shape that they have."""

    def __init__(self, x: Tensor, indices: list[Tensor | None]) -> None:
        given = {dim: as_positions(y) for dim, y in enumerate(indices) if y}
        if not given or len(indices) > x.rank:
            raise Unsupported("it has no indices, or too many")
        common = list(torch.broadcast_shapes(*(y.shape for y in given.values())))
        self.x, self.given = (
            x,
            {d: shapes.broadcast(y, common) for d, y in given.items()},
        )
        # The indices' dimensions come first, unless they are for neighbours.
        self.first = min(given) if max(given) - min(given) < len(given) else 0
        self.end = self.first + len(common)
        self.shape = [size for dim, size in enumerate(x.shape) if dim not in given]
        self.shape[self.first : self.first] = common

    def locate(self, at: Index) -> Index:
        others = iter([*at[: self.first], *at[self.end :]])
        return [
            wrap_position(self.x, dim, self.given[dim][at[self.first : self.end]])
            if dim in self.given
            else next(others)
            for dim in range(self.x.rank)
        ]


@lowers(aten.index.Tensor, aten._unsafe_index.Tensor)
def index(out: Result, x: Tensor, indices: list[Tensor | None]) -> Tensor:
    x = as_table(x)
    subscripts = Subscripts(x, indices)
    return out.function.generate(subscripts.shape, lambda at: x[subscripts.locate(at)])
