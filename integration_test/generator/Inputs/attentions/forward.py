"""Attention's forward pass, with its row statistics as further results."""

from dataclasses import dataclass

import numpy as np
import softmaxes
from elements import F32, I1, require
from inexact import error_of, finite
from program import Builder, Value

from . import row_statistics
from .algebra import (
    cast,
    commuted,
    contract,
    floating,
    fold,
    narrowed,
    power,
    select,
)
from .logits import Logits, logits_of
from .operands import (
    Problem,
    delivered,
    keys_and_values,
    layout,
    queries,
    random_lengths,
    random_problem,
)
from .reshapes import with_column, without_column
from .row_statistics import Statistics
from .terms import Nest, Term, without
from .visibility import visible

MOST_PRODUCTS = 12_000_000
MISSES = (
    *row_statistics.MISSES,
    "weights returned",
    "weights returned",
    "logits returned",
    "values from the log-sum-exp",
)


@dataclass
class Forward:
    output: Term
    # None after `linalg.softmax`.
    statistics: Statistics | None
    # The weights in `f32`, unless the division comes last.
    weights: Term | None
    # The second contraction's operand.
    narrow_weights: Term


def named_softmax(problem: Problem, logits: Term, axis: str) -> Term:
    space, letters = problem.space, logits.letters
    tensor = space.tensor(logits)
    top, error = tensor.data.max(letters.index(axis), keepdims=True), error_of(tensor)
    drift = error[tensor.data + error > top - 150].max(initial=0)
    require(drift < 0.01)
    drift = 1.01 * drift + (2.0**-18 if problem.element.bits == 16 else 0)
    source = softmaxes.Logits(tensor, letters, tensor, drift)
    empty = space.empty(F32, letters)
    return space.term(softmaxes.named(space.builder, source, axis, empty), letters)


def random_dropout(problem: Problem) -> Term:
    """Which weights are kept."""
    space, rows = problem.space, problem.rows
    letters = space.choose.pick((rows, rows, rows[-1:])) + "j"
    noise = space.choose.generator().random(space.shape(letters))
    return space.argument(I1, letters, noise < 0.8)


def dropped(problem: Problem, term: Term, kept: Term) -> Term:
    space, choose = problem.space, problem.space.choose
    if choose.chance(60):
        term = commuted(space, "arith.mulf", term, space.parameter(F32, 1.25))
    if not choose.chance(45):
        return select(space, kept, term, space.constant(F32, 0))
    if choose.chance(50):
        factor = cast(space, kept, F32, unsigned=True)
    else:
        factor = space.argument(F32, kept.letters, space.peek(kept, kept.letters) != 0)
    return commuted(space, "arith.mulf", term, factor)


def narrowed_early(problem: Problem, weights: Term, undropped: Term) -> Term:
    """Rounds the weights at any scale that a running maximum may give them."""
    space, to, rows = problem.space, problem.element, problem.rows
    if to is F32:
        return space.stored(weights)
    # Such a maximum makes a row's greatest weight one, which coarsens the subnormals.
    excess = np.maximum(finite(space.peek(undropped, rows + "j")).max(-1) - 1, 0)

    def emit(nest: Nest, weight: Value) -> Value:
        require(not (abs(weight.data) > 30_000).any())
        row = tuple(nest.dim(letter).data for letter in rows)
        error = error_of(weight) + 2 * to.epsilon * to.tiny * excess[row] + F32.tiny
        return nest.resized(Value(weight.name, F32, weight.data, error=error), to)

    return space.stored(space.map(emit, weights))


def shifted_values(problem: Problem, v: Term, statistics: Statistics) -> Term:
    """Values that cannot be read before every row is finished."""
    space, lse = problem.space, statistics.log_sum_exp
    over = without(lse.letters, without(v.letters, "j"))
    shift = fold(space, "maxnumf", lse, over, 0) if over else lse
    wide = space.map(lambda nest, x: nest.resized(x, F32), v)
    term = narrowed(space, floating(space, "arith.addf", wide, shift), problem.element)
    require((abs(space.peek(term, term.letters)) < 1000).all())
    return term


def attend(
    problem: Problem, logits: Logits, v: Term, kept: Term | None, may_sink: bool
) -> Forward:
    space, choose = problem.space, problem.space.choose
    term, axis, sink = logits.term, "j", None
    in_front = choose.chance(25)
    if may_sink and choose.chance(20):
        heads = without(problem.outer, "b")
        noise = choose.generator().normal(2, 3, space.shape(heads))
        sink = space.argument(F32, heads, noise)
        if choose.chance(35) and not problem.miss.endswith(("queries", "row")):
            term, axis, sink = with_column(space, term, sink, in_front), "c", None

    form = choose.pick(("first",) * 3 + ("last",) * 4 + ("logarithm",) * 2 + ("named",))
    statistics = None
    if form == "named" and not sink and not problem.miss:
        weights = named_softmax(problem, term, axis)
    else:
        statistics = Statistics(problem, term, logits.scores, axis, sink)
        if form == "last" and "j" not in statistics.total.letters:
            weights = statistics.powers
        elif form == "logarithm":
            weights = statistics.from_log_sum_exp()
        else:
            weights = statistics.divide(statistics.powers)
        if choose.chance(50):
            # Reading it here puts its ops before the second contraction.
            _ = statistics.log_sum_exp
        if problem.miss == "values from the log-sum-exp":
            v = shifted_values(problem, v, statistics)
    divides_last = statistics is not None and weights is statistics.powers

    if axis == "c":
        weights = without_column(space, weights, in_front)
    if problem.miss == "weights returned" or choose.chance(50):
        weights = space.stored(weights)
    thinned = dropped(problem, weights, kept) if kept else weights
    narrow = narrowed_early(problem, thinned, weights)
    output = contract(space, narrow, v, layout(choose, problem.rows + "e"))
    if statistics and divides_last:
        return Forward(statistics.divide(output), statistics, None, narrow)
    return Forward(output, statistics, weights, narrow)


def merged(problem: Problem, output: Term, lse: Term) -> Term:
    """The output's share when it is joined with the attention over other keys."""
    space, rows = problem.space, problem.rows
    noise = space.choose.generator().normal(4, 3, space.shape(rows))
    top = floating(space, "arith.maximumf", lse, space.argument(F32, rows, noise))
    gap = floating(space, "arith.subf", lse, top)
    share = power(space, "math.exp", gap, F32)
    return commuted(space, "arith.mulf", output, share)


def statistic_results(problem: Problem, statistics: Statistics) -> list[Value]:
    space, choose = problem.space, problem.space.choose
    terms = [statistics.log_sum_exp] if choose.chance(60) else []
    if statistics.maximum and choose.chance(25):
        terms.append(statistics.maximum)
    if problem.miss != "sum from memory" and choose.chance(25):
        terms.append(statistics.total)
    if choose.chance(15):
        lse = statistics.log_sum_exp
        term = floating(space, "arith.mulf", lse, space.constant(F32, np.log(2)))
        if choose.chance(50) and not (abs(space.peek(lse, lse.letters)) > 1e20).any():
            term = fold(space, "addf", term, lse.letters[-1], 0)
        terms.append(term)
    return [
        space.tensor(term, term.letters[:: -1 if choose.chance(10) else 1])
        for term in terms
    ]


def forward_results(problem: Problem, q: Term, k: Term, v: Term) -> list[Value]:
    space, choose = problem.space, problem.space.choose
    if choose.chance(25):
        problem.miss = choose.pick(MISSES)
    masks = visible(problem) if choose.chance(75) else []
    logits = logits_of(problem, q, k, masks)
    kept = None
    if choose.chance(14):
        kept = visible(problem)[0] if choose.chance(25) else random_dropout(problem)
    forward = attend(problem, logits, v, kept, may_sink=True)

    output, results = forward.output, []
    if forward.statistics:
        lse = forward.statistics.log_sum_exp
        if "j" not in lse.letters and choose.chance(10):
            output = merged(problem, output, lse)
        if choose.chance(65):
            results = statistic_results(problem, forward.statistics)
    if problem.miss == "weights returned":
        weights = choose.pick((forward.weights, None)) or forward.narrow_weights
        results.append(space.tensor(weights))
    if problem.miss == "logits returned":
        results.append(space.tensor(logits.term))
    # A program always returns its last value.
    return [*choose.shuffled(results), delivered(problem, output)]


def attention_variants(builder: Builder) -> list[Value]:
    problem = random_problem(builder, random_lengths(builder.choose), MOST_PRODUCTS)
    return forward_results(problem, queries(problem), *keys_and_values(problem))
