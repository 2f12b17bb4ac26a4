# The usual programs take no more launches than these, and loops leave data on the device.
# REQUIRES: simulator-only
# RUN: env RADDLE_DEVICE=sim %python %s

import unittest
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jitted import TestCase, floats, integers, read_counters


class Launches(TestCase):
    def check(self, limit, function, *arguments, tolerance=1e-4):
        """Returns the launches, and the bytes that came back."""
        before = read_counters()
        self.compare(function, *arguments, tolerance=tolerance)
        after = read_counters()
        launches = after["launches"][len(before["launches"]) :]
        self.assertIn(len(launches), range(1, limit + 1))
        return launches, after["device_to_host_bytes"] - before["device_to_host_bytes"]

    def test_attention(self):
        attend = partial(jax.nn.dot_product_attention, is_causal=True)
        q, k, v = (floats(2, 64, heads, 32, dtype=jnp.bfloat16) for heads in (4, 2, 2))
        self.check(1, attend, q, k, v, tolerance=3e-2)

    def test_attention_and_its_gradient(self):
        def loss(*operands):
            return (jax.nn.dot_product_attention(*operands, is_causal=True) ** 2).sum()

        operands = [floats(1, 64, heads, 32) for heads in (4, 2, 2)]
        self.check(4, jax.grad(loss, (0, 1, 2)), *operands)

    def test_the_gradient_of_picked_logits(self):
        def loss(x, labels):
            return jax.nn.log_softmax(x)[jnp.arange(64), labels].mean()

        self.check(2, jax.grad(loss), floats(64, 300), integers(300, 64))

    def test_a_scatter_of_what_a_loop_gives(self):
        def loss(table, tokens):
            def layer(x, _):
                return jnp.sin(x), None

            return lax.scan(layer, table[tokens], None, length=2)[0].sum()

        launches, _ = self.check(
            16, jax.grad(loss), floats(100, 128), integers(100, 144)
        )
        self.assertLess(max(x["longest_warp_instructions"] for x in launches), 5000)

    def test_rows(self):
        x = floats(64, 300)
        self.check(1, jax.nn.standardize, x)
        self.check(1, jax.nn.log_softmax, x)
        self.check(1, partial(jnp.argmax, axis=1), x)

    def test_dropout(self):
        def drop(key, x):
            is_kept = jax.random.bernoulli(jax.random.split(key)[1], 0.9, x.shape)
            return jnp.where(is_kept, x / 0.9, 0)

        self.check(1, drop, jax.random.key(0), floats(64, 64))

    def test_updates_with_strides(self):
        def relax(u):
            return u.at[1:-1:2, 1:-1:2].set(u[:-2:2, 1:-1:2] + u[2::2, 1:-1:2])

        (launch,), _ = self.check(1, relax, floats(129, 129))
        self.assertLess(launch["longest_warp_instructions"], 500)

    def test_caches_at_each_sequences_length(self):
        append = jax.vmap(lambda x, row, n: lax.dynamic_update_slice(x, row, (n, 0)))
        self.check(1, append, floats(4, 32, 16), floats(4, 1, 16), integers(32, 4))

    def test_only_the_result_of_a_loop_comes_back(self):
        def f(u, n):
            return lax.fori_loop(0, n, lambda i, u: jnp.roll(u, 1, 0) + u[i] / 2, u)

        u = floats(32, 32)
        self.assertEqual(self.check(12, f, u, 6)[1], u.nbytes)

    def test_elementwise_loops(self):
        def find_root(a):
            def is_far(x):
                return abs(x * x - a) > 1e-3

            return lax.while_loop(is_far, lambda x: (x + a / x) / 2, a)

        a = abs(floats(300)) + 1
        self.check(1, jax.vmap(find_root), a)
        self.check(1, lambda a, n: lax.fori_loop(0, n, lambda _, x: x / 2 + a, a), a, 9)

    def test_a_test_joins_the_last_kernel_of_a_trip(self):
        def halve(x):
            return lax.while_loop(lambda x: x.max() >= 1, lambda x: x / 2, x)

        # Five trips and the first test. No trip copies what it carries.
        before = read_counters()["device_to_device_bytes"]
        self.check(6, halve, x := jnp.arange(32.0))
        self.assertLessEqual(
            read_counters()["device_to_device_bytes"] - before, x.nbytes
        )


unittest.main()
