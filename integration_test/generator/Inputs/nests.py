"""Scalar loops that spell a map, a reduction, a scan or a scatter, or nearly do.

Each statement is written twice: in MLIR, and in Python, which gives the results.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from elements import F32, F64, I8, I16, I32, I64, INDEX, Array, Element, require
from program import Builder, Op, Value, commas, types
from scalars import BINARY_OPS
from statements import Statements, buffer_type

FLOAT_OPS = ("addf", "addf", "addf", "subf", "maximumf", "minimumf")
INTEGER_OPS = ("addi",) * 4 + ("subi", "muli", "andi", "ori", "xori", "maxsi", "minsi")
# Sums of so many floats, each no larger than this, are exact in any order.
MOST_POINTS = 6000
LARGEST = 2**11


@dataclass
class Let:
    name: str
    mlir: str
    python: str


@dataclass
class Access:
    name: str
    array: Value
    subscripts: list[str]
    stores: bool = False


@dataclass
class Region:
    """An `scf.if` on `name` if it has no bounds, and else an `scf.for`."""

    name: str
    bounds: Sequence[str] = ()
    body: list["Let | Access | Region"] = field(default_factory=list)
    # The argument, its first and next values, and the result.
    carried: Sequence[str] = ()


@dataclass
class Axis:
    variable: str
    size: int
    is_mirrored: bool


def inside(array: Array, *at: int) -> tuple[int, ...]:
    require(all(0 <= i < size for i, size in zip(at, array.shape, strict=True)))
    return at


class Nest(Statements):
    def __init__(self, builder: Builder) -> None:
        super().__init__(builder)
        self.element: Element = self.choose.pick(
            (I32, I32, F32, F32, I8, I16, I64, F64, INDEX)
        )
        self.on_tensors = self.choose.chance(40)
        self.slips = self.choose.pick((0, 0, 0, 4, 12))
        self.arrays: list[Value] = []
        self.written: list[Value] = []
        self.names: dict[Value, str] = {}
        self.scope: dict[str, Any] = {"inside": inside, "apply": self.apply}
        self.block: list[Let | Access | Region] = []

    def apply(self, op: str, a: Any, b: Any) -> Any:
        result = BINARY_OPS[op](a, b)
        if self.element.is_float:
            require(abs(result) <= LARGEST)
            return result
        return self.element.convert(result)[()]

    def add(self, mlir: str, python: str) -> str:
        self.block.append(Let(self.builder.name(), mlir, python))
        return self.block[-1].name

    def known(self, name: str, value: Any) -> str:
        self.scope[name.replace("%", "v")] = value
        return name

    def index(self, number: int) -> str:
        return self.known(self.constant(number), number)

    def shifted(self, a: str, op: str, b: str) -> str:
        sign = {"addi": "+", "subi": "-"}[op]
        return self.add(f"arith.{op} {a}, {b} : index", f"{a} {sign} {b}")

    def combine(self, a: str, b: str) -> str:
        op = self.choose.pick(FLOAT_OPS if self.element.is_float else INTEGER_OPS)
        if self.choose.chance(20):
            a, b = b, a
        return self.add(
            f"arith.{op} {a}, {b} : {self.element}", f"apply('{op}', {a}, {b})"
        )

    def new_array(self, element: Element, data: Array) -> Value:
        array = self.builder.argument(element, data)
        self.names[array] = array.name if self.on_tensors else self.to_buffer(array)
        self.known(array.name, array.data.copy())
        return array

    def array(self, axes: Sequence[Axis], shared_percent: int = 25) -> Value:
        shape = tuple(axis.size + self.choose.chance(8) for axis in axes)
        alike = [array for array in self.arrays if array.shape == shape]
        if alike and self.choose.chance(shared_percent):
            return self.choose.pick(alike)
        data = self.choose.generator().integers(-3, 4, shape)
        self.arrays.append(self.new_array(self.element, data))
        return self.arrays[-1]

    def key(self, axes: Sequence[Axis], size: int) -> str:
        """A place from memory."""
        data = self.choose.generator().integers(0, size, [axis.size for axis in axes])
        key = self.load(self.new_array(I32, data), self.place(axes))
        return self.add(f"arith.index_cast {key} : i32 to index", key)

    def subscript(self, axis: Axis) -> str:
        at = axis.variable
        if axis.is_mirrored != self.choose.chance(self.slips):
            at = self.shifted(self.index(axis.size - 1), "subi", at)
        if not self.choose.chance(self.slips):
            return at
        if self.choose.chance(30):
            return self.index(self.choose.below(axis.size))
        return self.shifted(at, self.choose.pick(("addi", "subi")), self.index(1))

    def place(self, axes: Sequence[Axis]) -> list[str]:
        return [self.subscript(axis) for axis in axes]

    def load(self, array: Value, at: list[str]) -> str:
        self.block.append(Access(self.builder.name(), array, at))
        return self.block[-1].name

    def store(self, value: str, array: Value, at: list[str]) -> None:
        self.block.append(Access(value, array, at, stores=True))
        self.written += [array] * (array not in self.written)

    def order(self, axes: Sequence[Axis]) -> list[Axis]:
        return self.choose.shuffled(axes) if self.choose.chance(30) else list(axes)

    def term(self, axes: Sequence[Axis]) -> str:
        def read(own: Sequence[Axis]) -> str:
            at = self.place(own)
            if own and self.choose.chance(6):
                at[0] = self.key(own[-1:], own[0].size)
            return self.load(self.array(own), at)

        first = read(self.order(axes))
        if self.choose.chance(60):
            return first
        return self.combine(first, read([a for a in axes if self.choose.chance(60)]))

    def assign(self, value: str, axes: Sequence[Axis]) -> None:
        own = self.order([axis for axis in axes if not self.choose.chance(5)])
        self.store(value, self.array(own), self.place(own))

    def update(self, axes: Sequence[Axis]) -> None:
        """Combines a term with an element: its own, its neighbour or any."""
        kind = self.choose.pick(("reduce", "scan", "scatter", "scatter"))
        own, chosen = self.order(axes), self.choose.pick(axes)
        dim = own.index(chosen)
        at = self.place(own)
        old = list(at)
        if kind == "reduce":
            del own[dim], at[dim], old[dim]
        elif kind == "scan":
            op = "addi" if chosen.is_mirrored else "subi"
            old[dim] = self.shifted(at[dim], op, self.index(1))
        else:
            own[dim] = Axis("", self.choose.pick((3, 16, 100, chosen.size)), False)
            keyed = [a for a in axes if a is chosen or self.choose.chance(30)]
            at[dim] = old[dim] = self.key(keyed, own[dim].size)
        array, outer = self.array(own, 10), self.block
        value = self.term(axes)
        if kind == "scatter" and self.choose.chance(20):
            test = f"arith.cmpi sgt, {at[dim]}, {self.index(0)} : index"
            self.enter(Region(self.add(test, f"{at[dim]} > 0")))
        if kind != "scatter" or self.choose.chance(70):
            value = self.combine(self.load(array, old), value)
        self.store(value, array, at)
        self.block = outer
        if kind != "scatter" and self.choose.chance(10):
            self.assign(value, axes)

    def enter(self, region: Region) -> None:
        self.block.append(region)
        self.block = region.body

    def loop(self, axes: list[Axis], sizes: Sequence[int]) -> str | None:
        """Gives the scalar that it carries, if any."""
        size, outer = sizes[0], self.block
        first = self.choose.pick((0, 0, 0, 1, 1, 1, 2))
        end = self.choose.pick((size,) * 12 + (size - 1, size - 1, first, -1))
        ends = [self.known(self.number(end), end)]
        ends += [self.size(a, 0) for a in self.arrays[-1:] if a.shape[:1] == (end,)]
        bounds = [self.index(first), self.known(ends[-1], end)]
        bounds.append(self.index(self.choose.pick((1,) * 9 + (2, 3))))
        region = Region(self.builder.name(), bounds)
        inner = [*axes, Axis(region.name, size, self.choose.chance(20))]
        carries = self.choose.chance(15 if sizes[1:] else 55)
        start = self.term(axes) if carries and self.choose.chance(40) else None
        self.enter(region)
        total = self.builder.name()
        found = self.loop(inner, sizes[1:]) if sizes[1:] else None
        if carries:
            scalar = self.builder.scalar(self.element, self.choose.below(3))
            start = start or self.known(scalar.name, scalar.data[()])
            after = self.combine(total, found or self.term(inner))
            for value in self.choose.pick(([], [], [after], [after], [total])):
                self.assign(value, inner)
            region.carried = (total, start, after, self.builder.name())
        elif found:
            self.assign(found, inner)
        elif not sizes[1:] and self.choose.chance(80):
            self.update(inner)
        if not carries and self.choose.chance(15 if region.body else 100):
            self.assign(self.term(inner), inner)
        self.block = outer
        return region.carried[3] if carries else None

    def write_access(self, op: Access) -> None:
        place = f"{self.names[op.array]}[{commas(op.subscripts)}] : "
        if not self.on_tensors:
            head = (
                f"memref.store {op.name}," if op.stores else f"{op.name} = memref.load"
            )
            self.say(f"{head} {place}{buffer_type(op.array)}")
        elif op.stores:
            text = f"tensor.insert {op.name} into {place}{op.array.type}"
            self.names[op.array] = self.let(text)
        else:
            self.say(f"{op.name} = tensor.extract {place}{op.array.type}")

    def write_region(self, op: Region) -> None:
        tensors = self.written if self.on_tensors else []
        before = [self.names[array] for array in tensors]
        results = [self.builder.name() for _ in tensors]
        kinds = commas(
            [types(tensors)] * bool(tensors) + [self.element] * bool(op.carried)
        )
        named = commas([*results, *op.carried[3:]])
        head = f"{named} = " if named else ""
        arrow = f"-> ({kinds}) " if named else ""
        if op.bounds:
            self.names |= {array: self.builder.name() for array in tensors}
            pairs = [
                f"{self.names[a]} = {b}" for a, b in zip(tensors, before, strict=True)
            ]
            pairs += [" = ".join(op.carried[:2])] * bool(op.carried)
            arrow = f"iter_args({commas(pairs)}) {arrow}" if named else ""
            steps = "{} to {} step {}".format(*op.bounds)
            self.say(f"{head}scf.for {op.name} = {steps} {arrow}{{")
        else:
            self.say(f"{head}scf.if {op.name} {arrow}{{")
        self.write_mlir(op.body)
        if named:
            after = [*(self.names[array] for array in tensors), *op.carried[2:3]]
            self.say(f"scf.yield {commas(after)} : {kinds}")
        if named and not op.bounds:
            self.say("} else {")
            self.say(f"scf.yield {commas(before)} : {kinds}")
        self.say("}")
        self.names |= dict(zip(tensors, results, strict=True))

    def write_mlir(self, block: Sequence[Let | Access | Region]) -> None:
        for op in block:
            if isinstance(op, Let):
                self.say(f"{op.name} = {op.mlir}")
            elif isinstance(op, Access):
                self.write_access(op)
            else:
                self.write_region(op)


def write_python(block: Sequence[Let | Access | Region]) -> list[str]:
    lines = []
    for op in block:
        if isinstance(op, Let):
            lines.append(f"{op.name} = {op.python}")
        elif isinstance(op, Access):
            sides = [
                op.name,
                f"{op.array}[inside({op.array}, {commas(op.subscripts)})]",
            ]
            lines.append(" = ".join(sides[::-1] if op.stores else sides))
        else:
            body = write_python(op.body)
            head = f"for {op.name} in range({commas(op.bounds)}):"
            if op.carried:
                total, start, after, result = op.carried
                lines.append(f"{result} = {start}")
                body = [f"{total} = {result}", *body, f"{result} = {after}"]
            lines.append(head if op.bounds else f"if {op.name}:")
            lines += [f"  {line}" for line in body]
    return lines


def scalar_nest(builder: Builder) -> list[Value]:
    nest, choose = Nest(builder), builder.choose
    rank = choose.pick((1, 1, 2, 2, 2, 3))
    sizes = choose.pick((choose.shape, choose.square_shape))(rank, MOST_POINTS)
    require(np.prod(sizes) >= 200)
    if total := nest.loop([], sizes):
        nest.assign(total, [])
    exec("\n".join(write_python(nest.block)).replace("%", "v"), nest.scope)
    nest.write_mlir(nest.block)
    results = []
    for array in nest.written:
        name = nest.names[array]
        name = name if nest.on_tensors else nest.to_tensor(name, array)
        data = nest.scope[array.name.replace("%", "v")]
        results.append(Value(name, array.element, data, array.dynamic))
    builder.ops.append(Op(results, "\n  ".join(nest.lines)))
    return results
