"""Ops on terms, with bounds on their errors. Floats are computed in `f32`."""

import numpy as np
from elements import F32, I1, INDEX, Element, require
from inexact import error_of, finite, folded, summing_error
from program import Value, commas

from .terms import Nest, Space, Term, union, without


def floating(space: Space, op: str, *operands: Term) -> Term:
    return space.map(lambda nest, *values: nest.rounded(op, *values), *operands)


def commuted(space: Space, op: str, a: Term, b: Term) -> Term:
    return floating(space, op, *((b, a) if space.choose.chance(25) else (a, b)))


def integer(space: Space, op: str, a: Term, b: Term) -> Term:
    return space.map(lambda nest, x, y: nest.binary(op, x, y), a, b)


def cast(space: Space, term: Term, to: Element, unsigned: bool = False) -> Term:
    """Of an integer."""
    return space.map(lambda nest, x: nest.cast(x, to, unsigned), term)


def position(space: Space, letter: str, element: Element) -> Term:
    """Zero along a letter that the program does not have."""
    if letter not in space.sizes:
        return space.constant(element, 0)
    index = Term(letter, lambda nest: nest.index(nest.letters.index(letter)))
    return index if element is INDEX else cast(space, index, element)


def compare(space: Space, relation: str, a: Term, b: Term, other: bool = False) -> Term:
    return space.map(lambda nest, x, y: nest.compare(relation, x, y, other), a, b)


def negated(space: Space, condition: Term) -> Term:
    return integer(space, "xori", condition, space.constant(I1, 1))


def select(space: Space, condition: Term, a: Term, b: Term) -> Term:
    if space.choose.chance(15):
        condition, a, b = negated(space, condition), b, a
    return space.map(Nest.select, condition, a, b)


def power(space: Space, op: str, exponent: Term, weights: Element) -> Term:
    """An `exp` or `exp2` whose result is on its way to `weights`."""
    # Rescaling against a running maximum costs some roundings.
    slack = 16 * F32.epsilon + (2.0**-18 if weights.bits == 16 else 0)

    def emit(nest: Nest, x: Value) -> Value:
        error = error_of(x)
        require(not (x.data > 40).any())
        # The bound is of first order, so it holds only for small errors.
        require(not ((error > 0.01) & (x.data + error > -150)).any())
        return nest.rounded(op, Value(x.name, F32, x.data, error=1.01 * error + slack))

    return space.map(emit, exponent)


def narrowed(space: Space, term: Term, to: Element) -> Term:
    """Rounds as written, so only a value near a tie keeps an error."""

    def emit(nest: Nest, x: Value) -> Value:
        require(not (abs(x.data) > 30_000).any())
        data, error = to.convert(x.data), error_of(x)
        result = nest.emit(to, data, f"arith.truncf {x} : f32 to {to}")
        low, high = to.convert(x.data - error), to.convert(x.data + error)
        result.error = finite(np.maximum(high - data, data - low)) + F32.tiny
        return result

    return term if to is F32 else space.map(emit, term)


def fold(space: Space, op: str, term: Term, over: str, start: float | Term) -> Term:
    letters, source = without(term.letters, over), space.tensor(term)
    if isinstance(start, Term):
        first = space.tensor(start, letters)
    else:
        first = space.filled(F32, letters, start)
    result = folded(space.builder, op, (source, term.letters), letters, first)
    if op == "addf":
        result.error = error_of(result) + error_of(first) + F32.tiny
    else:
        # The error of an element far below the maximum does not count.
        axes = tuple(term.letters.index(letter) for letter in over)
        highest = np.fmax.reduce(source.data + error_of(source), axes)
        result.error = finite(np.fmax(highest, first.data) - result.data)
    return space.term(result, letters)


def contract(space: Space, left: Term, right: Term, letters: str) -> Term:
    is_named = space.choose.chance(40)
    if is_named or not space.choose.chance(25):
        left, right = space.stored(left), space.stored(right)
    else:
        left = space.stored(left)
    nest = space.nest(letters, without(union([left, right]), letters))
    a, b = nest.value(left), nest.value(right)
    factors = [nest.resized(value, F32) for value in (a, b)]
    total = nest.write(space.filled(F32, letters, 0), nest.kept)
    product = nest.emit(F32, 0, f"arith.mulf {commas(factors)} : f32")
    yielded = nest.emit(F32, 0, f"arith.addf {total}, {product} : f32")

    x, dx = (nest.spread(data, left.letters) for data in (a.data, error_of(a)))
    y, dy = (nest.spread(data, right.letters) for data in (b.data, error_of(b)))
    formula = f"{left.letters},{right.letters}->{letters}"
    # `linalg.contract` wants each summed letter in both operands.
    is_named &= set(left.letters) ^ set(right.letters) <= set(letters)
    named = f"linalg.contract indexing_maps = [{commas(nest.maps)}]" * is_named
    (result,) = nest.finish([yielded], [np.einsum(formula, x, y)], named)
    error = np.einsum(formula, dx + summing_error(nest, F32) * abs(x), abs(y) + dy)
    if dy.any():
        error = error + np.einsum(formula, abs(x), dy)
    result.error = finite(error) + F32.tiny
    return space.term(result, letters)


def exact_contract(space: Space, left: Term, right: Term, letters: str) -> Term:
    """Of small multiples of a power of two, whose sums do not round."""
    result = contract(space, left, right, letters)
    tensor = space.tensor(result)
    # A scale that follows may be fused, applied later, or joined with log2(e).
    tensor.error = 4 * F32.epsilon * abs(tensor.data) + F32.tiny
    return result
