"""Reductions along dimensions, and products of matrices."""

from collections.abc import Sequence

from .elements import I64, INDEX
from .function import Tensor
from .scalars import Index, Scalar, constant, select
from .shapes import broadcast, restate

NEVER = I64.highest
# So few terms, as of a distance in space, are a map, which fuses into any reader.
SHORT = 4


def unroll(terms: Sequence[Scalar], combiner: str) -> Scalar:
    # A sum starts from +0, which shows where all of its terms are -0.
    total = terms[0] + 0 if combiner == "add" else terms[0]
    for term in terms[1:]:
        total = total.combine(combiner, term)
    return total


def fold(
    x: Tensor, dims: Sequence[int], combiner: str, start: float | None = None
) -> Tensor:
    """The result lacks `dims`."""
    dims = sorted(dims)
    order = [dim for dim in range(x.rank) if dim not in dims] + dims
    sizes, kept = [x.shape[dim] for dim in order], x.rank - len(dims)

    def read(at: Index, step: Index) -> Scalar:
        return x[[[*at, *step][order.index(dim)] for dim in range(x.rank)]]

    if (
        start is None
        and len(dims) == 1
        and isinstance(count := sizes[-1], int)
        and 1 < count <= SHORT
    ):
        steps = [[constant(step, INDEX)] for step in range(count)]
        return x.function.generate(
            sizes[:kept],
            lambda at: unroll([read(at, step) for step in steps], combiner),
        )
    return x.function.reduce(sizes[:kept], sizes[kept:], read, combiner, start)


def restore(folded: Tensor, x: Tensor, dims: Sequence[int]) -> Tensor:
    """Broadcasts what `x` was folded to back along `dims`."""
    return broadcast(folded, x.shape, [dim for dim in range(x.rank) if dim not in dims])


def linearize(x: Tensor, at: Index, dims: Sequence[int]) -> Scalar:
    """The place of `at` among the elements of `x` along `dims`, in row-major order."""
    place = x.function.get_scalar(0)
    for dim in dims:
        place = place * x.function.get_scalar(x.shape[dim]) + at[dim]
    return place


def find_best(x: Tensor, dims: Sequence[int], combiner: str) -> tuple[Tensor, Tensor]:
    """The `max` or `min` along `dims`, and its first place. A NaN is the best."""
    best = fold(x, dims, combiner)
    beside = restore(best, x, dims)

    def place_if_best(at: Index) -> Scalar:
        is_best = x[at].equals(beside[at]) | x[at].is_nan()
        return select(is_best, linearize(x, at, dims).to(I64), NEVER)

    return best, fold(x.function.generate(x.shape, place_if_best), dims, "min")


def multiply(a: Tensor, b: Tensor) -> Tensor:
    """Matrices, with equal batch dimensions before them. It adds in the wide type."""
    *batch, rows, depth = a.shape
    b, wide = restate(b, [*batch, depth, b.shape[-1]]), a.type.wide
    return a.function.reduce(
        [*batch, rows, b.shape[-1]],
        [depth],
        lambda at, k: a[[*at[:-1], *k]].to(wide) * b[[*at[:-2], *k, at[-1]]].to(wide),
        "add",
    )
