# Scans, sorts, scatters and histograms, at sizes that take their parallel forms.
# RUN: %python %s

import unittest

import torch
from compiled import TestCase, count

R = torch.randn


def with_nans(*shape):
    return torch.where(torch.rand(shape) < 0.01, torch.nan, (R(shape) * 5).round())


class Orders(TestCase):
    def test_scans(self):
        def function(x, odd):
            y = (x > 0).cumsum(1), x.cumsum(0), (x / 99).exp().cumprod(1)
            return *y, x.logcumsumexp(1), *odd.cummax(1), *odd.cummin(0)

        self.compare(function, [R(40, 700), with_nans(40, 70)], tolerance=1e-3)
        calls = [[R(3, n)] for n in (5, 6000)]
        self.compare(lambda x: x.cumsum(1), *calls, dynamic=True, tolerance=1e-3)

    def test_a_scan_takes_linear_work(self):
        for make in (
            torch.clone,
            torch.ones_like,
            torch.zeros_like,
            lambda x: x[:1].expand(9000),
        ):
            with count() as counted:
                self.compare(lambda x, make=make: make(x).cumsum(0), [torch.ones(9000)])
            self.assertTrue(not counted or counted.instructions < 9000 * 10)

    def test_sorts(self):
        def function(x):
            y = x.sort(dim=0, stable=True), x.sort(descending=True, stable=True)
            return *y, x.median(1).values, x.nanmedian(0).values, x.nanmedian()

        self.compare(function, [with_nans(20, 301)])
        calls = [[R(2, n)] for n in (9, 5000)]
        self.compare(
            lambda x: (x.topk(5), x.kthvalue(3), x.argsort()), *calls, dynamic=True
        )
        self.compare(lambda x: x.mode(1).values, [torch.randint(9, (5, 300))])

    def test_a_search(self):
        def function(rows, x):
            return torch.searchsorted(rows, x), torch.searchsorted(
                rows[0], x, right=True
            )

        rows = (R(3, 100) * 5).round().sort().values
        self.compare(function, [rows, with_nans(3, 200)])

    def test_scatters_with_repeats(self):
        def function(x, to, y):
            spread = to[:, None].expand_as(y)
            return [
                x.index_add(0, to, y, alpha=2),
                x.index_put([to - 30], y, accumulate=True),
                x.index_reduce(0, to, y, "prod"),
                *(
                    x.scatter_reduce(0, spread, y, name, include_self=own)
                    for name, own in [("mean", True), ("mean", False), ("amin", False)]
                ),
            ]

        to = torch.randint(25, (200,))
        self.compare(function, [R(30, 5), to, R(200, 5)])
        self.compare(
            function,
            [torch.randint(-3, 3, (30, 5)), to, torch.randint(-3, 3, (200, 5))],
        )

    def test_a_scatter_of_what_was_gathered_stays_parallel(self):
        def function(x, y, at):
            x[at] = y[at]
            y[at] += 1

        with count() as counted:
            self.compare(function, [R(900, 10), R(900, 10), torch.randperm(900)[:600]])
        self.assertTrue(not counted or (counted.longest < 1000 and counted.copied == 0))

    def test_masks(self):
        def function(x, mask, rows):
            a, b, c = x.clone(), x.clone(), x.clone()
            a[mask] = 2
            b[:, mask[0]] = -1
            c[mask] = rows
            return a, b, c, x.masked_scatter(mask[..., None], rows)

        mask = torch.rand(9, 40) < 0.3
        self.compare(function, [R(9, 40, 3), mask, R(int(mask.sum()), 3)])

    def test_histograms(self):
        def function(x):
            return (
                x.histc(7, -3, 4),
                x.nan_to_num().histc(10),
                (x * 0).nan_to_num().histc(3),
            )

        self.compare(function, [with_nans(3000)])

    def test_groups_of_rows(self):
        ends = [
            torch.tensor(x, dtype=torch.int32)
            for x in ([0, 1, 1, 30], [130, 130, 131, 300])
        ]
        calls = [
            [R(int(x[-1]), 16).bfloat16(), R(4, 16, 8).bfloat16(), x] for x in ends
        ]
        for dynamic in False, True:
            self.compare(torch._grouped_mm, *calls, dynamic=dynamic, tolerance=0.02)


unittest.main()
