"""Several statements that make one step, with the loops around them."""

from collections.abc import Callable, Sequence

from elements import Array, Element
from program import Builder, Op, Value, commas
from scalars import FLOAT_OPS, INTEGER_OPS


def random_op(builder: Builder, element: Element) -> str:
    return builder.choose.pick(list(FLOAT_OPS if element.is_float else INTEGER_OPS))


def buffer_type(value: Value) -> str:
    return value.type.replace("tensor", "memref")


class Statements:
    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.choose = builder.choose
        self.lines: list[str] = []
        self.depth = 0

    def say(self, text: str) -> None:
        self.depth -= text.startswith("}")
        self.lines.append("  " * self.depth + text)
        self.depth += text.endswith("{")

    def let(self, text: str) -> str:
        name = self.builder.name()
        self.say(f"{name} = {text}")
        return name

    def constant(self, number: int) -> str:
        return self.let(f"arith.constant {number} : index")

    def number(self, number: int) -> str:
        """An index that may be known only at run time."""
        if self.builder.is_dynamic():
            return self.builder.extent(number).name
        return self.constant(number)

    def size(self, tensor: Value, axis: int) -> str:
        if not tensor.is_dynamic(axis):
            return self.constant(tensor.shape[axis])
        return self.let(f"tensor.dim {tensor}, {self.constant(axis)} : {tensor.type}")

    def dynamic_sizes(self, tensor: Value) -> str:
        axes = filter(tensor.is_dynamic, range(tensor.rank))
        return commas([self.size(tensor, axis) for axis in axes])

    def named(self, name: str, like: Value) -> Value:
        return Value(name, like.element, like.data, like.dynamic)

    def to_buffer(self, tensor: Value) -> str:
        """A new buffer with the tensor's elements."""
        kind = buffer_type(tensor)
        buffer = self.let(f"memref.alloc({self.dynamic_sizes(tensor)}) : {kind}")
        self.say(
            f"bufferization.materialize_in_destination {tensor} in writable {buffer} "
            f": ({tensor.type}, {kind}) -> ()"
        )
        return buffer

    def to_tensor(self, buffer: str, like: Value) -> str:
        access = self.choose.pick(("restrict", "restrict writable"))
        types = f"{buffer_type(like)} to {like.type}"
        return self.let(f"bufferization.to_tensor {buffer} {access} : {types}")

    def nest(
        self,
        ranges: Sequence[tuple[str, str, str]],
        dest: Value,
        body: Callable[[list[str], Value], str],
        at: Sequence[str] = (),
    ) -> str:
        """Loops that hand `dest` from one trip of `body` to the next."""
        if not ranges:
            return body(list(at), dest)
        first, end, step = ranges[0]
        index, carried = self.builder.name(), self.named(self.builder.name(), dest)
        result = self.let(
            f"scf.for {index} = {first} to {end} step {step} "
            f"iter_args({carried} = {dest}) -> {dest.type} {{"
        )
        last = self.nest(ranges[1:], carried, body, [*at, index])
        self.say(f"scf.yield {last} : {dest.type}")
        self.say("}")
        return result

    def forall(
        self,
        ends: Sequence[object],
        steps: Sequence[int],
        dest: Value,
        body: Callable[[list[str], Value], tuple[str, str, str]],
        mapping: str = "",
    ) -> str:
        """`body` gives a part of `dest`, its type and its place."""
        at = [self.builder.name() for _ in ends]
        shared = self.named(self.builder.name(), dest)
        result = self.let(
            f"scf.forall ({commas(at)}) = ({commas([0] * len(at))}) to ({commas(ends)}) "
            f"step ({commas(steps)}) shared_outs({shared} = {dest}) -> {dest.type} {{"
        )
        part, kind, place = body(at, shared)
        self.say("scf.forall.in_parallel {")
        self.say(
            f"tensor.parallel_insert_slice {part} into {shared}{place} "
            f": {kind} into {dest.type}"
        )
        self.say("}")
        axes = commas([f"#gpu.{mapping}<{axis}>" for axis in "zyx"[-len(at) :]])
        self.say(f"}} {{mapping = [{axes}]}}" if mapping else "}")
        return result

    def finish(
        self, like: Value, results: dict[str, Array], functions: str = ""
    ) -> list[Value]:
        """`results` are tensors of the type of `like`, by name."""
        values = [
            Value(name, like.element, like.element.exact(data), like.dynamic)
            for name, data in results.items()
        ]
        self.builder.ops.append(Op(values, "\n  ".join(self.lines), functions))
        return values
