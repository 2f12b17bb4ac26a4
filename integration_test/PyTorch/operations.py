# Common operations give PyTorch's values and shapes, with static and dynamic sizes.
# RUN: %python %s

import math
import unittest
import warnings

import torch
import torch.nn.functional as F

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
warnings.filterwarnings("error", "Raddle leaves")
torch.manual_seed(0)
torch.backends.cudnn.allow_tf32 = False


def shapes(x, n, w):
    b, s = n.shape
    return {
        "merge": x.reshape(b * s, 8) + 1,
        "swap": x.reshape(s, b, 8) + 1,
        "regroup": x.reshape(b, 2, s * 4, 1) + 1,
        "flat": x.transpose(0, 1).reshape(-1) + 1,
        "expand": x[:, :1].expand(-1, s, -1) + 1,
        "slice": x[1:, -3:-1, ::3] + x[:-1, :2, 1:4],
        "last": x[:, -1] + 1,
        "cat": torch.cat([x, x * 2], 1),
        "stack": torch.stack([x, -x], 1),
        "chunk": math.prod(x.chunk(2, -1)),
        "repeat": x.repeat(2, 1, 2),
        "interleave": x.repeat_interleave(2, 1),
        "roll": x.roll(1, 1),
        "flip": x.flip(1),
        "pad": F.pad(x, (1, 2, 0, 1), value=3),
        "crop": F.pad(x, (-1, 2)),
        "reflect": F.pad(x, (2, 1), mode="reflect"),
        "tril": x.tril(1),
        "index": w[n],
        "pairs": x[torch.arange(b, device=x.device), n[:, 0] % s],
        "gather": x.gather(2, n.abs()[..., None]),
        "select": x.index_select(2, n[0].abs()),
        "one_hot": F.one_hot(n.abs(), 8),
        "range": torch.arange(1, s, 2, device=x.device) * b,
    }


def numbers(x, n, w):
    odd = torch.where(
        n[..., None] == 0, math.nan, torch.where(n[..., None] == 1, -math.inf, x)
    )
    return {
        "floor_divide": n // 3,
        "remainder": n % 3,
        "fmod": n.fmod(n.abs() // 2 + 1),
        "true_divide": n / 2,
        "float_remainder": x % 0.7,
        "round": (n / 2).round(),
        "to_int": (x * 5).int(),
        "to_bool": odd.bool(),
        "unsigned": n.to(torch.uint8).float() + (n.to(torch.uint8) > 100),
        "bits": (n ^ (n + 5)) & ~n | (n << 2) | (n >> 1),
        "count": (x > 0).sum(1),
        "compare": torch.stack([odd != x, odd < x, odd >= x, odd == odd]),
        "relu": odd.relu(),
        "clamp": odd.clamp(-0.5, 0.5),
        "maximum": torch.maximum(odd, x) + torch.maximum(x, odd.flip(0)),
        "minimum": torch.minimum(odd, x) + torch.minimum(x, odd.flip(0)),
        "isnan": torch.stack(
            [odd.isnan(), odd.isinf(), odd != odd, odd >= odd, odd <= odd]
        ),
        "activations_of_odd": torch.stack(
            [F.hardtanh(odd), F.leaky_relu(odd), odd.sigmoid(), odd.tanh(), odd.sign()]
        ),
        "pool_of_odd": F.max_pool2d(odd[None], 2),
        "argmax_of_odd": torch.stack([odd.argmax(1), odd.argmin(1), odd.max(1).indices])
        + odd.argmax(),
        "sign": x.sign() + n.sign()[..., None],
        "power": x**2 + x**3 + x.abs() ** 0.3 + 2**x,
        "activations": F.silu(x)
        + F.gelu(x, approximate="tanh")
        + F.elu(x)
        + F.softplus(x)
        + F.hardswish(x)
        + F.leaky_relu(x),
        "masked": x.masked_fill(n[..., None] > 0, -2),
        "half": (x.bfloat16() * 3).float(),
        "amax": odd.amax(1),
        "argmax": x.argmax(1),
        "min": x.min(2).values,
        "mean": x.mean((0, 1)),
        "std": x.std(1),
        "norm": F.normalize(x, dim=-1),
        "any": (n > 2).any(1) ^ (n > -4).all(1),
        "log_softmax": x.log_softmax(1),
        "logsumexp": x.logsumexp(-1),
        "rms_norm": F.rms_norm(x, (8,), w[0]),
    }


def layers(x, n, w):
    image = x[:, None].repeat(1, 2, 1, 1) + w[0, :2, None, None]
    heads = x.unflatten(-1, (4, 2)).transpose(1, 2)
    return {
        "linear": F.linear(x, w, w[0]),
        "einsum": torch.einsum("bsd,btd->bst", x, x),
        "causal": F.scaled_dot_product_attention(heads, heads, heads, is_causal=True),
        "grouped": F.scaled_dot_product_attention(
            heads, heads[:, :2], heads[:, 2:], scale=0.3, enable_gqa=True
        ),
        "grouped_step": F.scaled_dot_product_attention(
            heads[:, :, :1],
            heads[:, :2],
            heads[:, 2:],
            attn_mask=heads[:, :, None, :, 0],
            enable_gqa=True,
        ),
        "biased": F.scaled_dot_product_attention(
            x, x, x, attn_mask=n[:, None].float().log().nan_to_num(0, neginf=-math.inf)
        ),
        "conv1d": F.conv1d(x.transpose(1, 2), w.view(4, 8, 2), w[0, :4], padding=1),
        "conv2d": F.conv2d(image, w.view(8, 2, 2, 2), stride=2, padding=1, dilation=2),
        "depthwise": F.conv2d(image, w[0].view(2, 1, 2, 2), groups=2),
        "transposed": F.conv_transpose2d(image, w[:2].view(2, 2, 2, 2), stride=2),
        "max_pool": F.max_pool2d(image, 3, 2, 1),
        "ceil_pool": F.max_pool2d(image, 2, ceil_mode=True),
        "avg_pool": F.avg_pool2d(image, 3, 2, 1, count_include_pad=False),
        "group_norm": F.group_norm(image, 1),
        "nearest": F.interpolate(image, scale_factor=2),
        "bilinear": F.interpolate(image, scale_factor=2, mode="bilinear"),
    }


class Operations(unittest.TestCase):
    def compare(self, function, sizes):
        torch._dynamo.reset()
        compiled = torch.compile(function, backend="raddle")
        for size in sizes:
            given = torch.randn(*size, 8), torch.randint(-4, 5, size), torch.randn(8, 8)
            given = [tensor.to(DEVICE) for tensor in given]
            for tensor in given[:2] if len(sizes) > 1 else []:
                torch._dynamo.maybe_mark_dynamic(tensor, [0, 1])
            got, want = compiled(*given), function(*given)
            for name in want:
                with self.subTest(name, sizes=sizes):
                    torch.testing.assert_close(
                        got[name], want[name], rtol=1e-4, atol=1e-4, equal_nan=True
                    )

    def test_all(self):
        for function in shapes, numbers, layers:
            for sizes in [(3, 5)], [(3, 5), (4, 7)]:
                with self.subTest(function.__name__, sizes=sizes):
                    self.compare(function, sizes)


unittest.main()
