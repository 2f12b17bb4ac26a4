"""A function of linalg whose sizes and numbers may be PyTorch's symbols."""

import operator
from functools import reduce
from typing import Any

from torch.fx.experimental.symbolic_shapes import statically_known_true

from .._linalg import shapes
from .._linalg.elements import BOOL, F64, I64, INDEX, ElementType
from .._linalg.function import Function, Size, Tensor
from .._linalg.scalars import Named, Scalar, constant
from .._linalg.shapes import invert
from .values import SYMBOLIC, get_type


class SymbolicFunction(Function):
    """Its sizes are SymInts. Those that its tensors do not give are further arguments."""

    def __init__(self, label: str) -> None:
        super().__init__(label)
        self.dims: dict[Any, tuple[Tensor, int]] = {}
        self.given: dict[Any, Named] = {}
        self.seeds: list[Tensor] = []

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

    def get_seed(self) -> Tensor:
        """A new argument, for one draw. The seeds come before the numbers."""
        self.seeds.append(Tensor(self, [], I64, self.create_name()))
        self.arguments.insert(len(self.arguments) - len(self.given), self.seeds[-1])
        return self.seeds[-1]

    def take(
        self, example: Any, order: list[int] | None = None, is_written: bool = False
    ) -> Tensor:
        """Adds an argument, which has the example's dimensions in that order."""
        shape = [example.shape[dim] for dim in order or range(example.dim())]
        add = self.add_buffer if is_written else self.add_tensor
        tensor = add(shape, get_type(example.dtype))
        for dim, size in enumerate(tensor.shape):
            if not isinstance(size, int):
                self.dims.setdefault(size.node.expr, (tensor, dim))
        return shapes.transpose(tensor, invert(order or []))
