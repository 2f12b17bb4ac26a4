"""Spells attention out, in the form that Raddle fuses.

PyTorch's own decomposition scales both operands, and widens the values.
"""

import operator
from functools import cache, partial
from types import FunctionType
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_map

from .._linalg.shapes import invert
from .attention_gradients import attention, hide
from .seeds import draw_seeds
from .values import find_memory_order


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
    scores = hide(scores, attn_mask, is_causal)
    weights = torch.dropout(torch._safe_softmax(scores, -1), dropout_p, train=True)
    return weights.to(value.dtype) @ value


def attend_with_gradients(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
    draws: bool,
) -> Any:
    """None, where autograd is to go through the steps of `attend`."""
    operands = query, key, value
    if (
        not (torch.is_grad_enabled() and any(x.requires_grad for x in operands))
        or (attn_mask is not None and attn_mask.requires_grad)
        or (dropout_p > 0 and not (draws and dropout_p < 1))
        or (enable_gqa and key.size(-3) != value.size(-3))
        or any(x.numel() == 0 or x.dtype != query.dtype for x in operands)
        or torch._C._are_functorch_transforms_active()
    ):
        return None

    def group(x: Any) -> Any:
        if enable_gqa and x.dim() > 2 and x.size(-3) != 1:
            return x.unflatten(-3, (key.size(-3), x.size(-3) // key.size(-3)))
        return x.unsqueeze(-3) if x.dim() > 1 else x

    query, mask = group(query), None if attn_mask is None else group(attn_mask)
    batch = torch.broadcast_shapes(query.shape[:-3], key.shape[:-2], value.shape[:-2])
    y, *_ = attention(
        query.expand(*batch, *query.shape[-3:]),
        *(x.expand(*batch, *x.shape[-2:]) for x in (key, value)),
        mask,
        draw_seeds([], query.device) if dropout_p > 0 else None,
        float(dropout_p),
        is_causal,
        float(query.size(-1) ** -0.5 if scale is None else scale),
    )
    return y.flatten(-4, -3) if enable_gqa else y.squeeze(-3)


def attend_like(
    draws: bool, order: list[int] | None, *arguments: Any, **keywords: Any
) -> Any:
    """Gives the result that memory order.

    Autocast narrows the operands of attention as a whole, and none of its steps.
    """
    device = (arguments[0] if arguments else keywords["query"]).device.type

    def narrow(x: Any) -> Any:
        is_narrowed = torch.is_tensor(x) and x.is_floating_point() and x.itemsize < 8
        return x.to(torch.get_autocast_dtype(device)) if is_narrowed else x

    if torch.is_autocast_enabled(device):
        arguments, keywords = tree_map(narrow, (arguments, keywords))
    with torch._C._DisableAutocast():
        result = attend_with_gradients(*arguments, **keywords, draws=draws)
        if result is None:
            result = attend(*arguments, **keywords)
    order = order or list(range(result.dim()))
    return result.permute(order).contiguous().permute(invert(order))


@cache
def rebind_multi_head(draws: bool) -> Any:
    """PyTorch's own function, but with the name of its attention bound to ours."""
    own = torch.nn.functional.multi_head_attention_forward
    names: dict[str, Any] = {
        "scaled_dot_product_attention": partial(attend_like, draws, None)
    }
    # A mode of PyTorch's would be handed the function of that name.
    names["has_torch_function"] = lambda _: False
    return FunctionType(own.__code__, own.__globals__ | names, None, own.__defaults__)


def find_unrepeated(node: Node) -> Node | None:
    """The heads that `node` repeats, with a dimension of size 1 behind them."""
    if node.target not in ("reshape", "view") or len(node.users) != 1:
        return None
    spread = node.args[0]
    if spread.target != "expand":
        return None
    shape, middle, own = (
        [*map(str, x.meta["example_value"].shape)]
        for x in (node, spread, spread.args[0])
    )
    is_repeat = len(shape) == 4 and own == [*middle[:2], "1", *shape[2:]]
    return (
        spread.args[0]
        if is_repeat and middle[3:] == shape[2:] and middle[0] == shape[0]
        else None
    )


def take_heads(x: Any) -> Any:
    return x.squeeze(2)


def share_heads(node: Node, given: dict[str, Any]) -> None:
    """Else each repeated head would get a gradient of its own, which is then summed."""
    repeats = given["key"], given["value"]
    heads = list(map(find_unrepeated, repeats))
    if not all(heads) or repeats[0] is repeats[1]:
        return
    query, key, value = (x.meta["example_value"] for x in (given["query"], *repeats))
    if query.dim() != 4 or len({str(x.size(1)) for x in (query, key, value)}) > 1:
        return
    # The repeats are copies, and would not see a write that came before their reader.
    step = min(repeats)
    while step.target in (
        "contiguous",
        "expand",
        "reshape",
        "size",
        "view",
        operator.getitem,
    ):
        step = step.next
    if step is not node:
        return
    for repeat, own in zip(repeats, heads, strict=True):
        with node.graph.inserting_before(repeat):
            repeat.replace_all_uses_with(node.graph.call_function(take_heads, (own,)))
    node.update_kwarg("enable_gqa", True)


def spell_out_attention(root: GraphModule, draws: bool) -> None:
    """Also in the graphs within, such as those that are checkpointed."""
    functions = torch.nn.functional
    for module in (x for x in root.modules() if isinstance(x, GraphModule)):
        find = partial(module.graph.find_nodes, op="call_function")
        for node in find(target=functions.multi_head_attention_forward):
            node.target = rebind_multi_head(draws)
        for node in find(target=functions.scaled_dot_product_attention):
            names = ["query", "key", "value"]
            given = dict(zip(names, node.args, strict=False)) | node.kwargs
            key, value = (given[name].meta.get("example_value") for name in names[1:])
            # Each layer's cache has symbols of its own. As one, layers are traced once.
            if key is not None and value is not None:
                torch._check(key.size(-2) == value.size(-2))
            if node.meta["example_value"].requires_grad:
                share_heads(node, given)
            order = find_memory_order(node.meta["example_value"])
            node.target, node.args = attend_like, (draws, order, *node.args)
        module.recompile()
