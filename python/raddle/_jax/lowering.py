"""From a graph to linalg.

A step's results are stored, so that Raddle chooses what to fuse, but for three kinds:
views, formulas that read no memory, and elementwise steps that one later step takes in.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy

from .._linalg import shapes
from .._linalg.blocks import quote
from .._linalg.elements import Unsupported
from .._linalg.function import Tensor
from .._linalg.scalars import Index, Scalar, constant, list_loops
from .graph import flatten
from .nodes import Graph, Node, Place, Step, refusing
from .registry import LOWERINGS, RULES, Main, Result
from .types import is_host_type

VIEWS = {"broadcast_in_dim", "iota", "iota_2x32_shape", "reshape", "rev", "squeeze"}
VIEWS |= {"transpose"}
# What costs about an instruction, and gives the same on the host.
CHEAP = VIEWS | {"abs", "add", "add_any", "and", "clamp", "concatenate"}
CHEAP |= {"convert_element_type", "div", "eq", "ge", "gt", "le", "lt", "max", "min"}
CHEAP |= {"mul", "ne", "neg", "not", "or", "rem", "select_n", "sign", "sub", "xor"}
# Each reader repeats a formula.
FORMULA_STEPS = 16
# An expression is written by recursion.
CHAIN_STEPS, VIEW_STEPS = 32, 8
# A larger constant is an argument.
LITERAL_ELEMENTS = 256


def is_cheap(step: Step) -> bool:
    types = [x.type for x in step.inputs + step.outputs]
    if step.name == "rem" and types[0].is_float:
        return False
    return step.name in CHEAP and all(map(is_host_type, types))


def find_joined(graph: Graph) -> set[Step]:
    """The elementwise steps whose results all end up in one later step of their shape."""
    readers: dict[Node, list[Step | None]] = {x: [None] for x in graph.outputs}
    # Each elementwise step's last step, and how far off that is.
    ends: dict[Step | None, tuple[Step, int]] = {}
    for step in reversed(graph.steps):
        if step.name in RULES:
            users = [user for x in step.outputs for user in readers.get(x, [])]
            found = [ends[user] for user in users if user in ends]
            ends[step] = step, 0
            if len(found) == len(users) and len({end for end, _ in found}) == 1:
                end, depth = found[0][0], 1 + max(depth for _, depth in found)
                if (
                    depth < CHAIN_STEPS
                    and end.outputs[0].shape == step.outputs[0].shape
                ):
                    ends[step] = end, depth
        for x in step.inputs:
            readers.setdefault(x, []).append(step)
    return {step for step, (_, depth) in ends.items() if step and depth}


def count_views(step: Step | None) -> int:
    """How many stand in a row up to this one."""
    count = 0
    while step and step.name in VIEWS:
        count, step = count + 1, step.inputs[0].step if step.inputs else None
    return count


def as_list(results: Any) -> list[Any]:
    return list(results) if isinstance(results, list | tuple) else [results]


def apply_rule(step: Step, operands: Sequence[Scalar]) -> list[Scalar]:
    results = as_list(RULES[step.name](*operands, **step.params))
    return [x.to(node.type) for x, node in zip(results, step.outputs, strict=True)]


def find_wider_step(graph: Graph) -> Step | None:
    """The first that reads more than the same element of each input."""
    for step in graph.steps:
        is_fill = step.name == "broadcast_in_dim" and not step.inputs[0].shape
        tables = [x for x in step.inputs if x.array is not None and x.aval.size != 1]
        if tables or not (is_fill or step.name in RULES):
            return step
    return None


def evaluate(graph: Graph, operands: Sequence[Scalar]) -> list[Scalar]:
    """One element of each result of a graph that has no wider step."""
    values = dict(zip(graph.inputs, operands, strict=True))

    def read(x: Node) -> Scalar:
        return values[x] if x in values else constant(x.array.item(), x.type)

    for step in graph.steps:
        with refusing(step.name, step.place):
            own = list(map(read, step.inputs))
            results = apply_rule(step, own) if step.name in RULES else own
        values.update(zip(step.outputs, results, strict=True))
    return list(map(read, graph.outputs))


def lower_scalars(jaxpr: Any, place: Place) -> Callable[..., list[Scalar]]:
    """For the combiner of a reduction or a scatter."""
    graph = flatten(jaxpr, place)
    if step := find_wider_step(graph):
        raise Unsupported(f"its combiner has a {step.name}, which is not elementwise")
    return lambda *operands: evaluate(graph, operands)


def lower_constant(main: Main, node: Node) -> Tensor:
    type, size = node.type, math.prod(node.shape)
    if size == 0 or node.array.dtype.itemsize == 0:
        return main.hold(constant(0, type), node.shape)
    if size <= LITERAL_ELEMENTS:
        flat = numpy.asarray(node.array).ravel()
        if flat.tobytes() == flat[:1].tobytes() * size:
            return main.hold(constant(flat[0].item(), type), node.shape)
        return shapes.reshape(main.create_literal(flat.tolist(), type), node.shape)
    if id(node.array) not in main.constants:
        main.constants[id(node.array)] = node.array, main.add_tensor(node.shape, type)
    return main.constants[id(node.array)][1]


def lower_elementwise(
    main: Main, step: Step, operands: list[Tensor], is_lazy: bool
) -> list[Tensor]:
    shape = step.outputs[0].shape
    operands = [x if x.shape == shape else shapes.broadcast(x, shape) for x in operands]

    @cache
    def compute(*at: Scalar) -> list[Scalar]:
        return apply_rule(step, [x[at] for x in operands])

    def pick(number: int) -> Callable[[Index], Scalar]:
        return lambda at: compute(*at)[number]

    if is_lazy or len(step.outputs) == 1:
        return [main.generate(shape, pick(n)) for n in range(len(step.outputs))]
    inits = [main.create_empty(shape, x.type) for x in step.outputs]
    return main.write_generics(inits, [], lambda _: compute(*list_loops(len(shape))))


def lower_step(
    main: Main, step: Step, operands: list[Tensor], is_joined: bool
) -> list[Tensor]:
    types = [(x.shape, x.type) for x in step.outputs]
    if all(0 in shape for shape, _ in types):
        return [main.hold(constant(0, type), shape) for shape, type in types]
    if step.name not in LOWERINGS:
        raise Unsupported("Raddle has no lowering of this primitive")
    length = 1 + sum(main.formulas.get(x, 0) for x in operands)
    is_formula = all(map(main.is_formula, operands)) and is_cheap(step)
    is_formula &= length <= FORMULA_STEPS or not step.outputs[0].shape
    is_view = step.name in VIEWS and count_views(step) % VIEW_STEPS != 0
    is_lazy = is_formula or is_joined or is_view
    if step.name in RULES:
        results = lower_elementwise(main, step, operands, is_lazy)
    else:
        out = Result(main, step)
        results = as_list(LOWERINGS[step.name](out, *operands, **step.params))

    for number, (x, (shape, type)) in enumerate(zip(results, types, strict=True)):
        assert x.shape == shape, (step.name, x.shape, shape)
        results[number] = x = x.to(type)
        if is_formula and not shape:
            scalar = x[[]]
            is_number = scalar.number is not None
            results[number] = main.hold(scalar if is_number else main.compute(scalar))
        elif is_formula:
            main.formulas[x] = length
        elif not (is_lazy or main.is_formula(x) or x in operands):
            x.store()
    return results


def format_location(name: str, place: Place) -> str:
    if not place:
        return f"loc({quote(name)})"
    return f"loc(callsite({quote(name)} at {quote(place[0])}:{place[1]}:{place[2]}))"


def lower_graph(main: Main, graph: Graph, operands: Sequence[Tensor]) -> list[Tensor]:
    values, joined = dict(zip(graph.inputs, operands, strict=True)), find_joined(graph)

    def read(x: Node) -> Tensor:
        if x not in values:
            values[x] = lower_constant(main, x)
        return values[x]

    for step in graph.steps:
        main.location = format_location(step.name, step.place)
        with refusing(step.name, step.place):
            results = lower_step(
                main, step, list(map(read, step.inputs)), step in joined
            )
        values.update(zip(step.outputs, results, strict=True))
    return list(map(read, graph.outputs))
