"""Turns expressions into the lines of a block."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .elements import INDEX
from .scalars import Checked, Element, Loop, Named, Picked, Scalar, While, list_loops


def enclose(head: str, lines: Sequence[str], tail: str = "") -> str:
    inner = "\n".join(lines).replace("\n", "\n  ")
    return f"{head} {{\n  {inner}\n}}{tail}"


def quote(text: str) -> str:
    escaped = (
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:02X}"
        for byte in text.encode(errors="replace")
    )
    return f'"{"".join(escaped)}"'


class Block:
    """Equal ops are written once.

    An op's location is only a label, so that it takes its file and line from the call
    which reaches it.
    """

    def __init__(self, numbers: Iterator[int], label: str) -> None:
        self.numbers, self.label = numbers, label
        self.location = f"loc({quote(label)})"
        self.lines: list[str] = []
        self.known: dict[str | Scalar, str] = {}

    def create_name(self) -> str:
        return f"%{next(self.numbers)}"

    def append(self, op: str, location: str | None = None) -> None:
        self.lines.append(f"{op} {location or self.location}")

    def define(self, op: str) -> str:
        # Unlike a tensor, a buffer may have changed.
        if op not in self.known or op.startswith("memref.load"):
            self.known[op] = self.create_name()
            self.append(f"{self.known[op]} = {op}")
        return self.known[op]

    def emit(self, scalar: Scalar) -> str:
        """Returns the name of its value."""
        if isinstance(scalar, Named):
            return scalar.name
        if scalar not in self.known:
            if isinstance(scalar, Element):
                self.known[scalar] = self.read(scalar)
            elif isinstance(scalar, Loop):
                self.known[scalar] = self.emit_loop(scalar)
            elif isinstance(scalar, While):
                self.known[scalar] = self.emit_while(scalar)
            elif isinstance(scalar, Picked):
                loop = self.emit(scalar.operands[0])
                self.known[scalar] = f"{loop}#{scalar.position}"
            elif isinstance(scalar, Checked):
                self.known[scalar], holds = map(self.emit, scalar.operands)
                self.append(f"cf.assert {holds}, {quote(scalar.message)}")
            else:
                operands = map(self.emit, scalar.operands)
                self.known[scalar] = self.define(scalar.op.format(*operands))
        return self.known[scalar]

    def read(self, element: Element) -> str:
        at = ", ".join(map(self.emit, element.operands))
        return self.define(f"tensor.extract {element.name}[{at}] : {element.text}")

    def emit_loop(self, loop: Loop) -> str:
        first, end, step, *starts = map(self.emit, loop.operands)
        inner = Block(self.numbers, self.label)
        inner.known = dict(self.known)
        i = Named(INDEX, self.create_name())
        values = [Named(x.type, self.create_name()) for x in loop.operands[3:]]
        types = ", ".join(value.type.name for value in values)
        new = loop.step(i, *values)
        names = map(inner.emit, [new] if isinstance(new, Scalar) else new)
        inner.append(f"scf.yield {', '.join(names)} : {types}")
        pairs = (f"{x.name} = {start}" for x, start in zip(values, starts, strict=True))
        results = [self.create_name() for _ in values]
        head = f"{', '.join(results)} = scf.for {i.name} = {first} to {end} step {step}"
        head += f" iter_args({', '.join(pairs)}) -> ({types})"
        self.append(enclose(head, inner.lines))
        return results[0]

    def emit_while(self, loop: While) -> str:
        """Its regions read no index of a linalg op, so the loop must carry any."""
        starts = list(map(self.emit, loop.operands))
        types = ", ".join(x.type.name for x in loop.operands)
        before, after = (Block(self.numbers, self.label) for _ in range(2))
        tested, olds = (
            [Named(x.type, self.create_name()) for x in loop.operands] for _ in range(2)
        )
        holds, names = before.emit(loop.test(tested)), ", ".join(x.name for x in tested)
        before.append(f"scf.condition({holds}) {names} : {types}")
        arguments = (f"{x.name}: {x.type.name} {self.location}" for x in olds)
        after.lines.append(f"^bb0({', '.join(arguments)}):")
        after.append(
            f"scf.yield {', '.join(map(after.emit, loop.step(olds)))} : {types}"
        )
        pairs = (f"{x.name} = {start}" for x, start in zip(tested, starts, strict=True))
        name = self.create_name()
        head = f"{name}:{len(starts)} = scf.while ({', '.join(pairs)})"
        head = enclose(f"{head} : ({types}) -> ({types})", before.lines, " do")
        self.append(enclose(head, after.lines))
        return name


class Body(Block):
    """Of a linalg.generic. What it reads at an affine index becomes an operand."""

    def __init__(
        self,
        outer: Block,
        extents: Sequence[Any],
        are_equal: Callable[[Any, Any], bool],
    ) -> None:
        super().__init__(outer.numbers, outer.label)
        self.location = outer.location
        self.extents = {f"d{loop}": extent for loop, extent in enumerate(extents)}
        self.are_equal = are_equal
        # By the tensor's name and the index: the block's argument, and what it reads.
        self.inputs: dict[tuple[str, ...], tuple[str, Element]] = {}

    def emit_loop(self, loop: Loop) -> str:
        # Only the body itself may ask for an index.
        for index in list_loops(len(self.extents)):
            self.emit(index)
        return super().emit_loop(loop)

    def read(self, element: Element) -> str:
        at = [position.affine or "" for position in element.operands]
        # To linalg, a dimension that one loop walks has that loop's extent.
        if not all(at) or not all(
            self.are_equal(self.extents[position], size)
            for position, size in zip(at, element.shape, strict=True)
            if position in self.extents
        ):
            return super().read(element)
        key = (element.name, *at)
        if key not in self.inputs:
            self.inputs[key] = self.create_name(), element
        return self.inputs[key][0]
