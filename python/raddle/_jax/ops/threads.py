"""Loops whose elements never meet. Each thread makes all trips for its own, in one launch."""

from collections.abc import Sequence

from ..._linalg import shapes
from ..._linalg.elements import INDEX
from ..._linalg.function import Tensor
from ..._linalg.scalars import Index, Scalar, While, constant, list_loops
from ..lowering import evaluate, find_wider_step
from ..nodes import Graph
from ..registry import Result
from .views import take_window

Tensors = Sequence[Tensor]


def find_shape(*graphs: Graph) -> list[int] | None:
    """That of the largest carried value, if all others broadcast to it. The body is last."""
    ends = [x for graph in graphs for x in graph.outputs]
    if any(map(find_wider_step, graphs)) or any(
        x.array is not None and x.aval.size != 1 for x in ends
    ):
        return None
    shape = max(graphs[-1].outputs, key=lambda x: (x.aval.size, x.aval.ndim)).shape
    for own in (x.shape for graph in graphs for x in graph.inputs + graph.outputs):
        if own and (
            len(own) != len(shape)
            or any(n not in (1, m) for n, m in zip(own, shape, strict=True))
        ):
            return None
    return None if 0 in shape else shape


def narrow(at: Index, shape: list[int]) -> Index:
    """Broadcasts."""
    return [shapes.ZERO if size == 1 else i for i, size in zip(at, shape, strict=False)]


def read_all(tensors: Tensors, shape: list[int]) -> list[Scalar]:
    return [x[narrow(list_loops(len(shape)), x.shape)] for x in tensors]


def finish(out: Result, shape: list[int], loop: While) -> list[Tensor]:
    """The first values that it carries are the step's results."""
    main = out.function
    results = [main.create_empty(*type) for type in out.all]
    needed = [n for n, x in enumerate(out.step.outputs) if x.is_needed]
    inits = [main.create_empty(shape, results[n].type) for n in needed]
    ends = main.write_generics(inits, [], lambda _: [loop.results[n] for n in needed])
    for n, end in zip(needed, ends, strict=True):
        own = results[n].shape
        corner = take_window(main, end, [0] * end.rank, own or [1] * end.rank)
        results[n] = shapes.reshape(corner, own)
    return results


def run_while(
    out: Result,
    shape: list[int],
    test: Graph,
    tested: Tensors,
    body: Graph,
    fixed: Tensors,
    starts: Tensors,
) -> list[Tensor]:
    count, middle = len(starts), len(starts) + len(fixed)
    loop = While(
        read_all([*starts, *fixed, *tested], shape),
        lambda xs: evaluate(test, [*xs[middle:], *xs[:count]])[0],
        lambda xs: [*evaluate(body, [*xs[count:middle], *xs[:count]]), *xs[count:]],
    )
    return finish(out, shape, loop)


def run_scan(
    out: Result,
    shape: list[int],
    body: Graph,
    fixed: Tensors,
    starts: Tensors,
    stacks: Tensors,
    length: int,
    reverse: bool,
) -> list[Tensor]:
    count, middle = len(starts), len(starts) + len(fixed)

    def step(xs: Sequence[Scalar]) -> list[Scalar]:
        *at, trip = xs[middle:]
        i = length - 1 - trip if reverse else trip
        rows = [x[[i, *narrow(at, x.shape[1:])]] for x in stacks]
        news = evaluate(body, [*xs[count:middle], *xs[:count], *rows])
        return [*news, *xs[count:-1], trip + 1]

    places = [*list_loops(len(shape)), constant(0, INDEX)]
    loop = While(
        read_all([*starts, *fixed], shape) + places, lambda xs: xs[-1] < length, step
    )
    return finish(out, shape, loop)
