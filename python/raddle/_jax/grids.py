"""Finds the slices with strides that JAX spells as arrays of indices."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy

from .nodes import Node

# Indices that take more steps, or more memory, are not looked at.
DEPTH, ELEMENTS = 12, 1 << 26


def broadcast(x: Any, *, shape: Any, broadcast_dimensions: Any, **_: Any) -> Any:
    sizes = dict(zip(broadcast_dimensions, x.shape, strict=True))
    return x.reshape([sizes.get(dim, 1) for dim in range(len(shape))])


OPS: dict[str, Callable[..., Any]] = {
    "add": lambda a, b: a + b,
    "broadcast_in_dim": broadcast,
    "concatenate": lambda *parts, dimension: numpy.concatenate(parts, dimension),
    "convert_element_type": lambda x, **_: x,
    "iota": lambda shape, dimension, **_: numpy.indices(shape, sparse=True)[dimension],
    "lt": lambda a, b: a < b,
    "mul": lambda a, b, out_dtype=None: numpy.multiply(a, b, dtype=out_dtype),
    "select_n": lambda which, *cases: numpy.choose(which, cases, mode="clip"),
}


def evaluate(node: Node, depth: int) -> Any:
    """Its integers, if they follow from constants."""
    if node.type.kind not in "biu" or node.aval.size > ELEMENTS:
        return None
    if node.array is not None:
        return numpy.asarray(node.array)
    if not (depth and node.step and node.step.name in OPS):
        return None
    operands = []
    for x in node.step.inputs:
        operands.append(evaluate(x, depth - 1))
        if operands[-1] is None:
            return None
    with numpy.errstate(over="ignore"):
        array = numpy.asarray(OPS[node.step.name](*operands, **node.step.params))
    return numpy.broadcast_to(array.astype(node.aval.dtype), node.shape)


class Grid(NamedTuple):
    """The first index, and for each dimension the part of it that rises, and by how much."""

    starts: list[int]
    steps: dict[int, tuple[int, int]]


def find_grid(indices: Node) -> Grid | None:
    """The last dimension holds the parts of each index."""
    if (array := evaluate(indices, DEPTH)) is None or array.dtype == numpy.uint64:
        return None
    grid = Grid(array[(0,) * (array.ndim - 1)].tolist(), {})
    for dim, size in enumerate(array.shape[:-1]):
        if size > 1:
            rises = numpy.diff(array.astype(numpy.int64), axis=dim)
            first = rises[(0,) * (array.ndim - 1)]
            if (
                numpy.count_nonzero(first) != 1
                or first.min() < 0
                or (rises != first).any()
            ):
                return None
            grid.steps[dim] = int(first.argmax()), int(first.max())
    return grid


def find_counters(indices: Node) -> dict[int, int]:
    """The parts of an index that count along a dimension, and that dimension."""
    step, last = indices.step, len(indices.shape) - 1
    if not (step and step.name == "concatenate" and step.params["dimension"] == last):
        return {}
    counters, place = {}, 0
    for part in step.inputs:
        grid = find_grid(part)
        if grid and grid.starts == [0] and list(grid.steps.values()) == [(0, 1)]:
            (counters[place],) = grid.steps
        place += part.shape[-1]
    return counters
