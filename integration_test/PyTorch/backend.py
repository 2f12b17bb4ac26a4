# RUN: rm -rf %t && env RADDLE_DUMP_DIR=%t %python %s

import os
import unittest
from pathlib import Path
from unittest import mock

import raddle
import torch
import torch.nn.functional as F
from compiled import DEVICE, TestCase, copy
from raddle._torch import backend
from torch import nn

R = torch.randn


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(50, 32)
        self.norm = nn.LayerNorm(32)
        self.qkv = nn.Linear(32, 96)
        self.out = nn.Linear(32, 32)

    def forward(self, tokens, keep):
        x = self.embed(tokens)
        heads = self.qkv(self.norm(x)).unflatten(-1, (3, 2, 16)).permute(2, 0, 3, 1, 4)
        y = F.scaled_dot_product_attention(*heads, attn_mask=keep[:, None, None])
        return x + F.gelu(self.out(y.transpose(1, 2).flatten(2)))


class Backend(TestCase):
    def test_dynamic_sizes_and_live_weights(self):
        block = Block().eval().to(DEVICE)
        calls = [
            (torch.randint(50, size), torch.rand(size) > 0.3)
            for size in [(3, 5), (4, 17)]
        ]
        calls[1][1][0] = False  # Its rows see no key.
        compiled = self.compare(block, *calls, dynamic=True)
        block.out.weight.mul_(2)
        given = copy(calls[0])
        torch.testing.assert_close(
            compiled(*given), block(*given), rtol=1e-4, atol=1e-4
        )
        self.assertEqual(self.parts.call_count, 1)

    def test_channels_last(self):
        model = nn.Sequential(
            nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)
        )
        model = model.eval().to(DEVICE, memory_format=torch.channels_last)
        self.compare(model, [R(2, 3, 6, 6).to(memory_format=torch.channels_last)])

    def test_what_is_left_to_pytorch(self):
        def function(x):
            y = torch.linalg.eigvals(x * 0.1).real.sum().sin() + torch.poisson(x.abs())
            return torch.linalg.eigvals(y.t() * 0.1).abs().sum() + x

        left = ["aten.poisson.default", "aten.linalg_eig.default"]
        # Each compilation warns.
        for _ in range(2):
            self.compare(function, [R(4, 4)], left=left)
            self.assertEqual(len(self.list_left()), 2)

    def test_other_kinds_of_op(self):
        @torch.library.custom_op("tests::twice", mutates_args=())
        def twice(x: torch.Tensor) -> torch.Tensor:
            return x + x

        twice.register_fake(torch.empty_like)

        def function(x):
            y = torch.cond(
                x.sum() > 0, torch.sin, torch.cos, [twice(x.t() + 1).contiguous()]
            )
            chosen = x[x > 0]
            return y * 2, chosen * 3 + torch.arange(len(chosen), device=x.device)

        left = ["tests.twice.default", "cond", "aten.index.Tensor"]
        self.compare(function, [R(3, 4)], [R(3, 4)], left=left)

    def test_sizes_that_depend_on_data(self):
        def function(x):
            return x.nonzero() + 1, x[x > 0].softmax(0)

        left = ["aten.nonzero.default", "aten.index.Tensor"]
        for _ in range(2):
            self.compare(function, [R(3, 4)], [-torch.ones(3, 4)], left=left)
        with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
            self.assert_both_raise(lambda x: x[x > 0].max(), torch.zeros(3))

    def test_an_offset_of_zero_stays_dynamic(self):
        torch._dynamo.mark_dynamic(x := R(3), 0)
        torch.testing.assert_close(
            torch.compile(lambda x: x[-3:] * 2, backend="raddle")(x), x * 2
        )

    def test_a_result_owns_its_memory(self):
        self.assertEqual(
            torch.compile(torch.neg, backend="raddle")(R(3)).resize_(9).shape, (9,)
        )

    def test_an_op_that_raddle_refuses(self):
        def function(x, y):
            return x.sin() + 1, y.cos()

        self.compare(function, [R(3), R([1] * 33)], left=["aten.cos.default"])

    def test_tf32(self):
        self.addCleanup(torch.set_float32_matmul_precision, "highest")
        for precision in "highest", "high":
            torch.set_float32_matmul_precision(precision)
            self.compare(torch.neg, [torch.ones(2)])
            self.assertEqual(
                self.parts.call_args.args[1], ["--tf32"] * (precision == "high")
            )

    def test_views_and_mutation(self):
        def function(x, total):
            total.add_(x.sum())
            y = x * 2
            return (
                x[1:, ::2],
                y.t(),
                y[1],
                (x > 0).to(torch.uint8),
                torch.arange(3).to(x),
            )

        x, total = R(3, 4, device=DEVICE), torch.zeros((), device=DEVICE)
        left = ["aten.arange.default", "aten._to_copy.default"] * (DEVICE == "cuda")
        of_input, transposed, row, *_ = self.compare(function, [x, total], left=left)(
            x, total
        )
        self.assertEqual(of_input.data_ptr(), x[1].data_ptr())
        self.assertEqual(row.data_ptr(), transposed[:, 1].data_ptr())

    def test_which_updates_need_aot_autograd(self):
        def of_its_own(x):
            y = (x * 2).t()
            y += 1
            return y.relu_().half().add_(x.t())

        def seen_by_a_view(x):
            y = x * 2
            row = y[0]
            y += 1
            return row * 2

        def through_a_view(x):
            y = x * 2
            y[0].zero_()
            return y

        def after_an_idle_dropout(x):
            y = x + 1
            F.dropout(y, 0.1, training=False).add_(1)
            return y

        def by_a_scan(x):
            return (x * 2).cumsum_(0) + 1

        for function, needs in [
            (of_its_own, False),
            (by_a_scan, False),
            (after_an_idle_dropout, False),
            (lambda x: (x + 1)[1].add_(1).as_strided((2,), (1,), 0) * 2, True),
            (seen_by_a_view, True),
            (through_a_view, True),
            (lambda x: x.mul_(2) + 1, True),
            (lambda x: (x + 1).t_() * 2, True),
        ]:
            with mock.patch.object(
                backend, "aot_autograd", wraps=backend.aot_autograd
            ) as aot:
                self.compare(function, [R(3, 4)], tolerance=1e-3)
            self.assertEqual(aot.called, needs, function)

    def test_equal_layers_keep_their_own_operands(self):
        def function(a, b):
            x, y = a.sin(), b.sin()
            return x - y, y - x, x - x, x * 1, x * 1.0, a.int() * 1, a.int() * 1.0

        self.compare(function, [R(5), R(5)])

    def test_running_statistics(self):
        def function(x, mean, variance):
            return F.batch_norm(x, mean, variance, training=True)

        self.compare(function, [R(4, 3, 5), R(3), torch.rand(3)])

    def test_inference_mode(self):
        block = Block().eval().to(DEVICE)
        with torch.inference_mode():
            self.compare(block, [torch.randint(50, (2, 5)), torch.ones(2, 5).bool()])

    def test_a_failed_check_has_its_place(self):
        def function(x, i):
            return x[i] + 1

        compiled, x = torch.compile(function, backend="raddle"), R(4)
        with self.assertRaises(raddle.RunError) as caught:
            compiled(x, torch.tensor([4]))
        place = __file__, function.__code__.co_firstlineno + 1
        self.assertEqual(caught.exception.location[:2], place)
        self.assertEqual(compiled(x, torch.tensor([-4])), x[0] + 1)

    def test_a_dump_is_ordinary_input(self):
        folder = Path(os.environ["RADDLE_DUMP_DIR"])
        before = set(folder.glob("*"))
        self.compare(lambda x: x.erf().sum(0), [x := R(3, 7)])
        (file,) = set(folder.glob("*")) - before
        torch.testing.assert_close(raddle.compile(file)(x), x.erf().sum(0))
        self.assertRegex(raddle.compile(file).explain(), rf"{__file__}:\d+:1 aten.erf")

    def test_bad_settings(self):
        for settings in {"mode": "fast"}, {"options": {"fast": True}}:
            with self.assertRaisesRegex(Exception, "has no (mode|option).*fast"):
                torch.compile(torch.neg, backend="raddle", **settings)(R(2))

    def test_direct_call(self):
        text = "func.func @f(%x: tensor<?xbf16>) -> tensor<?xbf16> { %y = arith.negf %x : tensor<?xbf16> return %y : tensor<?xbf16> }"
        x = R(9, dtype=torch.bfloat16, requires_grad=True)[::2]
        torch.testing.assert_close(raddle.compile(text)(x), -x, rtol=0, atol=0)
        with self.assertRaisesRegex(
            raddle.ArgumentError, "argument 0 .* device 'meta'"
        ):
            raddle.compile(text)(x.to("meta"))


unittest.main()
