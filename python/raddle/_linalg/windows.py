"""Windows that slide over a tensor's last dimensions: convolutions and pools."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .function import Shape, Tensor
from .scalars import Index, Scalar, constant
from .shapes import insert_slice, pad, reshape, restate

# Reads an element by its leading index, its window, and its step in that window.
Reader = Callable[[Index, Index, Index], Scalar]


@dataclass
class Windows:
    """Step `k` of window `w` lies at `w * stride + k * dilation - padding`."""

    extents: Shape
    strides: Sequence[int]
    dilations: Sequence[int]
    padding: Shape

    @property
    def spans(self) -> Shape:
        """From the first step to the last."""
        return [(k - 1) * d for k, d in zip(self.extents, self.dilations, strict=True)]

    def locate(self, window: Index, step: Index) -> list[Scalar]:
        """In the padded tensor."""
        terms = zip(window, self.strides, step, self.dilations, strict=True)
        return [w * stride + k * dilation for w, stride, k, dilation in terms]

    def slide(self, x: Tensor, counts: Shape, fill: float) -> Reader:
        """`counts` windows fit along each dimension, and the last may overhang."""
        highs = []
        sizes = x.shape[x.rank - len(counts) :]
        terms = zip(sizes, counts, self.strides, self.spans, self.padding, strict=True)
        for size, count, stride, span, low in terms:
            # No more than the padding, where the sizes show that it is enough.
            fits = x.function.are_equal(
                count, (size + 2 * low - span - 1) // stride + 1
            )
            highs.append(low if fits else low + stride - 1)
        x = pad(x, self.padding, highs, constant(fill, x.type))
        x.store()
        return lambda at, window, step: x[[*at, *self.locate(window, step)]]

    def slide_back(self, x: Tensor, sizes: Shape) -> Reader:
        """`x` has an element for each window over a tensor of `sizes`.

        The reader takes a place in that tensor, and gives the element of the window
        which has that place as its step, or zero.
        """
        lead, zero = x.rank - len(sizes), constant(0, x.type)
        counts = zip(x.shape[lead:], self.strides, strict=True)
        spread = [(count - 1) * stride + 1 for count, stride in counts]
        if any(stride != 1 for stride in self.strides):
            zeros = x.function.fill([*x.shape[:lead], *spread], zero)
            x = insert_slice(zeros, x, [0] * x.rank, [*[1] * lead, *self.strides])
        lows = [span - low for span, low in zip(self.spans, self.padding, strict=True)]
        ends = zip(sizes, self.padding, spread, strict=True)
        x = pad(x, lows, [size + low - length for size, low, length in ends], zero)
        x.store()

        def read(at: Index, place: Index, step: Index) -> Scalar:
            terms = zip(place, self.spans, step, self.dilations, strict=True)
            scalar = x.function.get_scalar
            return x[[*at, *(p + scalar(span) - k * d for p, span, k, d in terms)]]

        return read


def split_groups(x: Tensor, dim: int, groups: int) -> Tensor:
    """Gives the groups a dimension of their own, if there are several."""
    if groups == 1:
        return x
    x.store()
    return reshape(
        x, [*x.shape[:dim], groups, x.shape[dim] // groups, *x.shape[dim + 1 :]]
    )


def convolve(
    x: Tensor,
    filters: Tensor,
    windows: Windows,
    groups: int,
    shape: Shape,
    transposed: bool,
) -> Tensor:
    """Images are (batch, channel, ...), and `shape` is the result's.

    Filters are (result's channel, image's channel in its group, ...). Those of a
    transposed convolution are (image's channel, result's channel in its group, ...).
    """
    batch, channels, *sizes = shape
    x, filters = split_groups(x, 1, groups), split_groups(filters, 0, groups)
    lead, wide = 2 if groups > 1 else 1, x.type.wide
    depth = filters.shape[lead - 1 if transposed else lead]
    x = restate(x, [batch, *x.shape[1:lead], depth, *x.shape[lead + 1 :]])
    read = windows.slide_back(x, sizes) if transposed else windows.slide(x, sizes, 0)

    def term(at: Index, step: Index) -> Scalar:
        pair = [step[0], at[lead]] if transposed else [at[lead], step[0]]
        weight = filters[[*at[1:lead], *pair, *step[1:]]]
        element = read([*at[:lead], step[0]], at[lead + 1 :], step[1:])
        return element.to(wide) * weight.to(wide)

    grouped = [batch, *[groups] * (lead - 1), channels // groups, *sizes]
    return reshape(
        x.function.reduce(grouped, [depth, *windows.extents], term, "add"), shape
    )


def correlate(x: Tensor, y: Tensor, windows: Windows, groups: int) -> Tensor:
    """The gradient of the filters that take `x` to a result whose gradient is `y`."""
    batch, channels, *counts = y.shape
    depth, lead, wide = x.shape[1] // groups, int(groups > 1), x.type.wide
    x = restate(x, [batch, *x.shape[1:]])
    read = windows.slide(split_groups(x, 1, groups), counts, 0)
    y = split_groups(y, 1, groups)

    def term(at: Index, step: Index) -> Scalar:
        element = read([step[0], *at[:lead], at[lead + 1]], step[1:], at[lead + 2 :])
        return y[[step[0], *at[: lead + 1], *step[1:]]].to(wide) * element.to(wide)

    grouped = [*[groups] * lead, channels // groups, depth, *windows.extents]
    total = x.function.reduce(grouped, [batch, *counts], term, "add")
    return reshape(total, [channels, depth, *windows.extents])
