"""Relatives of the error function."""

import math

import numpy

from ..scalars import Scalar, select
from .fitting import PI, Array, by_type, fit, in_wide_type, integrate
from .floats import exp, fma


def compute_erfcx(x: Array) -> Array:
    scale = 1 / (1 + 2 * x)
    area = integrate(lambda t: numpy.exp(-t * scale * (t * scale + 2 * x)))
    return area * scale * 2 / numpy.sqrt(PI)


def tabulate_erfcx(u: Array) -> Array:
    return compute_erfcx(3 / u - 3) / u


@in_wide_type
def erfcx(x: Scalar) -> Scalar:
    """exp(x^2) erfc(x)"""
    u = 3 / (abs(x) + 3)
    right = u * fit(u, 0, 1, tabulate_erfcx)
    left = x.max(-30)
    square = left * left
    growth = exp(square) * (fma(left, left, -square) + 1)
    return select(x < 0, growth * 2 - right, right)


def solve_erf(w: Array) -> Array:
    """erfinv(y) / y, where w = -log(1 - y^2). Newton's method takes log erfc(x)."""
    y, x = numpy.sqrt(-numpy.expm1(-w)), numpy.sqrt(w)
    for _ in range(7):
        scaled = compute_erfcx(x)
        miss = numpy.log(scaled) - x * x + w + numpy.log1p(y)
        x = x + miss * scaled * numpy.sqrt(PI) / 2
    return x / y


def tabulate_tail(u: Array) -> Array:
    return solve_erf(1 / u**2) * u


def invert_erf(y: Scalar, complement: Scalar, is_far: bool) -> Scalar:
    """`complement` is 1 - y^2. It `is_far` if that may be less than a rounding of 1."""
    w = -complement.apply("log")
    root = w.apply("sqrt")
    u, least = 1 / root, by_type(y, 15, 10) / 64
    tail = fit(u, least, 0.5, tabulate_tail)
    if is_far:
        tail = select(u < least, fit(u, 1 / 32, least, tabulate_tail), tail)
    return y * select(
        w < 4, fit(w, 0, 4, solve_erf), select(u > 0, tail * root, w * root)
    )


@in_wide_type
def erfinv(y: Scalar) -> Scalar:
    return invert_erf(y, (1 - y) * (y + 1), False)


@in_wide_type
def ndtri(p: Scalar) -> Scalar:
    """The quantile of the standard normal distribution."""
    return invert_erf(p * 2 - 1, p * 4 * (1 - p), True) * math.sqrt(2)
