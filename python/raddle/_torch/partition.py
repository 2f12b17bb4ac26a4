"""Cuts a graph into the parts that Raddle compiles, and joins it again.

Each node gets a stage: even ones run in PyTorch, and each odd one is a part.
"""

import operator
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from torch.fx import Graph, Node

from .support import get_tensors, is_operation, is_view


class Part:
    def __init__(self, nodes: list[Node]) -> None:
        self.nodes = nodes
        inside = set(nodes)
        sources = (source for node in nodes for source in node.all_input_nodes)
        self.inputs = [
            source for source in dict.fromkeys(sources) if source not in inside
        ]
        self.outputs = [node for node in nodes if not inside.issuperset(node.users)]
        # Without a tensor among its inputs, it takes an empty one that says where it runs.
        self.needs_marker = not any(map(get_tensors, self.inputs))


def isolate(node: Node) -> Part:
    return Part(
        [node, *(user for user in node.users if user.target is operator.getitem)]
    )


def assign_stages(graph: Graph, left: set[Node]) -> dict[Node, int]:
    """As few stages as will do, with each part's work as late as it can be."""
    stages: dict[Node, int] = {}
    latest = 0
    for node in graph.nodes:
        if node.target is operator.getitem and node.args[0] in left:
            left.add(node)
        least = max((stages[source] for source in node.all_input_nodes), default=0)
        stages[node] = least + least % 2 if node in left else least | 1
        # Collectives and random numbers must keep their order.
        if node in left and (
            node.op == "output" or (is_operation(node) and not is_view(node))
        ):
            stages[node] = latest = max(stages[node], latest)

    for node in reversed(graph.nodes):
        if node not in left and node.users:
            stages[node] = (min(stages[user] for user in node.users) - 1) | 1
    for node in graph.nodes:
        if node.target is operator.getitem and node not in left:
            stages[node] = stages[node.args[0]]
    return stages


def leave_views(graph: Graph, left: set[Node], stages: dict[Node, int]) -> None:
    """A part's results are new buffers, so PyTorch makes each view that is seen outside."""
    for node in reversed(list(graph.nodes)):
        if node in left or not is_view(node):
            continue
        outside = [user for user in node.users if stages[user] != stages[node]]
        if not outside:
            continue
        view = node
        if len(outside) < len(node.users):
            with graph.inserting_after(node):
                view = graph.node_copy(node)
            for user in outside:
                user.replace_input_with(node, view)
        left.add(view)
        stages[view] = stages[node] + 1


def cut(graph: Graph, left: set[Node]) -> list[Part | Node]:
    """The parts and the nodes that are left to PyTorch, in an order to run them in."""
    stages = assign_stages(graph, left)
    leave_views(graph, left, stages)
    groups = defaultdict(list)
    for node in graph.nodes:
        groups[stages[node]].append(node)
    steps: list[Part | Node] = []
    for stage, nodes in sorted(groups.items()):
        steps += [Part(nodes)] if stage % 2 else nodes
    return sorted(steps, key=lambda step: getattr(step, "op", None) == "output")


def join(steps: list[Part | Node], functions: dict[Part, Callable[..., Any]]) -> Graph:
    graph = Graph()
    copies: dict[Node, Node] = {}
    for step in steps:
        if not isinstance(step, Part):
            copies[step] = graph.node_copy(step, copies.__getitem__)
            continue
        call = graph.call_function(
            functions[step], tuple(copies[node] for node in step.inputs)
        )
        for position, node in enumerate(step.outputs):
            copies[node] = graph.call_function(operator.getitem, (call, position))
    return graph
