"""Ops that make a tensor from numbers, or copy one."""

from typing import Any

from ..._linalg.elements import F64, I64
from ..._linalg.function import Tensor
from .registry import Result, aten, lowers, prims


@lowers(aten.empty, aten.empty_like, aten.empty_permuted, aten.empty_strided)
@lowers(
    aten.new_empty, aten.new_empty_strided, prims.empty_permuted, prims.empty_strided
)
@lowers(aten.zero, aten.zeros, aten.zeros_like, aten.new_zeros)
@lowers(aten._efficientzerotensor)
def zeros(out: Result, *_: Any, **options: Any) -> Tensor:
    return out.fill(0)


@lowers(aten.full.default, aten.full_like, aten.fill, prims.fill)
def full(out: Result, like: Any, value: Any, **options: Any) -> Tensor:
    return out.fill(out.check(value))


@lowers(aten.scalar_tensor, prims.scalar_tensor)
def scalar_tensor(out: Result, value: Any, **options: Any) -> Tensor:
    return out.fill(out.check(value) if out.type.is_exact else value)


@lowers(aten.arange.default)
def arange_to(out: Result, end: Any, **options: Any) -> Tensor:
    return arange(out, 0, end)


@lowers(aten.arange.start, aten.arange.start_step)
def arange(out: Result, start: Any, end: Any, step: Any = 1, **options: Any) -> Tensor:
    type = out.type.wide
    if type.is_exact:
        type = I64
    elif out.is_on_host and type == out.type and not (start == 0 and step == 1):
        type = F64
    first, stride = (out.function.get_scalar(x, type) for x in (start, step))
    return out.generate(lambda at: at[0].to(type) * stride + first)


@lowers(prims.iota)
def iota(out: Result, length: Any, *, start: Any, step: Any, **options: Any) -> Tensor:
    return arange(out, start, None, step)


@lowers(aten.alias, aten.clone, aten.detach, aten.lift_fresh, aten.lift_fresh_copy)
@lowers(aten._to_copy, prims.clone, prims.convert_element_type, prims.device_put)
@lowers(prims.copy_strided, prims.view_of)
def same(out: Result, x: Tensor, *_: Any, **options: Any) -> Tensor:
    return x


@lowers(aten.copy.default)
def copy(out: Result, old: Tensor, new: Any, non_blocking: bool = False) -> Tensor:
    return out.fill(new)
