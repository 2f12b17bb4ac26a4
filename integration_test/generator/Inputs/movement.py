"""The tensor dialect's ops, which move elements and compute nothing."""

from collections.abc import Sequence
from math import prod

import numpy as np
from elements import INDEX, require
from pointwise import RANKS
from program import Builder, Value, commas
from scalars import Body


def moved(
    builder: Builder,
    result: Value,
    source: Value,
    text: str,
    key: tuple[slice, ...] = (),
) -> list[Value]:
    if source.error is not None:
        result.error = source.error[key].reshape(result.shape)
    return [builder.define(result, text)]


def mixed(builder: Builder, numbers: Sequence[int], dynamic: Sequence[bool]) -> str:
    pairs = zip(numbers, dynamic, strict=True)
    return f"[{commas([builder.extent(n) if d else n for n, d in pairs])}]"


def seldom_dynamic(builder: Builder, count: int) -> list[bool]:
    return [builder.is_dynamic() & builder.choose.chance(40) for _ in range(count)]


def collapse(builder: Builder) -> list[Value]:
    source = builder.source((2, 3, 4, 5), moving=True)
    groups = [[0]]
    for axis in range(1, source.rank):
        if builder.choose.chance(40):
            groups.append([])
        groups[-1].append(axis)
    require(len(groups) < source.rank)
    shape = [prod(source.shape[axis] for axis in group) for group in groups]
    dynamic = [any(map(source.is_dynamic, group)) for group in groups]
    result = builder.tensor(source.element, source.data.reshape(shape), dynamic)
    text = f"tensor.collapse_shape {source} {groups} : {source.type} into {result.type}"
    return moved(builder, result, source, text)


def expand(builder: Builder) -> list[Value]:
    choose, source = builder.choose, builder.source((1, 2, 3, 4), moving=True)
    shape: list[int] = []
    dynamic: list[bool] = []
    groups = []
    split = choose.below(source.rank)
    for axis, size in enumerate(source.shape):
        parts, flags = [size], [source.is_dynamic(axis)]
        if axis == split or (choose.chance(20) and source.rank < 4):
            factor = choose.pick([k for k in range(1, 65) if size % k == 0])
            parts, flags = (
                [size // factor, factor],
                [*flags, flags[0] & choose.chance(30)],
            )
            if choose.chance(40):
                parts, flags = parts[::-1], flags[::-1]
        groups.append([len(shape) + i for i in range(len(parts))])
        shape += parts
        dynamic += flags
    result = builder.tensor(source.element, source.data.reshape(shape), dynamic)
    text = f"tensor.expand_shape {source} {groups} output_shape "
    text += f"{mixed(builder, shape, dynamic)} : {source.type} into {result.type}"
    return moved(builder, result, source, text)


class Window:
    """A strided part of a tensor, which may drop its unit dimensions."""

    def __init__(self, builder: Builder, tensor: Value) -> None:
        require(tensor.data.size)
        choose = builder.choose
        offsets, sizes, strides = [], [], []
        for n in tensor.shape:
            whole = choose.chance(40)
            offset = 0 if whole else min(choose.pick((0, 0, 1, 2, 4, 8, n // 2)), n - 1)
            stride = 1 if whole else choose.pick((1, 1, 1, 2, 3))
            most = (n - offset + stride - 1) // stride
            size = (
                n
                if whole
                else choose.pick((most, most, 1, (most + 1) // 2, choose.size(most)))
            )
            if size and choose.chance(12):
                offset, stride = offset + (size - 1) * stride, -stride
            if size == 1 and choose.chance(10):
                stride *= 2**32 + 1
            offsets.append(offset)
            sizes.append(size)
            strides.append(stride)
        spans = zip(offsets, sizes, strides, strict=True)
        self.key = tuple(
            slice(o, o + n * s if o + n * s >= 0 else None, s) for o, n, s in spans
        )
        dynamic = [builder.is_dynamic() for _ in sizes]
        drops = choose.chance(60)
        kept = [i for i, n in enumerate(sizes) if n != 1 or dynamic[i] or not drops]
        self.sizes = sizes
        self.shape = [sizes[i] for i in kept]
        self.dynamic = [dynamic[i] for i in kept]
        self.place = (
            f"{mixed(builder, offsets, seldom_dynamic(builder, tensor.rank))} "
            f"{mixed(builder, sizes, dynamic)} "
            f"{mixed(builder, strides, seldom_dynamic(builder, tensor.rank))}"
        )
        self.text = f"{tensor}{self.place}"


def extract_slice(builder: Builder) -> list[Value]:
    source = builder.source(RANKS[:-1], moving=True)
    window = Window(builder, source)
    data = source.data[window.key].reshape(window.shape)
    result = builder.tensor(source.element, data, window.dynamic)
    text = f"tensor.extract_slice {window.text} : {source.type} to {result.type}"
    return moved(builder, result, source, text, window.key)


def insert_slice(builder: Builder) -> list[Value]:
    target = builder.source(RANKS[:-1])
    window = Window(builder, target)
    part = builder.cast(builder.operand(target.element, window.shape), window.dynamic)
    data = target.data.copy()
    data[window.key] = part.data.reshape(window.sizes)
    result = builder.tensor(target.element, data, target.dynamic)
    text = f"tensor.insert_slice {part} into {window.text} : {part.type} into {target.type}"
    return [builder.define(result, text)]


def concat(builder: Builder) -> list[Value]:
    choose, source = builder.choose, builder.source(RANKS[:-1])
    axis, parts = choose.below(source.rank), [source]
    for _ in range(1 + choose.below(3)):
        shape = list(source.shape)
        if choose.chance(60):
            shape[axis] = choose.size(40)
        parts.append(builder.operand(source.element, shape))
    parts = choose.shuffled(parts)
    dynamic = [
        (any if i == axis else all)(part.is_dynamic(i) for part in parts)
        for i in range(source.rank)
    ]
    data = np.concatenate([part.data for part in parts], axis)
    result = builder.tensor(source.element, data, dynamic)
    types = commas([part.type for part in parts])
    text = f"tensor.concat dim({axis}) {commas(parts)} : ({types}) -> {result.type}"
    return [builder.define(result, text)]


def nearest_element(
    body: Body, source: Value, indices: Sequence[Value], low: Sequence[int]
) -> Value:
    """What a pad that repeats the edge yields."""
    at, constant = [], body.builder.scalar_index
    for index, offset, size in zip(indices, low, source.shape, strict=True):
        index = body.binary("subi", index, constant(offset))
        index = body.binary("maxsi", index, constant(0))
        at.append(body.binary("minsi", index, constant(size - 1)))
    return body.extract(source, at)


def padded(builder: Builder, source: Value, axes: Sequence[int]) -> Value:
    choose, rank = builder.choose, source.rank
    low, high = (
        [choose.pick((0, 0, 1, 1, 2, 3, 8)) if i in axes else 0 for i in range(rank)]
        for _ in range(2)
    )
    dynamic_low, dynamic_high = (
        seldom_dynamic(builder, rank),
        seldom_dynamic(builder, rank),
    )
    shape = [low[i] + source.shape[i] + high[i] for i in range(rank)]
    dynamic = [
        source.is_dynamic(i) or dynamic_low[i] or dynamic_high[i] for i in range(rank)
    ]
    body = Body(builder)
    indices = [body.parameter(INDEX, grid) for grid in np.indices(shape, sparse=True)]
    if choose.chance(20):
        filler = body.random_expression(
            [body.coerce(i, source.element) for i in indices], source.element
        )
    elif choose.chance(10) and source.data.size:
        filler = nearest_element(body, source, indices, low)
    else:
        fills = (0, 0, 0, 1, -2, *(-np.inf, np.nan) * source.element.is_float)
        filler = builder.scalar(source.element, choose.pick(fills))
    data = np.broadcast_to(filler.data, shape).copy()
    data[tuple(slice(o, o + n) for o, n in zip(low, source.shape, strict=True))] = (
        source.data
    )
    result = builder.tensor(source.element, data, dynamic)
    text = (
        f"tensor.pad {source}{' nofold' * choose.chance(10)} "
        f"low{mixed(builder, low, dynamic_low)} high{mixed(builder, high, dynamic_high)} "
        + body.region(f"tensor.yield {filler} : {filler.type}")
    )
    return builder.define(result, f"{text} : {source.type} to {result.type}")


def pad(builder: Builder) -> list[Value]:
    source = builder.source(RANKS[:-1])
    axes = [axis for axis in range(source.rank) if builder.choose.chance(70)]
    return [padded(builder, source, axes)]
