"""Steps that hand a chosen tensor to another step."""

import contractions
import movement
import pointwise
import reductions
from elements import BF16, F16, F32, I8, I32
from program import Builder, Value

# Around the lengths at which a schedule changes, and past a grid's 65,535.
LONGEST = (8192, 8193, 16384, 16385, 32768, 32769, 40_000, 65_536, 65_537, 70_001)
READERS = (
    reductions.reduction,
    reductions.normalize,
    pointwise.elementwise,
    contractions.product,
    reductions.softmax,
    pointwise.transpose,
)


def extreme_shape(builder: Builder) -> list[Value]:
    """One very long dimension beside very short ones."""
    choose = builder.choose
    short = [choose.pick((1, 2, 2, 3)) for _ in range(choose.pick((1, 1, 2, 0)))]
    shape = choose.shuffled([*short, choose.pick(LONGEST)])
    builder.pinned = builder.fresh(choose.pick((F32, F32, I32, F16, BF16, I8)), shape)
    return choose.pick(READERS)(builder)


def around_a_pad(builder: Builder) -> list[Value]:
    """What lies between a pad and its reader changes the fill, or cuts it off."""
    choose = builder.choose
    between = (
        pointwise.elementwise,
        movement.pad,
        movement.extract_slice,
        movement.collapse,
        movement.expand,
    )
    results = movement.pad(builder)
    for step in (choose.pick(between), choose.pick((*READERS[:4], movement.pad))):
        builder.pinned = results[0]
        results = step(builder)
    return results
