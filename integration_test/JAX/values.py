# Elementwise primitives and random numbers give what jax.jit gives, also at the edges.
# RUN: %python %s

import unittest

import jax
import jax.numpy as jnp
import numpy as np
import raddle.jax
from jax import lax, random
from jax.scipy import special
from jitted import TestCase, complexes, floats, integers

SMALL = [0.0, -0.0, 1, -1, 0.5, -0.5, 1.5, 2.5, -2.5, 1e-20, 7, 255.9, -128.9]
LARGE = [np.inf, -np.inf, np.nan, 3e9, -3e9, 2**31 - 128, 2**31, 2**32 - 256, 2**32]
EDGES = np.array(SMALL + LARGE, np.float32)
INTEGERS = np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32
ANALYTIC = "abs acos acosh asin asinh atan atanh cos cosh exp exp2 expm1 log log1p"
ANALYTIC += " logistic neg rsqrt sign sin sinh sqrt square tan tanh"
REAL = " bessel_i0e bessel_i1e cbrt ceil digamma erf erf_inv erfc floor is_finite"
REAL += " lgamma round"


def apply_all(names):
    return lambda *xs: {name: getattr(lax, name)(*xs) for name in names.split()}


def pair_up(x):
    return np.broadcast_arrays(x[:, None], x[None])


class Elements(TestCase):
    def test_functions(self):
        function = apply_all(ANALYTIC + REAL)
        self.compare(function, EDGES)
        self.compare(function, floats(40, dtype=np.float16), tolerance=4e-3)
        self.compare(function, floats(40, dtype=jnp.bfloat16), tolerance=3e-2)

    def test_pairs(self):
        names = "add atan2 div eq ge lt max min mul ne pow rem sub"
        self.compare(apply_all(names), *pair_up(EDGES))
        self.compare(lax.nextafter, *pair_up(EDGES), tolerance=0)

    def test_complex_numbers(self):
        cuts = np.array([2, -2, 0.5, 2j], np.complex64)
        x, y = np.concatenate([complexes(30), cuts]), complexes(34)
        self.compare(apply_all(ANALYTIC + " conj imag real"), x)
        self.compare(apply_all("atan2 div eq max mul pow"), x, y)
        self.compare(lambda x: (x**-2, x.astype(bool), x.max(), jnp.sort(x)), x)

    def test_complex_numbers_on_the_axes(self):
        z = np.array([0.5, -0.5, 0, 2, -2, 0.5j], np.complex64)
        self.compare(lambda z: (jnp.arccosh(z), jnp.arcsin(z), jnp.arccos(z)), z)
        for function in jnp.sin, jnp.sinh:
            small = z * np.float32(1e-6)
            np.testing.assert_allclose(
                raddle.jax.jit(function)(small), small, rtol=1e-6
            )
        self.compare(lambda z: jnp.log1p(z * 2).real, z)

    def test_integers(self):
        names = "add bitwise_xor div lt max mul mulhi rem shift_left"
        binary = apply_all(names + " shift_right_arithmetic shift_right_logical")
        unary = apply_all("bitwise_not clz neg population_count sign")

        def f(a, b):
            casts = [a.astype(dtype) for dtype in (*INTEGERS, np.float32)]
            return binary(a, b), unary(a), a // b, a % b, a**3, a.max(0), a @ b, casts

        for dtype in INTEGERS:
            ends = np.iinfo(dtype).min, np.iinfo(dtype).max
            numbers = np.array([0, 1, 2, 7, 8, 16, 31, 32, -1, -7, *ends]).astype(dtype)
            with self.subTest(dtype):
                self.compare(f, *pair_up(numbers), tolerance=0)

    def test_casts_saturate(self):
        narrow = np.float16, jnp.bfloat16, jnp.float8_e4m3fn, jnp.float8_e5m2, bool
        self.compare(
            lambda x: list(map(x.astype, INTEGERS + narrow)), EDGES, tolerance=0
        )
        with jax.enable_x64():
            large = EDGES.astype(np.float64) * 2**32
            self.compare(lambda x: (x.astype(np.int64), x.astype(np.uint64)), large)

    def test_bits(self):
        def f(x, bytes):
            formats = (5, 10), (8, 7), (4, 3), (8, 0)
            return (
                [lax.bitcast_convert_type(x, t) for t in (np.int32, np.uint8)],
                lax.bitcast_convert_type(bytes, np.int32),
                [lax.reduce_precision(x, *format) for format in formats],
                jnp.frexp(x),
                jnp.unpackbits(bytes),
            )

        self.compare(f, EDGES, integers(256, 3, 4).astype(np.uint8), tolerance=0)

    def test_special_functions(self):
        def f(a, x):
            return (
                special.gammainc(a, x),
                special.gammaincc(a, x),
                special.zeta(a + 1, x),
                special.polygamma(2, x),
                special.betainc(a, x, x / 9),
            )

        self.compare(f, abs(floats(20)) + 0.5, abs(floats(20)) + 0.5)


class Random(TestCase):
    def test_bits_and_keys(self):
        def f(key, seed):
            keys = random.split(key, 4)
            return (
                [random.bits(key, (3, 3), t) for t in (np.uint8, np.uint16, np.uint32)],
                random.uniform(key, (5, 7)),
                random.randint(random.key(seed), (20,), -5, 100),
                random.permutation(key, 20),
                jax.vmap(random.fold_in, (None, 0))(key, jnp.arange(3)),
                jnp.take(keys, jnp.array([1, 7]), 0),
                keys.at[1].set(key),
                keys == key,
            )

        self.compare(f, random.PRNGKey(3), 5, tolerance=0)
        self.compare(f, random.key(3), jnp.int32(-5), tolerance=0)
        with jax.threefry_partitionable(False):
            self.compare(f, random.key(3), 5, tolerance=0)

    def test_distributions(self):
        def f(key):
            return (
                jax.vmap(lambda key: random.normal(key, (9,)))(random.split(key, 3)),
                random.categorical(key, jnp.zeros((4, 9))),
                random.gamma(key, jnp.array([0.5, 2, 9])),
                random.poisson(key, jnp.array([2.0, 30])),
            )

        self.compare(f, random.key(1))


unittest.main()
