"""Sizes, layouts and data of the queries, keys and values."""

from dataclasses import dataclass
from math import prod

import numpy as np
from choices import Choices
from elements import BF16, F16, F32, Array, Element, require
from program import Builder, Value

from .algebra import narrowed
from .reshapes import collapsed
from .terms import Space, Term, divided, without

HEADS = (16, 16, 32, 32, 32, 64, 64, 64, 64, 128, 128, 8, 20, 40, 72, 80, 96, 192, 256)
WIDE_HEADS = (264, 288, 320, 512)
LENGTHS = (7, 33, 64, 65, 100, 128, 129, 150, 192, 200, 256, 257, 300, 384)
MOST_SCORES = 150_000
MOST_KEY_ELEMENTS = 600_000

# How query heads come by their keys, and the letters before a query's own.
SHARINGS = (
    ("own", ""),
    ("own", "h"),
    ("own", "b"),
    ("own", "bh"),
    ("own", "bh"),
    ("grouped", "hg"),
    ("grouped", "bhg"),
    ("collapsed", "h"),
    ("collapsed", "bh"),
    ("divided", "h"),
    ("divided", "bh"),
    ("shared", "bh"),
    ("broadcast", "bh"),
)


@dataclass
class Problem:
    space: Space
    element: Element
    sharing: str
    # The letters of batch and heads, and those of the keys as they are passed.
    outer: str
    key_outer: str
    # The one way in which the program is not attention, if any.
    miss: str = ""

    @property
    def rows(self) -> str:
        return self.outer + "i" * ("i" in self.space.sizes)


def fit(choose: Choices, sizes: dict[str, int], most_products: int) -> None:
    """Cuts the sizes down, those that span tiles last."""
    depth = max(sizes["d"], sizes["e"])
    while (
        (scores := prod(sizes.get(c, 1) for c in "bhgij")) > MOST_SCORES
        or scores * depth > most_products
        or scores // sizes.get("i", 1) * depth > MOST_KEY_ELEMENTS
    ):
        for floors in ((2, 2, 2, 260, 520), (1, 1, 2, 140, 140), (1, 1, 1, 1, 1)):
            pairs = zip("bhgij", floors, strict=True)
            if large := [c for c, floor in pairs if sizes.get(c, 1) > floor]:
                break
        letter = choose.pick(large)
        sizes[letter] = (sizes[letter] + (sizes[letter] > 2)) * 2 // 3


def random_problem(
    builder: Builder, lengths: dict[str, int], most_products: int
) -> Problem:
    """`lengths` has the number of keys, and of queries if they have a dimension."""
    choose = builder.choose
    builder.most_elements = 2 * MOST_KEY_ELEMENTS
    element = choose.pick((F16, F16, F16, BF16, BF16, F32))
    sharing, outer = choose.pick(SHARINGS)
    require(outer or "i" in lengths)
    repeats = sharing in ("collapsed", "divided")
    sizes = {letter: choose.pick((1, 2, 2, 3, 4)) for letter in outer}
    if repeats or "g" in outer:
        sizes["g"] = choose.pick((2, 2, 3, 4, 8))
    sizes["d"] = choose.pick(WIDE_HEADS if choose.chance(5) else HEADS)
    sizes["e"] = choose.pick(HEADS) if choose.chance(30) else sizes["d"]
    sizes |= lengths
    fit(choose, sizes, most_products // (2 if element is F32 else 1))

    letters = choose.pick(("",) * 7 + ("j", "bij", "bhgijde"))
    dynamic = {c for c in "bhgij" if builder.is_dynamic() or c in letters}
    if builder.is_dynamic() & choose.chance(40) or "d" in letters:
        dynamic |= {"d", "e"}
    key_outer = without(outer, "h" if sharing in ("shared", "broadcast") else "g")
    if repeats:
        sizes["k"], sizes["h"] = sizes["h"], sizes["h"] * sizes["g"]
        dynamic = dynamic - {"g"} | ({"k"} if "h" in dynamic else set())
        key_outer = outer.replace("h", "k")
    return Problem(Space(builder, sizes, dynamic), element, sharing, outer, key_outer)


def random_lengths(choose: Choices) -> dict[str, int]:
    queries = choose.pick(LENGTHS)
    return {"i": queries, "j": queries if choose.chance(45) else choose.pick(LENGTHS)}


def layout(choose: Choices, letters: str) -> str:
    """Sometimes with the tokens before the heads, or after the last dimension."""
    outer, token, last = letters[:-2], letters[-2:-1], letters[-1]
    batch = "b" * ("b" in outer)
    by_token = batch + token + without(outer, "b") + last
    return choose.pick((letters,) * 5 + (by_token,) * 2 + (outer + last + token,))


def small_integers(space: Space, letters: str) -> Array:
    return space.choose.generator().integers(-2, 3, space.shape(letters)) * 1.0


def query_data(space: Space, letters: str) -> Array:
    """Gives exact scores, whose deviation is about two."""
    return small_integers(space, letters) / (1 << space.sizes["d"].bit_length() // 2)


def key_data(space: Space, letters: str) -> Array:
    data = small_integers(space, letters)
    if "j" in letters and space.choose.chance(25):
        # The scores rise or fall along a row, so that the running maximum moves.
        grids: tuple[Array, ...] = np.indices(data.shape, sparse=True)
        j, d = (grids[letters.index(letter)] for letter in "jd")
        trend = j * 16 // space.sizes["j"] * space.choose.pick((4, 16))
        data = np.where(d == 0, trend, data)
    return data


def value_data(space: Space, letters: str) -> Array:
    rng, shape = space.choose.generator(), space.shape(letters)
    data = rng.integers(space.choose.pick((-8, 1)), 9, shape)
    if space.choose.chance(50):
        # With few terms in each sum, one wrong weight stands out from the roundings.
        data *= rng.random(shape) < max(2 / space.sizes["e"], 0.03)
    return data


def for_each_head(problem: Problem, term: Term) -> Term:
    """The keys or values as the contractions read them."""
    space, letters = problem.space, term.letters
    if problem.sharing == "collapsed":
        copies = space.stored(term, letters.replace("k", "kg"))
        return collapsed(space, copies, "kg", "h")
    if problem.sharing == "divided":
        heads = letters.replace("k", "h")
        return divided(space.tensor(term), heads, "h", space.sizes["g"])
    if problem.sharing == "broadcast":
        return space.stored(term, problem.outer + without(letters, problem.outer))
    return term


def queries(problem: Problem) -> Term:
    space = problem.space
    letters = layout(space.choose, problem.rows + "d")
    return space.argument(problem.element, letters, query_data(space, letters))


def keys_and_values(problem: Problem) -> tuple[Term, Term]:
    space, terms = problem.space, []
    for last, data in (("d", key_data), ("e", value_data)):
        letters = layout(space.choose, f"{problem.key_outer}j{last}")
        term = space.argument(problem.element, letters, data(space, letters))
        terms.append(for_each_head(problem, term))
    return terms[0], terms[1]


def delivered(problem: Problem, term: Term) -> Value:
    """A result, which may be narrowed and transposed on its way out."""
    space = problem.space
    if space.choose.chance(50):
        term = narrowed(space, term, problem.element)
    transposes = space.choose.chance(30)
    letters = layout(space.choose, term.letters) if transposes else term.letters
    result = space.tensor(term, letters)
    # An infinity here is a division by zero, whose sign may hang on a rounding.
    require(not np.isinf(result.data).any())
    return result
