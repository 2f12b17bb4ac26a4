"""Scores, and the scales, soft caps, biases and masks that make logits of them."""

from dataclasses import dataclass

import numpy as np
from elements import F32, I32, INDEX
from inexact import error_of
from program import Value

from .algebra import (
    cast,
    commuted,
    exact_contract,
    floating,
    integer,
    position,
    select,
)
from .operands import Problem
from .terms import Nest, Term, without

SCALES = (0.125, 0.088, 0.3, 0.5, 0.7, 0.7, 1, 1.1, 1.7, 3, -0.7)
FILLS = (-np.inf,) * 10 + (-1e9, -1e9, -1e30, -1e4, F32.lowest)


@dataclass
class Logits:
    term: Term
    scores: Term
    # What the gradients need: the scale, and the soft cap's `tanh`.
    scale: Term | None
    tanh: Term | None


def bias(problem: Problem) -> Term:
    space, choose, rows = problem.space, problem.space.choose, problem.rows
    rng = choose.generator()
    if choose.chance(50):
        letters = choose.pick((rows, rows[-1:], rows[-2:], rows[:1], "")) + "j"
        element = choose.pick((F32, problem.element))
        noise = rng.normal(choose.pick((0, 0, 0, -20, 50)), 1, space.shape(letters))
        term = space.argument(element, letters, noise)
        return space.map(lambda nest, x: nest.resized(x, F32), term)
    # ALiBi: a slope for each head, times the distance from the query.
    element, heads = choose.pick((INDEX, I32)), without(problem.outer, "b")
    i, j = (position(space, letter, element) for letter in "ij")
    distance = cast(space, integer(space, "subi", j, i), F32)
    if choose.chance(40):
        distance = floating(space, "arith.negf", floating(space, "math.absf", distance))
    slopes = 2 ** -rng.uniform(2, 8, space.shape(heads))
    if heads:
        slope = space.argument(F32, heads, slopes)
    else:
        slope = space.parameter(F32, float(slopes))
    return space.map(fusible_product, distance, slope)


def fusible_product(nest: Nest, a: Value, b: Value) -> Value:
    """The add that follows may take it unrounded."""
    product = nest.rounded("arith.mulf", a, b)
    product.error = error_of(product) + 2 * F32.epsilon * abs(product.data)
    return product


def plus_fill(nest: Nest, logit: Value, fill: Value) -> Value:
    total = nest.rounded("arith.addf", logit, fill)
    # Such a fill absorbs a small logit, however that was rounded.
    absorbs = (fill.data <= -1e9) & (abs(logit.data) < 30)
    total.error = np.where(absorbs, 0, error_of(total))
    return total


def masked(problem: Problem, term: Term, seen: Term, fill: float) -> Term:
    space, choose = problem.space, problem.space.choose
    if choose.chance(20):
        seen = space.stored(seen)
    hidden = space.constant(F32, fill)
    if not choose.chance(30):
        return select(space, seen, term, hidden)
    if choose.chance(25):
        data = np.where(space.peek(seen, seen.letters), 0, fill)
        addend = space.argument(F32, seen.letters, data)
    else:
        addend = select(space, seen, space.constant(F32, 0), hidden)
    return space.map(
        plus_fill, term, space.stored(addend) if choose.chance(50) else addend
    )


def logits_of(problem: Problem, q: Term, k: Term, masks: list[Term]) -> Logits:
    space, choose, rows = problem.space, problem.space.choose, problem.rows
    letters = rows[:-1] + "j" + rows[-1] if choose.chance(6) else rows + "j"
    term = scores = exact_contract(space, q, k, letters)
    number, is_capped = choose.pick(SCALES), choose.chance(18)
    if number > 0 and not is_capped and choose.chance(10):
        for seen in masks:
            term = masked(problem, term, seen, -np.inf)
        masks = []

    scale = tanh = None
    if choose.chance(12):
        term = floating(space, "arith.divf", term, space.parameter(F32, 1 / number))
        scale = space.constant(F32, number)
    elif not choose.chance(10):
        scale = space.parameter(F32, number)
        term = commuted(space, "arith.mulf", term, scale)
    if is_capped:
        height = choose.pick((2, 5, 30, 50))
        cap = space.parameter(F32, height)
        if choose.chance(50):
            term = floating(space, "arith.divf", term, cap)
        else:
            term = floating(space, "arith.mulf", term, space.constant(F32, 1 / height))
        tanh = floating(space, "math.tanh", term)
        term = commuted(space, "arith.mulf", tanh, cap)
    if choose.chance(28):
        term = commuted(space, "arith.addf", term, bias(problem))
    fill = choose.pick(FILLS)
    for seen in masks:
        term = masked(problem, term, seen, fill)
    return Logits(space.stored(term), scores, scale, tanh)
