"""Reductions and products of matrices."""

from functools import partial
from typing import Any

from ..._linalg import shapes
from ..._linalg.elements import BOOL, F64, I64, Unsupported
from ..._linalg.function import Tensor
from ..._linalg.reductions import find_best, fold, multiply, restore
from ..._linalg.scalars import Index, Scalar
from ..attention_gradients import contract
from .registry import LARGEST, Result, aten, lowers, prims, require_same_type, wrap


def list_dims(x: Tensor, dims: Any) -> list[int]:
    if dims is None or x.rank == 0:
        return list(range(x.rank))
    return sorted(wrap(dim, x) for dim in (dims if isinstance(dims, list) else [dims]))


def reduce(combiner: str, out: Result, x: Tensor, dims: Any, **options: Any) -> Tensor:
    return fold(x.to(out.type.wide), list_dims(x, dims), combiner)


lowers(prims.amax)(partial(reduce, "max"))
lowers(prims.amin)(partial(reduce, "min"))
lowers(prims.prod)(partial(reduce, "mul"))
lowers(prims.sum)(partial(reduce, "add"))


@lowers(aten.any.default, aten.any.dim, aten.any.dims)
def any_(out: Result, x: Tensor, dims: Any = None, keepdim: bool = False) -> Tensor:
    return shapes.reshape(fold(x.to(BOOL), list_dims(x, dims), "max"), out.shape)


@lowers(aten.hash_tensor)
def hash_(out: Result, x: Tensor, dims: Any = (), **options: Any) -> Tensor:
    if options.get("mode") or x.type.is_complex or x.is_empty:
        raise Unsupported("it is no xor of real numbers")
    bits = x.to(F64).map(lambda y: y.reinterpret(I64)) if x.type.is_float else x.to(I64)
    return shapes.reshape(fold(bits, list_dims(x, dims or None), "xor", 0), out.shape)


def softmax(
    is_safe: bool, out: Result, x: Tensor, dim: int, option: Any = None
) -> Tensor:
    """A safe one gives zeros for a row of -inf.

    Its maximum is finite, and the sum of any other row is at least 1.
    """
    x, dims = x.to(out.type).to(out.type.wide), list_dims(x, dim)
    start = -LARGEST[x.type] if is_safe else None
    maximum = restore(fold(x, dims, "max", start), x, dims)
    powers = out.generate(lambda at: (x[at] - maximum[at]).apply("exp"))
    total = restore(fold(powers, dims, "add"), x, dims)
    return out.generate(
        lambda at: powers[at] / (total[at].max(1) if is_safe else total[at])
    )


lowers(aten._softmax)(partial(softmax, False))
lowers(aten._safe_softmax)(partial(softmax, True))


def choose(
    combiner: str, out: Result, x: Tensor, dim: int | None = None, keepdim: bool = False
) -> list[Tensor]:
    both = find_best(x, list_dims(x, dim), combiner)
    return [shapes.reshape(result, out.shape) for result in both]


lowers(aten.max.dim)(partial(choose, "max"))
lowers(aten.min.dim)(partial(choose, "min"))
lowers(aten.argmax)(lambda *arguments: choose("max", *arguments)[1])
lowers(aten.argmin)(lambda *arguments: choose("min", *arguments)[1])


@lowers(aten.mm.default, aten.bmm.default)
def matmul(out: Result, a: Tensor, b: Tensor) -> Tensor:
    require_same_type(a, b)
    return multiply(a, b)


@lowers(aten._int_mm, aten.mm.dtype, aten.bmm.dtype)
def matmul_into_wider(out: Result, a: Tensor, b: Tensor, dtype: Any = None) -> Tensor:
    require_same_type(a, b)
    return multiply(a.to(out.type), b.to(out.type))


@lowers(contract)
def contract_by_letters(out: Result, a: Tensor, b: Tensor, equation: str) -> Tensor:
    first, second, result = equation.split()
    lead = a.rank - len(first)
    sizes = dict(zip(first + second, [*a.shape[lead:], *b.shape[lead:]], strict=True))
    summed = [letter for letter in first if letter not in result]
    a, b = (
        shapes.restate(x, [*out.shape[:lead], *map(sizes.get, own)])
        for x, own in ((a, first), (b, second))
    )

    def term(at: Index, step: Index) -> Scalar:
        loops = dict(zip([*result, *summed], [*at[lead:], *step], strict=True))
        x, y = (
            operand[[*at[:lead], *(loops[letter] for letter in own)]].to(out.type)
            for operand, own in ((a, first), (b, second))
        )
        return x * y

    return out.function.reduce(
        out.shape, [sizes[letter] for letter in summed], term, "add"
    )
