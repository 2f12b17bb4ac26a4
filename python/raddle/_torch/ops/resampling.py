"""Resizes with antialiasing, and the gradients of all resizes and of pads.

Each is a sparse matrix along one dimension after another. A gradient gathers from the
results that read its element, and so needs no scatter.
"""

from collections.abc import Callable
from functools import partial
from itertools import zip_longest
from typing import Any

import torch

from ..._linalg.elements import F64, INDEX, Unsupported
from ..._linalg.function import Shape, Size, Tensor
from ..._linalg.reductions import fold
from ..._linalg.scalars import Index, Loop, Scalar, constant, select
from ..._linalg.shapes import ZERO, replace, reshape
from ..resizes import find_backward
from .registry import LOWERINGS, Result, aten, lowers

# For a place of the result: from where to before where it sums, and each term's weight.
Band = tuple[Scalar, Scalar, Callable[[Scalar], Scalar]]


def sum_bands(
    x: Tensor, dim: int, size: Size, find: Callable[[Scalar], Band]
) -> Tensor:
    x.store()
    wide, end = x.type.wide, x.function.get_scalar(x.shape[dim])

    def total(at: Index) -> Scalar:
        first, stop, weigh = find(at[dim])

        def add(i: Scalar, old: Scalar) -> Scalar:
            weight = weigh(i).to(wide)
            term = x[replace(at, dim, i)].to(wide) * weight
            # A NaN must not spread past the band's true end.
            return select(weight.equals(0), old, old + term)

        return Loop(first.max(0), stop.min(end), constant(0, wide), add)

    return x.function.generate(replace(x.shape, dim, size), total)


def triangle(distance: Scalar) -> Scalar:
    return (1 - abs(distance)).max(0)


def cubic(distance: Scalar, a: float = -0.75) -> Scalar:
    """Keys's kernel."""
    d = abs(distance)
    near, far = (d * (a + 2) - (a + 3)) * d * d + 1, (((d - 5) * d + 8) * d - 4) * a
    return select(d < 1, near, select(d < 2, far, 0))


class Axis:
    """A resize from `old` elements to `new` ones. `o` is a new place, and `i` an old one."""

    def __init__(
        self, x: Tensor, old: Size, new: Size, factor: float | None, is_aligned: bool
    ) -> None:
        if not x.type.is_float:
            raise Unsupported(f"it is not compiled for {x.type.name}")
        function, self.type, self.is_aligned = x.function, x.type.wide, is_aligned
        self.last, self.new = function.get_scalar(old - 1), function.get_scalar(new)
        before, after = self.last.to(self.type), (self.new - 1).to(self.type)
        if is_aligned:
            step = select(after > 0, before / after, 0)
        elif factor:
            step = (1 / function.get_scalar(factor, F64)).to(self.type)
        else:
            step = (before + 1) / (after + 1)
        self.step = function.compute(step)

    def find_center(self, o: Scalar) -> Scalar:
        return (o.to(self.type) + 0.5) * self.step

    def find_source(self, o: Scalar) -> Scalar:
        return (
            o.to(self.type) * self.step
            if self.is_aligned
            else self.find_center(o) - 0.5
        )

    def weigh_nearest(self, o: Scalar, i: Scalar) -> Scalar:
        return (o.to(self.type) * self.step).to(INDEX).min(self.last).equals(i)

    def weigh_nearest_exact(self, o: Scalar, i: Scalar) -> Scalar:
        return self.find_center(o).to(INDEX).min(self.last).equals(i)

    def weigh_linear(self, o: Scalar, i: Scalar) -> Scalar:
        source = self.find_source(o).max(0).min(self.last.to(self.type))
        return triangle(source - i.to(self.type))

    def weigh_cubic(self, o: Scalar, i: Scalar) -> Scalar:
        """An end also takes the weights of the two places past it."""
        gap = self.find_source(o) - i.to(self.type)
        below, above = (cubic(gap + way) + cubic(gap + 2 * way) for way in (1, -1))
        ends = select(i.equals(0), below, 0) + select(i.equals(self.last), above, 0)
        return cubic(gap) + ends

    def find_readers(self, i: Scalar, reach: Scalar | float) -> tuple[Scalar, Scalar]:
        """Bounds the `o` whose sources lie within `reach` of `i`, or are moved there."""
        shift = 0 if self.is_aligned else 0.5
        low, high = (
            ((i.to(self.type) + side + shift) / self.step - shift)
            .combine("maxnum", 0)
            .min(self.new.to(self.type))
            for side in (-reach, reach)
        )
        # Generous by a rounding.
        first, last = (
            (low * (1 - 2**-20)).to(INDEX),
            (high * (1 + 2**-20) + 0.5).to(INDEX),
        )
        return select(i.equals(0), 0, first), select(i < self.last, last + 1, self.new)


def list_axes(
    x: Tensor, old: Shape, new: Shape, is_aligned: bool, *factors: float | None
) -> list[tuple[int, Axis]]:
    """Eager PyTorch copies along a dimension that keeps its size."""
    return [
        (dim, Axis(x, old[dim], new[dim], factor, is_aligned))
        for dim, factor in zip_longest(range(2, x.rank), factors)
        if old[dim] != new[dim]
    ]


def resize_backward(
    weigh: Callable[[Axis, Scalar, Scalar], Scalar],
    reach: float,
    out: Result,
    grad: Tensor,
    new_sizes: Any,
    old_sizes: Any,
    *options: Any,
) -> Tensor:
    def find(axis: Axis, i: Scalar) -> Band:
        return *axis.find_readers(i, reach), lambda o: weigh(axis, o, i)

    for dim, axis in list_axes(grad, out.shape, grad.shape, *options):
        grad = sum_bands(grad, dim, out.shape[dim], partial(find, axis))
    return grad


def nearest_backward(
    weigh: Any, out: Result, grad: Tensor, new: Any, old: Any, *factors: Any
) -> Tensor:
    # With a factor that is a power of two, no rounding moves a source.
    pairs, are_equal = [], out.function.are_equal
    for size, resized, factor in zip_longest(out.shape[2:], grad.shape[2:], factors):
        pairs += [
            [size, k]
            for k in (1, 2, 4, 8, 16)
            if factor in (None, k) and are_equal(size * k, resized)
        ]
    if len(pairs) < grad.rank - 2 or not grad.type.is_float:
        return resize_backward(weigh, 1, out, grad, new, old, False, *factors)
    blocks = reshape(grad.to(grad.type.wide), sum(pairs, grad.shape[:2]))
    return fold(blocks, range(3, blocks.rank, 2), "add")


for rank, prefix in enumerate(["", "bi", "tri"], 1):
    lowers(getattr(aten, f"upsample_nearest{rank}d_backward"))(
        partial(nearest_backward, Axis.weigh_nearest)
    )
    lowers(getattr(aten, f"_upsample_nearest_exact{rank}d_backward"))(
        partial(nearest_backward, Axis.weigh_nearest_exact)
    )
    lowers(getattr(aten, f"upsample_{prefix}linear{rank}d_backward"))(
        partial(resize_backward, Axis.weigh_linear, 1)
    )
lowers(aten.upsample_bicubic2d_backward)(partial(resize_backward, Axis.weigh_cubic, 2))


@lowers(torch.ops.raddle.resize_backward)
def any_resize_backward(
    out: Result, grad: Tensor, shape: Any, mode: str, options: list[Any]
) -> Any:
    lowering = LOWERINGS[find_backward(mode, grad.rank - 2)]
    return lowering(out, grad, grad.shape[2:], shape, *options)


class Antialiased:
    """The kernel widens as the image shrinks, and its weights inside sum to 1."""

    def __init__(self, is_cubic: bool, axis: Axis, x: Tensor, count: Size) -> None:
        self.axis, self.width = axis, axis.step.max(1)
        self.kernel = partial(cubic, a=-0.5) if is_cubic else triangle
        self.reach = self.width * (1 + is_cubic)

        def total(at: Index) -> Scalar:
            first, end, _ = self.find_terms(at[0])
            start = constant(0, axis.type)
            return Loop(first, end, start, lambda i, old: old + self.filter(at[0], i))

        self.totals = x.function.generate([count], total)
        self.totals.store()

    def filter(self, o: Scalar, i: Scalar) -> Scalar:
        gap = i.to(self.axis.type) - self.axis.find_center(o) + 0.5
        return self.kernel(gap / self.width)

    def weigh(self, o: Scalar, i: Scalar) -> Scalar:
        total = self.totals[[o]]
        return self.filter(o, i) / select(total.equals(0), 1, total)

    def find_terms(self, o: Scalar) -> Band:
        middle = self.axis.find_center(o) + 0.5
        first, end = ((middle + side).to(INDEX) for side in (-self.reach, self.reach))
        return first.max(0), end.min(self.axis.last + 1), partial(self.weigh, o)

    def find_readers(self, i: Scalar) -> Band:
        reach = self.reach + self.width * self.axis.is_aligned
        return *self.axis.find_readers(i, reach), lambda o: self.weigh(o, i)


def antialias(
    is_cubic: bool, out: Result, x: Tensor, sizes: Any, *options: Any
) -> Tensor:
    for dim, axis in list_axes(x, x.shape, out.shape, *options):
        bands = Antialiased(is_cubic, axis, x, out.shape[dim])
        x = sum_bands(x, dim, out.shape[dim], bands.find_terms)
    return x


def antialias_backward(
    is_cubic: bool, out: Result, grad: Tensor, new: Any, old: Any, *options: Any
) -> Tensor:
    for dim, axis in list_axes(grad, out.shape, grad.shape, *options):
        bands = Antialiased(is_cubic, axis, grad, grad.shape[dim])
        grad = sum_bands(grad, dim, out.shape[dim], bands.find_readers)
    return grad


lowers(aten._upsample_bilinear2d_aa.default)(partial(antialias, False))
lowers(aten._upsample_bicubic2d_aa.default)(partial(antialias, True))
lowers(aten._upsample_bilinear2d_aa_backward)(partial(antialias_backward, False))
lowers(aten._upsample_bicubic2d_aa_backward)(partial(antialias_backward, True))


@lowers(aten.replication_pad1d_backward, aten.replication_pad2d_backward)
@lowers(aten.replication_pad3d_backward)
def replication_backward(out: Result, grad: Tensor, x: Tensor, widths: Any) -> Tensor:
    scalar = out.function.get_scalar

    def find(dim: int, low: Scalar, end: Scalar, i: Scalar) -> Band:
        first = select(i.equals(0), 0, i + low)
        stop = select(i < scalar(x.shape[dim] - 1), i + low + 1, end)
        return first, stop, lambda _: ZERO + 1

    for dim, low in zip(reversed(range(x.rank)), widths[::2], strict=False):
        rule = partial(find, dim, scalar(low), scalar(grad.shape[dim]))
        grad = sum_bands(grad, dim, x.shape[dim], rule)
    return grad
