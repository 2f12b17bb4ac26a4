"""What is saved for a backward pass, and the order in which that pass runs."""

from functools import partial
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import Graph, GraphModule, Node
from torch.utils.checkpoint import CheckpointPolicy

from .recorder import is_view
from .seeds import draw_seeds, seeded_uniform
from .support import is_draw, is_operation
from .values import find_memory_order, get_value, invert

aten = torch.ops.aten

LONGEST_CHAIN = 64
PRODUCTS = {aten.bmm.default, aten.convolution_backward.default, aten.mm.default}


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


def is_light(node: Node) -> bool:
    """Whether it can join the kernel that computes its operands."""
    tags = getattr(node.target, "tags", ())
    return (
        is_operation(node)
        and not is_draw(node)
        and (
            is_view(node)
            or node.target is aten._unsafe_view.default
            or torch.Tag.pointwise in tags
        )
    )


def keep_chains_together(graph: Graph) -> None:
    """Moves the elementwise ops between two products up to the first.

    Autograd puts a weight's gradient between them, and a kernel takes in no op once
    another has needed its result.
    """
    done = set(graph.find_nodes(op="placeholder", sort=False))
    feeding = set()
    for node in reversed(graph.nodes):
        if is_light(node) and any(
            x in feeding or x.target in PRODUCTS for x in node.users
        ):
            feeding.add(node)

    def collect(node: Node, chain: dict[Node, None]) -> bool:
        """Adds the node, after the light ones that it needs."""
        if node in done or node in chain:
            return True
        if not is_light(node) or len(chain) > LONGEST_CHAIN:
            return False
        chain[node] = None
        if not all(collect(source, chain) for source in node.all_input_nodes):
            return False
        chain[node] = chain.pop(node)
        return True

    for node in list(graph.nodes):
        if node in done:
            continue
        done.add(node)
        last, fresh = node, [node] * (node.target in PRODUCTS)
        while fresh:
            for user in [x for x in fresh.pop().users if x in feeding]:
                chain: dict[Node, None] = {}
                for step in chain if collect(user, chain) else ():
                    last.append(step)
                    done.add(last := step)
                    fresh.append(step)


def partition(joint: GraphModule, *args: Any, **kwargs: Any) -> Any:
    for node in joint.graph.nodes:
        # The partitioner would save what a `detach` gives.
        if node.target is aten.detach.default:
            node.target = aten.alias.default
        # A checkpoint saves its seeds, and needs no state of PyTorch's generator.
        if node.target is aten.randint.low and get_value(node).dim() == 0:
            node.meta["recompute"] = CheckpointPolicy.MUST_SAVE
    forward, backward = min_cut_rematerialization_partition(joint, *args, **kwargs)
    keep_chains_together(backward.graph)
    backward.recompile()
    return forward, backward
