"""Softmax as programs spell it, and as they nearly do.

The letters `i` and `j` stand for queries and keys.
"""

from dataclasses import dataclass

import numpy as np
from elements import BF16, F16, F32, F64, I1, I32, INDEX, Element, require
from inexact import RoundingLoops, error_of, finite, folded, mapped
from program import Builder, Value
from scalars import RELATIONS

SCALES = (0.125, 0.7, 0.3, 1, 1.7, 1.1, 3, -0.7, -1, -2.5)
# Scores from here on are multiples of this, so only ties for the top have a weight.
HUGE = 2.0**24


@dataclass
class Logits:
    tensor: Value
    letters: str
    scores: Value
    # How far a difference of two may move, if a scale fuses or is applied later.
    drift: float


def visible(nest: RoundingLoops) -> Value:
    """A band, a triangle, a prefix or the like. It may leave a row nothing."""
    builder, choose = nest.builder, nest.choose
    element = choose.pick((INDEX, INDEX, INDEX, I32))
    i, j = (nest.cast(nest.index(nest.letters.index(c)), element) for c in "ij")
    queries, keys = (nest.sizes[nest.letters.index(c)] for c in "ij")

    def test() -> Value:
        shift = choose.pick((0, 0, 0, keys - queries, 1, -1, 17, -40, keys // 2))
        edge = builder.scalar(element, shift)
        if not choose.chance(15):
            edge = nest.binary("addi", i, edge) if shift else i
        relation = choose.pick(("le", "le", "le", "lt", *RELATIONS))
        return nest.compare(relation, j, edge, choose.chance(15))

    seen = test()
    if choose.chance(30):
        seen = nest.binary(choose.pick(("andi", "andi", "ori", "xori")), seen, test())
    return seen


def masked(nest: RoundingLoops, value: Value, may_add: bool) -> Value:
    builder, choose, element = nest.builder, nest.choose, value.element
    if choose.chance(20):
        loops = [nest.letters.index(c) for c in choose.pick(("ij", "j", "i"))]
        holes = choose.generator().random(nest.shape(loops)) < choose.pick((0.8, 0.1))
        seen = nest.read(builder.argument(I1, holes), nest.at(loops))
    else:
        seen = visible(nest)
    hidden = choose.pick((-np.inf,) * 5 + (-1e30, -1e4, 0))
    adds = may_add and hidden < -1e4 and choose.chance(30)
    sides = [
        builder.scalar(element, 0) if adds else value,
        builder.scalar(element, hidden),
    ]
    chosen = nest.select(seen, *sides[:: -1 if choose.chance(15) else 1])
    return nest.rounded("arith.addf", value, chosen) if adds else chosen


def logits_of(builder: Builder, scores: Value, letters: str) -> Logits:
    """Scales, shifts and masks exact scores."""
    choose, element = builder.choose, scores.element
    largest = abs(scores.data).max()
    is_huge, tensor = largest >= HUGE, scores
    stages = choose.pick(("s", "sm", "sm", "m", "", "ms", "ss", "sbm", "bs", "b"))
    nest = None
    for stage in stages:
        if nest is None:
            nest = RoundingLoops(builder, [(tensor, letters)], letters)
            (value,) = nest.leaves
        if stage == "s":
            number = choose.pick(SCALES if is_huge else (*SCALES, 2.0**-22, 0))
            op = "arith.divf" if number and choose.chance(20) else "arith.mulf"
            scale = builder.scalar(
                element, 1 / number if op == "arith.divf" else number
            )
            value = nest.rounded(op, value, scale)
            largest *= max(abs(number), 1)
        elif stage == "b":
            require(not is_huge)
            loops = [letters.index(c) for c in choose.pick(("ij", "j", "i"))]
            noise = choose.generator().normal(0, 1, nest.shape(loops)).clip(-4, 4)
            bias = nest.read(builder.argument(element, noise), nest.at(loops))
            value = nest.rounded("arith.addf", value, bias)
            largest += 4
        else:
            value = masked(nest, value, not is_huge)
        if choose.chance(50):
            tensor, nest = nest.stored(value), None
    if nest:
        tensor = nest.stored(value)
    tensor.error = None
    drift = 0 if is_huge else 8 * len(stages) * element.epsilon * largest
    return Logits(tensor, letters, scores, drift)


def row_maximum(
    builder: Builder, logits: Logits, rows: str
) -> tuple[Value, Value | None]:
    """Also gives what it starts from, if each row has a start of its own."""
    choose, element = builder.choose, logits.tensor.element
    op = choose.pick(("maximumf",) * 14 + ("maxnumf",) * 7 + ("minimumf",))
    source = logits.scores if choose.chance(5) else logits.tensor
    if choose.chance(12):
        shape = [source.shape[logits.letters.index(letter)] for letter in rows]
        sink = builder.argument(element, choose.generator().integers(-9, 10, shape))
        return folded(builder, op, (source, logits.letters), rows, sink), sink
    usual = {"maximumf": -np.inf, "maxnumf": np.nan, "minimumf": np.inf}[op]
    start = choose.pick((usual,) * 4 + (-np.inf, element.lowest, 0, 0, 0, 20))
    return folded(builder, op, (source, logits.letters), rows, start), None


def spelt_out(builder: Builder, logits: Logits, axis: str) -> tuple[Value, Value]:
    """The weights and their rows' sums."""
    choose, element, letters = builder.choose, logits.tensor.element, logits.letters
    sizes = dict(zip(letters, logits.tensor.shape, strict=True))
    usual_rows = letters.replace(axis, "")

    def some_rows() -> str:
        return (
            letters.replace(choose.pick(letters), "")
            if choose.chance(4)
            else usual_rows
        )

    def read_as(rows: str) -> str:
        crosses = sizes["i"] == sizes["j"] and choose.chance(12)
        return rows.translate(str.maketrans("ij", "ji")) if crosses else rows

    top_rows, sum_rows = some_rows(), some_rows()
    top, sink = row_maximum(builder, logits, top_rows)
    nest = RoundingLoops(
        builder, [(logits.tensor, letters), (top, read_as(top_rows))], letters
    )
    shifted = nest.rounded("arith.subf", *nest.leaves)
    shifted.error = logits.drift + 2 * element.epsilon * finite(abs(shifted.data))
    exp = "math.exp2" if choose.chance(5) else "math.exp"
    exponents = shifted.data * (np.log(2) if exp == "math.exp2" else 1)
    require(not (finite(exponents) > 60).any())
    powers = nest.stored(nest.rounded(exp, shifted))

    start = choose.pick((0,) * 6 + (1e-6, 1e-6, 0.01, 1))
    total = folded(builder, "addf", (powers, letters), sum_rows, start)
    if sink and sum_rows == top_rows and choose.chance(70):
        gap = mapped(builder, "arith.subf", top_rows, (sink, top_rows), (top, top_rows))
        gap.error = np.full(gap.shape, logits.drift)
        require(not (gap.data > 60).any())
        share = mapped(builder, "math.exp", top_rows, (gap, top_rows))
        total = mapped(
            builder, "arith.addf", top_rows, (total, top_rows), (share, top_rows)
        )
    # Where a power may or may not underflow, no sum may hang on it.
    require(not ((total.data > 0) & (total.data < 1e-25)).any())
    require(total.data.all() or not (abs(exponents - np.log(element.tiny)) < 25).any())

    nest = RoundingLoops(
        builder, [(powers, letters), (total, read_as(sum_rows))], letters
    )
    power, divisor = nest.leaves
    if choose.chance(15):
        guard = builder.scalar(element, choose.pick((1e-6, 0.01, 2)))
        divisor = nest.rounded(
            choose.pick(("arith.addf", "arith.maximumf")), divisor, guard
        )
    if choose.chance(25):
        inverse = nest.rounded("arith.divf", builder.scalar(element, 1), divisor)
        weight = nest.rounded("arith.mulf", *choose.shuffled([power, inverse]))
    else:
        weight = nest.rounded("arith.divf", power, divisor)
    require(not (abs(weight.data) > 1000).any())
    return nest.stored(weight), total


def named(
    builder: Builder, logits: Logits, axis: str, empty: Value | None = None
) -> Value:
    source, dim = logits.tensor, logits.letters.index(axis)
    element, shifted = source.element, source.data - source.data.max(dim, keepdims=True)
    powers = np.exp(shifted)
    empty = empty or builder.empty(element, source.shape, [source])
    result = builder.tensor(
        element, powers / powers.sum(dim, keepdims=True), empty.dynamic
    )
    roundings = source.shape[dim] + 64 + 4 * finite(abs(shifted))
    error = result.data * (roundings * element.epsilon + 2 * logits.drift)
    result.error = finite(error) + element.tiny
    operands = f"ins({source} : {source.type}) outs({empty} : {empty.type})"
    text = f"linalg.softmax dimension({dim}) {operands} -> {result.type}"
    return builder.define(result, text)


def weights_of(
    builder: Builder, scores: Value, letters: str, to: Element
) -> list[Value]:
    """The softmax of exact scores, then sometimes a value from along the way."""
    choose = builder.choose
    logits = logits_of(builder, scores, letters)
    axis = "i" if choose.chance(8) else "j"
    if choose.chance(30):
        weights = side = named(builder, logits, axis)
    else:
        weights, side = spelt_out(builder, logits, axis)
    require((error_of(weights) <= 0.01 * np.maximum(finite(weights.data), 1)).all())
    nest = RoundingLoops(builder, [(weights, letters)], letters)
    (value,) = nest.leaves
    if choose.chance(5):
        value = masked_after(nest, value)
    result = nest.stored(nest.resized(value, to))
    return [result, side] if choose.chance(8) else [result]


def masked_after(nest: RoundingLoops, weight: Value) -> Value:
    return nest.select(visible(nest), weight, nest.builder.scalar(weight.element, 0))


def near_softmax(builder: Builder) -> list[Value]:
    choose, element = builder.choose, builder.choose.pick((F32, F32, F32, F64))
    letters = choose.pick(("ij", "ij", "bij", "ji", "ibj"))
    draw = choose.square_shape if choose.chance(25) else choose.shape
    shape = draw(len(letters), 30_000)
    require(all(shape))
    data = choose.generator().integers(-24, 25, shape) / 4
    if choose.chance(25):
        data *= 4 * HUGE * choose.pick((37 * 2**8, 1001, 37 * 2**16))
    else:
        data += choose.pick((0, 0, -20, 100, -200))
    narrow = choose.pick((F16, BF16)) if choose.chance(20) else element
    return weights_of(builder, builder.argument(element, data), letters, narrow)
