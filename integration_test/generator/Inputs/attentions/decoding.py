"""Attention for one query or a few, over keys that may lie in pages."""

from elements import I32, I64, INDEX
from program import Builder, Value

from .algebra import cast, integer, position
from .forward import forward_results
from .operands import (
    Problem,
    for_each_head,
    key_data,
    keys_and_values,
    queries,
    random_problem,
    value_data,
)
from .reshapes import collapsed
from .terms import Nest, Term, divided, without

MOST_PRODUCTS = 4_000_000
KEYS = (17, 64, 100, 128, 200, 256, 300, 512, 513, 777, 1024, 1100, 2048, 3001)


def gathered(pool: Term, page: Term, slot: Term, letters: str) -> Term:
    def emit(nest: Nest) -> Value:
        assert pool.tensor
        at = [
            nest.value(page if c == "p" else slot)
            if c in "ps"
            else nest.index(nest.letters.index(c))
            for c in pool.letters
        ]
        return nest.extract(pool.tensor, at)

    return Term(letters, emit)


def paged_keys_and_values(problem: Problem) -> tuple[Term, Term]:
    space, choose, sizes = problem.space, problem.space.choose, problem.space.sizes
    batch, heads = "b" * ("b" in problem.outer), without(problem.key_outer, "b")
    form = choose.pick(("extract", "floordiv", "whole pages"))
    sizes["s"] = slots = choose.pick((16, 16, 32, 64, 128, 1, 24))
    sizes["n"] = -(-sizes["j"] // slots)
    sizes["p"] = sizes.get("b", 1) * sizes["n"] + choose.below(3)
    if form == "whole pages":
        sizes["j"] = sizes["n"] * slots
    if "j" in space.dynamic:
        space.dynamic |= {"n", "p"}

    shape = space.shape(batch + "n")
    pages = choose.generator().permutation(sizes["p"])[: sizes.get("b", 1) * sizes["n"]]
    table = space.argument(choose.pick((I32, I64)), batch + "n", pages.reshape(shape))
    entries = space.tensor(table)
    if form == "whole pages":
        tokens, entry, slot = "ns", table, position(space, "s", INDEX)
    else:
        j, size = position(space, "j", INDEX), space.constant(INDEX, slots)
        sign = choose.pick("us")
        tokens, slot = "j", integer(space, f"rem{sign}i", j, size)
        entry = divided(entries, batch + "j", "j", slots)
        if form == "extract":
            at = [position(space, c, INDEX) for c in batch]
            at.append(integer(space, f"div{sign}i", j, size))
            entry = space.map(lambda nest, *index: nest.extract(entries, index), *at)
    page = cast(space, entry, INDEX)

    order, terms = choose.pick((f"ps{heads}", f"p{heads}s")), []
    for last, data in (("d", key_data), ("e", value_data)):
        pool = space.argument(problem.element, order + last, data(space, order + last))
        term = gathered(pool, page, slot, batch + heads + tokens + last)
        if form == "whole pages":
            term = collapsed(space, term, "ns", "j")
        terms.append(for_each_head(problem, term))
    return terms[0], terms[1]


def decoding(builder: Builder) -> list[Value]:
    choose = builder.choose
    lengths = {"j": choose.pick(KEYS)}
    if not choose.chance(25):
        lengths["i"] = choose.pick((1, 1, 1, 1, 2, 3, 4, 8, 16))
    problem = random_problem(builder, lengths, MOST_PRODUCTS)
    q = queries(problem)
    if choose.chance(35):
        return forward_results(problem, q, *paged_keys_and_values(problem))
    if problem.sharing == "own" and choose.chance(25):
        # Each query has keys of its own.
        problem.key_outer = problem.rows
    return forward_results(problem, q, *keys_and_values(problem))
