"""Reductions over sliding windows, and their derivatives."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from jax.extend.core import ClosedJaxpr

from ..._linalg import shapes
from ..._linalg.elements import I32
from ..._linalg.function import Tensor
from ..._linalg.scalars import Index, Scalar, constant, select
from ..._linalg.shapes import ZERO
from ..lowering import lower_scalars
from ..registry import Main, Result, lowers
from .indexing import join
from .reductions import accumulate
from .views import Interleaving, spread


class Geometry:
    """A step has an entry only for each dimension in which a window is longer than 1."""

    def __init__(self, main: Main, params: dict[str, Any]) -> None:
        self.main, self.sizes = main, list(map(int, params["window_dimensions"]))
        ones = [1] * len(self.sizes)
        self.strides = list(map(int, params["window_strides"]))
        self.dilations = params.get("window_dilation", ones)
        pairs = zip(params["padding"], params.get("base_dilation", ones), strict=True)
        self.padding = [(low, high, gap - 1) for (low, high), gap in pairs]
        self.dims = [dim for dim, size in enumerate(self.sizes) if size != 1]
        self.extents = [self.sizes[dim] for dim in self.dims]

    def slide(
        self, x: Tensor, fill: Tensor | float
    ) -> Callable[[Index, Index], Scalar]:
        """Reads an element by its window and its step."""
        if not isinstance(fill, Tensor):
            fill = self.main.hold(constant(fill, x.type))
        x = spread(self.main, x, self.padding, fill)
        x.store()

        def read(at: Index, step: Index) -> Scalar:
            place = [i * stride for i, stride in zip(at, self.strides, strict=True)]
            for dim, k in zip(self.dims, step, strict=True):
                place[dim] += k * self.dilations[dim]
            return x[place]

        return read

    def number(self, step: Index) -> Scalar:
        """In row-major order."""
        number = ZERO
        for k, extent in zip(step, self.extents, strict=True):
            number = number * extent + k
        return number.to(I32)

    def follow(
        self,
        shape: list[int],
        x: Tensor,
        keeps: str,
        start: Scalar,
        companion: Callable[[Index, Index], Scalar],
    ) -> Tensor:
        """The companion of the element that each window selects."""
        x = x.to(x.type.wide) if x.type.bits == 8 else x
        worst = x.type.lowest if keeps == "ge" else x.type.highest
        read = self.slide(x, worst)

        def step(olds: Sequence[Scalar], at: Index, step: Index) -> list[Scalar]:
            news = read(at, step), companion(at, step)
            stays = olds[0].compare(keeps, news[0])
            return [select(stays, *pair) for pair in zip(olds, news, strict=True)]

        starts = [constant(worst, x.type), start]
        return accumulate(self.main, shape, self.extents, starts, step)[1]


def pool(combiner: str, out: Result, x: Tensor, **params: Any) -> Tensor:
    geometry, wide = Geometry(out.function, params), x.type.wide
    x = x.to(wide) if x.type.bits == 8 else x
    fills = {"add": 0, "max": x.type.lowest, "min": x.type.highest}
    read = geometry.slide(x, fills[combiner])
    return out.function.reduce(
        out.shape, geometry.extents, lambda *at: read(*at).to(wide), combiner
    )


lowers("reduce_window_max")(partial(pool, "max"))
lowers("reduce_window_min")(partial(pool, "min"))
lowers("reduce_window_sum")(partial(pool, "add"))


@lowers("reduce_window")
def reduce_window(out: Result, *operands: Tensor, **params: Any) -> list[Tensor]:
    geometry, count = Geometry(out.function, params), len(operands) // 2
    combine = lower_scalars(ClosedJaxpr(params["jaxpr"], params["consts"]), out.place)
    readers = list(map(geometry.slide, operands[:count], operands[count:]))
    return accumulate(
        out.function,
        out.shape,
        geometry.extents,
        [start[[]] for start in operands[count:]],
        lambda olds, at, step: combine(*olds, *(read(at, step) for read in readers)),
    )


@lowers("select_and_gather_add")
def select_and_gather_add(
    out: Result, tangents: Tensor, x: Tensor, **params: Any
) -> Tensor:
    geometry, keeps = Geometry(out.function, params), params["select_prim"].name
    zero = constant(0, out.type)
    return geometry.follow(out.shape, x, keeps, zero, geometry.slide(tangents, 0))


@lowers("select_and_scatter_add")
def select_and_scatter_add(
    out: Result, shares: Tensor, x: Tensor, **params: Any
) -> Tensor:
    """Each element sums the shares of the windows that selected it, so none is scattered."""
    main, keeps = out.function, params["select_prim"].name
    if shares.is_empty:
        return main.hold(constant(0, out.type), out.shape)
    geometry = Geometry(main, params)
    strides = geometry.strides
    winners = geometry.follow(
        shares.shape, x, keeps, constant(0, I32), lambda _, step: geometry.number(step)
    )
    # A place is so many whole strides and a rest, which keeps every index affine.
    depths = [
        -(-n // stride) for n, stride in zip(geometry.sizes, strides, strict=True)
    ]
    overlaps = [dim for dim, depth in enumerate(depths) if depth > 1]
    margins = [depth - 1 for depth in depths]
    lows = [
        -(int(low) % n) for (low, *_), n in zip(geometry.padding, strides, strict=True)
    ]
    counts, befores, afters = [], [], []
    for dim, (low, *_) in enumerate(geometry.padding):
        counts.append(-((lows[dim] - out.shape[dim]) // strides[dim]))
        befores.append(margins[dim] - int(low) // strides[dim])
        afters.append(counts[dim] + margins[dim] - befores[dim] - shares.shape[dim])
    winners, shares = (
        shapes.pad(y, befores, afters, constant(0, y.type)) for y in (winners, shares)
    )
    winners.store(), shares.store()

    def term(wholes: Index, rests: Index, later: Index) -> Scalar:
        window, steps = list(wholes), list(rests)
        for dim, n in zip(overlaps, later, strict=True):
            window[dim] += n
            steps[dim] += (margins[dim] - n) * strides[dim]
        number = geometry.number([steps[dim] for dim in geometry.dims])
        conditions = [
            k < size
            for k, size, stride in zip(steps, geometry.sizes, strides, strict=True)
            if size % stride
        ]
        is_chosen = join([*conditions, winners[window].equals(number)])
        return select(is_chosen, shares[window].to(out.type.wide), 0)

    split = Interleaving(counts, strides)
    extents = [depths[dim] for dim in overlaps]
    total = main.reduce(
        split.shape, extents, lambda at, n: term(*split.part(at), n), "add"
    )
    return split.join(total.to(out.type), lows, out.shape, constant(0, out.type))
