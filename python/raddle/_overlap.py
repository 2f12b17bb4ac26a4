"""The library's rule on overlapping arguments, for arrays on the host.

The library sees only their copies, which are always apart.
"""

from typing import Any

from ._arrays import Inspected
from ._values import ArrayValue

Arrays = list[tuple[ArrayValue, Inspected]]
MOST_STEPS: Any = 100_000  # NumPy's stubs know only 0 and -1.


def may_overlap(first: Any, second: Any) -> bool:
    import numpy

    # With a bound on its work it is exact, until it gives up and says yes.
    return bool(numpy.may_share_memory(first, second, MOST_STEPS))


def may_overlap_itself(array: Any) -> bool:
    if array.flags.forc:
        return False
    while array.ndim:
        if may_overlap(array[:1], array[1:]):
            return True
        array = array[0, ...]
    return False


def list_clusters(arrays: Arrays) -> list[Arrays]:
    """Runs of arrays whose bytes lie among each other's. Two runs share none."""
    from numpy.lib.array_utils import byte_bounds

    clusters: list[Arrays] = []
    farthest = 0
    bounds = [(*byte_bounds(array[-1]), n) for n, (_, array) in enumerate(arrays)]
    for begin, end, number in sorted(bounds):
        if begin >= farthest:
            clusters.append([])
        clusters[-1].append(arrays[number])
        farthest = max(farthest, end)
    return clusters


def verify_apart(arrays: Arrays) -> None:
    if not any(value.is_written for value, _ in arrays):
        return
    neighbours = {value: run for run in list_clusters(arrays) for value, _ in run}
    for value, inspected in arrays:
        if not value.is_written:
            continue
        array = inspected[-1]
        if value.is_memref and may_overlap_itself(array):
            raise value.refuse("is written, so its elements must not overlap")
        for other, (*_, beside) in neighbours[value]:
            must_be_apart = other is not value and (value.is_memref or other.is_memref)
            if must_be_apart and may_overlap(array, beside):
                raise value.refuse(
                    f"is written, so it must not overlap {other.description}"
                )
