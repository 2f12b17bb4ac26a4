# Backward passes against eager PyTorch's.
# RUN: %python %s

import copy
import unittest

import torch
import torch.nn.functional as F
from compiled import DEVICE, TestCase, count
from torch import nn
from torch.utils.checkpoint import checkpoint

R = torch.randn
attend = F.scaled_dot_product_attention


class Training(TestCase):
    def setUp(self):
        super().setUp()
        self.enterContext(torch.enable_grad())

    def differentiate(self, function, arguments, constant=()):
        """The result, then the gradients for a fixed cotangent."""
        own = [
            x.detach().to(DEVICE) if torch.is_tensor(x) else copy.deepcopy(x).to(DEVICE)
            for x in arguments
        ]
        leaves = []
        for number, x in enumerate(own):
            if not torch.is_tensor(x):
                leaves += x.parameters()
            elif x.is_floating_point() and number not in constant:
                leaves.append(x.requires_grad_())
        torch.manual_seed(1)
        y = function(*own)
        weights = torch.arange(y.numel(), device=DEVICE).cos().view(y.shape).to(y.dtype)
        return [y, *torch.autograd.grad(y, leaves, weights)]

    def check(self, function, *calls, constant=(), tolerance=1e-4, **options):
        torch._dynamo.reset()
        compiled = torch.compile(function, backend="raddle", fullgraph=True, **options)
        for arguments in calls:
            got, want = (
                self.differentiate(f, arguments, constant) for f in (compiled, function)
            )
            for own, expected in zip(got, want, strict=True):
                typical = expected.abs().max().item()
                torch.testing.assert_close(
                    own, expected, rtol=tolerance, atol=tolerance * typical
                )
        self.assertEqual(self.list_left(), [])

    def test_forms_of_attention(self):
        heads = [R(2, 4, 37, 16), R(2, 4, 50, 16), R(2, 4, 50, 24)]
        mask = torch.rand(2, 1, 37, 50) > 0.3
        mask[0, 0, 3] = False
        self.check(attend, [*heads, mask])
        self.check(attend, [*heads, R(37, 50)], constant=[3])
        self.check(attend, [*heads, R(4, 37, 50)])
        self.check(
            lambda *x: attend(*x, is_causal=True, scale=0.7), [x[0, 0] for x in heads]
        )
        self.check(attend, [heads[0], heads[1][:1, :1], heads[2][0]])
        self.check(attend, heads, constant=[0, 2])
        grouped = [heads[0], *(x[:, :2] for x in heads[1:]), R(2, 4, 37, 50) > -1]
        self.check(lambda *x: attend(*x, enable_gqa=True), grouped)

        def repeat(x):
            return (
                x[:, :, None].expand(2, 2, 2, *x.shape[2:]).reshape(2, 4, *x.shape[2:])
            )

        self.check(lambda q, k, v, m: attend(q, repeat(k), repeat(v), m), grouped)

    def test_a_row_that_a_finite_mask_hides_whole(self):
        for low in torch.finfo(torch.float32).min, -1e9:
            mask = R(17, 17).index_fill(0, torch.tensor([3]), low)
            self.check(attend, [*R(3, 2, 17, 16), mask], constant=[3])

    def test_attention_stores_no_scores(self):
        def transposed(*heads):
            return attend(*(x.transpose(1, 2) for x in heads), is_causal=True)

        def grouped(q, k, v):
            return attend(q, k[:, :1], v[:, :1], is_causal=True, enable_gqa=True)

        def masked(q, k, v):
            q, k, v = (x.transpose(1, 2) for x in (q, k[:, :, :1], v[:, :, :1]))
            return attend(
                q, k, v, q[:, :1, :, :1] > k[..., 0][:, :, None], enable_gqa=True
            )

        def biased(q, k, v):
            return attend(q, k, v, k.detach()[..., 0][:, :, None])

        def checkpointed(*heads):
            return checkpoint(transposed, *heads, use_reentrant=False)

        long, wide = R(3, 1, 512, 2, 32).half(), R(3, 1, 2, 512, 32).half()
        layer = nn.MultiheadAttention(32, 2, batch_first=True).half()
        for function, arguments, options in [
            (transposed, long, {}),
            (biased, wide, {}),
            (transposed, long, {"dynamic": True}),
            (checkpointed, long, {}),
            (grouped, wide, {}),
            (masked, long, {}),
            (
                lambda m, x: m(x, x, x, need_weights=False)[0],
                [layer, wide[0, :, 0]],
                {},
            ),
        ]:
            with self.subTest(function.__name__, **options), count() as counted:
                self.check(function, list(arguments), tolerance=0.01, **options)
            self.assertTrue(not counted or counted.stored < 2 * 512 * 512 * 4, function)

    def test_dropout_is_drawn_again_for_the_gradients(self):
        def linear_in_last(q, k, v):
            return attend(q, k, v, dropout_p=0.3)

        def checkpointed(q, k, v):
            return checkpoint(F.dropout, v, 0.3, use_reentrant=False)

        def noisy(q, k, v):
            return checkpoint(lambda v: v * torch.randn_like(v), v, use_reentrant=False)

        for function in linear_in_last, checkpointed, noisy:
            q, k, v = (
                R(2, 2, 256, 16, device=DEVICE, requires_grad=True) for _ in "qkv"
            )
            with count() as counted:
                y = torch.compile(function, backend="raddle")(q, k, v)
                (dv,) = torch.autograd.grad(y, v, weights := torch.randn_like(y))
            # The result is linear in the values.
            torch.testing.assert_close(
                (y * weights).sum(), (dv * v).sum(), rtol=1e-3, atol=1e-3
            )
            self.assertTrue(not counted or counted.stored < 4 * 256 * 256 * 4)
        self.assertEqual(self.list_left(), [])

    def test_sizes_that_change(self):
        def function(model, tokens):
            logits = model(tokens)[:, :-1].flatten(0, 1)
            return F.cross_entropy(logits, tokens[:, 1:].flatten(), ignore_index=3)

        model = nn.Sequential(
            nn.Embedding(20, 16), nn.LayerNorm(16), nn.GELU(), nn.Linear(16, 20)
        )
        calls = [[model, torch.randint(20, size)] for size in [(2, 5), (3, 40)]]
        self.check(function, *calls, dynamic=True)
        self.assertEqual(self.parts.call_count, 2)

    def test_convolutions_and_norms(self):
        model = nn.Sequential(
            nn.Conv2d(3, 8, 3, 2, 1, bias=False),
            nn.BatchNorm2d(8),
            nn.MaxPool2d(3, 2, 1),
            nn.ConvTranspose2d(8, 8, 3, groups=2),
            nn.GroupNorm(2, 8),
            nn.AvgPool2d(2),
        )
        x = R(2, 3, 12, 12)
        self.check(lambda m, x: m(x), [model, x])
        last = {"memory_format": torch.channels_last}
        self.check(lambda m, x: m(x), [model.to(**last), x.to(**last)])

    def test_autocast(self):
        def function(model, x):
            with torch.autocast(DEVICE, torch.bfloat16):
                return model(x).float().log_softmax(-1)

        layer = nn.TransformerEncoderLayer(32, 2, 64, 0.0, "gelu", batch_first=True)
        self.check(function, [layer, R(2, 9, 32)], tolerance=0.03)

    def test_scans_sorts_and_scatters(self):
        def function(x, to):
            y = x.cumsum(0).sort(1).values + x.topk(3).values.sum(1, keepdim=True)
            return y.new_zeros(4, 6).index_add(0, to, y) * x[to].amax(0)

        self.check(function, [R(40, 6), torch.randint(4, (40,))])

    def test_groups_of_rows(self):
        def function(x, weights, ends):
            return torch._grouped_mm(x, weights, ends)

        ends = torch.tensor([0, 37, 37, 38, 80], dtype=torch.int32)
        self.check(
            function,
            [R(80, 16).bfloat16(), R(5, 16, 24).bfloat16(), ends],
            tolerance=0.02,
        )


unittest.main()
