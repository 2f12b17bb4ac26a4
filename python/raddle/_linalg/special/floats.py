"""Functions of a float's bits, and steps that must not lose any."""

import math

import numpy

from ..elements import F32, I32, integer
from ..scalars import Scalar, select

LOG2E = 1 / math.log(2)


def fma(a: Scalar, b: Scalar | float, c: Scalar) -> Scalar:
    op = f"math.fma {{0}}, {{1}}, {{2}} : {a.type.name}"
    return Scalar(a.type, op, [a, a.lift(b), c])


def exp(x: Scalar) -> Scalar:
    """Unlike that of `math.exp` in f32, its error does not grow with `x`."""
    if x.type != F32:
        return x.apply("exp")
    x = x.max(-200).min(200)
    power = x * LOG2E
    lost = fma(x, LOG2E, -power) + x * (LOG2E - float(numpy.float32(LOG2E)))
    return power.apply("exp2") * (lost / LOG2E + 1)


def nextafter(x: Scalar, target: Scalar) -> Scalar:
    whole = integer(x.type.bits)
    bits = x.reinterpret(whole)
    moved = select((x < target) ^ (x < 0), bits + 1, bits - 1)
    least = target.reinterpret(whole) & int(whole.lowest) | 1
    near = select(x.equals(0), least, moved).reinterpret(x.type)
    return select(x.is_nan(), x, select((x < target) | (x > target), near, target))


def frexp(x: Scalar) -> tuple[Scalar, Scalar]:
    """A fraction from 1/2 to below 1, and an exponent in i32, as C's."""
    wide = x.to(x.type.wide)
    info = numpy.finfo(f"f{wide.type.bits // 8}")
    is_subnormal = abs(wide) < float(info.tiny)
    normal = select(is_subnormal, wide * 2.0**info.nmant, wide)
    bits, field = normal.reinterpret(integer(info.bits)), (1 << info.nexp) - 1
    fraction = bits & ~(field << info.nmant) | -info.minexp << info.nmant
    exponent = (bits.combine("shr", info.nmant) & field).to(I32) + info.minexp
    exponent = select(is_subnormal, exponent - info.nmant, exponent)
    has_both = (abs(wide) > 0) & (abs(wide) < math.inf)
    return (
        select(has_both, fraction.reinterpret(wide.type).to(x.type), x),
        select(has_both, exponent, 0),
    )
