"""Factorizations of batches of small real matrices, in LAPACK's forms. Each is one launch.

The sizes of a matrix become static, and it must fit in shared memory. An `info` is 0, or
the first step that failed, counted from 1. Each kernel leaves a column undivided until
the end, so that the step which reads it need not write it.
"""

import math
from collections.abc import Callable

from .elements import F32, F64, I32, INDEX, Unsupported, integer
from .function import Tensor
from .matrix_kernel import Buffer, MatrixKernel, Place, require_room, transform_columns
from .scalars import Index, Loop, Scalar, constant, select
from .shapes import ZERO, transpose_matrices


def measure(a: Tensor) -> tuple[list[int], int, int]:
    """The batch, the rows and the columns."""
    if a.type not in (F32, F64):
        raise Unsupported(f"it is not compiled for {a.type.name}")
    # First, so that the sizes of a large matrix may stay dynamic.
    require_room(a.shape[-2] * a.shape[-1] * (a.type.bits // 8))
    return a.shape[:-2], int(a.shape[-2]), int(a.shape[-1])


def accumulate(
    first: Place, end: int, start: Scalar, step: Callable[[Scalar, Scalar], Scalar]
) -> Scalar:
    return Loop(ZERO + first, constant(end, INDEX), start, step)


def find_failure(count: int, fails: Callable[[Scalar], Scalar]) -> Scalar:
    def step(k: Scalar, info: Scalar) -> Scalar:
        return select(info.equals(0) & fails(k), (k + 1).to(I32), info)

    return accumulate(0, count, constant(0, I32), step)


def cholesky(x: Tensor) -> tuple[Tensor, Tensor]:
    """The lower factor, from the lower triangle, and the info."""
    batch, n, _ = measure(x)
    if x.is_empty:
        return x, x.function.fill(batch, constant(0, I32))
    with MatrixKernel(x.function, batch, n, n) as kernel:
        a = kernel.load(x)
        with kernel.steps(0, n - 1) as k:
            with kernel.rows(k + 1, n) as i:
                factor = x.function.compute(a[i, k] / a[k, k])
                with kernel.columns(k + 1, i + 1) as j:
                    a[i, j] -= factor * a[j, k]
            kernel.sync()

        def finish(at: Index) -> Scalar:
            i, j = at
            root = a[j, j].apply("sqrt")
            return select(i > j, a[i, j] / root, select(i < j, 0, root))

        lower = kernel.save([n, n], x.type, finish)
        info = kernel.save([], I32, lambda _: find_failure(n, lambda k: ~(a[k, k] > 0)))
    return lower, info


def lu(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Both factors in one matrix, the row that each step swapped from 0 on, and the info."""
    batch, m, n = measure(x)
    count, zero = min(m, n), constant(0, I32)
    if x.is_empty:
        return x, x.function.fill([*batch, count], zero), x.function.fill(batch, zero)
    with MatrixKernel(x.function, batch, m, n) as kernel:
        a, pivots = kernel.load(x), kernel.allocate([count], I32)

        def eliminate(i: Scalar, k: Scalar) -> Scalar:
            return a[i, k] / select(a[k, k].equals(0), 1, a[k, k])

        with kernel.steps(0, count) as k:

            def compare(i: Scalar, pivot: Scalar, best: Scalar) -> list[Scalar]:
                size = abs(a[i, k])
                return [select(size > best, i, pivot), select(size > best, size, best)]

            with kernel.elements([]):
                pivots[k] = Loop(k + 1, k.lift(m), k, compare, abs(a[k, k])).to(I32)
            kernel.sync()
            with kernel.items(0, n) as j:
                pivot = pivots[k].to(INDEX).max(0).min(m - 1)
                a[k, j], a[pivot, j] = a[pivot, j], x.function.compute(a[k, j])
            kernel.sync()
            with kernel.rows(k + 1, m) as i:
                factor = x.function.compute(eliminate(i, k))
                with kernel.columns(k + 1, n) as j:
                    a[i, j] -= factor * a[k, j]
            kernel.sync()

        def finish(at: Index) -> Scalar:
            return select(at[0] > at[1], eliminate(at[0], at[1].min(count - 1)), a[at])

        packed = kernel.save([m, n], x.type, finish)
        swaps = kernel.save([count], I32, pivots.__getitem__)
        info = kernel.save(
            [], I32, lambda _: find_failure(count, lambda k: a[k, k].equals(0))
        )
    return packed, swaps, info


def follow_swaps(swaps: Tensor, rows: int, is_inverse: bool = False) -> Tensor:
    """For each row after the swaps of `lu`, the one that it was. Or else the inverse."""
    function = swaps.function
    count = function.get_scalar(swaps.shape[-1])

    def follow(at: Index) -> Scalar:
        def step(i: Scalar, row: Scalar) -> Scalar:
            k = i if is_inverse else count - 1 - i
            other = swaps[[*at[:-1], k]].to(INDEX)
            return select(row.equals(k), other, select(row.equals(other), k, row))

        return at[-1] if swaps.is_empty else Loop(ZERO, count, at[-1], step)

    return function.generate([*swaps.shape[:-1], rows], follow)


def solve_triangular(t: Tensor, b: Tensor, is_lower: bool, is_unit: bool) -> Tensor:
    """The x of t x = b. Their batches are equal. With `is_unit`, the diagonal is 1."""
    _, n, _ = measure(t)
    if b.is_empty:
        return b

    def substitute(kernel: MatrixKernel, x: Buffer, width: int) -> None:
        a = kernel.load(t)

        def divide(at: Index) -> Scalar:
            return x[at] if is_unit else x[at] / a[at[0], at[0]]

        with kernel.steps(0, n - 1) as step:
            k = step if is_lower else n - 1 - step
            with kernel.columns(0, width) as j:
                known = t.function.compute(divide([k, j]))
                with kernel.rows(k + 1, n) if is_lower else kernel.rows(0, k) as i:
                    x[i, j] -= a[i, k] * known
            kernel.sync()
        if not is_unit:
            kernel.assign(x, [n, width], divide)

    return transform_columns(b, substitute)


def round_to_power(x: Scalar) -> Scalar:
    """A power of two near a size, which divides exactly. It is 1 for no normal number."""
    whole = integer(x.type.bits)
    mask = x.lift(math.inf).reinterpret(whole)
    power = (x.reinterpret(whole) & mask).reinterpret(x.type)
    return select((power > 0) & (power < math.inf), power, 1)


def qr(x: Tensor) -> tuple[Tensor, Tensor]:
    """R with Householder's vectors below it, and their factors tau."""
    batch, m, n = measure(x)
    count, zero = min(m, n), constant(0, x.type)
    if x.is_empty:
        return x, x.function.fill([*batch, count], zero)
    with MatrixKernel(x.function, batch, m, n) as kernel:
        a = kernel.load(x)

        # So that no square overflows.
        def find_scale(at: Index) -> Scalar:
            return round_to_power(
                accumulate(0, m, zero, lambda i, top: top.max(abs(a[i, at[0]])))
            )

        scales = kernel.create([n], x.type, find_scale)
        kernel.assign(a, [m, n], lambda at: a[at] / scales[at[1]])
        products, betas, tops = (kernel.allocate([n], x.type) for _ in range(3))
        with kernel.steps(0, count) as k:
            with kernel.items(k, n) as j:
                tops[j] = a[k, j]
                products[j] = accumulate(
                    k + 1, m, zero, lambda i, s: s + a[i, k] * a[i, j]
                )
            kernel.sync()
            alpha, rest = map(x.function.compute, [tops[k], products[k]])
            norm = (alpha * alpha + rest).apply("sqrt")
            beta = select(rest.equals(0), alpha, -norm.combine("copysign", alpha))
            beta = x.function.compute(beta)
            with kernel.elements([]):
                betas[k] = beta
            with kernel.only_if(rest.compare("ne", 0)), kernel.columns(k + 1, n) as j:
                weight = x.function.compute(
                    (tops[j] + products[j] / (alpha - beta)) / beta
                )
                with kernel.rows(k, m) as i:
                    a[i, j] += weight * select(i.equals(k), alpha - beta, a[i, k])
            kernel.sync()

        def finish(at: Index) -> Scalar:
            i, k = at[0], at[1].min(count - 1)
            gap = a[k, k] - betas[k]
            upper = select(i.equals(at[1]), betas[k], a[at]) * scales[at[1]]
            return select(i > at[1], a[at] / select(gap.equals(0), 1, gap), upper)

        def find_tau(at: Index) -> Scalar:
            alpha, beta = a[at[0], at[0]], betas[at]
            return select(alpha.equals(beta), 0, (beta - alpha) / beta)

        packed = kernel.save([m, n], x.type, finish)
        taus = kernel.save([count], x.type, find_tau)
    return packed, taus


def reflect(packed: Tensor, taus: Tensor, b: Tensor, is_transposed: bool) -> Tensor:
    """Q b, for the Q of `qr`, or for its transpose. Their batches are equal."""
    (_, m, _), count = measure(packed), int(taus.shape[-1])
    if b.is_empty or not count:
        return b

    def apply(kernel: MatrixKernel, x: Buffer, width: int) -> None:
        lead = kernel.at[:-1]
        v = kernel.create(
            [m, count],
            b.type,
            lambda at: select(at[0].equals(at[1]), 1, packed[[*lead, *at]]),
        )
        weights, zero = kernel.allocate([width], b.type), constant(0, b.type)
        with kernel.steps(0, count) as step:
            k = step if is_transposed else count - 1 - step
            with kernel.items(0, width) as j:
                product = accumulate(k, m, zero, lambda i, s: s + v[i, k] * x[i, j])
                weights[j] = product * taus[[*lead, k]]
            kernel.sync()
            with kernel.rows(k, m) as i, kernel.columns(0, width) as j:
                x[i, j] -= v[i, k] * weights[j]
            kernel.sync()

    return transform_columns(b, apply)


def exponentiate(x: Tensor) -> Tensor:
    """Taylor's series of the matrix over a power of two, then that many squarings."""
    batch, n, _ = measure(x)
    if x.is_empty:
        return x
    zero, shape = constant(0, x.type), [n, n]
    with MatrixKernel(x.function, batch, n, n, is_alone=True) as kernel:
        a = kernel.load(x)
        sums = kernel.create(
            [n],
            x.type,
            lambda at: accumulate(0, n, zero, lambda i, s: s + abs(a[i, at[0]])),
        )
        norm = accumulate(0, n, zero, lambda j, top: top.max(sums[j]))
        norm = x.function.compute(norm)
        scale = x.function.compute(round_to_power(norm).max(1))
        kernel.assign(a, shape, lambda at: a[at] / scale)
        total = kernel.create(shape, x.type, lambda at: at[0].equals(at[1]).to(x.type))
        spare = kernel.allocate(shape, x.type)

        def multiply(left: Buffer) -> None:
            with kernel.elements(shape) as (i, j):
                spare[i, j] = accumulate(
                    0, n, zero, lambda k, s: s + left[i, k] * total[k, j]
                )
            kernel.sync()

        # Enough for a norm of 2.
        degree = 15 if x.type == F32 else 24
        with kernel.steps(0, degree) as step:
            multiply(a)
            order = (degree - step).to(x.type)
            kernel.assign(
                total,
                shape,
                lambda at: spare[at] / order + at[0].equals(at[1]).to(x.type),
            )
        with kernel.steps(0, scale.apply("log2").apply("round").to(INDEX)):
            multiply(total)
            kernel.assign(total, shape, spare.__getitem__)
        result = kernel.save(
            shape, x.type, lambda at: select(norm < math.inf, total[at], math.nan)
        )
    return result


def create_identity(like: Tensor, rows: int, columns: int) -> Tensor:
    return like.function.generate(
        [*like.shape[:-2], rows, columns],
        lambda at: at[-2].equals(at[-1]).to(like.type),
    )


def symmetrize(x: Tensor, is_upper: bool = False) -> Tensor:
    """From one triangle."""
    x, other = transpose_matrices(x, is_upper), transpose_matrices(x, not is_upper)
    return x.function.generate(
        x.shape, lambda at: select(at[-2] < at[-1], other[at], x[at])
    )
