"""Tensors whose dimensions are letters, each stored or computed where it is read.

| b, h, g | batch, heads, and the query heads of one group |
| k       | key heads, where they are repeated to `h`      |
| i, j    | queries and keys                               |
| c       | the keys and a sink's column                   |
| d, e    | the heads of the keys and of the values        |
| p, n, s | pages, a sequence's pages, and a page's slots  |
| u       | the unit dimension that `keepdims` leaves      |
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from contractions import LetteredLoops
from elements import INDEX, Array, Element
from inexact import RoundingLoops, error_of
from loops import Subscript
from program import Builder, Value, commas, typed

ORDER = "bkhgijcdeu"


@dataclass(eq=False)
class Term:
    letters: str
    emit: Callable[["Nest"], Value]
    tensor: Value | None = None


class Nest(RoundingLoops):
    most_points = 20_000_000

    def __init__(self, builder: Builder, sizes: dict[str, int], result: str) -> None:
        LetteredLoops.__init__(self, builder, sizes, result)
        self.values: dict[Term, Value] = {}

    def value(self, term: Term) -> Value:
        if term not in self.values:
            self.values[term] = term.emit(self)
        return self.values[term]

    def subscript(self, letter: str) -> Subscript:
        if letter == "u" and letter not in self.letters:
            return Subscript("0", np.asarray(0))
        return self.dim(letter)

    def spread(self, data: Array, letters: str) -> Array:
        """Data that varies only along `letters`, with just those axes."""
        loops = [self.letters.index(letter) for letter in letters]
        key = tuple(slice(None) if c in letters else 0 for c in self.letters)
        return np.broadcast_to(data, self.sizes)[key].transpose(
            np.argsort(np.argsort(loops))
        )


def uniform(value: Value) -> Term:
    return Term("", lambda _: value)


def divided(tensor: Value, letters: str, letter: str, divisor: int) -> Term:
    """Reads the tensor at `letter floordiv divisor`."""

    def emit(nest: Nest) -> Value:
        subscripts, dim = [nest.subscript(c) for c in letters], nest.dim(letter)
        quotient = Subscript(f"{dim} floordiv {divisor}", dim.data // divisor)
        subscripts[letters.index(letter)] = quotient
        return nest.read(tensor, subscripts)

    return Term(letters, emit)


def without(letters: str, dropped: str) -> str:
    return "".join(letter for letter in letters if letter not in dropped)


def union(terms: Sequence[Term]) -> str:
    """In the order of a term that has them all, if there is one."""
    letters = {letter for term in terms for letter in term.letters}
    if letters & set("jcde"):
        letters.discard("u")
    whole = (term.letters for term in terms if set(term.letters) == letters)
    return next(whole, None) or "".join(sorted(letters, key=ORDER.find))


class Space:
    """The sizes of the letters, and the habits of the program's author."""

    def __init__(
        self, builder: Builder, sizes: dict[str, int], dynamic: set[str]
    ) -> None:
        self.builder, self.choose = builder, builder.choose
        self.sizes, self.dynamic = sizes | {"u": 1}, dynamic
        self.store_percent = self.choose.pick((0, 30, 60, 100))
        self.broadcasts = self.choose.chance(20)
        self.measures_latest = self.choose.chance(25)
        # For each letter, a tensor and its axis to take the size from.
        self.measures: dict[str, tuple[Value, int]] = {}

    def shape(self, letters: str) -> list[int]:
        return [self.sizes[letter] for letter in letters]

    def new_tensor(self, element: Element, letters: str, data: Array) -> Value:
        return self.builder.tensor(element, data, [c in self.dynamic for c in letters])

    def term(self, tensor: Value, letters: str) -> Term:
        for axis, letter in enumerate(letters):
            if self.measures_latest or letter not in self.measures:
                self.measures[letter] = tensor, axis
        return Term(
            letters,
            lambda nest: nest.read(tensor, [nest.subscript(c) for c in letters]),
            tensor,
        )

    def argument(self, element: Element, letters: str, data: Array) -> Term:
        tensor = self.new_tensor(element, letters, element.convert(data))
        return self.term(self.builder.declare(tensor), letters)

    def constant(self, element: Element, number: float) -> Term:
        return uniform(self.builder.constant(element, number))

    def parameter(self, element: Element, number: float) -> Term:
        """A constant, or a scalar argument."""
        if self.choose.chance(35):
            return uniform(self.builder.scalar_argument(element, number))
        return self.constant(element, number)

    def extent(self, letter: str) -> Value:
        builder, size = self.builder, self.sizes[letter]
        if letter not in self.dynamic:
            return builder.scalar_index(size)
        if letter not in self.measures:
            return builder.extent(size)
        tensor, axis = self.measures[letter]
        text = f"tensor.dim {tensor}, {builder.scalar_index(axis)} : {tensor.type}"
        return builder.define(Value(builder.name(), INDEX, np.asarray(size)), text)

    def mixed_sizes(self, letters: str) -> str:
        sizes = [
            self.extent(c) if c in self.dynamic else self.sizes[c] for c in letters
        ]
        return f"[{commas(sizes)}]"

    def empty(self, element: Element, letters: str) -> Value:
        value = self.new_tensor(element, letters, np.zeros(self.shape(letters)))
        sizes = commas([self.extent(c) for c in letters if c in self.dynamic])
        return self.builder.define(value, f"tensor.empty({sizes}) : {value.type}")

    def filled(self, element: Element, letters: str, number: float) -> Value:
        scalar = self.builder.constant(element, number)
        empty = self.empty(element, letters)
        value = self.new_tensor(element, letters, np.full(empty.shape, scalar.data))
        operands = f"ins({typed([scalar])}) outs({typed([empty])})"
        return self.builder.define(value, f"linalg.fill {operands} -> {value.type}")

    def nest(self, result: str, reduced: str = "") -> Nest:
        return Nest(self.builder, {c: self.sizes[c] for c in result + reduced}, result)

    def peek(self, term: Term, letters: str) -> Array:
        """The term's data, with no op added."""
        nest = self.nest(letters)
        return nest.spread(nest.value(term).data, letters)

    def stored(self, term: Term, letters: str | None = None) -> Term:
        """Other `letters` transpose or broadcast it."""
        letters = term.letters if letters is None else letters
        if term.tensor and letters == term.letters:
            return term
        nest = self.nest(letters)
        value = nest.value(term)
        nest.write(self.empty(value.element, letters), nest.kept)
        (tensor,) = nest.finish([value], [nest.spread(value.data, letters)])
        if value.element.is_float:
            tensor.error = nest.spread(error_of(value), letters)
        return self.term(tensor, letters)

    def tensor(self, term: Term, letters: str | None = None) -> Value:
        tensor = self.stored(term, letters).tensor
        assert tensor
        return tensor

    def map(self, function: Callable[..., Value], *operands: Term) -> Term:
        """`function` takes a nest and the operands' values. It may run again."""
        letters = union(operands)
        if self.broadcasts:
            operands = tuple(
                self.stored(term, letters) if term.letters else term
                for term in operands
            )
        term = Term(letters, lambda nest: function(nest, *map(nest.value, operands)))
        stores = self.choose.chance(self.store_percent)
        return self.stored(term) if stores and letters else term
