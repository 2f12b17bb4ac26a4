"""Elementwise primitives, with XLA's results where MLIR leaves one undefined."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax.numpy as jnp
from jax import lax

from ..._linalg import special
from ..._linalg.elements import BOOL, ElementType, integer
from ..._linalg.scalars import Scalar, constant, create_complex, divide, select
from ..registry import LOWERINGS, RULES, Lowering, ignore_other_parameters
from ..types import TYPES, get_type
from . import complex_functions

FUNCTIONS = "acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2"
FUNCTIONS += " expm1 floor log log1p rsqrt sin sinh sqrt tan tanh"


def pointwise(*names: str) -> Callable[[Lowering], Lowering]:
    def register(rule: Lowering) -> Lowering:
        for name in names:
            LOWERINGS[name] = RULES[name] = ignore_other_parameters(rule)
        return rule

    return register


def widen(x: Scalar) -> Scalar:
    return x.to(x.type.wide)


def apply(function: str, x: Scalar) -> Scalar:
    if x.type.is_complex and function in complex_functions.FUNCTIONS:
        return complex_functions.FUNCTIONS[function](x)
    return x.apply(function)


def combine(combiner: str, a: Scalar, b: Scalar) -> Scalar:
    return a.combine(combiner, b)


def compare(relation: str, a: Scalar, b: Scalar) -> Scalar:
    """Complex numbers are ordered by their real parts first."""
    if not a.type.is_complex or relation in ("eq", "ne"):
        return a.compare(relation, b)
    by_real, by_imag = (
        a.real.compare(relation, b.real),
        a.imag.compare(relation, b.imag),
    )
    return select(a.real.equals(b.real), by_imag, by_real)


def choose(combiner: str, a: Scalar, b: Scalar) -> Scalar:
    if not a.type.is_complex:
        return a.combine(combiner, b)
    return select(compare("gt" if combiner == "max" else "lt", a, b), a, b)


def rank_totally(x: Scalar) -> Scalar:
    """An integer that orders -NaN, -inf, -0, +0, inf and NaN. It is its own inverse."""
    if x.type.is_float:
        x = x.reinterpret(integer(x.type.bits))
    return select(x < 0, x ^ x.type.highest, x)


def compare_totally(relation: str, a: Scalar, b: Scalar) -> Scalar:
    if a.type.is_float:
        a, b = rank_totally(a), rank_totally(b)
    return compare(relation, a, b)


for name in FUNCTIONS.split():
    pointwise(name)(partial(apply, name))
for name in "add", "and", "or", "sub", "xor":
    pointwise(name)(partial(combine, name))
for name in "eq", "ge", "gt", "le", "lt", "ne":
    pointwise(name)(partial(compare, name))
for name in "eq", "le", "lt":
    pointwise(f"{name}_to")(partial(compare_totally, name))
for name in "max", "min":
    pointwise(name)(partial(choose, name))
for name in "igamma", "igammac", "lgamma", "nextafter", "polygamma", "zeta":
    pointwise(name)(partial(getattr(special, name)))

pointwise("abs")(lambda x: abs(x))
pointwise("add_any")(lambda a, b: a + b)
pointwise("bessel_i0e")(lambda x: special.i0e(x))
pointwise("bessel_i1e")(lambda x: special.i1e(x))
pointwise("clamp")(lambda low, x, high: choose("min", choose("max", x, low), high))
pointwise("clz")(lambda x: x.build("math.ctlz", x.type))
pointwise("complex")(create_complex)
pointwise("conj")(lambda x: create_complex(x.real, -x.imag))
pointwise("digamma")(lambda x: select(x.equals(0), math.nan, special.digamma(x)))
pointwise("erf_inv")(lambda x: special.erfinv(x))
pointwise("imag")(lambda x: x.imag)
pointwise("is_finite")(lambda x: abs(widen(x)) < x.type.highest)
pointwise("logistic")(lambda x: 1 / ((-widen(x)).apply("exp") + 1))
pointwise("neg")(lambda x: -x)
pointwise("not")(lambda x: ~x)
pointwise("population_count")(lambda x: x.build("math.ctpop", x.type))
pointwise("real")(lambda x: x.real)
pointwise("square")(lambda x: x * x)


def convert(x: Scalar, type: ElementType) -> Scalar:
    """A float becomes the nearest integer toward zero that fits, and NaN becomes 0."""
    if x.type == type:
        return x
    if x.type.is_complex and not type.is_complex:
        x = x.real
    if x.number is not None and x.type.is_exact and type.kind in "iu":
        wrapped = (int(x.number) - type.lowest) % (1 << type.bits) + type.lowest
        return constant(wrapped, type)
    if not x.type.is_float or type.kind not in "iu":
        return x.to(type)
    x = widen(x)
    is_high = x >= type.highest + 1
    inside = select(is_high | x.is_nan(), 0, x.max(type.lowest))
    return select(is_high, type.highest, inside.to(type))


@pointwise("convert_element_type")
def convert_element_type(x: Scalar, *, new_dtype: Any) -> Scalar:
    return convert(x, get_type(new_dtype))


@pointwise("mul")
def mul(a: Scalar, b: Scalar, *, out_dtype: Any = None) -> Scalar:
    type = a.type if out_dtype is None else get_type(out_dtype)
    return convert(a, type) * convert(b, type)


@pointwise("mulhi")
def mulhi(a: Scalar, b: Scalar) -> Scalar:
    twice = integer(2 * a.type.bits, a.type.kind)
    return (a.to(twice) * b.to(twice)).combine("shr", a.type.bits)


def divide_integers(a: Scalar, b: Scalar) -> tuple[Scalar, Scalar]:
    """By zero, the quotient has all bits set, and the remainder is the dividend."""
    if b.number is not None and b.number > 0:
        return a / b, a.combine("rem", b)
    is_zero = b.equals(0)
    quotient, rest = divide(a, select(is_zero, 1, b))
    return select(is_zero, -1, quotient), select(is_zero, a, rest)


@pointwise("div")
def div(a: Scalar, b: Scalar) -> Scalar:
    return divide_integers(a, b)[0] if a.type.is_exact else a / b


@pointwise("rem")
def rem(a: Scalar, b: Scalar) -> Scalar:
    return divide_integers(a, b)[1] if a.type.is_exact else a.combine("rem", b)


@pointwise("integer_pow")
def integer_pow(x: Scalar, *, y: int) -> Scalar:
    x, power = widen(x), None
    for bit in reversed(f"{abs(y):b}"):
        if bit == "1":
            power = x if power is None else power * x
        x = x * x
    if power is None:
        return x.lift(1)
    return div(x.lift(1), power) if y < 0 else power


@pointwise("pow")
def pow(x: Scalar, y: Scalar) -> Scalar:
    if x.type.is_complex:
        return complex_functions.power(x, y.to(x.type))
    return x.combine("pow", y.to(x.type))


@pointwise("atan2")
def atan2(y: Scalar, x: Scalar) -> Scalar:
    return complex_functions.atan2(y, x) if y.type.is_complex else y.combine("atan2", x)


@pointwise("round")
def round(x: Scalar, *, rounding_method: Any) -> Scalar:
    is_away = rounding_method == lax.RoundingMethod.AWAY_FROM_ZERO
    return x.apply("round" if is_away else "roundeven")


@pointwise("sign")
def sign(x: Scalar) -> Scalar:
    """A zero and a NaN stay as they are."""
    if x.type.is_complex:
        return complex_functions.sign(x)
    return select(x > 0, 1, select(x < 0, -1, x))


def shift(direction: str, kind: str, x: Scalar, count: Scalar) -> Scalar:
    """A count that is negative, or past the width, shifts every bit out."""
    bits = x.type.bits
    x, count = x.to(integer(bits, kind)), count.to(integer(bits, "u"))
    shifted = x.combine(direction, count.min(bits - 1).to(x.type))
    return shifted if kind == "i" else select(count < bits, shifted, 0)


pointwise("shift_left")(partial(shift, "shl", "u"))
pointwise("shift_right_arithmetic")(partial(shift, "shr", "i"))
pointwise("shift_right_logical")(partial(shift, "shr", "u"))


@pointwise("select_n")
def select_n(which: Scalar, *cases: Scalar) -> Scalar:
    if which.type == BOOL:
        return select(which, cases[-1], cases[0])
    chosen = cases[-1]
    for number in reversed(range(len(cases) - 1)):
        chosen = select(which <= number, cases[number], chosen)
    return chosen


@pointwise("reduce_precision")
def reduce_precision(x: Scalar, *, exponent_bits: int, mantissa_bits: int) -> Scalar:
    """To nearest and even. What would be subnormal becomes zero."""
    own = jnp.finfo(next(name for name, type in TYPES.items() if type == x.type))
    word, digits = integer(x.type.bits, "u"), int(own.nmant)
    bits = x.reinterpret(word)
    if (dropped := digits - mantissa_bits) > 0:
        is_odd = bits.combine("shr", dropped) & 1
        bits = (bits + is_odd + ((1 << dropped - 1) - 1)) & -(1 << dropped)
    if exponent_bits < own.nexp:
        bias, reach = (1 << own.nexp - 1) - 1, (1 << exponent_bits - 1) - 1
        ones = (1 << own.nexp) - 1
        exponent, zero = bits.combine("shr", digits) & ones, bits & 1 << word.bits - 1
        bits = select(exponent > bias + reach, zero | ones << digits, bits)
        bits = select(exponent <= bias - reach, zero, bits)
    return select(x.is_nan(), x, bits.reinterpret(x.type))
