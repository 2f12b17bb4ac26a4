"""Products in which each group of rows has a matrix of its own, as for experts."""

from typing import Any

from ..._linalg import shapes
from ..._linalg.elements import Unsupported
from ..._linalg.function import Tensor
from ..._linalg.groups import Groups
from .indexing import as_positions
from .registry import Result, aten, lowers, require_same_type


@lowers(aten._grouped_mm, "transformers::grouped_mm_fallback")
def grouped_mm(
    out: Result, a: Tensor, b: Tensor, offs: Tensor | None = None, *options: Any
) -> Tensor:
    require_same_type(a, b)
    if offs is None or a.rank != 2 or any(options) or a.is_empty or b.is_empty:
        raise Unsupported("only the rows of a matrix are compiled as groups")
    if b.rank == 3:
        return Groups(as_positions(offs), a.shape[0]).multiply(a, b)
    return Groups(as_positions(offs), a.shape[1]).correlate(
        shapes.transpose(a, [1, 0]), b
    )


@lowers("transformers::grouped_mm_fallback_backward")
def grouped_mm_backward(
    out: Result, x: Tensor, weights: Tensor, ends: Tensor, grad: Tensor
) -> list[Tensor]:
    require_same_type(x, weights, grad)
    groups = Groups(as_positions(ends), x.shape[0])
    return [
        groups.multiply(grad, shapes.transpose(weights, [0, 2, 1])),
        groups.correlate(x, grad),
    ]
