"""One value that is read in several ways, by one op or by ops that could fuse."""

from collections.abc import Sequence
from math import prod

import numpy as np
from elements import ELEMENTS, INDEX, require
from loops import Loops, Subscript
from pointwise import sometimes_shuffled
from program import MOST_ELEMENTS, Builder, Value
from reductions import accumulate, random_axes, random_combiner, reduced


class Readers(Loops):
    """Loops that have the sizes of a tensor's dimensions, some of them twice."""

    def __init__(self, builder: Builder, shape: Sequence[int], reduces: bool) -> None:
        sizes = list(shape)
        if len(sizes) < 4 and builder.choose.chance(
            50 if reduces or len(sizes) == 1 else 15
        ):
            sizes.insert(
                builder.choose.below(len(sizes) + 1), builder.choose.pick(sizes)
            )
        require(prod(sizes) <= (10 if reduces else 1) * MOST_ELEMENTS)
        super().__init__(builder, sizes, [builder.choose.below(len(sizes))] * reduces)
        # The loops that take their size from an operand.
        self.sized: set[int] = set()

    def subscript(self, size: int, taken: list[int]) -> Subscript:
        choose = self.choose
        loops = [loop for loop, count in enumerate(self.sizes) if count == size]
        unused = [loop for loop in loops if loop not in taken]
        if not loops or choose.chance(6):
            place = choose.pick((0, size - 1, size // 2))
            return Subscript(str(place), np.asarray(place))
        taken.append(choose.pick(unused if unused and not choose.chance(8) else loops))
        dim, form = self.dims[taken[-1]], choose.below(16)
        if form == 15:
            return Subscript(f"{size - 1} - {dim}", size - 1 - dim.data)
        if form == 14:
            return Subscript(f"({dim} + 1) mod {size}", (dim.data + 1) % size)
        if form == 13:
            return Subscript(f"{dim} floordiv 2", dim.data // 2)
        self.sized.add(taken[-1])
        return dim

    def read_somewhere(self, tensor: Value) -> Value:
        taken: list[int] = []
        if not self.choose.chance(8):
            return self.read(tensor, [self.subscript(n, taken) for n in tensor.shape])
        at = []
        for size in tensor.shape:
            index = self.index(self.choose.below(len(self.sizes)))
            at.append(self.binary("remui", index, self.builder.scalar(INDEX, size)))
        return self.extract(tensor, at)


def consumer(builder: Builder, values: Sequence[Value]) -> Value:
    """Reads the newest value, and some of them again, each at positions of its own."""
    choose, element = builder.choose, values[0].element
    like = choose.pick([value for value in values if value.rank])
    nest = Readers(builder, like.shape, choose.chance(35))
    tensors = [values[-1], choose.pick([*values[::-1], values[-1]])]
    if choose.chance(30):
        tensors.append(choose.pick(values))
    leaves = [nest.read_somewhere(tensor) for tensor in choose.shuffled(tensors)]
    require(nest.sized >= set(nest.reduced))
    order = sometimes_shuffled(builder, nest.kept)
    if not nest.reduced:
        return nest.store(nest.random_expression(leaves, element), order)
    if choose.chance(50):
        term = nest.arithmetic("mul", *leaves[:2])
        op = "addf" if element.is_float else "addi"
    else:
        term = nest.random_expression(leaves, element)
        op = random_combiner(builder, element)
    total, data = accumulate(nest, op, term, order)
    return nest.finish([total], [data])[0]


def shared_reads(builder: Builder) -> list[Value]:
    choose = builder.choose
    if builder.pool and choose.chance(60):
        source = builder.source((1, 2, 2, 3))
    else:
        shape = choose.square_shape(choose.pick((2, 2, 2, 1, 3)), 17_000)
        source = builder.fresh(choose.pick(ELEMENTS), shape)
    require(source.data.size)
    values = [source]
    for _ in range(choose.pick((1, 1, 1, 2, 2, 3))):
        if choose.chance(50):
            rows = choose.pick([value for value in values if value.rank])
            op = random_combiner(builder, source.element)
            values.append(reduced(builder, rows, random_axes(builder, rows), op))
        values.append(consumer(builder, values))
    return [v for v in values[1:-1] if choose.chance(15)] + values[-1:]
