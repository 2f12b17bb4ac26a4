"""The order of a schedule's steps, and how often each is drawn."""

from . import bufferizing, launching, staging, tiling, vectorizing
from .interpreter import Drawing
from .script import Script, call, passes
from .targets import Target

CLEAN_UPS = (("canonicalize",), ("cse",), ("canonicalize", "cse", "canonicalize"))
INNER_LEVELS = {"host": ("block", "forall"), "block": ("thread",)}


def clean_up(script: Script, percent: int) -> Drawing[None]:
    if script.choose.chance(percent):
        names = script.choose.pick(CLEAN_UPS)
        yield from script.apply(" and ".join(names[:2]), passes(*names))


def distribute(script: Script, target: Target, level: str) -> Drawing[None]:
    if (yield from tiling.tile_forall(script, target, level)):
        yield from tiling.fuse_producers(script, target, "scf.forall")


def loop(script: Script, target: Target, loops: list[int]) -> Drawing[None]:
    if not (yield from tiling.tile_for(script, target, loops)):
        return
    if target.level == "host" and not set(loops) & set(target.reduced):
        yield from tiling.fuse_producers(script, target, "scf.for")
    # A fill that is fused from here on would start the sum again in each trip.
    target.producers = {}
    if script.choose.chance(25):
        yield from tiling.peel(script, target)


def finish_tile(script: Script, target: Target) -> Drawing[None]:
    """Takes an op from its outermost tile to its vectors."""
    choose, splits = script.choose, False
    if choose.chance(25) and not script.launches:
        level = choose.pick(("", *INNER_LEVELS.get(target.level, ())))
        splits = yield from tiling.tile_reduction(script, target, level)
    if not splits:
        if choose.chance(55):
            yield from loop(script, target, target.reduced)
        yield from clean_up(script, 15)
        # A launch of several threads can have no copies outside their foralls.
        copies = 10 if script.launches else 35
        if choose.chance(copies) and (yield from staging.pad(script, target)):
            if choose.chance(50):
                yield from staging.hoist_pad(script, target)
            copies *= 2
        if choose.chance(copies * (1 + script.on_buffers)):
            yield from staging.promote(script, target)
        if target.level == "block" and choose.chance(90 if script.launches else 55):
            warps = choose.chance(30) and not script.launches
            yield from distribute(script, target, "warp" if warps else "thread")
            if choose.chance(35):
                yield from loop(script, target, target.reduced or target.parallel)
    if choose.chance(50):
        yield from vectorizing.vectorize(script, target)
    for producer in target.fused:
        if producer.is_structured and (script.launches or choose.chance(60)):
            yield from finish_tile(script, producer)


def schedule_op(script: Script, target: Target) -> Drawing[None]:
    choose, target.is_scheduled = script.choose, True
    outer = choose.pick(("block",) * 7 + ("forall", "fuse", "for", "parallel for", ""))
    if script.launches:
        outer = "block"
    if outer in ("block", "forall"):
        yield from distribute(script, target, outer)
    elif outer == "fuse":
        yield from tiling.tile_and_fuse(script, target)
    elif outer:
        loops = target.parallel + target.reduced * (outer == "for")
        yield from loop(script, target, loops)
    yield from clean_up(script, 20)
    if target.name == "linalg.softmax" and choose.chance(40) and not script.on_buffers:
        text = call("parts", "structured.decompose_interface %op")
        yield from script.apply("decompose_interface", target.find + text)
    else:
        yield from finish_tile(script, target)


def draw_schedule(script: Script, targets: list[Target]) -> Drawing[None]:
    choose = script.choose
    buffers = choose.pick(("", "", "", "last", "last", "first"))
    script.launches = bool(buffers) and choose.chance(35)
    if buffers == "first":
        yield from bufferizing.bufferize(script, buffers)
    # Consumers come first, so that they can fuse their producers.
    left = 3
    for target in reversed(targets):
        percent = 25 if target.name == "linalg.fill" else 85
        if left and not target.is_scheduled and choose.chance(percent):
            yield from schedule_op(script, target)
            left -= 1
    yield from clean_up(script, 50)
    if choose.chance(25):
        yield from vectorizing.vectorize_children(script)
    yield from vectorizing.lower_masks(script)
    if "scf.for " in script.ir and choose.chance(40):
        yield from clean_up(script, 70)
        yield from vectorizing.hoist_subsets(script)
    if buffers == "last":
        yield from bufferizing.bufferize(script, buffers)
    if script.on_buffers:
        if "vector.transfer" in script.ir and choose.chance(40):
            yield from vectorizing.lower_transfers(script)
        if script.launches:
            # This removes the copies of a tile to itself.
            yield from script.apply("canonicalize and cse", passes(*CLEAN_UPS[-1]))
            yield from launching.launch(script)
        yield from bufferizing.free_buffers(script)
    yield from clean_up(script, 30)
