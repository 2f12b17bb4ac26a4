"""Samples an image or a volume at a grid of points, and the gradients of that."""

import itertools
import math
from collections.abc import Iterable
from functools import reduce
from typing import Any, NamedTuple

from ..._linalg.elements import INDEX, Unsupported
from ..._linalg.function import Tensor
from ..._linalg.scalars import Index, Scalar, constant, select
from ..._linalg.scatters import scatter
from .registry import Result, aten, lowers, require_same_type
from .resampling import cubic

LINEAR, NEAREST, CUBIC = range(3)
ZEROS, BORDER, REFLECTION = range(3)


class Tap(NamedTuple):
    """Along one dimension. `slope` is the weight's, by the grid's coordinate."""

    place: Scalar
    is_inside: Scalar
    weight: Scalar
    slope: Scalar


def differentiate_cubic(distance: Scalar) -> Scalar:
    d = abs(distance)
    slope = select(d < 1, (d * 3.75 - 4.5) * d, (7.5 - d * 2.25) * d - 6)
    return select(distance < 0, -slope, slope)


class Sampler:
    """A point is an index of the grid but for its last dimension."""

    def __init__(
        self, x: Tensor, grid: Tensor, mode: int, padding: int, is_aligned: bool
    ) -> None:
        require_same_type(x, grid)
        if not x.type.is_float or (mode == CUBIC and x.rank != 4):
            raise Unsupported("eager PyTorch does not take its operands")
        self.x, self.grid, self.type = x, grid, x.type.wide
        self.mode, self.padding, self.is_aligned = mode, padding, is_aligned
        self.dims = range(2, x.rank)
        x.store()

    def fold(self, place: Scalar, last: Scalar) -> tuple[Scalar, Scalar]:
        """Where the padding takes a coordinate, and the slope of that."""
        slope = place.lift(1)
        if self.padding == REFLECTION:
            margin = 0 if self.is_aligned else 0.5
            span, distance = last + 2 * margin, abs(place + margin)
            rest = distance.combine("rem", span)
            is_odd = (distance / span).apply("floor").combine("rem", 2) > 0
            slope = select(is_odd ^ (place + margin < 0), -slope, slope)
            place = select(span > 0, select(is_odd, span - rest, rest) - margin, 0)
        if self.padding != ZEROS:
            slope = select((place > 0) & (place < last), slope, 0)
            place = place.combine("maxnum", 0).min(last)
        return place, slope

    def list_taps(self, point: Index, dim: int) -> list[Tap]:
        function, size = self.x.function, self.x.shape[dim]
        last = function.get_scalar(size - 1, self.type)
        scale = (last if self.is_aligned else last + 1) / 2
        given = self.grid[[*point, function.get_scalar(self.x.rank - 1 - dim)]]
        source = (given.to(self.type) + 1) * scale - (0 if self.is_aligned else 0.5)

        def tap(place: Scalar, weight: Scalar, slope: Scalar) -> Tap:
            is_inside = (place >= 0) & (place <= last)
            index = select(is_inside, place, 0).to(INDEX)
            return Tap(
                index.max(0).min(function.get_scalar(size - 1)),
                is_inside,
                weight,
                slope,
            )

        if self.mode == CUBIC:
            places = [source.apply("floor") + k for k in range(-1, 3)]
            return [
                tap(
                    self.fold(place, last)[0],
                    cubic(source - place),
                    differentiate_cubic(source - place) * scale,
                )
                for place in places
            ]
        source, slope = self.fold(source, last)
        if self.mode == NEAREST:
            return [tap(source.apply("roundeven"), last.lift(1), last.lift(0))]
        low, slope = source.apply("floor"), slope * scale
        return [tap(low, low + 1 - source, -slope), tap(low + 1, source - low, slope)]

    def sample(self, point: Index, channel: Scalar, by: int | None = None) -> Scalar:
        """Or its slope by the coordinate of dimension `by`."""
        total = constant(0, self.type)
        for taps in itertools.product(*(self.list_taps(point, d) for d in self.dims)):
            term = self.x[[point[0], channel, *(tap.place for tap in taps)]].to(
                self.type
            )
            for dim, tap in zip(self.dims, taps, strict=True):
                term = term * (tap.slope if dim == by else tap.weight)
            total = total + select(are_inside(taps), term, 0)
        return total


def are_inside(taps: Iterable[Tap]) -> Scalar:
    return reduce(Scalar.__and__, (tap.is_inside for tap in taps))


def choose(which: Scalar, options: list[Scalar]) -> Scalar:
    chosen = options[0]
    for n, option in enumerate(options[1:], 1):
        chosen = select(which.equals(n), option, chosen)
    return chosen


@lowers(aten.grid_sampler_3d)
def sample_grid(out: Result, x: Tensor, grid: Tensor, *options: Any) -> Tensor:
    sampler = Sampler(x, grid, *options)
    return out.generate(lambda at: sampler.sample([at[0], *at[2:]], at[1]))


@lowers(aten.grid_sampler_2d_backward, aten.grid_sampler_3d_backward)
def sample_grid_backward(
    out: Result, grad: Tensor, x: Tensor, grid: Tensor, *options: Any
) -> list[Tensor]:
    sampler, function = Sampler(x, grid, *options[:3]), out.function
    grad, rank = grad.to(sampler.type), x.rank - 2

    def differentiate(at: Index, step: Index) -> Scalar:
        slopes = [sampler.sample(at[:-1], step[0], dim) for dim in sampler.dims[::-1]]
        return choose(at[-1], slopes) * grad[[at[0], step[0], *at[1:-1]]]

    # An update is an index of `grad`, then a tap for each dimension.
    def pick(at: Index) -> list[Tap]:
        point = [at[0], *at[2:-rank]]
        fields = (zip(*sampler.list_taps(point, d), strict=True) for d in sampler.dims)
        return [
            Tap(*(choose(which, list(field)) for field in own))
            for which, own in zip(at[-rank:], fields, strict=True)
        ]

    def add(at: Index, old: Scalar) -> Scalar:
        return old + math.prod((tap.weight for tap in pick(at)), start=grad[at[:-rank]])

    x_grad = function.fill(x.shape, constant(0, sampler.type))
    if options[3][0]:
        x_grad = scatter(
            x_grad,
            [*grad.shape, *[{LINEAR: 2, NEAREST: 1, CUBIC: 4}[sampler.mode]] * rank],
            lambda at: [*at[:2], *(tap.place for tap in pick(at))],
            add,
            lambda at: are_inside(pick(at)),
        )
    return [x_grad, function.reduce(grid.shape, [x.shape[1]], differentiate, "add")]
