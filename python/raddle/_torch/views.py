"""Restates views of dynamic tensors as joins and splits of dimensions.

torch-mlir guesses which dimensions a view joins, and takes some dynamic sizes to
be 1. The graph's symbolic sizes settle it.
"""

import math
from itertools import pairwise
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

aten = torch.ops.aten


def is_dynamic_view(node: Node) -> bool:
    return node.target is aten.view.default and any(
        isinstance(size, torch.SymInt)
        for end in (node, node.args[0])
        for size in end.meta["val"].shape
    )


def find_boundaries(old: list[Any], new: list[Any]) -> list[tuple[int, int]]:
    """The positions in both shapes before which they have as many elements."""
    boundaries = [(0, 0)]
    for i in range(1, len(old)):
        for j in range(boundaries[-1][1] + 1, len(new)):
            if statically_known_true(math.prod(old[:i]) == math.prod(new[:j])):
                boundaries.append((i, j))
                break
    return boundaries + [(len(old), len(new))] if old and new else []


def restate_view(graph: Graph, source: Node, sizes: list[Any], result: Any) -> Node:
    """`sizes` are the view's argument, and `result` is its example value."""
    shape = list(source.meta["val"].shape)

    def apply(op: Any, *arguments: Any) -> Node:
        node = graph.call_function(op, (source, *arguments))
        node.meta["val"] = result.new_empty(shape)
        return node

    for dim in reversed(range(len(shape))):
        if statically_known_true(shape[dim] == 1):
            del shape[dim]
            source = apply(aten.squeeze.dim, dim)

    kept = [
        dim
        for dim, size in enumerate(result.shape)
        if not statically_known_true(size == 1)
    ]
    new = [result.shape[dim] for dim in kept]
    sizes = [
        size if isinstance(size, int) else sizes[dim]
        for dim, size in zip(kept, new, strict=True)
    ]
    for (i, j), (i_end, j_end) in reversed(list(pairwise(find_boundaries(shape, new)))):
        if i_end - i > 1:
            shape[i:i_end] = [math.prod(shape[i:i_end])]
            source = apply(aten.flatten.using_ints, i, i_end - 1)
        if j_end - j > 1:
            shape[i : i + 1] = new[j:j_end]
            source = apply(aten.unflatten.int, i, sizes[j:j_end])

    for dim in range(result.dim()):
        if dim not in kept:
            shape.insert(dim, 1)
            source = apply(aten.unsqueeze.default, dim)
    return source
