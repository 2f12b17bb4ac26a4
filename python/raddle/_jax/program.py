"""A jaxpr that is compiled, and its calls."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy
from jax.extend.core import ClosedJaxpr
from jax.extend.core.primitives import convert_element_type_p
from jax.interpreters.partial_eval import dce_jaxpr

from .._function import Function
from .._linalg.elements import F32, ElementType
from .._linalg.function import Tensor
from .._tool import Source
from . import ops  # noqa: F401
from .graph import flatten_main
from .internals import get_generator, remove_references
from .lowering import lower_graph
from .nodes import Node, refusing
from .registry import Main
from .types import is_host_type, is_key


def drop_unused(jaxpr: Any) -> Any:
    """JAX's own pass also drops what a loop carries for nothing."""
    used = [True] * len(jaxpr.out_avals)
    return ClosedJaxpr(dce_jaxpr(jaxpr.jaxpr, used, instantiate=True)[0], jaxpr.consts)


def mark_unsigned(x: Tensor) -> Tensor:
    """So that the result has its dtype."""
    if x.type.kind != "u":
        return x
    type = ElementType(f"u{x.type.name}", "u", x.type.bits)
    op = f"tensor.bitcast {x.store()} : {x.text} to"
    return x.function.create(op, x.shape, type)


def find_gpu(arrays: Sequence[Any]) -> Any:
    """That of an array, else JAX's default one, else None."""
    if jax.default_backend() != "gpu":
        return None
    devices = [d for x in arrays if isinstance(x, jax.Array) for d in x.devices()]
    devices += [jax.config.jax_default_device, jax.local_devices()[0]]
    return next(d for d in devices if getattr(d, "platform", None) == "gpu")


def finish(array: Any, aval: Any) -> Any:
    """Gives a result the parts of its type that NumPy lacks."""
    if aval.dtype == jax.dtypes.float0:
        return numpy.zeros(aval.shape, aval.dtype)
    if not isinstance(array, jax.Array):
        array = jax.device_put(array)
    if is_key(aval.dtype):
        return jax.random.wrap_key_data(array, impl=get_generator(aval.dtype))
    if aval.weak_type == array.weak_type:
        return array
    return convert_element_type_p.bind(
        array, new_dtype=aval.dtype, weak_type=aval.weak_type, sharding=None
    )


class Program:
    """`numbers` says which arguments are single numbers on the host.

    `@main` takes the arguments that it reads, the large constants, and an empty tensor
    if it has no other to say where it runs.
    """

    def __init__(self, jaxpr: Any, numbers: Sequence[bool]) -> None:
        self.in_avals, self.out_avals = jaxpr.in_avals, jaxpr.out_avals
        with refusing("the function", None):
            graph = flatten_main(drop_unused(remove_references(jaxpr)))
        main = Main()
        # A result that is an argument, or another result, costs nothing.
        computed = [x for x in dict.fromkeys(graph.outputs) if x not in graph.inputs]
        places = {x: place for place, x in enumerate(graph.inputs + computed)}
        self.sources = [places[x] for x in graph.outputs]
        readers = {x: step for step in graph.steps for x in step.inputs}
        # For each argument that is read: its position, its dtype, and if it is a number.
        self.passed: list[tuple[int, Any, bool]] = []

        def take(x: Node) -> Tensor:
            with refusing(readers[x].name, readers[x].place):
                is_number = numbers[places[x]] and is_host_type(x.type)
            self.passed.append((places[x], x.aval.dtype, is_number))
            if is_number:
                return main.hold(main.add_scalar(x.type))
            return main.add_tensor(x.shape, x.type)

        read = [x for x in graph.inputs if x in readers]
        graph = graph._replace(inputs=read, outputs=computed)
        with refusing("the function", None):
            results = lower_graph(main, graph, list(map(take, read)))
        # NumPy's arrays are copied, since their owner may change them.
        self.constants = [
            x if isinstance(x, jax.Array) else numpy.array(x)
            for x, _ in main.constants.values()
        ]
        if not any(isinstance(x, Tensor) for x in main.arguments):
            main.add_tensor([0], F32)
            self.constants.append(numpy.empty(0, numpy.float32))
        self.constants_on: dict[Any, list[Any]] = {}
        self.function: Function | None = None
        if results:
            text = main.print("main", list(map(mark_unsigned, results)))
            source = Source("<jax>", text.encode())
            source.dump()
            uses_tf32 = bool(main.allows_tf32) and all(main.allows_tf32)
            self.function = Function(source, ["--tf32"] * uses_tf32)

    def launch(self, function: Function, arrays: Sequence[Any]) -> Sequence[Any]:
        gpu = find_gpu(arrays)

        def place(x: Any, dtype: Any = None) -> Any:
            if not (gpu and isinstance(x, jax.Array)):
                x = numpy.asarray(x, dtype)
            return jax.device_put(x, gpu) if gpu else x

        if gpu not in self.constants_on:
            self.constants_on[gpu] = list(map(place, self.constants))
        arguments = [
            numpy.asarray(arrays[position], dtype).item()
            if is_number
            else place(arrays[position], dtype)
            for position, dtype, is_number in self.passed
        ]
        results = function(*arguments, *self.constants_on[gpu])
        return results if isinstance(results, tuple) else [results]

    def __call__(self, arguments: Sequence[Any]) -> list[Any]:
        arrays = [
            jax.random.key_data(x) if is_key(aval.dtype) else x
            for x, aval in zip(arguments, self.in_avals, strict=True)
        ]
        count = len(arrays)
        if self.function:
            arrays += self.launch(self.function, arrays)
        results = []
        for source, aval in zip(self.sources, self.out_avals, strict=True):
            x = arrays[source]
            if source < count and not isinstance(x, jax.Array):
                x = numpy.array(x, aval.dtype)
            results.append(finish(x, aval))
        return results
