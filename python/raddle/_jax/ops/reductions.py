"""Reductions and running reductions along dimensions."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from jax import lax

from ..._linalg import scans, shapes
from ..._linalg.function import Shape, Tensor
from ..._linalg.reductions import fold
from ..._linalg.scalars import Index, Scalar, constant, list_loops, select
from ..lowering import lower_scalars
from ..registry import Main, Result, defines, lowers
from .pointwise import choose

# Takes the values so far, an index in the result, and a step.
Accumulator = Callable[[Sequence[Scalar], Index, Index], Sequence[Scalar]]
STARTS = {"and": -1, "or": 0, "xor": 0}


def accumulate(
    main: Main,
    shape: Shape,
    extents: Shape,
    starts: Sequence[Scalar],
    step: Accumulator,
) -> list[Tensor]:
    """Several values at once, over all steps within `extents` in row-major order."""
    inits = [main.fill(shape, start) for start in starts]
    if 0 in extents:
        return inits
    loops = list_loops(len(shape) + len(extents))
    at, steps = loops[: len(shape)], loops[len(shape) :]
    return main.write_generics(inits, extents, lambda olds: step(olds, at, steps))


def move_last(x: Tensor, dims: Sequence[int]) -> Tensor:
    return shapes.transpose(x, [*(d for d in range(x.rank) if d not in dims), *dims])


def reduce_by(combiner: str, out: Result, x: Tensor, *, axes: Any) -> Tensor:
    if x.type.is_complex and combiner in ("max", "min"):
        x = move_last(x, axes)
        start = x.type.real.lowest if combiner == "max" else x.type.real.highest
        return accumulate(
            out.function,
            out.shape,
            x.shape[len(out.shape) :],
            [constant(start, x.type)],
            lambda olds, at, step: [choose(combiner, olds[0], x[[*at, *step]])],
        )[0]
    if all(x.shape[dim] == 1 for dim in axes):
        return shapes.reshape(x, out.shape)
    return fold(x.to(x.type.wide), axes, combiner, STARTS.get(combiner))


def run_along(
    combiner: str, out: Result, x: Tensor, *, axis: int, reverse: bool
) -> Tensor:
    return scans.scan(x, axis, combiner, reverse)


for name, combiner in {"max": "max", "min": "min", "prod": "mul", "sum": "add"}.items():
    lowers(f"reduce_{name}")(partial(reduce_by, combiner))
    lowers(f"cum{name}")(partial(run_along, combiner))
for name in STARTS:
    lowers(f"reduce_{name}")(partial(reduce_by, name))
lowers("cumlogsumexp")(partial(run_along, "logaddexp"))


def find_place(relation: str, out: Result, x: Tensor, *, axes: Any) -> Tensor:
    """Of the first best element. A NaN is the best."""
    x = move_last(x.to(x.type.wide), axes)

    def keep_best(olds: Sequence[Scalar], at: Index, step: Index) -> list[Scalar]:
        best, new = olds[0], x[[*at, *step]]
        wins = new.compare(relation, best)
        if x.type.is_float:
            wins |= new.is_nan() & ~best.is_nan()
        return [select(wins, new, best), select(wins, step[0].to(out.type), olds[1])]

    worst = x.type.lowest if relation == "gt" else x.type.highest
    starts = [constant(worst, x.type), constant(0, out.type)]
    return accumulate(out.function, out.shape, x.shape[-1:], starts, keep_best)[1]


lowers("argmax")(partial(find_place, "gt"))
lowers("argmin")(partial(find_place, "lt"))


@lowers("reduce")
def reduce(out: Result, *operands: Tensor, jaxpr: Any, dimensions: Any) -> list[Tensor]:
    count, combine = len(operands) // 2, lower_scalars(jaxpr, out.place)
    xs = [move_last(x, sorted(dimensions)) for x in operands[:count]]
    return accumulate(
        out.function,
        out.shape,
        xs[0].shape[len(out.shape) :],
        [start[[]] for start in operands[count:]],
        lambda olds, at, step: combine(*olds, *(x[[*at, *step]] for x in xs)),
    )


def is_local(*_: Any, axes: Sequence[Any], **__: Any) -> bool:
    """A `vmap` has turned the name of its axis into a number."""
    return all(isinstance(axis, int) for axis in axes)


def gather_locally(reduce: Any, *operands: Any, axes: Sequence[int], **_: Any) -> Any:
    return [reduce(x, axes) for x in operands]


for name in "max", "min", "sum":
    defines(f"p{name}", is_local)(
        partial(gather_locally, getattr(lax, f"reduce_{name}"))
    )
