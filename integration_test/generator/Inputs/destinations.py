"""Writes into a buffer through a writable tensor and the views of that tensor."""

from collections.abc import Sequence

import numpy as np
from elements import Array, require
from memory import Buffer, Memory
from movement import Window
from program import Value


class Destination:
    """A tensor, and the part of a buffer in which a write to it must land."""

    def __init__(self, code: Memory, buffer: Buffer) -> None:
        self.code, self.builder, self.choose = code, code.builder, code.choose
        text = f"bufferization.to_tensor {buffer} restrict writable : {buffer.type} to {code.type}"
        self.tensor = code.named(code.let(text), code.like)
        self.place = buffer.data
        # Collapsing any other tensor may need a copy.
        self.is_contiguous = "strided" not in buffer.type

    def step(self, text: str, place: Array, dynamic: Sequence[bool]) -> None:
        view = self.builder.tensor(self.tensor.element, place[0], dynamic)
        self.code.say(f"{view} = {text} {view.type}")
        self.tensor, self.place = view, place

    def cast(self) -> None:
        dynamic = [self.choose.chance(50) for _ in self.tensor.shape]
        self.step(
            f"tensor.cast {self.tensor} : {self.tensor.type} to", self.place, dynamic
        )

    def collapse(self) -> None:
        old = self.tensor
        if self.is_contiguous and old.rank > 1:
            text = f"tensor.collapse_shape {old} {[list(range(old.rank))]} : {old.type} into"
            self.step(
                text, self.place.reshape(len(self.place), -1), [any(old.dynamic or ())]
            )

    def expand(self) -> None:
        old = self.tensor
        if old.rank and not any(old.dynamic or ()):
            *outer, size = old.shape
            factor = self.choose.pick([k for k in range(1, 9) if size % k == 0])
            shape = [*outer, size // factor, factor]
            groups = [[i] for i in range(len(outer))] + [[len(outer), len(outer) + 1]]
            text = f"tensor.expand_shape {old} {groups} output_shape {shape} : {old.type} into"
            self.step(
                text, self.place.reshape(len(self.place), *shape), [False] * len(shape)
            )

    def slice(self) -> None:
        if self.tensor.rank:
            window = Window(self.builder, self.tensor)
            require(all(window.sizes))
            place = self.place[:, *window.key].reshape(len(self.place), *window.shape)
            self.step(
                f"tensor.extract_slice {window.text} : {self.tensor.type} to",
                place,
                window.dynamic,
            )
            self.is_contiguous = False

    def materialize(self, source: str, target: Value) -> str:
        kind = target.type
        return self.code.let(
            f"bufferization.materialize_in_destination {source} in {target} : ({kind}, {kind}) -> {kind}"
        )

    def write(self) -> None:
        """At once, in each trip of a loop that carries the tensor, or a row a trip."""
        code, tensor = self.code, self.tensor
        source = self.builder.fresh(tensor.element, tensor.shape)
        source = self.builder.cast(source, tensor.dynamic)
        form = self.choose.pick(("once", "once", "loop", "rows"))
        trips = (
            tensor.shape[0]
            if form == "rows" and tensor.rank
            else self.choose.pick((1, 2, 0))
        )

        def trip(at: list[str], carried: Value) -> str:
            if form != "rows" or not tensor.rank:
                return self.materialize(source.name, carried)
            rest = range(1, tensor.rank)
            sizes = [
                code.size(source, i) if tensor.is_dynamic(i) else tensor.shape[i]
                for i in rest
            ]
            lists = ([at[0], *[0 for _ in rest]], [1, *sizes], [1] * tensor.rank)
            place = " ".join(f"[{', '.join(map(str, numbers))}]" for numbers in lists)
            row = self.builder.tensor(
                tensor.element, np.zeros(tensor.shape[1:]), (tensor.dynamic or ())[1:]
            )
            part, target = (
                code.let(
                    f"tensor.extract_slice {whole}{place} : {tensor.type} to {row.type}"
                )
                for whole in (source, carried)
            )
            written = self.materialize(part, code.named(target, row))
            return code.let(
                f"tensor.insert_slice {written} into {carried}{place} : {row.type} into {tensor.type}"
            )

        if form == "once":
            self.materialize(source.name, tensor)
        else:
            code.nest(
                [(code.constant(0), code.number(trips), code.constant(1))], tensor, trip
            )
        if form == "once" or trips:
            self.place[...] = source.data


def write_through_tensor(code: Memory) -> None:
    buffer = code.buffer(writable=True)
    if buffer.allocation.has_tensor:
        buffer = code.new_buffer(code.choose.pick(("argument", "alloc")))
    buffer.allocation.has_tensor = buffer.allocation.is_restricted = True
    destination = Destination(code, buffer)
    if code.choose.chance(25):
        # What is written to a copy must not reach the buffer.
        code.updated(code.alloc_tensor(destination.tensor), buffer.data)
        return
    views = (
        destination.cast,
        destination.collapse,
        destination.expand,
        destination.slice,
    )
    for _ in range(code.choose.pick((1, 1, 2, 3, 0))):
        code.choose.pick(views)()
    assert np.shares_memory(destination.place, buffer.data)
    destination.write()
