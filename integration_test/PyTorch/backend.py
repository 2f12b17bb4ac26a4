# REQUIRES: torch_mlir
# RUN: %python %s

import unittest
import warnings
from unittest import mock

import raddle
import torch
import torch.nn.functional as F
from raddle._torch import backend
from torch import nn

torch.manual_seed(0)
torch.set_grad_enabled(False)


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


class Backend(unittest.TestCase):
    def setUp(self):
        torch._dynamo.reset()
        backend.warned.clear()
        self.parts = self.enterContext(
            mock.patch.object(backend, "compile", wraps=raddle.compile)
        )
        self.warnings = self.enterContext(warnings.catch_warnings(record=True))
        warnings.simplefilter("always")

    def list_warnings(self):
        return [
            text
            for caught in self.warnings
            if (text := str(caught.message)).startswith("Raddle")
        ]

    def compare(self, function, *calls, **options):
        compiled = torch.compile(
            function, backend=backend.backend, fullgraph=True, **options
        )
        for arguments in calls:
            torch.manual_seed(1)
            want = function(*arguments)
            torch.manual_seed(1)
            got = compiled(*arguments)
            torch.testing.assert_close(
                got, want, rtol=1e-4, atol=1e-4, check_stride=True
            )
        return compiled

    def test_dynamic_sizes_and_live_weights(self):
        block = Block().eval()
        calls = [
            (torch.randint(50, size), torch.rand(size) > 0.3)
            for size in [(3, 5), (4, 17)]
        ]
        calls[1][1][0] = False  # Its rows see no key.
        compiled = self.compare(block, *calls, dynamic=True)
        block.out.weight.mul_(2)
        torch.testing.assert_close(
            compiled(*calls[0]), block(*calls[0]), rtol=1e-4, atol=1e-4
        )
        self.assertEqual((self.parts.call_count, self.list_warnings()), (1, []))

    def test_channels_last(self):
        model = nn.Sequential(
            nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)
        )
        model = model.eval().to(memory_format=torch.channels_last)
        self.compare(
            model, [torch.randn(2, 3, 6, 6).to(memory_format=torch.channels_last)]
        )
        self.assertEqual(self.list_warnings(), [])

    def test_what_is_left_to_pytorch(self):
        def function(x):
            y = torch.linalg.matrix_exp(x * 0.1).sin() + torch.rand(4, 4)
            return torch.linalg.matrix_exp(y.t() * 0.1) + x

        self.compare(function, [torch.randn(4, 4)])
        first, second = self.list_warnings()
        self.assertIn("aten.rand", first)
        self.assertIn("aten.linalg_matrix_exp", second)

    def test_other_kinds_of_op(self):
        @torch.library.custom_op("tests::twice", mutates_args=())
        def twice(x: torch.Tensor) -> torch.Tensor:
            return x + x

        twice.register_fake(torch.empty_like)

        def function(x):
            y = torch.cond(
                x.sum() > 0, torch.sin, torch.cos, [twice(x.t() + 1).contiguous()]
            )
            return y.as_strided([2], [3]) + 1, y.sort().values * 2, x[x > 0] * 3

        self.compare(function, [torch.randn(3, 4)])
        named = [text.split()[2] for text in self.list_warnings()]
        self.assertLessEqual(
            {"tests.twice.default", "cond", "aten.sort.default"}, set(named)
        )

    def test_tf32(self):
        self.addCleanup(torch.set_float32_matmul_precision, "highest")
        for precision in "highest", "high":
            torch._dynamo.reset()
            torch.set_float32_matmul_precision(precision)
            self.compare(torch.neg, [torch.ones(2)])
            self.assertEqual(self.parts.call_args.kwargs, {"tf32": precision == "high"})

    def test_views_and_mutation(self):
        def function(x, total):
            total.add_(x.sum())
            y = x * 2
            return x[1:, ::2], y.t(), y[1], (x > 0).to(torch.uint8), torch.arange(3)

        x, total = torch.randn(3, 4), torch.zeros(())
        compiled = self.compare(function, [x, total])
        torch.testing.assert_close(total, 2 * x.sum())
        of_input, transposed, row, *_ = compiled(x, total)
        self.assertEqual(of_input.data_ptr(), x[1].data_ptr())
        self.assertEqual(row.data_ptr(), transposed[:, 1].data_ptr())
        self.assertEqual(self.list_warnings(), [])

    def test_backward(self):
        linear, x = nn.Linear(4, 2), torch.randn(3, 4)
        with torch.enable_grad():
            models = linear, torch.compile(linear, backend=backend.backend)
            want, got = (
                torch.autograd.grad(model(x).square().sum(), linear.weight)
                for model in models
            )
        torch.testing.assert_close(got, want)
        self.assertIn("the backward pass", *self.list_warnings())

    def test_direct_call(self):
        text = "func.func @f(%x: tensor<?xbf16>) -> tensor<?xbf16> { %y = arith.negf %x : tensor<?xbf16> return %y : tensor<?xbf16> }"
        x = torch.randn(9, dtype=torch.bfloat16, requires_grad=True)[::2]
        torch.testing.assert_close(raddle.compile(text)(x), -x, rtol=0, atol=0)
        with self.assertRaisesRegex(
            raddle.ArgumentError, "argument 0 .* device 'meta'"
        ):
            raddle.compile(text)(x.to("meta"))


unittest.main()
