"""Random numbers that are a function of a seed and a place.

The generator is Philox2x32 with ten rounds, from Salmon and others, "Parallel Random
Numbers: As Easy as 1, 2, 3" (2011). It maps a key and a counter to 64 bits.
"""

import math

from .elements import F32, F64, ElementType, integer
from .function import Shape, Tensor
from .reductions import linearize
from .scalars import Index, Scalar
from .shapes import ZERO

U32, U64 = integer(32, "u"), integer(64, "u")
MULTIPLIER, KEY_STEP = 0xD256D193, 0x9E3779B9
ROUNDS = 10


def split(bits: Scalar) -> tuple[Scalar, Scalar]:
    """The high and the low half."""
    return bits.combine("shr", 32).to(U32), bits.to(U32)


def philox(key: Scalar, counter: Scalar) -> Scalar:
    second, first = split(counter)
    for _ in range(ROUNDS):
        high, low = split(first.to(U64) * MULTIPLIER)
        first, second, key = high ^ key ^ second, low, key + KEY_STEP
    return second.to(U64).combine("shl", 32) | first.to(U64)


def draw(seed: Tensor, shape: Shape) -> Tensor:
    """64 bits for each element. All of the seed counts: it also starts the counter."""
    start, zeros = seed[[]].to(U64), seed.function.fill(shape, ZERO)

    def rule(at: Index) -> Scalar:
        place = linearize(zeros, at, range(len(shape))).to(U64)
        return philox(split(start)[0], start + place)

    return seed.function.generate(shape, rule)


def to_uniform(bits: Scalar, type: ElementType) -> Scalar:
    """From 0 to below 1, in equal steps that the type holds exactly."""
    digits = {"f16": 11, "bf16": 8, "f32": 24, "f64": 53}[type.name]
    if digits < 32 and bits.type == U64:
        bits = split(bits)[0]
    steps = bits.combine("shr", bits.type.bits - digits)
    return steps.to(type.wide) * 2.0**-digits


def to_open_uniform(bits: Scalar, type: ElementType) -> Scalar:
    """Above 0 and up to 1, with finer steps near 0, for a logarithm."""
    return (bits.to(type.wide) + 0.5) * 2.0**-bits.type.bits


def to_normal(bits: Scalar, type: ElementType) -> Scalar:
    """By the method of Box and Muller."""
    type = F64 if type == F64 else F32
    high, low = split(bits)
    radius = (to_open_uniform(high, type).apply("log") * -2).apply("sqrt")
    return radius * (to_open_uniform(low, type) * (2 * math.pi)).apply("cos")
