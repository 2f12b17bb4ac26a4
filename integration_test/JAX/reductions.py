# Reductions, products, windows, transforms and factorizations, with their gradients.
# RUN: %python %s

import unittest
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jitted import TestCase, complexes, floats, generator


def draw(low, high, count):
    return generator.integers(low, high + 1, count).tolist()


def with_gradients(function, *arguments):
    result, pull = jax.vjp(function, *arguments)
    return result, pull(jnp.sin(result))


class Reductions(TestCase):
    def test_combiners(self):
        def keep_best(a, b):
            return jnp.maximum(a[0], b[0]), jnp.where(a[0] > b[0], a[1], b[1])

        def f(x):
            bits = x.view(np.uint32)
            return (
                x.var((0, 2)),
                lax.reduce((x, -x), (-np.inf, 0.0), keep_best, [1]),
                lax.reduce(x, -np.inf, jnp.logaddexp, [2, 0]),
                [
                    op(bits, [1])
                    for op in (lax.reduce_and, lax.reduce_or, lax.reduce_xor)
                ],
                (x > 1).any(0),
            )

        self.compare(f, floats(6, 7, 5))

    def test_running(self):
        ops = lax.cumsum, lax.cumprod, lax.cummax, lax.cummin, lax.cumlogsumexp
        self.compare(
            lambda x: [(op(x, 0), op(x, 1, True)) for op in ops], floats(5, 70)
        )

    def test_products(self):
        def f(a, b):
            narrow = [x.astype(np.int8) for x in (a * 40, b[0] * 40)]
            return (
                jnp.einsum("ijk,ikl->lij", a, b),
                jnp.einsum("ijk,ijk", a, a),
                jnp.dot(*narrow, preferred_element_type=np.int32),
                jnp.dot(
                    a.astype(np.float16),
                    b[0].astype(np.float16),
                    preferred_element_type=np.float32,
                ),
                (a > 1) @ (b > 0),
                lax.ragged_dot(a[0], b[:2], jnp.array([3, 4])),
            )

        self.compare(f, floats(6, 7, 5), floats(6, 5, 3))

    def test_complex_products(self):
        self.compare(lambda a: (a @ a.conj().T, a.T @ a[:, 0]), complexes(20, 70))

    def test_gradients_of_softmaxes_in_products(self):
        softmax = jax.nn.softmax
        for function in [
            lambda q, k, v: softmax(q @ k.mT) @ v,
            lambda q, k, v: softmax(q @ k.mT, 1) @ v,
            lambda q, k, v: v @ softmax(q @ k.mT, 1),
            lambda q, k, v: softmax(q) @ v + softmax(q).mT @ v + softmax(q) @ k[0],
            lambda q, k, v: jnp.einsum("bqk,qkd->dbq", softmax(q), v),
            lambda q, k, v: jnp.einsum("bqk,bkd->qd", softmax(q), v),
            lambda q, k, v: jnp.exp(q) / jnp.exp(k[..., :1]) @ v / 99,
        ]:
            self.compare(partial(with_gradients, function), *floats(3, 8, 8, 8))

    def test_a_sum_that_could_move_back_and_forth(self):
        def f(a, b, v):
            a, b = jnp.exp(a), jnp.exp(b)
            return a @ v, (b @ v.T * a).sum(1)

        self.compare(f, *floats(3, 8, 8))

    def test_convolutions(self):
        groups = [(1, 1), (2, 1), (1, 2)]
        for number in range(12):
            rank, (features, batches) = 1 + number % 2, groups[number % 3]
            orders = [tuple(generator.permutation(rank + 2).tolist()) for _ in range(3)]
            image = [2 * batches, 2 * features, *draw(5, 7, rank)]
            filters = [3 * features * batches, 2, *draw(1, 3, rank)]
            # Every other pair is a plain transposed convolution.
            longest = 1 + number // 2 % 2
            function = partial(
                lax.conv_general_dilated,
                window_strides=draw(1, longest, rank),
                padding=[tuple(draw(-1, 2, 2)) for _ in range(rank)],
                lhs_dilation=draw(3 - longest, 3, rank),
                rhs_dilation=draw(1, longest, rank),
                dimension_numbers=lax.ConvDimensionNumbers(*orders),
                feature_group_count=features,
                batch_group_count=batches,
            )
            operands = [
                floats(*shape).transpose(np.argsort(order))
                for shape, order in zip([image, filters], orders, strict=False)
            ]
            with self.subTest(**function.keywords):
                self.compare(partial(with_gradients, function), *operands)

    def test_windows(self):
        def f(geometry, dilations, x):
            def pool(start, op, *more):
                return lambda x: lax.reduce_window(x, start, op, *geometry, *more)

            return (
                # Rounded, so that there are ties.
                with_gradients(pool(-np.inf, lax.max), jnp.round(x)),
                with_gradients(pool(0.0, lax.add, *dilations), x),
                jax.jvp(pool(np.inf, lax.min), [x], [x * x]),
                pool(1.0, lax.mul, *dilations)(x),
            )

        for _ in range(4):
            geometry = draw(1, 3, 3), draw(1, 3, 3), [draw(0, 2, 2) for _ in range(3)]
            dilations = draw(1, 2, 3), draw(1, 2, 3)
            with self.subTest(geometry=geometry, dilations=dilations):
                self.compare(partial(f, geometry, dilations), floats(6, 7, 5))

    def test_fourier(self):
        def f(z):
            fft, lengths = jnp.fft, (z.shape[0], z.shape[1])
            return fft.fft(z), fft.ifft2(z), fft.rfft2(z.real), fft.irfft2(z, lengths)

        self.compare(f, complexes(6, 20))
        self.compare(f, complexes(2, 521) / 8)

    def test_factorizations(self):
        def f(a, b):
            turned = dict(left_side=False, transpose_a=True, conjugate_a=True)
            return (
                jnp.linalg.cholesky(a),
                jnp.isnan(lax.linalg.cholesky(-a)),
                jnp.linalg.solve(a[..., ::-1, :], b),
                lax.linalg.triangular_solve(a, b.mT, **turned),
                jnp.linalg.qr(b, "complete"),
            )

        for create, shape in (floats, [2, 9]), (complexes, [4]), (floats, [140]):
            x = create(*shape, shape[-1])
            a = x @ x.conj().mT / shape[-1] + np.eye(shape[-1], dtype=x.dtype)
            with self.subTest(shape=shape):
                self.compare(f, a, create(*shape, 3))

    def test_spectra(self):
        def f(a, b):
            values, vectors = jnp.linalg.eigh(a)
            u, s, v = jnp.linalg.svd(b)
            return (
                values,
                abs(vectors),
                s,
                u @ u.T,
                u[:, :3] * s @ v,
                jnp.linalg.pinv(b.T),
            )

        self.compare(f, floats(8, 8), floats(8, 3))

    def test_collectives_over_the_axis_of_a_vmap(self):
        def f(x):
            return x - lax.pmean(x, "b"), lax.pmax(x, "b") - lax.pmin(x, "b")

        self.compare(jax.vmap(f, axis_name="b"), floats(5, 7))


unittest.main()
