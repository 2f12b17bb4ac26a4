"""Elementwise ops.

Operands are rounded to their common type. One step in a narrow float gives what it would
in f32, so only a rule with several steps is `widened`.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from ..._linalg.elements import BOOL, F64, I32, Unsupported, integer
from ..._linalg.function import Tensor
from ..._linalg.scalars import Scalar, create_complex, divide, divide_down, select
from .registry import Result, aten, get_common_type, lowers, prims

Rule = Callable[..., Scalar]

FUNCTIONS = "acos acosh asin asinh atan atanh cos cosh erf erfc exp exp2 expm1"
FUNCTIONS += " log log10 log1p log2 rsqrt sin sinh sqrt tan tanh"
ROUNDINGS = {"ceil": "ceil", "floor": "floor", "round": "roundeven", "trunc": "trunc"}
COMBINERS = {
    "atan2": "atan2",
    "bitwise_and": "and",
    "bitwise_or": "or",
    "bitwise_xor": "xor",
    "fmax": "maxnum",
    "fmin": "minnum",
    "maximum": "max",
    "minimum": "min",
}


def compute(out: Result, rule: Rule, *operands: Tensor) -> Tensor:
    return out.generate(lambda at: rule(*(x[at] for x in operands)))


def widened(rule: Rule) -> Rule:
    return lambda *operands: rule(*(x.to(x.type.wide) for x in operands))


def promote_term(out: Result, value: Any, is_factor: bool = False) -> Tensor:
    """For the four basic ops, whose kernels may take a single number without rounding it.

    The host's do so only with a second factor or a divisor.
    """
    is_single = not isinstance(value, Tensor) or value.rank == 0
    if is_single and (is_factor or not out.is_on_host):
        return out.fill(value, out.type.wide)
    return out.fill(value)


def pointwise(*ops: Any, by_operands: bool = False) -> Callable[[Rule], Rule]:
    """The common type is the result's, unless it is `by_operands`."""

    def register(rule: Rule) -> Rule:
        @lowers(*ops)
        def lower(out: Result, *operands: Any) -> Tensor:
            common = get_common_type(out.operands) if by_operands else out.type
            return compute(out, rule, *(out.fill(x, common) for x in operands))

        return rule

    return register


def both(name: str) -> list[Any]:
    return [getattr(aten, name), getattr(prims, name)]


def combine(combiner: str, a: Scalar, b: Scalar) -> Scalar:
    return a.combine(combiner, b)


def round_with(function: str, x: Scalar) -> Scalar:
    return x if x.type.is_exact else x.apply(function)


for name in FUNCTIONS.split():
    pointwise(*both(name))(partial(Scalar.apply, function=name))
for name, function in ROUNDINGS.items():
    pointwise(*(op.default for op in both(name)))(partial(round_with, function))
for name, combiner in COMBINERS.items():
    pointwise(*both(name))(partial(combine, combiner))
for name in "eq", "ge", "gt", "le", "lt", "ne":
    pointwise(*both(name), by_operands=True)(lambda a, b, name=name: a.compare(name, b))

pointwise(*both("abs"), by_operands=True)(abs)
pointwise(*both("bitwise_not"))(lambda x: ~x)
pointwise(*both("fmod"))(lambda a, b: divide(a, b)[1])
pointwise(*both("neg"), aten._neg_view)(lambda x: -x)
pointwise(*both("remainder"))(widened(lambda a, b: divide_down(a, b)[1]))
pointwise(aten.complex.default, by_operands=True)(create_complex)
pointwise(aten.copysign)(partial(combine, "copysign"))
pointwise(prims.cbrt)(lambda x: x.apply("cbrt"))
pointwise(prims.imag, by_operands=True)(lambda x: x.imag)
pointwise(prims.isfinite, by_operands=True)(lambda x: (x - x).equals(0))
pointwise(prims.real, by_operands=True)(lambda x: x.real)
pointwise(aten.relu)(lambda x: select(x < 0, 0, x))


@pointwise(aten.polar, by_operands=True)
def polar(radius: Scalar, angle: Scalar) -> Scalar:
    return create_complex(radius * angle.apply("cos"), radius * angle.apply("sin"))


@pointwise(aten._conj, aten._conj_physical, prims.conj_physical)
def conjugate(x: Scalar) -> Scalar:
    return create_complex(x.real, -x.imag) if x.type.is_complex else x


@pointwise(aten.angle, by_operands=True)
def angle(x: Scalar) -> Scalar:
    if x.type.is_complex:
        return x.imag.combine("atan2", x.real)
    x = x if x.type.is_float else x.to(F64)
    return select(x.is_nan(), x, select(x < 0, math.pi, x.lift(0)))


@pointwise(*both("reciprocal"))
def reciprocal(x: Scalar) -> Scalar:
    # PyTorch's decomposition of batch norm spells rsqrt so.
    return x.operands[0].apply("rsqrt") if x.op.startswith("math.sqrt") else 1 / x


@pointwise(*both("sign"))
def sign(x: Scalar) -> Scalar:
    return x if x.type == BOOL else (x > 0).to(x.type) - (x < 0).to(x.type)


@pointwise(*both("signbit"), by_operands=True)
def signbit(x: Scalar) -> Scalar:
    return (x.reinterpret(integer(x.type.bits)) if x.type.is_float else x) < 0


@pointwise(*both("hypot"))
@widened
def hypot(a: Scalar, b: Scalar) -> Scalar:
    """Scaled, so that no square overflows."""
    large, small = abs(a).max(abs(b)), abs(a).min(abs(b))
    ratio = select(large.equals(0), 0, small / large)
    is_infinite = abs(a).equals(a.type.highest) | abs(b).equals(a.type.highest)
    return select(
        is_infinite, a.type.highest, large * (ratio * ratio + 1).apply("sqrt")
    )


def shift(direction: str, x: Scalar, count: Scalar) -> Scalar:
    """A count that is negative, or past the width, shifts every bit out."""
    fits = (count >= 0) & (count < x.type.bits)
    shifted = x.combine(direction, select(fits, count, x.type.bits - 1))
    return (
        shifted
        if (direction, x.type.kind) == ("shr", "i")
        else select(fits, shifted, 0)
    )


pointwise(aten.bitwise_left_shift, aten.__lshift__, prims.shift_left)(
    partial(shift, "shl")
)
pointwise(aten.bitwise_right_shift, aten.__rshift__, prims.shift_right_arithmetic)(
    partial(shift, "shr")
)


def is_number(value: Any, number: int) -> bool:
    return isinstance(value, int | float) and value == number


def add_scaled(combiner: str, out: Result, a: Any, b: Any, alpha: Any = 1) -> Tensor:
    if out.type.is_exact and is_number(b, 0):
        return out.fill(a)
    x, y = (promote_term(out, value) for value in (a, b))
    if not is_number(alpha, 1):
        factor = promote_term(out, out.check(alpha))
        y = compute(out, widened(Scalar.__mul__), y, factor)
    rule = partial(combine, combiner)
    return compute(out, rule if x.type == y.type else widened(rule), x, y)


lowers(*both("add"))(partial(add_scaled, "add"))
lowers(*both("sub"))(partial(add_scaled, "sub"))


@lowers(aten.rsub)
def rsub(out: Result, a: Any, b: Any, alpha: Any = 1) -> Tensor:
    return add_scaled("sub", out, b, a, alpha)


def promote_pair(out: Result, a: Any, b: Any) -> tuple[Tensor, Tensor]:
    return promote_term(out, a), promote_term(out, b, is_factor=True)


@lowers(*both("mul"))
def mul(out: Result, a: Any, b: Any) -> Tensor:
    if is_number(b, 1):
        return out.fill(a)
    # A narrow product would fuse with a sum, and so not be rounded.
    return compute(out, widened(Scalar.__mul__), *promote_pair(out, a, b))


@lowers(*both("div"), aten.true_divide)
def div(out: Result, a: Any, b: Any, *, rounding_mode: str | None = None) -> Tensor:
    # Between two tensors, the quotient is rounded to their type before it is cut.
    is_rounded = isinstance(b, Tensor) and b.rank > 0

    def rule(x: Scalar, y: Scalar) -> Scalar:
        if rounding_mode == "floor":
            return divide_down(x, y)[0]
        quotient = divide(x, y)[0] if x.type.is_exact else x / y
        if rounding_mode is None:
            return quotient
        return round_with("trunc", quotient.to(out.type) if is_rounded else quotient)

    return compute(out, widened(rule), *promote_pair(out, a, b))


lowers(aten.floor_divide)(partial(div, rounding_mode="floor"))

# As eager PyTorch computes them, which differs from `pow` for -0 and -inf.
POWERS: dict[float, Rule] = {
    0: lambda x: x.lift(1),
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    0.5: lambda x: x.apply("sqrt"),
    -0.5: lambda x: x.apply("rsqrt"),
    -1: lambda x: 1 / x,
    -2: lambda x: 1 / (x * x),
}


def raise_to(base: Scalar, exponent: Scalar) -> Scalar:
    if not base.type.is_exact:
        return base.combine("pow", exponent)
    if base.type.bits < 32:
        base, exponent = base.to(I32), exponent.to(I32)
    # Only 1 and -1 have inverses, and they are their own.
    power = base.combine("pow", select(exponent < 0, exponent & 1, exponent))
    return select((exponent < 0) & abs(base).compare("ne", 1), 0, power)


@lowers(*both("pow"))
def pow(out: Result, base: Any, exponent: Any) -> Tensor:
    if out.type.is_exact and not isinstance(exponent, Tensor) and exponent < 0:
        raise Unsupported("it raises integers to a negative power")
    if isinstance(exponent, int | float) and exponent in POWERS:
        return compute(out, widened(POWERS[exponent]), out.fill(base))
    return compute(out, raise_to, out.fill(base), out.fill(out.check(exponent)))


@lowers(aten.where.self, prims.where)
def where(out: Result, condition: Tensor, chosen: Any, other: Any) -> Tensor:
    return compute(
        out, select, out.fill(condition, BOOL), out.fill(chosen), out.fill(other)
    )


@lowers(aten.masked_fill)
def masked_fill(out: Result, x: Tensor, mask: Tensor, value: Any) -> Tensor:
    if mask.type != BOOL:
        raise Unsupported("its mask is not boolean")
    return where(out, mask, out.check(value), x)


def bound(relation: str, x: Scalar, limit: Scalar) -> Scalar:
    """Unlike a maximum, it keeps the sign of a zero."""
    is_past = x.compare(relation, limit)
    return select(
        is_past | limit.is_nan() if limit.number is None else is_past, limit, x
    )


@lowers(aten.clamp, aten.clamp_min)
def clamp(out: Result, x: Tensor, min: Any = None, max: Any = None) -> Tensor:
    x = out.fill(x)
    for relation, limit in ("lt", min), ("gt", max):
        if isinstance(limit, float) and limit != limit:
            raise Unsupported("its limit is NaN")
        if limit is not None:
            x = compute(out, partial(bound, relation), x, out.fill(out.check(limit)))
    return x


@lowers(aten.clamp_max)
def clamp_max(out: Result, x: Tensor, max: Any) -> Tensor:
    return clamp(out, x, max=max)
