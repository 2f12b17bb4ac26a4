"""Copies of a tile's operands: padded, hoisted, or in workgroup memory."""

import re
from math import prod

from program import commas

from .interpreter import HANDLE, Drawing
from .nesting import foralls
from .script import Script, call
from .targets import Target
from .tiling import ceildiv

WORKGROUP = "#gpu.address_space<workgroup>"
# Of one op. The smallest chip has 64 KiB.
MOST_SHARED_BYTES = 16_384
COPIES = ("bufferization.materialize_in_destination",) * 2 + ("linalg.copy", "none")


def zeros_are_neutral(target: Target) -> bool:
    """Upstream pads a reduction with the value it is given, whatever the body."""
    loops = target.op.loops
    if not loops or target.sliding:
        return False
    ops = [re.findall(r"= ([\w.]+)", line)[0] for line in loops.lines]
    ops = [op for op in ops if not op.startswith("arith.ext")]
    sums = (["arith.addf"], ["arith.addi"])
    products = (["arith.mulf", "arith.addf"], ["arith.muli", "arith.addi"])
    # A factor that is not padded could be infinite.
    is_whole = all(
        {loop for named in target.operands[i].subscripts for loop in named}
        >= set(target.reduced)
        for i in target.inputs
    )
    return is_whole and ops in (sums, products)[len(target.inputs) > 1]


def pad(script: Script, target: Target) -> Drawing[bool]:
    choose = script.choose
    loops = list(target.parallel) + target.reduced * zeros_are_neutral(target)
    loops = sorted(d for d in loops if target.is_bounded[d] and d not in target.sliding)
    if script.on_buffers or not target.op.loops or target.divides or not loops:
        return False
    elements = [operand.value.element for operand in target.operands]
    zeros = [f"{'0.0' if kind.is_float else '0'} : {kind}" for kind in elements]
    nofold = [int(choose.chance(60 if i < 2 else 20)) for i in range(len(elements))]
    multiples = [1] * len(loops)
    text = "structured.pad %op"
    if choose.chance(40):
        multiples = [
            choose.pick((1, 2, 4, 8, 16)[: 9 // len(loops) + 2]) for _ in loops
        ]
        text += f" pad_to_multiple_of {multiples}"
    copy = choose.pick(COPIES)
    text += (
        f" {{padding_values = [{commas(zeros)}], padding_dimensions = {loops}, "
        f'nofold_flags = {nofold}, copy_back_op = "{copy}"}}'
    )
    step = f"pad, copy back by {copy.rpartition('.')[2]}"
    if not (yield from script.apply(step, target.find + call("padded", text, 3))):
        return False
    for loop, multiple in zip(loops, multiples, strict=True):
        target.bounds[loop] = ceildiv(target.bounds[loop], multiple) * multiple
    target.producers = {}
    return True


def find_pad(target: Target, operand: int) -> str:
    kind = '!transform.op<"tensor.pad">'
    return (
        target.find
        + call("maker", f"get_producer_of_operand %op[{operand}]")
        + f"%checked = transform.cast %maker : {HANDLE} to {kind}\n"
        + f"%pad = transform.cast %checked : {kind} to {HANDLE}\n"
    )


def hoist_pad(script: Script, target: Target) -> Drawing[None]:
    if not target.depth or not target.inputs:
        return
    loops = 1 + script.choose.below(target.depth)
    text = find_pad(target, script.choose.pick(target.inputs))
    text += call("hoisted", f"structured.hoist_pad %pad by {loops} loops")
    dynamic = script.ir.count("tensor.empty(%")
    yield from script.apply("hoist_pad", text)
    # The hoisted copy has a tile for each trip.
    if script.ir.count("tensor.empty(%") > dynamic:
        target.is_bounded = [False] * len(target.bounds)


def small_operands(script: Script, target: Target) -> list[int]:
    """Some operands whose tiles fit in workgroup memory."""
    chosen, room = [], MOST_SHARED_BYTES
    for i, operand in enumerate(target.operands):
        size = prod(target.extents(operand)) * ceildiv(operand.value.element.bits, 8)
        fits = operand.value.rank and size <= room
        if fits and script.choose.chance(80 if i in target.inputs else 20):
            chosen.append(i)
            room -= size
    return chosen


def shares_only_in_blocks(ir: str) -> bool:
    """An operand that is the same in all tiles is promoted where the host makes it."""
    blocks = [loop.text for loop in foralls(ir) if loop.level == "block"]
    return ir.count(WORKGROUP) == sum(text.count(WORKGROUP) for text in blocks)


def promote(script: Script, target: Target) -> Drawing[None]:
    # A kernel that has workgroup memory needs a constant bound on all its temporaries.
    if target.level != "block" or not target.op.loops or not target.has_bounded_tiles:
        return
    choose, operands = script.choose, small_operands(script, target)
    if script.on_buffers and operands:
        space = choose.pick(
            ("mapping = [#gpu.memory_space<workgroup>]", f"memory_space = {WORKGROUP}")
        )
        text = f"structured.promote %op {{operands_to_promote = {operands}, {space}}}"
        yield from script.apply("promote", target.find + call("promoted", text))
        return
    for i in operands:
        step, value = "promote_tensor", "!transform.any_value"
        text = (
            f"{target.find}%tensor = transform.get_operand %op[{i}] "
            f": ({HANDLE}) -> {value}\n%promoted = "
            f"transform.structured.promote_tensor to {WORKGROUP} %tensor : {value}\n"
        )
        if "tensor.pad" in script.ir and choose.chance(30):
            step = "bufferize_to_allocation"
            text = f"{find_pad(target, i)}%buffer, %new = transform.structured.{step} "
            text += f"%pad {{memory_space = {WORKGROUP}}} : {HANDLE}\n"
        if (yield from script.apply(step, text, shares_only_in_blocks)):
            target.producers.pop(i, None)
