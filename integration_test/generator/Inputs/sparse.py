"""Ops on sparse tensors of every format, with empty rows and with no entries."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from contractions import (
    CONVOLUTIONS,
    PRODUCTS,
    TYPES_WITH_INTEGERS,
    LetteredLoops,
    size_the_rest,
    slide,
)
from elements import ELEMENTS, Element, require
from loops import Loops
from pointwise import extra_leaves, sometimes_shuffled
from program import Builder, Value, commas
from reductions import accumulate, combined, random_axes, random_combiner

MOST_ELEMENTS = 6000
RANKS = (2, 2, 2, 2, 1, 3)
WIDTHS = ("", ", posWidth = 32, crdWidth = 32", ", posWidth = 64, crdWidth = 16")


def random_encoding(builder: Builder, shape: Sequence[int]) -> str:
    choose = builder.choose
    dims = [f"d{axis}" for axis in range(len(shape))]
    levels = sometimes_shuffled(builder, range(len(shape)))
    kind = choose.pick(("rows", "rows", "any", "coordinates", "blocks"))
    kinds = ["dense"] * (len(shape) > 1) + ["compressed"] * len(shape)
    if kind == "any":
        kinds = [choose.pick(("compressed", "dense")) for _ in shape]
    elif kind == "coordinates" and len(shape) > 1:
        middle = ["singleton(nonunique)"] * (len(shape) - 2)
        kinds = ["compressed(nonunique)", *middle, "singleton"]
    outer, inner = [dims[axis] for axis in levels], []
    if kind == "blocks":
        for i, axis in enumerate(levels):
            block = choose.pick(
                [n for n in (16, 2, 3, 4) if shape[axis] % n == 0] or [0]
            )
            if block:
                outer[i] += f" floordiv {block}"
                inner.append(f"{dims[axis]} mod {block} : dense")
    parts = [f"{level} : {kind}" for level, kind in zip(outer, kinds, strict=False)]
    text = f"map = ({commas(dims)}) -> ({commas(parts + inner)}){choose.pick(WIDTHS)}"
    return f"#sparse_tensor.encoding<{{{text}}}>"


def encoded(builder: Builder, value: Value) -> Value:
    """A sparse value like `value` that no op defines yet."""
    encoding = random_encoding(builder, value.shape)
    return replace(value, name=builder.name(), encoding=encoding)


def convert(builder: Builder, source: Value, result: Value) -> Value:
    text = f"sparse_tensor.convert {source} : {source.type} to {result.type}"
    return builder.define(result, text)


def fresh(builder: Builder, element: Element, shape: Sequence[int]) -> Value:
    """An argument, or sometimes a constant. A few rows are full, and many empty."""
    choose = builder.choose
    rng = np.random.default_rng(choose.random.getrandbits(32))
    density = choose.pick((0.2, 0.2, 0.03, 0.6, 0, 1))
    rows = rng.choice([0, 1, 1, 30], (shape[0],) + (1,) * (len(shape) - 1))
    is_entry = rng.random(shape) < density * rows
    data = element.convert(rng.integers(-3, 4, shape) * is_entry)
    value = encoded(builder, builder.tensor(element, data))
    places = np.argwhere(data)
    if not choose.chance(15) or not 0 < len(places) <= 300:
        builder.sparse_pool.append(value)
        return builder.declare(value)
    value.dynamic = (False,) * len(shape)
    places = rng.permutation(places)
    numbers = commas([element.literal(data[tuple(place)]) for place in places])
    text = f"arith.constant sparse<{places.tolist()}, [{numbers}]> : {value.type}"
    return builder.define(value, text)


def operand(builder: Builder, element: Element, shape: Sequence[int]) -> Value:
    found = [
        value
        for value in builder.sparse_pool
        if value.element is element and value.shape == tuple(shape)
    ]
    if builder.choose.chance(50) and found:
        return builder.choose.pick(found)
    return fresh(builder, element, shape)


def source(builder: Builder, ranks: Sequence[int]) -> Value:
    choose = builder.choose
    if found := [value for value in builder.sparse_pool if value.rank in ranks]:
        return choose.pick(found[::-1])
    shape = choose.shape(choose.pick(ranks), MOST_ELEMENTS)
    return fresh(builder, choose.pick(ELEMENTS), shape)


def write_sparse(nest: Loops, element: Element, order: Sequence[int]) -> Value:
    """The op's result starts with no entries, or sometimes with some."""
    builder, shape = nest.builder, nest.shape(order)
    if nest.choose.chance(20):
        return nest.write(operand(builder, element, shape), order)
    empty = builder.empty(element, shape, nest.inputs)
    dense_type = empty.type
    empty.encoding = random_encoding(builder, shape)
    if nest.inputs[0].shape == empty.shape and nest.choose.chance(70):
        empty.encoding = nest.inputs[0].encoding or empty.encoding
    builder.ops[-1].text = builder.ops[-1].text.replace(dense_type, empty.type)
    return nest.write(empty, order)


def finish(
    nest: Loops, yielded: Value, data: np.ndarray, named: str = ""
) -> list[Value]:
    # An absent entry times an infinity is zero, where NumPy gives NaN.
    require(all(np.isfinite(value.data).all() for value in nest.inputs))
    return nest.finish([yielded], [data], named)


def fold(nest: Loops, op: str, term: Value, named: str = "") -> list[Value]:
    """Finishes a reduction, whose result is sometimes sparse."""
    if not nest.kept or not nest.choose.chance(30):
        return finish(nest, *accumulate(nest, op, term, nest.kept), named)
    total = write_sparse(nest, term.element, nest.kept)
    rows = [nest.outputs[0].data[..., None], nest.rows(term, nest.kept)]
    data = combined(op, term.element, np.concatenate(rows, -1))
    text = f"arith.{op} {total}, {term} : {term.element}"
    return finish(nest, nest.emit(term.element, data, text), data, named)


def contract(
    nest: Loops, a: Value, b: Value, total: Element, named: str
) -> list[Value]:
    term = nest.arithmetic("mul", nest.cast(a, total), nest.cast(b, total))
    return fold(nest, "addf" if total.is_float else "addi", term, named)


def sparse_product(builder: Builder) -> list[Value]:
    choose = builder.choose
    formula, named = choose.pick(PRODUCTS)
    left, right, result = formula.split(",")
    if choose.chance(30):
        left, right, named = right, left, ""
    element, total = choose.pick(TYPES_WITH_INTEGERS)
    a = fresh(builder, element, choose.shape(len(left), MOST_ELEMENTS))
    if choose.chance(40):
        a = source(builder, [len(left)])
        element = total = a.element
        named = "" if element.bits == 1 else named
    sizes = dict(zip(left, a.shape, strict=True))
    size_the_rest(builder, sizes, right)
    nest = LetteredLoops(builder, sizes, result)
    x = nest.read(a, [nest.dim(letter) for letter in left])
    if choose.chance(75):
        y = nest.read_operand(element, right)
    else:
        b = operand(builder, element, [sizes[letter] for letter in right])
        y = nest.read(b, [nest.dim(letter) for letter in right])
    return contract(nest, x, y, total, named)


def sampled_product(builder: Builder) -> list[Value]:
    mask = source(builder, [2])
    sizes = {"m": mask.shape[0], "n": mask.shape[1], "k": builder.choose.size(40)}
    nest = LetteredLoops(builder, sizes, "mn")
    scale = nest.read(mask, nest.dims[:2])
    a = nest.read_operand(mask.element, builder.choose.pick(("mk", "km")))
    b = nest.read_operand(mask.element, builder.choose.pick(("kn", "nk")))
    return contract(nest, scale, nest.arithmetic("mul", a, b), mask.element, "")


def sparse_convolution(builder: Builder) -> list[Value]:
    choose = builder.choose
    formula, named = choose.pick(CONVOLUTIONS)
    image, kernel, result = formula.split(",")
    element, total = choose.pick(TYPES_WITH_INTEGERS)
    sizes = {
        "n": choose.size(2),
        "c": choose.size(3),
        "h": choose.size(7),
        "w": choose.size(9),
    }
    pixels = builder.fresh(element, [sizes[letter] for letter in image])
    nest, pixel, attributes = slide(builder, pixels, image, kernel, result)
    require(np.prod(nest.sizes) <= 4 * MOST_ELEMENTS)
    is_image_sparse = choose.chance(50)
    if is_image_sparse:
        nest.inputs[0] = convert(
            builder, nest.inputs[0], encoded(builder, nest.inputs[0])
        )
    loops = [nest.letters.index(letter) for letter in kernel]
    if is_image_sparse and choose.chance(60):
        weights = builder.fresh(element, nest.shape(loops))
    else:
        weights = fresh(builder, element, nest.shape(loops))
    return contract(
        nest, pixel, nest.read(weights, nest.at(loops)), total, named + attributes
    )


def random_term(nest: Loops, first: Value) -> Value:
    """Of one to three sparse operands, and some dense ones."""
    choose, element = nest.choose, first.element
    leaves = [nest.read(first, nest.dims)]
    for _ in range(choose.pick((0, 0, 0, 1, 1, 2))):
        loops = sometimes_shuffled(nest.builder, range(first.rank))
        loops = loops[: len(loops) - choose.chance(20)] or loops
        other = operand(nest.builder, element, nest.shape(loops))
        leaves.append(nest.read(other, nest.at(loops)))
    if choose.chance(50):
        leaves += extra_leaves(nest, element)
    term = nest.random_expression(leaves, element)
    return nest.arithmetic("mul", leaves[0], term) if choose.chance(40) else term


def sparse_map(builder: Builder) -> list[Value]:
    first = source(builder, RANKS)
    nest = Loops(builder, first.shape)
    term, order = random_term(nest, first), sometimes_shuffled(builder, nest.kept)
    if builder.choose.chance(20):
        nest.write_empty(term.element, order)
    else:
        start = write_sparse(nest, term.element, order)
        term = (
            nest.arithmetic("add", start, term) if builder.choose.chance(30) else term
        )
    return finish(nest, term, nest.rows(term, order)[..., 0])


def sparse_reduction(builder: Builder) -> list[Value]:
    first = source(builder, RANKS)
    nest = Loops(builder, first.shape, random_axes(builder, first))
    return fold(nest, random_combiner(builder, first.element), random_term(nest, first))


def conversion(builder: Builder) -> list[Value]:
    choose = builder.choose
    if choose.chance(30):
        first = builder.source(RANKS)
        require(first.data.size <= MOST_ELEMENTS)
    else:
        first = source(builder, RANKS)
    result = encoded(builder, first)
    if first.encoding and choose.chance(30):
        result.encoding = ""
    return [convert(builder, first, result)]
