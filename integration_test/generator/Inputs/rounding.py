"""A rounded value with several readers, which must all see the same bits."""

import numpy as np
from elements import BF16, F16, F32, FLOATS, I32, Element, require
from inexact import Lettered, RoundingLoops, contracted, folded, mapped
from program import Builder, Value

ROUNDINGS = ("math.floor", "math.ceil", "math.trunc", "math.roundeven")


def noise(builder: Builder, element: Element, shape: tuple[int, ...]) -> Value:
    size = builder.choose.pick((1, 1, 30) if element is F16 else (1, 1, 1e10, 1e-10))
    return builder.argument(element, builder.choose.generator().normal(0, size, shape))


def first_factor(builder: Builder, element: Element, shape: tuple[int, ...]) -> Value:
    """An argument, or an exact matmul whose epilogue the readers become."""
    choose = builder.choose
    if element is not F32 or not choose.chance(20):
        return noise(builder, element, shape)
    depth, narrow = choose.size(64), choose.pick((F16, BF16, F32))
    a, b = (
        builder.argument(narrow, choose.generator().integers(1, 9, (size, depth)))
        for size in shape
    )
    start = builder.filled(F32, shape, 0, [a, b])
    result = contracted(builder, (a, "ik"), (b, "jk"), "ij", start)
    result.error = None
    return result


def shared_product(builder: Builder) -> list[Value]:
    """The product is added to something, but may not fuse with that addition."""
    choose, element = builder.choose, builder.choose.pick(FLOATS)
    shape = (
        choose.square_shape(2, 9000) if choose.chance(70) else choose.shape(2, 30_000)
    )
    require(all(shape))
    x = first_factor(builder, element, shape)
    letters = choose.pick(("", "", "i", "j", "ij"))
    sizes = tuple(shape["ij".index(letter)] for letter in letters)
    factors: list[Lettered] = [(x, "ij")]
    if letters:
        factors.append((noise(builder, element, sizes), letters))

    nest = RoundingLoops(builder, factors, "ij")
    if not letters:
        nest.leaves.append(builder.scalar(element, choose.pick((0.7, -1.7, 3, 0.1))))
    product = nest.rounded("arith.mulf", *choose.shuffled(nest.leaves))
    # Adding this leaves nothing but the error of a product that was not rounded.
    minus = builder.argument(element, -nest.rows(product, nest.kept)[..., 0])
    reader = choose.pick(("row", "row", "mirror", "returned", "body", "body"))
    if reader == "body":
        return [nest.stored(read_twice(nest, product, nest.read(minus, nest.dims)))]

    stored = nest.stored(product)
    if reader == "returned":
        result = mapped(builder, "arith.addf", "ij", (stored, "ij"), (minus, "ij"))
        builder.ops[-1].returns = [stored]
        return [result]
    if reader == "mirror":
        require(shape[0] == shape[1])
        return [mapped(builder, "arith.subf", "ij", (stored, "ij"), (stored, "ji"))]
    return [gap_to_extreme(builder, stored)]


def read_twice(nest: RoundingLoops, product: Value, minus: Value) -> Value:
    choose, element = nest.choose, product.element
    rest = nest.rounded("arith.addf", *choose.shuffled([product, minus]))
    kind = choose.below(4)
    if kind == 0:
        other = nest.rounded("arith.subf", nest.rounded("arith.negf", minus), product)
    elif kind == 1:
        test = nest.compare(choose.pick(("gt", "lt")), product, minus)
        return nest.select(test, rest, minus)
    elif kind == 2:
        other = nest.rounded("math.copysign", rest, product)
    else:
        require(element.bits >= 32)
        high = nest.resized(
            nest.resized(product, BF16 if element is F32 else F32), element
        )
        other = nest.rounded("arith.subf", product, high)
    return nest.rounded(choose.pick(("arith.addf", "arith.maximumf")), other, rest)


def gap_to_extreme(builder: Builder, source: Value) -> Value:
    """How far each element is from the largest or smallest of its row or column."""
    choose = builder.choose
    kept, is_top = choose.pick(("i", "i", "j", "")), not choose.chance(30)
    op, start = ("maximumf", -np.inf) if is_top else ("minimumf", np.inf)
    extreme = folded(builder, op, (source, "ij"), kept, start)
    nest = RoundingLoops(builder, [(source, "ij"), (extreme, kept)], "ij")
    gap = nest.rounded("arith.subf", *nest.leaves[:: -1 if is_top else 1])
    return nest.stored(nest.rounded("math.sqrt", gap) if choose.chance(30) else gap)


def shared_approximation(builder: Builder) -> list[Value]:
    """However inexact a value is, the largest in a row is no distance from itself."""
    choose, element = builder.choose, builder.choose.pick(FLOATS)
    shape = choose.shape(2, 30_000)
    require(all(shape))
    x, y = (
        builder.argument(element, choose.generator().uniform(0.5, 4, shape))
        for _ in range(2)
    )
    nest = RoundingLoops(builder, [(x, "ij"), (y, "ij")], "ij")
    op = choose.pick(("arith.divf", "arith.divf", "math.exp", "math.exp2"))
    value = nest.rounded(op, *nest.leaves[: 1 + (op == "arith.divf")])
    if choose.chance(50):
        more = choose.pick(("arith.mulf", "arith.addf"))
        value = nest.rounded(more, value, nest.leaves[1])
    stored = nest.stored(value)
    top = folded(builder, "maximumf", (stored, "ij"), "i", -np.inf)
    gaps = mapped(builder, "arith.subf", "ij", (stored, "ij"), (top, "i"))
    zeros = folded(builder, "maximumf", (gaps, "ij"), "i", -np.inf)
    zeros.error = None
    return [zeros, stored] if choose.chance(30) else [zeros]


def shared_quotient(builder: Builder) -> list[Value]:
    """One reader rounds, casts or compares the quotient, so it is exact for all."""
    choose, element = builder.choose, builder.choose.pick(FLOATS)
    shape, rng = choose.shape(2, 5000), choose.generator()
    require(all(shape))
    letters = choose.pick(("ij", "i", "j"))
    divisors = rng.integers(
        1, 100, [n if c in letters else 1 for n, c in zip(shape, "ij", strict=True)]
    )
    whole = rng.integers(-40, 41, shape)
    x = builder.argument(element, divisors * (whole + choose.pick((0, 0, 0.5))))
    y = builder.argument(element, divisors if letters == "ij" else divisors.ravel())
    near = builder.argument(element, whole)
    nest = RoundingLoops(builder, [(x, "ij"), (y, letters), (near, "ij")], "ij")
    quotient = nest.rounded("arith.divf", *nest.leaves[:2], exact=True)
    if choose.chance(50):
        nest = RoundingLoops(
            builder, [(nest.stored(quotient), "ij"), (near, "ij")], "ij"
        )
        quotient = nest.leaves[0]
    kind = choose.below(3)
    if kind == 0:
        chosen = nest.rounded(choose.pick(ROUNDINGS), quotient)
    elif kind == 1:
        chosen = nest.cast(nest.cast(quotient, I32), element)
    else:
        test = nest.compare(choose.pick(("eq", "ge", "lt")), quotient, nest.leaves[-1])
        chosen = nest.cast(test, element)
    if choose.chance(60):
        chosen = nest.rounded("arith.subf", quotient, chosen)
    return [nest.stored(chosen)]
