"""Factorizations of matrices that are complex, or too large for one kernel."""

from typing import Any

import jax.numpy as jnp
from jax import lax

from ..._linalg.matrix_kernel import SHARED_BYTES
from ..registry import defines


def is_large(x: Any, *_: Any, **__: Any) -> bool:
    """A kernel also keeps other things in shared memory."""
    rows, columns = x.shape[-2:]
    is_long = rows * (columns + 1) * x.dtype.itemsize > SHARED_BYTES * 0.7
    return bool(x.size and (is_long or x.dtype.kind == "c"))


def adjoin(x: Any) -> Any:
    return x.mT.conj()


def multiply(a: Any, b: Any) -> Any:
    return jnp.matmul(a, b, precision=lax.Precision.HIGHEST)


def permute(x: Any, order: Any) -> Any:
    return jnp.take_along_axis(x, order[..., None], -2, mode="clip")


@defines("lu", when=is_large)
def lu(x: Any) -> Any:
    """By halves of the columns, until they fit."""
    if not (half := min(x.shape[-2:]) // 2):
        column = x[..., 0]
        pivot = jnp.argmax(abs(column.real) + abs(column.imag), -1, keepdims=True)
        pivot, rows = pivot.astype(jnp.int32), number(column, -1)
        order = jnp.where(rows == 0, pivot, jnp.where(rows == pivot, 0, rows))
        x = permute(x, order)
        top = jnp.where(x[..., :1, :] == 0, 1, x[..., :1, :])
        return jnp.where(number(x, -2) > 0, x / top, x), pivot, order
    left, swaps, order = lax.linalg.lu(x[..., :half])
    right = permute(x[..., half:], order)
    top = lax.linalg.triangular_solve(
        left[..., :half, :],
        right[..., :half, :],
        left_side=True,
        lower=True,
        unit_diagonal=True,
    )
    below = left[..., half:, :]
    rest, more, reorder = lax.linalg.lu(right[..., half:, :] - multiply(below, top))
    later = jnp.take_along_axis(order[..., half:], reorder, -1, mode="clip")
    return (
        jnp.block([[left[..., :half, :], top], [permute(below, reorder), rest]]),
        jnp.concatenate([swaps, more + half], -1),
        jnp.concatenate([order[..., :half], later], -1),
    )


@defines("cholesky", when=is_large)
def cholesky(x: Any) -> Any:
    """By halves. If either fails, all is NaN."""
    if not (half := x.shape[-1] // 2):
        return jnp.where(x.real > 0, jnp.sqrt(x.real), jnp.nan).astype(x.dtype)
    first = lax.linalg.cholesky_p.bind(x[..., :half, :half])
    below = adjoin(
        lax.linalg.triangular_solve(
            first, adjoin(x[..., half:, :half]), left_side=True, lower=True
        )
    )
    rest = x[..., half:, half:] - multiply(below, adjoin(below))
    second = lax.linalg.cholesky_p.bind(rest)
    lower = jnp.block([[first, jnp.zeros_like(below.mT)], [below, second]])
    return jnp.where(jnp.isnan(second[..., :1, :1]), jnp.nan, lower)


@defines("triangular_solve", when=is_large)
def triangular_solve(
    t: Any,
    b: Any,
    *,
    left_side: bool,
    lower: bool,
    transpose_a: bool,
    conjugate_a: bool,
    unit_diagonal: bool,
) -> Any:
    """By halves."""
    t = t.conj() if conjugate_a else t
    if not (half := t.shape[-1] // 2):
        return b if unit_diagonal else b / t
    if transpose_a == left_side:
        t, lower = t.mT, not lower
    b = b if left_side else b.mT

    def solve(part: slice, b: Any) -> Any:
        return lax.linalg.triangular_solve(
            t[..., part, part],
            b,
            left_side=True,
            lower=lower,
            unit_diagonal=unit_diagonal,
        )

    order = 1 if lower else -1
    early, late = [slice(half), slice(half, None)][::order]
    first = solve(early, b[..., early, :])
    second = solve(late, b[..., late, :] - multiply(t[..., late, early], first))
    x = jnp.concatenate([first, second][::order], -2)
    return x if left_side else x.mT


def take_column(x: Any, k: Any) -> Any:
    return lax.dynamic_slice_in_dim(x, k, 1, x.ndim - 1)


def number(x: Any, dim: int) -> Any:
    return lax.broadcasted_iota(jnp.int32, x.shape, x.ndim + dim)


def reflect(vector: Any, tau: Any, x: Any) -> Any:
    return x - tau * vector * multiply(adjoin(vector), x)


@defines("geqrf", when=is_large)
def factor_by_reflections(x: Any) -> Any:
    """A trip for each column, with LAPACK's signs."""

    def step(k: Any, state: Any) -> Any:
        x, taus = state
        column = take_column(x, k)
        rows, columns = number(column, -2), number(x, -1)
        alpha = lax.dynamic_slice_in_dim(column, k, 1, x.ndim - 2)
        tail = jnp.where(rows > k, column, 0)
        # So that no square overflows.
        top = jnp.maximum(abs(tail).max(-2, keepdims=True), abs(alpha))
        top = jnp.where(top > 0, top, 1)
        rest = (abs(tail / top) ** 2).sum(-2, keepdims=True)
        stays = (rest == 0) & (alpha.imag == 0)
        beta = -jnp.copysign(jnp.sqrt(abs(alpha / top) ** 2 + rest) * top, alpha.real)
        tau = jnp.where(stays, 0, (beta - alpha) / beta)
        vector = jnp.where(rows == k, 1, tail / jnp.where(stays, 1, alpha - beta))
        packed = jnp.where(rows == k, jnp.where(stays, alpha, beta), vector)
        x = jnp.where(columns > k, reflect(vector, tau.conj(), x), x)
        x = jnp.where((columns == k) & (rows >= k), packed, x)
        return x, jnp.where(number(taus, -1) == k, tau[..., 0], taus)

    count = min(x.shape[-2:])
    return lax.fori_loop(
        0, count, step, (x, jnp.zeros((*x.shape[:-2], count), x.dtype))
    )


@defines("householder_product", when=is_large)
def multiply_reflections(packed: Any, taus: Any) -> Any:
    def step(q: Any, k: Any) -> Any:
        column = take_column(packed, k)
        rows = number(column, -2)
        vector = jnp.where(rows > k, column, (rows == k).astype(q.dtype))
        return reflect(vector, take_column(taus, k)[..., None], q), None

    identity = (number(packed, -2) == number(packed, -1)).astype(packed.dtype)
    return lax.scan(step, identity, jnp.arange(taus.shape[-1]), reverse=True)[0]
