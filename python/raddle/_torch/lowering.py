"""From a part of a graph to a module of linalg.

Each different op becomes one function: PyTorch's decompositions take it apart, until
`ops/` has a lowering for each step. `@main` calls those, and Raddle inlines them.
"""

import operator
import re
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

import torch
from torch.fx import Graph, Node, map_arg

from .._linalg import shapes
from .._linalg.elements import F32, I64, Unsupported
from .._linalg.function import Function, Tensor
from .._linalg.shapes import invert
from .decompositions import find_decomposition
from .function import SymbolicFunction
from .ops import Result, find_lowering
from .partition import Part, list_items
from .recorder import apply_updates, is_constant, list_operands, record
from .support import get_tensors, is_host_scalar
from .symbols import Formula
from .values import (
    Describer,
    find_memory_order,
    get_type,
    get_value,
    list_leaves,
)
from .writes import is_write


def lower_constant(function: Function, node: Node) -> Tensor:
    example = get_value(node)
    flat = function.create_literal(list_leaves(node.args[0]), get_type(example.dtype))
    return shapes.reshape(flat, example.shape)


def lower_step(function: SymbolicFunction, node: Node, values: dict[Node, Any]) -> Any:
    args, kwargs = map_arg((node.args, node.kwargs), values.get)
    if node.target is operator.getitem:
        if args[1] not in args[0]:
            raise Unsupported(
                f"Raddle has no result {args[1]} of {node.args[0].target}"
            )
        return args[0][args[1]]
    if is_constant(node):
        return lower_constant(function, node)
    if not (lowering := find_lowering(node.target)):
        raise Unsupported(f"Raddle has no lowering of {node.target}")
    if kwargs.get("generator") is not None:
        raise Unsupported("it draws from a generator of its own")
    kwargs = {name: value for name, value in kwargs.items() if name != "generator"}

    operands = map_arg(node.args, get_value)
    results = {
        position: Result(function, example, operands)
        for position, example in enumerate(list_leaves(get_value(node)))
        if example is not None
    }
    is_empty = all(result.is_empty for result in results.values())
    if is_empty and torch.Tag.pointwise not in node.target.tags:
        tensors = {position: result.fill(0) for position, result in results.items()}
    else:
        lowered = lowering(results[min(results)], *args, **kwargs)
        tensors = {
            position: shapes.restate(
                x.to(results[position].type), results[position].shape
            )
            for position, x in enumerate(list_leaves(lowered))
            if position in results and x is not None
        }
    return tensors[0] if torch.is_tensor(get_value(node)) else tensors


def split_seeds(seeds: Tensor) -> list[Tensor]:
    rows = (shapes.take_slice(seeds, 0, number, 1) for number in range(seeds.shape[0]))
    return [shapes.reshape(row, []) for row in rows]


@lru_cache(4096)
def find_place(stack_trace: str | None) -> tuple[str, int] | None:
    frames = re.findall(r'^ *File "(.*)", line (\d+)', stack_trace or "", re.MULTILINE)
    return (frames[-1][0], int(frames[-1][1])) if frames else None


class Callee(NamedTuple):
    name: str
    text: str
    # It takes its tensors, so many seeds, and the values of these SymPy expressions.
    seeds: int
    numbers: list[Any]


class Program(NamedTuple):
    """`@main` takes the part's inputs, its marker if it needs one, its seeds if it has any,
    and the numbers.
    """

    text: str
    numbers: list[Formula]
    seeds: int


class Main(SymbolicFunction):
    """Calls the function of each op of a part. Its tensors are in memory order."""

    def __init__(self, part: Part, seeds: int) -> None:
        super().__init__("layout")
        self.part, self.wanted = part, set(part.outputs)
        self.values: dict[Node, Tensor] = {}
        self.outputs: dict[Node, Tensor] = {}
        for node in part.inputs:
            example, is_written = get_value(node), node in part.written
            if is_host_scalar(example) and not is_written:
                number = self.add_scalar(get_type(example.dtype))
                self.values[node] = self.fill([], number)
            else:
                order = find_memory_order(example)
                self.values[node] = self.take(example, order, is_written)
        self.olds = dict(zip(part.inputs, self.arguments, strict=True))
        if part.needs_marker:
            self.add_tensor([0], F32)
        self.unused = iter(split_seeds(self.add_tensor([seeds], I64)) if seeds else [])

    def get_operand(self, node: Node) -> Tensor:
        return lower_constant(self, node) if is_constant(node) else self.values[node]

    def lay_out(self, node: Node, order: list[int]) -> Tensor:
        x = shapes.transpose(self.get_operand(node), order)
        x.store()
        return x

    def call_op(self, node: Node, callee: Callee) -> None:
        operands: list[Any] = [
            *map(
                self.get_operand, dict.fromkeys(list_operands(node.args, node.kwargs))
            ),
            *islice(self.unused, callee.seeds),
            *(self.compute(self.evaluate(x)) for x in callee.numbers),
        ]
        ends = list_items(node) or [node]
        types = [(x.shape, get_type(x.dtype)) for x in map(get_value, ends)]
        results = self.call(callee.name, operands, types, find_place(node.stack_trace))
        self.values.update(zip(ends, results, strict=True))
        # Its readers take a result as it is stored, so that it is stored once.
        for end in filter(self.wanted.__contains__, ends):
            order = find_memory_order(get_value(end)) or []
            self.outputs[end] = self.lay_out(end, order)
            self.values[end] = shapes.transpose(self.outputs[end], invert(order))

    def finish(self) -> str:
        # All that reads the old contents comes before the first write.
        news = {
            old: self.lay_out(new, find_memory_order(get_value(old)) or [])
            for old, new in (write.args for write in self.part.writes)
        }
        for node, new in news.items():
            old = self.olds[node]
            assert isinstance(old, Tensor)
            self.write(old, shapes.restate(new, old.shape))
        return self.print("main", [self.outputs[node] for node in self.part.outputs])


class Lowerer:
    """Remembers the function of each different op of one graph."""

    def __init__(self, symbols: set[str]) -> None:
        self.symbols, self.describe = symbols, Describer()
        self.callees: dict[object, Callee | Exception] = {}

    def identify(self, node: Node) -> object:
        """Equal for nodes that have one function."""
        operands = list_operands(node.args, node.kwargs)
        items = tuple(item.args[1] for item in list_items(node))
        arguments = self.describe((node.args, node.kwargs, get_value(node)))
        return node.target, arguments, items, tuple(map(operands.index, operands))

    def get_callee(self, node: Node) -> Callee | Exception:
        if (key := self.identify(node)) not in self.callees:
            try:
                self.callees[key] = self.lower_op(node)
            except Exception as error:  # A decomposition may raise anything.
                self.callees[key] = error
        return self.callees[key]

    def decompose(self, node: Node) -> Graph:
        def find(op: Any) -> Any:
            return None if find_lowering(op) else find_decomposition(op)

        mode = get_tensors(node)[0].fake_mode
        checks = getattr(mode.shape_env, "num_deferred_runtime_asserts", 0)
        steps = record(node.target, node.args, node.kwargs, find, mode)
        if checks != getattr(mode.shape_env, "num_deferred_runtime_asserts", 0):
            raise Unsupported("it checks a size that depends on data")
        output = steps.output_node()
        items = [output.args[0][item.args[1]] for item in list_items(node)]
        output.args = (items or [output.args[0]],)
        apply_updates(steps)
        steps.eliminate_dead_code()
        return steps

    def lower_op(self, node: Node) -> Callee:
        label = str(node.target.overloadpacket)
        function, steps = SymbolicFunction(label), self.decompose(node)
        values: dict[Node, Any] = {}
        for step in steps.nodes:
            if step.op == "placeholder":
                values[step] = function.take(get_value(step))
            elif step.op != "output":
                values[step] = lower_step(function, step, values)

        results = []
        ends = zip(steps.output_node().args[0], list_items(node) or [node], strict=True)
        for step, example in ((step, get_value(end)) for step, end in ends):
            own = get_value(step)
            if own.dtype != example.dtype or own.shape != example.shape:
                raise Unsupported("its decomposition gives another type")
            results.append(shapes.restate(values[step], example.shape))
        name = f"{label}_{len(self.callees)}"
        text = function.print(name, results, private=True)
        for number in function.given:
            if not self.symbols.issuperset(Formula.of(number).symbols):
                raise Unsupported("one of its sizes depends on data")
        return Callee(name, text, len(function.seeds), list(function.given))

    def lower_part(self, part: Part) -> Program:
        callees = {}
        for node in part.nodes:
            if node.target is not operator.getitem and not is_write(node):
                callee = self.get_callee(node)
                assert isinstance(callee, Callee), callee
                callees[node] = callee
        seeds = sum(callee.seeds for callee in callees.values())
        main = Main(part, seeds)
        for node, callee in callees.items():
            main.call_op(node, callee)
        texts = dict.fromkeys(callee.text for callee in callees.values())
        text = "\n".join([main.finish(), *texts])
        return Program(text, [Formula.of(number) for number in main.given], seeds)
