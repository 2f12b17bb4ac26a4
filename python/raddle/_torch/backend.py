"""Compiles each graph that Dynamo captures.

The phases: trace it to ATen ops; cut it into parts, around what must stay in PyTorch;
lower each part to linalg and compile it; call the parts from the graph's rest.
"""

import warnings
from typing import Any, NamedTuple

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch.fx import Graph, GraphModule, Node
from torch.nn.attention import SDPBackend, sdpa_kernel

from .._driver import get_driver
from .._errors import ArgumentError, CompileError, Error
from .._function import Function
from .._tool import Source
from . import calls, partition, support, symbols, training
from .attention import spell_out_attention
from .layouts import LAYOUTS
from .lowering import Lowerer, Program
from .partition import Part
from .plan import Plan, summarize
from .replay import Replayer
from .screening import screen
from .tracing import trace_directly
from .tuning import tune
from .writes import is_write, prepare_writes

# Whether each replays CUDA graphs, and whether it tunes.
MODES = {
    "default": (False, False),
    "reduce-overhead": (True, False),
    "max-autotune": (True, True),
    "max-autotune-no-cudagraphs": (False, True),
}


class Settings(NamedTuple):
    options: list[str]
    replays: bool
    tunes: bool
    draws: bool


def warn(subject: str, reason: str) -> None:
    warnings.warn(f"Raddle leaves {subject} to PyTorch: {reason}", stacklevel=1)


class CompiledPart:
    def __init__(
        self, part: Part, program: Program, settings: Settings, ordinal: int
    ) -> None:
        self.written = part.written_positions
        self.source = Source("<torch>", program.text.encode())
        self.source.dump()
        self.options, self.ordinal = settings.options, ordinal
        self.function = Function(self.source, self.options)
        # The simulator has no times to go by.
        self.is_to_tune = settings.tunes and not get_driver().is_simulator

    def __call__(self, *arguments: Any) -> list[Any]:
        if self.is_to_tune:
            self.is_to_tune = False
            tuned = tune(self.source, self.options, arguments, self.ordinal)
            self.function = Function(tuned, self.options)
        try:
            results = self.function(*arguments)
        except ArgumentError:
            if not self.written:
                raise
            results = self.call_on_copies(list(arguments))
        if results is None:
            return []
        return list(results) if isinstance(results, tuple) else [results]

    def call_on_copies(self, arguments: list[Any]) -> Any:
        """An input that is written may overlap one that is a view of it."""
        originals = {position: arguments[position] for position in self.written}
        for position, original in originals.items():
            arguments[position] = original.clone()
        results = self.function(*arguments)
        for position, original in originals.items():
            original.data.copy_(arguments[position])
        return results


def find_refused(
    part: Part, cause: CompileError, lowerer: Lowerer, settings: Settings
) -> dict[Node, str]:
    """Compiles each different op of a part alone. If none fails, the whole is at fault."""
    ops = (x for x in part.nodes if support.is_operation(x) and not is_write(x))
    keys = {x: lowerer.identify(x) for x in ops}
    reasons = {}
    for key, node in {key: node for node, key in keys.items()}.items():
        alone = partition.isolate(node)
        try:
            CompiledPart(alone, lowerer.lower_part(alone), settings, 0)
        except CompileError as error:
            reasons[key] = summarize(error)
    refused = {node: reasons[key] for node, key in keys.items() if key in reasons}
    return refused or dict.fromkeys([*keys, *part.writes], summarize(cause))


def compile_graph(root: GraphModule, graph: Graph, settings: Settings) -> GraphModule:
    support.rebase_strided_views(graph)
    prepare_writes(graph)
    symbols.inline_numbers(graph)
    graph.eliminate_dead_code()
    sources, device = symbols.find_sources(graph), support.find_device(graph)
    driver = get_driver()
    ordinal = driver.get_current_ordinal() if device.index is None else device.index
    target = [settings.options, settings.draws, driver.get_chip(ordinal)]
    plan = Plan(graph, set(sources), device, target)
    if not settings.draws:
        plan.left |= dict.fromkeys(filter(support.is_draw, graph.nodes), "")

    lowerer = None if plan.load() else plan.lower()
    runners: dict[Part, calls.Runner] = {}
    while part := next((part for part in plan.programs if part not in runners), None):
        try:
            runners[part] = CompiledPart(part, plan.programs[part], settings, ordinal)
        except CompileError as error:
            plan.left |= find_refused(part, error, lowerer or plan.lower(), settings)
            lowerer = plan.lower()
    if lowerer:
        plan.save()

    reasons = {node.target: reason for node, reason in plan.left.items() if reason}
    for target, reason in reasons.items():
        warn(str(target), reason)
    if settings.replays and device.type == "cuda":
        runners = {
            part: Replayer(runner, device, part.written_positions)
            for part, runner in runners.items()
        }
    return calls.join(root, plan, sources, runners)


def backend(
    module: GraphModule,
    inputs: list[Any],
    *,
    options: dict[str, Any] | None = None,
    mode: str = "default",
) -> Any:
    others = dict(options or {})
    tf32 = others.pop("tf32", torch.backends.cuda.matmul.fp32_precision == "tf32")
    draws = not others.pop("fallback_random", False)
    if others:
        raise Error(
            f"the raddle back end has no option but 'tf32' and 'fallback_random': {others}"
        )
    if mode not in MODES:
        raise Error(f"the raddle back end has no mode {mode!r}, but {list(MODES)}")
    settings = Settings(["--tf32"] * bool(tf32), *MODES[mode], draws)

    def compile_traced(traced: GraphModule, inputs: list[Any]) -> Any:
        support.inline_constants(traced)
        return make_boxed_func(compile_graph(traced, traced.graph, settings).forward)

    if failing := screen(module):
        warn(f"the graph around {failing}", "it does not take its operands' type")
        return module.forward
    spell_out_attention(module, draws)
    # For the attention inside other functions of PyTorch's.
    with sdpa_kernel(SDPBackend.MATH):
        if graph := trace_directly(module):
            return compile_graph(module, graph, settings).forward
        trace = aot_autograd(
            fw_compiler=compile_traced,
            bw_compiler=compile_traced,
            partition_fn=training.partition,
            decompositions=LAYOUTS | training.STEPS | (training.DRAWS if draws else {}),
            keep_inference_input_mutations=True,
        )
        return trace(module, inputs)
