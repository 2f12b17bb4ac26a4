"""Tensors and buffers that share memory, on the host and inside mapped blocks."""

from collections.abc import Callable

import numpy as np
from destinations import write_through_tensor
from elements import BF16, F16, F32, F64, I8, I16, I32, I64, require
from memory import Buffer, Memory, Tensor
from program import Builder, Value, commas
from statements import Statements, buffer_type

ELEMENTS = (I32, I32, F32, F32, I8, I16, I64, F16, BF16, F64)


def traffic(code: Memory) -> list[Tensor]:
    inputs = len(code.tensors)
    actions: list[Callable[[], object]] = [code.write, code.new_buffer, code.snapshot]
    actions *= 2
    actions += [code.update, code.new_alias, lambda: write_through_tensor(code)]
    code.new_buffer()
    for _ in range(code.choose.pick((2, 1, 3, 4, 6))):
        code.choose.pick(actions)()
    return code.observed(inputs)


def host_aliases(builder: Builder) -> list[Value]:
    choose = builder.choose
    if builder.pool and choose.chance(60):
        source = builder.source((2,))
    else:
        source = builder.fresh(choose.pick(ELEMENTS), choose.shape(2, 1000))
    require(0 < source.data.size <= 4000)
    code = Memory(builder, source)
    code.tensors += [
        Tensor(v.name, v.data[None]) for v in (source, builder.alike(source))
    ]
    return code.finish(
        source, {tensor.name: tensor.data[0] for tensor in traffic(code)}
    )


class BlockMemory(Memory):
    """The code of a block, which owns one slab of each outer tensor and buffer."""

    origins = ("argument", "argument", "alloc", "empty", "copy", "read_only", "alloc")
    space = "#gpu.address_space<workgroup>"

    def __init__(self, builder: Builder, like: Value, blocks: int) -> None:
        super().__init__(builder, like)
        self.outside, self.block, self.depth = Statements(builder), builder.name(), 1
        self.whole = builder.tensor(
            like.element, np.zeros((blocks, *like.shape)), [False] * 3
        )
        self.globals = ""

    def slab(self, whole: str) -> tuple[str, str]:
        rows, columns = self.like.shape
        kind = f"{buffer_type(self.like)[:-1]}, strided<[{columns}, 1], offset: ?>>"
        place = f"[{self.block}, 0, 0] [1, {rows}, {columns}] [1, 1, 1]"
        return self.let(
            f"memref.subview {whole}{place} : {buffer_type(self.whole)} to {kind}"
        ), kind

    def corner(self) -> Tensor:
        """A tensor whose rows need not be contiguous."""
        (rows, columns), stride = self.like.shape, self.choose.pick((1, 1, 2))
        spare = self.choose.pick((3, 0, 1))
        whole = self.builder.fresh(
            self.element, [len(self.whole.data), rows, stride * columns + spare]
        )
        place = f"[{self.block}, 0, {spare}] [1, {rows}, {columns}] [1, 1, {stride}]"
        name = self.let(
            f"tensor.extract_slice {whole}{place} : {whole.type} to {self.type}"
        )
        return Tensor(name, whole.data[..., spare::stride])

    def argument(self) -> Buffer:
        data = self.builder.random_data(self.element, self.whole.shape)
        value = self.builder.argument(self.element, data, self.whole.dynamic)
        value.after = value.data.copy()
        name, kind = self.slab(value.name)
        self.buffers.append(Buffer(name, value.after, kind))
        return self.buffers[-1]

    def read_only(self) -> Buffer:
        # Only an outer tensor is known to lie in the space that the type names.
        buffer = self.lend(self.corner())
        if "strided" in buffer.type or self.choose.chance(40):
            return buffer
        flat = f"memref<{self.like.data.size}x{self.element}>"
        row = self.let(
            f"memref.collapse_shape {buffer} [[0, 1]] : {buffer.type} into {flat}"
        )
        shape = f"[[0, 1]] output_shape {list(self.like.shape)}"
        buffer.name = self.let(
            f"memref.expand_shape {row} {shape} : {flat} into {buffer.type}"
        )
        return buffer

    def allocate(self) -> str:
        if not self.choose.chance(30):
            return super().allocate()
        name, kind = (
            self.builder.name().replace("%", "@"),
            self.memref(self.like, self.space),
        )
        self.globals += f'memref.global "private" {name} : {kind} = uninitialized\n'
        return f"memref.get_global {name} : {kind}"

    def open_loops(self, ends: list[str]) -> tuple[list[str], list[str]]:
        if self.choose.chance(40):
            return super().open_loops(ends)
        at = [self.builder.name() for _ in ends]
        self.say(f"scf.forall ({commas(at)}) in ({commas(self.like.shape)}) {{")
        return at, ["} {mapping = [#gpu.thread<y>, #gpu.thread<x>]}"]

    def may_read_while_writing(self, source: Buffer, target: Buffer) -> bool:
        return source is target or source.allocation is not target.allocation


def block_aliases(builder: Builder) -> list[Value]:
    choose, element = builder.choose, builder.choose.pick(ELEMENTS)
    shape, blocks = (
        (choose.pick((1, 2, 3, 4)), choose.pick((8, 5, 32, 33, 1))),
        choose.pick((2, 1, 5)),
    )
    code = BlockMemory(
        builder, builder.tensor(element, np.zeros(shape), [False] * 2), blocks
    )
    code.tensors += [code.corner(), code.corner()]
    results, outside, whole = {}, code.outside, code.whole
    for tensor in traffic(code)[-3:]:
        buffer = outside.let(f"memref.alloc() : {buffer_type(whole)}")
        results[buffer] = np.empty_like(tensor.data)
        name, kind = code.slab(buffer)
        code.store_all(tensor, Buffer(name, results[buffer], kind))
    outside.say(f"scf.forall ({code.block}) in ({blocks}) {{")
    outside.lines += code.lines
    outside.say("} {mapping = [#gpu.block<x>]}")
    results = {
        outside.to_tensor(buffer, whole): data for buffer, data in results.items()
    }
    return outside.finish(whole, results, code.globals)
