"""The logarithm of the gamma function, its derivatives, and Hurwitz's zeta function."""

import math
from decimal import Context, Decimal, localcontext
from fractions import Fraction
from functools import cache

import numpy

from ..elements import INDEX
from ..scalars import Loop, Scalar, constant, select
from .fitting import PI, Array, by_type, fit, horner, in_wide_type

# From here on, Stirling's series serves.
LARGE = 8
DIGITS = Context(prec=50)


@cache
def get_bernoulli(n: int) -> Fraction:
    earlier = (math.comb(n + 1, k) * get_bernoulli(k) for k in range(n))
    return -sum(earlier, Fraction()) / (n + 1) if n else Fraction(1)


def list_bernoulli(count: int) -> list[tuple[int, Fraction]]:
    """B(2), B(4) and so on, each after its number."""
    return [(n, get_bernoulli(n)) for n in range(2, 2 * count + 1, 2)]


def expand_far_out(x: Decimal, is_derivative: bool) -> Decimal:
    """Digamma, or lgamma but for a constant: Stirling's series at `x + 30`."""
    far, below = x + 30, [x + k for k in range(30)]
    terms = [
        (n, b.numerator / far**n / b.denominator / n) for n, b in list_bernoulli(12)
    ]
    if is_derivative:
        rest = sum(term for _, term in terms) + sum(1 / y for y in below)
        return far.ln() - 1 / (2 * far) - rest
    rest = sum(term * far / (n - 1) for n, term in terms)
    return (2 * far - 1) / 2 * far.ln() - far + rest - Decimal(math.prod(below)).ln()


@cache
def find_digamma_root() -> Decimal:
    with localcontext(DIGITS):
        root = Decimal("1.5")
        for _ in range(24):
            root -= expand_far_out(root, True)
        return root


@cache
def divide_by_roots(fraction: str, is_derivative: bool) -> str:
    with localcontext(DIGITS):
        x = 1 + Decimal(fraction)
        value = expand_far_out(x, is_derivative)
        if is_derivative:
            return str(value / (x - find_digamma_root()))
        return str((value - expand_far_out(Decimal(1), False)) / (x - 1) / (x - 2))


def tabulate(fractions: Array, is_derivative: bool) -> Array:
    """At 1 + each, digamma or lgamma over the distances to its roots."""
    texts = [divide_by_roots(str(f), is_derivative) for f in fractions]
    return numpy.array(list(map(numpy.longdouble, texts)))


def tabulate_sinc(square: Array) -> Array:
    angle = PI * numpy.sqrt(square)
    return numpy.sin(angle) / angle


def sine_over_pi(r: Scalar) -> Scalar:
    """sin(pi r) / pi, for `r` within 1/2 of zero."""
    return r * fit(r * r, 0, 0.25, tabulate_sinc)


def reduce_period(x: Scalar) -> Scalar:
    return x - x.apply("roundeven")


def sum_stirling(x: Scalar) -> Scalar:
    """What Stirling's formula lacks of lgamma, for a large `x`."""
    terms = list_bernoulli(by_type(x, 3, 10))
    inverse = 1 / x
    return inverse * horner([b / n / (n - 1) for n, b in terms], inverse * inverse)


def lgamma_1p(f: Scalar) -> Scalar:
    """Of 1 + `f`, for `f` from 0 to 1."""
    return f * (f - 1) * fit(f, 0, 1, tabulate, False)


@in_wide_type
def lgamma(x: Scalar) -> Scalar:
    a = abs(x)
    product = select(a < 1, a, 1)
    for k in range(1, LARGE - 1):
        product = product * (a - k).max(1)
    log = select(a < LARGE, product, a).apply("log")
    near = lgamma_1p(a - a.apply("floor")) + select(a < 1, select(x < 0, 0, -log), log)
    far = (a - 0.5) * (log - 1) + (sum_stirling(a) + (math.log(2 * math.pi) - 1) / 2)
    direct = select(a < LARGE, near, far)
    # Euler's reflection. Below 1, its factor of `a` cancels the one left out above.
    reflected = -(abs(sine_over_pi(reduce_period(a))) * a.max(1)).apply("log") - direct
    is_pole = (x <= 0) & x.equals(x.apply("floor")) | a.equals(math.inf)
    return select(is_pole, math.inf, select(x < 0, reflected, direct) + 0)


@in_wide_type
def digamma(x: Scalar) -> Scalar:
    a = abs(x)
    f, root = a - a.apply("floor"), find_digamma_root() - 1
    leading = float(numpy.float32(float(root)))
    near = (f - leading - float(root - Decimal(leading))) * fit(f, 0, 1, tabulate, True)
    # The sum of 1 / (a - k) is the slope of the product of those, over the product.
    slope, product = a.lift(0), a.lift(1)
    for k in range(1, LARGE - 1):
        counts, factor = a >= k + 1, (a - k).max(1)
        slope, product = (
            select(counts, slope * factor + product, slope),
            product * factor,
        )
    inverse = 1 / a
    series = [b / n for n, b in list_bernoulli(by_type(x, 3, 10))]
    far = a.apply("log") - inverse * (inverse * horner(series, inverse * inverse) + 0.5)
    direct = select(a < LARGE, near + slope / product, far)

    r = reduce_period(a)
    cotangent = sine_over_pi(0.5 - abs(r)) * math.pi / sine_over_pi(r)
    reflected = select(a < 1, direct, direct + inverse) + cotangent
    positive = select(a < 1, near - 1 / x, direct)
    return select(x < 0, select(r.equals(0), math.nan, reflected), positive)


@in_wide_type
def trigamma(x: Scalar) -> Scalar:
    a, count = select(x < 0, 1 - x, x), by_type(x, 4, 10)
    inverse = 1 / (a + count)
    series = horner([b for _, b in list_bernoulli(count - 1)], inverse * inverse)
    total = inverse + inverse * inverse * (inverse * series + 0.5)
    for k in reversed(range(count)):
        inverse = 1 / (a + k)
        total = total + inverse * inverse
    inverse = 1 / sine_over_pi(reduce_period(x))
    return select(
        x < 0, select(x.equals(-math.inf), -x, inverse * inverse - total), total
    )


def sum_powers(s: Scalar, q: Scalar) -> Scalar:
    """Zeta for a positive `q`: some terms, then Euler and Maclaurin's formula."""
    count = by_type(s, 5, 10)
    far = q + count
    inverse, series = 1 / far, s.lift(0)
    for n, b in reversed(list_bernoulli(count - 1)):
        growth = (s + (n - 1)) * inverse * ((s + n) * inverse)
        series = series * growth + float(b / math.factorial(n))
    power = far.combine("pow", 1 - s)
    tail = power * (1 / (s - 1) + inverse * (s * inverse * series + 0.5))
    return Loop(
        constant(0, INDEX),
        constant(count, INDEX),
        select(power.equals(0), 0, tail),
        lambda k, total: total + (q + (count - 1 - k).to(q.type)).combine("pow", -s),
    )


@in_wide_type
def zeta(s: Scalar, q: Scalar) -> Scalar:
    """The sum of (q + k) ** -s for k from 0 on."""
    sign = s.lift(-1).combine("pow", s)

    # The terms below zero are the difference of two such sums.
    def add(part: Scalar, total: Scalar) -> Scalar:
        first = select(q < 0, q - q.apply("floor"), q)
        start = select(part > 1, 1 - q, q.apply("ceil") - q)
        value = sum_powers(s, select(part > 0, start, first))
        return total + select(part > 0, select(part > 1, -sign, sign) * value, value)

    zero = constant(0, INDEX)
    total = Loop(zero, select(q < 0, zero + 3, 1), s.lift(0), add)
    is_pole = s.equals(1) | ~(s < 1) & (q <= 0) & q.equals(q.apply("floor"))
    return select(is_pole, math.inf, select(s > 1, total, math.nan))


@in_wide_type
def polygamma(n: int | Scalar, x: Scalar) -> Scalar:
    """Derivative `n` of digamma. It is NaN for a Scalar that is no natural number."""
    if isinstance(n, Scalar):
        is_odd = n.combine("rem", 2).equals(1)
        size = select(n < 2, 1, lgamma(n + 1).apply("exp")) * zeta(n + 1, x)
        value = select(n.equals(0), digamma(x), select(is_odd, size, -size))
        return select((n >= 0) & n.equals(n.apply("floor")), value, math.nan)
    if n < 2:
        return trigamma(x) if n else digamma(x)
    factorial = math.prod(map(float, range(2, min(n, 200) + 1)))
    return zeta(x.lift(n + 1), x) * (factorial if n % 2 else -factorial)
