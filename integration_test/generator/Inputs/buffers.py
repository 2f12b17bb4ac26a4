"""The bufferization dialect, linalg on views of memrefs, and memory spaces."""

import numpy as np
from elements import BF16, F16, F32, I8, I16, I32, I64, require
from loops import Loops, Subscript
from movement import Window
from pointwise import RANKS
from program import Builder, Value
from reductions import combined
from scalars import evaluate
from statements import Statements, buffer_type, random_op


def mirror_in_place(builder: Builder) -> list[Value]:
    """The destination is also read, at other positions."""
    source = builder.source(RANKS[:-1])
    nest = Loops(builder, source.shape)
    pairs = zip(nest.dims, source.shape, strict=True)
    mirrored = [Subscript(f"{n - 1} - {d}", n - 1 - d.data) for d, n in pairs]
    require(source.data.size)
    leaves = [nest.read(source, mirrored), nest.write(source, nest.kept)]
    result = nest.random_expression(leaves, source.element)
    return nest.finish([result], [nest.rows(result, nest.kept)[..., 0]])


def allocated(builder: Builder) -> list[Value]:
    choose, source = builder.choose, builder.source(RANKS)
    code, other, kind = Statements(builder), builder.alike(source), source.type
    op = random_op(builder, source.element)
    if choose.chance(50):
        copy = code.let(f"bufferization.alloc_tensor() copy({source}) : {kind}")
    else:
        empty = code.let(
            f"bufferization.alloc_tensor({code.dynamic_sizes(source)}) : {kind}"
        )
        copy = code.let(
            f"bufferization.materialize_in_destination {source} in {empty} : ({kind}, {kind}) -> {kind}"
        )
    operands = f"ins({copy}, {other} : {kind}, {kind}) outs({choose.pick((copy, other))} : {kind})"
    result = code.let(f"linalg.map {{ arith.{op} }} {operands}")
    data = evaluate(op, source.element, source.data, other.data)
    return code.finish(
        source, {result: data} | ({copy: source.data} if choose.chance(40) else {})
    )


def strided_type(value: Value) -> str:
    strides = ", ".join("?" * value.rank)
    return f"{buffer_type(value)[:-1]}, strided<[{strides}], offset: ?>>"


def update_view(builder: Builder) -> list[Value]:
    source = builder.source(RANKS[:-1])
    code, element = Statements(builder), source.element
    buffer = code.to_buffer(source)
    strided = code.let(
        f"memref.cast {buffer} : {buffer_type(source)} to {strided_type(source)}"
    )
    window = Window(builder, code.named(strided, source))
    part = builder.cast(builder.operand(element, window.shape), window.dynamic)
    kind, op = strided_type(part), random_op(builder, element)
    view = code.let(f"memref.subview {window.text} : {strided_type(source)} to {kind}")
    other = code.let(
        f"bufferization.to_buffer {part} read_only : {part.type} to {buffer_type(part)}"
    )
    operands = (
        f"ins({view}, {other} : {kind}, {buffer_type(part)}) outs({view} : {kind})"
    )
    code.say(f"linalg.map {{ arith.{op} }} {operands}")
    data = source.data.copy()
    data[window.key] = evaluate(
        op, element, data[window.key], part.data.reshape(window.sizes)
    )
    return code.finish(source, {code.to_tensor(buffer, source): data})


def histogram(builder: Builder) -> list[Value]:
    """Many threads update few elements, also narrow ones at the buffer's end."""
    choose, element = (
        builder.choose,
        builder.choose.pick((I32, F32, F16, BF16, I8, I16, I64)),
    )
    count, size = max(choose.size(257), 1), choose.pick((3, 1, 4, 5, 33))
    terms, bins = builder.operand(element, [count]), builder.operand(element, [size])
    keys = builder.argument(I32, choose.generator().integers(size, size=count))
    ops = {
        "addi": "addi",
        "maxs": "maxsi",
        "minu": "minui",
        "ori": "ori",
        "andi": "andi",
    }
    if element.is_float:
        ops = {"addf": "addf", "maximumf": "maximumf"}
    code, op = Statements(builder), choose.pick(list(ops))
    buffer, i = code.to_buffer(bins), builder.name()
    code.say(f"scf.forall ({i}) in ({code.size(terms, 0)}) {{")
    term = code.let(f"tensor.extract {terms}[{i}] : {terms.type}")
    key = code.let(f"tensor.extract {keys}[{i}] : {keys.type}")
    at = code.let(f"arith.index_cast {key} : i32 to index")
    code.let(
        f"memref.atomic_rmw {op} {term}, {buffer}[{at}] : ({element}, {buffer_type(bins)}) -> {element}"
    )
    code.say("}")
    rows = [np.append(terms.data[keys.data == k], bins.data[k]) for k in range(size)]
    data = np.array([combined(ops[op], element, row) for row in rows])
    return code.finish(bins, {code.to_tensor(buffer, bins): data})


def exchange(builder: Builder) -> list[Value]:
    """Each block reverses a row, through a tile that its threads share."""
    source = builder.source((2,))
    rows, count = source.shape
    require(0 < count <= 2048 and rows <= 64)
    source = builder.cast(source, [source.is_dynamic(0), False])
    code, dest = Statements(builder), builder.alike(source)
    row = builder.tensor(source.element, np.zeros(count), [False])
    cell = f"tensor<1x{source.element}>"

    def copy_row(origin: str, target: str, reverses: bool) -> str:
        def copy_element(at: list[str], _: Value) -> tuple[str, str, str]:
            index = at[0]
            if reverses:
                index = code.let(
                    f"arith.subi {code.constant(count - 1)}, {index} : index"
                )
            part = code.let(
                f"tensor.extract_slice {origin}[{index}] [1] [1] : {row.type} to {cell}"
            )
            return part, cell, f"[{at[0]}] [1] [1]"

        return code.forall(
            [count], [1], code.named(target, row), copy_element, "thread"
        )

    def reverse_row(at: list[str], shared: Value) -> tuple[str, str, str]:
        window = f"[{at[0]}, 0] [1, {count}] [1, 1]"
        origin, target = (
            code.let(
                f"tensor.extract_slice {whole}{window} : {source.type} to {row.type}"
            )
            for whole in (source, shared)
        )
        space = "{memory_space = #gpu.address_space<workgroup>}"
        tile = code.let(f"bufferization.alloc_tensor() {space} : {row.type}")
        early = code.choose.chance(50)
        return (
            copy_row(copy_row(origin, tile, early), target, not early),
            row.type,
            window,
        )

    name = code.forall([code.size(source, 0)], [1], dest, reverse_row, "block")
    return code.finish(source, {name: source.data[:, ::-1]})
