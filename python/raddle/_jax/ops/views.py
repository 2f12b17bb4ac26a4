"""Primitives that make or move elements, at places that are known while compiling."""

import math
from collections.abc import Sequence
from functools import reduce
from itertools import accumulate
from typing import Any

from ..._linalg import shapes
from ..._linalg.elements import BOOL, I32, I64, INDEX, Unsupported, integer
from ..._linalg.function import Tensor
from ..._linalg.scalars import Index, Scalar, constant, select
from ..._linalg.shapes import replace
from ..registry import HOST_ELEMENTS, Main, Result, lowers
from ..types import get_type
from .pointwise import pointwise, select_n

# Before, after, and between the elements of each dimension.
Padding = Sequence[tuple[int, int, int]]


@lowers("iota")
def iota(out: Result, *, dimension: int) -> Tensor:
    whole = I32 if out.shape[dimension] <= I32.highest else I64
    return out.generate(lambda at: at[dimension].to(whole).to(out.type))


@lowers("empty", "empty2", "zeros_like")
def zeros(out: Result, *_: Tensor) -> Tensor:
    return out.function.hold(constant(0, out.type), out.shape)


@lowers("platform_index")
def platform_index(out: Result, *, platforms: Any) -> Tensor:
    return out.function.hold(constant(len(platforms) - 1, out.type))


@lowers("broadcast_in_dim")
def broadcast_in_dim(out: Result, x: Tensor, *, broadcast_dimensions: Any) -> Tensor:
    if x.shape == out.shape and list(broadcast_dimensions) == list(range(x.rank)):
        return x
    dims = list(zip(broadcast_dimensions, x.shape, strict=True))
    return out.generate(
        lambda at: x[[shapes.ZERO if n == 1 else at[d] for d, n in dims]]
    )


@lowers("reshape")
def reshape(out: Result, x: Tensor, *, dimensions: Any = None) -> Tensor:
    return shapes.reshape(shapes.transpose(x, dimensions or []), out.shape)


lowers("squeeze")(lambda out, x: shapes.reshape(x, out.shape))


@lowers("transpose")
def transpose(out: Result, x: Tensor, *, permutation: Any) -> Tensor:
    return shapes.transpose(x, list(permutation))


@lowers("rev")
def rev(out: Result, x: Tensor, *, dimensions: Any) -> Tensor:
    return shapes.reverse(x, dimensions)


def take_window(
    main: Main, x: Tensor, starts: Sequence[Any], shape: list[int], steps: Any = None
) -> Tensor:
    """Each start is an int, or an index of the host."""
    steps = list(map(int, steps or [1] * x.rank))
    if shape == x.shape:
        return x
    if 0 in shape:
        return main.hold(constant(0, x.type), shape)
    if not main.is_formula(x):
        op = f"tensor.extract_slice {shapes.format_slice(x, starts, shape, steps)}"
        return main.create(f"{op} : {x.text} to", shape, x.type)
    firsts = list(map(main.get_scalar, starts))

    def read(at: Index) -> Scalar:
        return x[[i * n + first for i, n, first in zip(at, steps, firsts, strict=True)]]

    window = main.generate(shape, read)
    main.formulas[window] = main.formulas[x] + 1
    return window


def drop_dim(main: Main, x: Tensor, dim: int) -> Tensor:
    """Its size is 1."""
    dropped = shapes.reshape(x, replace(x.shape, dim))
    if main.is_formula(x):
        main.formulas[dropped] = main.formulas[x]
    return dropped


def take_part(main: Main, x: Tensor, dim: int, start: Any, size: int) -> Tensor:
    starts = replace([0] * x.rank, dim, start)
    return take_window(main, x, starts, replace(x.shape, dim, size))


@lowers("slice")
def slice(out: Result, x: Tensor, *, start_indices: Any, strides: Any) -> Tensor:
    return take_window(
        out.function, x, list(map(int, start_indices)), out.shape, strides
    )


@lowers("split")
def split(out: Result, x: Tensor, *, axis: int) -> list[Tensor]:
    sizes = [shape[axis] for shape, _ in out.all]
    starts = accumulate(sizes[:-1], initial=0)
    parts = zip(starts, sizes, strict=True)
    return [take_part(out.function, x, axis, *part) for part in parts]


@lowers("unstack")
def unstack(out: Result, x: Tensor, *, axis: int) -> list[Tensor]:
    parts = (take_part(out.function, x, axis, n, 1) for n in range(x.shape[axis]))
    return [drop_dim(out.function, part, axis) for part in parts]


@lowers("concatenate")
def concatenate(out: Result, *operands: Tensor, dimension: int) -> Tensor:
    parts = [x for x in operands if not x.is_empty]
    is_short = len(parts) == out.shape[dimension] <= HOST_ELEMENTS
    if not (is_short and all(map(out.function.is_formula, parts))):
        return shapes.concatenate(parts, dimension)

    # As JAX joins the parts of an index.
    def read(at: Index) -> Scalar:
        cases = [x[replace(at, dimension, shapes.ZERO)] for x in parts]
        if at[dimension].number is not None:
            return cases[int(at[dimension].number)]
        return select_n(at[dimension], *cases)

    return out.generate(read)


@lowers("stack")
def stack(out: Result, *parts: Tensor, axis: int) -> Tensor:
    shape = replace(out.shape, axis, 1)
    return shapes.concatenate([shapes.reshape(x, shape) for x in parts], axis)


@lowers("tile")
def tile(out: Result, x: Tensor, *, reps: Any) -> Tensor:
    shape = [int(n) for pair in zip(reps, x.shape, strict=True) for n in pair]
    copies = out.function.generate(shape, lambda at: x[at[1::2]])
    return shapes.reshape(copies, out.shape)


class Interleaving:
    """Each dimension as `counts` whole strides, and the rest if the stride is not 1."""

    def __init__(self, counts: Sequence[int], strides: Sequence[int]) -> None:
        self.pairs = list(zip(counts, strides, strict=True))
        self.shape = [n for pair in self.pairs for n in pair[: 1 + (pair[1] > 1)]]

    def part(self, at: Index) -> tuple[Index, Index]:
        """The whole strides and the rests."""
        loops, wholes, rests = iter(at), [], []
        for _, stride in self.pairs:
            wholes.append(next(loops))
            rests.append(next(loops) if stride > 1 else shapes.ZERO)
        return wholes, rests

    def join(
        self, x: Tensor, lows: list[int], shape: list[int], fill: Scalar
    ) -> Tensor:
        """Also pads it to `shape`."""
        x = shapes.reshape(x, list(map(math.prod, self.pairs)))
        highs = [
            new - old - low for new, old, low in zip(shape, x.shape, lows, strict=True)
        ]
        return shapes.pad(x, lows, highs, fill)


def spread(main: Main, x: Tensor, padding: Padding, fill: Tensor) -> Tensor:
    """Pads with the one element of `fill`. A negative width crops."""
    lows, highs, gaps = ([int(widths[n]) for widths in padding] for n in range(3))
    gaps = [gap if size > 1 else 0 for gap, size in zip(gaps, x.shape, strict=True)]
    if not any(lows + highs + gaps):
        return x
    lasts = [(size - 1) * (gap + 1) for size, gap in zip(x.shape, gaps, strict=True)]
    shape = [sum(terms) + 1 for terms in zip(lows, lasts, highs, strict=True)]
    if x.is_empty or 0 in shape:
        return shapes.broadcast(fill, shape)
    if main.is_on_host(fill) and not any(gaps):
        return shapes.pad(x, lows, highs, fill[[]])
    if main.is_on_host(fill):
        split = Interleaving(x.shape, [gap + 1 for gap in gaps])

        def interleave(at: Index) -> Scalar:
            wholes, rests = split.part(at)
            return select(reduce(Scalar.__add__, rests).equals(0), x[wholes], fill[[]])

        return split.join(main.generate(split.shape, interleave), lows, shape, fill[[]])

    # A pad's value must be the host's.
    def read(at: Index) -> Scalar:
        source, is_inside = list(at), constant(True, BOOL)
        for dim, (low, last, gap) in enumerate(zip(lows, lasts, gaps, strict=True)):
            if low or gap or highs[dim]:
                place = at[dim] - low
                source[dim] = place.max(0).min(last) / (gap + 1)
                is_inside &= (source[dim] * (gap + 1)).equals(place)
        return select(is_inside, x[source], fill[[]])

    return main.generate(shape, read)


@lowers("pad")
def pad(out: Result, x: Tensor, fill: Tensor, *, padding_config: Padding) -> Tensor:
    return spread(out.function, x, padding_config, fill)


@lowers("bitcast_convert_type")
def bitcast(out: Result, x: Tensor) -> Tensor:
    """The narrower type has a last dimension for its pieces, the lowest first."""
    old, new = x.type.bits, out.type.bits
    if x.type == out.type:
        return x
    if "c" in (x.type.kind, out.type.kind) or BOOL in (x.type, out.type):
        raise Unsupported("it takes only real numbers")
    word = integer(max(old, new), "u")
    bits = x.map(lambda element: element.reinterpret(integer(old, "u")).to(word))

    def read(at: Index) -> Scalar:
        if old > new:
            return bits[at[:-1]].combine("shr", (at[-1] * new).to(word))
        places = (constant(n, INDEX) for n in range(new // old))
        pieces = (bits[[*at, n]].combine("shl", n.number * old) for n in places)
        return reduce(Scalar.__or__, pieces)

    return out.generate(lambda at: read(at).to(integer(new, "u")).reinterpret(out.type))


@pointwise("reinterpret")
def reinterpret(x: Scalar, *, new_dtype: Any) -> Scalar:
    """A bitcast between types of one width."""
    return x if x.type == get_type(new_dtype) else x.reinterpret(get_type(new_dtype))
