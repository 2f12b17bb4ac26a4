"""Puts the gradient of attention in the form that Raddle fuses.

With weights P, the output O = P V and dP = dO V', JAX's derivative of a softmax sums
dP * P along the keys, for which both must be stored. That sum is also dO * O along the
head. Dimensions are followed by labels, and one of size 1 has None.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp

from .nodes import Node, Step

Labels = Sequence[Any]


class Labelled(NamedTuple):
    node: Node
    labels: Labels

    @property
    def names(self) -> list[Any]:
        return [x for x in self.labels if x is not None]


def label(node: Node, labels: Iterable[Any]) -> Labelled:
    pairs = zip(labels, node.shape, strict=True)
    return Labelled(node, [x if size != 1 else None for x, size in pairs])


def get_operands(node: Node, name: str) -> list[Node]:
    return node.step.inputs if node.step and node.step.name == name else []


def peel(x: Labelled) -> Labelled:
    """Looks through casts between floats, transposes, and dimensions of size 1."""
    while (step := x.node.step) and len(step.inputs) == 1:
        source, labels = step.inputs[0], x.labels
        sizes = [[n for n in y.shape if n != 1] for y in (source, x.node)]
        if step.name == "transpose":
            order = step.params["permutation"]
            labels = [labels[order.index(dim)] for dim in range(len(labels))]
        elif step.name in ("reshape", "squeeze") and sizes[0] == sizes[1]:
            if step.params.get("dimensions") and step.name == "reshape":
                break
            names = iter(x.names)
            labels = [None if size == 1 else next(names) for size in source.shape]
        elif step.name != "convert_element_type" or not source.type.is_float:
            break
        x = Labelled(source, labels)
    return x


def label_operands(dot: Step, labels: Labels) -> list[Labelled]:
    """From its result's labels. The summed dimensions get negative ones."""
    summed, batches = dot.params["dimension_numbers"]
    free, operands = iter(labels[len(batches[0]) :]), []
    for x, own, batch in zip(dot.inputs, summed, batches, strict=True):
        known = dict(zip(batch, labels, strict=False))
        known |= {dim: -1 - number for number, dim in enumerate(own)}
        dims = range(len(x.shape))
        operands.append(
            label(x, [known[d] if d in known else next(free) for d in dims])
        )
    return operands


def find_output(
    steps: Iterable[Step], weights: Labelled, values: Labelled, key: int
) -> tuple[Labelled, list[Node]] | None:
    """The product along the keys, and the divisor of its weights if they have one."""
    values = peel(values)
    for dot in (step for step in steps if step.name == "dot_general"):
        output = label(dot.outputs[0], range(len(dot.outputs[0].shape)))
        sides = list(map(peel, label_operands(dot, output.labels)))
        for left, right in sides, sides[::-1]:
            dividend, *divisors = get_operands(left.node, "div") or [left.node]
            if left.node is weights.node:
                dividend, divisors = left.node, []
            if dividend is not weights.node or right.node is not values.node:
                continue
            if left.node.shape != dividend.shape or any(
                varies(x, key) for x in divisors
            ):
                continue
            pairs = set(zip(left.names, weights.names, strict=True))
            pairs |= set(zip(right.names, values.names, strict=True))
            names = dict(pairs)
            is_one_to_one = len(pairs) == len(names) == len(set(names.values()))
            if is_one_to_one and [new for old, new in pairs if old < 0] == [key]:
                return Labelled(
                    output.node, list(map(names.get, output.labels))
                ), divisors
    return None


def varies(x: Node, dim: int) -> bool:
    return bool(x.shape) and x.shape[dim] != 1


def list_factors(x: Node, dim: int, depth: int = 2) -> list[Node]:
    operands = get_operands(x, "mul") if depth and varies(x, dim) else []
    return [y for z in operands for y in list_factors(z, dim, depth - 1)] or [x]


def is_weights(x: Node) -> bool:
    return bool(get_operands((get_operands(x, "div") or [x])[0], "exp"))


def move_sum(
    steps: Iterable[Step], x: Node, axes: Sequence[int]
) -> tuple[Callable[..., Any], list[Node]] | None:
    """A function that gives the sum of `x`, and its operands."""
    if len(axes) != 1 or not x.type.is_float or 0 in x.shape:
        return None
    key, rank = int(axes[0]), len(x.shape)
    factors = list_factors(x, key)
    varying = sorted((y for y in factors if varies(y, key)), key=is_weights)
    if [y.shape for y in varying] != [x.shape] * 2 or not is_weights(varying[1]):
        return None
    product, weights = (
        peel(label(varying[0], range(rank))),
        label(varying[1], range(rank)),
    )
    if not (product.node.step and get_operands(product.node, "dot_general")):
        return None
    sides = label_operands(product.node.step, product.labels)
    gradient, values = sorted(sides, key=lambda side: key in side.labels)
    if is_weights(gradient.node):
        return None  # The new sum would be moved back.
    found = find_output(steps, weights, values, key)
    if not found or sorted(found[0].names) != sorted(gradient.names):
        return None
    output, divisors = found
    wide = jnp.promote_types(x.aval.dtype, jnp.float32)
    rows = [1 if dim == key else size for dim, size in enumerate(x.shape)]

    def arrange(y: Any, own: Labelled) -> Any:
        """The head comes last."""
        order = sorted(own.names, key=lambda name: (name < 0, name))
        return y.squeeze().transpose(list(map(own.names.index, order))).astype(wide)

    def compute(d_o: Any, o: Any, *scales: Any) -> Any:
        terms = arrange(d_o, gradient) * arrange(o, output)
        head = [-1 - n for n in range(sum(name < 0 for name in output.names))]
        total = terms.sum(head).reshape(rows)
        total = math.prod((scale.astype(wide) for scale in scales), start=total)
        return total.squeeze(key).astype(x.aval.dtype)

    scales = [y for y in factors if not varies(y, key)] + divisors
    return compute, [gradient.node, output.node, *scales]
