# Forms of ops, and of their gradients, that OpInfo's samples do not reach.
# RUN: %python %s

import unittest

import raddle
import torch
import torch.nn.functional as F
from compiled import DEVICE, TestCase

R = torch.randn


class RareForms(TestCase):
    def compare_gradients(self, function, *calls, **options):
        """Of the floats among the arguments. `function` gives a list."""
        torch._dynamo.reset()
        compiled = torch.compile(function, backend="raddle", fullgraph=True, **options)
        for arguments in calls:
            both = []
            for run in compiled, function:
                own = [x.to(DEVICE, copy=True) for x in arguments]
                floats = [x.requires_grad_() for x in own if x.is_floating_point()]
                with torch.enable_grad():
                    results = run(*own)
                torch.manual_seed(1)
                given = [R(y.shape, device=DEVICE) for y in results]
                both.append([results, torch.autograd.grad(results, floats, given)])
            torch.testing.assert_close(*both, rtol=1e-4, atol=1e-4)
        self.assertEqual(self.list_left(), [])

    def test_resizes_by_far(self):
        def function(x):
            results = []
            for sizes in (
                {"size": (1, 47)},
                {"size": (40, 2)},
                {"scale_factor": (2.3, 0.4)},
            ):
                results += [
                    F.interpolate(x, **sizes, mode="nearest"),
                    F.interpolate(x, **sizes, mode="nearest-exact"),
                    F.interpolate(x, **sizes, mode="bilinear", align_corners=True),
                    F.interpolate(x, **sizes, mode="bicubic"),
                    F.interpolate(x, **sizes, mode="bicubic", antialias=True),
                ]
            return results

        self.compare_gradients(function, [R(1, 2, 7, 13)])

    def test_dynamic_sizes(self):
        def function(x, grid):
            return [
                F.interpolate(x, scale_factor=2.0, mode="bilinear"),
                F.interpolate(x, scale_factor=(2.0, 4.0)),
                F.interpolate(x, (grid.size(2), 4), mode="bicubic"),
                F.pad(x, (2, -1, 0, 3), mode="replicate"),
                F.grid_sample(x, grid, padding_mode="reflection", align_corners=False),
            ]

        calls = [[R(n, 3, n + 5, 7), R(n, 8, n + 7, 2) * 2] for n in (5, 6)]
        self.compare_gradients(function, *calls, dynamic=True)
        # One forward, and one backward.
        self.assertEqual(self.parts.call_count, 2)

    def test_bags_with_no_index(self):
        def function(table, weights, rows, offsets):
            options = {"padding_idx": 2, "include_last_offset": True}
            return [
                F.embedding_bag(rows, table, offsets, mode="max", **options),
                F.embedding_bag(rows, table, offsets, mode="mean", **options),
                F.embedding_bag(
                    rows, table, offsets, mode="sum", per_sample_weights=weights
                ),
            ]

        rows, offsets = (
            torch.tensor([1, 2, 1, 2, 0, 4]),
            torch.tensor([0, 0, 3, 4, 4, 6]),
        )
        self.compare_gradients(function, [R(5, 3), R(6), rows, offsets])

    def test_weight_norm(self):
        def function(v, g, h):
            return [torch._weight_norm(v, g, 0), torch._weight_norm(v, h, 2)]

        self.compare_gradients(function, [R(3, 4, 5), R(3, 1, 1), R(1, 1, 5)])

    def test_determinants_in_both_layouts(self):
        def function(a):
            return [a.det(), a.mT.det(), a.slogdet()[1], a.mT.slogdet()[1]]

        self.compare_gradients(function, [R(2, 4, 4)])

    def test_filling_an_index_twice(self):
        def function(x, index, value):
            return [
                x.index_fill(-1, index, value),
                (x * 2).index_fill_(0, index, value),
            ]

        self.compare_gradients(function, [R(4, 5), torch.tensor([3, 0, 3]), R(())])

    def test_random_slopes(self):
        x = R(500, device=DEVICE, requires_grad=True)
        with torch.enable_grad():
            y = torch.compile(lambda x: F.rrelu(x, 0.2, 0.4, True), backend="raddle")(x)
            (slopes,) = torch.autograd.grad(y.sum(), x)
        torch.testing.assert_close(y, x * slopes)
        self.assertTrue((slopes[x > 0] == 1).all())
        ends = torch.stack(slopes[x < 0].aminmax()).cpu()
        torch.testing.assert_close(ends, torch.tensor([0.2, 0.4]), rtol=0, atol=0.01)
        self.assertEqual(self.list_left(), [])

    def test_lazy_conjugates(self):
        def function(z):
            return z * z.conj(), z.conj().imag + 1, (z @ z.mH).conj()

        z = R(3, 4, dtype=torch.complex64, device=DEVICE)
        compiled = self.compare(function, [z])
        torch.testing.assert_close(compiled(z.conj()), function(z.conj()))
        self.assertEqual(self.list_left(), [])

    def test_counts_are_checked(self):
        def repeat(counts):
            return torch.repeat_interleave(counts, output_size=5)

        def add_segments(lengths):
            return torch.segment_reduce(
                torch.arange(5.0, device=lengths.device), "sum", lengths=lengths
            )

        for function in repeat, add_segments:
            self.compare(function, [torch.tensor([0, 2, 0, 3, 0])])
            self.assert_both_raise(function, torch.tensor([2, 2]))
            # Eager PyTorch writes outside its result before it raises for this.
            with self.assertRaisesRegex(raddle.RunError, "negative"):
                torch.compile(function, backend="raddle")(torch.tensor([6, -1]))

    def test_probabilities_are_checked(self):
        for wrong in 1.5, torch.nan:
            pair = torch.tensor([0.5, wrong]), torch.ones(2)
            self.assert_both_raise(F.binary_cross_entropy, *pair)
            self.assert_both_raise(F.binary_cross_entropy, *pair[::-1])

    def test_scaled_products_of_f8(self):
        def function(a, b, scale, bias):
            a, b = (x.to(torch.float8_e4m3fn) for x in (a, b))
            return torch._scaled_mm(a, b.t(), scale, scale, bias, out_dtype=bias.dtype)

        given = [R(16, 32), R(48, 32), torch.tensor(0.7), R(48).bfloat16()]
        self.compare(function, given, tolerance=2**-6)


unittest.main()
