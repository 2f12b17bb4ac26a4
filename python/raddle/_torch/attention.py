"""Spells attention out, in the form that Raddle fuses.

PyTorch's own decomposition scales both operands, and widens the values.
"""

import math
from typing import Any

import torch
from torch.fx import GraphModule
from torch.utils._pytree import tree_map

from .values import find_memory_order, invert


def attend(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    """Takes the arguments of scaled_dot_product_attention."""
    is_step = query.size(-2) == 1 and not is_causal
    if enable_gqa and is_step and key.size(-3) == value.size(-3):
        # As rows, a group's heads show what they share even if their count is dynamic.
        groups = key.size(-3), query.size(-3) // key.size(-3)
        query = query.squeeze(-2).unflatten(-2, groups)
        if attn_mask is not None and attn_mask.dim() > 2 and attn_mask.size(-3) != 1:
            attn_mask = attn_mask.squeeze(-2).unflatten(-2, groups)
        rows = attend(query, key, value, attn_mask, dropout_p, scale=scale)
        return rows.flatten(-3, -2).unsqueeze(-2)
    if enable_gqa:
        key, value = (
            side.repeat_interleave(query.size(-3) // side.size(-3), -3)
            for side in (key, value)
        )
    wide = torch.promote_types(query.dtype, torch.float32)
    scores = query.to(wide) @ key.to(wide).transpose(-1, -2)
    if scale is not None or query.size(-1) != 0:
        scores = scores * (query.size(-1) ** -0.5 if scale is None else scale)

    if attn_mask is not None and attn_mask.dtype == torch.bool:
        scores = torch.where(attn_mask, scores, -math.inf)
    elif attn_mask is not None:
        scores = scores + attn_mask
    if is_causal:
        rows, columns = (
            torch.arange(size, device=query.device) for size in scores.shape[-2:]
        )
        scores = torch.where(columns <= rows[:, None], scores, -math.inf)
    weights = torch.dropout(torch._safe_softmax(scores, -1), dropout_p, train=True)
    return weights.to(value.dtype) @ value


def attend_like(dtype: Any, order: list[int], *arguments: Any, **keywords: Any) -> Any:
    """Gives the result that type and memory order.

    Autocast narrows the operands of attention as a whole, and none of its steps.
    """

    def narrow(x: Any) -> Any:
        return x.to(dtype) if torch.is_tensor(x) and x.is_floating_point() else x

    query = arguments[0] if arguments else keywords["query"]
    if torch.is_autocast_enabled(query.device.type):
        arguments, keywords = tree_map(narrow, (arguments, keywords))
    with torch._C._DisableAutocast():
        result = attend(*arguments, **keywords)
    return result.permute(order).contiguous().permute(invert(order))


def spell_out_attention(module: GraphModule) -> None:
    fused = torch.nn.functional.scaled_dot_product_attention
    for node in module.graph.find_nodes(op="call_function", target=fused):
        example = node.meta["example_value"]
        # Each layer's cache has symbols of its own. As one, the layers are traced once.
        given = (
            dict(zip(["query", "key", "value"], node.args, strict=False)) | node.kwargs
        )
        key, value = (given[name].meta["example_value"] for name in ("key", "value"))
        torch._check(key.size(-2) == value.size(-2))
        order = find_memory_order(example) or list(range(example.dim()))
        node.target, node.args = attend_like, (example.dtype, order, *node.args)
    module.recompile()
