"""Updates of a graph's inputs. AOTAutograd leaves each as a `copy_` at the graph's end."""

import torch
from torch.fx import Graph, Node

from .recorder import is_view
from .values import get_value

aten = torch.ops.aten


def is_write(node: Node) -> bool:
    return node.target is aten.copy_.default and node.args[0].op == "placeholder"


def prepare_writes(graph: Graph) -> None:
    """Gives each write no reader, and a value of its input's own type."""
    for write in graph.find_nodes(op="call_function", target=aten.copy_.default):
        if not is_write(write):
            continue
        old, new = write.args[:2]
        write.replace_all_uses_with(old)
        types = {(x.dtype, x.device, str(x.shape)) for x in map(get_value, (old, new))}
        if len(types) > 1:
            with graph.inserting_before(write):
                new = graph.call_function(aten.copy.default, (old, new))
            new.meta.update(write.meta)
        write.args = old, new


def list_readers(write: Node) -> list[Node]:
    """The other nodes that see the input's memory. None may run after the write."""
    readers, views = [], [write.args[0]]
    while views:
        for user in views.pop().users:
            if user is not write and user.op != "output":
                readers.append(user)
                views += [user] * is_view(user)
    return readers
