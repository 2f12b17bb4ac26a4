"""Runs a function on fake tensors, and records its ATen ops as a graph.

Unlike `make_fx`, it leaves symbolic numbers in the arguments as they are.
"""

import operator
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch.fx import Graph, Node, map_arg
from torch.fx.node import map_aggregate
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from .._linalg.elements import Unsupported
from .values import (
    Describer,
    get_value,
    is_all_of_its_memory,
    list_leaves,
    list_tensors,
)

aten = torch.ops.aten

LARGEST_CONSTANT = 4096
Expander = Callable[[Any], Callable[..., Any] | None]


def is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return is_view(node.args[0])
    return bool(getattr(node.target, "is_view", False))


def is_constant(node: Node) -> bool:
    return node.target is torch.tensor


def create_constant(graph: Graph, data: Any, example: Any) -> Node | None:
    """A node that holds a real tensor's numbers, if they are few."""
    if type(data) is not torch.Tensor or data.numel() > LARGEST_CONSTANT:
        return None
    # No list has such a shape.
    if 0 in data.shape[:-1]:
        return None
    with _disable_current_modes():
        options = {"dtype": example.dtype, "device": example.device}
        node = graph.call_function(torch.tensor, (data.tolist(),), options)
    node.meta["val"] = example
    return node


@cache
def find_functional(op: Any) -> Any:
    """The op that returns what `op` writes to its first argument, if there is one."""
    if op is torch.ops.prims.copy_to.default:
        return aten.copy.default

    def list_types(overload: Any) -> list[str]:
        return [str(argument.type) for argument in overload._schema.arguments]

    name = op.overloadpacket.__name__
    if op.namespace != "aten" or not name.endswith("_"):
        return None
    if torch.Tag.inplace_view in op.tags or not (
        packet := getattr(aten, name[:-1], None)
    ):
        return None
    for other in (getattr(packet, overload) for overload in packet.overloads()):
        if not other._schema.is_mutable and list_types(other) == list_types(op):
            return other
    return None


class Recorder(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, expand: Expander) -> None:
        super().__init__()
        self.expand, self.graph = expand, Graph()
        self.nodes: dict[int, Node] = {}
        self.active: list[Any] = []

    def bind(self, node: Node, value: Any) -> None:
        node.meta["val"] = value
        if isinstance(value, torch.Tensor):
            self.nodes[id(value)] = node
        elif isinstance(value, list | tuple):
            for position, item in enumerate(value):
                item_node = self.graph.call_function(operator.getitem, (node, position))
                self.bind(item_node, item)

    def find_nodes(self, values: Any) -> Any:
        def find(value: Any) -> Any:
            return self.nodes[id(value)] if isinstance(value, torch.Tensor) else value

        return map_aggregate(values, find)

    def __torch_dispatch__(
        self, op: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if op.namespace == "prim":
            return op(*args, **kwargs)
        if op is aten._local_scalar_dense.default:
            raise Unsupported("it reads a tensor on the host")
        if op._schema.is_mutable and (functional := find_functional(op)):
            return self.update(functional, args, kwargs)
        # A decomposition may call its own op for the cases that it does not take.
        if op not in self.active[-1:] and (decomposition := self.expand(op)):
            self.active.append(op)
            with self:
                result = decomposition(*args, **kwargs)
            self.active.pop()
            if result is not NotImplemented:
                return result

        if op._schema.is_mutable:
            raise Unsupported(f"{op} writes to its operands")
        result = op(*args, **kwargs)
        if op is aten.lift_fresh.default and id(args[0]) not in self.nodes:
            if not (constant := create_constant(self.graph, args[0], result)):
                raise Unsupported("it has a large constant")
            self.bind(constant, result)
        elif list_tensors(result):
            node = self.graph.call_function(op, *self.find_nodes((args, kwargs)))
            self.bind(node, result)
        elif result is None and op is not aten._assert_tensor_metadata.default:
            raise Unsupported(f"{op} has an effect")
        return result

    def update(self, functional: Any, args: Any, kwargs: Any) -> Any:
        target = args[0]
        if functional is aten.copy.default:
            node = self.graph.call_function(functional, self.find_nodes(args[:2]))
        else:
            with self:
                new = functional(*args, **kwargs)
            old, node = self.find_nodes((target, new))
            if node.target is not functional or Describer()(new) != Describer()(target):
                node = self.graph.call_function(aten.copy.default, (old, node))
        node.meta["is_update"] = True
        self.bind(node, target)
        return target


def list_operands(args: Any, kwargs: Any) -> list[Node]:
    nodes = (leaf for leaf in list_leaves((args, kwargs)) if isinstance(leaf, Node))
    return [node for node in nodes if isinstance(get_value(node), torch.Tensor)]


def record(function: Any, args: Any, kwargs: Any, expand: Expander, mode: Any) -> Graph:
    """The arguments hold nodes, and each different operand gets a placeholder.

    `expand` gives the function that is to be recorded in an op's place, if any.
    """
    recorder = Recorder(expand)
    examples = {}
    for node in dict.fromkeys(list_operands(args, kwargs)):
        # Nodes may share an example, and must be told apart.
        example = get_value(node)
        examples[node] = example.detach() if id(example) in recorder.nodes else example
        recorder.bind(recorder.graph.placeholder("operand"), examples[node])
    args, kwargs = map_arg((args, kwargs), lambda x: examples.get(x, get_value(x)))
    with mode, enable_python_dispatcher(), recorder:
        result = function(*args, **kwargs)
    recorder.graph.output(recorder.find_nodes(result))
    return recorder.graph


def apply_updates(graph: Graph) -> None:
    """Gives the result of each update in place to the later readers of its target.

    That is all there is to do if the target shares its memory with nothing in use.
    """
    for node in graph.nodes:
        if not node.meta.get("is_update"):
            continue
        base = target = node.args[0]
        is_private = not any(is_view(user) and user < node for user in target.users)
        while is_view(base):
            base = base.args[0]
            is_private &= len(base.users) == 1
        # A result would lose the memory around it.
        if base is not target:
            own, whole = get_value(target), get_value(base)
            is_private &= is_all_of_its_memory(own) and own.numel() == whole.numel()
        if not is_private or base.op == "placeholder":
            raise Unsupported("it writes to memory that another tensor shares")
        for user in [user for user in target.users if node < user]:
            user.replace_input_with(target, node)
