# The cache is asked before any lowering, and knows all that decides the code.
# RUN: rm -rf %t && env RADDLE_CACHE_DIR=%t %python %s

import subprocess
import sys
import unittest
from unittest import mock

import torch
from compiled import TestCase
from raddle import _cache, _tool
from raddle._torch import lowering

R = torch.randn


class Cache(TestCase):
    def count_lowerings(self, *arguments, **options):
        lower = lowering.Lowerer.lower_op
        with mock.patch.object(
            lowering.Lowerer, "lower_op", autospec=True, side_effect=lower
        ) as spy:
            self.compare(*arguments, **options)
        return spy.call_count

    def test_a_hit_lowers_and_compiles_nothing(self):
        def function(x):
            return torch.poisson(x.exp()).t() * len(x)

        options = {"dynamic": True, "left": ["aten.poisson.default"]}
        self.assertGreater(self.count_lowerings(function, [R(3, 4)], **options), 0)
        with mock.patch.object(_tool.Source, "run", side_effect=AssertionError):
            self.assertEqual(
                self.count_lowerings(function, [R(3, 4)], [R(6, 5)], **options), 0
            )

    def test_in_another_process(self):
        script = "import torch; torch.compile(lambda x: x.tanh()[1:] + 1, backend='raddle', dynamic=True)(torch.ones(5, 3))"
        forbid = "import raddle._torch.lowering as l; l.Lowerer.lower_op = l.Lowerer.lower_part = None; "
        subprocess.run([sys.executable, "-c", script], check=True)
        subprocess.run([sys.executable, "-c", forbid + script], check=True)

    def test_each_difference_misses(self):
        def scale(by):
            return lambda x: x * by

        x = torch.arange(6).view(2, 3)
        for by, given in [
            *((by, x) for by in (2, 3, 2.0, 0.0, -0.0, True)),
            *((2, other) for other in (x.int(), x.t(), x.t().contiguous(), x.view(6))),
        ]:
            self.assertGreater(self.count_lowerings(scale(by), [given]), 0)
        self.addCleanup(torch.set_default_dtype, torch.float32)
        torch.set_default_dtype(torch.float64)
        self.assertGreater(self.count_lowerings(scale(2.0), [x]), 0)

    def test_a_hit_keeps_the_guards_of_its_lowering(self):
        def function(x):
            return torch.fft.fft(x).abs()

        for _ in range(2):
            self.compare(function, [R(3, 8)], [R(3, 12)], dynamic=True)

    def test_a_range_is_not_brought_back(self):
        def function(x):
            return x * 2

        for low, high in (4, 8), (2, 100):
            torch._dynamo.reset()
            torch._dynamo.mark_dynamic(x := R(5), 0, min=low, max=high)
            torch.testing.assert_close(
                torch.compile(function, backend="raddle")(x), x * 2
            )

    def test_a_damaged_record(self):
        self.compare(torch.cos, [R(3)])
        for record in _cache.get_folder().glob("*.json"):
            record.write_bytes(record.read_bytes().replace(b"math.cos", b"math.sin"))
        self.assertEqual(self.count_lowerings(torch.cos, [R(3)]), 1)


unittest.main()
