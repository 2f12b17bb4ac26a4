"""The functions of complex numbers that MLIR lacks, or whose small parts it loses.

The inverse ones follow Kahan, "Branch Cuts for Complex Elementary Functions" (1987).
"""

import math
from collections.abc import Callable

from ..._linalg.scalars import Scalar, create_complex, select


def turn(z: Scalar) -> Scalar:
    """Times i."""
    return create_complex(-z.imag, z.real)


def turn_back(z: Scalar) -> Scalar:
    return create_complex(z.imag, -z.real)


def take_root(real: Scalar, imag: Scalar) -> tuple[Scalar, Scalar]:
    """On the cut, the sign of a zero chooses the side."""
    x, y = abs(real), abs(imag)
    scale = select(x.max(y) > 1, x.lift(0.25), 1)
    half = (x * scale + abs(create_complex(x * scale, y * scale))) / 2
    is_endless = y.equals(math.inf)
    large = select(is_endless, y, half.apply("sqrt") / scale.apply("sqrt"))
    small = select(is_endless | y.equals(0), y, y / (large * 2))
    along, across = select(real < 0, small, large), select(real < 0, large, small)
    return along, across.combine("copysign", imag)


def stretch(x: Scalar, factor: Scalar) -> Scalar:
    """A zero stays, even beside an infinite factor."""
    return select(
        x.equals(0), x * factor.lift(1).combine("copysign", factor), x * factor
    )


def sin(z: Scalar) -> Scalar:
    x, y = z.real, z.imag
    return create_complex(
        stretch(x.apply("sin"), y.apply("cosh")), x.apply("cos") * y.apply("sinh")
    )


def cos(z: Scalar) -> Scalar:
    x, y = z.real, z.imag
    return create_complex(
        x.apply("cos") * y.apply("cosh"), -stretch(x.apply("sin"), y.apply("sinh"))
    )


def log1p(z: Scalar) -> Scalar:
    far = create_complex(z.real + 1, z.imag).apply("log")
    return select(abs(z) < 0.5, z.build("complex.log1p", z.type), far)


def asin(z: Scalar) -> Scalar:
    (a, b), (c, d) = take_root(1 - z.real, -z.imag), take_root(z.real + 1, z.imag)
    real = z.real.combine("atan2", a * c - b * d)
    return create_complex(real, (a * d - b * c).apply("asinh"))


def acos(z: Scalar) -> Scalar:
    (a, b), (c, d) = take_root(1 - z.real, -z.imag), take_root(z.real + 1, z.imag)
    return create_complex(a.combine("atan2", c) * 2, (c * b - d * a).apply("asinh"))


def acosh(z: Scalar) -> Scalar:
    (a, b), (c, d) = take_root(z.real - 1, z.imag), take_root(z.real + 1, z.imag)
    return create_complex((a * c + b * d).apply("asinh"), b.combine("atan2", c) * 2)


def atanh(z: Scalar) -> Scalar:
    x, y = abs(z.real), z.imag
    real = (x * 4 / ((1 - x) * (1 - x) + y * y)).apply("log1p") / 4
    imag = (y * 2).combine("atan2", (1 - x) * (x + 1) - y * y) / 2
    return create_complex(real.combine("copysign", z.real), imag)


def power(z: Scalar, exponent: Scalar) -> Scalar:
    general = (z.apply("log") * exponent).apply("exp")
    vanishes = z.equals(0) & (exponent.real > 0)
    return select(exponent.equals(0), 1, select(vanishes, 0, general))


def atan2(y: Scalar, x: Scalar) -> Scalar:
    return turn_back(((x + turn(y)) / (x * x + y * y).apply("sqrt")).apply("log"))


def sign(z: Scalar) -> Scalar:
    return select(z.equals(0), z, create_complex(z.real / abs(z), z.imag / abs(z)))


FUNCTIONS: dict[str, Callable[[Scalar], Scalar]] = {
    "acos": acos,
    "acosh": acosh,
    "asin": asin,
    "asinh": lambda z: turn_back(asin(turn(z))),
    "atan": lambda z: turn_back(atanh(turn(z))),
    "atanh": atanh,
    "cos": cos,
    "cosh": lambda z: cos(turn(z)),
    "exp2": lambda z: power(z.lift(2), z),
    "expm1": lambda z: z.build("complex.expm1", z.type),
    "log1p": log1p,
    "rsqrt": lambda z: 1 / z.apply("sqrt"),
    "sin": sin,
    "sinh": lambda z: turn_back(sin(turn(z))),
    "tan": lambda z: turn_back(turn(z).apply("tanh")),
}
