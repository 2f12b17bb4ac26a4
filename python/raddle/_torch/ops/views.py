"""Ops that move elements by a rule of their own."""

import math
from typing import Any

from torch.fx.experimental.symbolic_shapes import guard_or_false

from ..._linalg import shapes
from ..._linalg.elements import BOOL, Unsupported
from ..._linalg.function import Tensor
from ..._linalg.scalars import Index, Scalar, create_complex, select
from ..._linalg.shapes import ZERO, invert, replace
from ..values import find_memory_order, is_all_of_its_memory
from .registry import Result, aten, lowers, prims, wrap


@lowers(aten.view.default, aten._unsafe_view, aten._reshape_alias, aten._reshape_copy)
@lowers(aten.squeeze, aten.unsqueeze, prims.reshape, prims.squeeze, prims.split_dim)
@lowers(prims.collapse, prims.collapse_view)
def reshape(out: Result, x: Tensor, *_: Any) -> Tensor:
    return shapes.reshape(x, out.shape)


@lowers(aten.permute, prims.transpose)
def permute(out: Result, x: Tensor, dims: list[int]) -> Tensor:
    return shapes.transpose(x, [wrap(dim, x) for dim in dims])


@lowers(aten.expand)
def expand(out: Result, x: Tensor, *_: Any, implicit: bool = False) -> Tensor:
    return out.fill(x)


@lowers(prims.broadcast_in_dim)
def broadcast_in_dim(out: Result, x: Tensor, shape: Any, dims: list[int]) -> Tensor:
    return shapes.broadcast(x, out.shape, dims)


@lowers(aten.repeat)
def repeat(out: Result, x: Tensor, counts: list[Any]) -> Tensor:
    sizes = [1] * (len(counts) - x.rank) + x.shape
    pairs = [size for pair in zip(counts, sizes, strict=True) for size in pair]
    dims = range(len(pairs))[1::2][len(counts) - x.rank :]
    return shapes.reshape(shapes.broadcast(x, pairs, dims), out.shape)


def find_start(start: Any, size: Any) -> Any:
    """Of a slice that is not empty."""
    if start is None or start >= 0:
        return start or 0
    return start + size if start + size >= 0 else 0


@lowers(aten.slice.Tensor)
def slice_(
    out: Result,
    x: Tensor,
    dim: int = 0,
    start: Any = None,
    end: Any = None,
    step: Any = 1,
) -> Tensor:
    dim = wrap(dim, x)
    return shapes.take_slice(
        x, dim, find_start(start, x.shape[dim]), out.shape[dim], step
    )


@lowers(aten.select.int)
def select_(out: Result, x: Tensor, dim: int, index: Any) -> Tensor:
    dim = wrap(dim, x)
    row = shapes.take_slice(x, dim, find_start(index, x.shape[dim]), 1)
    return shapes.reshape(row, out.shape)


@lowers(aten.split_with_sizes)
def split(out: Result, x: Tensor, sizes: list[Any], dim: int = 0) -> list[Tensor]:
    starts = [sum(sizes[:count]) for count in range(len(sizes))]
    places = zip(starts, sizes, strict=True)
    return [shapes.take_slice(x, wrap(dim, x), *place) for place in places]


@lowers(aten.slice_scatter)
def slice_scatter(
    out: Result,
    x: Tensor,
    part: Tensor,
    dim: int = 0,
    start: Any = None,
    end: Any = None,
    step: Any = 1,
) -> Tensor:
    dim = wrap(dim, x)
    starts = replace([0] * x.rank, dim, find_start(start, x.shape[dim]))
    return shapes.insert_slice(
        x, part.to(x.type), starts, replace([1] * x.rank, dim, step)
    )


@lowers(aten.select_scatter)
def select_scatter(
    out: Result, x: Tensor, part: Tensor, dim: int, index: Any
) -> Tensor:
    row = shapes.reshape(part, replace(x.shape, wrap(dim, x), 1))
    return slice_scatter(out, x, row, dim, index)


@lowers(aten.diagonal.default)
def diagonal(
    out: Result, x: Tensor, offset: Any = 0, dim1: int = 0, dim2: int = 1
) -> Tensor:
    first, second = (0, offset) if offset >= 0 else (-offset, 0)
    starts = {wrap(dim1, x): first, wrap(dim2, x): second}

    def read(at: Index) -> Scalar:
        others, scalar = iter(at), out.function.get_scalar
        return x[
            [
                at[-1] + scalar(starts[d]) if d in starts else next(others)
                for d in range(x.rank)
            ]
        ]

    return out.generate(read)


@lowers(aten.diagonal_scatter)
def diagonal_scatter(
    out: Result, x: Tensor, part: Tensor, offset: Any = 0, dim1: int = 0, dim2: int = 1
) -> Tensor:
    dims, scalar = (wrap(dim1, x), wrap(dim2, x)), out.function.get_scalar

    def choose(at: Index) -> Scalar:
        row, column = (at[dim] for dim in dims)
        along = row.min(column).min(scalar(part.shape[-1] - 1))
        new = part[[*(at[dim] for dim in range(x.rank) if dim not in dims), along]]
        return select((column - row).equals(scalar(offset)), new.to(x.type), x[at])

    return x if part.is_empty else out.generate(choose)


@lowers(aten.unfold)
def unfold(out: Result, x: Tensor, dim: int, size: Any, step: Any) -> Tensor:
    if x.rank == 0:
        return out.fill(x)
    dim, stride = wrap(dim, x), out.function.get_scalar(step)
    return out.generate(lambda at: x[replace(at[:-1], dim, at[dim] * stride + at[-1])])


@lowers(aten.as_strided, aten.as_strided_copy, prims.as_strided)
def as_strided(
    out: Result, x: Tensor, sizes: Any, strides: Any, offset: Any = None
) -> Tensor:
    example, offset, count = out.operands[0], offset or 0, math.prod(x.shape)
    last = sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True))
    if not is_all_of_its_memory(example) or offset + last >= count:
        raise Unsupported("it reads memory outside its operand")
    flat = shapes.reshape(
        shapes.transpose(x, find_memory_order(example) or []), [count]
    )

    # Most often it only gives the elements another shape.
    order = sorted(range(len(sizes)), key=lambda dim: -strides[dim])
    packed = [out.shape[dim] for dim in order]
    if all(
        shapes.is_one(packed[at])
        or guard_or_false(strides[dim] == math.prod(packed[at + 1 :]))
        for at, dim in enumerate(order)
    ):
        run = shapes.take_slice(flat, 0, offset, math.prod(packed))
        return shapes.transpose(shapes.reshape(run, packed), invert(order))
    scalar = out.function.get_scalar
    return out.generate(
        lambda at: flat[
            [sum(map(Scalar.__mul__, at, map(scalar, strides)), scalar(offset))]
        ]
    )


@lowers(aten.cat.default, prims.cat)
def cat(out: Result, parts: list[Tensor], dim: int = 0) -> Tensor:
    parts = [part.to(out.type) for part in parts if not part.is_empty]
    return shapes.concatenate(parts, wrap(dim, parts[0]))


@lowers(aten.constant_pad_nd)
def constant_pad(out: Result, x: Tensor, widths: list[Any], value: Any = 0) -> Tensor:
    for size, *pair in zip(x.shape[::-1], widths[::2], widths[1::2], strict=False):
        if size + sum(width for width in pair if width < 0) < 0:
            raise Unsupported("it crops more than there is")
    fill = out.function.get_scalar(out.check(value), out.type)
    return shapes.pad(x, widths[::2][::-1], widths[1::2][::-1], fill)


@lowers(aten.flip, prims.rev)
def flip(out: Result, x: Tensor, dims: list[int]) -> Tensor:
    return shapes.reverse(x, [wrap(dim, x) for dim in dims]) if x.rank else x


@lowers(aten.roll)
def roll(out: Result, x: Tensor, shifts: list[Any], dims: Any = ()) -> Tensor:
    if not dims:
        flat = shapes.reshape(x, [math.prod(x.shape)])
        return shapes.reshape(roll(out, flat, shifts, [0]), x.shape)

    def read(at: Index) -> Scalar:
        scalar = out.function.get_scalar
        for shift, dim in zip(shifts, [wrap(dim, x) for dim in dims], strict=True):
            place = at[dim] - scalar(shift % x.shape[dim])
            at = replace(
                at, dim, select(place < 0, place + scalar(x.shape[dim]), place)
            )
        return x[at]

    return out.function.generate(x.shape, read)


@lowers(aten.view.dtype, prims.view_of_dtype)
def view_dtype(out: Result, x: Tensor, dtype: Any) -> Tensor:
    types = x.type, out.type
    if x.type.bits != out.type.bits or any(t == BOOL or t.is_complex for t in types):
        raise Unsupported("it depends on how its operand lies in memory")
    return x.map(lambda element: element.reinterpret(out.type))


@lowers(aten.view_as_real)
def view_as_real(out: Result, x: Tensor) -> Tensor:
    return out.function.generate(
        [*x.shape, 2],
        lambda at: select(at[-1].equals(0), x[at[:-1]].real, x[at[:-1]].imag),
    )


@lowers(aten.view_as_complex)
def view_as_complex(out: Result, x: Tensor) -> Tensor:
    return out.function.generate(
        x.shape[:-1], lambda at: create_complex(x[[*at, ZERO]], x[[*at, ZERO + 1]])
    )
