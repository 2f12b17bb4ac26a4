"""Turns the foralls over blocks and threads into gpu.launch ops."""

import re
from math import prod

from choices import Choices

from .interpreter import Drawing
from .nesting import Forall, foralls
from .script import Script, call, match

ACCESSES = re.compile(r"linalg\.|memref\.(copy|alloc)|transfer_|(load|store) ")


def block_sizes(choose: Choices, block: Forall) -> list[int] | None:
    """The threads that the block's inner foralls need; None if it cannot have any."""
    inner = [loop for loop in foralls(block.text) if not loop.is_outermost]
    rest, sizes, linear = block.text, [1, 1, 1], 1
    for loop in inner:
        # Upstream lets every lane of a warp do all of the warp's work.
        if loop.level != "thread" or not loop.trips:
            return None
        rest = rest.replace(loop.text, "")
        for name, trips in zip(loop.dimensions, loop.trips, strict=True):
            if name in "xyz":
                sizes["xyz".index(name)] = max(sizes["xyz".index(name)], trips)
        linear = max(linear, prod(loop.trips))
    # Likewise every thread does what lies between the foralls, which would race.
    if ACCESSES.search(rest):
        return None
    sizes[0] = max(sizes[0], -(-linear // (sizes[1] * sizes[2])))
    if choose.chance(30):
        sizes[0] = -(-sizes[0] // 32) * 32
    return sizes if prod(sizes) <= 1024 and sizes[2] <= 64 else None


def launch(script: Script) -> Drawing[None]:
    # From the last, so that the places of those before it stay.
    for place, block in reversed(list(enumerate(foralls(script.ir)))):
        if block.level != "block" or not block.is_outermost or not block.trips:
            continue
        # For a linear mapping, upstream launches too few blocks.
        if any("linear" in name for name in block.dimensions):
            continue
        step = "gpu.map_forall_to_blocks"
        text = match("all", 'ops{["scf.forall"]}')
        text += call("each", "split_handle %all", len(foralls(script.ir)))
        text += call("launch", f"{step} %each#{place} generate_gpu_launch")
        if len(foralls(block.text)) > 1:
            if not (sizes := block_sizes(script.choose, block)):
                continue
            step = "gpu.map_nested_forall_to_threads"
            text += call("mapped", f"{step} %launch block_dims = {sizes}")
        yield from script.apply(step, text)
