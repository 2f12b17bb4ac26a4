"""Random traffic between tensors and buffers of one shape. NumPy's views model the aliases.

Only what has one meaning is made: `restrict` is kept true, neither side of a clone
is written, a read-only buffer is only read, and no `memref.copy` overlaps. Arrays have a
leading axis for the blocks that run the code, which is 1 on the host.
"""

from dataclasses import dataclass, field

import numpy as np
from choices import T
from elements import I1, Array, require
from movement import Window
from program import Builder, Value, commas
from scalars import evaluate
from statements import Statements, buffer_type, random_op

GLOBAL_SPACES = ("", "", "", "#gpu.address_space<global>", "0 : i64", "1 : i64")


@dataclass(eq=False)
class Allocation:
    is_writable: bool = True
    has_tensor: bool = False
    # A `restrict` has promised that no other tensor is taken from it.
    is_restricted: bool = False


@dataclass(eq=False)
class Tensor:
    name: str
    data: Array

    def __str__(self) -> str:
        return self.name


@dataclass(eq=False)
class Buffer(Tensor):
    type: str
    space: str = ""
    allocation: Allocation = field(default_factory=Allocation)


class Memory(Statements):
    """The host's code. `like` has the type of every tensor, and rank 2."""

    # The ways to get a buffer, and the memory space of new ones.
    origins: tuple[str, ...] = (
        "alloc",
        "empty",
        "empty",
        "copy",
        "argument",
        "computed",
        "read_only",
        "clone",
    )
    space = ""

    def __init__(self, builder: Builder, like: Value) -> None:
        super().__init__(builder)
        self.like, self.element, self.type = like, like.element, like.type
        self.tensors: list[Tensor] = []
        self.buffers: list[Buffer] = []
        # Equal allocations are the ones that a compiler may take for one.
        self.usual_origin = self.choose.pick(self.origins)

    def memref(self, like: Value, space: str, strided: bool = False) -> str:
        layout = f"strided<[{commas(['?'] * like.rank)}], offset: ?>" * strided
        return f"{commas([part for part in (buffer_type(like)[:-1], layout, space) if part])}>"

    def recent(self, items: list[T]) -> T:
        require(items)
        return self.choose.pick([items[-1], *items[::-1]])

    def tensor(self) -> Tensor:
        return self.recent(self.tensors)

    def buffer(self, writable: bool = False) -> Buffer:
        found = [b for b in self.buffers if b.allocation.is_writable or not writable]
        return self.recent(found) if found else self.new_buffer("alloc")

    def add(self, text: str, data: Array, kind: str = "") -> Buffer:
        kind = kind or self.memref(self.like, self.space)
        self.buffers.append(Buffer(self.let(text), data.copy(), kind, self.space))
        return self.buffers[-1]

    def alloc_tensor(self, copy: Tensor | Value | None = None) -> str:
        space = self.space or self.choose.pick(GLOBAL_SPACES)
        operands = f"() copy({copy})" if copy else f"({self.dynamic_sizes(self.like)})"
        attributes = f" {{memory_space = {space}}}" if space else ""
        return self.let(
            f"bufferization.alloc_tensor{operands}{attributes} : {self.type}"
        )

    def argument(self) -> Buffer:
        data = self.builder.random_data(self.element, self.like.shape)
        value = self.builder.argument(self.element, data, self.like.dynamic)
        value.after = value.data.copy()
        self.buffers.append(Buffer(value.name, value.after[None], value.type))
        return self.buffers[-1]

    def allocate(self) -> str:
        kind = self.memref(self.like, self.space)
        return f"memref.alloc({self.dynamic_sizes(self.like)}) : {kind}"

    def lend(self, tensor: Tensor) -> Buffer:
        kind = self.memref(self.like, "", self.choose.chance(30))
        text = f"bufferization.to_buffer {tensor} read_only : {self.type} to {kind}"
        buffer = self.add(text, tensor.data, kind)
        # It may be the memory of whatever buffer the tensor came from.
        buffer.space, buffer.allocation = (
            "",
            Allocation(is_writable=False, has_tensor=True),
        )
        return buffer

    def read_only(self) -> Buffer:
        return self.lend(self.tensor())

    def new_buffer(self, origin: str = "") -> Buffer:
        if not origin:
            origin = (
                self.choose.pick(self.origins)
                if self.choose.chance(50)
                else self.usual_origin
            )
        source, kind = self.tensor(), self.memref(self.like, self.space)
        if origin == "argument":
            return self.argument()
        if origin == "clone":
            old = self.buffer()
            require("strided" not in old.type)
            new = self.add(
                f"bufferization.clone {old} : {old.type} to {old.type}",
                old.data,
                old.type,
            )
            new.allocation = old.allocation
            old.allocation.is_writable = False
            return new
        if origin == "read_only":
            return self.read_only()
        if origin == "alloc":
            text = self.allocate()
        else:
            if origin == "computed":
                source = self.update()
                name = source.name
            else:
                name = self.alloc_tensor(source if origin == "copy" else None)
            text = f"bufferization.to_buffer {name} : {self.type} to {kind}"
        new = self.add(text, source.data)
        if origin in ("alloc", "empty"):
            self.store_all(source, new)
        return new

    def view(self, buffer: Buffer, place: str, part: Value) -> tuple[str, str]:
        whole, kind = (self.memref(v, buffer.space, True) for v in (self.like, part))
        cast = self.let(f"memref.cast {buffer} : {buffer.type} to {whole}")
        return self.let(f"memref.subview {cast}{place} : {whole} to {kind}"), kind

    def new_alias(self) -> None:
        """A mirror image, or one of two buffers that a branch or a loop chooses."""
        old, form = self.buffer(), self.choose.below(4)
        kind, other = (
            old.type,
            self.choose.pick([b for b in self.buffers if b.type == old.type]),
        )
        if form == 0:
            (rows, columns), dynamic = self.like.shape, self.like.is_dynamic
            sizes = [
                self.size(self.like, i) if dynamic(i) else n
                for i, n in enumerate((rows, columns))
            ]
            name, kind = self.view(
                old, f"[0, {columns - 1}] [{commas(sizes)}] [1, -1]", self.like
            )
            self.buffers.append(
                Buffer(name, old.data[..., ::-1], kind, old.space, old.allocation)
            )
            return
        swaps = self.choose.chance(50)
        if form == 1:
            a, b, name, unused = (self.builder.name() for _ in range(4))
            trips = f"{self.constant(0)} to {self.builder.extent(2 + swaps)} step {self.constant(1)}"
            self.say(
                f"{name}, {unused} = scf.for {self.builder.name()} = {trips} "
                f"iter_args({a} = {old}, {b} = {other}) -> ({kind}, {kind}) {{"
            )
            self.say(f"scf.yield {b}, {a} : {kind}, {kind}")
            self.say("}")
        else:
            test = self.builder.declare(
                Value(self.builder.name(), I1, I1.convert(swaps))
            )
            if form == 2:
                name = self.let(f"arith.select {test}, {other}, {old} : {kind}")
            else:
                name = self.let(f"scf.if {test} -> {kind} {{")
                self.say(f"scf.yield {other} : {kind}")
                self.say("} else {")
                self.say(f"scf.yield {old} : {kind}")
                self.say("}")
        chosen = other if swaps else old
        self.buffers.append(
            Buffer(name, chosen.data, kind, chosen.space, chosen.allocation)
        )

    def open_loops(self, ends: list[str]) -> tuple[list[str], list[str]]:
        """Gives the indices, and the lines that close the loops."""
        at, zero, one = (
            [self.builder.name() for _ in ends],
            self.constant(0),
            self.constant(1),
        )
        for index, end in zip(at, ends, strict=True):
            self.say(f"scf.for {index} = {zero} to {end} step {one} {{")
        return at, ["}"] * len(ends)

    def store_all(self, source: Tensor, target: Buffer) -> None:
        if self.choose.chance(50):
            self.say(
                f"bufferization.materialize_in_destination {source} in writable {target} "
                f": ({self.type}, {target.type}) -> ()"
            )
            target.data[...] = source.data
            return
        (i, j), closers = self.open_loops(
            [self.size(self.like, axis) for axis in range(2)]
        )
        last = self.constant(self.like.shape[1] - 1)
        mirrored = self.let(f"arith.subi {last}, {j} : index")
        value = self.let(f"tensor.extract {source}[{i}, {mirrored}] : {self.type}")
        self.say(f"memref.store {value}, {target}[{i}, {j}] : {target.type}")
        for line in closers:
            self.say(line)
        target.data[...] = source.data[..., ::-1]

    def may_read_while_writing(self, source: Buffer, target: Buffer) -> bool:
        """A linalg op on the host reads all its operands before it writes."""
        return True

    def write(self) -> None:
        target, form = self.buffer(writable=True), self.choose.below(7)
        scalar, other = self.marker(), self.buffer()
        if form == 6:
            at = [self.choose.below(size) for size in self.like.shape]
            self.say(
                f"memref.store {scalar}, {target}[{commas([self.number(i) for i in at])}] : {target.type}"
            )
            target.data[:, at[0], at[1]] = scalar.data
        elif form == 5:
            window = Window(self.builder, self.like)
            part = self.builder.tensor(
                self.element, np.zeros(window.shape), window.dynamic
            )
            name, kind = self.view(target, window.place, part)
            self.say(
                f"linalg.fill ins({scalar} : {self.element}) outs({name} : {kind})"
            )
            target.data[:, *window.key] = scalar.data
        elif form == 4 and other.allocation is not target.allocation:
            self.copy(other, target)
        elif form >= 2 and self.may_read_while_writing(other, target):
            op = random_op(self.builder, self.element)
            operands = f"ins({target}, {other} : {target.type}, {other.type}) outs({target} : {target.type})"
            self.say(f"linalg.map {{ arith.{op} }} {operands}")
            target.data[...] = evaluate(op, self.element, target.data, other.data)
        else:
            self.store_all(self.tensor(), target)

    def copy(self, source: Buffer, target: Buffer) -> None:
        self.say(f"memref.copy {source}, {target} : {source.type} to {target.type}")
        target.data[...] = source.data

    def marker(self) -> Value:
        return self.builder.scalar(self.element, self.choose.pick((77, -55, 33)))

    def snapshot(self, source: Buffer | None = None) -> Tensor:
        source = source or self.buffer()
        if source.allocation.is_restricted:
            spare = self.add(self.allocate(), source.data)
            self.copy(source, spare)
            source = spare
        allocation = source.allocation
        allocation.is_restricted = not allocation.has_tensor and self.choose.chance(60)
        allocation.has_tensor = True
        flag = " restrict" * allocation.is_restricted
        name = self.let(
            f"bufferization.to_tensor {source}{flag} : {source.type} to {self.type}"
        )
        self.tensors.append(Tensor(name, source.data.copy()))
        return self.tensors[-1]

    def updated(self, name: str, data: Array) -> Tensor:
        """An op that would rather write into the tensor `name` than into a copy."""
        choose, kind, data = self.choose, self.type, data.copy()
        form, scalar, other = choose.below(4), self.marker(), self.tensor()
        row, column = (choose.below(size) for size in self.like.shape)
        at = f"[{self.number(row)}, {self.number(column)}]"
        if form == 3:
            text = f"tensor.insert {scalar} into {name}{at} : {kind}"
            data[:, row, column] = scalar.data
        elif form == 2:
            count, lanes = choose.below(9), f"vector<8x{self.element}>"
            mask = self.let(f"vector.create_mask {self.number(count)} : vector<8xi1>")
            marks = self.let(f"vector.broadcast {scalar} : {self.element} to {lanes}")
            write = f"vector.transfer_write {marks}, {name}{at} : {lanes}, {kind}"
            text = f"vector.mask {mask} {{ {write} }} : vector<8xi1> -> {kind}"
            data[:, row, column : column + count] = scalar.data
        else:
            op = random_op(self.builder, self.element)
            text = f"linalg.map {{ arith.{op} }} ins({name}, {other} : {kind}, {kind}) outs({name} : {kind})"
            data = evaluate(op, self.element, data, other.data)
        self.tensors.append(Tensor(self.let(text), data))
        return self.tensors[-1]

    def update(self) -> Tensor:
        source = self.tensor()
        copies = self.space or self.choose.chance(50)
        return self.updated(
            self.alloc_tensor(source) if copies else source.name, source.data
        )

    def observed(self, inputs: int) -> list[Tensor]:
        """The newest tensors, and what some of the buffers hold in the end."""
        tensors = self.tensors[inputs:][-2:]
        buffers = self.choose.shuffled(self.buffers)[:3]
        return tensors + [self.snapshot(buffer) for buffer in buffers]
