"""Tiling into foralls and loops, fusion of producers, and peeling."""

from collections.abc import Sequence

from choices import Choices
from program import commas

from .interpreter import HANDLE, Drawing
from .script import Script, annotate, call, match, parent, signature
from .targets import Target

TILE_SIZES = (1, 2, 3, 4, 4, 5, 7, 8, 8, 16, 16, 16, 24, 32, 32, 64, 64, 128, 256, 1024)
# A loop that the host runs may launch kernels in each trip.
MOST_TRIPS = {"host": 16, "forall": 16, "block": 64, "warp": 8, "thread": 256}


def ceildiv(a: int, b: int) -> int:
    return -(-a // b)


def draw_sizes(
    choose: Choices, target: Target, loops: Sequence[int], trips: int
) -> list[int]:
    """Tile sizes for one or more of `loops`, and zero for the rest."""
    sizes = [0] * len(target.bounds)
    for loop in sorted(choose.shuffled(loops), key=lambda d: target.bounds[d] == 1):
        bound = target.bounds[loop]
        if any(sizes) and choose.chance(25 if bound > 1 else 85):
            continue
        least = ceildiv(bound, trips)
        most = 2 * bound if choose.chance(15) else bound - 1
        fitting = [size for size in TILE_SIZES if least <= size <= most]
        even = [size for size in fitting if bound % size == 0]
        sizes[loop] = choose.pick((choose.chance(35) and even) or fitting or [least])
        trips //= ceildiv(bound, sizes[loop])
    return sizes


def count(sizes: Sequence[int]) -> int:
    return sum(size > 0 for size in sizes)


def draw_mapping(choose: Choices, level: str, rank: int) -> str:
    names = list("xyz"[:rank])
    if rank > 3 or choose.chance(15):
        names = [f"linear_dim_{i}" for i in range(rank)]
    names = choose.shuffled(names) if choose.chance(25) else names[::-1]
    return f"mapping = [{commas([f'#gpu.{level}<{name}>' for name in names])}]"


def divide(target: Target, counts: Sequence[int]) -> None:
    for loop, parts in enumerate(counts):
        if parts:
            target.bounds[loop] = ceildiv(target.bounds[loop], parts)
            # The parts of a tile have sizes that only its own trip knows.
            target.is_bounded[loop] &= target.level == "host" and not target.depth
            target.may_be_empty = True


def tile_forall(script: Script, target: Target, level: str) -> Drawing[bool]:
    choose, loops = script.choose, target.parallel
    # Upstream maps a forall to a launch only if its bounds are constants.
    by_count = choose.chance(70 if script.launches and level != "block" else 30)
    # An empty tile of a window would have a negative size.
    by_count &= not target.sliding
    if not loops:
        return False
    sizes = draw_sizes(choose, target, loops, MOST_TRIPS[level])
    kind = "num_threads" if by_count else "tile_sizes"
    if by_count:
        spare = choose.chance(20)
        pairs = zip(target.bounds, sizes, strict=True)
        sizes = [size and ceildiv(bound, size) for bound, size in pairs]
        sizes[sizes.index(max(sizes))] += spare
    text = f"structured.tile_using_forall %op {kind} {sizes}"
    if level != "forall":
        text += f" ({draw_mapping(choose, level, count(sizes))})"
    step = f"tile_using_forall {kind}, {level.replace('forall', 'unmapped')}"
    if not (yield from script.apply(step, target.find + call("tiled", text, 2))):
        return False
    if by_count:
        divide(target, sizes)
    else:
        target.narrow(sizes)
    target.level, target.depth = level, 0
    return True


def tile_for(script: Script, target: Target, loops: Sequence[int]) -> Drawing[bool]:
    choose = script.choose
    # Upstream tiles a softmax along its own axis as if each tile were a row.
    loops = [d for d in loops if target.is_structured or d not in target.reduced]
    if not loops:
        return False
    trips = MOST_TRIPS["host"] * (1 if target.level in ("host", "forall") else 4)
    sizes = draw_sizes(choose, target, loops, trips)
    step, text = "tile_using_for", f"structured.tile_using_for %op tile_sizes {sizes}"
    if count(sizes) > 1 and choose.chance(50):
        step += " interchange"
        text += f" interchange = {choose.shuffled(range(len(sizes)))}"
    text = target.find + call("tiled", text, 1 + count(sizes))
    if not (yield from script.apply(step, text)):
        return False
    target.narrow(sizes)
    target.depth += count(sizes)
    return True


def peel(script: Script, target: Target) -> Drawing[bool]:
    # Upstream runs a peeled first trip even if the loop has none.
    front = script.choose.chance(25) and not target.may_be_empty
    loop = '!transform.op<"scf.for">'
    text = target.find + parent("loop", "op", "scf.for")
    text += f"%for = transform.cast %loop : {HANDLE} to {loop}\n"
    text += f"%parts:2 = transform.loop.peel %for {{peel_front = {str(front).lower()}}}"
    text += f" : ({loop}) -> ({HANDLE}, {HANDLE})\n"
    return (yield from script.apply("loop.peel", text))


def tile_reduction(script: Script, target: Target, level: str) -> Drawing[bool]:
    """Partial results in an scf.for if `level` is empty, else in a forall."""
    choose = script.choose
    # Upstream leaves linalg.index as the position within a part.
    if not target.is_structured or "linalg.index" in target.op.text:
        return False
    if script.on_buffers or target.sliding or not target.reduced:
        return False
    loop = choose.pick(target.reduced)
    sizes = draw_sizes(choose, target, [loop], 8 if level else 16)
    step = f"tile_reduction_using_{'forall' if level else 'for'}"
    text = f"structured.{step} %op by tile_sizes = {sizes}"
    if level:
        sizes[loop] = ceildiv(target.bounds[loop], sizes[loop])
        text = f"structured.{step} %op by num_threads = {sizes}"
        if level != "forall":
            text += f" {draw_mapping(choose, level, 1)}"
    fills, name = len(target.op.results), script.new_label()
    text = target.find + call("parts", text, fills + 3)
    if not (yield from script.apply(step, text + annotate(f"parts#{fills}", name))):
        return False
    target.label = name
    if level:
        divide(target, sizes)
        target.level, target.depth = level, 0
    else:
        target.narrow(sizes)
        target.reduced.remove(loop)
        target.depth += 1
    return True


def fuse_producers(script: Script, target: Target, loop: str) -> Drawing[None]:
    """Into the `loop` that has just been made, which must be over parallel loops."""
    for i, producer in target.producers.items():
        # Where a producer has other uses, upstream hands them the tiles, which need
        # not cover it. Of several results, it takes the first one's destination.
        if script.on_buffers or not producer.has_one_use or script.choose.chance(15):
            continue
        if producer.is_scheduled and producer not in target.fused:
            continue
        name = script.new_label()
        text = target.find + parent("loop", "op", loop)
        text += match("producer", f"attributes {{{producer.label}}}")
        text += "%fused:2 = transform.structured.fuse_into_containing_op "
        text += f"%producer into %loop {signature(2, 2)}\n{annotate('fused#0', name)}"
        kind = {"linalg.fill": "fill", "tensor.pad": "pad"}.get(producer.name, "other")
        if not (yield from script.apply(f"fuse_into_containing_op {kind}", text)):
            continue
        if producer not in target.fused:
            target.fused.append(producer)
        producer.label, producer.is_scheduled = name, True
        producer.level, producer.depth = target.level, target.depth
        producer.may_be_empty = target.may_be_empty
        operand = target.operands[i]
        spans = zip(operand.subscripts, target.extents(operand), strict=True)
        for (own,), (loops, extent) in zip(
            producer.operands[-1].subscripts, spans, strict=True
        ):
            producer.bounds[own] = extent
            producer.is_bounded[own] = len(loops) == 1 and target.is_bounded[loops[0]]
        if producer.is_structured:
            yield from fuse_producers(script, producer, loop)


def tile_and_fuse(script: Script, target: Target) -> Drawing[bool]:
    choose = script.choose
    # In a loop over a reduction, upstream would fuse the fill that starts it.
    if script.on_buffers or not target.parallel or not target.is_structured:
        return False
    sizes = draw_sizes(choose, target, target.parallel, MOST_TRIPS["host"])
    forall = choose.chance(50)
    options = ["use_forall"] * forall + ["apply_cleanup"] * choose.chance(30)
    text = f"structured.fuse %op tile_sizes {sizes} {{{commas(options)}}}"
    text = target.find + call("tiled", text, 1 + (1 if forall else count(sizes)))
    if not (yield from script.apply("structured.fuse", text)):
        return False
    target.narrow(sizes)
    target.level, target.depth = ("forall", 0) if forall else ("host", count(sizes))
    # A producer and its fused copy now have one label.
    left = list(target.producers.values())
    while left:
        left[-1].is_scheduled = True
        left.extend(left.pop().producers.values())
    target.producers = {}
    return True
