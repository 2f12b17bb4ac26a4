"""The values and steps of a graph, and the error for a step that is refused."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._errors import CompileError
from .._linalg.elements import ElementType, Unsupported
from .types import get_type

Place = tuple[str, int, int] | None


@dataclass(eq=False)
class Node:
    """One value. A constant has its `array`, and a result its `step`."""

    aval: Any
    array: Any = None
    step: "Step | None" = None
    is_needed: bool = False

    @property
    def shape(self) -> list[int]:
        return list(map(int, self.aval.shape))

    @property
    def type(self) -> ElementType:
        return get_type(self.aval.dtype)


@dataclass(eq=False)
class Step:
    name: str
    inputs: list[Node]
    outputs: list[Node]
    params: dict[str, Any]
    place: Place


class Graph(NamedTuple):
    inputs: list[Node]
    steps: list[Step]
    outputs: list[Node]


@contextmanager
def refusing(name: str, place: Place) -> Iterator[None]:
    try:
        yield
    except Unsupported as error:
        where = ":".join(map(str, place)) + ": " if place else ""
        raise CompileError(f"{where}error: cannot compile {name}: {error}") from None
