"""Losses whose decompositions would drop a check of their operands."""

import math

from ..._linalg import shapes
from ..._linalg.elements import Unsupported
from ..._linalg.function import Tensor
from ..._linalg.reductions import fold
from ..._linalg.scalars import Checked, Index, Scalar
from .registry import Result, aten, lowers, require_same_type

NONE, MEAN, SUM = range(3)


@lowers(aten.binary_cross_entropy)
def binary_cross_entropy(
    out: Result,
    x: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    reduction: int = MEAN,
) -> Tensor:
    require_same_type(x, target)
    if not x.type.is_float:
        raise Unsupported(f"it is not compiled for {x.type.name}")
    wide, target = x.type.wide, shapes.reshape(target, x.shape)
    weight = weight and shapes.broadcast(weight.to(wide), x.shape)

    def find_loss(at: Index) -> Scalar:
        p, y = (
            Checked(z, (z >= 0) & (z <= 1), "a probability is not between 0 and 1")
            for z in (x[at].to(wide), target[at].to(wide))
        )
        loss = (y - 1) * (-p).apply("log1p").max(-100) - y * p.apply("log").max(-100)
        return loss * weight[at] if weight else loss

    losses = out.function.generate(x.shape, find_loss)
    if reduction == NONE:
        return losses
    count = out.function.get_scalar(
        math.prod(x.shape) if reduction == MEAN else 1, wide
    )
    return fold(losses, range(x.rank), "add").map(lambda total: total / count)
