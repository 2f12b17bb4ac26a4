"""Bodies that are nearly a reduction or an argmax, run here in their written order."""

from collections.abc import Callable, Sequence
from math import prod

import numpy as np
from elements import (
    BF16,
    F16,
    F32,
    F64,
    I1,
    I8,
    I16,
    I32,
    I64,
    INDEX,
    Array,
    Element,
    require,
)
from loops import Loops
from program import Builder, Op, Value, commas, typed, types
from reductions import INTEGER_COMBINERS, random_axes, start
from scalars import RELATIONS, Body

MOST_TRIPS = 1100
ELEMENTS = (I32, I32, F32, F32, I8, I16, I64, F64)
FLOAT_COMBINERS = ("addf", "addf", "maximumf", "minimumf", "maxnumf")


def run_trips(
    body: Body,
    carried: dict[Value, Array],
    yielded: Sequence[Value],
    rows: Callable[[Value], Array],
    trips: int,
) -> list[Array]:
    """`rows` gives a value that needs nothing carried, with the trips as last axis."""
    require(trips <= MOST_TRIPS)
    varying, steps = set(carried), []
    for result, function, operands in body.tape:
        if varying.intersection(operands):
            varying.add(result)
            steps.append((result, function, operands))
    used = {value for _, _, operands in steps for value in operands}.union(yielded)
    fixed = {value: rows(value) for value in used - varying}
    for trip in range(trips):
        known = carried | {value: data[..., trip] for value, data in fixed.items()}
        for result, function, operands in steps:
            known[result] = function(*(known[value] for value in operands))
        carried = {old: known[new] for old, new in zip(carried, yielded, strict=True)}
    return [np.asarray(data) for data in carried.values()]


def finish_in_order(
    nest: Loops, totals: list[Value], yielded: list[Value]
) -> list[Value]:
    carried = {v: output.data for v, output in zip(totals, nest.outputs, strict=True)}
    trips = prod(nest.shape(nest.reduced))
    data = run_trips(nest, carried, yielded, lambda v: nest.rows(v, nest.kept), trips)
    return nest.finish(yielded, data)


def random_updates(body: Body, totals: list[Value], a: Value, b: Value) -> list[Value]:
    """Some can be reordered, and the others look as if they could."""
    choose, element = body.choose, a.element
    yielded: list[Value] = []
    combiners = FLOAT_COMBINERS if element.is_float else INTEGER_COMBINERS

    def update(total: Value) -> Value:
        op, other = choose.pick(combiners), choose.pick(combiners)
        match choose.below(12):
            case 1:
                return body.arithmetic("sub", *choose.shuffled([total, a]))
            case 2:
                return body.binary(op, body.binary(op, total, a), b)
            case 3:
                return body.binary(other, body.binary(op, total, a), b)
            case 4:
                test = body.compare("gt", a, choose.pick((b, total)))
                return body.select(test, body.binary(op, total, b), total)
            case 5:
                return body.binary(op, total, body.binary(other, total, a))
            case 6:
                return body.binary(op, total, choose.pick([*yielded, *totals[::-1]]))
            case 7:
                terms = [total, body.arithmetic("mul", a, b)]
                return body.arithmetic(
                    choose.pick(("add", "sub")), *choose.shuffled(terms)
                )
            case 8:
                inner = body.arithmetic("sub", *choose.shuffled([total, a]))
                return body.arithmetic("sub", *choose.shuffled([inner, b]))
            case 9 if element.bits > 8 and not element.is_float:
                narrow = body.cast(body.binary(op, total, a), I8)
                return body.cast(narrow, element, choose.chance(50))
        return body.binary(op, *choose.shuffled([total, a]))

    for total in totals:
        yielded.append(update(total))
    return yielded


def near_reduction(builder: Builder) -> list[Value]:
    choose, element = builder.choose, builder.choose.pick(ELEMENTS)
    source = builder.fresh(element, choose.shape(choose.pick((2, 2, 1, 3)), 8000))
    nest = Loops(builder, source.shape, random_axes(builder, source))
    a = nest.read(source, nest.dims)
    loops = [loop for loop in range(source.rank) if not choose.chance(30)]
    b = nest.read(builder.fresh(element, nest.shape(loops)), nest.at(loops))
    totals = [
        nest.write(builder.fresh(element, nest.shape(nest.kept)), nest.kept)
        for _ in range(choose.pick((1, 1, 2, 3)))
    ]
    return finish_in_order(nest, totals, random_updates(nest, totals, a, b))


def candidates(builder: Builder, element: Element, shape: Sequence[int]) -> Value:
    """Few distinct values, so that ties, NaNs and extremes meet."""
    choose = builder.choose
    numbers = [element.lowest, element.highest, -1]
    if element.is_float:
        numbers = [np.nan, np.nan, -np.inf, np.inf, -0.0]
    numbers = [choose.pick((0, 1, 2, -3, *numbers)) for _ in range(1 + choose.below(5))]
    data = choose.generator().choice(numbers, shape)
    if choose.chance(50):
        usual = builder.random_data(element, shape)
        data = np.where(choose.generator().random(shape) < 0.05, data, usual)
    return builder.argument(element, data)


def near_argmax(builder: Builder) -> list[Value]:
    choose = builder.choose
    element = choose.pick((F32, F32, F32, F16, BF16, F64, I32, I8, I64))
    source = candidates(builder, element, choose.shape(choose.pick((2, 2, 1, 3)), 8000))
    nest = Loops(builder, source.shape, random_axes(builder, source))
    term, usual = nest.read(source, nest.dims), choose.pick(("gt", "lt", "ge", "le"))
    best = nest.write(candidates(builder, element, nest.shape(nest.kept)), nest.kept)
    place = start(nest, choose.pick((I32, I64, I8)), nest.kept, choose.pick((0, -1, 7)))
    here = nest.cast(nest.index(choose.pick(nest.reduced)), place.element)
    if choose.chance(15):
        here = nest.random_expression([here], place.element)

    def comparison() -> Value:
        relation = choose.pick(list(RELATIONS)) if choose.chance(20) else usual
        sides = (best, term) if choose.chance(15) else (term, best)
        return nest.compare(relation, *sides, choose.chance(25))

    def condition() -> Value:
        test = comparison()
        match choose.below(10):
            case 5:
                return nest.binary(
                    choose.pick(("ori", "andi", "xori")), test, comparison()
                )
            case 6 | 7:
                side = choose.pick((term, term, best))
                is_nan = nest.compare("ne", side, side, other=True)
                return nest.binary(choose.pick(("ori", "ori", "andi")), test, is_nan)
            case 8:
                earlier = nest.compare(choose.pick(("lt", "gt")), here, place)
                tie = nest.binary("andi", nest.compare("eq", term, best), earlier)
                return nest.binary("ori", test, tie)
            case 9:
                return nest.binary("xori", test, builder.scalar(I1, -1))
        return test

    wins = condition()
    if choose.chance(45):
        side = "max" if (usual[0] == "g") != choose.chance(10) else "min"
        op = side + choose.pick(
            ("imumf", "numf") if element.is_float else ("si", "si", "ui")
        )
        better = nest.binary(op, *choose.shuffled([term, best]))
        if choose.chance(20):
            wins = nest.compare(
                choose.pick(("eq", "ne")), better, choose.pick((term, best))
            )
    else:
        better = nest.select(condition() if choose.chance(20) else wins, term, best)
    sides = (place, here) if choose.chance(8) else (here, place)
    return finish_in_order(nest, [best, place], [better, nest.select(wins, *sides)])


def folding_loop(builder: Builder) -> list[Value]:
    """A loop that only reads elements and folds them into scalars."""
    choose, element = builder.choose, builder.choose.pick(ELEMENTS)
    size = choose.pick((300, 256, 257, 1000, 40, 1))
    source, other = (builder.fresh(element, [size]) for _ in range(2))
    first = choose.pick((0, 0, 1, 7, -5, 2**31 - 100, -(2**40)))
    step, end = (
        choose.pick((1, 1, 1, 2, 3)),
        first + choose.pick((size, size, size - 1, -3)),
    )
    counter = I32 if abs(first) < 100 and choose.chance(15) else INDEX
    bounds = [builder.scalar(counter, number) for number in (first, end, step)]
    body = Body(builder)
    trip = body.parameter(counter, np.arange(first, end, step))
    at = body.cast(body.binary("subi", trip, bounds[0]), INDEX)
    mirrored = body.binary("subi", builder.scalar_index(size - 1), at)
    a, b = body.extract(source, [at]), body.extract(other, [mirrored])
    if choose.chance(20):
        b = body.cast(body.cast(trip, I8), element)
    starts = [body.small_scalar(element) for _ in range(choose.pick((1, 1, 2)))]
    totals = [body.parameter(element, value.data) for value in starts]
    yielded = random_updates(body, totals, a, b)
    data = run_trips(
        body,
        {total: total.data for total in totals},
        yielded,
        lambda value: np.broadcast_to(value.data, trip.shape),
        trip.data.size,
    )
    ends = [Value(builder.name(), element, array) for array in data]
    carried = commas([f"{v} = {s}" for v, s in zip(totals, starts, strict=True)])
    head = f"scf.for {trip} = {bounds[0]} to {bounds[1]} step {bounds[2]} "
    head += f"iter_args({carried}) -> ({types(totals)}) : {counter} {{"
    lines = "\n    ".join([head, *body.lines, f"scf.yield {typed(yielded)}"])
    builder.ops.append(Op(ends, f"{commas(ends)} = {lines}\n  }}"))
    cells = [builder.tensor(element, end.data) for end in ends]
    return [
        builder.define(cell, f"tensor.from_elements {end} : {cell.type}")
        for cell, end in zip(cells, ends, strict=True)
    ]
