"""Ops that only move elements."""

import math
from collections.abc import Sequence

from .blocks import enclose
from .elements import INDEX
from .function import Shape, Size, Tensor
from .scalars import Index, Scalar, constant

ZERO = constant(0, INDEX)


def is_one(size: Size) -> bool:
    return isinstance(size, int) and size == 1


def replace(at: Sequence[Size], dim: int, *new: Size) -> list[Size]:
    """An index or a shape, with any number of entries in the place of one."""
    return [*at[:dim], *new, *at[dim + 1 :]]


def restate(x: Tensor, shape: Shape) -> Tensor:
    """The same tensor, with its sizes spelt in another way."""
    same = Tensor(x.function, shape, x.type, x.source)
    if x.is_stored and same.text != x.text:
        op = f"tensor.cast {x.store()} : {x.text} to"
        return x.function.create(op, shape, x.type)
    return same


def transpose(x: Tensor, order: Sequence[int]) -> Tensor:
    """Dimension `d` of the result is `order[d]` of `x`."""
    if list(order) == sorted(order):
        return x
    return x.function.generate(
        [x.shape[dim] for dim in order],
        lambda at: x[[at[order.index(dim)] for dim in range(x.rank)]],
    )


def broadcast(x: Tensor, shape: Shape, dims: Sequence[int] | None = None) -> Tensor:
    """`dims` are the places of the dimensions of `x`: by default the last ones."""
    shape = [x.function.simplify(size) for size in shape]
    dims = range(len(shape) - x.rank, len(shape)) if dims is None else dims
    places = list(zip(dims, x.shape, strict=True))
    x = restate(x, [size if is_one(size) else shape[dim] for dim, size in places])
    kept = {dim for dim, size in places if not is_one(size)}
    if x.rank == len(shape) and all(
        dim in kept or is_one(size) for dim, size in enumerate(shape)
    ):
        return x
    return x.function.generate(
        shape, lambda at: x[[at[dim] if dim in kept else ZERO for dim in dims]]
    )


def find_groups(x: Tensor, new: Shape) -> list[tuple[range, range]]:
    """The shortest runs of dimensions of both shapes that hold as many elements."""
    groups, old = [], x.shape
    i = j = 0
    for i_end in range(1, len(old)):
        if is_one(old[i_end - 1]) or all(map(is_one, old[i_end:])):
            continue
        for j_end in range(j + 1, len(new)):
            if x.function.are_equal(math.prod(old[i:i_end]), math.prod(new[j:j_end])):
                groups.append((range(i, i_end), range(j, j_end)))
                i, j = i_end, j_end
                break
    return groups + [(range(i, len(old)), range(j, len(new)))] if old and new else []


def reshape(x: Tensor, shape: Shape) -> Tensor:
    function = x.function
    shape = [function.simplify(size) for size in shape]
    if x.is_empty:
        return function.fill(shape, constant(0, x.type))
    old, new = (
        [dim for dim, size in enumerate(sizes) if not is_one(size)]
        for sizes in (x.shape, shape)
    )
    if (
        not x.is_stored
        and len(old) == len(new)
        and all(
            function.are_equal(x.shape[i], shape[j])
            for i, j in zip(old, new, strict=True)
        )
    ):
        places = dict(zip(old, new, strict=True))
        return function.generate(
            shape,
            lambda at: x[
                [at[places[d]] if d in places else ZERO for d in range(x.rank)]
            ],
        )

    groups = find_groups(x, shape)
    if len(groups) < x.rank:
        joined = [list(dims) for dims, _ in groups]
        x = function.create(
            f"tensor.collapse_shape {x.store()} {joined} : {x.text} into",
            [math.prod(x.shape[dim] for dim in dims) for dims in joined],
            x.type,
        )
    split = [list(dims) for _, dims in groups]
    x = restate(x, [math.prod(shape[dim] for dim in dims) for dims in split])
    if len(groups) == len(shape):
        return x
    op = f"tensor.expand_shape {x.store()} {split}"
    op += f" output_shape [{function.format_sizes(shape)}] : {x.text} into"
    return function.create(op, shape, x.type)


def format_slice(x: Tensor, starts: Shape, counts: Shape, steps: Shape) -> str:
    lists = (f"[{x.function.format_sizes(sizes)}]" for sizes in (starts, counts, steps))
    return x.store() + " ".join(lists)


def take_slice(x: Tensor, dim: int, start: Size, count: Size, step: Size = 1) -> Tensor:
    function, shape = x.function, replace(x.shape, dim, x.function.simplify(count))
    if function.are_equal(count, x.shape[dim]):
        return restate(x, shape)
    if function.are_equal(math.prod(shape), 0):
        return function.fill(shape, constant(0, x.type))
    starts, steps = replace([0] * x.rank, dim, start), replace([1] * x.rank, dim, step)
    op = f"tensor.extract_slice {format_slice(x, starts, shape, steps)} : {x.text} to"
    return function.create(op, shape, x.type)


def insert_slice(x: Tensor, part: Tensor, starts: Shape, steps: Shape) -> Tensor:
    if part.is_empty:
        return x
    if all(map(x.function.are_equal, part.shape, x.shape)):
        return restate(part, x.shape)
    op = f"tensor.insert_slice {part.store()} into "
    op += f"{format_slice(x, starts, part.shape, steps)} : {part.text} into"
    return x.function.create(op, x.shape, x.type)


def reverse(x: Tensor, dims: Sequence[int]) -> Tensor:
    def read(at: Index) -> Scalar:
        for dim in dims:
            at = replace(at, dim, x.function.get_scalar(x.shape[dim] - 1) - at[dim])
        return x[at]

    return x.function.generate(x.shape, read)


def concatenate(parts: Sequence[Tensor], dim: int) -> Tensor:
    first = parts[0]
    if len(parts) == 1:
        return first
    parts = [restate(x, replace(first.shape, dim, x.shape[dim])) for x in parts]
    op = f"tensor.concat dim({dim}) {', '.join(x.store() for x in parts)}"
    op += f" : ({', '.join(x.text for x in parts)}) ->"
    shape = replace(first.shape, dim, sum(x.shape[dim] for x in parts))
    return first.function.create(op, shape, first.type)


def pad(x: Tensor, lows: Shape, highs: Shape, fill: Scalar) -> Tensor:
    """Pads the last dimensions. A negative width crops."""
    function = x.function
    lows, highs = ([0] * (x.rank - len(side)) + list(side) for side in (lows, highs))
    shape = [sum(terms) for terms in zip(x.shape, lows, highs, strict=True)]
    for dim, size in enumerate(list(x.shape)):
        low, high = (side[dim] if side[dim] < 0 else 0 for side in (lows, highs))
        if low or high:
            if size + low + high <= 0:
                return function.fill(shape, fill)
            x = take_slice(x, dim, -low, size + low + high)
            lows[dim], highs[dim] = lows[dim] - low, highs[dim] - high
    if x.is_empty:
        return function.fill(shape, fill)
    if all(function.are_equal(width, 0) for width in lows + highs):
        return x
    head = f"tensor.pad {x.store()} low[{function.format_sizes(lows)}]"
    head += f" high[{function.format_sizes(highs)}]"
    at = ", ".join(
        f"{function.create_name()}: index {function.location}" for _ in shape
    )
    body = [
        f"^bb0({at}):",
        f"tensor.yield {function.emit(fill)} : {x.type.name} {function.location}",
    ]
    return function.create(enclose(head, body, f" : {x.text} to"), shape, x.type)


def transpose_matrices(x: Tensor, is_wanted: bool = True) -> Tensor:
    """Transposes each matrix of a batch."""
    order = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
    return transpose(x, order) if is_wanted else x


def invert(order: Sequence[int]) -> list[int]:
    return [order.index(dim) for dim in range(len(order))]
