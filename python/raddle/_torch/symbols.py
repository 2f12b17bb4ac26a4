"""Where a graph's symbolic numbers come from, and how a call computes them."""

from typing import Any, NamedTuple

import torch
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP

from .values import SYMBOLIC, get_value, spell


class Formula(NamedTuple):
    """A Python expression in the named symbols."""

    text: str
    symbols: list[str]

    @staticmethod
    def of(expression: Any) -> "Formula":
        return Formula(spell(expression), sorted(map(str, expression.free_symbols)))

    def insert(self, graph: Graph, operands: list[Node]) -> Node:
        if [self.text] == self.symbols:
            return operands[0]
        text = f"lambda {', '.join(self.symbols)}: {self.text}"
        # It is what PyTorch prints, and evaluates, for its own guards.
        function = eval(text, SYMPY_INTERP | {"__name__": __name__})
        function.__name__ = function.__qualname__ = "formula"
        return graph.call_function(function, tuple(operands))


def find_sources(graph: Graph) -> dict[str, Node]:
    """For each symbol, the first node that has it as its value. Some are added."""
    sources: dict[str, Node] = {}

    def is_new(value: Any) -> bool:
        return (
            isinstance(value, SYMBOLIC)
            and value.node.expr.is_Symbol
            and value.node.expr.name not in sources
        )

    for node in graph.find_nodes(op="placeholder", sort=False):
        if is_new(value := get_value(node)):
            sources[value.node.expr.name] = node
    for node in list(graph.nodes):
        if is_new(value := get_value(node)):
            sources[value.node.expr.name] = node
        for dim, size in enumerate(value.shape if torch.is_tensor(value) else ()):
            if is_new(size):
                with graph.inserting_after(node):
                    source = graph.call_function(
                        torch.ops.aten.sym_size.int, (node, dim)
                    )
                source.meta["val"] = size
                sources[size.node.expr.name] = source
    return sources


def inline_numbers(graph: Graph) -> None:
    """Puts each number that the inputs decide in its users' arguments.

    Otherwise a tensor would be stored only for its size to be read.
    """
    given = {
        value.node.expr
        for value in map(get_value, graph.find_nodes(op="placeholder", sort=False))
        if isinstance(value, SYMBOLIC)
    }
    for node in graph.nodes:
        value = get_value(node)
        if isinstance(value, SYMBOLIC) and value.node.expr.free_symbols <= given:
            for user in list(node.users):
                user.args, user.kwargs = torch.fx.map_arg(
                    (user.args, user.kwargs),
                    lambda x, node=node: get_value(x) if x is node else x,
                )
