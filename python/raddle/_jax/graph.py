"""A jaxpr as a flat list of steps, each of which has a lowering.

Calls are inlined, other primitives are replaced by their definitions, equal steps are
merged, and those that no result needs are dropped.
"""

from collections.abc import Sequence
from typing import Any

import jax
import numpy
from jax.extend.core import Literal, jaxprs_in_params

from .._linalg.elements import Unsupported
from .attention import move_sum
from .definitions import IDENTITIES, find_callee, trace_definition
from .internals import find_place
from .nodes import Graph, Node, Place, Step, refusing
from .types import describe_words, is_key


def make_hashable(value: Any) -> Any:
    try:
        hash(value)
    except TypeError:
        return id(value)
    return value


class Flattener:
    def __init__(self) -> None:
        self.steps: dict[object, Step] = {}
        # Each with the value that it was made of, so that no other gets that one's id.
        self.constants: dict[object, tuple[Node, Any]] = {}

    def add(
        self,
        name: str,
        inputs: list[Node],
        avals: Sequence[Any],
        params: dict[str, Any],
        place: Place = None,
    ) -> list[Node]:
        source = inputs[0].step if inputs else None
        if name == "random_unwrap" and source and source.name == "random_wrap":
            return source.inputs
        if name == "bitcast_convert_type" and inputs[0].aval.shape == avals[0].shape:
            name = "reinterpret"
        if name == "reduce_sum" and (
            moved := move_sum(self.steps.values(), inputs[0], params["axes"])
        ):
            function, operands = moved
            jaxpr = jax.make_jaxpr(function)(*(x.aval for x in operands))
            return self.inline(jaxpr, operands, place, True)
        key = (name, *inputs, *avals, *map(make_hashable, params.values()))
        if key not in self.steps:
            step = self.steps[key] = Step(name, inputs, [], params, place)
            step.outputs = [Node(aval, step=step) for aval in avals]
        return self.steps[key].outputs

    def wrap(self, words: Node, aval: Any) -> Node:
        return self.add("random_wrap", [words], [aval], {})[0]

    def unwrap(self, keys: Node) -> Node:
        return self.add("random_unwrap", [keys], [describe_words(keys.aval)], {})[0]

    def add_constant(self, value: Any, aval: Any) -> Node:
        if is_key(aval.dtype):
            with jax.core.eval_context():
                words = jax.random.key_data(value)
            return self.wrap(self.add_constant(words, describe_words(aval)), aval)
        if isinstance(value, jax.core.Tracer):
            raise Unsupported("it closes over a tracer")
        is_single = aval.size == 1
        stays = isinstance(value, jax.Array) and not is_single
        array = value if stays else numpy.asarray(value, aval.dtype)
        key = (aval.shape, aval.dtype, array.tobytes() if is_single else id(value))
        return self.constants.setdefault(key, (Node(aval, array), value))[0]

    def inline(
        self, jaxpr: Any, inputs: Sequence[Node], outer: Place, is_definition: bool
    ) -> list[Node]:
        """A definition's steps all have the place of what it defines."""
        constants = getattr(jaxpr, "consts", [])
        jaxpr = getattr(jaxpr, "jaxpr", jaxpr)
        nodes = dict(zip(jaxpr.invars, inputs, strict=True))
        for variable, value in zip(jaxpr.constvars, constants, strict=True):
            nodes[variable] = self.add_constant(value, variable.aval)

        def read(x: Any) -> Node:
            if isinstance(x, Literal):
                return self.add_constant(x.val, x.aval)
            return nodes[x]

        for equation in jaxpr.eqns:
            name, params = equation.primitive.name, equation.params
            place = outer if is_definition else find_place(equation) or outer
            with refusing(name, place):
                operands = list(map(read, equation.invars))
                if callee := find_callee(name, params):
                    # A choice by platform has its index first.
                    operands = operands[name == "cond" :]
                    results = self.inline(callee, operands, place, is_definition)
                elif name in IDENTITIES:
                    results = operands
                elif definition := trace_definition(equation):
                    results = self.inline(definition, operands, place, True)
                elif equation.effects and name not in ("cond", "scan", "while"):
                    raise Unsupported("it has a side effect")
                else:
                    avals = [x.aval for x in equation.outvars]
                    results = self.add(name, operands, avals, params, place)
                    if equation.effects:
                        # Its body is refused, even if no result needs it.
                        for body in jaxprs_in_params(params):
                            flatten(body, place)
            nodes.update(zip(equation.outvars, results, strict=True))
        return list(map(read, jaxpr.outvars))

    def finish(self, inputs: list[Node], outputs: list[Node]) -> Graph:
        needed, steps = set(outputs), []
        for step in reversed(self.steps.values()):
            if needed.intersection(step.outputs):
                needed.update(step.inputs)
                steps.append(step)
        for x in needed:
            x.is_needed = True
        return Graph(inputs, steps[::-1], outputs)


def list_inputs(jaxpr: Any) -> list[Node]:
    return [Node(x.aval) for x in getattr(jaxpr, "jaxpr", jaxpr).invars]


def flatten(jaxpr: Any, place: Place) -> Graph:
    """For the body of a step."""
    flattener, inputs = Flattener(), list_inputs(jaxpr)
    return flattener.finish(inputs, flattener.inline(jaxpr, inputs, place, False))


def flatten_main(jaxpr: Any) -> Graph:
    """Keys come and go as their words."""
    flattener, inputs, inner = Flattener(), [], []
    for x in list_inputs(jaxpr):
        is_wrapped = is_key(x.aval.dtype)
        inputs.append(Node(describe_words(x.aval)) if is_wrapped else x)
        inner.append(flattener.wrap(inputs[-1], x.aval) if is_wrapped else x)
    results = flattener.inline(jaxpr, inner, None, False)
    outputs = [flattener.unwrap(x) if is_key(x.aval.dtype) else x for x in results]
    return flattener.finish(inputs, outputs)
