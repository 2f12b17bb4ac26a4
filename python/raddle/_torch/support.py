"""What can be told of a graph's nodes without compiling them."""

import operator
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.utils._pytree import tree_leaves

aten = torch.ops.aten

COLLECTIVES = {"c10d", "_c10d_functional", "_c10d_functional_autograd", "_dtensor"}
FAST_PATHS = {
    aten._native_multi_head_attention.default,
    aten._transformer_encoder_layer_fwd.default,
}
STRIDE_READERS = {
    aten.as_strided.default,
    aten.as_strided_copy.default,
    aten.as_strided_scatter.default,
}


def get_tensors(node: Node) -> list[Any]:
    return [
        value
        for value in tree_leaves(node.meta.get("val"))
        if isinstance(value, torch.Tensor)
    ]


def is_operation(node: Node) -> bool:
    return bool(
        node.op == "call_function"
        and node.target is not operator.getitem
        and get_tensors(node)
    )


def is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return is_view(node.args[0])
    return bool(getattr(node.target, "is_view", False))


def find_device(graph: Graph) -> Any:
    """The first GPU that the graph works on, or else the host."""
    devices = (tensor.device for node in graph.nodes for tensor in get_tensors(node))
    return next(
        (device for device in devices if device.type == "cuda"), torch.device("cpu")
    )


def find_obstacle(node: Node, device: Any) -> str | None:
    """Why PyTorch must run a node. It is empty where that is no loss."""
    if node.target is operator.getitem:
        return None
    if not is_operation(node):
        return ""
    if not isinstance(node.target, torch._ops.OpOverload):
        return "it is not an ATen op"
    if node.target.namespace in COLLECTIVES:
        return ""
    operands = [
        tensor for source in node.all_input_nodes for tensor in get_tensors(source)
    ]
    # PyTorch lets a number on the host join in work on a GPU.
    tensors = get_tensors(node) + [
        tensor for tensor in operands if tensor.dim() or not tensor.is_cpu
    ]
    if node.target.namespace not in ("aten", "prims"):
        return "it is a custom op"
    if any(tensor.device != device for tensor in tensors):
        return f"it is not on {device}"
    if any(tensor.layout != torch.strided for tensor in tensors):
        return "it is sparse"
    if any(tensor.is_conj() or tensor.is_neg() for tensor in tensors):
        return "it is a lazy conjugate or negation"
    if node.target in FAST_PATHS:
        return "call torch.backends.mha.set_fastpath_enabled(False) to have it compiled"
    if torch.Tag.nondeterministic_seeded in node.target.tags:
        return "it draws from PyTorch's random numbers"
    if node.meta.get("unbacked_bindings"):
        return "the shape of its result depends on data"
    if node.target in STRIDE_READERS or node.target is aten.view.dtype:
        return "it depends on how its operand lies in memory"
    return None


def identify(node: Node) -> str:
    """Equal for nodes that compile alike."""
    return str(
        (
            node.target,
            torch.fx.map_arg(
                (node.args, node.kwargs), lambda source: source.meta.get("val")
            ),
        )
    )


def find_memory_order(value: Any) -> list[int] | None:
    """A tensor's dimensions from the outermost in memory, unless that is their own order.

    It goes by the example's sizes and adds no guard, so only speed and strides may
    depend on it.
    """
    if not isinstance(value, torch.Tensor):
        return None
    sizes, strides = (
        [number if isinstance(number, int) else number.node.hint for number in numbers]
        for numbers in (value.shape, value.stride())
    )
    if not all(sizes + strides):
        return None
    movable = [dim for dim, size in enumerate(sizes) if size > 1]
    moved = dict(
        zip(movable, sorted(movable, key=lambda dim: -strides[dim]), strict=True)
    )
    order = [moved.get(dim, dim) for dim in range(len(sizes))]
    return None if order == sorted(order) else order


def invert(order: list[int]) -> list[int]:
    return [order.index(dim) for dim in range(len(order))]
