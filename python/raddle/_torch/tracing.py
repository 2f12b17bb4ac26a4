"""From Dynamo's graph to a graph of ATen ops, where AOTAutograd is not needed.

AOTAutograd runs every node twice, which takes as long as Dynamo did. Without
gradients, or writes that another tensor can see, each node can be recorded alone. A
model repeats its layers, so few nodes are different.
"""

from contextlib import suppress
from functools import partial
from typing import Any

import torch
from torch._subclasses import FakeTensor
from torch.fx import Graph, GraphModule, Node, map_arg
from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols

from .._linalg.elements import Unsupported
from .layouts import LAYOUTS
from .recorder import apply_updates, list_operands, record
from .values import SYMBOLIC, Describer, list_leaves

aten = torch.ops.aten

# They update their running statistics, though their schemas do not say so.
HIDDEN_WRITERS = {
    aten.cudnn_batch_norm.default,
    aten.miopen_batch_norm.default,
    aten.native_batch_norm.default,
}


def is_ignored(node: Node) -> bool:
    return node.target is torch._C._log_api_usage_once or (
        node.target is torch._C._set_grad_enabled
        and node.args == (torch.is_grad_enabled(),)
    )


def is_ordinary(node: Node) -> bool:
    """Whether it only makes plain tensors and numbers, with no gradient."""
    if node.op not in ("placeholder", "call_function", "call_method"):
        return False
    if "example_value" not in node.meta:
        return False
    value = node.meta["example_value"]
    if node.op == "placeholder" and not isinstance(value, (FakeTensor, torch.SymInt)):
        return False
    leaves = [leaf for leaf in list_leaves(value) if leaf is not None]
    for leaf in leaves:
        if type(leaf) is not FakeTensor:
            if not isinstance(leaf, (int, float, *SYMBOLIC)):
                return False
            if node.op != "placeholder" and not node.all_input_nodes:
                return False
        elif leaf.layout != torch.strided or (
            leaf.requires_grad and torch.is_grad_enabled()
        ):
            return False
    return bool(leaves) and not has_free_unbacked_symbols(leaves)


def expand(op: Any) -> Any:
    if op.namespace not in ("aten", "prims"):
        raise Unsupported(f"{op} may have effects")
    if op._can_decompose():
        return op.decompose
    if op in HIDDEN_WRITERS:
        raise Unsupported(f"{op} may write to its operands")
    return LAYOUTS.get(op)


def call_method(name: str, receiver: Any, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(receiver, name)(*args, **kwargs)


class Tracer:
    def __init__(self, mode: Any) -> None:
        self.mode, self.graph, self.describe = mode, Graph(), Describer()
        self.templates: dict[object, Graph] = {}

    def trace(self, node: Node, args: Any, kwargs: Any) -> Any:
        """The arguments hold nodes of the new graph, and so does the result."""
        operands = list_operands(args, kwargs)
        distinct = list(dict.fromkeys(operands))
        places = tuple(map(distinct.index, operands))
        key = node.target, places, self.describe((args, kwargs))
        if key not in self.templates:
            function = node.target
            if node.op == "call_method":
                function = partial(call_method, node.target)
            self.templates[key] = record(function, args, kwargs, expand, self.mode)

        # The template's placeholders come first.
        template = self.templates[key]
        copies = dict(zip(template.nodes, distinct, strict=False))
        result = self.graph.graph_copy(template, copies)
        for copy in list(copies.values())[len(distinct) :]:
            copy.stack_trace = node.stack_trace
        return result


def trace_directly(module: GraphModule) -> Graph | None:
    """None, if the graph needs AOTAutograd."""
    *nodes, output = (node for node in module.graph.nodes if not is_ignored(node))
    if torch._C._is_any_autocast_enabled() or not all(map(is_ordinary, nodes)):
        return None
    examples = list_leaves([node.meta["example_value"] for node in nodes])
    if not (modes := {x.fake_mode for x in examples if isinstance(x, FakeTensor)}):
        return None

    tracer, values = Tracer(modes.pop()), {}
    # What is wrong with the graph itself, AOTAutograd will report.
    with suppress(Exception):
        for node in nodes:
            example = node.meta["example_value"]
            if node.op == "placeholder":
                placeholder = tracer.graph.placeholder("input")
                placeholder.meta["val"] = example
                values[node] = placeholder if torch.is_tensor(example) else example
            else:
                args, kwargs = map_arg((node.args, node.kwargs), values.get)
                values[node] = tracer.trace(node, args, kwargs)
        tracer.graph.output(map_arg(output.args[0], values.get))
        apply_updates(tracer.graph)
        return tracer.graph
    return None
