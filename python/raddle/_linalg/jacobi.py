"""Singular values and symmetric eigenvalues of small real matrices, by Jacobi's rotations.

Each round of a sweep pairs all rows, as in a tournament, and rotates the pairs at once.
A matrix that is not finite gives NaN.
"""

import math
from collections.abc import Callable

from .elements import F32, I32, INDEX
from .factorizations import accumulate, measure, round_to_power
from .function import Tensor
from .matrix_kernel import Buffer, MatrixKernel
from .scalars import Index, Scalar, constant, select

# Convergence is quadratic, and seldom takes ten.
SWEEPS = 40


class Rotator:
    """Holds a matrix over a power of two, so that no square overflows.

    `extra` columns of an identity beside it record the rotations.
    """

    def __init__(self, kernel: MatrixKernel, x: Tensor, extra: int = 0) -> None:
        self.kernel, self.type, self.zero = kernel, x.type, constant(0, x.type)
        _, self.rows, columns = measure(x)
        self.columns = columns + extra

        def read(at: Index) -> Scalar:
            element = x[[*kernel.at, at[0], at[1].min(columns - 1)]]
            return select(
                at[1] < columns, element, at[1].equals(at[0] + columns).to(x.type)
            )

        self.a = a = kernel.create([self.rows, self.columns], x.type, read)
        tops = kernel.create(
            [self.rows],
            x.type,
            lambda at: accumulate(
                0, columns, self.zero, lambda j, top: top.max(abs(a[at[0], j]))
            ),
        )
        top = accumulate(0, self.rows, self.zero, lambda i, top: top.max(tops[i]))
        scale = select(top < math.inf, round_to_power(top), math.nan)
        self.scale = x.function.compute(scale)
        kernel.assign(a, [self.rows, columns], lambda at: a[at] / self.scale)

    def find_pair(self, round: Scalar, pair: Scalar) -> tuple[Scalar, Scalar]:
        """With an odd number of rows, the one that sits out meets itself."""
        circle = self.rows - 1 | 1
        p, q = ((round + circle + way).combine("rem", circle) for way in (pair, -pair))
        return p, q if circle == self.rows else select(pair.equals(0), circle, q)

    def diagonalize(
        self, gram: Callable[[Scalar, Scalar], Scalar], terms: int, is_two_sided: bool
    ) -> None:
        """Rotates until `gram(p, q)`, a sum of `terms`, vanishes for all other rows."""
        kernel, a, compute = self.kernel, self.a, self.kernel.function.compute
        epsilon, pairs = 2.0 ** (-23 if self.type == F32 else -52), (self.rows + 1) // 2
        entries = kernel.allocate([pairs, 3], self.type)
        # For each pair: the last sweep that rotated it, counted from 1.
        latest = kernel.create([pairs], I32, lambda _: constant(0, I32))

        def find_sine(p: Scalar, q: Scalar, pair: Scalar) -> Scalar:
            first, mixed, second = (entries[pair, k] for k in range(3))
            size = abs(first).apply("sqrt") * abs(second).apply("sqrt")
            least = (size * (epsilon * math.sqrt(terms))).max(epsilon**4)
            ratio = (second - first) / (mixed * 2)
            root = select(
                abs(ratio) < 1 / epsilon, (ratio * ratio + 1).apply("sqrt"), abs(ratio)
            )
            tangent = (1 / (abs(ratio) + root)).combine("copysign", ratio)
            sine = tangent * (tangent * tangent + 1).apply("rsqrt")
            return select((abs(mixed) > least) & p.compare("ne", q), sine, 0)

        def rotate(round: Scalar, sweep: Scalar, order: int) -> None:
            with kernel.rows(0, pairs) as pair:
                p, q = map(compute, self.find_pair(round, pair))
                sine = compute(find_sine(p, q, pair))
                # In this form, a small angle changes no length.
                half = compute(sine / ((1 - sine * sine).apply("sqrt") + 1))
                with kernel.only_if(sine.compare("ne", 0)):
                    with kernel.only_if(kernel.x.equals(0)):
                        latest[pair] = (sweep + 1).to(I32)
                    with kernel.columns(0, self.columns) as j:
                        x, y = (compute(a[[i, j][::order]]) for i in (p, q))
                        a[[p, j][::order]] = x - sine * (y + half * x)
                        a[[q, j][::order]] = y + sine * (x - half * y)
            kernel.sync()

        with kernel.steps(0, SWEEPS) as sweep:
            last = accumulate(0, pairs, constant(0, I32), lambda k, n: n.max(latest[k]))
            rounds = compute(
                select(last.to(INDEX) < sweep, 0, sweep.lift(self.rows - 1 | 1))
            )
            with kernel.steps(0, rounds) as round:
                with kernel.items(0, 3 * pairs) as item:
                    pair, k = item / 3, item.combine("rem", 3)
                    p, q = self.find_pair(round, pair)
                    entries[pair, k] = gram(select(k < 2, p, q), select(k < 1, p, q))
                kernel.sync()
                for order in [1, -1][: 1 + is_two_sided]:
                    rotate(round, sweep, order)

    def sort(self, key: Callable[[Scalar], Scalar]) -> Callable[[Scalar], Scalar]:
        """Gives the row that has each place, by rising key."""
        kernel, last = self.kernel, self.rows - 1
        keys = kernel.create([self.rows], self.type, lambda at: key(at[0]))
        order = kernel.allocate([self.rows], I32)
        with kernel.items(0, self.rows) as i:

            def count(j: Scalar, place: Scalar) -> Scalar:
                is_before = (keys[j] < keys[i]) | ~(keys[j] > keys[i]) & (j < i)
                return select(is_before, place + 1, place)

            order[accumulate(0, self.rows, i.lift(0), count).min(last)] = i.to(I32)
        kernel.sync()
        return lambda place: order[place].to(INDEX).max(0).min(last)


def find_eigenvalues(x: Tensor) -> Tensor:
    """Of a symmetric matrix that is not empty, from the lowest on."""
    batch, n, _ = measure(x)
    with MatrixKernel(x.function, batch, 2 * n, n, is_alone=True) as kernel:
        rotator = Rotator(kernel, x)
        a = rotator.a
        rotator.diagonalize(lambda p, q: a[p, q], 1, True)
        row = rotator.sort(lambda i: a[i, i])
        values = kernel.save(
            [n], x.type, lambda at: a[[row(at[0])] * 2] * rotator.scale
        )
    return values


def decompose(x: Tensor, has_vectors: bool) -> list[Tensor]:
    """The singular values from the largest on, of a matrix with no more rows than columns.

    With `has_vectors`, then the left and the right vectors as rows. A right one is zero
    where its value is.
    """
    batch, m, n = measure(x)
    with MatrixKernel(x.function, batch, 2 * m, n, is_alone=True) as kernel:
        rotator = Rotator(kernel, x, m * has_vectors)
        a: Buffer = rotator.a

        def multiply(p: Scalar, q: Scalar) -> Scalar:
            return accumulate(0, n, rotator.zero, lambda j, s: s + a[p, j] * a[q, j])

        rotator.diagonalize(multiply, n, False)
        norms = kernel.create([m], x.type, lambda at: multiply(*at, *at).apply("sqrt"))
        row = rotator.sort(lambda i: -norms[i])

        def normalize(at: Index) -> Scalar:
            norm = norms[row(at[0])]
            return select(norm.equals(0), 0, a[row(at[0]), at[1]] / norm)

        results = [kernel.save([m], x.type, lambda at: norms[row(*at)] * rotator.scale)]
        if has_vectors:
            results.append(
                kernel.save([m, m], x.type, lambda at: a[row(at[0]), at[1] + n])
            )
            results.append(kernel.save([m, n], x.type, normalize))
    return results
