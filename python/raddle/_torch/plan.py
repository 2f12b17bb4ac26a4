"""Decides what is left to PyTorch, and lowers the rest, unless the cache knows both."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch.fx import Graph, Node, map_arg
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from .._cache import Record
from .._tool import identify_tools
from . import partition, support
from .lowering import Lowerer, Program, find_place
from .partition import Part
from .symbols import Formula
from .values import Describer, get_hints, get_value


def summarize(error: Exception) -> str:
    if isinstance(error, GuardOnDataDependentSymNode):
        return "one of its sizes depends on data"
    lines = str(error).splitlines() or [type(error).__name__]
    line = next((line for line in lines if "error: " in line), lines[0])
    return line.rpartition("error: ")[2][:200]


@cache
def identify_back_end() -> list[object]:
    package = Path(__file__).parent.parent
    files = sorted([*package.glob("_linalg/*.py"), *package.glob("_torch/**/*.py")])
    states = [(state.st_size, state.st_mtime_ns) for state in map(Path.stat, files)]
    return [states, torch.__version__, torch.version.git_version]


def describe_graph(graph: Graph) -> str:
    describe, lines = Describer(), []
    names = {node: f"%{number}" for number, node in enumerate(graph.nodes)}
    for node in graph.nodes:
        # The names of inputs, and the addresses of functions, change nothing.
        target = re.sub(" at 0x.*", "", str(node.target)) * (node.op == "call_function")
        arguments = describe(map_arg((node.args, node.kwargs), names.get))
        place = find_place(node.stack_trace)
        lines.append(f"{node.op} {target} {arguments} {describe(node)} {place}")
    return "\n".join(lines)


class Plan:
    """`left` has the reason for each node that PyTorch runs, and `programs` each part's."""

    def __init__(
        self, graph: Graph, symbols: set[str], device: Any, target: object
    ) -> None:
        """`target` is what else decides whether Raddle takes a program."""
        self.graph, self.nodes, self.device = graph, list(graph.nodes), device
        self.symbols = symbols
        inputs = map(get_value, graph.find_nodes(op="placeholder", sort=False))
        self.sizes = [size for size in inputs if isinstance(size, torch.SymInt)]
        self.shape_env: Any = self.sizes[0].node.shape_env if self.sizes else None
        self.left: dict[Node, str] = {}
        self.steps: list[Part | Node] = []
        self.programs: dict[Part, Program] = {}
        # With the sizes in the key, the guards of a record that is found are true.
        settings = [
            identify_back_end(),
            identify_tools(),
            target,
            get_hints(self.sizes),
        ]
        settings += [torch.get_default_dtype()]
        self.record = Record(describe_graph(graph).encode(errors="replace"), settings)

    def cut(self) -> list[Part]:
        self.steps = partition.cut(self.graph, set(self.left))
        return [step for step in self.steps if isinstance(step, Part)]

    def load(self) -> bool:
        if not (record := self.record.read()):
            return False
        # Evaluating them on the symbols is what installs them.
        guards = record["guards"]
        if guards and not self.shape_env.evaluate_guards_expression(guards, self.sizes):
            return False
        self.left = {self.nodes[number]: reason for number, reason in record["left"]}
        self.programs = {
            part: Program(text, [Formula(*number) for number in numbers])
            for part, (text, numbers) in zip(
                self.cut(), record["programs"], strict=True
            )
        }
        return True

    def save(self) -> None:
        guards = None
        if self.sizes:
            known = self.shape_env.get_pruned_guards(self.sizes)
            guards = self.shape_env.produce_guards_expression(self.sizes, guards=known)
        left = [(n, self.left[x]) for n, x in enumerate(self.nodes) if x in self.left]
        programs = list(self.programs.values())
        self.record.write({"guards": guards, "left": left, "programs": programs})

    def count_replacements(self) -> int:
        return len(self.shape_env.replacements) if self.shape_env else 0

    def lower(self) -> Lowerer:
        """Adds to `left`."""
        reads_strides = any(
            node.target in support.STRIDE_READERS for node in self.nodes
        )
        # A guard may make a size static, and so outdate the functions before it.
        count = None
        while count != (count := self.count_replacements()):
            lowerer = Lowerer(self.symbols)
            for node in self.nodes:
                if node in self.left:
                    continue
                reason = support.find_obstacle(node, self.device, reads_strides)
                if reason is None and support.is_operation(node):
                    callee = lowerer.get_callee(node)
                    reason = (
                        summarize(callee) if isinstance(callee, Exception) else None
                    )
                if reason is not None:
                    self.left[node] = reason
        self.programs = {part: lowerer.lower_part(part) for part in self.cut()}
        return lowerer
