"""A function's text, with the value that each of its tensors must have."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
from choices import Choices
from elements import ELEMENTS, I1, INDEX, Array, Element, require

if TYPE_CHECKING:
    from loops import Loops

MOST_ELEMENTS = 40_000


@dataclass(eq=False)
class Value:
    name: str
    element: Element
    data: Array
    # Which dimensions are dynamic; None for a scalar.
    dynamic: tuple[bool, ...] | None = None
    # For rounded data, how far each element may be off; where that is zero, even
    # the sign of a zero must be right. Of other steps, only moves take such a value.
    error: Array | None = None
    # The attribute that makes a tensor sparse.
    encoding: str = ""
    # What a memref argument must hold after the call.
    after: Array | None = None

    def __str__(self) -> str:
        return self.name

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.data.shape)

    @property
    def rank(self) -> int:
        return self.data.ndim

    def is_dynamic(self, axis: int) -> bool:
        return self.dynamic is not None and self.dynamic[axis]

    @property
    def type(self) -> str:
        if self.dynamic is None:
            return self.element.name
        sizes = zip(self.shape, self.dynamic, strict=True)
        shape = "".join("?x" if dynamic else f"{n}x" for n, dynamic in sizes)
        kind = "tensor" if self.after is None else "memref"
        return f"{kind}<{shape}{self.element}{self.encoding and ', '}{self.encoding}>"


@dataclass
class Op:
    """One or more statements that define `results`, and the functions they call."""

    results: list[Value]
    text: str
    functions: str = ""
    # Values that the program must also return, as they decide what this op may give.
    returns: Sequence[Value] = ()
    loops: "Loops | None" = None


def commas(items: Sequence[object]) -> str:
    return ", ".join(map(str, items))


def types(values: Sequence[Value]) -> str:
    return commas([value.type for value in values])


def typed(values: Sequence[Value]) -> str:
    return f"{commas(values)} : {types(values)}"


def function(
    name: str, arguments: Sequence[Value], body: str, results: Sequence[Value]
) -> str:
    parameters = commas([f"{value}: {value.type}" for value in arguments])
    head = f"func.func @{name}({parameters}) -> ({types(results)})"
    return f"{head} {{\n{body}  return {typed(results)}\n}}\n"


@dataclass
class Program:
    text: str
    arguments: list[Value]
    results: list[Value]
    ops: Sequence[Op] = ()

    @property
    def outputs(self) -> list[Value]:
        """The results, then the memref arguments as the call leaves them."""
        buffers = [
            replace(v, data=v.after) for v in self.arguments if v.after is not None
        ]
        return self.results + buffers


def joined(programs: Sequence[Program]) -> Program:
    """One program that calls them all, since starting the compiler is slow."""
    text, calls = "", ""
    arguments: list[Value] = []
    results: list[Value] = []
    for i, program in enumerate(programs):
        text += program.text.replace("@", f"@p{i}_")
        ins, outs = (
            [replace(value, name=f"%{kind}{i}_{j}") for j, value in enumerate(values)]
            for kind, values in (("in", program.arguments), ("out", program.results))
        )
        calls += f"  {commas(outs)} = call @p{i}_main({commas(ins)}) : "
        calls += f"({types(ins)}) -> ({types(outs)})\n"
        arguments += ins
        results += outs
    return Program(
        text + function("main", arguments, calls, results), arguments, results
    )


@dataclass
class Builder:
    """Adds ops to a function. Each step of a recipe brings its own `choose`."""

    dynamic_percent: int
    choose: Choices = field(default_factory=lambda: Choices(0, ()))
    prefix: str = ""
    names: int = 0
    arguments: list[Value] = field(default_factory=list)
    ops: list[Op] = field(default_factory=list)
    # The tensors that later ops may read.
    pool: list[Value] = field(default_factory=list)
    sparse_pool: list[Value] = field(default_factory=list)
    # The next main operand, where one step hands it to another.
    pinned: Value | None = None
    # The size of the largest tensor, which a step may raise for itself.
    most_elements: int = 4 * MOST_ELEMENTS

    def name(self) -> str:
        self.names += 1
        return f"%{self.prefix}{self.names}"

    def rename(self, value: Value, name: str) -> None:
        for op in self.ops:
            op.text = re.sub(rf"{value}\b", name, op.text)
        value.name = name

    def is_dynamic(self) -> bool:
        return self.choose.chance(self.dynamic_percent)

    def tensor(
        self, element: Element, data: Array, dynamic: Sequence[bool] | None = None
    ) -> Value:
        """A value that no op defines yet."""
        require(data.size <= self.most_elements)
        if dynamic is None:
            dynamic = [self.is_dynamic() for _ in data.shape]
        return Value(self.name(), element, np.asarray(data), tuple(dynamic))

    def define(self, value: Value, text: str) -> Value:
        self.ops.append(Op([value], f"{value} = {text}"))
        return value

    def declare(self, value: Value) -> Value:
        self.arguments.append(value)
        return value

    def scalar(self, element: Element, number: float) -> Value:
        """A constant, or an argument."""
        if self.choose.chance(20) and np.isfinite(number):
            return self.scalar_argument(element, number)
        return self.constant(element, number)

    def scalar_argument(self, element: Element, number: float) -> Value:
        return self.declare(Value(self.name(), element, element.convert(number)))

    def constant(self, element: Element, number: float) -> Value:
        value = Value(self.name(), element, element.convert(number))
        suffix = "" if element is I1 else f" : {element}"
        return self.define(
            value, f"arith.constant {element.literal(value.data)}{suffix}"
        )

    def extent(self, size: int, like: Sequence[Value] = ()) -> Value:
        """An index: a dimension of one of `like` if any fits, else an argument."""
        value = Value(self.name(), INDEX, np.asarray(size))
        for source in like:
            if size in source.shape:
                axis = self.scalar_index(source.shape.index(size))
                return self.define(
                    value, f"tensor.dim {source}, {axis} : {source.type}"
                )
        return self.declare(value)

    def scalar_index(self, number: int) -> Value:
        value = Value(self.name(), INDEX, np.asarray(number))
        return self.define(value, f"arith.constant {number} : index")

    def empty(
        self, element: Element, shape: Sequence[int], like: Sequence[Value]
    ) -> Value:
        value = self.tensor(element, element.convert(np.zeros(shape)))
        sizes = [
            self.extent(n, like) for i, n in enumerate(shape) if value.is_dynamic(i)
        ]
        return self.define(value, f"tensor.empty({commas(sizes)}) : {value.type}")

    def filled(
        self,
        element: Element,
        shape: Sequence[int],
        number: float,
        like: Sequence[Value],
    ) -> Value:
        scalar, empty = self.scalar(element, number), self.empty(element, shape, like)
        value = self.tensor(element, np.full(shape, scalar.data), empty.dynamic)
        operands = f"ins({typed([scalar])}) outs({typed([empty])})"
        return self.define(value, f"linalg.fill {operands} -> {value.type}")

    def random_data(self, element: Element, shape: Sequence[int]) -> Array:
        require(np.prod(shape) <= 4 * MOST_ELEMENTS)
        rng = self.choose.generator()
        bound = self.choose.pick((3, 3, 1, 9, 100))
        data = element.convert(rng.integers(-bound, bound + 1, shape))
        specials: list[float] = [np.nan, np.inf, -np.inf, -0.0, 0.5, -1.5]
        if not element.is_float:
            specials = [element.lowest, element.highest, -1]
        if self.choose.chance(20) and data.size:
            for _ in range(1 + data.size // 300):
                data.flat[rng.integers(data.size)] = rng.choice(specials)
        return data

    def argument(
        self, element: Element, data: Array, dynamic: Sequence[bool] | None = None
    ) -> Value:
        """A tensor of one step's own data, which other steps do not read."""
        return self.declare(self.tensor(element, element.convert(data), dynamic))

    def fresh(self, element: Element, shape: Sequence[int]) -> Value:
        """An argument, or sometimes a dense constant."""
        data = self.random_data(element, shape)
        if self.choose.chance(8) and 0 < data.size <= 300:

            def nested(part: Array) -> str:
                if part.ndim == 0:
                    return element.literal(part)
                return f"[{commas([nested(row) for row in part])}]"

            value = self.tensor(element, data, [False] * data.ndim)
            return self.define(
                value, f"arith.constant dense<{nested(data)}> : {value.type}"
            )
        value = self.declare(self.tensor(element, data))
        self.pool.append(value)
        return value

    def source(self, ranks: Sequence[int], moving: bool = False) -> Value:
        """An op's main operand: a recent tensor if there is one of such a rank."""
        pinned, self.pinned = self.pinned, None
        if pinned and pinned.rank in ranks:
            return pinned
        found = [
            v for v in self.pool if v.rank in ranks and (moving or v.error is None)
        ]
        age = self.choose.pick((0, 0, 0, 0, 0, 1, 1, 2, 3, 5))
        if found:
            return found[-1 - min(age, len(found) - 1)]
        shape = self.choose.shape(self.choose.pick(ranks), MOST_ELEMENTS)
        return self.fresh(self.choose.pick(ELEMENTS), shape)

    def operand(self, element: Element, shape: Sequence[int]) -> Value:
        """A tensor of this type, often one that is already in use."""
        found = [
            v
            for v in self.pool
            if v.element is element and v.shape == tuple(shape) and v.error is None
        ]
        if self.choose.chance(60) and found:
            return self.choose.pick(found)
        return self.fresh(element, shape)

    def cast(self, value: Value, dynamic: Sequence[bool] | None) -> Value:
        if value.dynamic == tuple(dynamic or ()):
            return value
        cast = self.tensor(value.element, value.data, dynamic)
        return self.define(cast, f"tensor.cast {value} : {value.type} to {cast.type}")

    def alike(self, value: Value) -> Value:
        """An operand of the very type of `value`."""
        return self.cast(self.operand(value.element, value.shape), value.dynamic)

    def finish(self, results: list[Value], cuts: frozenset[str]) -> Program:
        """The ops that `results` need, with the values in `cuts` as arguments."""
        live = {value.name for value in results}
        arguments, functions = list(self.arguments), ""
        ops: list[Op] = []
        for op in reversed(self.ops):
            needed = [value for value in op.results if value.name in live]
            if all(value.name in cuts for value in needed):
                arguments += needed
            else:
                results = results + [v for v in op.returns if v not in results]
                live.update(re.findall(r"%\w+", op.text), map(str, op.returns))
                ops.insert(0, op)
                functions += op.functions
        arguments = [value for value in arguments if value.name in live]
        body = "".join(f"  {op.text}\n" for op in ops)
        text = function("main", arguments, body, results)
        return Program(functions + text, arguments, results, ops)
