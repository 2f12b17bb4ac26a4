"""Loops and branches that carry tensors and the host's scalars.

A body is a Python function, which is called once. It may read any value from outside,
but only what it returns may be used after it. A rule from outside is computed wherever
it is read, so store a costly one before a loop.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from .blocks import enclose
from .elements import INDEX
from .function import Function, Size, Tensor, Value, spell
from .scalars import Named, Scalar
from .shapes import restate

Carried = Sequence[Tensor | Scalar]


@contextmanager
def open_region(function: Function) -> Iterator[list[str]]:
    """Collects the lines that are written meanwhile, and then forgets their names."""
    outer = function.lines, function.known, function.undo
    function.lines, function.known, function.undo = [], dict(function.known), {}
    location = function.location
    try:
        yield function.lines
    finally:
        for tensor, before in function.undo.items():
            tensor.source, tensor.elements = before
        function.lines, function.known, function.undo = outer
        function.location = location


def settle(function: Function, carried: Carried, like: Carried = ()) -> list[Value]:
    """Makes values of them, with the sizes spelt as in `like`."""
    values: list[Value] = []
    for x, model in zip(carried, like or carried, strict=True):
        assert x.type == model.type, (x.type, model.type)
        if isinstance(x, Tensor):
            assert isinstance(model, Tensor)
            x.store()
            values.append(restate(x, model.shape))
        else:
            values.append(function.compute(x))
    return values


def rename(function: Function, values: Sequence[Value]) -> list[Value]:
    """New values of the same types."""
    return [
        Tensor(function, x.shape, x.type, function.create_name())
        if isinstance(x, Tensor)
        else Named(x.type, function.create_name())
        for x in values
    ]


def list_names(values: Sequence[Value]) -> str:
    return ", ".join(spell(x)[0] for x in values)


def list_types(values: Sequence[Value]) -> str:
    return ", ".join(spell(x)[1] for x in values)


def list_operands(values: Sequence[Value]) -> str:
    return f" {list_names(values)} : {list_types(values)}" if values else ""


def list_bindings(inner: Sequence[Value], starts: Sequence[Value]) -> str:
    pairs = zip(inner, starts, strict=True)
    return ", ".join(f"{spell(x)[0]} = {spell(start)[0]}" for x, start in pairs)


def define(function: Function, op: str, like: Sequence[Value]) -> list[Value]:
    results = rename(function, like)
    if results:
        function.append(f"{list_names(results)} = {op}")
    return results


def for_loop(
    function: Function,
    first: Size | Scalar,
    end: Size | Scalar,
    carried: Carried,
    step: Callable[[Named, list[Value]], Carried],
) -> list[Value]:
    """`carried = step(i, carried)`, for each index i from `first` to before `end`."""
    lower, upper, stride = (
        function.emit(x if isinstance(x, Scalar) else function.get_scalar(x))
        for x in (first, end, 1)
    )
    starts = settle(function, carried)
    i, inner = Named(INDEX, function.create_name()), rename(function, starts)
    with open_region(function) as lines:
        ends = settle(function, step(i, inner), starts)
        function.append(f"scf.yield{list_operands(ends)}")
    head = f"scf.for {i.name} = {lower} to {upper} step {stride}"
    head += f" iter_args({list_bindings(inner, starts)}) -> ({list_types(starts)})"
    return define(function, enclose(head, lines), starts)


def while_loop(
    function: Function,
    carried: Carried,
    test: Callable[[list[Value]], Scalar],
    step: Callable[[list[Value]], Carried],
) -> list[Value]:
    """`carried = step(carried)`, while `test(carried)` holds."""
    starts = settle(function, carried)
    tested, inner = rename(function, starts), rename(function, starts)
    with open_region(function) as before:
        holds = function.emit(test(tested))
        function.append(f"scf.condition({holds}){list_operands(tested)}")
    with open_region(function) as after:
        arguments = (f"{': '.join(spell(x))} {function.location}" for x in inner)
        after.append(f"^bb0({', '.join(arguments)}):")
        ends = settle(function, step(inner), starts)
        function.append(f"scf.yield{list_operands(ends)}")
    types = list_types(starts)
    head = f"scf.while ({list_bindings(tested, starts)}) : ({types}) -> ({types})"
    return define(function, enclose(enclose(head, before, " do"), after), starts)


def branch(
    function: Function,
    condition: Scalar,
    then: Callable[[], Carried],
    otherwise: Callable[[], Carried],
) -> list[Value]:
    """Runs only the side that `condition` chooses."""
    holds, sides = function.emit(condition), []
    ends: list[Value] = []
    for side in then, otherwise:
        with open_region(function) as lines:
            ends = settle(function, side(), ends)
            function.append(f"scf.yield{list_operands(ends)}")
        sides.append(lines)
    head = enclose(f"scf.if {holds} -> ({list_types(ends)})", sides[0], " else")
    return define(function, enclose(head, sides[1]), ends)
