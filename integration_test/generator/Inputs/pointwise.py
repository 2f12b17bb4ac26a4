"""Ops whose loops are all parallel."""

from collections.abc import Sequence

import numpy as np
from elements import ELEMENTS, I32, I64, INDEX, Element, require
from loops import Loops, Subscript
from program import MOST_ELEMENTS, Builder, Value
from scalars import FLOAT_OPS, INTEGER_OPS, evaluate

RANKS = (1, 2, 2, 2, 2, 3, 3, 3, 4, 4, 5, 0)


def sometimes_shuffled(builder: Builder, loops: Sequence[int]) -> list[int]:
    return builder.choose.shuffled(loops) if builder.choose.chance(25) else list(loops)


def extra_leaves(nest: Loops, element: Element) -> list[Value]:
    """Broadcast and transposed operands, and loop indices."""
    builder, choose, leaves = nest.builder, nest.choose, []
    for _ in range(choose.below(3)):
        loops = list(range(len(nest.sizes)))
        if choose.chance(20) and loops:
            leaves.append(nest.cast(nest.index(choose.pick(loops)), I32))
            continue
        if choose.chance(50):
            loops = [loop for loop in loops if choose.chance(50)]
        loops = sometimes_shuffled(builder, loops)
        shape, subscripts = nest.shape(loops), nest.at(loops)
        if choose.chance(10):
            axis = choose.below(len(shape) + 1)
            shape.insert(axis, 1)
            subscripts.insert(axis, Subscript("0", np.asarray(0)))
        kind = choose.pick(ELEMENTS) if choose.chance(20) else element
        leaves.append(nest.read(builder.operand(kind, shape), subscripts))
    return leaves


def converted(builder: Builder, source: Value, to: Element) -> Value:
    if source.element is to:
        return source
    nest = Loops(builder, source.shape)
    return nest.store(nest.coerce(nest.read(source, nest.dims), to), nest.kept)


def elementwise(builder: Builder) -> list[Value]:
    choose, source = builder.choose, builder.source(RANKS)
    sizes, loops = list(source.shape), list(range(source.rank))
    if choose.chance(15) and source.rank < 5:
        axis = choose.below(source.rank + 1)
        sizes.insert(axis, choose.size(MOST_ELEMENTS // max(source.data.size, 1)))
        loops = [loop for loop in range(len(sizes)) if loop != axis]
    nest = Loops(builder, sizes)
    leaves = [nest.read(source, nest.at(loops)), *extra_leaves(nest, source.element)]
    yielded, data = [], []
    for _ in range(1 + choose.chance(15)):
        element = choose.pick(ELEMENTS) if choose.chance(25) else source.element
        order = sometimes_shuffled(builder, nest.kept)
        if choose.chance(10):
            leaves.append(
                nest.write(builder.operand(element, nest.shape(order)), order)
            )
        else:
            nest.write_empty(element, order)
        yielded.append(nest.random_expression(leaves, element))
        data.append(nest.rows(yielded[-1], order)[..., 0])
    return nest.finish(yielded, data)


def whole_tensor_arith(builder: Builder) -> list[Value]:
    a = builder.source(RANKS)
    b = builder.alike(a)
    op = builder.choose.pick(list(FLOAT_OPS if a.element.is_float else INTEGER_OPS))
    result = builder.tensor(
        a.element, evaluate(op, a.element, a.data, b.data), a.dynamic
    )
    return [builder.define(result, f"arith.{op} {a}, {b} : {a.type}")]


def transpose(builder: Builder) -> list[Value]:
    source = builder.source((2, 3, 4, 5), moving=True)
    nest = Loops(builder, source.shape)
    order = builder.choose.shuffled(nest.kept[::-1])
    return [nest.store(nest.read(source, nest.dims), order)]


def remap(builder: Builder) -> list[Value]:
    """Reads through reversed, strided, divided and wrapped subscripts."""
    choose, source = builder.choose, builder.source(RANKS[:-1])
    require(source.data.size)
    forms = []
    for n in source.shape:
        k = choose.pick((2, 3, 4, 8))
        # (size, a, b, op, c) stands for (a * d + b) op c.
        options = [(n, 1, 0, "", 1)] * 3 + [
            (n, -1, n - 1, "", 1),
            ((n + k - 1) // k, k, 0, "", 1),
            ((n + k - 1) // k, -k, n - 1, "", 1),
            (n - n // 3, 1, n // 3, "", 1),
            (n * k, 1, 0, "floordiv", k),
            (n * k, -1, n * k - 1, "floordiv", k),
            (n * k - k + 1, 1, 0, "ceildiv", k),
            (n + k, 1, 0, "mod", n),
            (n, 1, -k, "mod", n),
            (n, -k, 1, "mod", n),
        ]
        forms.append(choose.pick(options))
    nest = Loops(builder, [form[0] for form in forms])
    subscripts = []
    for dim, (_, a, b, op, c) in zip(nest.dims, forms, strict=True):
        text, data = f"{dim} * {a} + {b}", dim.data * a + b
        if op:
            text = f"({text}) {op} {c}"
            data = {"floordiv": data // c, "ceildiv": -(-data // c), "mod": data % c}[
                op
            ]
        subscripts.append(Subscript(text, data))
    leaves = [nest.read(source, subscripts), *extra_leaves(nest, source.element)]
    return [nest.store(nest.random_expression(leaves, source.element), nest.kept)]


def gather(builder: Builder) -> list[Value]:
    choose, table = builder.choose, builder.source(RANKS[:-1])
    require(table.data.size)
    axis = choose.below(table.rank)
    rows = table.shape[axis]
    sizes = list(table.shape)
    sizes[axis] = choose.size(MOST_ELEMENTS * rows // table.data.size)
    nest = Loops(builder, sizes)
    loops = nest.kept if choose.chance(30) else [axis]
    element = choose.pick((I32, I64))
    if choose.chance(50):
        keys = builder.operand(element, nest.shape(loops))
        key = nest.read(keys, nest.at(loops))
        key = nest.binary("remui", key, builder.scalar(element, rows))
    else:
        data = builder.random_data(element, nest.shape(loops)) * 37 % rows
        key = nest.read(builder.declare(builder.tensor(element, data)), nest.at(loops))
    at = [nest.cast(key, INDEX) if i == axis else nest.index(i) for i in nest.kept]
    return [nest.store(nest.extract(table, at), nest.kept)]
