"""The functions of complex numbers that MLIR lacks.

The inverse ones follow Kahan, "Branch Cuts for Complex Elementary Functions" (1987).
"""

from collections.abc import Callable

from ..._linalg.scalars import Scalar, create_complex, select


def turn(z: Scalar) -> Scalar:
    """Times i."""
    return create_complex(-z.imag, z.real)


def turn_back(z: Scalar) -> Scalar:
    return create_complex(z.imag, -z.real)


def take_root(real: Scalar, imag: Scalar) -> tuple[Scalar, Scalar]:
    """On the cut, the sign of a zero chooses the side."""
    root = create_complex(real, abs(imag)).apply("sqrt")
    return root.real, root.imag.combine("copysign", imag)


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
    "cosh": lambda z: turn(z).apply("cos"),
    "exp2": lambda z: power(z.lift(2), z),
    "expm1": lambda z: z.build("complex.expm1", z.type),
    "log1p": lambda z: z.build("complex.log1p", z.type),
    "rsqrt": lambda z: 1 / z.apply("sqrt"),
    "sinh": lambda z: turn_back(turn(z).apply("sin")),
    "tan": lambda z: turn_back(turn(z).apply("tanh")),
}
