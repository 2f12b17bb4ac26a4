"""Reductions of runs whose ends are data: bags of embeddings, and segments."""

import math
from functools import partial
from typing import Any

from ..._linalg import shapes
from ..._linalg.elements import I64, INDEX, Unsupported
from ..._linalg.function import Tensor
from ..._linalg.scalars import Checked, Index, Loop, Scalar, constant, select
from ..._linalg.scans import scan
from ..._linalg.shapes import ZERO, replace
from ..._linalg.sorts import count_leading
from ..composites import MAX, MEAN, SUM
from .indexing import as_positions, as_table
from .registry import Result, aten, lowers, require_same_type, wrap


def embedding_bag(
    op: Any,
    out: Result,
    table: Tensor,
    indices: Tensor,
    offsets: Tensor,
    scale_grad_by_freq: bool = False,
    mode: int = SUM,
    sparse: bool = False,
    weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding: int = -1,
) -> list[Tensor]:
    """Then for the backward pass: each index's bag, each bag's size, each maximum's row."""
    require_same_type(table, weights)
    table, scalar, wide = as_table(table), out.function.get_scalar, out.type.wide
    rows, starts = (as_positions(as_table(x)) for x in (indices, offsets))
    last, count = scalar(starts.shape[0] - 1), scalar(rows.shape[0])

    def walk(bag: Scalar, start: Scalar, step: Any) -> Scalar:
        def skip_padding(i: Scalar, old: Scalar) -> Scalar:
            return select(rows[[i]].equals(padding), old, step(i, old))

        first = Checked(starts[[bag]], starts[[ZERO]].equals(0), "offsets[0] is not 0")
        end = select(bag < last, starts[[(bag + 1).min(last)]], count)
        return Loop(first, end, start, skip_padding if padding >= 0 else step)

    def measure(at: Index) -> Scalar:
        return walk(at[0], ZERO, lambda _, size: size + 1)

    def read(row: Scalar, at: Index) -> Scalar:
        return table[[row, at[1]]].to(wide)

    def find_winner(at: Index) -> Scalar:
        def keep_best(i: Scalar, best: Scalar) -> Scalar:
            wins = (best < 0) | (read(rows[[i]], at) > read(best.max(0), at))
            return select(wins, rows[[i]], best)

        return walk(at[0], ZERO - 1, keep_best)

    def reduce_bag(at: Index) -> Scalar:
        def add(i: Scalar, total: Scalar) -> Scalar:
            element = read(rows[[i]], at)
            return total + (element * weights[[i]].to(wide) if weights else element)

        if mode == MAX:
            best = find_winner(at)
            return select(best < 0, 0, read(best.max(0), at))
        total = walk(at[0], constant(0, wide), add)
        return total / measure(at).max(1).to(wide) if mode == MEAN else total

    def find_bag(at: Index) -> Scalar:
        return count_leading(last, lambda bag: starts[[(bag + 1).max(0)]] <= at[0])

    rules = [
        reduce_bag,
        find_bag,
        measure,
        find_winner if mode == MAX else lambda _: ZERO,
    ]
    # Their sizes differ by device and mode.
    examples = op(*out.operands)
    return [
        out.function.generate(x.shape, rule)
        for x, rule in zip(examples, rules, strict=True)
    ]


for op in aten._embedding_bag.default, aten._embedding_bag_forward_only.default:
    lowers(op)(partial(embedding_bag, op))


def find_ends(lengths: Tensor, total: Any) -> Tensor:
    """Of runs along the last dimension, which must cover `total` if it is given."""
    scalar, dim = lengths.function.get_scalar, lengths.rank - 1
    if not lengths.type.is_exact or lengths.is_empty:
        raise Unsupported("it has no whole lengths")
    ends = as_table(scan(lengths.to(I64), dim, "add")).to(INDEX)
    if total is None:
        return ends

    def check(at: Index) -> Scalar:
        fits = ends[[*at[:-1], scalar(ends.shape[dim] - 1)]].equals(scalar(total))
        message = "a length is negative, or they do not sum to the size"
        return Checked(ends[at], fits & (lengths[at] >= 0), message)

    return as_table(lengths.function.generate(ends.shape, check).to(I64)).to(INDEX)


@lowers(aten.repeat_interleave.Tensor)
def repeat_interleave(
    out: Result, counts: Tensor, *, output_size: Any = None
) -> Tensor:
    ends = find_ends(as_positions(counts), out.shape[0])
    runs = out.function.get_scalar(counts.shape[0] - 1)
    return out.generate(
        lambda at: count_leading(runs, lambda i: ends[[i.max(0)]] <= at[0])
    )


@lowers(aten.segment_reduce)
def segment_reduce(
    out: Result,
    x: Tensor,
    reduction: str,
    *,
    lengths: Tensor | None = None,
    indices: Tensor | None = None,
    offsets: Tensor | None = None,
    axis: int = 0,
    unsafe: bool = False,
    initial: Any = None,
) -> Tensor:
    starts = {"sum": 0, "mean": 0, "prod": 1, "max": -math.inf, "min": math.inf}
    if indices or not x.type.is_float or reduction not in starts:
        raise Unsupported("eager PyTorch does not take its operands")
    x, axis, wide = as_table(x), wrap(axis, x), x.type.wide
    combiner = {"sum": "add", "mean": "add", "prod": "mul"}.get(reduction, reduction)
    start = out.function.get_scalar(
        starts[reduction] if initial is None else initial, wide
    )
    if offsets:
        bounds = as_positions(offsets)
    else:
        assert lengths
        ends = find_ends(as_positions(lengths), None if unsafe else x.shape[axis])
        bounds = shapes.pad(ends.to(I64), [1], [0], constant(0, I64)).to(INDEX)

    def reduce_segment(at: Index) -> Scalar:
        first, end = (bounds[[*at[:axis], at[axis] + side]] for side in (0, 1))

        def step(i: Scalar, old: Scalar) -> Scalar:
            return old.combine(combiner, x[replace(at, axis, i)].to(wide))

        total = Loop(first, end, start, step)
        if reduction != "mean":
            return total
        size = (end - first).to(wide)
        return total / (size if initial is None else size.max(1))

    return out.generate(reduce_segment)
