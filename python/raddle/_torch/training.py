"""What is saved for a backward pass."""

from functools import partial
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch._functorch import config
from torch._functorch.compile_utils import fx_graph_cse
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import GraphModule
from torch.utils.checkpoint import CheckpointPolicy

from .._linalg.shapes import invert
from .partition import list_items
from .seeds import draw_seeds, seeded_uniform
from .support import is_draw
from .values import find_memory_order

aten = torch.ops.aten


def split_for_floats(op: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
    if not x.is_floating_point() or not x.is_contiguous() or x.numel() == 0:
        return NotImplemented
    return decomposition_table[op](x, *args, **kwargs)


def toss_like(x: Any, chance: float) -> Any:
    """From a seed that is a value of the graph, so that it can be drawn again."""
    order = find_memory_order(x) or list(range(x.dim()))
    numbers = seeded_uniform(draw_seeds([], x.device), [x.size(dim) for dim in order])
    return numbers.permute(invert(order)) < chance


def is_chance(p: Any) -> bool:
    return isinstance(p, float) and 0 < p < 1


def bernoulli(x: Any, p: float = 0.5, *, generator: Any = None) -> Any:
    if generator is not None or not is_chance(p):
        return NotImplemented
    return aten.copy(x, toss_like(x, p))


def dropout(x: Any, p: float, train: bool | None) -> Any:
    if train is False or not is_chance(p) or not x.is_floating_point():
        return NotImplemented
    keeps = toss_like(x, 1 - p)
    return x * keeps * (1 / (1 - p)), keeps


# In steps, the partitioner saves a cross-entropy's logits, and not a second such tensor.
STEPS = {
    op: partial(split_for_floats, op)
    for op in (
        aten._log_softmax.default,
        aten._log_softmax_backward_data.default,
        aten.nll_loss_backward.default,
        aten.nll_loss_forward.default,
    )
}
DRAWS = {aten.bernoulli.p: bernoulli, aten.native_dropout.default: dropout}


def merge_equal_steps(joint: GraphModule) -> None:
    """PyTorch's own pass knows only some ops that draw, and would merge the others."""
    for node in filter(is_draw, joint.graph.nodes):
        node.update_kwarg("identity", node.name)
    graph = fx_graph_cse(joint.graph)
    for node in graph.nodes:
        node.kwargs = {k: v for k, v in node.kwargs.items() if k != "identity"}
    joint.graph = graph


def partition(joint: GraphModule, *args: Any, **kwargs: Any) -> Any:
    for node in joint.graph.nodes:
        # The partitioner would save what a `detach` gives.
        if node.target is aten.detach.default:
            node.target = aten.alias.default
        # A checkpoint saves what was drawn, which for dropout is only a seed.
        if is_draw(node):
            for drawn in node, *list_items(node):
                drawn.meta["recompute"] = CheckpointPolicy.MUST_SAVE
    merge_equal_steps(joint)
    with config.patch(cse=False):
        return min_cut_rematerialization_partition(joint, *args, **kwargs)
