"""A lowering takes a `Result`, then its op's arguments with Tensors for tensors.

It may return a wider type, which is then rounded. PyTorch has checked the shapes, and
has worked out the result's. Where eager PyTorch would raise an error that it has not
checked for, a lowering raises `Unsupported`, so that PyTorch runs the op and raises it.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch._prims_common import ELEMENTWISE_TYPE_PROMOTION_KIND, elementwise_dtypes

from ..._linalg import shapes
from ..._linalg.elements import I64, ElementType, Unsupported
from ..._linalg.function import Tensor
from ..._linalg.scalars import Index, Scalar
from ..function import SymbolicFunction
from ..values import TYPES, get_type

aten, prims = torch.ops.aten, torch.ops.prims

LOWERINGS: dict[Any, Callable[..., Any]] = {}
LARGEST = {
    type: torch.finfo(dtype).max for dtype, type in TYPES.items() if not type.is_exact
}
Lowering = TypeVar("Lowering", bound=Callable[..., Any])


def lowers(*ops: Any) -> Callable[[Lowering], Lowering]:
    """An op without its overload's name stands for all that write to no argument.

    One of a package that may not be imported is given by its name.
    """

    def register(lowering: Lowering) -> Lowering:
        for op in ops:
            names = (
                op.overloads() if isinstance(op, torch._ops.OpOverloadPacket) else []
            )
            for overload in [getattr(op, name) for name in names] or [op]:
                if isinstance(op, str) or not overload._schema.is_mutable:
                    LOWERINGS[overload] = lowering
        return lowering

    return register


def find_lowering(op: Any) -> Callable[..., Any] | None:
    return LOWERINGS.get(op) or LOWERINGS.get(op.name())


class Result:
    """What an op's first result is to be. `operands` are its arguments' examples."""

    def __init__(self, function: SymbolicFunction, example: Any, operands: Any) -> None:
        self.function, self.operands = function, operands
        self.shape = [function.simplify(size) for size in example.shape]
        self.type = get_type(example.dtype)
        self.is_on_host = example.device.type == "cpu"
        self.is_empty = self.fill(0).is_empty

    def generate(self, rule: Callable[[Index], Scalar]) -> Tensor:
        return self.function.generate(self.shape, rule)

    def fill(self, value: Any, type: ElementType | None = None) -> Tensor:
        """A number or a tensor, converted and broadcast to the result's shape."""
        type = type or self.type
        if isinstance(value, Tensor):
            return shapes.broadcast(value.to(type), self.shape)
        return self.function.fill(self.shape, self.function.get_scalar(value, type))

    def check(self, number: Any) -> Any:
        """For an op that refuses a number which its type cannot hold."""
        type = self.type
        if isinstance(number, Tensor | bool | torch.SymBool) or type.kind == "b":
            return number
        if isinstance(number, complex) and not type.is_complex:
            raise Unsupported(f"{number} is complex")
        if type.is_exact:
            # A negative integer may wrap.
            wraps = type.kind == "u" and not isinstance(number, float)
            least = -type.highest if wraps else type.lowest
            is_size = type == I64 and isinstance(number, torch.SymInt)
            fits = is_size or least <= number <= type.highest
        else:
            is_special = isinstance(number, float) and not math.isfinite(number)
            is_size = LARGEST[type] > I64.highest and isinstance(number, torch.SymInt)
            fits = is_special or is_size or abs(number) <= LARGEST[type]
        if not fits:
            raise Unsupported(f"{number} does not fit the tensor's type")
        return number


def wrap(dim: int, x: Tensor) -> int:
    return int(dim) % max(x.rank, 1)


def get_common_type(examples: Any) -> ElementType:
    kind = ELEMENTWISE_TYPE_PROMOTION_KIND.NO_OPMATH
    return get_type(elementwise_dtypes(*examples, type_promotion_kind=kind)[1])


def require_same_type(*tensors: Tensor | None) -> None:
    if len({x.type for x in tensors if x}) > 1:
        raise Unsupported("its operands have different types")
