"""The regularized incomplete gamma functions, P and Q. The cost does not grow with `a`.

Each method is a loop, which makes no trip where another method serves.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import cache

from ..elements import INDEX
from ..scalars import Loop, Scalar, constant, select
from .fitting import by_type, horner, in_wide_type
from .floats import exp
from .gamma import LARGE, lgamma_1p, sum_stirling

# From here on, Temme's expansion serves where `x` is near `a`.
UNIFORM = 20
SMALL_X = 1.5


def count_down(
    is_used: Scalar, count: int, start: Scalar, step: Callable[[Scalar, Scalar], Scalar]
) -> Scalar:
    """Applies `step(n, value)` for n from `count` down to 1."""
    zero = constant(0, INDEX)
    end = select(is_used, count, zero)
    return Loop(zero, end, start, lambda i, old: step((count - i).to(old.type), old))


def measure_gap(a: Scalar, x: Scalar) -> Scalar:
    """m - log(1 + m), where x = a (1 + m). It does not cancel for a small m."""
    m = (x - a) / a
    t = m / (m + 2)
    series = horner([2 / n for n in range(3, by_type(a, 18, 38), 2)], t * t)
    is_near = (m > -0.5) & (m < 1)
    return select(is_near, t * (m - t * t * series), m - (x / a).apply("log"))


@cache
def expand_temme(count: int) -> list[float]:
    """The Taylor series of e / m in e, where e^2 / 2 = m - log(1 + m)."""
    # That of m / e, from m m' = e (1 + m).
    m = [Fraction(1)]
    for n in range(1, count):
        products = sum((k + 1) * m[k] * m[n - k] for k in range(1, n))
        m.append((m[n - 1] - products) / (n + 2))
    inverse = [Fraction(1)]
    for n in range(1, count):
        inverse.append(
            -sum((m[k + 1] * y for k, y in enumerate(inverse[::-1])), 0 * m[n])
        )
    return list(map(float, inverse))


def sum_temme(a: Scalar, eta: Scalar) -> Scalar:
    """The part of Q that erfc lacks, over x^a e^-x / gamma(a + 1)."""
    series, inverse = expand_temme(by_type(a, 14, 31)), 1 / a
    terms = [a.lift(0), a.lift(0)]
    for n in reversed(range(len(series) - 1)):
        terms.insert(0, terms[1] * (inverse * (n + 2)) + series[n + 1])
    return horner(terms[:-2], eta)


def integrate_gamma(a: Scalar, x: Scalar, is_upper: bool) -> Scalar:
    gap, log, f = measure_gap(a, x), x.apply("log"), a - a.apply("floor")
    product = a.lift(1)
    for k in range(LARGE - 1):
        product = product * (a - k).max(1)
    # x^a e^-x / gamma(a + 1)
    half = x.min(1e4).combine("pow", a / 2) * exp(-(x + lgamma_1p(f)) / 2)
    weight = select(
        a < LARGE,
        half * half / product,
        exp(-(a * gap + sum_stirling(a))) * a.apply("rsqrt") / math.sqrt(2 * math.pi),
    )

    is_uniform = (a >= UNIFORM) & (gap <= 0.5)
    is_tiny = (a < 1) & (x < SMALL_X)
    is_lower = ~is_uniform & (x < a.max(SMALL_X))
    lower = weight * count_down(
        is_lower, by_type(a, 30, 52), a.lift(1), lambda n, s: s * (x / (a + n)) + 1
    )
    # Legendre's continued fraction
    rest = count_down(
        ~is_uniform & ~is_lower,
        by_type(a, 18, 72),
        a.lift(0),
        lambda n, s: n * ((a - n) / (x - a + (n * 2 + 1) + s)),
    )
    upper = weight * (a / (x - a + 1 + rest))
    value = select(is_lower, *((1 - lower, upper) if is_upper else (lower, 1 - upper)))
    if is_upper:
        # There, 1 - P would cancel.
        power = a * log - lgamma_1p(f)
        series = count_down(
            is_tiny,
            by_type(a, 12, 22),
            a.lift(0),
            lambda n, s: x / n * (1 / (a + n) - s),
        )
        value = select(is_tiny, exp(power) * a * series - power.apply("expm1"), value)

    def expand_uniformly(_: Scalar, old: Scalar) -> Scalar:
        eta = (gap * 2).apply("sqrt").combine("copysign", x - a)
        z, rest = eta * (a / 2).apply("sqrt"), weight * sum_temme(a, eta)
        return z.apply("erfc") / 2 + rest if is_upper else (-z).apply("erfc") / 2 - rest

    value = count_down(is_uniform, 1, value, expand_uniformly)
    is_none = x.equals(0) | a.equals(math.inf)
    is_all = a.equals(0) | x.equals(math.inf)
    value = select(is_none, int(is_upper), select(is_all, int(not is_upper), value))
    return select(
        (a >= 0) & (x >= 0) & ~(is_none & is_all & a.equals(x)), value, math.nan
    )


@in_wide_type
def igamma(a: Scalar, x: Scalar) -> Scalar:
    return integrate_gamma(a, x, False)


@in_wide_type
def igammac(a: Scalar, x: Scalar) -> Scalar:
    return integrate_gamma(a, x, True)
