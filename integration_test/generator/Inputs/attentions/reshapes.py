"""The tensor dialect's moves, on terms."""

from collections.abc import Callable

import numpy as np
from elements import Array
from inexact import error_of
from program import Value, commas

from .terms import Space, Term


def moved(
    space: Space, source: Value, letters: str, move: Callable[[Array], Array], text: str
) -> Term:
    """`text` lacks only the result's type."""
    result = space.new_tensor(source.element, letters, move(source.data))
    result.error = move(error_of(source))
    return space.term(space.builder.define(result, f"{text} {result.type}"), letters)


def reassociation(letters: str, pair: str) -> list[list[int]]:
    groups = [[axis] for axis in range(len(letters))]
    first = letters.index(pair)
    groups[first : first + 2] = [[first, first + 1]]
    return groups


def collapsed(space: Space, term: Term, pair: str, letter: str) -> Term:
    source, letters = space.tensor(term), term.letters.replace(pair, letter)
    groups, shape = reassociation(term.letters, pair), space.shape(letters)
    text = f"tensor.collapse_shape {source} {groups} : {source.type} into"
    return moved(space, source, letters, lambda data: data.reshape(shape), text)


def expanded(space: Space, term: Term, letter: str, pair: str) -> Term:
    source, letters = space.tensor(term), term.letters.replace(letter, pair)
    text = f"tensor.expand_shape {source} {reassociation(letters, pair)} "
    text += f"output_shape {space.mixed_sizes(letters)} : {source.type} into"
    shape = space.shape(letters)
    return moved(space, source, letters, lambda data: data.reshape(shape), text)


def with_column(space: Space, term: Term, column: Term, in_front: bool) -> Term:
    """Joins one more key to `j`, which becomes `c`."""
    space.sizes["c"] = space.sizes["j"] + 1
    if "j" in space.dynamic:
        space.dynamic.add("c")
    parts = [space.tensor(term), space.tensor(column, term.letters.replace("j", "u"))]
    parts = parts[::-1] if in_front else parts
    axis, letters = term.letters.index("j"), term.letters.replace("j", "c")
    data = np.concatenate([part.data for part in parts], axis)
    result = space.new_tensor(parts[0].element, letters, data)
    result.error = np.concatenate([error_of(part) for part in parts], axis)
    signature = f"({commas([part.type for part in parts])}) -> {result.type}"
    text = f"tensor.concat dim({axis}) {commas(parts)} : {signature}"
    return space.term(space.builder.define(result, text), letters)


def without_column(space: Space, term: Term, in_front: bool) -> Term:
    source, letters = space.tensor(term), term.letters.replace("c", "j")
    axis, offsets = letters.index("j"), [int(c == "j" and in_front) for c in letters]
    text = f"tensor.extract_slice {source}{offsets} {space.mixed_sizes(letters)} "
    text += f"{[1] * len(letters)} : {source.type} to"
    column = 0 if in_front else -1
    return moved(space, source, letters, lambda x: np.delete(x, column, axis), text)
