"""From a part of a graph to a module of linalg.

Each different op becomes one function: PyTorch's decompositions take it apart, until
`ops/` has a lowering for each step. `@main` calls those, and Raddle inlines them.
"""

import operator
import re
from functools import lru_cache, reduce
from typing import Any, NamedTuple

import torch
from torch.fx import Graph, Node, map_arg
from torch.fx.experimental.symbolic_shapes import statically_known_true

from .._linalg import shapes
from .._linalg.elements import BOOL, F32, F64, INDEX, ElementType, Unsupported
from .._linalg.function import Function, Size, Tensor
from .._linalg.scalars import Named, Scalar, constant
from .decompositions import find_decomposition
from .ops import LOWERINGS, Result
from .partition import Part, list_items
from .recorder import apply_updates, is_constant, list_operands, record
from .support import get_tensors, is_host_scalar
from .symbols import Formula
from .values import (
    SYMBOLIC,
    Describer,
    find_memory_order,
    get_type,
    get_value,
    invert,
    list_leaves,
)


class SymbolicFunction(Function):
    """Its sizes are SymInts. Those that its tensors do not give are further arguments."""

    def __init__(self, label: str) -> None:
        super().__init__(label)
        self.dims: dict[Any, tuple[Tensor, int]] = {}
        self.given: dict[Any, Named] = {}

    def simplify(self, size: Size) -> Size:
        # PyTorch's ops broadcast a size of 1, and skip one of 0, so it guards on both.
        if (
            isinstance(size, int)
            or size.node.hint in (0, 1)
            or size.node.expr.is_number
        ):
            return int(size)
        return size

    def are_equal(self, first: Size, second: Size) -> bool:
        return bool(statically_known_true(first == second))

    def get_scalar(self, number: Any, type: ElementType = INDEX) -> Scalar:
        if not isinstance(number, SYMBOLIC):
            return constant(number, type)
        return self.compute(self.evaluate(number.node.expr).to(type))

    def evaluate(self, expression: Any) -> Scalar:
        if expression in self.dims:
            return self.measure(*self.dims[expression])
        is_truth = expression.is_Relational or expression.is_Boolean
        type = BOOL if is_truth else INDEX if expression.is_integer else F64
        if not expression.free_symbols:
            return constant(expression, type)
        is_whole = type == INDEX and all(term.is_integer for term in expression.args)
        if is_whole and (expression.is_Add or expression.is_Mul):
            combine = operator.add if expression.is_Add else operator.mul
            return reduce(combine, map(self.evaluate, expression.args))
        if expression not in self.given:
            self.given[expression] = self.add_scalar(type)
        return self.given[expression]

    def take(self, example: Any, order: list[int] | None = None) -> Tensor:
        """Adds an argument, which has the example's dimensions in that order."""
        shape = [example.shape[dim] for dim in order or range(example.dim())]
        tensor = self.add_tensor(shape, get_type(example.dtype))
        for dim, size in enumerate(tensor.shape):
            if not isinstance(size, int):
                self.dims.setdefault(size.node.expr, (tensor, dim))
        return shapes.transpose(tensor, invert(order or []))


def lower_constant(function: Function, node: Node) -> Tensor:
    example = get_value(node)
    flat = function.create_literal(list_leaves(node.args[0]), get_type(example.dtype))
    return shapes.reshape(flat, example.shape)


def lower_step(function: Function, node: Node, values: dict[Node, Any]) -> Any:
    args, kwargs = map_arg((node.args, node.kwargs), values.get)
    if node.target is operator.getitem:
        if args[1] not in args[0]:
            raise Unsupported(
                f"Raddle has no result {args[1]} of {node.args[0].target}"
            )
        return args[0][args[1]]
    if is_constant(node):
        return lower_constant(function, node)
    if node.target not in LOWERINGS:
        if torch.Tag.nondeterministic_seeded in node.target.tags:
            raise Unsupported("it draws from PyTorch's random numbers")
        raise Unsupported(f"Raddle has no lowering of {node.target}")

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
        lowered = LOWERINGS[node.target](results[min(results)], *args, **kwargs)
        tensors = {
            position: shapes.restate(
                x.to(results[position].type), results[position].shape
            )
            for position, x in enumerate(list_leaves(lowered))
            if position in results
        }
    return tensors[0] if torch.is_tensor(get_value(node)) else tensors


@lru_cache(4096)
def find_place(stack_trace: str | None) -> tuple[str, int] | None:
    frames = re.findall(r'^ *File "(.*)", line (\d+)', stack_trace or "", re.MULTILINE)
    return (frames[-1][0], int(frames[-1][1])) if frames else None


class Callee(NamedTuple):
    name: str
    text: str
    # The SymPy expressions that it takes after its tensors.
    numbers: list[Any]


class Program(NamedTuple):
    """`@main` takes the part's inputs, its marker if it needs one, and the numbers."""

    text: str
    numbers: list[Formula]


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
            return find_decomposition(op) if op not in LOWERINGS else None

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
        return Callee(name, text, list(function.given))

    def lower_part(self, part: Part) -> Program:
        main = SymbolicFunction("layout")
        values: dict[Node, Tensor] = {}
        for node in part.inputs:
            if is_host_scalar(example := get_value(node)):
                values[node] = main.fill([], main.add_scalar(get_type(example.dtype)))
            else:
                values[node] = main.take(example, find_memory_order(example))
        if part.needs_marker:
            main.add_tensor([0], F32)

        texts: dict[str, None] = {}
        for node in part.nodes:
            if node.target is operator.getitem:
                continue
            callee = self.get_callee(node)
            assert isinstance(callee, Callee), callee
            texts[callee.text] = None
            operands = [
                lower_constant(main, x) if is_constant(x) else values[x]
                for x in dict.fromkeys(list_operands(node.args, node.kwargs))
            ]
            numbers = [main.compute(main.evaluate(x)) for x in callee.numbers]
            ends = list_items(node) or [node]
            types = [(x.shape, get_type(x.dtype)) for x in map(get_value, ends)]
            place = find_place(node.stack_trace)
            results = main.call(callee.name, [*operands, *numbers], types, place)
            values.update(zip(ends, results, strict=True))

        outputs = [
            shapes.transpose(values[node], find_memory_order(get_value(node)) or [])
            for node in part.outputs
        ]
        text = "\n".join([main.print("main", outputs), *texts])
        return Program(text, [Formula.of(number) for number in main.given])
