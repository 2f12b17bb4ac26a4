"""Calls that tracing takes apart in a way that loses what eager PyTorch does.

They are found by name in Dynamo's graph.
"""

from functools import cache
from typing import Any

import torch
from torch._dispatch.python import no_python_dispatcher
from torch.fx import GraphModule

from .refusals import is_exact, is_refused
from .resizes import INTERPOLATIONS
from .values import list_tensors

# Their steps take types that they refuse.
LENIENT = ("hardshrink", "multi_margin", "multilabel_margin", "scaled_dot_product")
DROPOUTS = (torch.dropout, torch.nn.functional.dropout)
RESIZES = ("interpolate", "upsample")


@cache
def keep_whole(function: Any) -> Any:
    def call_whole(*args: Any, **kwargs: Any) -> Any:
        with no_python_dispatcher():
            return function(*args, **kwargs)

    return call_whole


def one_hot(tensor: Any, num_classes: Any = -1) -> Any:
    """Looking a class up checks it."""
    if num_classes > 0:
        classes = torch.arange(num_classes, device=tensor.device)
        tensor = torch.embedding(classes[:, None], tensor).squeeze(-1)
    return torch.nn.functional.one_hot(tensor, num_classes)


def index_fill_(input: Any, dim: int, index: Any, value: Any) -> Any:
    """PyTorch's gradient of `value` takes the unique indices, which tracing miscounts."""
    shape = [n if d == dim % input.dim() else 1 for d, n in enumerate(input.shape)]
    mask = input.new_zeros(shape, dtype=torch.bool).index_fill(dim, index, True)
    return input.masked_fill_(mask, value)


def index_fill(input: Any, *args: Any, **kwargs: Any) -> Any:
    return index_fill_(input.clone(), *args, **kwargs)


FILLS = {"index_fill": index_fill, "index_fill_": index_fill_}


def screen(module: GraphModule) -> str | None:
    """Replaces such calls. Gives the name of one that is sure to fail, if there is one."""
    for node in module.graph.nodes:
        name = getattr(node.target, "__name__", str(node.target))
        if node.op not in ("call_function", "call_method"):
            continue
        operands = list_tensors(
            [x.meta.get("example_value") for x in node.all_input_nodes]
        )
        resizes_integers = name.startswith(RESIZES) and all(map(is_exact, operands))
        if resizes_integers and any(x.dtype != torch.uint8 for x in operands):
            return name
        if name.startswith(LENIENT) and is_refused(name, operands):
            return name
        is_trained = torch.is_grad_enabled() and any(x.requires_grad for x in operands)
        # Bytes would be interpolated as floats, and an idle dropout would be a copy.
        if resizes_integers or node.target in DROPOUTS:
            node.target = keep_whole(INTERPOLATIONS.get(node.target, node.target))
        elif node.target is torch.nn.functional.one_hot:
            node.target = one_hot
        elif name.startswith(RESIZES) and node.target in INTERPOLATIONS:
            node.target = INTERPOLATIONS[node.target]
        elif name in FILLS and is_trained and operands[-1].requires_grad:
            node.op, node.target = "call_function", FILLS[name]
    return None
