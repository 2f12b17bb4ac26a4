"""Resizes keep eager's strides, and a gradient that is one op and not a scatter."""

from typing import Any

import torch
import torch.nn.functional as F
from torch._prims_common import suggest_memory_format


def find_backward(mode: str, rank: int) -> Any:
    name = "_upsample_nearest_exact" if mode == "nearest-exact" else f"upsample_{mode}"
    return getattr(torch.ops.aten, f"{name}{rank}d_backward").default


def run_backward(grad: Any, shape: Any, mode: str, options: list[Any]) -> Any:
    result = find_backward(mode, grad.dim() - 2)(grad, grad.shape[2:], shape, *options)
    return result.contiguous(memory_format=suggest_memory_format(grad))


# ATen's own gradients cannot be traced with dynamic sizes.
resize_backward = torch.library.custom_op(
    "raddle::resize_backward",
    run_backward,
    mutates_args=(),
    schema="(Tensor grad, SymInt[] shape, str mode, Scalar[] options) -> Tensor",
)
resize_backward.register_fake(
    lambda grad, shape, *_: torch.empty(
        shape,
        dtype=grad.dtype,
        device=grad.device,
        memory_format=suggest_memory_format(grad),
    )
)


def resize(x: Any, options: dict[str, Any]) -> Any:
    y = F.interpolate(x, **options)
    is_last = suggest_memory_format(x) == torch.channels_last_3d
    return y.contiguous(memory_format=torch.channels_last_3d) if is_last else y


class Resize(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, x: Any, options: dict[str, Any]) -> Any:
        context.shape, context.options = x.shape, options
        return resize(x, options)

    @staticmethod
    def backward(context: Any, grad: Any) -> Any:
        options, rank = context.options, grad.dim() - 2
        mode, factors = options.get("mode", "nearest"), options.get("scale_factor")
        if factors is None or options.get("recompute_scale_factor"):
            factors = []
        elif not isinstance(factors, list | tuple):
            factors = [factors] * rank
        alignment = [] if "nearest" in mode else [bool(options.get("align_corners"))]
        rest = [*alignment, *map(float, factors)]
        return resize_backward(grad, context.shape, mode, rest), None


def interpolate(*args: Any, **options: Any) -> Any:
    names = (
        "input size scale_factor mode align_corners recompute_scale_factor antialias"
    )
    options |= dict(zip(names.split(), args, strict=False))
    # Tracing does not take these two apart.
    if options.get("mode") == "area" or options.get("antialias"):
        return F.interpolate(**options)
    x = options.pop("input")
    is_trained = x.requires_grad and torch.is_grad_enabled()
    return (Resize.apply if is_trained else resize)(x, options)


INTERPOLATIONS = {
    F.interpolate: interpolate,
    F.upsample: interpolate,
    F.upsample_bilinear: lambda *args, **options: interpolate(
        *args, **options, mode="bilinear", align_corners=True
    ),
    F.upsample_nearest: interpolate,
}
