"""`jit`: the arguments of a call, and the trace for each signature."""

import functools
import inspect
import types
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import jax

from .internals import get_settings, is_eager
from .primitive import Callee

# Options of jax.jit that change no result on one device.
HINTS = {"backend", "compiler_options", "device", "donate_argnames", "donate_argnums"}
HINTS |= {"in_shardings", "inline", "keep_unused", "out_shardings"}


class Trace(NamedTuple):
    """The callee takes the tracers that the function closed over, then the arguments."""

    callee: Callee
    tracers: list[Any]
    results: Any


def list_static(
    function: Callable[..., Any],
    numbers: int | Iterable[int] | None,
    names: str | Iterable[str] | None,
) -> tuple[set[int], set[str]]:
    """If only one of the two is given, the signature tells the other."""
    positions = {numbers} if isinstance(numbers, int) else set(numbers or ())
    keywords = {names} if isinstance(names, str) else set(names or ())
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return positions, keywords
    for position, x in enumerate(parameters):
        if x.kind == x.POSITIONAL_OR_KEYWORD:
            if numbers is None and x.name in keywords:
                positions.add(position)
            if names is None and position in positions:
                keywords.add(x.name)
    return positions, keywords


class Static(NamedTuple):
    """1, 1.0 and True are equal, but trace differently."""

    value: Any
    type: type


class Jitted:
    """What `raddle.jax.jit` gives. Any thread may call it."""

    __module__ = "raddle.jax"

    def __init__(
        self, function: Callable[..., Any], positions: set[int], keywords: set[str]
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._positions, self._keywords = function, positions, keywords
        self._traces: dict[object, Trace] = {}

    def __get__(self, instance: object, owner: object = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<raddle.jax.jit of {self._function!r}>"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        trace, leaves = self._get_trace(args, kwargs)
        if is_eager():
            results = trace.callee.run([*trace.tracers, *leaves])
        else:
            results = trace.callee.bind(*trace.tracers, *leaves)
        return trace.results.unflatten(results)

    def clear_cache(self) -> None:
        """The next call traces the function again."""
        self._traces.clear()

    def _get_trace(
        self, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> tuple[Trace, list[Any]]:
        args, static = list(args), {}
        for position in sorted(self._positions):
            if -len(args) <= position < len(args):
                static[position % len(args)] = Static(
                    args[position], type(args[position])
                )
        for position in static:
            args[position] = None
        named = {
            name: Static(kwargs[name], type(kwargs.pop(name)))
            for name in sorted(self._keywords & kwargs.keys())
        }
        leaves, tree = jax.tree.flatten((args, kwargs))
        avals = tuple(map(jax.typeof, leaves))
        key = tree, avals, *static.items(), *named.items(), get_settings()
        try:
            trace = self._traces.get(key)
        except TypeError as error:
            raise ValueError(f"a static argument must be hashable: {error}") from None
        if trace:
            return trace, leaves

        def call(*leaves: Any) -> Any:
            args, kwargs = tree.unflatten(leaves)
            for position, x in static.items():
                args[position] = x.value
            kwargs |= {name: x.value for name, x in named.items()}
            return self._function(*args, **kwargs)

        call.__name__ = getattr(self._function, "__name__", "function")
        jaxpr, shapes = jax.make_jaxpr(call, return_shape=True)(*avals)
        results = jax.tree.structure(shapes)
        if any(isinstance(x, jax.core.Tracer) for x in jaxpr.consts):
            body = functools.partial(jax.core.eval_jaxpr, jaxpr.jaxpr)
            opened = jax.make_jaxpr(body)(jaxpr.consts, *avals)
            return Trace(Callee(opened), list(jaxpr.consts), results), leaves
        return self._traces.setdefault(key, Trace(Callee(jaxpr), [], results)), leaves


def jit(
    fun: Callable[..., Any] | None = None,
    /,
    *,
    static_argnums: int | Iterable[int] | None = None,
    static_argnames: str | Iterable[str] | None = None,
    **hints: Any,
) -> Any:
    """Like `jax.jit`, but Raddle compiles and runs the function.

    Its other options, such as `donate_argnums`, are accepted and have no effect.
    """
    if unknown := sorted(hints.keys() - HINTS):
        raise TypeError(f"jit() got an unexpected keyword argument '{unknown[0]}'")
    if fun is None:
        return functools.partial(
            jit, static_argnums=static_argnums, static_argnames=static_argnames
        )
    if not callable(fun):
        raise TypeError(f"jit() takes a function, not {fun!r:.60}")
    return Jitted(fun, *list_static(fun, static_argnums, static_argnames))
