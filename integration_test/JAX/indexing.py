# Moving, gathering, scattering and sorting elements, with indices out of range.
# RUN: %python %s

import unittest

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jitted import TestCase, floats, integers

X = floats(6, 7, 5)
WILD = np.array([[0, 5, -1], [6, -7, 100], [5, 2**31 - 1, -(2**31)]], np.int32)


class Indexing(TestCase):
    def test_views(self):
        def f(x):
            return (
                x[::-1, 1::2].T,
                lax.reshape(x, (21, 10), (2, 0, 1)),
                jnp.tile(x, (2, 1, 2)),
                jnp.stack(jnp.unstack(x)[::2], 2),
                jnp.split(x, [2, 2, 5], 1),
                jnp.concatenate([x, x[:0], jnp.tril(x)]),
                jnp.diagonal(x),
                jnp.arange(3, 20, 2)[::-2],
            )

        self.compare(f, X)

    def test_pads(self):
        def f(x):
            return (
                lax.pad(x, 0.0, [(1, 2, 0), (0, 0, 1), (-1, -2, 0)]),
                lax.pad(x, 1.0, [(-3, 2, 2), (-7, 9, 0), (1, -3, 1)]),
                lax.pad(x, 2.0, [(-8, 9, 0), (0, 0, 0), (0, 0, 0)]),
                lax.pad(x, x.max(), [(1, 1, 0), (0, 0, 0), (-1, 2, 0)]),
                lax.pad(x[:0], 3.0, [(1, 2, 1), (0, 0, 0), (0, 0, 0)]),
            )

        self.compare(f, X)

    def test_empty_arrays(self):
        def f(x, y, none):
            loop = lax.scan(lambda total, row: (total + row, row), y, x)
            return x.sum(0), x.T @ x, jnp.sort(x, 0), y[none], y.at[none].add(1), loop

        self.compare(f, floats(0, 3), floats(3), integers(1, 0))

    def test_gathers(self):
        def f(x, i):
            places = i, np.s_[:, i], np.s_[i, :, i.T], np.s_[i[0, 1], i[1, 2]], 9
            places += i.astype(np.uint32), i.astype(np.int8)
            modes = "clip", "fill", "promise_in_bounds"
            gathered = [x.at[at].get(mode=mode) for at in places for mode in modes]
            return gathered, x.astype(np.uint8).at[i].get(mode="fill")

        self.compare(f, X, WILD)

    def test_scatters(self):
        def update(op, mode, x, i, rows):
            cases = [(i, rows), (np.s_[:, i], 2.0), (np.s_[i, :, i.T], rows[..., 0])]
            cases += [(i[0, 1], rows[0, 0]), (np.s_[i[1, 2], 1:3], 1.0), (9, 1.0)]
            return [getattr(x.at[at], op)(new, mode=mode) for at, new in cases]

        for op in "set", "add", "subtract", "multiply", "max", "min":
            for mode in "clip", "drop":
                with self.subTest(op=op, mode=mode):
                    function = jax.tree_util.Partial(update, op, mode)
                    self.compare(function, X, WILD, floats(3, 3, 7, 5))
        self.compare(lambda x, i: x.at[i].apply(jnp.sin), X, WILD)

    def test_scatters_with_strides(self):
        def f(x):
            steps = np.array([1, 3, 5, 7])
            return (
                x.at[1::2, ::3].add(x[1::2, ::3]),
                x.at[::-2, 1].set(x[:3, 1]),
                x.at[steps[:2], :, steps[:2, None]].set(x[:2, :, :2].mT),
                x.at[steps].set(2),
                x.at[jnp.arange(3), :, jnp.arange(3)].set(0),
                x.at[jnp.arange(-2, 2)].set(x[:4]),
            )

        self.compare(f, X)

    def test_scatters_with_a_counter(self):
        def f(x, i):
            rows = jnp.arange(6)
            return (
                x.at[rows, i].add(1),
                x.at[rows, rows, i].set(x[:, 0, 0], mode="clip"),
                x.at[rows[:, None], i[:, None], rows[:5]].add(x[:, 0]),
            )

        self.compare(f, X, WILD[:2].ravel())

    def test_windows_from_the_host_and_the_device(self):
        def f(x, k):
            return (
                lax.dynamic_slice(x, (k, k, 0), (2, 1, 5)),
                lax.dynamic_update_slice(x, -x[:2, :3], (k, k, k)),
                x.at[k].add(1),
                x.at[k, 1:].get(mode="fill"),
            )

        for k in -9, -1, 2, 99:
            self.compare(f, X, k)
            self.compare(f, X, jnp.int32(k))
        self.compare(
            jax.vmap(lambda x, k: f(jnp.tile(x, (3, 1, 1)), k)), X, WILD[:2].ravel()
        )

    def test_a_small_update_of_a_large_temporary(self):
        def f(x, k):
            return lax.dynamic_update_slice(x.cumsum(0), x[:1, :9], (k, k))[:, :20]

        self.compare(f, floats(2, 1 << 19 | 1), jnp.int32(7))

    def test_sorts(self):
        def f(x, k):
            return (
                jnp.argsort(x),
                jnp.argsort(x, descending=True),
                jnp.sort(x.reshape(8, 3), 0),
                lax.top_k(x, 20),
                lax.sort((k, x, -k), num_keys=2),
                (x.argmax(), x.argmin(), k.argmax(), (k > 1).argmin()),
                jnp.unique(k, size=6, return_counts=True),
                jnp.searchsorted(jnp.sort(k), k),
            )

        x = np.array([0.0, -0.0, 1, -np.inf, np.nan, 2], np.float32)
        self.compare(f, np.concatenate([x, -x, x, x[::-1]]), integers(4, 24))


unittest.main()
