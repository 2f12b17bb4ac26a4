"""Factorizations of real matrices that fit in shared memory."""

import math
from typing import Any

from ..._linalg import factorizations, jacobi
from ..._linalg.elements import Unsupported
from ..._linalg.factorizations import create_identity
from ..._linalg.function import Tensor
from ..._linalg.reductions import fold
from ..._linalg.scalars import Index, Scalar, select
from ..._linalg.shapes import transpose_matrices
from ..registry import Result, lowers


@lowers("cholesky")
def cholesky(out: Result, x: Tensor) -> Tensor:
    """A matrix that is not positive-definite gives NaN."""
    lower, info = factorizations.cholesky(x)
    return out.generate(lambda at: select(info[at[:-2]].equals(0), lower[at], math.nan))


@lowers("lu")
def lu(out: Result, x: Tensor) -> list[Tensor]:
    packed, swaps, _ = factorizations.lu(x)
    return [packed, swaps, factorizations.follow_swaps(swaps, x.shape[-2])]


@lowers("lu_pivots_to_permutation")
def follow_pivots(out: Result, swaps: Tensor) -> Tensor:
    return factorizations.follow_swaps(swaps, out.shape[-1])


@lowers("triangular_solve")
def triangular_solve(
    out: Result,
    t: Tensor,
    b: Tensor,
    *,
    left_side: bool,
    lower: bool,
    transpose_a: bool,
    unit_diagonal: bool,
) -> Tensor:
    flips = transpose_a == left_side
    t, b = transpose_matrices(t, flips), transpose_matrices(b, not left_side)
    x = factorizations.solve_triangular(t, b, lower != flips, unit_diagonal)
    return transpose_matrices(x, not left_side)


lowers("geqrf")(lambda out, x: factorizations.qr(x))


@lowers("householder_product")
def householder_product(out: Result, packed: Tensor, taus: Tensor) -> Tensor:
    identity = create_identity(packed, *out.shape[-2:])
    return factorizations.reflect(packed, taus, identity, False)


def require_all(subset: Any, count: int) -> None:
    if subset not in (None, (0, count)):
        raise Unsupported("it asks for a subset")


@lowers("eigh")
def eigh(out: Result, x: Tensor, *, lower: bool, subset_by_index: Any) -> list[Tensor]:
    require_all(subset_by_index, x.shape[-1])
    x = factorizations.symmetrize(x, not lower)
    values = jacobi.find_eigenvalues(x)
    if not out.step.outputs[0].is_needed:
        return [x, values]
    # Less than twice its norm, the eigenvalues from the lowest on are singular values.
    norms = fold(values.map(abs), [values.rank - 1], "max")
    shifted = out.generate(
        lambda at: select(at[-2].equals(at[-1]), norms[at[:-2]] * 2, 0) - x[at]
    )
    return [transpose_matrices(jacobi.decompose(shifted, True)[1]), values]


def complete(rows: Tensor, count: int) -> Tensor:
    """That many orthonormal rows, which start with the given ones unless those are 0."""
    packed, taus = factorizations.qr(transpose_matrices(rows))
    identity = create_identity(rows, rows.shape[-1], count)
    columns = factorizations.reflect(packed, taus, identity, False)

    def restore_sign(at: Index) -> Scalar:
        k = at[-1].min(rows.shape[-2] - 1)
        return select(packed[[*at[:-2], k, k]] < 0, -columns[at], columns[at])

    return transpose_matrices(rows.function.generate(columns.shape, restore_sign))


@lowers("svd")
def svd(
    out: Result,
    x: Tensor,
    *,
    full_matrices: bool,
    compute_uv: bool,
    subset_by_index: Any,
) -> list[Tensor]:
    if x.is_empty:
        return [out.function.create_empty(out.shape, out.type)] + [
            create_identity(x, *shape[-2:]) for shape, _ in out.all[1:]
        ]
    require_all(subset_by_index, min(x.shape[-2:]))
    is_tall = x.shape[-2] > x.shape[-1]
    x = transpose_matrices(x, is_tall)
    if not compute_uv:
        return jacobi.decompose(x, False)
    values, left, right = jacobi.decompose(x, True)
    right = complete(right, x.shape[-1 if full_matrices else -2])
    return (
        [values, transpose_matrices(right), left]
        if is_tall
        else [values, transpose_matrices(left), right]
    )
