"""Signed zeros, infinities, NaNs and the ends of each float type, bit for bit."""

from collections.abc import Sequence

import numpy as np
from elements import BF16, F16, F32, FLOATS, Element, require
from inexact import RoundingLoops, folded
from program import Builder, Value
from scalars import RELATIONS

UNARY = (
    "arith.negf",
    "math.absf",
    "math.floor",
    "math.ceil",
    "math.trunc",
    "math.roundeven",
    "math.sqrt",
)
ADDITIONS = ("arith.addf", "arith.subf")
OTHERS = (
    "arith.mulf",
    "arith.mulf",
    "arith.maximumf",
    "arith.minimumf",
    "math.copysign",
)


def special_numbers(element: Element) -> list[float]:
    least = 2 * element.epsilon * element.tiny
    sizes = (
        0.0,
        1,
        np.inf,
        0.5,
        2.5,
        element.highest,
        element.tiny,
        least,
        1 / element.epsilon - 1,
    )
    return [sign * size for size in sizes for sign in (1, -1)] + [np.nan]


def special_data(builder: Builder, element: Element, shape: Sequence[int]) -> Value:
    """Two or three special values, so that whole rows have only one."""
    choose, numbers = builder.choose, special_numbers(element)
    few = [choose.pick([*numbers[:6] * 3, *numbers]) for _ in range(3)]
    odds = choose.pick(((0.98, 0.01, 0.01), (0.5, 0.5, 0), (1, 0, 0), (0.4, 0.3, 0.3)))
    return builder.argument(element, choose.generator().choice(few, shape, p=odds))


def special_floats(builder: Builder) -> list[Value]:
    """Ops whose result is fixed, between constants that invite a fold."""
    choose, element = builder.choose, builder.choose.pick(FLOATS)
    numbers = special_numbers(element)
    x, y = (builder.argument(element, np.array(numbers)) for _ in range(2))
    nest = RoundingLoops(builder, [(x, "i"), (y, "j")], "ij")
    values, may_add = nest.leaves[::-1], True
    for _ in range(choose.pick((1, 2, 2, 3, 4))):
        a, b = values[-1], choose.pick(values)
        if choose.chance(50):
            b = builder.scalar(element, choose.pick([*numbers[:4] * 4, *numbers]))
        a, b = choose.shuffled([a, b])
        kind = choose.below(8)
        if kind == 7:
            value = nest.rounded(choose.pick(UNARY), values[-1])
        elif kind == 6:
            test = nest.compare(choose.pick(list(RELATIONS)), a, b, choose.chance(40))
            value = nest.select(test, a, b)
        elif kind == 5 and element.bits >= 32:
            narrow = choose.pick((F16, BF16)) if element is F32 else F32
            value = nest.resized(nest.resized(values[-1], narrow), element)
        else:
            # An addition after a product might fuse with it.
            op = choose.pick((*ADDITIONS * 2 * may_add, *OTHERS))
            may_add &= op != "arith.mulf"
            require(op != "math.copysign" or not np.isnan(b.data).any())
            value = nest.rounded(op, a, b)
        values.append(value)
    return [nest.stored(values[-1])]


def special_reduction(builder: Builder) -> list[Value]:
    choose, element = builder.choose, builder.choose.pick(FLOATS)
    op, rows = (
        choose.pick(("maximumf", "minimumf", "addf")),
        choose.pick(("i", "j", "")),
    )
    source = special_data(builder, element, choose.shape(2, 20_000))
    start = choose.pick(special_numbers(element)[:6])
    if op == "addf":
        # Only sums of zeros and of what is not finite are the same in every order.
        source.data = np.where(np.isfinite(source.data), source.data * 0, source.data)
        require(abs(start) != 1)
    return [folded(builder, op, (source, "ij"), rows, start)]
