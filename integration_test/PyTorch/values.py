# Awkward numbers and types give what eager PyTorch gives, and nothing is left to it.
# RUN: %python %s

import itertools
import operator
import unittest
from math import inf, nan

import torch
import torch.nn.functional as F
from compiled import TestCase

T, R = torch.tensor, torch.randn
FLOATS = [0.0, -0.0, 0.1, -0.7, 1.0, -3.0, 6.0, 1e4, inf, -inf, nan]
BINARY = [operator.add, operator.sub, operator.mul, operator.lt, operator.eq]
BINARY += [torch.maximum, torch.fmin]
DIVISIONS = [operator.floordiv, operator.mod, torch.fmod]
DIVISIONS += [lambda a, b: torch.div(a, b, rounding_mode="trunc")]


def pair_up(first, second, dtype):
    return [
        T(side, dtype=dtype)
        for side in zip(*itertools.product(first, second), strict=True)
    ]


def apply_all(ops):
    return lambda a, b: [op(a, b) for op in ops]


class Values(TestCase):
    def test_floats(self):
        for dtype in torch.float32, torch.float64:
            pairs = pair_up(FLOATS, FLOATS, dtype)
            self.compare(apply_all(BINARY + DIVISIONS), pairs, tolerance=0)
            self.compare(apply_all([torch.pow, torch.hypot, torch.copysign]), pairs)

    def test_integers(self):
        shifts = [operator.lshift, operator.rshift]
        for dtype in torch.uint8, torch.int8, torch.int32, torch.int64:
            ends = torch.iinfo(dtype)
            numbers = [ends.min + 1, ends.max, 1, 2, 7, ends.bits, ends.max // 3]
            numbers += [-1, -7] * dtype.is_signed
            pairs = pair_up([0, *numbers], numbers, dtype)
            self.compare(apply_all(BINARY + DIVISIONS + shifts + [torch.pow]), pairs)
        self.compare(apply_all(DIVISIONS[:2]), [T([-(2**63)]), T([-1])])

    def test_booleans(self):
        def function(a, b):
            return (
                a + b,
                a * b,
                a < b,
                a ^ b,
                ~a,
                a.sum(),
                a.amax(),
                a + 2,
                a * 0.5,
                a.any(),
            )

        self.compare(function, pair_up([0, 1], [0, 1], torch.bool))

    def test_numbers_that_do_not_fit(self):
        def of_bytes(x):
            return x + 300, x * -1, x == -1, x // 300, x / 255, x.masked_fill(x > 3, -1)

        def of_halves(x):
            return x / 524288.0, x * 70000.0, x == 0.1, torch.where(x > 1, -1e9, x)

        self.compare(of_bytes, [T([255, 44, 3], dtype=torch.uint8)])
        self.compare(of_halves, [T([3388, 0.001, 0.1], dtype=torch.half)], tolerance=0)

    def test_each_narrow_op_rounds(self):
        for dtype in torch.half, torch.bfloat16:
            given = [R(500).to(dtype) for _ in range(3)]
            self.compare(lambda a, b, c: (a * b + c, a * 3.1 - c), given, tolerance=0)

    def test_narrow_sums_are_wide(self):
        def function(x):
            return (
                x.mean(),
                x.var(1),
                x.norm(dim=1),
                F.avg_pool1d(x, 3000),
                F.linear(x, x / 1e4),
            )

        self.compare(function, [(R(2, 3000) + 40).half()], tolerance=2e-3)

    def test_ties_and_nans(self):
        def function(x):
            pools = F.max_pool2d(x[None], 2, 1, 1, return_indices=True)
            return (
                x.argmax(1),
                x.argmin(),
                tuple(x.max(0)),
                pools,
                x.relu(),
                x.clamp(0, 2),
            )

        self.compare(
            function, [T([[1, 1, -inf, -inf], [nan, 3, -inf, -inf], [nan, 3, 3, 0]])]
        )

    def test_casts(self):
        def function(x):
            return (
                x.to(torch.uint8).float(),
                x.to(torch.int8),
                x.bool(),
                x.double().half(),
            )

        self.compare(function, [T([0.5, -0.0, 127.9, 1.0005, 3.0])], tolerance=0)

    def test_complex_numbers(self):
        def function(x, angle):
            pairs = torch.view_as_complex(x.unflatten(-1, (-1, 2)))
            turned = pairs * torch.polar(torch.ones_like(angle), angle)
            return torch.view_as_real(turned).flatten(-2) + 1, (turned / 2j).abs()

        self.compare(function, [R(3, 8), R(4)])

    def test_python_numbers(self):
        def function(x, scale, shift):
            return (
                x * scale + shift,
                x.roll(shift, 0),
                x[shift:] * len(x),
                x.tril(-shift) / shift,
            )

        calls = [R(9, 4), 0.5, 2], [R(7, 4), 1e-3, 3], [R(8, 4), -2.0, -5]
        self.compare(function, *calls, dynamic=True)

    def test_constants(self):
        def function(x):
            table = T([[1.5, nan], [-inf, 2]], device=x.device)
            return x * table, x[T([1, 0], device=x.device)], x + T(2.0)

        self.compare(function, [R(2, 2)])
        self.compare(lambda x: function(x.add_(1)), [R(2, 2)])

    def test_strided_views(self):
        def function(x):
            y = (x * 2).t()
            return [
                view + 0
                for view in (
                    y.as_strided((3, 4), (2, 3), 1),
                    y[2:].as_strided((5,), (4,)),
                    y[3].as_strided((4, 6), (1, 4), 0),
                    x[1:].as_strided((2, 2), (1, 2), 0),
                )
            ]

        self.compare(function, [R(4, 6)], [R(5, 7)])

    def test_a_strided_copy_of_an_input(self):
        compiled = torch.compile(
            lambda x: x.as_strided((2,), (1,), 4).clone() * 2, backend="raddle"
        )
        copier = torch.compile(
            lambda x: torch.as_strided_copy(x, (2,), (1,), 4) * 2, backend="raddle"
        )
        whole = R(5, 4)
        for run, x in itertools.product([compiled, copier], [whole[:4], whole[1:]]):
            torch.testing.assert_close(run(x), whole[1, :2] * 2)

    def test_attention_to_nothing(self):
        def function(x):
            attend = F.scaled_dot_product_attention
            return attend(x.abs(), torch.full_like(x, -inf), x), attend(
                x[..., :0], x[..., :0], x
            )

        self.compare(function, [R(1, 1, 3, 4)])

    def test_signs_of_zeros(self):
        def function(x):
            return 1 / x.clamp(min=0), 1 / x.clamp(max=0), 1 / x.relu(), 1 / (x // 3)

        self.compare(function, [T([0.0, -0.0])])

    def test_a_single_number(self):
        def function(x):
            return x.var(0, correction=0), x.softmax(0), x.amax(0), x[None].norm(dim=-1)

        self.compare(function, [T(2.5)])

    def test_errors(self):
        x, small = R(3, 4), torch.ones(3, dtype=torch.uint8)
        for function, *arguments in [
            (lambda x, i: x[:2, i], x, T([4])),
            (lambda x, i: x[:2, i], x, T([-5])),
            (lambda x, i: F.embedding(i, x), x, T([-1])),
            (lambda x, i: x.index_select(1, i), x, T([-1])),
            (lambda x, i: x[:1].expand(3, 4).gather(0, i), x, T([[3]])),
            (lambda x, i: F.embedding_bag(i, x, i), x, T([1, 2])),
            (lambda i: F.one_hot(i, 3), T([3])),
            (lambda x: F.pad(x, (2, -5)), x),
            (lambda x: F.binary_cross_entropy(x * 9, x * 0), x),
            (operator.floordiv, T([1]), T([0])),
            (lambda n: n % 0, small),
            (lambda n: n**-1, T([2])),
            (lambda n: n.clamp(max=300), small),
            (lambda n: n.softmax(0), small),
            (lambda x: x.masked_fill(x > 0, -1e9), x.half()),
            (torch.bitwise_not, x[:0]),
            (torch.mm, x, x.t().double()),
        ]:
            with self.subTest(line=function.__name__, arguments=arguments):
                self.assert_both_raise(function, *arguments)
        self.compare(torch.neg, [x])


unittest.main()
