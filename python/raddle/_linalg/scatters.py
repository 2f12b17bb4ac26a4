"""Updates of places that data decide."""

from collections.abc import Callable

from .blocks import Block, enclose
from .elements import INDEX
from .function import Shape, Tensor
from .scalars import Index, Named, Scalar
from .shapes import ZERO, is_one


def scatter(
    dest: Tensor,
    extents: Shape,
    locate: Callable[[Index], Index],
    update: Callable[[Index, Scalar], Scalar],
    is_kept: Callable[[Index], Scalar] | None = None,
) -> Tensor:
    """For each `at` within `extents`, in order: `dest[locate(at)] = update(at, old)`.

    Raddle makes these loops parallel, and keeps the order of updates that meet. A place
    outside fails when the program runs, unless `is_kept(at)` is false.
    """
    function, text = dest.function, dest.text
    extents = [function.simplify(extent) for extent in extents]
    if any(function.are_equal(extent, 0) for extent in extents):
        return dest
    at = [ZERO if is_one(n) else Named(INDEX, function.create_name()) for n in extents]
    loops = [
        (i.name, function.emit(function.get_scalar(extent)), function.create_name())
        for i, extent in zip(at, extents, strict=True)
        if isinstance(i, Named)
    ]
    # With no loop around it, the host would make the update.
    zero, one = function.emit(ZERO), function.emit(ZERO + 1)
    loops = loops or [(function.create_name(), one, function.create_name())]
    first, inner = dest.store(), Tensor(function, dest.shape, dest.type, loops[-1][2])

    def write(block: Block) -> str:
        place = locate(at)
        new = block.emit(update(at, inner[place]).to(dest.type))
        indices = ", ".join(map(block.emit, place))
        return block.define(
            f"tensor.insert {new} into {inner.store()}[{indices}] : {text}"
        )

    def open_block() -> Block:
        return Block(function.numbers, function.label)

    def close(block: Block, head: str, result: str) -> str:
        block.append(f"scf.yield {result} : {text}")
        return enclose(head, block.lines)

    block = open_block()
    if is_kept:
        head, side = f"scf.if {block.emit(is_kept(at))} -> {text}", open_block()
        side.known = dict(block.known)
        kept = close(side, head, write(side))
        result = block.define(kept + close(open_block(), " else", inner.store()))
    else:
        result = write(block)
    starts = [first, *(carried for *_, carried in loops)]
    for depth, (i, end, carried) in reversed(list(enumerate(loops))):
        head = f"scf.for {i} = {zero} to {end} step {one}"
        head += f" iter_args({carried} = {starts[depth]}) -> {text}"
        loop = close(block, head, result)
        block = open_block() if depth else function
        result = block.define(loop)
    return Tensor(function, dest.shape, dest.type, result)
