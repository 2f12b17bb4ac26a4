"""Vector ops as text, with the lanes that each must give."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
from elements import I1, Array, Element
from program import Value, commas
from reductions import combined
from statements import Statements

LANES = (1, 2, 3, 4, 4, 5, 8, 8, 16, 24, 32, 64, 128)


def vector_type(shape: Sequence[int], element: Element) -> str:
    return (
        f"vector<{''.join(f'{n}x' for n in shape)}{element}>" if shape else element.name
    )


def masked_fold(
    op: str, element: Element, start: Array, rows: Array, on: Array
) -> Array:
    """Reduces the elements of the last axis that are `on` into `start`."""
    neutral = {"add": 0, "xor": 0, "mul": 1}.get(op[:3], start[..., None])
    rows = np.where(on, rows, neutral)
    return combined(op, element, np.concatenate([start[..., None], rows], -1))


def combining_kind(op: str) -> str:
    return op if op.startswith(("min", "max")) else op[:-1]


@dataclass
class Vector:
    name: str
    element: Element
    data: Array

    def __str__(self) -> str:
        return self.name

    @property
    def type(self) -> str:
        return vector_type(self.data.shape, self.element)


class VectorStatements(Statements):
    def lanes(self, rank: int, limit: int = 1024) -> list[int]:
        shape: list[int] = []
        for _ in range(rank):
            shape.insert(
                0, self.choose.pick([n for n in LANES if n * prod(shape) <= limit])
            )
        return shape

    def padding(self, element: Element) -> Value:
        return self.builder.scalar(element, self.choose.pick((1, 0, -2)))

    def load_whole(self, tensor: Value) -> Vector:
        """A tensor of rank 0 gives a scalar."""
        kind = vector_type(tensor.shape, tensor.element)
        text = f"tensor.extract {tensor}[] : {tensor.type}"
        if tensor.rank:
            origin = commas([self.constant(0)] * tensor.rank)
            text = f"vector.transfer_read {tensor}[{origin}], {self.padding(tensor.element)}"
            text += f" : {tensor.type}, {kind}"
        return Vector(self.let(text), tensor.element, tensor.data)

    def any_vector(self, element: Element, shape: Sequence[int]) -> Vector:
        return self.load_whole(self.builder.operand(element, shape))

    def create_mask(self, ends: Sequence[str], shape: Sequence[int]) -> str:
        return self.let(f"vector.create_mask {commas(ends)} : {vector_type(shape, I1)}")

    def any_mask(self, shape: Sequence[int]) -> Vector:
        """A prefix that may be empty or too long, or one with holes."""
        if self.choose.chance(25):
            mask = self.any_vector(I1, shape)
            return Vector(mask.name, I1, mask.data != 0)
        ends = [
            self.choose.pick((n - 1, n - 1, n, n, n // 2, n // 2, 1, n + 3, -1))
            for n in shape
        ]
        on = np.zeros(shape, bool)
        on[tuple(slice(max(end, 0)) for end in ends)] = True
        if self.choose.chance(15) and on.any():
            ends = [min(pair) for pair in zip(ends, shape, strict=True)]
            name = self.let(f"vector.constant_mask {ends} : {vector_type(shape, I1)}")
        else:
            name = self.create_mask([self.number(end) for end in ends], shape)
        return Vector(name, I1, on)

    def masked(self, mask: str, shape: Sequence[int], op: str, result: str) -> str:
        """`mask` may be followed by a passthru."""
        return self.let(
            f"vector.mask {mask} {{ {op} }} : {vector_type(shape, I1)} -> {result}"
        )

    def transfer(
        self,
        op: str,
        types: str,
        result: str,
        shape: Sequence[int],
        masks: Sequence[str],
    ) -> str:
        """Up to two masks: the op's own, and one around it."""
        masks = list(masks)
        if len(masks) == 2 or (
            masks and "," not in masks[0] and self.choose.chance(40)
        ):
            op += f", {masks.pop()}"
        if masks:
            return self.masked(masks[0], shape, f"{op} {types}", result)
        return self.let(f"{op} {types}")

    def store_whole(self, vector: Vector) -> list[Value]:
        """Ends the step with a tensor of the vector's lanes."""
        shape = vector.data.shape
        like = self.builder.tensor(vector.element, vector.data, [False] * len(shape))
        text = f"tensor.from_elements {vector} : {like.type}"
        if shape:
            empty = self.let(f"tensor.empty() : {like.type}")
            origin = commas([self.constant(0)] * len(shape))
            text = f"vector.transfer_write {vector}, {empty}[{origin}] : {vector.type}, {like.type}"
        return self.finish(like, {self.let(text): vector.data})
