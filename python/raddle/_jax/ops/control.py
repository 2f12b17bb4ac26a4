"""Branches and loops. Counters, and what else follows from the host's scalars, stay there."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from jax import lax
from jax.extend.core import jaxpr_as_fun

from ..._linalg import control, shapes
from ..._linalg.function import Tensor, Value
from ..._linalg.scalars import Scalar
from ..graph import flatten
from ..lowering import is_cheap, lower_graph
from ..nodes import Graph
from ..registry import Main, Result, defines, lowers
from ..types import is_host_type
from . import threads
from .threads import find_shape
from .views import drop_dim, take_part


def list_known(main: Main, operands: Sequence[Tensor]) -> list[bool]:
    """Which are scalars of the host."""
    return [
        not x.rank and main.is_on_host(x) and is_host_type(x.type) for x in operands
    ]


def follow_known(graph: Graph, inputs: Sequence[bool]) -> list[bool]:
    """Which results are scalars of the host, if those inputs are."""
    known = {x for x, is_known in zip(graph.inputs, inputs, strict=True) if is_known}

    def is_known(x: Any) -> bool:
        return x in known or (
            x.array is not None and not x.shape and is_host_type(x.type)
        )

    for step in graph.steps:
        if all(map(is_known, step.inputs)) and is_cheap(step):
            known.update(x for x in step.outputs if not x.shape)
    return list(map(is_known, graph.outputs))


def settle_known(
    body: Graph, before: list[bool], carried: list[bool], after: Sequence[bool] = ()
) -> list[bool]:
    """Which carried values are scalars of the host in every trip."""
    while True:
        ends = follow_known(body, [*before, *carried, *after])
        kept = [a and b for a, b in zip(carried, ends, strict=False)]
        if kept == carried:
            return kept
        carried = kept


def unpack(tensors: Sequence[Tensor], known: Sequence[bool]) -> list[Tensor | Scalar]:
    pairs = zip(tensors, known, strict=True)
    return [x[[]] if is_known else x for x, is_known in pairs]


def pack(main: Main, values: Sequence[Value]) -> list[Tensor]:
    return [x if isinstance(x, Tensor) else main.hold(x) for x in values]


@lowers("cond")
def cond(out: Result, which: Tensor, *operands: Tensor, branches: Any) -> list[Tensor]:
    main, graphs = out.function, [flatten(x, out.place) for x in branches]
    ends = [follow_known(graph, list_known(main, operands)) for graph in graphs]
    known, number = list(map(all, zip(*ends, strict=True))), main.compute(which[[]])

    def choose(first: int, end: int) -> Sequence[Tensor | Scalar]:
        if end - first == 1:
            return unpack(lower_graph(main, graphs[first], operands), known)
        middle = (first + end) // 2
        return control.branch(
            main,
            number < middle,
            lambda: choose(first, middle),
            lambda: choose(middle, end),
        )

    return pack(main, control.settle(main, choose(0, len(graphs))))


@lowers("while")
def while_loop(
    out: Result,
    *operands: Tensor,
    cond_jaxpr: Any,
    body_jaxpr: Any,
    cond_nconsts: int,
    body_nconsts: int,
) -> list[Tensor]:
    main, first = out.function, cond_nconsts + body_nconsts
    test, body = flatten(cond_jaxpr, out.place), flatten(body_jaxpr, out.place)
    tested, fixed = operands[:cond_nconsts], operands[cond_nconsts:first]
    starts = operands[first:]
    if shape := find_shape(test, body):
        return threads.run_while(out, shape, test, tested, body, fixed, starts)
    known = settle_known(body, list_known(main, fixed), list_known(main, starts))

    def evaluate(values: Sequence[Tensor]) -> Tensor:
        return lower_graph(main, test, [*tested, *values])[0]

    def advance(olds: Sequence[Value]) -> list[Tensor]:
        return lower_graph(main, body, [*fixed, *pack(main, olds)])

    if follow_known(test, list_known(main, tested) + known)[0]:
        ends = control.while_loop(
            main,
            unpack(starts, known),
            lambda olds: evaluate(pack(main, olds))[[]],
            lambda olds: unpack(advance(olds), known),
        )
        return pack(main, ends)

    # Each trip makes the next one's test, which can so join its last kernel.
    def with_test(values: Sequence[Tensor]) -> list[Tensor | Scalar]:
        return [*unpack(values, known), evaluate(values)]

    ends = control.while_loop(
        main,
        with_test(starts),
        lambda olds: pack(main, olds)[-1][[]],
        lambda olds: with_test(advance(olds[:-1])),
    )
    return pack(main, ends[:-1])


@lowers("scan")
def scan(
    out: Result,
    *operands: Tensor,
    jaxpr: Any,
    length: int,
    reverse: bool,
    num_consts: int,
    num_carry: int,
    unroll: int,
) -> list[Tensor]:
    main, body, length = out.function, flatten(jaxpr, out.place), int(length)
    fixed, starts = operands[:num_consts], operands[num_consts:][:num_carry]
    xs = operands[num_consts + num_carry :]

    def run(i: Any, olds: Sequence[Tensor]) -> list[Tensor]:
        """The carried values, then the stacked ones."""
        i = length - 1 - i if reverse else i
        rows = [drop_dim(main, take_part(main, x, 0, i, 1), 0) for x in xs]
        news = lower_graph(main, body, [*fixed, *olds[:num_carry], *rows])
        for number in range(num_carry, len(news)):
            row = shapes.reshape(news[number], [1, *news[number].shape])
            place = [i, *[0] * news[number].rank]
            news[number] = shapes.insert_slice(olds[number], row, place, [1] * row.rank)
        return news

    values = [*starts, *(main.create_empty(*type) for type in out.all[num_carry:])]
    if length <= unroll or not unroll:
        for i in range(length):
            values = run(i, values)
        return values
    if len(values) == num_carry and (shape := find_shape(body)):
        return threads.run_scan(out, shape, body, fixed, starts, xs, length, reverse)
    rows = [x.rank == 1 and main.is_formula(x) and is_host_type(x.type) for x in xs]
    known = settle_known(body, list_known(main, fixed), list_known(main, starts), rows)
    known += [False] * (len(values) - num_carry)
    ends = control.for_loop(
        main,
        0,
        length,
        unpack(values, known),
        lambda i, olds: unpack(run(i, pack(main, olds)), known),
    )
    return pack(main, ends)


def needs_batches(*_: Any, cond_jaxpr: Any, body_jaxpr: Any, **__: Any) -> bool:
    batch = list(cond_jaxpr.out_avals[0].shape)
    return bool(batch) and batch != find_shape(
        flatten(cond_jaxpr, None), flatten(body_jaxpr, None)
    )


@defines("while", when=needs_batches)
def loop_in_batches(
    *operands: Any,
    cond_jaxpr: Any,
    body_jaxpr: Any,
    cond_nconsts: int,
    body_nconsts: int,
) -> Any:
    """A `while` under vmap. A member of the batch that is done keeps its values."""
    first = cond_nconsts + body_nconsts
    test = partial(jaxpr_as_fun(cond_jaxpr), *operands[:cond_nconsts])
    body = partial(jaxpr_as_fun(body_jaxpr), *operands[cond_nconsts:first])

    def step(state: Any) -> Any:
        goes, olds = state
        news = [
            lax.select(lax.broadcast_in_dim(goes, x.shape, range(goes.ndim)), x, old)
            for x, old in zip(body(*olds), olds, strict=True)
        ]
        return test(*news)[0], news

    start = test(*operands[first:])[0], list(operands[first:])
    return lax.while_loop(lambda state: state[0].any(), step, start)[1]
