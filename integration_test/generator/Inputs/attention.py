"""Two contractions around a softmax, or around something that is nearly one."""

import math

import numpy as np
from elements import BF16, F16, F32, Array, require
from inexact import RoundingLoops, contracted
from program import Builder, Value
from softmaxes import HUGE, weights_of

HEADS = (16, 32, 64, 64, 8, 1, 3, 20, 36, 40, 72, 80, 96, 128, 128, 160, 192, 256, 264)


def random_sizes(builder: Builder) -> dict[str, int]:
    """Batch, grouped heads, queries, keys, and the heads of the keys and the values."""
    choose = builder.choose
    sizes = {"b": choose.pick((1, 2, 3)), "g": choose.pick((1, 2, 4))}
    sizes["d"] = choose.pick(HEADS)
    sizes["e"] = choose.pick(HEADS) if choose.chance(50) else sizes["d"]
    if choose.chance(12):
        sizes["d"], sizes["e"] = (choose.pick(HEADS[-5:-1]) for _ in "de")
    sizes["i"] = choose.size(130)
    sizes["j"] = sizes["i"] if choose.chance(25) else choose.size(1100)
    if choose.chance(20):
        sizes["j"] = choose.pick((128, 256, 384, 768))
    require(all(sizes.values()))
    return sizes


def attention(builder: Builder) -> list[Value]:
    choose, element = (
        builder.choose,
        builder.choose.pick((F16, F16, F16, BF16, BF16, F32)),
    )
    sizes, rng = random_sizes(builder), choose.generator()
    outer = choose.pick(("", "", "b", "b", "bg"))
    batch = outer[:1]
    dynamic = {letter: builder.is_dynamic() for letter in "bij"}
    dynamic["d"] = dynamic["e"] = builder.is_dynamic() & choose.chance(10)

    def shape(letters: str) -> list[int]:
        return [sizes[letter] for letter in letters]

    def argument(letters: str, data: Array) -> tuple[Value, str]:
        flags = [dynamic.get(letter, False) for letter in letters]
        return builder.argument(element, data, flags), letters

    def start(letters: str, like: list[Value]) -> Value:
        return builder.filled(F32, shape(letters), choose.pick((0,) * 9 + (2,)), like)

    queries = choose.pick((f"{outer}id", f"{outer}id", f"i{outer}d", f"{outer}di"))
    keys = choose.pick((f"{batch}jd", f"{batch}dj", f"j{batch}d"))
    values = choose.pick((f"{batch}je", f"{batch}je", f"{batch}ej", f"j{batch}e"))
    scores = f"{outer}ji" if choose.chance(8) else f"{outer}ij"
    result = choose.pick((f"{outer}ie", f"{outer}ie", f"i{outer}e", f"{outer}ei"))
    require(np.prod(shape(scores)) <= 100_000)

    # Small integers times a power of two give exact scores.
    q, k = (rng.integers(-2, 3, shape(letters)) * 1.0 for letters in (queries, keys))
    centre = choose.pick((0, 0, 0, -20, -20, 40, -300, HUGE, HUGE))
    if centre == HUGE:
        unit = 2.0**13 if element is F16 else 2.0 ** choose.pick((17, 13, 22, 22))
        q, k = q * unit, k * unit
    elif centre:
        unit = 2.0 ** round(math.log2(abs(centre) / sizes["d"] / 16))
        q, k = (q + 4) * unit, (k + 4) * np.sign(centre)
    else:
        q = q / 2.0 ** np.floor(np.log2(sizes["d"]) / 2)
    left, right = argument(queries, q), argument(keys, k)
    first = start(scores, [left[0], right[0]])
    require(centre != HUGE or not first.data.any())
    exact = contracted(builder, left, right, scores, first)
    exact.error = None

    weights, *others = weights_of(builder, exact, scores, element)
    right = argument(values, rng.integers(choose.pick((-8, 1)), 9, shape(values)))
    first = start(result, [left[0], right[0]])
    output = contracted(builder, (weights, scores), right, result, first)
    if element is not F32 and choose.chance(25):
        nest = RoundingLoops(builder, [(output, result)], result)
        require(not (abs(output.data) > 30_000).any())
        output = nest.stored(nest.resized(nest.leaves[0], element))
    return [*others, output]
