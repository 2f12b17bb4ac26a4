"""Attention's dQ, dK and dV, from a log-sum-exp or beside the forward pass."""

from dataclasses import dataclass

import numpy as np
from elements import F32, require
from program import Builder, Value

from .algebra import (
    commuted,
    contract,
    exact_contract,
    floating,
    fold,
    narrowed,
    power,
    select,
)
from .forward import attend, dropped, random_dropout
from .logits import Logits, logits_of
from .operands import (
    Problem,
    delivered,
    keys_and_values,
    layout,
    queries,
    random_lengths,
    random_problem,
    small_integers,
)
from .reshapes import expanded
from .row_statistics import at_another_row
from .terms import Term, without
from .visibility import visible

MOST_PRODUCTS = 6_000_000
MISSES = (
    "weights returned",
    "dS returned",
    "dS summed",
    "delta from the weights",
    "delta from the weights",
    "delta along queries",
    "delta of another row",
    "log-sum-exp of another row",
    "another dO",
    "other keys",
)


@dataclass
class Saved:
    """What the forward pass leaves to the backward one."""

    q: Term
    k: Term
    v: Term
    logits: Logits
    masks: list[Term]
    kept: Term | None


def zeroed(problem: Problem, term: Term, masks: list[Term]) -> Term:
    for seen in masks:
        term = select(problem.space, seen, term, problem.space.constant(F32, 0))
    return term


def output_gradient(problem: Problem) -> Term:
    space = problem.space
    letters = layout(space.choose, problem.rows + "e")
    return space.argument(problem.element, letters, small_integers(space, letters) / 4)


def row_delta(problem: Problem, p: Term, dp: Term, output: Term, do: Term) -> Term:
    space, choose, rows = problem.space, problem.space.choose, problem.rows
    if problem.miss in ("delta from the weights", "delta along queries"):
        over = "i" if problem.miss == "delta along queries" else "j"
        return fold(space, "addf", commuted(space, "arith.mulf", p, dp), over, 0)
    if choose.chance(20):
        products = space.peek(output, rows + "e") * space.peek(do, rows + "e")
        delta = space.argument(F32, rows, products.sum(-1))
    elif choose.chance(40):
        wide = (space.map(lambda n, x: n.resized(x, F32), t) for t in (output, do))
        delta = fold(space, "addf", floating(space, "arith.mulf", *wide), "e", 0)
    else:
        delta = contract(space, output, do, rows)
    if problem.miss == "delta of another row":
        return at_another_row(problem, delta)
    return delta


def summed_over_queries(problem: Problem, left: Term, right: Term, like: Term) -> Term:
    """dK or dV, also summed over the query heads that share a key head."""
    space, choose = problem.space, problem.space.choose
    tail = "j" + without(like.letters, problem.outer + "j")
    shared = without(problem.outer, like.letters)
    if shared and choose.chance(50):
        letters = layout(choose, without(problem.outer, shared) + tail)
        return contract(space, left, right, letters)
    term = contract(space, left, right, layout(choose, problem.outer + tail))
    if "k" in problem.key_outer:
        term, shared = expanded(space, term, "h", "kg"), "g"
    elif problem.sharing == "broadcast":
        shared = "h"
    return fold(space, "addf", term, shared, 0) if shared else term


def backward(
    problem: Problem, saved: Saved, p: Term, output: Term, narrow_p: Term | None = None
) -> list[Value]:
    space, choose, element = problem.space, problem.space.choose, problem.element
    logits, do, p = saved.logits, output_gradient(problem), space.stored(p)
    require(np.isfinite(space.tensor(p).data).all())
    if not narrow_p:
        thinned = dropped(problem, p, saved.kept) if saved.kept else p
        narrow_p = narrowed(space, thinned, element)

    def value_gradient() -> Term:
        right = output_gradient(problem) if problem.miss == "another dO" else do
        return summed_over_queries(problem, narrow_p, right, saved.v)

    early_dv = value_gradient() if choose.chance(50) else None
    dp = exact_contract(space, do, saved.v, logits.scores.letters)
    if saved.kept:
        dp = dropped(problem, dp, saved.kept)
    delta = row_delta(problem, p, dp, output, do)
    ds = commuted(space, "arith.mulf", p, floating(space, "arith.subf", dp, delta))
    if choose.chance(25):
        ds = zeroed(problem, ds, saved.masks)
    if logits.tanh:
        square = floating(space, "arith.mulf", logits.tanh, logits.tanh)
        slope = floating(space, "arith.subf", space.constant(F32, 1), square)
        ds = commuted(space, "arith.mulf", ds, slope)
    late_scale = logits.scale if choose.chance(30) else None
    if logits.scale and not late_scale:
        ds = commuted(space, "arith.mulf", ds, logits.scale)
    narrow_ds = space.stored(narrowed(space, ds, element))

    results = []
    for name in choose.shuffled("qkv")[: choose.pick((3, 3, 3, 3, 2, 1))]:
        if name == "v":
            term = early_dv or value_gradient()
        elif name == "k":
            term = summed_over_queries(problem, narrow_ds, saved.q, saved.k)
        else:
            k = keys_and_values(problem)[0] if problem.miss == "other keys" else saved.k
            term = contract(space, narrow_ds, k, layout(choose, problem.rows + "d"))
        if late_scale and name != "v":
            term = commuted(space, "arith.mulf", term, late_scale)
        results.append(delivered(problem, term))
    require(all(np.isfinite(result.data).all() for result in results))

    if problem.miss == "weights returned":
        results.insert(0, space.tensor(p))
    elif problem.miss == "dS returned":
        results.insert(0, space.tensor(narrow_ds))
    elif problem.miss == "dS summed":
        # As for the gradient of a bias.
        results.insert(0, space.tensor(fold(space, "addf", ds, problem.rows[0], 0)))
    return results


def random_saved(builder: Builder, trains: bool) -> tuple[Problem, Saved, list[Term]]:
    """Also gives the masks that the logits lack, which must follow the `exp`."""
    choose = builder.choose
    problem = random_problem(builder, random_lengths(choose), MOST_PRODUCTS)
    if choose.chance(25):
        problem.miss = choose.pick(MISSES)
    q, (k, v) = queries(problem), keys_and_values(problem)
    masks = visible(problem, every_row=trains) if choose.chance(75) else []
    is_late = not trains and choose.chance(35)
    logits = logits_of(problem, q, k, [] if is_late else masks)
    kept = random_dropout(problem) if choose.chance(8) else None
    return problem, Saved(q, k, v, logits, masks, kept), masks if is_late else []


def attention_gradients(builder: Builder) -> list[Value]:
    problem, saved, late_masks = random_saved(builder, trains=False)
    space, choose, rows = problem.space, builder.choose, problem.rows
    base = "2" * choose.chance(15)
    unit = np.log(2) if base else 1

    x = space.peek(saved.logits.term, rows + "j") * unit
    for seen in late_masks:
        x = np.where(space.peek(seen, rows + "j"), x, -np.inf)
    exact = np.logaddexp.reduce(x, -1)
    # A row that sees no key has weights of zero, as long as this is not -inf.
    exact = np.where(np.isneginf(exact), choose.pick((0, np.inf)), exact)
    formula = f"{rows}j,{saved.v.letters}->{rows}e"
    values = space.peek(saved.v, saved.v.letters)
    data = np.einsum(formula, np.exp(x - exact[..., None]), values)
    output = space.argument(problem.element, rows + "e", data)
    lse = space.argument(F32, rows, exact / unit)
    if problem.miss == "log-sum-exp of another row":
        lse = at_another_row(problem, lse)
    elif choose.chance(15):
        lse = expanded(space, lse, "i", "iu")

    exponent = floating(space, "arith.subf", saved.logits.term, lse)
    p = power(space, f"math.exp{base}", exponent, problem.element)
    return backward(problem, saved, zeroed(problem, p, late_masks), output)


def attention_training(builder: Builder) -> list[Value]:
    """The forward and backward passes, which share their scores."""
    problem, saved, _ = random_saved(builder, trains=True)
    space, choose = problem.space, builder.choose
    forward = attend(problem, saved.logits, saved.v, saved.kept, may_sink=False)
    output = forward.output
    if choose.chance(60):
        output = narrowed(space, output, problem.element)
    output = space.stored(output)
    require(np.isfinite(space.tensor(output).data).all())

    p, narrow_p = forward.weights, None
    if forward.statistics and (not p or choose.chance(50)):
        p = forward.statistics.from_log_sum_exp()
    elif choose.chance(50):
        narrow_p = forward.narrow_weights
    assert p
    return [*backward(problem, saved, p, output, narrow_p), space.tensor(output)]
