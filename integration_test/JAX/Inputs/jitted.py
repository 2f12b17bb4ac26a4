"""What the tests of raddle.jax.jit share."""

import ctypes
import json
import unittest

import jax
import jax.numpy as jnp
import numpy as np
import raddle.jax
from raddle._driver import get_driver

generator = np.random.default_rng(0)


def floats(*shape, dtype=np.float32):
    return generator.standard_normal(shape).astype(dtype)


def complexes(*shape):
    return floats(*shape) + 1j * floats(*shape)


def integers(end, *shape):
    return generator.integers(0, end, shape, np.int32)


def read_counters():
    """The simulator's. It counts launches from the first time that it is asked."""
    text = ctypes.create_string_buffer(1 << 24)
    get_driver().library.raddleSimStats(text, ctypes.c_size_t(len(text)))
    return json.loads(text.value)


def as_numbers(x):
    if jax.dtypes.issubdtype(x.dtype, jax.dtypes.prng_key):
        x = jax.random.key_data(x)
    is_real = jnp.issubdtype(x.dtype, jnp.floating)
    return np.asarray(x, np.float64 if is_real else None)


class TestCase(unittest.TestCase):
    def assert_same(self, got, want, tolerance=1e-4):
        """Structure, types and values. Integers must be equal."""
        self.assertEqual(jax.tree.structure(got), jax.tree.structure(want))
        pairs = zip(jax.tree.leaves_with_path(got), jax.tree.leaves(want), strict=True)
        for (path, own), expected in pairs:
            name = f"result{jax.tree_util.keystr(path)}"
            self.assertIs(type(own), type(expected), name)
            self.assertEqual(jax.typeof(own), jax.typeof(expected), name)
            own, expected = as_numbers(own), as_numbers(expected)
            if expected.dtype.kind in "fc":
                np.testing.assert_allclose(
                    own, expected, tolerance, tolerance, err_msg=name
                )
            else:
                np.testing.assert_array_equal(own, expected, name)

    def compare(self, function, *arguments, tolerance=1e-4):
        """With jax.jit on the CPU, whose products of f32 are not TF32."""
        got = raddle.jax.jit(function)(*arguments)
        with jax.default_device(jax.devices("cpu")[0]):
            want = jax.jit(function)(*arguments)
        self.assert_same(got, want, tolerance)
