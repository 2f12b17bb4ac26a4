"""Vectorization, with masks or without, and the rewrites of its result."""

import re
from math import prod

from program import commas

from .interpreter import HANDLE, Drawing
from .script import FUNCTION, Script, call, match, patterns
from .targets import Target

MOST_LANES = 8192
# A contraction has only a mask of this size, and no vector.
MOST_PRODUCTS = 64 * 64 * 64
CHILDREN_OPTIONS = (
    "vectorize_padding",
    "fold_type_extensions_into_contract",
    "disable_multi_reduction_to_contract_patterns",
    "disable_transfer_permutation_map_lowering_patterns",
)


def vectorize_pad(script: Script, target: Target) -> Drawing[bool]:
    # Upstream ignores low padding, and may fold a dynamic pad to its source.
    if not re.search(r"low\[[0, ]*\]", target.op.text) or not all(target.is_bounded):
        return False
    if target.points > MOST_LANES:
        return False
    text = f"transform.structured.vectorize %op vector_sizes {target.bounds} : {HANDLE}"
    return (yield from script.apply("vectorize a pad", f"{target.find}{text}\n"))


def vectorize(script: Script, target: Target) -> Drawing[bool]:
    """Upstream does not check that a dynamic tile fits, so the sizes are bounds."""
    choose = script.choose
    if target.name == "tensor.pad" and target.level == "host" and not target.depth:
        return (yield from vectorize_pad(script, target))
    if not target.is_structured or target.divides or target.sliding:
        return False
    sizes = list(target.bounds)
    if choose.chance(40):
        sizes = [1 << (size - 1).bit_length() for size in sizes]
    # Upstream folds a masked reduction of one lane to its source, not its start.
    if target.reduced and all(sizes[loop] == 1 for loop in target.reduced):
        sizes[target.reduced[0]] = 2
    # Of a generic, upstream's contraction would lose the unsigned casts.
    is_named = target.name not in ("linalg.generic", "linalg.fill")
    contracts = is_named and choose.chance(75)
    if prod(sizes) > (MOST_PRODUCTS if contracts else MOST_LANES):
        return False
    step = "vectorize" + " create_named_contraction" * contracts
    text = f"transform.structured.vectorize %op vector_sizes {sizes}"
    text += " {create_named_contraction}" * contracts
    return (yield from script.apply(step, f"{target.find}{text} : {HANDLE}\n"))


def has_small_vectors(ir: str) -> bool:
    shapes = set(re.findall(r"vector<((?:\d+x)+)(?!i1>)[a-z]", ir))
    return all(prod(map(int, s[:-1].split("x"))) <= MOST_LANES for s in shapes)


def vectorize_children(script: Script) -> Drawing[bool]:
    options = [name for name in CHILDREN_OPTIONS if script.choose.chance(30)]
    # Behind dynamic low padding, upstream writes a whole tile past the end.
    if re.search(r"low\[[^\]]*%", script.ir) and "vectorize_padding" in options:
        options.remove("vectorize_padding")
    step = "vectorize_children_and_apply_patterns"
    text = call("new", f"structured.{step} %function {{{commas(options)}}}")
    return (yield from script.apply(step, FUNCTION + text, has_small_vectors))


def lower_masks(script: Script) -> Drawing[None]:
    for name, percent in (("lower_masked_transfers", 45), ("lower_masks", 25)):
        if "_mask " in script.ir and script.choose.chance(percent):
            yield from script.apply(name, patterns(f"vector.{name}"))


def lower_transfers(script: Script) -> Drawing[bool]:
    """On buffers, this gives vector.load, vector.maskedload and their stores."""
    names = ("cast_away_vector_leading_one_dim", "lower_transfer")
    text = patterns(*(f"vector.{name}" for name in names))
    return (yield from script.apply("lower_transfer", text))


def hoist_subsets(script: Script) -> Drawing[bool]:
    text = match("loops", 'ops{["scf.for"]}')
    text += f"transform.apply_licm to %loops : {HANDLE}\n"
    text += f"transform.loop.hoist_loop_invariant_subsets %loops : {HANDLE}\n"
    return (yield from script.apply("hoist_loop_invariant_subsets", text))
