"""Special functions of real Scalars, with SciPy's values at poles, infinities and NaN.

Each computes in its operands' wide type. No coefficient is stored: each polynomial is
fitted, when it is first used, to a series or an integral in higher precision.
"""

from .bessel import (
    airy_ai,
    bessel_i,
    bessel_ie,
    bessel_j,
    bessel_k,
    bessel_ke,
    bessel_y,
    i0e,
    i1e,
)
from .erf import erfcx, erfinv, ndtri
from .floats import frexp, nextafter
from .gamma import digamma, lgamma, polygamma, trigamma, zeta
from .incomplete_gamma import igamma, igammac
from .orthogonal import chebyshev, hermite, laguerre, legendre

__all__ = [
    "airy_ai",
    "bessel_i",
    "bessel_ie",
    "bessel_j",
    "bessel_k",
    "bessel_ke",
    "bessel_y",
    "chebyshev",
    "digamma",
    "erfcx",
    "erfinv",
    "frexp",
    "hermite",
    "i0e",
    "i1e",
    "igamma",
    "igammac",
    "laguerre",
    "legendre",
    "lgamma",
    "ndtri",
    "nextafter",
    "polygamma",
    "trigamma",
    "zeta",
]
