"""Random numbers that are a function of a seed and a place.

The generator is Philox2x32 with ten rounds, from Salmon and others, "Parallel Random
Numbers: As Easy as 1, 2, 3" (2011). It maps a key and a counter to 64 bits.
"""

import math

from .elements import F32, F64, ElementType, integer
from .scalars import Scalar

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


def derive_seed(seed: Scalar, number: Scalar) -> Scalar:
    """For one of the draws that share a seed."""
    return philox(split(seed)[0], seed + number)


def draw_bits(seed: Scalar, place: Scalar) -> Scalar:
    # All of the seed counts: as the key, and as where the counter starts.
    return philox(split(seed)[0], seed + place)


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
