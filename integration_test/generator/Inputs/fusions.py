"""Kernels with several results, consumers that follow a row, and updates in place."""

import movement
import numpy as np
from elements import ELEMENTS, F32, F64, I1, I32, I64, INDEX, require
from loops import Loops, Subscript
from pointwise import RANKS, converted, elementwise
from program import Builder, Op, Value, commas
from reductions import (
    accumulate,
    argmax,
    normalize,
    random_axes,
    random_combiner,
    reduced,
    start,
)
from scalars import RELATIONS


def rows_of(builder: Builder) -> Value:
    """A matrix, often with rows that take several tiles or blocks."""
    choose = builder.choose
    if choose.chance(40):
        return builder.source((2, 3))
    length = choose.pick((1, 5, 100, 1000, 4100, 9000, 17000, 33000, 70000))
    rows = choose.pick([n for n in (1, 2, 3, 9, 33) if n * length <= 140_000])
    shape = (length, rows) if choose.chance(20) else (rows, length)
    return builder.fresh(choose.pick(ELEMENTS), shape)


def by_row(builder: Builder, source: Value, total: Value) -> Value:
    nest = Loops(builder, source.shape)
    leaves = [nest.read(source, nest.dims), nest.read(total, nest.dims[:-1])]
    return nest.store(nest.random_expression(leaves, source.element), nest.kept)


def row_total(builder: Builder, source: Value) -> Value:
    op = random_combiner(builder, source.element)
    return reduced(builder, source, [source.rank - 1], op)


def stored_beside(builder: Builder) -> list[Value]:
    """A map that is returned and also reduced, as a residual is."""
    builder.pinned = rows_of(builder)
    first = elementwise(builder)[0]
    require(first.rank > 0 and first.error is None)
    builder.pinned = first
    if builder.choose.chance(30):
        op = random_combiner(builder, first.element)
        results = [reduced(builder, first, random_axes(builder, first), op)]
    else:
        results = normalize(builder)
    builder.ops[-1].returns = [first]
    return [first, *results]


def gathered_in_row(builder: Builder, source: Value) -> Value:
    """One or a few elements of each row, or by a near miss of the row before."""
    choose = builder.choose
    require(source.shape[-1] > 0)
    shape = [*source.shape[:-1], *[choose.pick((1, 3, 200))] * choose.chance(40)]
    places = choose.generator().integers(0, source.shape[-1], shape)
    nest = Loops(builder, shape)
    place = nest.read(builder.argument(I32, places), nest.dims)
    at = [nest.index(loop) for loop in range(source.rank - 1)]
    if choose.chance(15):
        before = nest.binary("subi", at[0], builder.scalar_index(1))
        at[0] = nest.binary("maxsi", before, builder.scalar_index(0))
    return nest.store(nest.extract(source, [*at, nest.cast(place, INDEX)]), nest.kept)


def sliced_in_row(builder: Builder, source: Value) -> Value:
    choose, length = builder.choose, source.shape[-1]
    # Upstream's verifier rejects a slice of an empty dimension.
    require(source.data.size)
    offset = min(choose.pick((0, 0, 0, 1, 8, length // 2)), length - 1)
    stride = choose.pick((1, 1, 1, 2))
    key = (*[slice(None)] * (source.rank - 1), slice(offset, None, stride))
    data = source.data[key][..., : choose.pick((length, max(length - 3, 1), 1))]
    dynamic = [source.is_dynamic(axis) for axis in range(source.rank - 1)]
    result = builder.tensor(source.element, data, [*dynamic, builder.is_dynamic()])
    sizes = [
        builder.extent(n, [source]) if result.is_dynamic(axis) else n
        for axis, n in enumerate(data.shape)
    ]
    zeros, ones = [0] * (source.rank - 1), [1] * (source.rank - 1)
    place = f"{[*zeros, offset]} [{commas(sizes)}] {[*ones, stride]}"
    text = f"tensor.extract_slice {source}{place} : {source.type} to {result.type}"
    return builder.define(result, text)


def spread_in_row(builder: Builder, source: Value) -> Value:
    """Rows of another length, which repeat those of `source` or one column."""
    choose, length = builder.choose, source.shape[-1]
    require(length > 0)
    width = choose.pick((2, length + 1, 2 * length, length + 100))
    nest = Loops(builder, [*source.shape[:-1], width])
    *row, column = nest.dims
    place = Subscript(f"{column} mod {length}", column.data % length)
    if choose.chance(40):
        place = Subscript("0", np.asarray(0))
    other = builder.fresh(source.element, nest.sizes)
    leaves = [nest.read(source, [*row, place]), nest.read(other, nest.dims)]
    return nest.store(nest.random_expression(leaves, source.element), nest.kept)


def follows_row(builder: Builder) -> list[Value]:
    """A reduction, then slices, pads, joins and gathers of what it scales."""
    choose, source = builder.choose, rows_of(builder)
    total = row_total(builder, source)
    values = [by_row(builder, source, total)]
    for _ in range(1 + choose.below(3)):
        last, kind = values[-1], choose.below(8)
        if last.rank != source.rank or last.shape[:-1] != total.shape:
            break
        builder.pinned = last
        if kind == 0:
            values.append(gathered_in_row(builder, last))
        elif kind == 1:
            values.append(sliced_in_row(builder, last))
        elif kind == 2:
            values.append(movement.padded(builder, last, [last.rank - 1]))
        elif kind == 3:
            values += choose.pick((movement.concat, movement.extract_slice))(builder)
        elif kind > 5:
            values.append(spread_in_row(builder, last))
        else:
            own = total if kind == 4 else row_total(builder, last)
            values.append(by_row(builder, last, own))
    builder.pinned = None
    return [value for value in values[:-1] if choose.chance(20)] + values[-1:]


def long_reduction(builder: Builder) -> list[Value]:
    builder.pinned = rows_of(builder)
    return builder.choose.pick((normalize, argmax, argmax_by_key))(builder)


def at_extreme(builder: Builder) -> list[Value]:
    """Folds what stands where a row has its extreme, or by a near miss its sum."""
    choose, source = builder.choose, rows_of(builder)
    extreme = row_total(builder, source)
    nest = Loops(builder, source.shape, [source.rank - 1])
    x, top = nest.read(source, nest.dims), nest.read(extreme, nest.dims[:-1])
    holds = nest.compare(choose.pick(("eq",) * 5 + ("ge",)), x, top, choose.chance(10))
    op, identity = choose.pick((("addi", 0), ("minui", -1), ("maxui", 0), ("minsi", 7)))
    term = nest.cast(nest.index(source.rank - 1), I32)
    term = nest.select(holds, term, builder.scalar(I32, identity))
    total, data = accumulate(nest, op, term, nest.kept)
    return [extreme, *nest.finish([total], [data])]


def shifted_sum(builder: Builder) -> list[Value]:
    """A softmax's divisor, over rows of which parts or all are hidden."""
    choose = builder.choose
    element, rng = choose.pick((F32, F32, F64)), choose.generator()
    length = choose.pick((7, 3000, 9000, 20000, 45000))
    data = rng.integers(-12, 13, (3, length)) + np.linspace(-9, 9, length).round()
    for row in data:
        row[: choose.pick((0, 0, length // 2, length - 1, length))] = -np.inf
        if choose.chance(10):
            row[rng.integers(length)] = choose.pick((np.nan, np.inf))
    source = converted(builder, builder.argument(F32, data), element)
    op = choose.pick(("maximumf", "maximumf", "maxnumf"))
    top = reduced(builder, source, [1], op)

    nest = Loops(builder, source.shape, [1])
    x, shift = nest.read(source, nest.dims), nest.read(top, nest.dims[:1])
    total = nest.write(builder.filled(element, [3], 0, [source]), [0])
    gap = nest.emit(
        element, x.data - shift.data, f"arith.subf {x}, {shift} : {element}"
    )
    power = nest.emit(element, np.exp(gap.data), f"math.exp {gap} : {element}")
    added = nest.emit(element, 0, f"arith.addf {total}, {power} : {element}")
    (result,) = nest.finish([added], [power.data.sum(1)])
    error = result.data * (4 * length**0.5 + 256) * element.epsilon
    result.error = np.where(np.isfinite(error), error, 0)
    return [top, result]


def argmax_by_key(builder: Builder) -> list[Value]:
    """An argmax whose ties go to the lesser or greater of a second value."""
    choose, source = builder.choose, builder.source(RANKS[:-1])
    element, axis = source.element, source.rank - 1 - choose.below(source.rank)
    require(element is not I1)
    nest = Loops(builder, source.shape, [axis])
    term, kind = nest.read(source, nest.dims), choose.pick((I32, I64))
    if choose.chance(50):
        keys = choose.generator().integers(-4, 5, source.shape)
        key = nest.read(builder.argument(kind, keys), nest.dims)
    else:
        key = nest.cast(nest.index(axis), kind)
    side, order = choose.pick(("gt", "lt")), choose.pick(("lt", "lt", "gt", "le"))
    lowest = (np.inf if element.is_float else 100) * (-1 if side == "gt" else 1)
    best = start(nest, element, nest.kept, lowest)
    place = start(nest, kind, nest.kept, choose.pick((0, 0, 2)))

    keeps_nan, follows = element.is_float and choose.chance(70), choose.chance(50)
    stays = nest.compare(side, best, term)
    if keeps_nan:
        stays = nest.binary("ori", stays, nest.compare("ne", best, best, True))
    tied = nest.compare("eq", best, term), nest.compare(order, place, key)
    holds = nest.binary("ori", stays, nest.binary("andi", *tied))
    yielded = [
        nest.select(holds if follows else stays, best, term),
        nest.select(holds, place, key),
    ]

    values, places = (output.data for output in nest.outputs)
    steps = (np.moveaxis(nest.rows(v, nest.kept), -1, 0) for v in (term, key))
    for x, k in zip(*steps, strict=True):
        kept = RELATIONS[side](values, x) | (keeps_nan & (values != values))
        held = kept | ((values == x) & RELATIONS[order](places, k))
        values = np.where(held if follows else kept, values, x)
        places = np.where(held, places, k)
    return nest.finish(yielded, [values, places])


def stencil(builder: Builder) -> list[Value]:
    """A small window, with a weight for each tap, over an image that may be padded."""
    choose = builder.choose
    shape = [choose.pick((1, 2)), choose.pick((3, 7, 16, 21)), choose.pick((4, 9, 32))]
    image = builder.fresh(choose.pick(ELEMENTS), [*shape, choose.pick((1, 3, 8))])
    if choose.chance(40):
        builder.pinned = image
        image = elementwise(builder)[0]
    require(image.rank == 4 and image.error is None)
    if choose.chance(40):
        image = movement.padded(builder, image, [1, 2])
    taps = [choose.pick((1, 2, 3, 3)) for _ in range(2)]
    stride, gap = choose.pick((1, 1, 2)), choose.pick((1, 1, 2))
    outer = [
        (n - gap * (k - 1) - 1) // stride + 1
        for n, k in zip(image.shape[1:3], taps, strict=True)
    ]
    require(min(outer) > 0)
    nest = Loops(builder, [image.shape[0], *outer, image.shape[3], *taps], [4, 5])
    n, y, x, c, i, j = nest.dims
    slid = [
        Subscript(f"{p} * {stride} + {t} * {gap}", p.data * stride + t.data * gap)
        for p, t in ((y, i), (x, j))
    ]
    weights = builder.random_data(image.element, [*taps, image.shape[3]])
    leaves = [
        nest.read(image, [n, *slid, c]),
        nest.read(builder.argument(image.element, weights, [False] * 3), [i, j, c]),
    ]
    term = nest.random_expression(leaves, image.element)
    op = random_combiner(builder, image.element)
    total, data = accumulate(nest, op, term, nest.kept)
    return nest.finish([total], [data])


def update_in_place(builder: Builder) -> list[Value]:
    """Insertions into a caller's buffer, beside reads of its old and new elements."""
    choose = builder.choose
    element = choose.pick(ELEMENTS)
    data = builder.random_data(element, choose.shape(1 + choose.below(3), 20_000))
    buffer = builder.tensor(element, data)
    buffer.after = data
    current = builder.tensor(element, data, buffer.dynamic)
    mark = len(builder.ops)
    builder.define(
        current,
        f"bufferization.to_tensor {builder.declare(buffer)} restrict writable "
        f": {buffer.type} to {current.type}",
    )

    def part_of(whole: Value, window: movement.Window, text: str) -> Value:
        data = whole.data[window.key].reshape(window.shape)
        part = builder.tensor(element, data, window.dynamic)
        return builder.define(
            part, f"tensor.extract_slice {text} : {whole.type} to {part.type}"
        )

    results = []
    for _ in range(1 + choose.below(2)):
        window, other = (movement.Window(builder, current) for _ in range(2))
        if choose.chance(30):
            results.append(part_of(current, other, other.text))
        new = builder.operand(element, window.shape)
        if choose.chance(50):
            nest = Loops(builder, window.shape)
            old = part_of(current, window, window.text)
            if other.shape == window.shape:
                old = part_of(current, other, other.text)
            leaves = [nest.read(value, nest.dims) for value in (old, new)]
            new = nest.store(nest.random_expression(leaves, element), nest.kept)
        elif choose.chance(30) and window.shape:
            terms = builder.operand(element, [*window.shape, 5])
            new = row_total(builder, terms)
        new = builder.cast(new, window.dynamic)
        data = current.data.copy()
        data[window.key] = new.data.reshape(window.sizes)
        text = f"tensor.insert_slice {new} into {window.text} : {new.type} into "
        updated = builder.tensor(element, data, buffer.dynamic)
        current = builder.define(updated, text + current.type)

    buffer.after = current.data
    results.append(reduced(builder, current, [0], random_combiner(builder, element)))
    builder.ops[-1].text += (
        f"\n  bufferization.materialize_in_destination {current} in writable {buffer} "
        f": ({current.type}, {buffer.type}) -> ()"
    )
    # The buffer's last contents need all of the step, whichever part is used.
    text = "\n  ".join(op.text for op in builder.ops[mark:])
    builder.pool[:] = [v for v in builder.pool if f"{v} = " not in text]
    builder.ops[mark:] = [Op(results, text)]
    return results
