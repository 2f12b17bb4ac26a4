"""Sorting, and searching what is sorted."""

from collections.abc import Callable

from .elements import I64, INDEX, Unsupported
from .function import Size, Tensor
from .scalars import Loop, Scalar, constant, select
from .shapes import ZERO, replace, transpose


def sort(
    x: Tensor, dim: int, descending: bool = False, count: Size | None = None
) -> tuple[Tensor, Tensor]:
    """The first `count` elements in order, and where each was. Ties keep their order.

    A NaN is the greatest, and the two zeros are equal.
    """
    if x.type.is_complex:
        raise Unsupported("complex numbers have no order")
    function = x.function
    count = function.simplify(x.shape[dim] if count is None else count)
    shape = replace(x.shape, dim, count)
    places = function.generate(shape, lambda at: at[dim].to(I64))
    if places.is_empty or function.are_equal(x.shape[dim], 1):
        return function.generate(shape, lambda at: x[at]), places

    order = [*replace(range(x.rank), dim), dim]
    rows = transpose(x, order)
    results = [
        Tensor(function, [*rows.shape[:-1], count], type, function.create_name())
        for type in (x.type, I64)
    ]
    words = ["descending"] * descending + ["unsigned"] * (x.type.kind in "bu")
    function.append(
        f"{', '.join(result.store() for result in results)} = "
        f"raddle.sort {' '.join([*words, rows.store()])} "
        f"first {function.emit(function.get_scalar(count))} : "
        f"{rows.text} -> {', '.join(result.text for result in results)}"
    )
    back = [order.index(old) for old in range(x.rank)]
    return transpose(results[0], back), transpose(results[1], back)


def count_leading(length: Scalar, holds: Callable[[Scalar], Scalar]) -> Scalar:
    """How many of the places below `length` pass a test that only the first ones pass."""
    known = length.number
    bits = constant(int(known).bit_length() if known is not None else 40, INDEX)

    def try_bit(trip: Scalar, count: Scalar) -> Scalar:
        more = count + (ZERO + 1).combine("shl", bits - 1 - trip)
        return select((more <= length) & holds(more.min(length) - 1), more, count)

    return Loop(ZERO, bits, ZERO, try_bit)
