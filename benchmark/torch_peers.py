"""Each program in PyTorch. Arguments come in the program's order."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.nn import functional


def conv(x: Any, weights: Any, bias: Any = None, stride: int = 1) -> Any:
    """The permutations move nothing: they make cuDNN see channels-last tensors."""
    x, weights = x.permute(0, 3, 1, 2), weights.permute(0, 3, 1, 2)
    y = functional.conv2d(x, weights, bias, stride, weights.shape[-1] // 2)
    return y.permute(0, 2, 3, 1)


def attention(q: Any, k: Any, v: Any, causal: bool) -> Any:
    attend = partial(functional.scaled_dot_product_attention, is_causal=causal)
    if q.dtype != torch.float64:
        return attend(q, k, v)
    # In f64 the scores are stored, and those of all heads would not fit.
    heads = zip(q.unbind(1), k.unbind(1), v.unbind(1), strict=True)
    return torch.stack([attend(*head) for head in heads], 1)


def resnet18(image: Any, *parameters: Any) -> Any:
    layers = list(zip(parameters[::2], parameters[1::2], strict=True))
    x = conv(image, *layers.pop(0), stride=2).relu()
    x = functional.max_pool2d(x.permute(0, 3, 1, 2), 3, 2, 1).permute(0, 2, 3, 1)
    while len(layers) > 1:
        stride = layers[0][0].shape[0] // x.shape[-1]
        y = conv(conv(x, *layers.pop(0), stride=stride).relu(), *layers.pop(0))
        x = (y + (x if stride == 1 else conv(x, *layers.pop(0), stride=stride))).relu()
    return functional.linear(x.mean((1, 2)), *layers[0])


def layer_norm(x: Any, gamma: Any, beta: Any) -> Any:
    return functional.layer_norm(x, gamma.shape, gamma, beta)


def linear_gelu(x: Any, weights: Any, bias: Any) -> Any:
    return functional.gelu(functional.linear(x, weights, bias))


def transformer_block(x: Any, *p: Any) -> Any:
    normal = layer_norm(x, *p[:2])
    q, k, v = (
        functional.linear(normal, w.flatten(0, 1))
        .unflatten(2, w.shape[:2])
        .transpose(1, 2)
        for w in p[2:5]
    )
    mixed = attention(q, k, v, causal=True).transpose(1, 2).flatten(2)
    x = x + functional.linear(mixed, p[5].flatten(1))
    return x + functional.linear(linear_gelu(layer_norm(x, *p[6:8]), *p[8:10]), *p[10:])


IN_PYTORCH: dict[str, Callable[..., Any]] = {
    "add_relu": lambda a, b, c: torch.relu(torch.addcmul(c, a, b)),
    "bias_gelu": lambda x, bias: functional.gelu(x + bias),
    "softmax": lambda x: torch.softmax(x, 1),
    "layer_norm": layer_norm,
    "transpose": lambda x: x.t().contiguous(),
    "pad": lambda x: functional.pad(x, (4, 4, 4, 4)),
    "sum": lambda x: x.sum(),
    "matmul": lambda a, b: a @ b,
    "conv": conv,
    "linear_gelu": linear_gelu,
    "conv_relu": lambda x, weights, bias: conv(x, weights, bias).relu(),
    "attention": lambda q, k, v: attention(q, k, v, causal=False),
    "causal_attention": lambda q, k, v: attention(q, k, v, causal=True),
    "resnet18": resnet18,
    "transformer_block": transformer_block,
}
