"""Factorizations of small matrices, and what follows from them.

PyTorch counts pivots from 1. Singular vectors and eigenvectors are not compiled, since
their signs would not be eager's.
"""

from collections.abc import Sequence
from typing import Any

import torch

from ..._linalg import factorizations, jacobi, shapes
from ..._linalg.elements import I32, Unsupported
from ..._linalg.factorizations import create_identity, symmetrize
from ..._linalg.function import Shape, Tensor
from ..._linalg.reductions import fold, multiply
from ..._linalg.scalars import Checked, Index, Scalar, constant, select
from ..._linalg.shapes import ZERO, transpose_matrices
from .registry import Result, aten, lowers, require_same_type

SINGULAR = "the matrix is singular"
INDEFINITE = "the matrix is not positive-definite"


def spread(x: Tensor, batch: Shape, rank: int = 2) -> Tensor:
    """Broadcasts all but the last `rank` dimensions."""
    return shapes.broadcast(x, [*batch, *x.shape[x.rank - rank :]])


def take_diagonal(x: Tensor) -> Tensor:
    return x.function.generate(x.shape[:-1], lambda at: x[[*at, at[-1]]])


def take_upper(x: Tensor, rows: Any) -> Tensor:
    return x.function.generate(
        [*x.shape[:-2], rows, x.shape[-1]], lambda at: select(at[-2] > at[-1], 0, x[at])
    )


def check(results: Sequence[Tensor], fails: Tensor, message: str) -> list[Tensor]:
    """`fails` is not zero for each matrix of the batch that eager PyTorch raises for."""

    def guard(x: Tensor) -> Tensor:
        failure = shapes.broadcast(fails, x.shape, range(fails.rank))
        return x.function.generate(
            x.shape, lambda at: Checked(x[at], failure[at].equals(0), message)
        )

    return list(map(guard, results))


@lowers(aten.linalg_cholesky_ex)
def cholesky_ex(
    out: Result, x: Tensor, *, upper: bool = False, check_errors: bool = False
) -> list[Tensor]:
    lower, info = factorizations.cholesky(transpose_matrices(x, upper))
    results = [transpose_matrices(lower, upper), info]
    return check(results, info, INDEFINITE) if check_errors else results


@lowers(aten.cholesky)
def cholesky(out: Result, x: Tensor, upper: bool = False) -> Tensor:
    return cholesky_ex(out, x, upper=upper, check_errors=True)[0]


@lowers(aten.cholesky_solve)
def cholesky_solve(
    out: Result, b: Tensor, factor: Tensor, upper: bool = False
) -> Tensor:
    require_same_type(b, factor)
    lower = spread(transpose_matrices(factor, upper), out.shape[:-2])
    b = factorizations.solve_triangular(lower, out.fill(b), True, False)
    return factorizations.solve_triangular(transpose_matrices(lower), b, False, False)


@lowers(aten.cholesky_inverse)
def cholesky_inverse(out: Result, factor: Tensor, upper: bool = False) -> Tensor:
    inverse = cholesky_solve(
        out, create_identity(factor, *out.shape[-2:]), factor, upper
    )
    zeros = take_diagonal(factor).map(lambda x: x.equals(0))
    return check([inverse], fold(zeros, [zeros.rank - 1], "max"), SINGULAR)[0]


@lowers(aten.linalg_solve_triangular)
def solve_triangular(
    out: Result,
    t: Tensor,
    b: Tensor,
    *,
    upper: bool,
    left: bool = True,
    unitriangular: bool = False,
) -> Tensor:
    require_same_type(t, b)
    t, b = (transpose_matrices(spread(x, out.shape[:-2]), not left) for x in (t, b))
    x = factorizations.solve_triangular(t, b, upper != left, unitriangular)
    return transpose_matrices(x, not left)


@lowers(aten.triangular_solve)
def triangular_solve(
    out: Result,
    b: Tensor,
    t: Tensor,
    upper: bool = True,
    transpose: bool = False,
    unitriangular: bool = False,
) -> list[Tensor]:
    x = solve_triangular(
        out,
        transpose_matrices(t, transpose),
        b,
        upper=upper != transpose,
        unitriangular=unitriangular,
    )
    return [x, spread(t, out.shape[:-2])]


@lowers(aten.linalg_lu_factor_ex)
def lu_factor(
    out: Result, x: Tensor, *, pivot: bool = True, check_errors: bool = False
) -> list[Tensor]:
    if not pivot:
        raise Unsupported("it does not pivot")
    packed, swaps, info = factorizations.lu(x)
    results = [packed, swaps.map(lambda row: row + 1), info]
    return check(results, info, SINGULAR) if check_errors else results


def follow_pivots(pivots: Tensor, rows: Any, is_inverse: bool = False) -> Tensor:
    if pivots.type != I32:
        raise Unsupported("its pivots are not int32")
    last = pivots.function.get_scalar(rows, I32)
    swaps = pivots.map(
        lambda row: Checked(row - 1, (row > 0) & (row <= last), "a pivot is no row")
    )
    order = factorizations.follow_swaps(swaps, rows, is_inverse)
    order.store()
    return order


@lowers(aten.lu_unpack)
def lu_unpack(
    out: Result,
    packed: Tensor,
    pivots: Tensor,
    unpack_data: bool = True,
    unpack_pivots: bool = True,
) -> list[Tensor]:
    *batch, rows, columns = packed.shape
    function, count = out.function, min(rows, columns)
    results = [function.fill([0], function.get_scalar(0, out.type))] * 3

    def read_lower(at: Index) -> Scalar:
        return select(at[-2] > at[-1], packed[at], at[-2].equals(at[-1]).to(out.type))

    if unpack_pivots:
        order = follow_pivots(pivots, rows)
        results[0] = out.generate(
            lambda at: order[[*at[:-2], at[-1]]].equals(at[-2]).to(out.type)
        )
    if unpack_data:
        results[1] = function.generate([*batch, rows, count], read_lower)
        results[2] = take_upper(packed, count)
    return results


@lowers(aten.linalg_lu)
def lu(out: Result, x: Tensor, *, pivot: bool = True) -> list[Tensor]:
    packed, pivots, _ = lu_factor(out, x, pivot=pivot)
    return lu_unpack(out, packed, pivots)


def solve_factored(
    packed: Tensor, pivots: Tensor, b: Tensor, is_adjoint: bool
) -> Tensor:
    batch = b.shape[:-2]
    order = spread(follow_pivots(pivots, b.shape[-2], is_adjoint), batch, 1)
    packed = transpose_matrices(spread(packed, batch), is_adjoint)

    def permute(x: Tensor) -> Tensor:
        return x.function.generate(
            x.shape, lambda at: x[[*at[:-2], order[at[:-1]], at[-1]]]
        )

    x = b if is_adjoint else permute(b)
    x = factorizations.solve_triangular(packed, x, True, not is_adjoint)
    x = factorizations.solve_triangular(packed, x, False, is_adjoint)
    return permute(x) if is_adjoint else x


@lowers(aten.linalg_lu_solve)
def lu_solve(
    out: Result,
    packed: Tensor,
    pivots: Tensor,
    b: Tensor,
    *,
    left: bool = True,
    adjoint: bool = False,
) -> Tensor:
    require_same_type(packed, b)
    b = transpose_matrices(out.fill(b), not left)
    return transpose_matrices(
        solve_factored(packed, pivots, b, adjoint == left), not left
    )


@lowers(aten._linalg_solve_ex)
def solve(
    out: Result, a: Tensor, b: Tensor, *, left: bool = True, check_errors: bool = False
) -> list[Tensor]:
    require_same_type(a, b)
    packed, pivots, info = lu_factor(out, a)
    is_vector = b.rank == 1 or b.rank == a.rank - 1 == len(out.shape)
    b = shapes.reshape(out.fill(b), [*out.shape, *[1] * is_vector])
    x = transpose_matrices(
        solve_factored(packed, pivots, transpose_matrices(b, not left), not left),
        not left,
    )
    if check_errors:
        (x,) = check([x], spread(info, x.shape[:-2], 0), SINGULAR)
    return [shapes.reshape(x, out.shape), packed, pivots, info]


@lowers(aten.linalg_inv_ex)
def invert(out: Result, a: Tensor, *, check_errors: bool = False) -> list[Tensor]:
    identity = create_identity(a, *a.shape[-2:])
    return solve(out, a, identity, check_errors=check_errors)[::3]


def list_factors(out: Result, x: Tensor) -> tuple[Tensor, list[Tensor]]:
    """The numbers whose product is the determinant, and the factorization."""
    # PyTorch's gradient counts on this choice of eager's.
    packed, pivots, _ = lu_factor(
        out, transpose_matrices(x, out.operands[0].is_contiguous())
    )
    diagonal = take_diagonal(packed)

    def read(at: Index) -> Scalar:
        stays = pivots[at].equals((at[-1] + 1).to(I32))
        return select(stays, diagonal[at], -diagonal[at])

    return out.function.generate(diagonal.shape, read), [packed, pivots]


@lowers(aten._linalg_det)
def det(out: Result, x: Tensor) -> list[Tensor]:
    factors, rest = list_factors(out, x)
    return [fold(factors, [x.rank - 2], "mul"), *rest]


@lowers(aten._linalg_slogdet)
def slogdet(out: Result, x: Tensor) -> list[Tensor]:
    factors, rest = list_factors(out, x)
    signs = factors.map(lambda y: (y > 0).to(y.type) - (y < 0).to(y.type))
    logs = factors.map(lambda y: abs(y).apply("log"))
    return [fold(signs, [x.rank - 2], "mul"), fold(logs, [x.rank - 2], "add"), *rest]


lowers(aten.geqrf)(lambda out, x: factorizations.qr(x))


@lowers(aten.linalg_householder_product)
def householder_product(out: Result, packed: Tensor, taus: Tensor) -> Tensor:
    require_same_type(packed, taus)
    identity = create_identity(packed, *out.shape[-2:])
    return factorizations.reflect(packed, taus, identity, False)


@lowers(aten.ormqr)
def ormqr(
    out: Result,
    packed: Tensor,
    taus: Tensor,
    b: Tensor,
    left: bool = True,
    transpose: bool = False,
) -> Tensor:
    require_same_type(packed, taus, b)
    product = factorizations.reflect(
        packed, taus, transpose_matrices(b, not left), transpose == left
    )
    return transpose_matrices(product, not left)


@lowers(aten.linalg_qr)
def qr(out: Result, x: Tensor, mode: str = "reduced") -> list[Tensor]:
    packed, taus = factorizations.qr(x)
    rows = x.shape[-2] if mode == "complete" else taus.shape[-1]
    q = out.fill(0) if mode == "r" else householder_product(out, packed, taus)
    return [q, take_upper(packed, rows)]


lowers(aten.linalg_matrix_exp)(lambda out, x: factorizations.exponentiate(x))


@lowers(aten._linalg_eigh)
def eigenvalues(out: Result, x: Tensor, triangle: str = "L", *_: Any) -> Tensor:
    return jacobi.find_eigenvalues(symmetrize(x, triangle.upper() == "U"))


def decompose(x: Tensor, has_vectors: bool) -> list[Tensor]:
    results = jacobi.decompose(x, has_vectors)
    fails = fold(x.map(Scalar.is_nan), [x.rank - 2, x.rank - 1], "max")
    return check(results[:1], fails, "the matrix holds a NaN") + results[1:]


@lowers(aten._linalg_svd)
def singular_values(
    out: Result, x: Tensor, *_: Any, driver: str | None = None
) -> list[Tensor | None]:
    if driver:
        raise Unsupported("it asks for a method of cuSOLVER's")
    if x.is_empty:
        return [None, out.function.fill([*x.shape[:-2], 0], constant(0, x.type))]
    return [
        None,
        *decompose(transpose_matrices(x, bool(x.shape[-2] > x.shape[-1])), False),
    ]


@lowers(aten.linalg_pinv.atol_rtol_tensor)
def pseudo_invert(
    out: Result,
    x: Tensor,
    *,
    atol: Tensor | None = None,
    rtol: Tensor | None = None,
    hermitian: bool = False,
) -> Tensor:
    is_tall = bool(x.shape[-2] > x.shape[-1])
    x = symmetrize(x) if hermitian else transpose_matrices(x, is_tall)
    values, left, right = decompose(x, True)
    epsilon = torch.finfo(out.operands[0].dtype).eps
    absolute, relative = (y and spread(y, x.shape[:-2], 0) for y in (atol, rtol))

    def scale(at: Index) -> Scalar:
        largest, value = values[[*at[:-2], ZERO]], values[at[:-1]]
        least = absolute[at[:-2]].to(x.type) if absolute else value.lift(0)
        usual = select(least > 0, 0, value.lift(epsilon * int(x.shape[-1])))
        share = relative[at[:-2]].to(x.type) if relative else usual
        return select(value <= least.max(share * largest), 0, left[at] / value)

    return transpose_matrices(
        multiply(transpose_matrices(right), x.function.generate(left.shape, scale)),
        is_tall,
    )
