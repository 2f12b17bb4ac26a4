"""Each program in PyTorch. Arguments come in the program's order."""

from collections.abc import Callable
from functools import partial
from typing import Any

import sparse
import torch
from attention_peers import (
    arrange_lengths,
    arrange_paged,
    attention,
    decode,
    decode_paged,
    exact_backward,
    grouped_attention,
)
from serving import GROUP
from torch.nn import functional


def conv(x: Any, weights: Any, bias: Any = None, stride: int = 1) -> Any:
    """The permutations move nothing: they make cuDNN see channels-last tensors."""
    x, weights = x.permute(0, 3, 1, 2), weights.permute(0, 3, 1, 2)
    y = functional.conv2d(x, weights, bias, stride, weights.shape[-1] // 2)
    return y.permute(0, 2, 3, 1)


def depthwise(x: Any, weights: Any) -> Any:
    y = functional.conv2d(x.permute(0, 3, 1, 2), weights, groups=x.shape[-1])
    return y.permute(0, 2, 3, 1)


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


def swiglu(x: Any, gate: Any, up: Any) -> Any:
    return functional.silu(functional.linear(x, gate)) * functional.linear(x, up)


def matmul_w4(x: Any, codes: Any, table: Any) -> Any:
    return torch._weight_int4pack_mm(x, codes, GROUP, table)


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


def widen(x: Any) -> Any:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def add_rms_norm(x: Any, skip: Any) -> Any:
    total = x + skip
    return total, functional.rms_norm(total, total.shape[1:], eps=0.0)


def matmul_f8_blocks(x: Any, weights: Any, x_scales: Any, weight_scales: Any) -> Any:
    y = torch._scaled_mm(x, weights, x_scales, weight_scales, out_dtype=torch.bfloat16)
    return y.unflatten(1, (-1, GROUP))


def arrange_f8_blocks(x: Any, weights: Any, x_scales: Any, weight_scales: Any) -> Any:
    """cuBLAS takes all but the input by columns."""
    weights = weights.flatten(2).flatten(0, 1)
    return x.flatten(1), weights.T, x_scales.T.contiguous().T, weight_scales.T


def exact_f8_blocks(x: Any, weights: Any, x_scales: Any, weight_scales: Any) -> Any:
    x, weights = x * x_scales[..., None], weights * weight_scales[:, None, :, None]
    return torch.tensordot(x, weights, ([1, 2], [2, 3]))


def unpack_w4(packed: Any) -> Any:
    return packed[..., None] >> torch.arange(0, 32, 4, device=packed.device) & 15


def arrange_w4(x: Any, packed: Any, scales: Any) -> Any:
    """PyTorch takes two weights in a byte, the first above, and offsets beside the scales."""
    codes = unpack_w4(packed).flatten(1)
    pairs = (codes[:, ::2] << 4 | codes[:, 1::2]).to(torch.uint8)
    table = torch.stack([scales.T, torch.zeros_like(scales.T)], 2).contiguous()
    return x.flatten(1), torch._convert_weight_to_int4pack(pairs, 8), table


def exact_w4(x: Any, packed: Any, scales: Any) -> Any:
    weights = (unpack_w4(packed) - 8) * scales[..., None, None]
    return x.flatten(1) @ weights.flatten(1).T


def arrange_sparse(a: Any, *dense: Any) -> Any:
    return torch.sparse_csr_tensor(*a[:3], a[3:], check_invariants=False), *dense


def bias_relu(y: Any, bias: Any) -> Any:
    return (y + bias).relu()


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
    "attention": attention,
    "causal_attention": lambda q, k, v: attention(q, k, v, causal=True),
    "resnet18": resnet18,
    "transformer_block": transformer_block,
    "linear": functional.linear,
    "matmul_dynamic": functional.linear,
    "matmul_f8_blocks": matmul_f8_blocks,
    "matmul_w4": matmul_w4,
    "prefill_w4": matmul_w4,
    "matmul_f64": lambda a, b: a @ b,
    "swiglu": swiglu,
    "experts": lambda x, choices, weights: x @ weights[choices].mT,
    "prefill": lambda q, k, v: grouped_attention(q, k, v, causal=True),
    "decode": decode,
    "decode_repeated": decode,
    "decode_lengths": decode,
    "decode_paged": decode_paged,
    "encoder": grouped_attention,
    "softmax_bf16": lambda x: torch.softmax(x, 1),
    "transpose_bf16": lambda x: x.t().contiguous(),
    "add_rms_norm": add_rms_norm,
    "cross_entropy": lambda x, labels: functional.cross_entropy(
        widen(x), labels, reduction="none"
    ),
    "channel_variance": lambda x: widen(x).var(0, correction=0) * len(x),
    "depthwise": depthwise,
    "spmv": lambda a, x: a @ x,
    "spmm": lambda a, x: a @ x,
    # It leaves out the scaling, which favours it.
    "sddmm": lambda a, x, z: torch.sparse.sampled_addmm(a, x, z.T, beta=0).values(),
    "spmm_bias_relu": lambda a, x, bias: bias_relu(a @ x, bias),
}
# Where PyTorch wants its arguments in another form, which is made before the timing.
ARRANGEMENTS: dict[str, Callable[..., Any]] = {
    "matmul_f8_blocks": arrange_f8_blocks,
    "matmul_w4": arrange_w4,
    "prefill_w4": arrange_w4,
    "decode_lengths": arrange_lengths,
    "decode_paged": arrange_paged,
    "cross_entropy": lambda x, labels: (x, labels.long()),
    "depthwise": lambda x, weights: (x, weights.permute(2, 0, 1)[:, None].contiguous()),
    **dict.fromkeys(sparse.FUNCTIONS, arrange_sparse),
}
# Where the peer cannot run in f64.
REFERENCES: dict[str, Callable[..., Any]] = {
    "matmul_f8_blocks": exact_f8_blocks,
    "matmul_w4": exact_w4,
    "prefill_w4": exact_w4,
    "attention_backward": exact_backward,
    "causal_attention_backward": partial(exact_backward, causal=True),
}


def arrange(name: str, inputs: list[Any]) -> Any:
    return ARRANGEMENTS[name](*inputs) if name in ARRANGEMENTS else inputs


def compute_exactly(name: str, inputs: list[Any]) -> Any:
    def to_f64(x: Any) -> Any:
        if isinstance(x, tuple):
            return tuple(map(to_f64, x))
        return x.double() if torch.is_tensor(x) and x.is_floating_point() else x

    inputs = [to_f64(x) for x in inputs]
    if name in REFERENCES:
        return REFERENCES[name](*inputs)
    return IN_PYTORCH[name](*arrange(name, inputs))
