"""Polynomials that stand for functions, and the arithmetic that finds them."""

from collections.abc import Callable, Sequence
from functools import cache, wraps
from typing import Any

import numpy
from numpy.polynomial import chebyshev

from ..elements import F32, ElementType, Unsupported
from ..scalars import Scalar

# An array of long doubles, whose 11 further bits keep a fit exact to the last of f64.
Array = Any
PI = numpy.arccos(numpy.longdouble(-1))
NODES = 96


def in_wide_type(function: Callable[..., Scalar]) -> Callable[..., Scalar]:
    """The result is rounded once, to the type of the last operand."""

    @wraps(function)
    def compute(*operands: Any) -> Scalar:
        if not (type := operands[-1].type).is_float:
            raise Unsupported(f"there is no {function.__name__} of {type.name}")
        wide = (x.to(type.wide) if isinstance(x, Scalar) else x for x in operands)
        return function(*wide).to(type)

    return compute


def by_type(x: Scalar, single: int, double: int) -> int:
    return single if x.type == F32 else double


def horner(coefficients: Sequence[Any], x: Scalar) -> Scalar:
    """The constant term comes first."""
    total = x.lift(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


@cache
def find_coefficients(
    reference: Callable[..., Array],
    parameters: tuple[Any, ...],
    low: float,
    high: float,
    type: ElementType,
) -> list[float]:
    """Of the powers of the distance from the middle. It cuts the Chebyshev series."""
    turns = numpy.outer(range(NODES), range(1, 2 * NODES, 2)) % (4 * NODES)
    cosines = numpy.cos(turns * PI / (2 * NODES))
    radius = numpy.longdouble(high - low) / 2
    values = reference(low + radius * (1 + cosines[1]), *parameters)
    series = cosines @ values * 2 / NODES
    series[0] /= 2
    least = 2.0 ** (-27 if type == F32 else -56) * abs(values).max()
    count = numpy.flatnonzero(abs(series) > least)[-1] + 1
    assert count < NODES // 2, reference
    powers: Array = chebyshev.cheb2poly(series[:count])
    return list(map(float, powers / radius ** numpy.arange(count)))


def fit(
    x: Scalar,
    low: float,
    high: float,
    reference: Callable[..., Array],
    *parameters: Any,
) -> Scalar:
    """`reference(x, *parameters)`, where `x` lies between `low` and `high`."""
    coefficients = find_coefficients(reference, parameters, low, high, x.type)
    return horner(coefficients, x - (low + high) / 2)


def integrate(integrand: Callable[[Array], Array]) -> Array:
    """From 0 to infinity, of what falls like exp(-t). It is given a column of points.

    After this change of variable, the trapezoidal rule converges geometrically.
    """
    s = numpy.arange(-160, 160, dtype=numpy.longdouble)[:, None] / 32
    t = numpy.exp(s - numpy.exp(-s))
    return (integrand(t) * t * (1 + numpy.exp(-s))).sum(0) / 32
