"""A `linalg.generic` under construction, evaluated at all its points at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
from elements import INDEX, Array, Element, require
from program import Builder, Op, Value, commas, typed
from scalars import Body

MOST_POINTS = 1_000_000


@dataclass
class Subscript:
    """An affine expression of the loops, and its value at each point."""

    text: str
    data: Array

    def __str__(self) -> str:
        return self.text


class Loops(Body):
    most_points = MOST_POINTS

    def __init__(
        self, builder: Builder, sizes: Sequence[int], reduced: Sequence[int] = ()
    ) -> None:
        super().__init__(builder)
        require(prod(max(size, 1) for size in sizes) <= self.most_points)
        self.sizes = tuple(sizes)
        self.reduced = sorted(reduced)
        self.kept = [loop for loop in range(len(sizes)) if loop not in reduced]
        grids = np.indices(self.sizes, sparse=True)
        self.dims = [Subscript(f"d{i}", grid) for i, grid in enumerate(grids)]
        self.inputs: list[Value] = []
        self.outputs: list[Value] = []
        self.maps: list[str] = []

    def at(self, loops: Sequence[int]) -> list[Subscript]:
        return [self.dims[loop] for loop in loops]

    def shape(self, loops: Sequence[int]) -> list[int]:
        return [self.sizes[loop] for loop in loops]

    def affine_map(self, subscripts: Sequence[Subscript]) -> str:
        return f"affine_map<({commas(self.dims)}) -> ({commas(subscripts)})>"

    def access(self, tensor: Value, subscripts: Sequence[Subscript]) -> Value:
        self.maps.append(self.affine_map(subscripts))
        key = tuple(subscript.data for subscript in subscripts)
        value = self.parameter(tensor.element, np.asarray(tensor.data[key]))
        if tensor.error is not None:
            value.error = np.asarray(tensor.error[key])
        return value

    def read(self, tensor: Value, subscripts: Sequence[Subscript]) -> Value:
        assert not self.outputs
        self.inputs.append(tensor)
        return self.access(tensor, subscripts)

    def write(self, tensor: Value, loops: Sequence[int]) -> Value:
        self.outputs.append(tensor)
        return self.access(tensor, self.at(loops))

    def write_empty(self, element: Element, loops: Sequence[int]) -> None:
        self.write(self.builder.empty(element, self.shape(loops), self.inputs), loops)

    def index(self, loop: int) -> Value:
        return self.emit(INDEX, self.dims[loop].data, f"linalg.index {loop} : index")

    def rows(self, value: Value, loops: Sequence[int]) -> Array:
        """The data over `loops`, then one axis for all the reduced points."""
        data = np.broadcast_to(value.data, self.sizes).transpose(
            [*loops, *self.reduced]
        )
        return data.reshape([*self.shape(loops), prod(self.shape(self.reduced))])

    def finish(
        self, yielded: Sequence[Value], data: Sequence[Array], named: str = ""
    ) -> list[Value]:
        """Adds the generic, or the op `named`, which must mean the same."""
        results = [
            self.builder.tensor(output.element, array, output.dynamic)
            for output, array in zip(self.outputs, data, strict=True)
        ]
        for result, output in zip(results, self.outputs, strict=True):
            result.encoding = output.encoding
        text = f"ins({typed(self.inputs)}) " if self.inputs else ""
        text += f"outs({typed(self.outputs)})"
        if named:
            text = f"{named} {text}"
        else:
            kinds = [
                '"reduction"' if loop in self.reduced else '"parallel"'
                for loop in range(len(self.sizes))
            ]
            text = (
                f"linalg.generic {{indexing_maps = [{commas(self.maps)}], "
                f"iterator_types = [{commas(kinds)}]}}\n      {text} "
                + self.region(f"linalg.yield {typed(yielded)}")
            )
        types = commas([result.type for result in results])
        text = f"{commas(results)} = {text} -> ({types})"
        self.builder.ops.append(Op(results, text, loops=self))
        return results

    def store(self, value: Value, loops: Sequence[int]) -> Value:
        """Finishes a parallel nest that has one result."""
        self.write_empty(value.element, loops)
        (result,) = self.finish([value], [self.rows(value, loops)[..., 0]])
        if value.error is not None:
            result.error = np.broadcast_to(value.error, self.sizes).transpose(loops)
        return result
