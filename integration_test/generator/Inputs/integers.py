"""Integers at the ends of their types, and positions that pass 32 bits."""

from collections.abc import Callable

import numpy as np
from elements import ELEMENTS, I8, I16, I32, I64, INDEX, Array, Element, require
from loops import Loops, Subscript
from program import Builder, Value, commas
from reductions import accumulate, random_combiner
from scalars import DIVISIONS, INTEGER_OPS, SHIFTS, Body

INDEX_OPS = {
    "addi": "add", "subi": "sub", "muli": "mul", "andi": "and", "ori": "or", "xori": "xor",
    "maxsi": "maxs", "minsi": "mins", "maxui": "maxu", "minui": "minu",
    "divsi": "divs", "remsi": "rems", "floordivsi": "floordivs", "ceildivsi": "ceildivs",
    "divui": "divu", "remui": "remu", "ceildivui": "ceildivu",
    "shli": "shl", "shrsi": "shrs", "shrui": "shru",
}  # fmt: skip
AFFINE_OPS: dict[str, Callable[[Array, int], Array]] = {
    "floordiv": lambda a, b: a // b,
    "ceildiv": lambda a, b: a // b + (a % b != 0),
    "mod": lambda a, b: a % b,
}
FACTORS = (44_100, 2**24 + 1, 2**27, 1_000_000_007, 2**31 - 1, 2**32, 2**40 + 3)


def extremes(element: Element) -> list[int]:
    edges = [0, 7, int(element.highest), *(2**n for n in (7, 15, 31, 32, 62))]
    near = {
        sign * edge + step for edge in edges for sign in (1, -1) for step in (-1, 0, 1)
    }
    return sorted((n for n in near if element.lowest <= n <= element.highest), key=abs)


def extreme_number(builder: Builder, element: Element) -> int:
    numbers = extremes(element)
    return builder.choose.pick([*numbers, *[int(element.lowest)] * (len(numbers) // 4)])


def affine(body: Body, a: Value) -> Value:
    """A quotient or remainder of a sum that does not overflow."""
    choose = body.choose
    text, data = "d0", a.data
    for _ in range(1 + choose.chance(25)):
        factor, term = (
            choose.pick((1, 1, -1, 3, 2**31)),
            choose.pick((0, 0, 1, -1, 2**32)),
        )
        if (abs(data.astype(float)) * abs(factor) < 2**62).all():
            text, data = f"{text} * {factor} + {term}", data * factor + term
        op = choose.pick(list(AFFINE_OPS))
        divisor = choose.pick((7, 2, 1, 64, *FACTORS, int(INDEX.highest)))
        text, data = f"(({text}) {op} {divisor})", AFFINE_OPS[op](data, divisor)
    kind = choose.pick(("apply", "apply", "apply", "min", "max"))
    if kind != "apply":
        text, data = (
            f"{text}, d0",
            (np.minimum if kind == "min" else np.maximum)(data, a.data),
        )
    return body.emit(INDEX, data, f"affine.{kind} affine_map<(d0) -> ({text})>({a})")


def extreme_op(body: Body, a: Value, b: Value) -> Value:
    builder, choose, element = body.builder, body.choose, a.element
    if element is INDEX and choose.chance(35):
        return affine(body, a)
    op = choose.pick([*DIVISIONS] * 4 + [*SHIFTS, *INTEGER_OPS])
    if choose.chance(50):
        b = builder.scalar(element, extreme_number(builder, element))
    if op in SHIFTS:
        b = body.binary("andi", b, builder.scalar(element, element.bits - 1))
    if op in DIVISIONS:
        invalid = (b.data == 0) | (
            op.endswith("si") & (b.data == -1) & (a.data == element.lowest)
        )
        if invalid.any():
            two = builder.scalar(element, 2)
            small = body.compare(
                "lt",
                body.binary("addi", b, builder.scalar(element, 1)),
                two,
                other=True,
            )
            b = body.select(small, two, b)
    result = body.binary(op, a, b)
    if element is INDEX and choose.chance(60):
        body.lines[-1] = f"{result} = index.{INDEX_OPS[op]} {a}, {b}"
    return result


def extreme_expression(body: Body, a: Value, b: Value) -> Value:
    choose, element = body.choose, a.element
    if choose.chance(60 if element is I64 else 25):
        a, b = body.cast(a, INDEX), body.cast(b, INDEX)
    for _ in range(choose.pick((1, 1, 2, 3))):
        a = extreme_op(body, a, b)
    return body.cast(a, I64 if a.element is INDEX else element)


def extreme_integers(builder: Builder) -> list[Value]:
    """In a kernel, or in scalar code that the host runs or the compiler folds."""
    choose, element = (
        builder.choose,
        builder.choose.pick((I64, I64, I64, I32, I32, I16, I8)),
    )
    if choose.chance(30):
        body, results = Body(builder), []
        kind = choose.pick((element, I64))
        for _ in range(4):
            a, b = (
                builder.scalar(element, extreme_number(builder, element)) for _ in "ab"
            )
            results.append(body.cast(extreme_expression(body, a, b), kind))
        cells = builder.tensor(kind, np.array([v.data for v in results]), [False])
        builder.define(cells, f"tensor.from_elements {commas(results)} : {cells.type}")
        builder.ops[-1].text = "\n  ".join([*body.lines, builder.ops[-1].text])
        return [cells]
    numbers = np.array(extremes(element))
    nest = Loops(builder, [len(numbers)] * 2)
    a, b = (nest.read(builder.argument(element, numbers), [dim]) for dim in nest.dims)
    return [nest.store(extreme_expression(nest, a, b), nest.kept)]


def wide_positions(builder: Builder) -> list[Value]:
    """Reads at a small quotient or remainder of a large sum."""
    choose = builder.choose
    if builder.pool:
        source = builder.source((1, 1, 2))
    else:
        source = builder.fresh(
            choose.pick(ELEMENTS), choose.shape(1 + choose.chance(30), 20_000)
        )
    require(source.data.size)
    axis = choose.below(source.rank)
    size, others = (
        source.shape[axis],
        [n for i, n in enumerate(source.shape) if i != axis],
    )
    sizes = [
        max(choose.size(4100), 2),
        *(others or [max(choose.size(9), 1)] * choose.chance(40)),
    ]
    reduces = bool(others) and choose.chance(25)
    nest = Loops(builder, sizes, [1] * reduces)
    factors = [
        choose.pick(FACTORS) * choose.pick((1, 1, 1, -1))
        for _ in sizes[: 1 + choose.chance(40)]
    ]
    pairs = list(zip(nest.dims, factors, strict=False))
    total = np.asarray(sum(dim.data * factor for dim, factor in pairs))
    term = choose.pick((0, 0, 1, 2**31 - 1)) - int(total.min())
    op = choose.pick(list(AFFINE_OPS))
    divisor = size if op == "mod" else int(total.max() + term) // max(size - 1, 1) + 1
    text = " + ".join(f"{dim} * {factor}" for dim, factor in pairs)
    at = Subscript(
        f"({text} + {term}) {op} {divisor}", AFFINE_OPS[op](total + term, divisor)
    )
    require(at.data.max() < size)
    subscripts = nest.dims[1:] if others else []
    subscripts.insert(axis, at)
    if reduces or not choose.chance(25):
        value = nest.read(source, subscripts)
    else:
        indices = [nest.index(loop) for loop in nest.kept]
        text = f"affine.apply {nest.affine_map([at])}({commas(indices)})"
        indices = indices[1:] if others else []
        indices.insert(axis, nest.emit(INDEX, at.data, text))
        value = nest.extract(source, indices)
    if not reduces:
        return [nest.store(value, nest.kept)]
    yielded, data = accumulate(
        nest, random_combiner(builder, source.element), value, nest.kept
    )
    return nest.finish([yielded], [data])
