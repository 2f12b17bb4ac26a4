"""Orthogonal polynomials. The degree `n` is an index, and below zero they are 0."""

from collections.abc import Callable

from ..scalars import Loop, Scalar, select


def recur(
    n: Scalar, second: Scalar, step: Callable[[Scalar, Scalar, Scalar], Scalar]
) -> Scalar:
    """`step(k, last, before)` gives degree k + 1. Degree 0 is 1, and 1 is `second`."""

    def advance(k: Scalar, last: Scalar, before: Scalar) -> list[Scalar]:
        return [step(k.to(last.type), last, before), last]

    value = Loop(n.lift(1), n, second, advance, second.lift(1))
    return select(n > 0, value, n.equals(0).to(second.type))


def chebyshev(kind: int, n: Scalar, x: Scalar) -> Scalar:
    """The kinds from 1 to 4 are T, U, V and W."""
    second = [x, x * 2, x * 2 - 1, x * 2 + 1][kind - 1]
    return recur(n, second, lambda _, last, before: x * 2 * last - before)


def hermite(factor: int, n: Scalar, x: Scalar) -> Scalar:
    """The factor is 2 for the physicists' H, and 1 for the probabilists' He."""
    return recur(n, x * factor, lambda k, last, old: (x * last - k * old) * factor)


def laguerre(n: Scalar, x: Scalar) -> Scalar:
    return recur(
        n, 1 - x, lambda k, last, old: ((k * 2 + (1 - x)) * last - k * old) / (k + 1)
    )


def legendre(n: Scalar, x: Scalar) -> Scalar:
    return recur(
        n, x, lambda k, last, old: ((k * 2 + 1) * x * last - k * old) / (k + 1)
    )
