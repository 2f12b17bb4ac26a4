"""A softmax's maximum, powers, sum and log-sum-exp, and near misses of them."""

from functools import cached_property

import numpy as np
from elements import F32, require

from .algebra import commuted, compare, floating, fold, power, select
from .operands import Problem
from .reshapes import expanded
from .terms import Term, divided

MISSES = (
    "maximum along queries",
    "maximum of another row",
    "maximum of the scores",
    "sum along queries",
    "sum of another row",
    "sum of other powers",
    "sum from memory",
    "logarithm to another base",
)


def at_another_row(problem: Problem, statistic: Term) -> Term:
    space, letters = problem.space, statistic.letters
    tensor = space.tensor(statistic)
    if space.sizes.get("i") == space.sizes["j"] and "j" not in letters:
        crossed = letters.replace("i", "j")
        return Term(
            crossed, lambda nest: nest.read(tensor, [*map(nest.subscript, crossed)])
        )
    return divided(tensor, letters, problem.rows[-1], 2)


class Statistics:
    """`axis` is the letter of the keys. A `sink` is one more logit of each row."""

    def __init__(
        self, problem: Problem, logits: Term, scores: Term, axis: str, sink: Term | None
    ) -> None:
        self.problem, self.space = problem, problem.space
        self.logits, self.axis, self.sink = logits, axis, sink
        space, choose = self.space, self.space.choose
        self.base = "2" * choose.chance(15)
        self.keeps_dims = choose.chance(50 if space.broadcasts else 15)

        data = space.tensor(logits).data
        is_small = data.max() < 10 and not ((data < -30) & (data > -1e3)).any()
        self.maximum: Term | None = None
        if not (is_small and choose.chance(15)):
            is_unscaled = problem.miss == "maximum of the scores" and axis == "j"
            self.maximum = self.row_maximum(scores if is_unscaled else logits)
        self.shifted = self.less_maximum(logits)
        self.powers = space.stored(self.exp(self.shifted))
        self.total = self.row_sum()

    def exp(self, exponent: Term) -> Term:
        return power(self.space, f"math.exp{self.base}", exponent, self.problem.element)

    def less_maximum(self, term: Term) -> Term:
        if not self.maximum:
            return term
        top = self.maximum
        if self.problem.miss == "maximum of another row" and term is self.logits:
            top = at_another_row(self.problem, top)
        return floating(self.space, "arith.subf", term, top)

    def reduced(self, op: str, term: Term, start: float | Term, miss: str) -> Term:
        if self.problem.miss == miss:
            require(not isinstance(start, Term))
            return fold(self.space, op, term, self.problem.rows[-1], start)
        result = fold(self.space, op, term, self.axis, start)
        if not self.keeps_dims:
            return result
        last = result.letters[-1]
        return expanded(self.space, result, last, last + "u")

    def row_maximum(self, source: Term) -> Term:
        space, choose = self.space, self.space.choose
        op = choose.pick(("maximumf", "maximumf", "maxnumf"))
        start: float | Term = choose.pick((-np.inf,) * 9 + (F32.lowest, -1e30, 0))
        if self.sink and choose.chance(40):
            start = self.sink
        top = self.reduced(op, source, start, "maximum along queries")
        if self.sink and start is not self.sink and not choose.chance(10):
            top = commuted(space, "arith.maximumf", top, self.sink)
        elif choose.chance(25):
            floor = space.constant(F32, choose.pick((-np.inf, -np.inf, -1e30, 0)))
            top = commuted(space, "arith.maximumf", top, floor)
        elif choose.chance(15):
            is_empty = compare(space, "eq", top, space.constant(F32, -np.inf))
            top = select(space, is_empty, space.constant(F32, 0), top)
        return space.stored(top)

    def row_sum(self) -> Term:
        space, choose, miss = self.space, self.space.choose, self.problem.miss
        powers = self.powers
        if miss == "sum from memory":
            rows = self.problem.rows
            noise = choose.generator().uniform(1, 9, space.shape(rows))
            return space.argument(F32, rows, noise)
        if miss == "sum of other powers":
            half = space.constant(F32, 0.5)
            powers = self.exp(floating(space, "arith.mulf", self.shifted, half))
        share = self.exp(self.less_maximum(self.sink)) if self.sink else None
        start = share if share and "j" not in share.letters and choose.chance(25) else 0
        total = self.reduced("addf", powers, start, "sum along queries")
        if share and start is not share:
            total = space.stored(commuted(space, "arith.addf", total, share))
        # Where a power may or may not underflow, no sum may hang on it.
        sums = space.tensor(total).data
        require(not ((sums > 0) & (sums < 1e-15)).any())
        if not sums.all():
            exponents = space.peek(self.shifted, self.logits.letters)
            require(not ((exponents < -60) & (exponents > -400)).any())
        if miss == "sum of another row":
            return at_another_row(self.problem, total)
        return total

    @cached_property
    def log_sum(self) -> Term:
        base = self.base
        if self.problem.miss == "logarithm to another base":
            base = "" if base else "2"
        return floating(self.space, f"math.log{base}", self.total)

    @cached_property
    def log_sum_exp(self) -> Term:
        if not self.maximum:
            return self.space.stored(self.log_sum)
        term = commuted(self.space, "arith.addf", self.maximum, self.log_sum)
        return self.space.stored(term)

    def divide(self, term: Term) -> Term:
        """By the sum, which may be kept from zero."""
        space, choose, divisor = self.space, self.space.choose, self.total
        one = space.constant(F32, 1)
        if choose.chance(10):
            op = choose.pick(("arith.addf", "arith.maximumf"))
            guard = space.constant(F32, choose.pick((1e-6, 1e-9, 0.01, 1)))
            divisor = commuted(space, op, divisor, guard)
        elif choose.chance(8):
            is_zero = compare(space, "eq", divisor, space.constant(F32, 0))
            divisor = select(space, is_zero, one, divisor)
        if choose.chance(30):
            inverse = floating(space, "arith.divf", one, divisor)
            return commuted(space, "arith.mulf", term, inverse)
        return floating(space, "arith.divf", term, divisor)

    def from_log_sum_exp(self) -> Term:
        """The weights, with no division."""
        space = self.space
        # A row's NaNs need not reach the result if its log-sum-exp is -inf.
        require(space.peek(self.total, self.total.letters).all())
        if space.choose.chance(35):
            return self.exp(floating(space, "arith.subf", self.shifted, self.log_sum))
        return self.exp(floating(space, "arith.subf", self.logits, self.log_sum_exp))
