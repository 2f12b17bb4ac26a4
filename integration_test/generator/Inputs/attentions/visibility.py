"""Which keys a query sees: triangles, windows, lengths and their combinations."""

import numpy as np
from elements import I1, I32, I64, INDEX, Unfit

from .algebra import cast, compare, integer, negated, position
from .operands import Problem
from .terms import Term, uniform

SWAPPED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
OPPOSITE = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt"}


class Conditions:
    """Conditions on the positions of a query and a key, in one integer type."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.space = problem, problem.space
        self.choose = self.space.choose
        self.element = self.choose.pick((INDEX, INDEX, I32, I32, I64))
        self.i, self.j = (position(self.space, c, self.element) for c in "ij")
        self.queries, self.keys = self.space.sizes.get("i", 1), self.space.sizes["j"]

    def number(self, low: int, high: int) -> Term:
        """From `low` to `high`, or extreme. A scalar, or one for a batch or a row."""
        space, choose, rows = self.space, self.choose, self.problem.rows
        letters = choose.pick(("",) * 4 + (rows[:1],) * 3 + (rows[-1:], rows))
        element = self.element
        if (letters and element is INDEX) or choose.chance(20):
            element = choose.pick((I32, I32, I64))
        rng, shape = choose.generator(), space.shape(letters)
        data = np.asarray(rng.integers(low, max(low, high) + 1, shape))
        if choose.chance(25):
            data = np.asarray(data // 64 * 64 + rng.integers(-1, 2, shape))
        if choose.chance(25):
            top, keys = int(element.highest), self.keys
            extremes = [0, 1, -1, -70, keys, keys + 1, keys + 200, 2**31 - 1]
            extremes += [top, top, top - 70, -top - 1, min(2**32 + 5, top)]
            is_extreme = rng.random(shape) < (0.4 if letters else 1)
            data = np.where(is_extreme, rng.choice(extremes, shape), data)
        if letters:
            term = space.argument(element, letters, data)
        else:
            term = space.parameter(element, int(data))
        if element is self.element:
            return term
        return cast(space, term, self.element, choose.chance(15))

    def holds(self, a: Term, relation: str, b: Term, unsigned: bool = False) -> Term:
        unsigned |= self.choose.chance(10)
        if self.choose.chance(30):
            a, relation, b = b, SWAPPED[relation], a
        if self.choose.chance(12):
            opposite = compare(self.space, OPPOSITE[relation], a, b, unsigned)
            return negated(self.space, opposite)
        return compare(self.space, relation, a, b, unsigned)

    def diagonal(self) -> Term:
        """The key that lies at the query's own place."""
        space, spare = self.space, self.keys - self.queries
        kinds = ("start",) * 3 * (self.queries > 16) + ("end", "offset", "offset")
        kind = self.choose.pick(kinds)
        if kind == "start":
            return self.i
        if kind == "end" and "i" in space.sizes:
            keys, queries = (uniform(space.extent(letter)) for letter in "ji")
            offset = cast(space, integer(space, "subi", keys, queries), self.element)
        else:
            offset = self.number(min(spare, 0), max(spare, 70))
        return integer(space, "addi", *self.choose.shuffled([self.i, offset]))

    def causal(self, diagonal: Term) -> Term:
        if self.choose.chance(20):
            distance = integer(self.space, "subi", diagonal, self.j)
            return self.holds(distance, "ge", self.space.constant(self.element, 0))
        return self.holds(self.j, self.choose.pick(("le",) * 5 + ("lt",)), diagonal)

    def window(self, diagonal: Term) -> Term:
        space, width = self.space, self.number(1, max(self.keys * 2 // 3, 2))
        form = self.choose.below(4)
        if form == 0:
            return self.holds(self.j, "gt", integer(space, "subi", diagonal, width))
        if form == 1:
            return self.holds(integer(space, "addi", self.j, width), "ge", diagonal)
        # Unsigned, the one comparison also hides the keys ahead.
        distance = integer(space, "subi", diagonal, self.j)
        return self.holds(distance, "lt", width, unsigned=form == 3)

    def length(self) -> Term:
        relation = self.choose.pick(("lt", "lt", "lt", "le"))
        return self.holds(self.j, relation, self.number(1, self.keys))

    def from_memory(self) -> Term:
        space, rows = self.space, self.problem.rows
        letters = self.choose.pick((rows[-1:], rows[:1], "", rows)) + "j"
        noise = self.choose.generator().random(space.shape(letters))
        return space.argument(I1, letters, noise < self.choose.pick((0.8, 0.1)))

    def draw(self, kind: str) -> list[Term]:
        space, diagonal = self.space, self.diagonal()
        match kind:
            case "causal":
                return [self.causal(diagonal)]
            case "window":
                return [self.window(diagonal)]
            case "sliding":
                return [self.causal(diagonal), self.window(diagonal)]
            case "band":
                edge = integer(space, "addi", diagonal, self.number(0, 100))
                return [self.causal(edge), self.window(diagonal)]
            case "length":
                return [self.length()]
            case "causal length":
                return [self.causal(diagonal), self.length()]
            case "left padding":
                start = self.holds(self.j, "ge", self.number(0, self.keys - 1))
                return [start, self.causal(diagonal)][: 1 + self.choose.chance(50)]
            case "both lengths":
                queries = self.number(self.queries // 2, self.queries)
                return [self.holds(self.i, "lt", queries), self.length()]
            case "prefix":
                return [integer(space, "ori", self.causal(diagonal), self.length())]
            case "streaming":
                first = self.holds(self.j, "lt", self.number(1, 8))
                kept = integer(space, "ori", first, self.window(diagonal))
                return [self.causal(diagonal), kept]
        return [self.from_memory(), self.causal(diagonal)][: 1 + self.choose.chance(50)]


KINDS = (
    *("causal", "causal", "sliding", "length", "causal length") * 2,
    *("window", "band", "left padding", "both lengths"),
    *("prefix", "streaming", "memory"),
)


def visible(problem: Problem, every_row: bool = False) -> list[Term]:
    """Conditions that must all hold. They leave some rows a key, or `every_row`."""
    space, letters = problem.space, problem.rows + "j"
    is_decoding = space.sizes.get("i", 1) <= 16
    least = 1 if every_row else space.choose.pick((0.3,) * 19 + (0,))
    for _ in range(6):
        kind = space.choose.pick(KINDS + ("length",) * 8 * is_decoding)
        parts = Conditions(problem).draw(kind)
        seen = np.all([space.peek(part, letters) for part in parts], 0)
        if seen.any(-1).mean() >= least:
            if len(parts) == 2 and not space.choose.chance(25):
                return [integer(space, "andi", *space.choose.shuffled(parts))]
            return parts
    raise Unfit
