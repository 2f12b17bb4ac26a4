"""What a graph's example values say: types, layouts and symbolic numbers."""

from functools import lru_cache
from typing import Any

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import SymExprPrinter, statically_known_true
from torch.fx.node import map_aggregate

from .._linalg import elements
from .._linalg.elements import ElementType, Unsupported

SYMBOLIC = torch.SymInt, torch.SymFloat, torch.SymBool
TYPES = {
    torch.bool: elements.BOOL,
    torch.float8_e4m3fn: elements.F8E4M3FN,
    torch.float8_e5m2: elements.F8E5M2,
    torch.float16: elements.F16,
    torch.bfloat16: elements.BF16,
    torch.float32: elements.F32,
    torch.float64: elements.F64,
    torch.complex64: elements.C64,
    torch.complex128: elements.C128,
} | {
    getattr(torch, f"{name}{bits}"): elements.integer(bits, name[0])
    for name in ("int", "uint")
    for bits in (8, 16, 32, 64)
}


def get_type(dtype: Any) -> ElementType:
    if dtype not in TYPES:
        raise Unsupported(f"Raddle has no {dtype}")
    return TYPES[dtype]


def get_value(node: Node) -> Any:
    return node.meta.get("val")


def list_leaves(value: Any) -> list[Any]:
    leaves: list[Any] = []
    map_aggregate(value, leaves.append)
    return leaves


def list_tensors(value: Any) -> list[Any]:
    return [leaf for leaf in list_leaves(value) if isinstance(leaf, torch.Tensor)]


@lru_cache(4096)
def spell(expression: Any) -> str:
    """A SymPy expression as Python."""
    return str(SymExprPrinter().doprint(expression))


class Describer:
    """Gives equal text only for values that every op treats alike."""

    def __init__(self) -> None:
        # By identity. Each is kept, so that no other takes its address.
        self.tensors: dict[int, tuple[Any, str]] = {}

    def __call__(self, value: Any) -> str:
        return repr(map_aggregate(value, self.describe_leaf))

    def describe_leaf(self, value: Any) -> Any:
        if isinstance(value, Node):
            return self(get_value(value))
        if isinstance(value, SYMBOLIC):
            return spell(value.node.expr)
        if not isinstance(value, torch.Tensor):
            return value
        if id(value) not in self.tensors:
            facts = [value.dtype, value.device, value.layout, *value.shape]
            if value.layout == torch.strided:
                facts += [*value.stride(), value.storage_offset()]
            facts += [value.is_conj(), value.is_neg(), value.requires_grad]
            self.tensors[id(value)] = value, self(facts)
        return self.tensors[id(value)][1]


def get_hints(numbers: Any) -> list[Any]:
    """Their values in the call that is being compiled, or None if data decides."""
    return [n.node.hint if isinstance(n, SYMBOLIC) else n for n in numbers]


def find_memory_order(tensor: Any) -> list[int] | None:
    """Its dimensions from the outermost in memory, unless that is their own order.

    It goes by the example's sizes and adds no guard, so only speed and strides may
    depend on it.
    """
    sizes, strides = get_hints(tensor.shape), get_hints(tensor.stride())
    if not all(sizes + strides):
        return None
    movable = [dim for dim, size in enumerate(sizes) if size > 1]
    moved = dict(
        zip(movable, sorted(movable, key=lambda dim: -strides[dim]), strict=True)
    )
    order = [moved.get(dim, dim) for dim in range(len(sizes))]
    return None if order == sorted(order) else order


def widen(x: Any) -> Any:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def is_lazy(tensor: Any) -> bool:
    return bool(tensor.is_conj() or tensor.is_neg())


def is_expanded(tensor: Any) -> bool:
    layout = zip(get_hints(tensor.shape), get_hints(tensor.stride()), strict=True)
    return any(stride == 0 and size not in (0, 1) for size, stride in layout)


def is_all_of_its_memory(tensor: Any) -> bool:
    is_dense = torch._prims_common.is_non_overlapping_and_dense_or_false(tensor)
    return bool(is_dense and statically_known_true(tensor.storage_offset() == 0))
