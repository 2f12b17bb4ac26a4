"""Primitives that stand for other primitives: calls, and what is written in JAX."""

from functools import partial
from typing import Any

import jax

from .internals import find_definition
from .registry import CONDITIONS, DEFINITIONS, LOWERINGS, always

# The parameter that holds the body.
CALLS = {
    "call": "call_jaxpr",
    "closed_call": "call_jaxpr",
    "composite": "jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_partitioning": "call",
    "custom_vjp_call": "call_jaxpr",
    "jit": "jaxpr",
    "remat2": "jaxpr",
}
# They give their operands back.
IDENTITIES = {
    "copy",
    "device_put",
    "layout_constraint",
    "name",
    "optimization_barrier",
    "pvary",
    "random_clone",
    "reshard",
    "sharding_constraint",
    "stage",
    "stop_gradient",
}


def find_callee(name: str, params: dict[str, Any]) -> Any:
    """The jaxpr that it is known to call, or None."""
    if name in CALLS:
        return params[CALLS[name]]
    if name == "raddle_call":
        return params["callee"].jaxpr
    if name == "cond" and (platforms := params.get("branches_platforms")):
        # The default is the least likely to call a vendor's library.
        ranks = [(names is None, "cuda" in (names or ())) for names in platforms]
        return params["branches"][ranks.index(max(ranks))]
    return None


def trace_definition(equation: Any) -> Any:
    """A jaxpr to put in the equation's place, or None."""
    name, params = equation.primitive.name, equation.params
    avals, definition = [x.aval for x in equation.invars], None
    if name in DEFINITIONS and DEFINITIONS[name].applies(*avals, **params):
        definition = DEFINITIONS[name].function
    elif name not in LOWERINGS or not CONDITIONS.get(name, always)(*avals, **params):
        definition = find_definition(equation.primitive)
    return definition and jax.make_jaxpr(partial(definition, **params))(*avals)
