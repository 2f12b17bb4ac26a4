# Special functions agree with SciPy over their whole range, in f32 and f64.
# REQUIRES: scipy
# RUN: %python %s

import unittest
from functools import partial

import numpy as np
import raddle
import scipy.special as S
from raddle._linalg import special
from raddle._linalg.elements import F32, F64, INDEX
from raddle._linalg.function import Function

np.seterr(all="ignore")
EDGES = [0.0, -0.0, 1, -1, 2, -2, 0.5, -0.5, 4, 8, 8.5, np.inf, -np.inf, np.nan]
# The logarithm of the largest number
RANGES = {np.float32: 88, np.float64: 709}


def draw(dtype, reach=None, count=300):
    """Of both signs: spread over all magnitudes up to exp(reach), and near 1."""
    random = np.random.default_rng(0)
    powers = random.uniform(-RANGES[dtype] - 14, reach or RANGES[dtype], count)
    near = [random.uniform(0, high, count) for high in (1, 3, 10, 40)]
    sizes = np.concatenate([np.exp(powers), *near])
    return np.concatenate([EDGES, sizes, -sizes]).astype(dtype)


def run(rule, *arrays):
    function = Function("test")
    type = F32 if arrays[0].dtype == np.float32 else F64
    tensors = [function.add_tensor(x.shape, type) for x in arrays]
    result = function.generate(
        arrays[0].shape, lambda at: rule(*(x[at] for x in tensors))
    )
    return raddle.compile(function.print("main", [result]))(*arrays)


class Special(unittest.TestCase):
    dtype, bound = np.float32, 8

    def check(self, rule, reference, *arrays, scale=None):
        """The error is at most `bound` epsilons of the result plus `scale`."""
        arrays = [np.array(x, self.dtype) for x in np.broadcast_arrays(*arrays)]
        got, wide = run(rule, *arrays), [x.astype(np.float64) for x in arrays]
        want, info = reference(*wide), np.finfo(self.dtype)
        size = abs(want) + (np.nan_to_num(scale(*wide)) if scale else 0) + info.tiny
        error = abs(got - want) / size / info.eps
        error[(want == 0) & (abs(got) < info.tiny)] = 0
        rounded = want.astype(self.dtype)
        error[(got == rounded) | np.isnan(got) & np.isnan(want)] = 0
        worst = np.argsort(np.nan_to_num(error, nan=np.inf), axis=None)[-3:]
        rows = np.stack([x.ravel()[worst] for x in (*wide, got, want, error)], 1)
        with self.subTest(getattr(reference, "__name__", reference)):
            self.assertLessEqual(error.max(), self.bound, f"\n{rows}")

    def test_gamma(self):
        x = draw(self.dtype)
        x = x[~(abs(x) < 1e-308) | (x == 0)]

        def lgamma(x):
            return np.where(np.isinf(x), np.inf, S.gammaln(x))

        # The reflection cancels near each root below zero.
        def reflection(x):
            return (x < 0) * (1 + np.log1p(abs(x)))

        self.check(special.lgamma, lgamma, x, scale=reflection)
        self.check(special.digamma, S.digamma, x, scale=reflection)

    def test_zeta(self):
        x = draw(self.dtype, 14)
        x = x[(x > 0) | (x > -100) & (x < -1e-4)]
        for n in 1, 2, 5:
            self.check(
                partial(special.polygamma, n),
                partial(S.polygamma, n),
                x,
                scale=lambda x, n=n: (x < 0) * abs(S.polygamma(n, 0.5)),
            )
        self.check(special.polygamma, S.polygamma, [[0], [1], [4]], [0.3, 7])
        s = np.array([np.nan, 0.5, 1, 1.001, 1.5, 2.5, 7.3, 20, 33.3, 100, 1e6])[
            :, None
        ]
        self.check(special.zeta, S.zeta, s, [0, -1, -0.5, 1e-3, 0.7, 1, 5.25, 19, 1e5])

    def test_incomplete_gamma(self):
        random = np.random.default_rng(0)
        a = np.exp(np.concatenate([random.uniform(-n, n, 500) for n in (2, 5, 11)]))
        near = abs(a + np.sqrt(a) * random.normal(0, 3, a.size))
        x = np.stack([near, a * np.exp(random.normal(0, 1.5, a.size)), a[::-1] % 9])
        edges = np.array([0, 1, 25, 1e30, -1, np.inf, np.nan])
        for rule, reference in [
            (special.igamma, S.gammainc),
            (special.igammac, S.gammaincc),
        ]:
            # A tail is the exponential of a rounded number.
            def tail(a, x, reference=reference):
                return abs(reference(a, x) * np.log(reference(a, x)))

            self.check(rule, reference, a, x, scale=tail)
            self.check(rule, reference, edges[:, None], edges, scale=tail)

    def test_erf(self):
        x = draw(self.dtype)
        self.check(special.erfcx, S.erfcx, x)
        x = np.concatenate([x, 1 - x])
        self.check(special.erfinv, S.erfinv, x)
        self.check(special.ndtri, S.ndtri, x)

    def test_modified_bessel(self):
        x = draw(self.dtype)
        x = x[~(abs(x) < 1e-307) | (x == 0)]
        for rule, references in [
            (special.bessel_ie, [S.i0e, S.i1e]),
            (special.bessel_k, [S.k0, S.k1]),
            (special.bessel_ke, [S.k0e, S.k1e]),
            (special.bessel_i, [S.i0, S.i1]),
        ]:
            for n, reference in enumerate(references):
                own = x[~np.isinf(x)] if rule is special.bessel_i else x
                self.check(partial(rule, n), reference, own)

    def test_waves(self):
        """Near a root, the error is relative to the amplitude."""
        x = draw(self.dtype, 17)
        x = x[~(abs(x) < 1e-300) | (x == 0)]

        def amplitude(x):
            return (abs(x) > 0.5) / np.sqrt(abs(x))

        for n in 0, 1:
            self.check(
                partial(special.bessel_j, n), partial(S.jv, n), x, scale=amplitude
            )
            self.check(
                partial(special.bessel_y, n), partial(S.yv, n), x, scale=amplitude
            )
        # Its phase, or its exponent, is rounded.
        self.check(
            special.airy_ai,
            lambda x: S.airy(x)[0],
            x[~(abs(x) > 100) | np.isinf(x)],
            scale=lambda x: abs(x) ** 1.5 * np.where(x < 0, 0.3, S.airy(x)[0]),
        )

    def test_polynomials(self):
        n, x = np.arange(12)[:, None], np.linspace(-3, 3, 41)
        for rule, reference in [
            (partial(special.chebyshev, 1), S.eval_chebyt),
            (partial(special.chebyshev, 2), S.eval_chebyu),
            (partial(special.hermite, 2), S.eval_hermite),
            (partial(special.hermite, 1), S.eval_hermitenorm),
            (special.laguerre, S.eval_laguerre),
            (special.legendre, S.eval_legendre),
        ]:

            def compute(n, x, reference=reference):
                return reference(n.astype(int), x)

            self.check(
                lambda n, x, rule=rule: rule(n.to(INDEX), x),
                compute,
                n,
                x,
                scale=lambda n, x, f=compute: abs(f(n, x + 0.1)) + abs(f(n, x - 0.1)),
            )

    def test_bits(self):
        x = draw(self.dtype, count=40)
        for part, want in enumerate(np.frexp(x)):
            got = run(lambda x, part=part: special.frexp(x)[part], x)
            np.testing.assert_equal(got, want)
        x, y = map(np.array, np.broadcast_arrays(x[:, None], x[:16]))
        got, want = run(special.nextafter, x, y), np.nextafter(x, y)
        np.testing.assert_equal(got, want)
        np.testing.assert_equal(np.signbit(got)[want == 0], np.signbit(want)[want == 0])


class Double(Special):
    # SciPy is itself this far off, near roots and poles.
    dtype, bound = np.float64, 1024


unittest.main()
