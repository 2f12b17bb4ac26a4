"""Builds the module that calls the compiled parts, between the ops that PyTorch runs."""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node
from torch.fx.node import map_aggregate

from .._linalg.shapes import invert
from .lowering import Program
from .partition import Part
from .plan import Plan
from .seeds import draw_seeds
from .support import is_host_scalar
from .symbols import Formula
from .values import SYMBOLIC, find_memory_order, get_hints, get_value, is_lazy

# Takes the arguments of a part's `@main`, and gives a list of its results.
Runner = Callable[..., list[Any]]


def restride(x: Any, strides: list[int]) -> Any:
    layout = zip(x.shape, x.stride(), strides, strict=True)
    if all(size == 1 or old == new for size, old, new in layout) or not x.numel():
        return x.as_strided(x.shape, strides)
    return x.new_empty_strided(x.shape, strides).copy_(x)


def needs_strides(example: Any) -> bool:
    """Whether dense rows in its memory order would give it other strides than it has."""
    sizes, strides = get_hints(example.shape), get_hints(example.stride())
    if None in sizes + strides:
        return not torch._prims_common.is_contiguous_or_false(example)
    dense = 1
    for dim in reversed(find_memory_order(example) or range(len(sizes))):
        if strides[dim] != dense:
            return True
        dense *= max(sizes[dim], 1)
    return False


class Joiner:
    def __init__(self, sources: dict[str, Node], device: Any) -> None:
        self.graph, self.sources, self.device = Graph(), sources, device
        self.copies: dict[Node, Node] = {}
        self.numbers: dict[str, Node] = {}

    def compute(self, formula: Formula) -> Node:
        if formula.text not in self.numbers:
            operands = [self.copies[self.sources[name]] for name in formula.symbols]
            self.numbers[formula.text] = formula.insert(self.graph, operands)
        return self.numbers[formula.text]

    def translate(self, arguments: Any) -> Any:
        def translate_leaf(leaf: Any) -> Any:
            if isinstance(leaf, SYMBOLIC):
                return self.compute(Formula.of(leaf.node.expr))
            return self.copies[leaf] if isinstance(leaf, Node) else leaf

        return map_aggregate(arguments, translate_leaf)

    def copy(self, node: Node) -> None:
        arguments = self.translate((node.args, node.kwargs))
        target = (
            f"input_{len(self.copies)}" if node.op == "placeholder" else node.target
        )
        self.copies[node] = self.graph.create_node(node.op, target, *arguments)

    def pass_in(self, node: Node, part: Part) -> Node:
        example, value = get_value(node), self.copies[node]
        if is_host_scalar(example) and node not in part.written:
            return self.graph.call_method("item", (value,))
        if is_lazy(example):
            value = self.graph.call_method("clone", (value,))
        order = find_memory_order(example)
        return self.graph.call_method("permute", (value, order)) if order else value

    def pass_out(self, value: Node, example: Any) -> Node:
        given = value
        # MLIR's integers have no sign, and come back as signed ones.
        if not example.dtype.is_signed and example.dtype != torch.bool:
            value = self.graph.call_method("view", (value, example.dtype))
        if order := find_memory_order(example):
            value = self.graph.call_method("permute", (value, invert(order)))
        if needs_strides(example):
            strides = self.translate(example.stride())
            value = self.graph.call_function(restride, (value, strides))
        # So that autograd does not take it for a view.
        return value if value is given else self.graph.call_method("detach", (value,))

    def call(self, part: Part, program: Program, runner: Runner) -> None:
        arguments = [self.pass_in(node, part) for node in part.inputs]
        if part.needs_marker:
            options = {"dtype": torch.float32, "device": self.device}
            arguments.append(self.graph.call_function(torch.empty, (0,), options))
        if program.seeds:
            given = [program.seeds], self.device
            arguments.append(self.graph.call_function(draw_seeds, given))

        # FX can name a function, but not an object that is called.
        def raddle_part(*given: Any) -> list[Any]:
            return runner(*given)

        call = self.graph.call_function(
            raddle_part, (*arguments, *map(self.compute, program.numbers))
        )
        for position, node in enumerate(part.outputs):
            result = self.graph.call_function(operator.getitem, (call, position))
            self.copies[node] = self.pass_out(result, get_value(node))


def join(
    root: GraphModule, plan: Plan, sources: dict[str, Node], runners: dict[Part, Runner]
) -> GraphModule:
    joiner = Joiner(sources, plan.device)
    for step in plan.steps:
        if isinstance(step, Part):
            joiner.call(step, plan.programs[step], runners[step])
        else:
            joiner.copy(step)
    # The programs hold these constants themselves.
    for node in joiner.graph.find_nodes(op="call_function", target=torch.tensor):
        if not node.users:
            joiner.graph.erase_node(node)
    return GraphModule(root, joiner.graph)
