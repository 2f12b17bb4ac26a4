"""Compiles each graph that Dynamo captures.

The phases: decompose it into core ATen ops; cut it into parts, around what must
stay in PyTorch; lower each part to linalg; call the parts from the graph's rest.
"""

import importlib.util
import warnings
from collections.abc import Callable
from operator import methodcaller
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch.fx import GraphModule, Node
from torch.nn.attention import SDPBackend, sdpa_kernel

from .._errors import CompileError, Error
from .._function import compile
from . import lowering, partition, support
from .attention import spell_out_attention
from .decompositions import get_decompositions
from .partition import Part

warned: set[str] = set()


def warn_once(subject: str, reason: str) -> None:
    if subject not in warned:
        warned.add(subject)
        warnings.warn(f"Raddle leaves {subject} to PyTorch: {reason}", stacklevel=1)


def summarize(error: Exception) -> str:
    lines = str(error).splitlines() or [type(error).__name__]
    line = next((line for line in lines if "error: " in line), lines[0])
    return line.rpartition("error: ")[2].partition(": %")[0][:200]


def compile_part(part: Part, device: Any, tf32: bool) -> Callable[..., Any]:
    function = compile(lowering.lower(part), tf32=tf32)
    inputs, outputs = (
        [node.meta["val"] for node in nodes] for nodes in (part.inputs, part.outputs)
    )
    before: list[tuple[int, Callable[[Any], Any]]] = []
    after: list[tuple[int, Callable[[Any], Any]]] = []
    for position, value in enumerate(inputs):
        if order := support.find_memory_order(value):
            before.append((position, methodcaller("permute", order)))
        if getattr(value, "device", device) != device:
            before.append((position, methodcaller("to", device)))
    for position, value in enumerate(outputs):
        # MLIR's integers have no sign, and come back as signed ones.
        if not value.dtype.is_signed:
            after.append((position, methodcaller("view", value.dtype)))
        if order := support.find_memory_order(value):
            after.append((position, methodcaller("permute", support.invert(order))))
    is_single, needs_marker = len(outputs) == 1, part.needs_marker

    def raddle_part(*given: Any) -> Any:
        arguments = list(given)
        if needs_marker:
            arguments.append(torch.empty(0, dtype=torch.float32, device=device))
        for position, change in before:
            arguments[position] = change(arguments[position])
        results = [function(*arguments)] if is_single else list(function(*arguments))
        for position, change in after:
            results[position] = change(results[position])
        return results

    return raddle_part


def find_culprits(
    part: Part, device: Any, tf32: bool, cause: CompileError
) -> list[Node]:
    """Tries each different op of a part that failed alone, those at the error's line first."""
    operations = list(filter(support.is_operation, part.nodes))
    place = 'File "{}", line {},'.format(*cause.location or ("", ""))
    suspects = [node for node in operations if place in (node.stack_trace or "")]
    failures: dict[str, CompileError | None] = {}
    for nodes in suspects, operations:
        for node in nodes:
            if (key := support.identify(node)) not in failures:
                try:
                    compile_part(partition.isolate(node), device, tf32)
                    failures[key] = None
                except CompileError as error:
                    failures[key] = error
                    warn_once(str(node.target), summarize(error))
        if any(failures.values()):
            return [node for node in operations if failures.get(support.identify(node))]
    warn_once(
        ", ".join(sorted({str(node.target) for node in operations})), summarize(cause)
    )
    return part.nodes


def compile_graph(module: GraphModule, tf32: bool) -> GraphModule:
    graph = module.graph
    graph.eliminate_dead_code()
    device = support.find_device(graph)
    left = set()
    for node in graph.nodes:
        reason = support.find_obstacle(node, device)
        if reason is not None:
            left.add(node)
        if reason:
            warn_once(str(node.target), reason)

    while True:
        steps = partition.cut(graph, left)
        parts = [step for step in steps if isinstance(step, Part)]
        functions = {}
        for part in parts:
            try:
                functions[part] = compile_part(part, device, tf32)
            except CompileError as error:
                left.update(find_culprits(part, device, tf32, error))
        if len(functions) == len(parts):
            return GraphModule(module, partition.join(steps, functions))


def backend(
    module: GraphModule,
    inputs: list[Any],
    *,
    options: dict[str, Any] | None = None,
    mode: str = "default",
) -> Any:
    settings = dict(options or {})
    tf32 = bool(
        settings.pop("tf32", torch.backends.cuda.matmul.fp32_precision == "tf32")
    )
    if settings or mode != "default":
        raise Error(
            f"the raddle back end has no modes, and no option but 'tf32': {settings or mode}"
        )
    if not importlib.util.find_spec("torch_mlir"):
        raise Error("the raddle back end needs torch-mlir; install raddle[torch]")

    def forward(graph: GraphModule, inputs: list[Any]) -> Any:
        return make_boxed_func(compile_graph(graph, tf32).forward)

    def backward(graph: GraphModule, inputs: list[Any]) -> Any:
        warn_once("the backward pass", "it compiles inference only")
        return make_boxed_func(graph.forward)

    spell_out_attention(module)
    trace = aot_autograd(
        fw_compiler=forward, bw_compiler=backward, decompositions=get_decompositions()
    )
    # For the attention inside other functions of PyTorch's.
    with sdpa_kernel(SDPBackend.MATH):
        return trace(module, inputs)
