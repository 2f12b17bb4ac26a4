"""A function that is being written, and the tensors in it."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

from .blocks import Block, Body, enclose, quote
from .elements import INDEX, ElementType
from .scalars import Element, Index, Named, Scalar, constant, list_loops

# An int, or a framework's symbolic size, which has an int's arithmetic.
Size = Any
Shape = Sequence[Size]


def format_type(shape: Shape, type: ElementType) -> str:
    sizes = (f"{size}x" if isinstance(size, int) else "?x" for size in shape)
    return f"tensor<{''.join(sizes)}{type.name}>"


class Tensor:
    """Either a value of the text, or a rule for its elements."""

    def __init__(
        self,
        function: "Function",
        shape: Shape,
        type: ElementType,
        source: str | Callable[[Index], Scalar],
    ) -> None:
        self.function, self.type, self.source = function, type, source
        self.shape = [function.simplify(size) for size in shape]
        self.rank = len(self.shape)
        self.text = format_type(self.shape, type)
        self.elements: dict[tuple[Scalar, ...], Scalar] = {}

    def __getitem__(self, at: Index) -> Scalar:
        """An index outside a stored tensor fails when the program runs."""
        assert len(at) == self.rank
        if isinstance(self.source, str):
            return Element(self.type, self.source, self.shape, self.text, at)
        if (key := tuple(at)) not in self.elements:
            self.keep_state()
            self.elements[key] = self.source(key)
        return self.elements[key]

    def keep_state(self) -> None:
        """Before it learns names that a region may take with it."""
        if (undo := self.function.undo) is not None and self not in undo:
            undo[self] = self.source, dict(self.elements)

    @property
    def is_stored(self) -> bool:
        return isinstance(self.source, str)

    @property
    def is_empty(self) -> bool:
        return any(isinstance(size, int) and size == 0 for size in self.shape)

    def store(self) -> str:
        """Makes it a value, and returns the name."""
        if not isinstance(self.source, str):
            self.keep_state()
            empty = self.function.create_empty(self.shape, self.type)
            if not self.is_empty:
                element = self[list_loops(self.rank)]
                empty = self.function.write_generic(empty, [], lambda _: element)
            self.source = empty.store()
        return self.source

    def map(self, change: Callable[[Scalar], Scalar]) -> "Tensor":
        return self.function.generate(self.shape, lambda at: change(self[at]))

    def to(self, type: ElementType) -> "Tensor":
        return self if type == self.type else self.map(lambda x: x.to(type))


Value = Tensor | Named


def spell(value: Value) -> tuple[str, str]:
    """Its name and its type."""
    if isinstance(value, Tensor):
        return value.store(), value.text
    return value.name, value.type.name


class Function(Block):
    """A framework with symbolic sizes overrides the first three methods."""

    def simplify(self, size: Size) -> Size:
        """An int, if the size is static."""
        return size

    def are_equal(self, first: Size, second: Size) -> bool:
        """False if that is unknown."""
        return bool(first == second)

    def get_scalar(self, number: Any, type: ElementType = INDEX) -> Scalar:
        return constant(number, type)

    def __init__(self, label: str) -> None:
        super().__init__(itertools.count(), label)
        self.arguments: list[Value] = []
        # The name and the type of each argument that is written.
        self.buffers: dict[Value, tuple[str, str]] = {}
        # Inside a region: what each tensor that has changed was before it.
        self.undo: dict[Tensor, Any] | None = None

    def add_tensor(self, shape: Shape, type: ElementType) -> Tensor:
        self.arguments.append(tensor := Tensor(self, shape, type, self.create_name()))
        return tensor

    def add_buffer(self, shape: Shape, type: ElementType) -> Tensor:
        """An argument that `write` replaces. The tensor is what it holds at first."""
        old, name = Tensor(self, shape, type, ""), self.create_name()
        self.buffers[old] = name, old.text.replace("tensor", "memref")
        op = "bufferization.to_tensor {} restrict writable : {} to "
        old.source = self.define(op.format(*self.buffers[old]) + old.text)
        self.arguments.append(old)
        return old

    def write(self, old: Tensor, new: Tensor) -> None:
        name, type = self.buffers[old]
        self.append(
            f"bufferization.materialize_in_destination {new.store()} in writable "
            f"{name} : ({new.text}, {type}) -> ()"
        )

    def add_scalar(self, type: ElementType) -> Named:
        self.arguments.append(scalar := Named(type, self.create_name()))
        return scalar

    def compute(self, scalar: Scalar) -> Named:
        """Once on the host, and not for each element."""
        return Named(scalar.type, self.emit(scalar))

    def measure(self, tensor: Tensor, dim: int) -> Named:
        which = self.emit(constant(dim, INDEX))
        op = f"tensor.dim {tensor.store()}, {which} : {tensor.text}"
        return Named(INDEX, self.define(op))

    def format_sizes(self, sizes: Shape) -> str:
        return ", ".join(
            str(size) if isinstance(size, int) else self.emit(self.get_scalar(size))
            for size in sizes
        )

    def create(self, op: str, shape: Shape, type: ElementType) -> Tensor:
        """`op` lacks only its result's type."""
        tensor = Tensor(self, shape, type, "")
        tensor.source = self.define(f"{op} {tensor.text}")
        return tensor

    def create_empty(self, shape: Shape, type: ElementType) -> Tensor:
        dynamic = [n for n in map(self.simplify, shape) if not isinstance(n, int)]
        return self.create(f"tensor.empty({self.format_sizes(dynamic)}) :", shape, type)

    def create_literal(self, numbers: Sequence[Any], type: ElementType) -> Tensor:
        if len(numbers) <= 1:
            return self.fill([len(numbers)], constant([*numbers, 0][0], type))
        op = f"arith.constant dense<[{', '.join(map(type.format, numbers))}]> :"
        return self.create(op, [len(numbers)], type)

    def generate(self, shape: Shape, rule: Callable[[Index], Scalar]) -> Tensor:
        return Tensor(self, shape, rule(list_loops(len(shape))).type, rule)

    def fill(self, shape: Shape, value: Scalar) -> Tensor:
        return Tensor(self, shape, value.type, lambda _: value)

    def reduce(
        self,
        shape: Shape,
        extents: Shape,
        term: Callable[[Index, Index], Scalar],
        combiner: str,
        start: float | None = None,
    ) -> Tensor:
        """Combines `term(at, step)` over all steps within `extents`.

        The combiner is `add`, `mul`, `max` or `min`. It starts from its identity, or
        from `start`.
        """
        loops = list_loops(len(shape) + len(extents))
        element = term(loops[: len(shape)], loops[len(shape) :])
        if not extents:
            return self.generate(shape, lambda at: term(at, []))
        type = element.type
        starts = {"add": 0, "mul": 1, "max": type.lowest, "min": type.highest}
        first = constant(starts[combiner] if start is None else start, type)
        init = self.fill(shape, first)
        if init.is_empty or self.are_equal(math.prod(extents), 0):
            return init
        return self.write_generic(
            init, extents, lambda total: total.combine(combiner, element)
        )

    def write_generic(
        self, init: Tensor, reduced: Shape, step: Callable[[Scalar], Scalar]
    ) -> Tensor:
        return self.write_generics([init], reduced, lambda old: [step(old[0])])[0]

    def write_generics(
        self,
        inits: Sequence[Tensor],
        reduced: Shape,
        step: Callable[[Sequence[Scalar]], Sequence[Scalar]],
    ) -> list[Tensor]:
        """One op with several results of one shape."""
        init = inits[0]
        extents = [*init.shape, *map(self.simplify, reduced)]
        body = Body(self, extents, self.are_equal)
        olds = [Named(x.type, self.create_name()) for x in inits]
        news = ", ".join(map(body.emit, step(olds)))
        body.append(f"linalg.yield {news} : {', '.join(x.type.name for x in inits)}")
        # Some operand must give each loop its extent.
        loops = list_loops(len(extents))[init.rank :]
        walked = {position for _, *at in body.inputs for position in at}
        if any(loop.affine not in walked for loop in loops):
            body.emit(self.create_empty(reduced, init.type)[loops])

        dims = list(body.extents)
        maps = ", ".join(
            f"affine_map<({', '.join(dims)}) -> ({', '.join(at)})>"
            for _, *at in [*body.inputs, *[("", *dims[: init.rank])] * len(inits)]
        )
        kinds = ['"parallel"'] * init.rank + ['"reduction"'] * len(reduced)
        head = f"linalg.generic {{indexing_maps = [{maps}], "
        head += f"iterator_types = [{', '.join(kinds)}]}}"
        if inputs := [element for _, element in body.inputs.values()]:
            head += f" ins({', '.join(element.name for element in inputs)}"
            head += f" : {', '.join(element.text for element in inputs)})"
        types = ", ".join(x.text for x in inits)
        head += f" outs({', '.join(x.store() for x in inits)} : {types})"
        arguments = ", ".join(
            f"{name}: {scalar.type.name} {self.location}"
            for name, scalar in [*body.inputs.values(), *((x.name, x) for x in olds)]
        )
        op = enclose(head, [f"^bb0({arguments}):", *body.lines], " ->")
        results = [Tensor(self, x.shape, x.type, self.create_name()) for x in inits]
        self.append(f"{', '.join(x.store() for x in results)} = {op} ({types})")
        return results

    def call(
        self,
        callee: str,
        arguments: Sequence[Value],
        results: Sequence[tuple[Shape, ElementType]],
        place: tuple[str, int] | None,
    ) -> list[Tensor]:
        """`place` is a file and a line."""
        spelt = [spell(argument) for argument in arguments]
        tensors = [Tensor(self, *result, self.create_name()) for result in results]
        self.append(
            f"{', '.join(tensor.store() for tensor in tensors)} = call @{callee}"
            f"({', '.join(name for name, _ in spelt)}) : "
            f"({', '.join(type for _, type in spelt)}) -> "
            f"({', '.join(tensor.text for tensor in tensors)})",
            place and f"loc({quote(place[0])}:{place[1]}:1)",
        )
        return tensors

    def print(self, name: str, results: Sequence[Tensor], private: bool = False) -> str:
        names = ", ".join(result.store() for result in results)
        types = ", ".join(result.text for result in results)
        self.append(f"return {names} : {types}" if results else "return")
        arguments = ", ".join(
            ": ".join(self.buffers.get(value) or spell(value))
            for value in self.arguments
        )
        head = f"func.func {'private ' * private}@{name}({arguments}) -> ({types})"
        return enclose(head, self.lines, "\n")
