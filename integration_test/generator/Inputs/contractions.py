"""Matrix products, einsums, convolutions and pooling, named or as generics."""

from collections.abc import Sequence
from math import prod

from elements import BF16, F16, F32, F64, I1, I8, I32, Element
from loops import MOST_POINTS, Loops, Subscript
from movement import padded
from pointwise import converted
from program import Builder, Value
from reductions import accumulate, random_combiner

# Operands and accumulator.
TYPES = ((F32, F32), (F16, F32), (F16, F32), (F16, F16), (BF16, F32), (BF16, BF16))
TYPES_WITH_INTEGERS = (*TYPES, (I8, I32), (I8, I32), (I32, I32), (F64, F64))

PRODUCTS = (
    ("mk,kn,mn", "linalg.matmul"),
    ("mk,kn,mn", "linalg.matmul"),
    ("mk,nk,mn", ""),
    ("km,kn,mn", ""),
    ("km,nk,nm", ""),
    ("kn,mk,mn", ""),
    ("bmk,bkn,bmn", "linalg.batch_matmul"),
    ("bmk,bnk,bmn", ""),
    ("bmk,kn,bmn", ""),
    ("bmk,bkn,mn", "linalg.batch_reduce_matmul"),
    ("mk,k,m", "linalg.matvec"),
    ("k,kn,n", "linalg.vecmat"),
    ("k,k,", "linalg.dot"),
)
# The image, filter and result; h and w slide under y and x.
CONVOLUTIONS = (
    ("nhwc,yxcf,nhwf", "linalg.conv_2d_nhwc_hwcf"),
    ("nchw,fcyx,nfhw", "linalg.conv_2d_nchw_fchw"),
    ("nhwc,fyxc,nhwf", "linalg.conv_2d_nhwc_fhwc"),
    ("nhwc,yxc,nhwc", "linalg.depthwise_conv_2d_nhwc_hwc"),
    ("nchw,cyx,nchw", "linalg.depthwise_conv_2d_nchw_chw"),
    ("nwc,xcf,nwf", "linalg.conv_1d_nwc_wcf"),
    ("ncw,fcx,nfw", "linalg.conv_1d_ncw_fcw"),
)
WINDOW_OF = {"h": "y", "w": "x"}


class LetteredLoops(Loops):
    """Loops named as in an einsum: the result's come first."""

    def __init__(self, builder: Builder, sizes: dict[str, int], result: str) -> None:
        self.letters = [*result, *(letter for letter in sizes if letter not in result)]
        reduced = range(len(result), len(sizes))
        super().__init__(builder, [sizes[letter] for letter in self.letters], reduced)

    def dim(self, letter: str) -> Subscript:
        return self.dims[self.letters.index(letter)]

    def read_operand(self, element: Element, letters: str) -> Value:
        loops = [self.letters.index(letter) for letter in letters]
        tensor = self.builder.operand(element, self.shape(loops))
        if self.choose.chance(15):
            producer = Loops(self.builder, tensor.shape)
            term = producer.random_expression(
                [producer.read(tensor, producer.dims)], element
            )
            tensor = producer.store(term, producer.kept)
        return self.read(tensor, self.at(loops))

    def contract(self, a: Value, b: Value, total: Element, named: str) -> list[Value]:
        unsigned = [a.element is I8 and self.choose.chance(30) for _ in range(2)]
        if self.choose.chance(30) or any(unsigned):
            named = ""
        a, b = self.cast(a, total, unsigned[0]), self.cast(b, total, unsigned[1])
        op = "addf" if total.is_float else "addi"
        result, data = accumulate(self, op, self.arithmetic("mul", a, b), self.kept)
        return self.finish([result], [data], named)


def typed_source(builder: Builder, rank: int, limit: int) -> tuple[Value, Element]:
    """An op's left operand, and the type that the op accumulates in."""
    element, total = builder.choose.pick(TYPES_WITH_INTEGERS)
    if any(value.rank == rank for value in builder.pool):
        return converted(builder, builder.source([rank]), element), total
    return builder.fresh(element, builder.choose.shape(rank, limit)), total


def size_the_rest(
    builder: Builder, sizes: dict[str, int], letters: Sequence[str]
) -> None:
    for letter in letters:
        if letter not in sizes:
            sizes[letter] = builder.choose.size(
                MOST_POINTS // max(prod(sizes.values()), 1)
            )


def product(builder: Builder) -> list[Value]:
    choose = builder.choose
    formula, named = choose.pick(PRODUCTS)
    if choose.chance(25):
        formula = choose.pick(
            ("bmk,bkn,bmn", "mjk,jkn,mn", "lmk,kno,lmno", "bmjk,bjkn,bmn")
        )
        formula = ",".join(
            "".join(choose.shuffled(part)) for part in formula.split(",")
        )
        named = ""
    left, right, result = formula.split(",")
    source, total = typed_source(builder, len(left), 20_000)
    sizes = dict(zip(left, source.shape, strict=True))
    size_the_rest(builder, sizes, right)
    nest = LetteredLoops(builder, sizes, result)
    a = nest.read(source, [nest.dim(letter) for letter in left])
    return nest.contract(a, nest.read_operand(source.element, right), total, named)


def near_product(builder: Builder) -> list[Value]:
    """A matmul's loops around a body that is nearly its multiply and add."""
    choose = builder.choose
    left, right, result = choose.pick(PRODUCTS[:10])[0].split(",")
    source, total = typed_source(builder, len(left), 5_000)
    if choose.chance(8):
        source, total = converted(builder, source, I1), choose.pick((I1, I32))
    sizes = dict(zip(left, source.shape, strict=True))
    size_the_rest(builder, sizes, right)
    nest = LetteredLoops(builder, sizes, result)
    factors = [
        nest.read(source, [nest.dim(letter) for letter in left]),
        nest.read_operand(source.element, right),
    ]
    # A factor that is not zero where its operand is shows a padded depth.
    for side in range(2):
        leaves = [factors[side]]
        if choose.chance(15):
            leaves.append(nest.cast(nest.index(choose.below(len(sizes))), I32))
        if choose.chance(35):
            factors[side] = nest.random_expression(leaves, source.element)
    if not choose.chance(25):
        factors = [nest.cast(factor, total, choose.chance(25)) for factor in factors]
    term = nest.arithmetic(choose.pick(("mul",) * 5 + ("add", "sub")), *factors)
    term = nest.cast(term, total, choose.chance(25))
    if choose.chance(25):
        term = nest.random_expression([term, choose.pick(factors)], total)
    op = "addf" if total.is_float else "addi"
    if choose.chance(25):
        op = random_combiner(builder, total)
    yielded, data = accumulate(nest, op, term, nest.kept)
    return nest.finish([yielded], [data])


def slide(
    builder: Builder, source: Value, image: str, others: str, result: str
) -> tuple[LetteredLoops, Value, str]:
    """Loops over the windows of `source`, its element, and a named op's attributes."""
    choose = builder.choose
    spatial = [letter for letter in image if letter in WINDOW_OF]
    if choose.chance(50):
        source = padded(builder, source, [image.index(letter) for letter in spatial])
    sizes = dict(zip(image, source.shape, strict=True))
    strides, dilations = {}, {}
    for letter in spatial:
        n = sizes[letter]
        stride, dilation = choose.pick((1, 1, 2, 3)), choose.pick((1, 1, 1, 2))
        window = choose.pick([k for k in (1, 2, 3, 3, 3, 5) if (k - 1) * dilation < n])
        sizes[letter] = (n - (window - 1) * dilation - 1) // stride + 1
        sizes[WINDOW_OF[letter]] = window
        strides[letter], dilations[letter] = stride, dilation
    size_the_rest(builder, sizes, others)
    nest = LetteredLoops(builder, sizes, result)
    subscripts = [nest.dim(letter) for letter in image]
    for letter in spatial:
        s, d = strides[letter], dilations[letter]
        outer, inner = nest.dim(letter), nest.dim(WINDOW_OF[letter])
        subscript = Subscript(
            f"{outer} * {s} + {inner} * {d}", outer.data * s + inner.data * d
        )
        subscripts[image.index(letter)] = subscript
    kind = f"tensor<{len(spatial)}xi64>"
    attributes = (
        f" {{strides = dense<{list(strides.values())}> : {kind}, "
        f"dilations = dense<{list(dilations.values())}> : {kind}}}"
    )
    return nest, nest.read(source, subscripts), attributes


def image_source(builder: Builder, image: str) -> tuple[Value, Element]:
    choose = builder.choose
    if not any(value.rank == len(image) for value in builder.pool):
        sizes = {
            "n": choose.size(3),
            "c": choose.size(64),
            "h": choose.size(13),
            "w": choose.size(17),
        }
        element, total = choose.pick(TYPES_WITH_INTEGERS)
        return builder.fresh(element, [sizes[letter] for letter in image]), total
    return typed_source(builder, len(image), 0)


def convolution(builder: Builder) -> list[Value]:
    formula, named = builder.choose.pick(CONVOLUTIONS)
    image, kernel, result = formula.split(",")
    source, total = image_source(builder, image)
    nest, pixel, attributes = slide(builder, source, image, kernel, result)
    weight = nest.read_operand(source.element, kernel)
    return nest.contract(pixel, weight, total, named + attributes)


def pooling(builder: Builder) -> list[Value]:
    image, kind = (
        builder.choose.pick(("nhwc", "nchw")),
        builder.choose.pick(("max", "sum")),
    )
    source, _ = image_source(builder, image)
    nest, pixel, attributes = slide(builder, source, image, "", image)
    window = [nest.letters.index(letter) for letter in "yx"]
    nest.read(builder.empty(F32, nest.shape(window), []), nest.at(window))
    ops = {"max": ("maxsi", "maximumf"), "sum": ("addi", "addf")}
    total, data = accumulate(nest, ops[kind][source.element.is_float], pixel, nest.kept)
    return nest.finish([total], [data], f"linalg.pooling_{image}_{kind}{attributes}")
