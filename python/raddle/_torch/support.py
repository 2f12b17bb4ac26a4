"""What can be told of a graph's nodes without lowering them."""

import operator
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from .ops import find_lowering
from .recorder import create_constant, is_constant, is_view
from .refusals import is_refused
from .values import (
    TYPES,
    get_value,
    is_all_of_its_memory,
    is_expanded,
    is_lazy,
    list_tensors,
)
from .writes import is_write

aten = torch.ops.aten

COLLECTIVES = {"c10d", "_c10d_functional", "_c10d_functional_autograd", "_dtensor"}
FAST_PATHS = {
    aten._native_multi_head_attention.default,
    aten._transformer_encoder_layer_fwd.default,
}
STRIDED_VIEWS = {aten.as_strided.default, aten.as_strided_copy.default}
STRIDE_READERS = STRIDED_VIEWS | {aten.as_strided_scatter.default}


def get_tensors(node: Node) -> list[Any]:
    return list_tensors(get_value(node))


def is_operation(node: Node) -> bool:
    return bool(
        node.op == "call_function"
        and node.target is not operator.getitem
        and not is_constant(node)
        and get_tensors(node)
    )


def is_draw(node: Node) -> bool:
    return torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())


def is_host_scalar(tensor: Any) -> bool:
    """PyTorch lets it join in work on a GPU. Dynamo passes Python's floats so."""
    return bool(tensor.dim() == 0 and tensor.device.type == "cpu")


def find_device(graph: Graph) -> Any:
    """The first GPU that the graph works on, or else the host."""
    devices = (tensor.device for node in graph.nodes for tensor in get_tensors(node))
    return next(
        (device for device in devices if device.type == "cuda"), torch.device("cpu")
    )


def inline_constants(module: GraphModule) -> None:
    """A small constant goes into the program, so that no call uploads it."""
    graph = module.graph
    for node in graph.find_nodes(
        op="call_function", target=aten.lift_fresh_copy.default
    ):
        if node.args[0].op == "get_attr":
            data = operator.attrgetter(node.args[0].target)(module)
            with graph.inserting_before(node):
                constant = create_constant(graph, data, get_value(node))
            if constant:
                node.replace_all_uses_with(constant)


def find_base(node: Node) -> Node:
    while is_view(node):
        node = node.args[0]
    return node


def rebase_strided_views(graph: Graph) -> None:
    """`as_strided` reads its operand's memory, and so may see past a view."""
    for node in graph.nodes:
        if node.target in STRIDED_VIEWS and not node.kwargs:
            view, sizes, strides, offset = (*node.args, None)[:4]
            base = find_base(view)
            if (
                base.op != "placeholder"
                and get_value(base).dtype == get_value(view).dtype
            ):
                offset = get_value(view).storage_offset() if offset is None else offset
                node.args = base, sizes, strides, offset


def find_obstacle(node: Node, device: Any, reads_strides: bool) -> str | None:
    """Why PyTorch must run a node. It is empty where that is no loss.

    `reads_strides` says whether any op of the graph goes by a layout in memory.
    """
    if node.target is operator.getitem:
        return None
    if not is_operation(node):
        return ""
    if not isinstance(node.target, torch._ops.OpOverload):
        return "it is not an ATen op"
    if node.target.namespace in COLLECTIVES:
        return ""
    if node.target.namespace not in ("aten", "prims", "raddle") and not find_lowering(
        node.target
    ):
        return "it is a custom op"
    results = get_tensors(node)
    sources = [source for source in node.all_input_nodes if not is_constant(source)]
    operands = [tensor for source in sources for tensor in get_tensors(source)]
    tensors = results + operands
    placed = results + [tensor for tensor in operands if not is_host_scalar(tensor)]
    if any(tensor.device != device for tensor in placed):
        return "" if all(map(is_host_scalar, tensors)) else f"it is not on {device}"
    if any(tensor.layout != torch.strided for tensor in tensors):
        return "it is sparse"
    # To read one is to read its values. Only memory would tell the difference.
    in_memory = results * (not is_view(node)) + tensors * (
        reads_strides or is_write(node)
    )
    if any(map(is_lazy, in_memory)):
        return "it is a lazy conjugate or negation"
    if is_refused(node.target.__name__, operands):
        return f"it is not compiled for {operands[0].dtype}"
    if any(tensor.dtype not in TYPES for tensor in results) and is_write(node):
        return f"Raddle has no {results[0].dtype}"
    if node.kwargs.get("pin_memory"):
        return "it pins memory"
    if node.target in FAST_PATHS:
        return "call torch.backends.mha.set_fastpath_enabled(False) to have it compiled"
    if node.meta.get("unbacked_bindings"):
        return "the shape of its result depends on data"
    if node.target in STRIDED_VIEWS and not is_operation(find_base(node.args[0])):
        return "" if is_view(node) else "it reads the memory around its operand"
    if not is_view(node) and any(map(is_expanded, results)):
        return "its result overlaps itself"
    if (
        reads_strides
        and not is_view(node)
        and not is_write(node)
        and not all(map(is_all_of_its_memory, results))
    ):
        return "`as_strided` may read the memory around its result"
    return None
