"""One-Shot Bufferize, and the passes that move and free its buffers."""

import re

from .interpreter import HANDLE, Drawing
from .script import FUNCTION, Script, call, parent, passes, patterns


def keeps_layouts(ir: str) -> bool:
    """Upstream returns a strided view as the identity layout, with no copy."""
    return not re.search(r"memref\.cast .*strided.* to memref<(?!.*strided)", ir)


def bufferize(script: Script, when: str) -> Drawing[bool]:
    choose = script.choose
    if choose.chance(40):
        yield from script.apply(
            "eliminate-empty-tensors", passes("eliminate-empty-tensors")
        )
    # A masked write that needs a copy is refused while it is in a vector.mask.
    if "vector.mask " in script.ir and choose.chance(70):
        name = "lower_masked_transfers"
        yield from script.apply(name, patterns(f"vector.{name}"))
    layout = "layout{IdentityLayoutMap} " * choose.chance(80)
    copy = "linalg.copy" if choose.chance(25) else "memref.copy"
    options = f'{{bufferize_function_boundaries = true, memcpy_op = "{copy}"}}'
    text = FUNCTION + parent("module", "function", "builtin.module")
    text += call("new", f"bufferization.one_shot_bufferize {layout}%module {options}")
    return (yield from script.apply(f"one_shot_bufferize {when}", text, keeps_layouts))


def free_buffers(script: Script) -> Drawing[None]:
    choose = script.choose
    if choose.chance(25):
        text = f"transform.bufferization.buffer_loop_hoisting %function : {HANDLE}\n"
        yield from script.apply("buffer_loop_hoisting", FUNCTION + text)
    if choose.chance(45):
        name = choose.pick(
            ("buffer-deallocation-pipeline", "ownership-based-buffer-deallocation")
        )
        yield from script.apply(name, passes(name))
