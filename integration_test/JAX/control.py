# Branches and loops give what jax.jit gives.
# RUN: %python %s

import unittest

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jitted import TestCase, floats


class Control(TestCase):
    def test_branches(self):
        def f(i, x):
            sides = [jnp.sin, jnp.cos, lambda x: x * i, lambda x: x]
            chosen = [lax.switch(j, sides, x) for j in (i, i + 1, i - 9, x.argmax())]
            return chosen, lax.cond(x.sum() > i, lambda: (1, x), lambda: (i, x[::-1]))

        for i in 1, jnp.int32(-7):
            self.compare(f, i, floats(8))

    def test_a_value_that_a_body_stores_is_not_used_after_it(self):
        def f(x, n):
            flipped = x.T
            y = lax.fori_loop(0, n, lambda _, y: y + flipped.ravel(), jnp.zeros(12))
            return y, flipped.ravel() * 2

        self.compare(f, floats(3, 4), 2)

    def test_counted_loops(self):
        def f(n, x):
            swapped = lax.fori_loop(0, n, lambda _, s: (s[1], s[0] + s[1]), (x, -x))
            return swapped, lax.fori_loop(1, n, lambda i, x: x.at[i].add(x[i - 1]), x)

        for n in 0, 11, jnp.int32(5):
            self.compare(f, n, floats(8))

    def test_scans(self):
        def f(x):
            def nest(c, row):
                def inner(j, c):
                    return lax.cond(j % 2, lambda: c + row, lambda: c * row[j])

                return lax.fori_loop(0, 3, inner, c), c.sum()

            def decay(c, e):
                return c * 0.9 + e, c

            return (
                lax.scan(decay, 0.0, x.ravel(), reverse=True),
                lax.scan(decay, x[0], x, unroll=True),
                lax.scan(lambda c, i: (c + x[i] * i, i), x[0], jnp.arange(4)),
                lax.scan(nest, x[0], x),
            )

        self.compare(f, floats(4, 5))

    def test_a_counter_that_data_reach(self):
        def step(state):
            a, b, total = state
            return b, total.astype(int), total + a + 1

        def f(x):
            return lax.while_loop(lambda s: s[0] < 20, step, (0, 1, abs(x).sum()))

        self.compare(f, floats(3))

    def test_loops_whose_elements_never_meet(self):
        def f(a, b, n):
            def step(state, row):
                return (state[0] * row[0] + row[1] + row[2], state[1] + row[2]), None

            def grow(state):
                i, x, column = state
                return i + 1, x / 2 + a * column, column + i

            rows = a, b.T, jnp.arange(4.0)
            return (
                lax.scan(step, (a[0], 0.0), rows, reverse=True),
                lax.while_loop(lambda state: state[0] < n, grow, (0, a, a[:, :1])),
            )

        for n in 0, jnp.int32(5):
            self.compare(f, floats(4, 5), floats(5, 4), n)

    def test_loops_under_vmap(self):
        def collatz(n):
            def step(state):
                n, count = state
                return jnp.where(n % 2, 3 * n + 1, n // 2), count + 1

            return lax.while_loop(lambda state: state[0] != 1, step, (n, 0))

        self.compare(jax.vmap(collatz), np.arange(1, 9))
        self.compare(collatz, 27)

        def shrink(row):
            return lax.while_loop(lambda row: row.max() > 1, lambda row: row / 2, row)

        self.compare(jax.vmap(shrink), floats(6, 5) * 9)

    def test_the_gradient_of_a_recurrence(self):
        def loss(w, xs):
            return lax.scan(lambda h, x: (jnp.tanh(h @ w + x), h), xs[0], xs)[1].sum()

        self.compare(jax.grad(loss, (0, 1)), floats(16, 16) / 4, floats(5, 4, 16))

    def test_solvers(self):
        x = floats(8, 8)
        a = x @ x.T / 8 + np.eye(8)
        self.compare(jax.scipy.sparse.linalg.cg, a, floats(8))

    def test_references(self):
        def f(x):
            reference = jax.new_ref(x)
            reference[1] += 2
            return reference[...]

        self.compare(f, floats(3, 4))


unittest.main()
