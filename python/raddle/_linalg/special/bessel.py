"""Bessel functions of order `n`, which is 0 or 1, and Airy's function.

Near zero they are power series in x^2 / 4. Far out, what is left of each after its
leading behaviour is fitted in 1 / sqrt(x).
"""

import math
from functools import partial

import numpy

from ..scalars import Scalar, select
from .fitting import PI, Array, by_type, fit, horner, in_wide_type, integrate
from .floats import exp


def list_series(n: int, is_second_kind: bool) -> Array:
    """That of the second kind is the part with no logarithm and no pole."""
    k = numpy.arange(1, 32, dtype=numpy.longdouble)
    series = numpy.cumprod([1, *1 / (k * (k + n))])
    digammas = numpy.cumsum([n / 2, *(1 / k + 1 / (k + n)) / 2]) - numpy.euler_gamma
    return series * digammas if is_second_kind else series


def sum_series(q: Array, n: int, is_second_kind: bool) -> Array:
    return numpy.polyval(list_series(n, is_second_kind)[::-1], q)


def tabulate_decay(r: Array, order: float, scale: complex = 1) -> Array:
    """K(z) over its leading term, where 1 / z = scale r^2. It is Hankel's integral."""

    def weigh(inverse: Array) -> Array:
        power = numpy.longdouble(round(order * 6) - 3) / 6
        return integrate(lambda t: numpy.exp(-t) * (t + t * t * inverse / 2) ** power)

    return weigh(r * r * scale) / weigh(0)


def tabulate_wave(r: Array, order: float, eighths: int, of_sine: bool) -> Array:
    """A factor in the real part of exp(i (x - eighths pi / 4)) K(-ix), so scaled."""
    wave = tabulate_decay(r, order, 1j) * numpy.exp(-1j * PI * eighths / 4)
    return -wave.imag if of_sine else wave.real


def oscillate(x: Scalar, high: float, order: float, eighths: int) -> Scalar:
    """`high` bounds 1 / sqrt(x)."""
    r = x.apply("rsqrt")
    a, b = (fit(r, 0, high, tabulate_wave, order, eighths, s) for s in (False, True))
    return a * x.apply("cos") + b * x.apply("sin")


def tabulate_growth(r: Array, n: int) -> Array:
    """sqrt(x) exp(-x) I(x), from its integral over half a turn or until it fades."""
    step = numpy.minimum(PI, 16 * r) / 64
    angle = (numpy.arange(64)[:, None] + 0.5) * step
    terms = numpy.exp(-2 * (numpy.sin(angle / 2) / r) ** 2) * numpy.cos(n * angle)
    return terms.sum(0) * step / PI / r


def split_i(n: int, x: Scalar) -> tuple[Scalar, Scalar]:
    """Whether `x` is small, and I(x) if so, or else exp(-|x|) I(x)."""
    a, r = abs(x), abs(x).apply("rsqrt")
    near = horner(list_series(n, False)[: by_type(x, 15, 24)], x * x / 4)
    far = r * fit(r, 0, 11 / 32, tabulate_growth, n)
    if n:
        near, far = near * (x / 2), far.combine("copysign", x)
    return a < 8.5, select(a < 8.5, near, far)


@in_wide_type
def bessel_i(n: int, x: Scalar) -> Scalar:
    is_small, value = split_i(n, x)
    half = exp(abs(x) / 2)
    far = select(abs(x).equals(math.inf), x if n else abs(x), value * half * half)
    return select(is_small, value, far)


@in_wide_type
def bessel_ie(n: int, x: Scalar) -> Scalar:
    """exp(-|x|) I(x)"""
    is_small, value = split_i(n, x)
    return select(is_small, value * exp(-abs(x)), value)


i0e, i1e = partial(bessel_ie, 0), partial(bessel_ie, 1)


def expand_second_kind(n: int, x: Scalar, low: float, high: float) -> Scalar:
    """log(x / 2) times J or I, less the other series. Those take q from low to high."""
    q = x * x * (0.25 if high else -0.25)
    first, second = (fit(q, low, high, sum_series, n, kind) for kind in (False, True))
    value = (x.apply("log") - math.log(2)) * first - second
    return select(x.equals(0), x, value * (x / 2)) if n else value


def split_k(n: int, x: Scalar) -> Scalar:
    """K(x) below 1, and else exp(x) K(x)."""
    near, r = expand_second_kind(n, x, 0, 0.25), x.apply("rsqrt")
    far = r * fit(r, 0, 1, tabulate_decay, n) * math.sqrt(math.pi / 2)
    return select(x < 1, near + 1 / abs(x) if n else -near, far)


@in_wide_type
def bessel_k(n: int, x: Scalar) -> Scalar:
    return split_k(n, x) * select(x < 1, 1, exp(-x))


@in_wide_type
def bessel_ke(n: int, x: Scalar) -> Scalar:
    """exp(x) K(x)"""
    return split_k(n, x) * select(x < 1, exp(x), 1)


def compute_wave(n: int, x: Scalar, eighths: int) -> Scalar:
    amplitude = x.apply("rsqrt") * math.sqrt(2 / math.pi)
    return oscillate(x, 0.5, n, 2 * n + eighths) * amplitude


@in_wide_type
def bessel_j(n: int, x: Scalar) -> Scalar:
    near, far = fit(x * x / -4, -4, 0, sum_series, n, False), compute_wave(n, abs(x), 1)
    if n:
        near, far = near * (x / 2), select(x < 0, -far, far)
    return select(abs(x) < 4, near, far)


@in_wide_type
def bessel_y(n: int, x: Scalar) -> Scalar:
    near = expand_second_kind(n, x, -4, 0)
    near = (near - 1 / abs(x) if n else near) * (2 / math.pi)
    return select(x < 4, near, compute_wave(n, x, 3))


def tabulate_airy(x: Array) -> Array:
    """The Taylor series that y'' = x y gives."""
    third = 1 / numpy.longdouble(3)
    gammas = integrate(lambda t: numpy.exp(-t) * t ** numpy.array([-third, third]))
    series = [3 ** (-2 * third) / gammas[0], -(3 ** (-4 * third)) / gammas[1], 0]
    for k in range(3, 60):
        series.append(series[k - 3] / (k * (k - 1)))
    return numpy.polyval(series[::-1], x)


@in_wide_type
def airy_ai(x: Scalar) -> Scalar:
    root = abs(x).apply("sqrt")
    z, scale = abs(x) * root * (2 / 3), (root * math.pi).apply("rsqrt")
    decay = fit(z.apply("rsqrt"), 0, 0.9375, tabulate_decay, 1 / 3) * exp(-z) / 2
    is_right = (x > 0) & (x < math.inf)
    far = select(is_right, decay, oscillate(z, 0.625, 1 / 3, 1)) * scale
    return select((x > -2.5) & (x < 1.5), fit(x, -2.5, 1.5, tabulate_airy), far)
