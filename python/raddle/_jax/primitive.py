"""A compiled function as a JAX primitive, so that it can be called with tracers.

Each transformation makes another function, which Raddle compiles in its turn.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy
from jax.extend.core import Primitive, jaxpr_as_fun
from jax.interpreters import ad, batching, mlir

from .internals import get_generator
from .program import Program
from .types import describe_words, is_key

raddle_call = Primitive("raddle_call")
raddle_call.multiple_results = True


class Callee:
    """A jaxpr, with all that has been made of it."""

    def __init__(self, jaxpr: Any) -> None:
        self.jaxpr = jaxpr
        self.programs: dict[tuple[bool, ...], Program] = {}
        self.derived: dict[object, Callee] = {}

    def __repr__(self) -> str:
        return str(self.jaxpr)

    def compile(self, numbers: tuple[bool, ...]) -> Program:
        if numbers not in self.programs:
            self.programs[numbers] = Program(self.jaxpr, numbers)
        return self.programs[numbers]

    def run(self, arguments: Sequence[Any]) -> list[Any]:
        numbers = tuple(
            not (aval.shape or isinstance(x, jax.Array))
            for x, aval in zip(arguments, self.jaxpr.in_avals, strict=True)
        )
        return self.compile(numbers)(arguments)

    def bind(self, *arguments: Any) -> Any:
        return raddle_call.bind(*arguments, callee=self)

    def bind_derived(
        self, key: object, function: Callable[..., Any], *arguments: Any
    ) -> Any:
        """Calls `function`, which `key` names among those that are made of this one."""
        key = key, *map(jax.typeof, arguments)
        if key not in self.derived:
            self.derived[key] = Callee(jax.make_jaxpr(function)(*arguments))
        return self.derived[key].bind(*arguments)

    def vary(self, mask: Sequence[bool], others: Sequence[Any]) -> Callable[..., Any]:
        """As a function of the arguments in `mask`. It gives the results that have tangents."""

        def call(*varied: Any) -> Any:
            results = jaxpr_as_fun(self.jaxpr)(*merge(mask, varied, others))
            return split(list_inexact(self.jaxpr.out_avals), results)[0]

        return call


def list_inexact(avals: Sequence[Any]) -> list[bool]:
    return [jax.dtypes.issubdtype(x.dtype, numpy.inexact) for x in avals]


def split(mask: Sequence[bool], values: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    pairs = list(zip(mask, values, strict=True))
    return [x for is_in, x in pairs if is_in], [x for is_in, x in pairs if not is_in]


def merge(
    mask: Sequence[bool], chosen: Sequence[Any], others: Sequence[Any]
) -> list[Any]:
    sides = iter(others), iter(chosen)
    return [next(sides[is_in]) for is_in in mask]


def differentiate(primals: Any, tangents: Any, *, callee: Callee) -> Any:
    """The tangents are a call of their own, which computes again what it needs."""
    mask = [
        is_inexact and not isinstance(x, ad.Zero)
        for is_inexact, x in zip(
            list_inexact(callee.jaxpr.in_avals), tangents, strict=True
        )
    ]

    def push(*arguments: Any) -> Any:
        varied, others = split(mask, arguments[: len(mask)])
        return jax.jvp(callee.vary(mask, others), varied, [*arguments[len(mask) :]])[1]

    def evaluate(*arguments: Any) -> Any:
        """A custom derivative's rule gives the value too."""
        varied, others = split(mask, arguments)
        function = jaxpr_as_fun(callee.jaxpr)
        return jax.linearize(lambda *x: function(*merge(mask, x, others)), *varied)[0]

    values = callee.bind_derived(("value", *mask), evaluate, *primals)
    pushed = callee.bind_derived(
        ("jvp", *mask), push, *primals, *split(mask, tangents)[0]
    )
    inexact = list_inexact(callee.jaxpr.out_avals)
    exact = split(inexact, callee.jaxpr.out_avals)[1]
    zeros = [ad.Zero(aval.to_tangent_aval()) for aval in exact]
    return values, merge(inexact, pushed, zeros)


def transpose(cotangents: Any, *arguments: Any, callee: Callee) -> Any:
    mask = list(map(ad.is_undefined_primal, arguments))
    linear, others = split(mask, arguments)

    def pull(*given: Any) -> Any:
        function = callee.vary(mask, given[: len(others)])
        avals = [x.aval for x in linear]
        return jax.linear_transpose(function, *avals)(list(given[len(others) :]))

    given = split(list_inexact(callee.jaxpr.out_avals), cotangents)[0]
    given = list(map(ad.instantiate_zeros, given))
    pulled = callee.bind_derived(("transpose", *mask), pull, *others, *given)
    return merge(mask, pulled, [None] * len(others))


def batch(arguments: Any, dims: Any, *, callee: Callee) -> Any:
    mapped = jax.vmap(jaxpr_as_fun(callee.jaxpr), tuple(dims))
    results = callee.bind_derived(("vmap", *dims), mapped, *arguments)
    return results, [0] * len(results)


def call_back(*arguments: Any, callee: Callee) -> Any:
    """From inside a program of XLA's. A callback takes no keys, but their words."""
    program, avals = callee.compile((False,) * len(arguments)), callee.jaxpr.out_avals

    def unwrap(arrays: Sequence[Any]) -> list[Any]:
        return [jax.random.key_data(x) if is_key(x.dtype) else x for x in arrays]

    def wrap(x: Any, aval: Any) -> Any:
        if not is_key(aval.dtype):
            return x
        return jax.random.wrap_key_data(x, impl=get_generator(aval.dtype))

    def run(*arrays: Any) -> Any:
        return unwrap(program(list(map(wrap, arrays, callee.jaxpr.in_avals))))

    types = [describe_words(x) if is_key(x.dtype) else x for x in avals]
    return list(map(wrap, jax.pure_callback(run, types, *unwrap(arguments)), avals))


raddle_call.def_impl(lambda *arguments, callee: callee.run(arguments))
raddle_call.def_effectful_abstract_eval(
    lambda *_, callee: (callee.jaxpr.out_avals, callee.jaxpr.effects)
)
ad.primitive_jvps[raddle_call] = differentiate
ad.primitive_transposes[raddle_call] = transpose
batching.primitive_batchers[raddle_call] = batch
mlir.register_lowering(raddle_call, mlir.lower_fun(call_back))
