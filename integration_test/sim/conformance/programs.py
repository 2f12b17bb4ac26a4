# REQUIRES: nvcc, scipy
# RUN: %python %s | FileCheck %s
# CHECK-DAG: thread  0  0.00 -1099511627776 0xff z %
# CHECK-DAG: thread  1  0.25 -1099511627776 0xff z %

import unittest
from pathlib import Path

import numpy as np
from conformance import TestCase, compile_cuda
from cuda_driver import Buffer, Module, call, query
from numpy.testing import assert_allclose
from scipy.special import erf

SOURCE = Path(__file__).parent / "Inputs" / "programs.cu"
LANES = np.arange(32)


def zeros(*shape, dtype=np.int32):
    return np.zeros(shape, dtype)


def ballot(holds):
    return holds.astype(np.int64) @ (1 << LANES)


class Programs(TestCase):
    options = ()

    @classmethod
    def setUpClass(cls):
        cls.ptx = compile_cuda(SOURCE, "sm_80", *cls.options)

    def setUp(self):
        super().setUp()
        self.module = Module(self.ptx)

    def test_divergent_loop(self):
        steps, expected = zeros(500), zeros(500)
        self.module.run("collatz", steps, grid=5, block=100)
        n = np.arange(1, 501)
        while (n != 1).any():
            expected += n != 1
            n = np.select([n == 1, n % 2 == 1], [1, 3 * n + 1], n // 2)
        self.assert_exact(steps, expected)

    def test_three_dimensions(self):
        out = zeros(24 * 105)
        self.module.run("coordinates", out, grid=(2, 3, 4), block=(3, 5, 7))
        self.assert_exact(out, np.arange(out.size))

    def test_calls_and_initializers(self):
        out, n = zeros(50, 4), np.arange(50)
        self.module.run("calls", out, block=50)
        fibonacci = np.rint(((1 + 5**0.5) / 2) ** (n % 13) / 5**0.5)
        self.assert_exact(out[:, 0], np.where(n % 2, (n % 13) ** 2, fibonacci))
        self.assert_exact(out[:, 1], 2 * (n % 3))
        self.assert_exact(out[:, 2], np.array([2, 3, 5, 7, 11])[n % 5])
        self.assert_exact(out[:, 3], 40 + 10 * (n % 3))

    def test_local_memory(self):
        rows = self.random.integers(-99, 99, (80, 13), np.int32)
        expected = np.sort(rows)
        self.module.run("sortLocally", rows, 13, grid=2, block=40)
        self.assert_exact(rows, expected)

    def test_branch_table(self):
        out = zeros(32)
        self.module.run("branchTable", out)
        self.assert_exact(out, 5 + LANES % 3)

    def test_histogram(self):
        values, bins = self.random.integers(0, 256, 20001, np.uint8), zeros(256)
        self.module.run("histogram", values, values.size, bins, grid=7, block=256)
        self.assert_exact(bins, np.bincount(values))

    def test_atomics(self):
        v = self.random.integers(-1000, 1000, 512, np.int32)
        words = np.array([0, 0, 0, -1, 0, 0, 0, 0, 0, 0], np.int32)
        wide, single, twice = (zeros(1, dtype=t) for t in ("i8", "f4", "f8"))
        pair = zeros(2, dtype="f2")
        self.module.run(
            "atomics", v, words, wide, single, twice, pair, grid=8, block=64
        )
        expected = [v.min(), v.max(), v[v < 0].max(), 0x50, 0x33]
        expected += [np.bitwise_xor.reduce(v), 512 % 7, -512 % 7]
        self.assert_exact(words[:8], expected)
        self.assertEqual(words[8] + words[9], v.sum())
        self.assert_exact(wide, int(v.min()) << 33)
        self.assert_exact(single, v.sum())
        self.assert_exact(twice, v.sum())
        self.assert_exact(pair, [512, np.fmod(v, 2).sum()])

    def test_lock_between_lanes(self):
        count = zeros(1)
        self.module.run("spinLock", zeros(1), count, grid=3, block=64)
        self.assert_exact(count, 192)

    def test_blocks_that_wait_for_later_blocks(self):
        counts = zeros(40)
        self.module.run("relay", counts, grid=40, block=1)
        self.assert_exact(counts, np.arange(40, 0, -1))

    def test_streams_that_wait_for_each_other(self):
        arrived = Buffer(zeros(1))
        for stream in [query("cuStreamCreate", 1) for _ in range(2)]:
            self.module.launch("meet", arrived, block=1, stream=stream)
        call("cuCtxSynchronize")
        self.assert_exact(arrived.read(), 2)

    def test_collectives(self):
        v, out = self.small_integers(32, np.int32), zeros(11, 32)
        self.module.run("collectives", v, out)
        expected = [
            v[LANES * 7 % 32],
            v[np.where(LANES % 8 < 3, LANES, LANES - 3)],
            v[np.where(LANES % 16 > 12, LANES, LANES + 3)],
            v[LANES ^ 5],
            ballot(v > 0),
            2 * (v > 2).any() + (v > 2).all(),
            ballot(v[:, None] == v),
            v.reshape(4, 8).sum(1).repeat(8),
            v.min(),
            np.where(LANES < 16, -1, 1) * v[LANES ^ 16],
            np.where(LANES < 20, 2**20 - 1, 0),
        ]
        for row, values in enumerate(expected):
            self.assert_exact(out[row], values, f"row {row}")

    def test_votes_of_a_block(self):
        out = zeros(80, 3)
        self.module.run("blockVotes", out, block=80)
        self.assert_exact(out, [27, 0, 1])

    def test_named_barriers(self):
        sums = zeros(32)
        self.module.run("namedBarriers", sums, block=64)
        self.assert_exact(sums, 10 * (31 - LANES))

    def test_libdevice(self):
        for kernel, dtype in (("mathFloat", np.float32), ("mathDouble", np.float64)):
            given = self.random.uniform(0.01, 40, 256).astype(dtype)
            out = zeros(14, 256, dtype=dtype)
            self.module.run(kernel, given, out, block=256)
            x = given.astype(float)
            expected = [np.exp(x), np.log(x), np.sin(x), np.cos(x * 4096), np.tan(x)]
            expected += [np.tanh(x), erf(x), x**1.75, np.arctan2(x, 2), np.cbrt(x)]
            expected += [np.log1p(x), np.expm1(x), np.fmod(x * 64, 3), np.arcsinh(x)]
            assert_allclose(out, expected, rtol=4 * np.finfo(dtype).eps)

    def test_vector_accesses(self):
        b = self.random.integers(-128, 128, (32, 4), np.int8)
        s = self.random.integers(-(2**15), 2**15, (32, 2), np.int16)
        d, out = self.small_integers((32, 2), float), zeros(32, 2, dtype=np.int64)
        self.module.run("vectors", b, s, d, out)
        self.assert_exact(out[:, 0], b @ np.arange(1, 5))
        self.assert_exact(out[:, 1], s @ np.array([1, -1]) + d.prod(1))


class DebugBuild(Programs):
    """Unoptimized code has generic addresses, stack frames and real calls."""

    options = ("-G",)

    def test_printf(self):
        self.module.run("greet", block=2)  # FileCheck reads what it prints.


unittest.main()
