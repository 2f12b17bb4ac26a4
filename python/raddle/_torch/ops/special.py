"""Special functions, with eager PyTorch's values where those are not the usual ones."""

import math
from functools import partial

from ..._linalg import special
from ..._linalg.elements import INDEX
from ..._linalg.function import Tensor
from ..._linalg.scalars import Scalar, select
from .pointwise import Rule, both, pointwise, widened
from .registry import Result, aten, lowers, prims

pointwise(*both("digamma"))(special.digamma)
pointwise(*both("igamma"))(special.igamma)
pointwise(*both("igammac"))(special.igammac)
pointwise(*both("lgamma"))(special.lgamma)
pointwise(*both("nextafter"))(special.nextafter)
pointwise(aten.erfinv, prims.erf_inv)(special.erfinv)
pointwise(aten.special_erfcx, prims.erfcx)(special.erfcx)
pointwise(aten.special_i0e, prims.bessel_i0e)(special.i0e)
pointwise(aten.special_i1e, prims.bessel_i1e)(special.i1e)
pointwise(aten.special_ndtri, prims.ndtri)(special.ndtri)
pointwise(aten.special_zeta, prims.zeta)(special.zeta)


@widened
def trigamma(x: Scalar) -> Scalar:
    """At a pole, the sine that eager PyTorch divides by is not quite zero."""
    root = math.pi / (x * math.pi).apply("sin")
    value = special.trigamma(x)
    return select((x <= 0) & x.equals(x.apply("floor")), root * root, value)


@lowers(aten.polygamma)
def polygamma(out: Result, n: int, x: Tensor) -> Tensor:
    return out.fill(x).map(trigamma if n == 1 else partial(special.polygamma, n))


@lowers(aten.frexp.Tensor, prims.frexp)
def frexp(out: Result, x: Tensor) -> list[Tensor]:
    return [x.map(lambda y: special.frexp(y)[0]), x.map(lambda y: special.frexp(y)[1])]


def bessel_i(n: int, x: Scalar) -> Scalar:
    return select(abs(x).equals(math.inf), math.nan, special.bessel_i(n, x))


pointwise(aten.i0, prims.bessel_i0)(partial(bessel_i, 0))
pointwise(aten.special_i1, prims.bessel_i1)(partial(bessel_i, 1))
pointwise(aten.special_airy_ai)(special.airy_ai)
BESSEL_FUNCTIONS: dict[str, Rule] = {
    "bessel_j": special.bessel_j,
    "bessel_y": special.bessel_y,
    "modified_bessel_i": bessel_i,
    "modified_bessel_k": special.bessel_k,
    "scaled_modified_bessel_k": special.bessel_ke,
}
for name, function in BESSEL_FUNCTIONS.items():
    for n in 0, 1:
        pointwise(getattr(aten, f"special_{name}{n}"))(partial(function, n))


@pointwise(aten.special_spherical_bessel_j0)
def spherical_bessel_j0(x: Scalar) -> Scalar:
    ratio = select(x.equals(0), 1, x.apply("sin") / x)
    return select(abs(x).equals(math.inf), 0, ratio)


def cut_degree(n: Scalar) -> Scalar:
    return select(abs(n) < 2.0**63, n, -1).to(INDEX)


def chebyshev(kind: int, is_shifted: bool, x: Scalar, n: Scalar) -> Scalar:
    return special.chebyshev(kind, cut_degree(n), x * 2 - 1 if is_shifted else x)


def hermite(factor: int, x: Scalar, n: Scalar) -> Scalar:
    """Eager PyTorch gives up where the coefficients overflow."""
    degree = cut_degree(n)
    is_lost = degree > (128 if x.type.bits == 32 else 512)
    value = special.hermite(factor, select(is_lost, 0, degree), x)
    return select(is_lost, math.nan, value)


POLYNOMIALS: dict[str, Rule] = {
    "hermite_polynomial_h": partial(hermite, 2),
    "hermite_polynomial_he": partial(hermite, 1),
    "laguerre_polynomial_l": lambda x, n: special.laguerre(cut_degree(n), x),
    "legendre_polynomial_p": lambda x, n: special.legendre(cut_degree(n), x),
}
for kind, letter in enumerate("tuvw", 1):
    name = f"chebyshev_polynomial_{letter}"
    POLYNOMIALS[name] = partial(chebyshev, kind, False)
    POLYNOMIALS[f"shifted_{name}"] = partial(chebyshev, kind, True)
for name, function in POLYNOMIALS.items():
    pointwise(getattr(aten, f"special_{name}"))(function)
