"""Cuts a graph into the parts that Raddle compiles, and the nodes between them.

Each node gets a stage: even ones run in PyTorch, and each odd one is a part.
"""

import operator
from collections import defaultdict
from collections.abc import Iterable

import torch
from torch.fx import Graph, Node

from .recorder import is_constant, is_view
from .support import is_host_scalar, is_operation
from .values import get_value
from .writes import is_write, list_readers


class Part:
    def __init__(self, nodes: list[Node], outputs: list[Node]) -> None:
        self.nodes, self.outputs = nodes, outputs
        self.writes = list(filter(is_write, nodes))
        self.written = {write.args[0] for write in self.writes}
        inside = set(nodes)
        sources = (source for node in nodes for source in node.all_input_nodes)
        self.inputs = [
            source
            for source in dict.fromkeys(sources)
            if source not in inside
            and not is_constant(source)
            and isinstance(get_value(source), torch.Tensor)
        ]
        self.written_positions = [
            position for position, x in enumerate(self.inputs) if x in self.written
        ]
        # Without an array among its inputs, it takes an empty one that says where it runs.
        self.needs_marker = not self.writes and all(
            is_host_scalar(get_value(x)) for x in self.inputs
        )


def list_items(node: Node) -> list[Node]:
    """The nodes that take the tensors from an op with several."""
    return [user for user in node.users if user.target is operator.getitem]


def isolate(node: Node) -> Part:
    return Part([node, *list_items(node)], list_items(node) or [node])


def assign_stages(graph: Graph, left: set[Node]) -> dict[Node, int]:
    """As few stages as will do, with each part's work as late as it can be."""
    stages: dict[Node, int] = {}
    latest = 0
    sources = {node: node.all_input_nodes for node in graph.nodes}
    users = {node: list(node.users) for node in graph.nodes}
    for write in filter(is_write, graph.nodes):
        for reader in (reader for reader in list_readers(write) if reader < write):
            sources[write].append(reader)
            users[reader].append(write)
    for node in graph.nodes:
        if node.target is operator.getitem and node.args[0] in left:
            left.add(node)
        least = max((stages[source] for source in sources[node]), default=0)
        stages[node] = least + least % 2 if node in left else least | 1
        # Collectives and random numbers must keep their order.
        if node in left and (
            node.op == "output" or (is_operation(node) and not is_view(node))
        ):
            stages[node] = latest = max(stages[node], latest)

    for node in reversed(graph.nodes):
        if node not in left and users[node]:
            stages[node] = (min(stages[user] for user in users[node]) - 1) | 1
    for node in graph.nodes:
        if node.target is operator.getitem and node not in left:
            stages[node] = stages[node.args[0]]
    return stages


def cut(graph: Graph, for_pytorch: Iterable[Node]) -> list[Part | Node]:
    """The parts and the nodes that PyTorch runs, in an order to run them in."""
    left = set(for_pytorch)
    stages = assign_stages(graph, left)
    # A part's results are new buffers, so PyTorch makes each view that is seen outside.
    inside: set[Node] = set()
    outside: set[Node] = set()
    for node in reversed(graph.nodes):
        if node in left:
            continue
        if is_write(node):
            inside.add(node)
        for user in node.users:
            is_beside = stages[user] == stages[node]
            if not is_beside or (user in outside and is_view(user)):
                outside.add(node)
            if not is_view(node) or (is_beside and user in inside):
                inside.add(node)

    groups = defaultdict(list)
    for node in graph.nodes:
        if node in left or node in inside:
            groups[stages[node]].append(node)
        if node in outside and is_view(node):
            groups[stages[node] + 1].append(node)
    steps: list[Part | Node] = []
    for stage, nodes in sorted(groups.items()):
        outputs = [node for node in nodes if node in outside and not is_view(node)]
        steps += [Part(nodes, outputs)] if stage % 2 else nodes
    return sorted(steps, key=lambda step: getattr(step, "op", None) == "output")
