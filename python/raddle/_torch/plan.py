"""Decides what is left to PyTorch, and lowers the rest, unless the cache knows both."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch.fx import Graph, Node, map_arg
from torch.fx.experimental.symbolic_shapes import (
    SYMPY_INTERP,
    GuardOnDataDependentSymNode,
    ShapeEnv,
)

from .._cache import Record
from .._tool import identify_tools
from . import partition, support
from .lowering import Lowerer, Program, find_place
from .partition import Part
from .symbols import Formula
from .values import Describer, get_hints, get_value, spell
from .writes import is_write


def summarize(error: Exception) -> str:
    if isinstance(error, GuardOnDataDependentSymNode):
        return "one of its sizes depends on data"
    lines = str(error).splitlines() or [type(error).__name__]
    line = next((line for line in lines if "error: " in line), lines[0])
    return line.rpartition("error: ")[2][:200]


@cache
def identify_back_end() -> list[object]:
    package = Path(__file__).parent.parent
    files = sorted([*package.glob("_linalg/**/*.py"), *package.glob("_torch/**/*.py")])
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
        self.sizes = {
            str(x.node._expr): x for x in inputs if isinstance(x, torch.SymInt)
        }
        self.shape_env = next(
            (x.node.shape_env for x in self.sizes.values()), ShapeEnv()
        )
        self.known = len(self.shape_env.guards)
        self.left: dict[Node, str] = {}
        self.steps: list[Part | Node] = []
        self.programs: dict[Part, Program] = {}
        # Lowering may rely on all that is known of the sizes. With their present values
        # in the key, the guards that it added are true where its record is found.
        settings = [
            identify_back_end(),
            identify_tools(),
            target,
            torch.get_default_dtype(),
            get_hints(self.sizes.values()),
            self.shape_env.var_to_range,
            [spell(guard.expr) for guard in self.shape_env.guards],
        ]
        self.record = Record(describe_graph(graph).encode(errors="replace"), settings)

    def cut(self) -> list[Part]:
        self.steps = partition.cut(self.graph, self.left)
        return [step for step in self.steps if isinstance(step, Part)]

    def load(self) -> bool:
        if not (record := self.record.read()):
            return False
        # Asking is what installs a guard.
        if not all(eval(x, dict(SYMPY_INTERP), self.sizes) for x in record["guards"]):
            return False
        self.left = {self.nodes[number]: reason for number, reason in record["left"]}
        self.programs = {
            part: Program(text, [Formula(*number) for number in numbers], seeds)
            for part, (text, numbers, seeds) in zip(
                self.cut(), record["programs"], strict=True
            )
        }
        return True

    def save(self) -> None:
        added = [Formula.of(x.expr) for x in self.shape_env.guards[self.known :]]
        if not all(name in self.sizes for guard in added for name in guard.symbols):
            return
        guards = [guard.text for guard in added]
        left = [(n, self.left[x]) for n, x in enumerate(self.nodes) if x in self.left]
        programs = list(self.programs.values())
        self.record.write({"guards": guards, "left": left, "programs": programs})

    def lower(self) -> Lowerer:
        """Adds to `left`."""
        reads_strides = any(
            node.target in support.STRIDE_READERS for node in self.nodes
        )
        # A guard may make a size static, and so outdate the functions before it.
        count = None
        while count != (count := len(self.shape_env.replacements)):
            lowerer = Lowerer(self.symbols)
            for node in self.nodes:
                if node in self.left:
                    continue
                reason = support.find_obstacle(node, self.device, reads_strides)
                if reason is None and support.is_operation(node) and not is_write(node):
                    callee = lowerer.get_callee(node)
                    reason = (
                        summarize(callee) if isinstance(callee, Exception) else None
                    )
                if reason is not None:
                    self.left[node] = reason
        self.programs = {part: lowerer.lower_part(part) for part in self.cut()}
        return lowerer
