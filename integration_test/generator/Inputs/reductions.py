"""Reductions: plain, order-dependent, argmax, and softmax-like groups."""

from collections.abc import Sequence

import numpy as np
from elements import (
    ELEMENTS,
    F32,
    F64,
    I1,
    I32,
    I64,
    Array,
    Element,
    exact_product,
    exact_sum,
    require,
)
from loops import Loops
from pointwise import RANKS, converted, extra_leaves, sometimes_shuffled
from program import Builder, Value
from scalars import BINARY_OPS, RELATIONS

BITWISE = ("andi", "ori", "xori")
FLOAT_COMBINERS = ("addf",) * 4 + ("maximumf", "minimumf", "maxnumf", "minnumf", "mulf")
INTEGER_COMBINERS = (
    ("addi",) * 4 + ("maxsi", "minsi", "maxui", "minui", "muli") + BITWISE
)


def random_axes(builder: Builder, source: Value) -> list[int]:
    choose = builder.choose
    first = source.rank - 1 - choose.below(source.rank)
    return [axis for axis in range(source.rank) if choose.chance(25) or axis == first]


def random_combiner(builder: Builder, element: Element) -> str:
    return builder.choose.pick(
        FLOAT_COMBINERS if element.is_float else INTEGER_COMBINERS
    )


def start(nest: Loops, element: Element, order: Sequence[int], number: float) -> Value:
    """An accumulator that starts from `number`, or sometimes from a tensor."""
    builder, shape = nest.builder, nest.shape(order)
    if nest.choose.chance(20):
        return nest.write(builder.operand(element, shape), order)
    return nest.write(builder.filled(element, shape, number, nest.inputs), order)


def combined(op: str, element: Element, rows: Array) -> Array:
    """Reduces the last axis."""
    if op in ("addf", "addi"):
        return exact_sum(element, rows)
    if op in ("mulf", "muli"):
        return exact_product(element, rows)
    combiner = BINARY_OPS[op]
    assert isinstance(combiner, np.ufunc)
    rows = element.unsigned(rows) if op.endswith("ui") else rows
    return element.convert(combiner.reduce(rows, -1))


def accumulate(
    nest: Loops, op: str, term: Value, order: Sequence[int]
) -> tuple[Value, Array]:
    """Adds a result that combines `term`; returns what to yield, and its data."""
    element = term.element
    usual = {
        "maximumf": -np.inf,
        "minimumf": np.inf,
        "maxnumf": np.nan,
        "minnumf": np.nan,
    }
    usual |= {"mulf": 1, "muli": 1, "andi": -1, "minui": -1}
    number = usual.get(op, 0)
    total = start(nest, element, order, nest.choose.pick((number, number, number, 2)))
    rows = np.concatenate(
        [nest.outputs[-1].data[..., None], nest.rows(term, order)], -1
    )
    data = combined(op, element, rows)
    a, b = nest.choose.shuffled([total, term])
    return nest.emit(element, data, f"arith.{op} {a}, {b} : {element}"), data


def reduced(builder: Builder, source: Value, axes: Sequence[int], op: str) -> Value:
    nest = Loops(builder, source.shape, axes)
    total, data = accumulate(nest, op, nest.read(source, nest.dims), nest.kept)
    return nest.finish([total], [data])[0]


def reduction(builder: Builder) -> list[Value]:
    choose, source = builder.choose, builder.source(RANKS[:-1])
    nest = Loops(builder, source.shape, random_axes(builder, source))
    leaves = [nest.read(source, nest.dims)]
    if choose.chance(40):
        leaves += extra_leaves(nest, source.element)
    yielded, data = [], []
    for _ in range(choose.pick((1, 1, 1, 2, 3))):
        element = choose.pick(ELEMENTS) if choose.chance(25) else source.element
        term = nest.random_expression(leaves, element)
        order = sometimes_shuffled(builder, nest.kept)
        total, array = accumulate(nest, random_combiner(builder, element), term, order)
        yielded.append(total)
        data.append(array)
    return nest.finish(yielded, data)


def siblings(builder: Builder) -> list[Value]:
    source = builder.source(RANKS[:-1])
    axes = random_axes(builder, source)
    first = reduced(builder, source, axes, random_combiner(builder, source.element))
    if builder.choose.chance(30):
        axes = random_axes(builder, source)
    return [
        first,
        reduced(builder, source, axes, random_combiner(builder, source.element)),
    ]


def order_dependent(builder: Builder) -> list[Value]:
    """A hash, an alternating sum, or the last positive element."""
    source = builder.source(RANKS[:-1])
    nest = Loops(builder, source.shape, random_axes(builder, source))
    term = nest.coerce(nest.read(source, nest.dims), I32)
    total = start(nest, I32, nest.kept, 1)
    kind = nest.choose.below(3)
    if kind == 0:
        result = nest.binary(
            "addi", nest.binary("muli", total, builder.scalar(I32, 3)), term
        )
    elif kind == 1:
        result = nest.binary("subi", term, total)
    else:
        result = nest.select(
            nest.compare("gt", term, builder.scalar(I32, 0)), term, total
        )
    data = nest.outputs[0].data
    for x in np.moveaxis(nest.rows(term, nest.kept), -1, 0):
        data = (
            np.where(x > 0, x, data)
            if kind == 2
            else x - data
            if kind
            else data * 3 + x
        )
    return nest.finish([result], [I32.convert(data)])


def argmax(builder: Builder) -> list[Value]:
    choose, source = builder.choose, builder.source(RANKS[:-1])
    element, axis = source.element, choose.below(source.rank)
    require(element is not I1)
    nest = Loops(builder, source.shape, [axis])
    term = nest.read(source, nest.dims)
    relation = choose.pick(("gt", "gt", "lt", "ge", "le"))
    side, sign = ("max", -1) if relation[0] == "g" else ("min", 1)
    best = start(nest, element, nest.kept, sign * (np.inf if element.is_float else 100))
    place = start(nest, choose.pick((I32, I64)), nest.kept, choose.pick((0, 0, -1)))
    wins = nest.compare(relation, term, best)
    op = side + ("imumf" if element.is_float else "si") if choose.chance(50) else ""
    yielded = [
        nest.binary(op, term, best) if op else nest.select(wins, term, best),
        nest.select(wins, nest.cast(nest.index(axis), place.element), place),
    ]
    values, places = (output.data for output in nest.outputs)
    for i, x in enumerate(np.moveaxis(source.data, axis, 0)):
        better = RELATIONS[relation](x, values)
        places = np.where(better, i, places)
        values = BINARY_OPS[op](x, values) if op else np.where(better, x, values)
    return nest.finish(yielded, [values, places])


def normalize(builder: Builder) -> list[Value]:
    """Reduces and broadcasts back, once or twice, as a layer norm does."""
    choose, source = builder.choose, builder.source(RANKS[:-1])
    axes, values = random_axes(builder, source), [source]
    for _ in range(1 + choose.below(2)):
        total = reduced(
            builder, values[-1], axes, random_combiner(builder, source.element)
        )
        nest = Loops(builder, source.shape)
        kept = [axis for axis in nest.kept if axis not in axes]
        leaves = [
            nest.read(choose.pick(values), nest.dims),
            nest.read(total, nest.at(kept)),
        ]
        if choose.chance(30):
            leaves += extra_leaves(nest, source.element)
        values.append(
            nest.store(nest.random_expression(leaves, source.element), nest.kept)
        )
    return [total, values[-1]] if choose.chance(25) else [values[-1]]


def softmax(builder: Builder) -> list[Value]:
    source = builder.source(RANKS[:-1])
    source = converted(builder, source, builder.choose.pick((F32, F32, F64)))
    axis = source.rank - 1 - builder.choose.below(source.rank)
    require(source.data.size and (abs(source.data) <= 16).all())
    powers = np.exp(source.data - source.data.max(axis, keepdims=True))
    empty = builder.empty(source.element, source.shape, [source])
    result = builder.tensor(
        source.element, powers / powers.sum(axis, keepdims=True), empty.dynamic
    )
    # One rounding for each term of the sum, and a few ulp for exp and the division.
    result.error = result.data * (source.shape[axis] + 64) * source.element.epsilon
    text = f"linalg.softmax dimension({axis}) ins({source} : {source.type}) "
    return [
        builder.define(result, f"{text}outs({empty} : {empty.type}) -> {result.type}")
    ]
