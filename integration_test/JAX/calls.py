# What raddle.jax.jit takes and gives, its cache, its errors, and calls with tracers.
# RUN: rm -rf %t && env RADDLE_DUMP_DIR=%t %python %s

import inspect
import os
import unittest
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import raddle
from jax import lax
from jitted import TestCase, floats
from raddle._jax import program
from raddle.jax import jit


class Pair(NamedTuple):
    first: object
    second: object


class Arguments(TestCase):
    def test_trees_and_keywords(self):
        def f(tree, *, scale, nothing=None):
            return {"sum": tree["a"].first + tree["b"][0] * scale, "none": nothing}

        tree = {"a": Pair(floats(3), None), "b": [jnp.arange(3.0)]}
        self.assert_same(jit(f)(tree, scale=2), jax.jit(f)(tree, scale=2))

    def test_weak_and_narrowed_types(self):
        def f(x, a, b, c, d, e):
            return x * a, a + 1, b * 2, ~c, d * 2, e, e + 1, 3, a * 1j

        half = floats(3, dtype=np.float16)
        self.compare(f, half, 0.5, 3, True, 1 + 2j, np.arange(3.0))
        self.compare(f, half, np.float16(2), np.uint32(2**31), np.True_, 1.0, 2)

    def test_x64(self):
        f, x = jit(lambda x, n: (x / 3, n << 30)), np.arange(4.0)
        self.assertEqual(f(x, 1)[0].dtype, np.float32)
        with jax.enable_x64():
            self.assert_same(f(x, 9), (jnp.asarray(x) / 3, jnp.asarray(9) << 30), 1e-15)

    def test_static_arguments(self):
        @partial(jit, static_argnums=1, donate_argnums=0)
        def by_number(x, count):
            return x[:count]

        @jit(static_argnames="kind")
        def by_name(x, kind):
            return x + len(repr(kind))

        x = jnp.arange(5)
        self.assert_same([by_number(x, 2), by_number(x, count=3)], [x[:2], x[:3]])
        results = by_name(x, 1), by_name(x, 1.0), by_name(x, kind=True)
        self.assert_same(results, (x + 1, x + 3, x + 4))
        self.assert_same(jit(jnp.sum, static_argnums=-1)(x, 0), x.sum())
        self.assertEqual(by_number.__name__, "by_number")
        with self.assertRaisesRegex(ValueError, "hashable"):
            by_name(x, [])

    def test_methods(self):
        class Scaler:
            factor = 3

            @partial(jit, static_argnums=0)
            def scale(self, x):
                return x * self.factor

        self.assert_same(Scaler().scale(jnp.ones(2)), jnp.ones(2) * 3)

    def test_no_arrays_or_no_results(self):
        self.compare(lambda: (jnp.arange(4) * 2, np.eye(2), 1.5))
        self.compare(lambda x: None, floats(2))
        self.compare(lambda x, unused: (x, x, -x, -x), floats(2), floats(9))
        self.compare(jax.grad(lambda x, i: x[i], allow_int=True), floats(4), 2)

    def test_an_argument_that_is_returned_is_not_shared(self):
        x = np.zeros(1 << 16, np.float32)
        y = jit(lambda x: x)(x)
        x[:] = 1
        self.assertEqual(y.max(), 0)

    def test_large_constants_are_arguments(self):
        table, key = floats(60, 50), jax.random.key(1)

        def f(x):
            row = lax.fori_loop(0, 2, lambda i, x: x + jnp.asarray(table)[i], x)
            return table @ row + jax.random.normal(key, (60,))

        folder = Path(os.environ["RADDLE_DUMP_DIR"])
        before = set(folder.glob("*"))
        self.compare(f, floats(50))
        (dump,) = set(folder.glob("*")) - before
        self.assertIn("tensor<60x50xf32>", dump.read_text().splitlines()[0])

    def test_one_trace_for_each_signature(self):
        traced = mock.Mock(side_effect=lambda x, scale: x * scale)
        f = jit(lambda *arguments: traced(*arguments))
        with mock.patch.object(program, "Function", wraps=raddle.Function) as compiled:
            for size, scale in (3, 1.0), (3, 2.0), (4, 3.0), (3, 4.0):
                x = floats(size)
                self.assert_same(f(x, scale), jnp.asarray(x) * scale)
        self.assertEqual((traced.call_count, compiled.call_count), (2, 2))

    def test_threads(self):
        f, x = jit(lambda x, n: x + n), jnp.arange(4)
        with ThreadPoolExecutor(3) as pool:
            results = list(pool.map(partial(f, x), range(6)))
        self.assert_same(results, [x + n for n in range(6)])

    def test_tf32_only_if_every_product_allows_it(self):
        def find_options(*precisions):
            f = jit(lambda x: [jnp.dot(x, x, precision=p) for p in precisions])
            with mock.patch.object(program, "Function", wraps=raddle.Function) as made:
                f(floats(8, 8))
            return made.call_args.args[1]

        self.assertEqual(find_options(None), [])
        self.assertEqual(find_options("tensorfloat32", "highest"), [])
        self.assertEqual(find_options("tensorfloat32"), ["--tf32"])


class Refusals(TestCase):
    def assert_refused(self, function, message):
        """At the function's own line."""
        with self.assertRaisesRegex(raddle.CompileError, message) as caught:
            jit(function)(floats(3, 3))
        place = __file__, inspect.getsourcelines(function)[1]
        self.assertEqual(caught.exception.location[:2], place)

    def test_primitives(self):
        self.assert_refused(lambda x: jnp.linalg.eigvals(x), "compile eig: .* no lower")
        self.assert_refused(lambda x: x.astype(jnp.int4), "Raddle has no int4")
        self.assert_refused(lambda x: jax.debug.print("{}", x), "debug_print")

    def test_an_effect_in_a_loop_with_no_result(self):
        show = partial(jax.debug.print, "{} {}")
        self.assert_refused(lambda x: lax.fori_loop(0, 2, show, None), "side effect")

    def test_what_no_result_needs_is_not_refused(self):
        self.compare(lambda x: (jnp.linalg.eigvals(x), x + 1)[1], floats(3, 3))

    def test_arguments(self):
        with self.assertRaises(TypeError):
            jit(lambda x: x)("text")
        with self.assertRaisesRegex(TypeError, "static_argnum'"):
            jit(lambda x: x, static_argnum=0)


@jax.custom_vjp
def clip_gradient(x):
    return x


clip_gradient.defvjp(lambda x: (x, None), lambda _, g: (jnp.clip(g, -0.5, 0.5),))


def model(w, x, steps):
    def step(h, _):
        return jax.checkpoint(lambda h: jnp.tanh(jax.nn.relu(h) @ w))(h), h.sum()

    h, sums = lax.scan(step, x, length=3)
    return (h**2).sum() + sums.sum(), steps + 1


class Tracers(TestCase):
    def check(self, transform, function, *arguments):
        """The transformation outside, and then inside."""
        want = transform(jax.jit(function))(*arguments)
        with mock.patch.object(program, "Function", wraps=raddle.Function) as compiled:
            self.assert_same(transform(jit(function))(*arguments), want)
        self.assertTrue(compiled.called)
        with mock.patch.object(program, "Function", wraps=raddle.Function) as compiled:
            self.assert_same(jit(transform(jit(function)))(*arguments), want)
        self.assertEqual(compiled.call_count, 1)

    def test_gradients(self):
        transform = partial(jax.value_and_grad, argnums=(0, 1), has_aux=True)
        self.check(transform, model, floats(4, 4), floats(4), 7)
        self.check(jax.grad, lambda x: (clip_gradient(x) ** 2).sum(), floats(9))
        self.check(jax.hessian, lambda x: jnp.sin(x).prod(), floats(3))
        self.check(jax.grad, lambda x: x**3, 2.0)

    def test_a_custom_rule_gives_the_value_too(self):
        rounded = jax.custom_vjp(lambda x: x)
        rounded.defvjp(lambda x: (x.round(), None), lambda _, g: (g,))
        self.check(jax.value_and_grad, lambda x: rounded(x * 9).sum(), floats(9))

    def test_vmap(self):
        transform = partial(jax.vmap, in_axes=(None, 1, None))
        self.check(transform, model, floats(4, 4), floats(4, 5), 7)

    def test_closures_over_tracers(self):
        def f(jit, scale):
            return jit(lambda x: (x * scale**2).sum())(jnp.arange(3.0))

        self.assert_same(jax.grad(f, 1)(jit, 2.0), jax.grad(f, 1)(jax.jit, 2.0))

    def test_under_xla(self):
        def transform(f):
            return jax.jit(lambda key: lax.scan(f, key, jnp.arange(3.0)))

        def step(key, x):
            return jax.random.split(key)[0], jax.random.normal(key) + x

        self.check(transform, step, jax.random.key(0))


unittest.main()
