"""Convolutions, and pools with fixed or adaptive windows."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from ..._linalg import shapes
from ..._linalg.elements import I64, INDEX, Unsupported
from ..._linalg.function import Shape, Tensor
from ..._linalg.reductions import NEVER, fold, linearize
from ..._linalg.scalars import Index, Scalar, select
from ..._linalg.windows import Windows, convolve, correlate
from .registry import Result, aten, lowers, require_same_type

# Takes an index in the result, and a step in its window.
Term = Callable[[Index, Index], Scalar]


def create_windows(
    rank: int, extents: Any, strides: Any, padding: Any, dilations: Any = 1
) -> Windows:
    """One number stands for all dimensions."""

    def widen(given: Any) -> list[Any]:
        numbers = list(given) if isinstance(given, list | tuple) else [given]
        return numbers * (rank // len(numbers))

    strides, dilations = (
        list(map(int, widen(n))) for n in (strides or extents, dilations)
    )
    return Windows(widen(extents), strides, dilations, widen(padding))


@lowers(aten.convolution, aten._convolution.default)
def convolution(
    out: Result,
    x: Tensor,
    filters: Tensor,
    bias: Tensor | None,
    strides: Any,
    padding: Any,
    dilations: Any,
    transposed: bool,
    output_padding: Any,
    groups: Any,
    *libraries_choices: bool,
) -> Tensor:
    require_same_type(x, filters, bias)
    windows = create_windows(x.rank - 2, filters.shape[2:], strides, padding, dilations)
    is_plain = not transposed and max(windows.dilations) == 1
    if x.type.is_exact and x.type != I64 and not is_plain:
        raise Unsupported("it is not compiled for narrow integers")
    y = convolve(x, filters, windows, int(groups), out.shape, transposed)
    if not bias:
        return y
    shift = shapes.broadcast(bias.to(y.type), y.shape, [1])
    return out.generate(lambda at: y[at] + shift[at])


@lowers(aten.convolution_backward)
def convolution_backward(
    out: Result,
    grad: Tensor,
    x: Tensor,
    filters: Tensor,
    bias_sizes: Any,
    strides: Any,
    padding: Any,
    dilations: Any,
    transposed: bool,
    output_padding: Any,
    groups: Any,
    mask: list[bool],
) -> list[Tensor]:
    require_same_type(grad, x, filters)
    windows = create_windows(x.rank - 2, filters.shape[2:], strides, padding, dilations)
    large, small = (grad, x) if transposed else (x, grad)
    return [
        convolve(grad, filters, windows, int(groups), x.shape, not transposed),
        correlate(large, small, windows, int(groups)),
        fold(grad.to(grad.type.wide), [0, *range(2, grad.rank)], "add"),
    ]


def slide(x: Tensor, windows: Windows, shape: Shape, fill: float) -> Term:
    rank = len(windows.extents)
    read = windows.slide(x, shape[-rank:], fill)
    return lambda at, step: read(at[:-rank], at[-rank:], step)


def slide_back(x: Tensor, windows: Windows, shape: Shape) -> Term:
    rank = len(windows.extents)
    read = windows.slide_back(x, shape[-rank:])
    return lambda at, step: read(at[:-rank], at[-rank:], step)


def sum_windows(out: Result, extents: Shape, term: Term) -> Tensor:
    wide = out.type.wide
    return out.function.reduce(
        out.shape, extents, lambda *at: term(*at).to(wide), "add"
    )


def find_maxima(
    out: Result, x: Tensor, extents: Shape, term: Term, locate: Callable[..., Index]
) -> list[Tensor]:
    """Each window's maximum, and its place in `x`: the first, or that of the last NaN."""
    best = out.function.reduce(out.shape, extents, term, "max")
    dims, scalar = range(x.rank - len(extents), x.rank), out.function.get_scalar

    def rank_step(at: Index, step: Index) -> Scalar:
        source = [*at[: dims[0]], *locate(at, step)]
        bounds = ((source[d] >= 0) & (source[d] < scalar(x.shape[d])) for d in dims)
        is_best = reduce(Scalar.__and__, bounds, term(at, step).equals(best[at]))
        place = linearize(x, source, dims).to(I64)
        return select(term(at, step).is_nan(), ~place, select(is_best, place, NEVER))

    ranks = out.function.reduce(out.shape, extents, rank_step, "min")
    return [best, ranks.map(lambda rank: rank.max(~rank))]


def max_pool(
    rank: int,
    out: Result,
    x: Tensor,
    extents: Any,
    strides: Any = (),
    padding: Any = 0,
    dilations: Any = 1,
    ceil_mode: bool = False,
) -> list[Tensor]:
    windows = create_windows(rank, extents, strides, padding, dilations)

    def locate(at: Index, step: Index) -> Index:
        padded = zip(windows.locate(at[-rank:], step), windows.padding, strict=True)
        return [place - out.function.get_scalar(low) for place, low in padded]

    term = slide(x, windows, out.shape, x.type.lowest)
    return find_maxima(out, x, windows.extents, term, locate)


lowers(aten.max_pool2d_with_indices)(partial(max_pool, 2))
lowers(aten.max_pool3d_with_indices)(partial(max_pool, 3))


def sum_winnings(out: Result, extents: Shape, share: Term, winner: Term) -> Tensor:
    """Each element gets the shares of the windows whose maximum it is."""
    pooled = out.fill(0)

    def term(at: Index, step: Index) -> Scalar:
        own = linearize(pooled, at, range(pooled.rank)[-len(extents) :]).to(I64)
        return select(winner(at, step).equals(own), share(at, step), 0)

    return sum_windows(out, extents, term)


def max_pool_backward(
    rank: int, out: Result, grad: Tensor, x: Tensor, *arguments: Any
) -> Tensor:
    *geometry, _, places = arguments
    windows = create_windows(rank, *geometry)
    share, winner = (slide_back(y, windows, x.shape) for y in (grad, places))
    return sum_winnings(out, windows.extents, share, winner)


lowers(aten.max_pool2d_with_indices_backward)(partial(max_pool_backward, 2))
lowers(aten.max_pool3d_with_indices_backward)(partial(max_pool_backward, 3))


@lowers(aten.fractional_max_pool2d, aten.fractional_max_pool3d)
def fractional_max_pool(
    out: Result, x: Tensor, extents: Any, counts: Any, samples: Tensor
) -> list[Tensor]:
    require_same_type(x, samples)
    if not x.type.is_float:
        raise Unsupported(f"it is not compiled for {x.type.name}")
    rank, scalar, wide = len(extents), out.function.get_scalar, x.type.wide
    x.store()

    def locate(at: Index, step: Index) -> Index:
        places = []
        for dim, w in enumerate(at[-rank:]):
            room, last = x.shape[dim - rank] - extents[dim], counts[dim] - 1
            # Only for images do the samples start with the width's.
            which = scalar(1 - dim if rank == 2 else dim)
            u = samples[[*[shapes.ZERO, *at[:-rank]][-2:], which]].to(wide)
            pitch = scalar(room, wide) / scalar(last, wide).max(1)
            start = ((w.to(wide) + u) * pitch).to(INDEX) - (u * pitch).to(INDEX)
            places.append(select(w < scalar(last), start, scalar(room)) + step[dim])
        return places

    def read(at: Index, step: Index) -> Scalar:
        return x[[*at[:-rank], *locate(at, step)]]

    return find_maxima(out, x, extents, read, locate)


def divide_by_areas(
    y: Tensor,
    sizes: Shape,
    windows: Windows,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """`y` has an element for each window over a tensor of `sizes`."""
    scalar, wide = y.function.get_scalar, y.type.wide
    if divisor_override == 0:
        raise Unsupported("its divisor is 0")
    if divisor_override or not (
        ceil_mode or (any(windows.padding) and not count_include_pad)
    ):
        area = scalar(divisor_override or math.prod(windows.extents), wide)
        return y.map(lambda element: element.to(wide) / area)

    def divide(at: Index) -> Scalar:
        area, geometry = scalar(1), (windows.strides, windows.extents, windows.padding)
        for w, size, stride, extent, low in zip(
            at[-len(sizes) :], sizes, *geometry, strict=True
        ):
            start, margin = w * stride - scalar(low), low if count_include_pad else 0
            end = (start + scalar(extent)).min(scalar(size + margin))
            area = area * (end - start.max(scalar(-margin)))
        return y[at].to(wide) / area.to(wide)

    return y.function.generate(y.shape, divide)


def avg_pool(
    rank: int,
    out: Result,
    x: Tensor,
    extents: Any,
    strides: Any = (),
    padding: Any = 0,
    *options: Any,
) -> Tensor:
    windows = create_windows(rank, extents, strides, padding)
    total = sum_windows(out, windows.extents, slide(x, windows, out.shape, 0))
    return divide_by_areas(total, x.shape[-rank:], windows, *options)


lowers(aten.avg_pool2d)(partial(avg_pool, 2))
lowers(aten.avg_pool3d)(partial(avg_pool, 3))


def avg_pool_backward(
    rank: int, out: Result, grad: Tensor, x: Tensor, *arguments: Any
) -> Tensor:
    windows = create_windows(rank, *arguments[:3])
    shares = divide_by_areas(grad, x.shape[-rank:], windows, *arguments[3:])
    return sum_windows(out, windows.extents, slide_back(shares, windows, x.shape))


lowers(aten.avg_pool2d_backward)(partial(avg_pool_backward, 2))
lowers(aten.avg_pool3d_backward)(partial(avg_pool_backward, 3))


@lowers(aten.col2im)
def col2im(
    out: Result,
    x: Tensor,
    sizes: Any,
    extents: Any,
    dilations: Any,
    padding: Any,
    strides: Any,
) -> Tensor:
    windows = create_windows(2, extents, strides, padding, dilations)
    terms = zip(sizes, windows.padding, windows.spans, windows.strides, strict=True)
    counts = [
        (size + 2 * low - span - 1) // stride + 1 for size, low, span, stride in terms
    ]
    columns = shapes.reshape(x, [*out.shape[:-2], *windows.extents, *counts])
    read = windows.slide_back(columns, sizes)
    return sum_windows(
        out, windows.extents, lambda at, step: read([*at[:-2], *step], at[-2:], step)
    )


class AdaptiveWindows:
    """Window `w` of `count` covers from `w / count` to `(w + 1) / count` of a dimension."""

    def __init__(self, x: Tensor, counts: Shape) -> None:
        self.x, self.rank = x, len(counts)
        self.pairs = list(zip(x.shape[-self.rank :], counts, strict=True))
        self.is_even = all(
            isinstance(size, int) and isinstance(count, int) and size % count == 0
            for size, count in self.pairs
        )
        self.extents = [
            (size - 1) // count + (1 if self.is_even else 2)
            for size, count in self.pairs
        ]

    def get_bounds(self, at: Index) -> list[tuple[Scalar, Scalar]]:
        bounds = []
        for w, pair in zip(at[-self.rank :], self.pairs, strict=True):
            size, count = map(self.x.function.get_scalar, pair)
            bounds.append((w * size / count, (w * size + size - 1) / count + 1))
        return bounds

    def locate(self, at: Index, step: Index) -> Index:
        """A step past its window's end takes the last element again."""
        if self.is_even:
            terms = zip(at[-self.rank :], self.extents, step, strict=True)
            return [w * extent + k for w, extent, k in terms]
        steps = zip(self.get_bounds(at), step, strict=True)
        return [(start + k).min(end - 1) for (start, end), k in steps]

    def read(self, at: Index, step: Index) -> Scalar:
        return self.x[[*at[: -self.rank], *self.locate(at, step)]]

    def read_once(self, at: Index, step: Index) -> Scalar:
        element = self.read(at, step)
        for (start, end), k in zip(self.get_bounds(at), step, strict=True):
            element = element if self.is_even else select(start + k < end, element, 0)
        return element

    def divide_by_areas(self, y: Tensor) -> Tensor:
        def divide(at: Index) -> Scalar:
            lengths = [end - start for start, end in self.get_bounds(at)]
            area = reduce(Scalar.__mul__, lengths).to(y.type.wide)
            return y[at].to(y.type.wide) / (
                math.prod(self.extents) if self.is_even else area
            )

        return y.function.generate(y.shape, divide)


@lowers(aten._adaptive_avg_pool2d, aten._adaptive_avg_pool3d)
def adaptive_avg_pool(out: Result, x: Tensor, counts: Any) -> Tensor:
    windows = AdaptiveWindows(x, out.shape[-len(counts) :])
    return windows.divide_by_areas(sum_windows(out, windows.extents, windows.read_once))


def adaptive_avg_pool_backward(
    rank: int, out: Result, grad: Tensor, x: Tensor
) -> Tensor:
    """The windows that cover an element are themselves an adaptive window."""
    shares = AdaptiveWindows(x, grad.shape[-rank:]).divide_by_areas(grad)
    windows = AdaptiveWindows(shares, x.shape[-rank:])
    return sum_windows(out, windows.extents, windows.read_once)


lowers(aten._adaptive_avg_pool2d_backward)(partial(adaptive_avg_pool_backward, 2))
lowers(aten._adaptive_avg_pool3d_backward)(partial(adaptive_avg_pool_backward, 3))


@lowers(aten.adaptive_max_pool2d, aten.adaptive_max_pool3d)
def adaptive_max_pool(out: Result, x: Tensor, counts: Any) -> list[Tensor]:
    windows = AdaptiveWindows(x, out.shape[-len(counts) :])
    return find_maxima(out, x, windows.extents, windows.read, windows.locate)


def adaptive_max_pool_backward(
    rank: int, out: Result, grad: Tensor, x: Tensor, places: Tensor
) -> Tensor:
    shares, winners = (AdaptiveWindows(y, x.shape[-rank:]) for y in (grad, places))
    return sum_winnings(out, shares.extents, shares.read_once, winners.read)


lowers(aten.adaptive_max_pool2d_backward)(partial(adaptive_max_pool_backward, 2))
lowers(aten.adaptive_max_pool3d_backward)(partial(adaptive_max_pool_backward, 3))
