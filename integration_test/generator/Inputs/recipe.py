"""The choices that make a program, and the program that they make."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import aliasing
import attention
import bodies
import buffers
import chains
import complexes
import contractions
import control
import fusions
import idioms
import integers
import masks
import movement
import nests
import numpy as np
import pointwise
import recurrences
import reductions
import rounding
import sharing
import softmaxes
import sparse
import specials
import tosa
from attentions import decoding, forward, gradients
from choices import Choices
from elements import Unfit
from program import Builder, Program, Value

WEIGHTS = {
    pointwise.elementwise: 10,
    pointwise.whole_tensor_arith: 1,
    pointwise.transpose: 3,
    pointwise.remap: 2,
    pointwise.gather: 2,
    movement.collapse: 3,
    movement.expand: 3,
    movement.extract_slice: 3,
    movement.insert_slice: 2,
    movement.concat: 2,
    movement.pad: 3,
    reductions.reduction: 5,
    reductions.siblings: 1,
    reductions.order_dependent: 1,
    reductions.argmax: 2,
    reductions.normalize: 3,
    reductions.softmax: 1,
    fusions.stored_beside: 3,
    fusions.follows_row: 4,
    fusions.long_reduction: 2,
    fusions.at_extreme: 2,
    fusions.shifted_sum: 1,
    fusions.argmax_by_key: 2,
    fusions.stencil: 3,
    fusions.update_in_place: 3,
    contractions.product: 7,
    contractions.convolution: 4,
    contractions.pooling: 1,
    masks.masked_write: 2,
    masks.masked_reduction: 3,
    masks.masked_contraction: 2,
    masks.masked_buffer_access: 2,
    masks.tiled_map: 4,
    masks.tiled_reduction: 2,
    buffers.mirror_in_place: 1,
    buffers.allocated: 2,
    buffers.update_view: 2,
    buffers.exchange: 1,
    control.iteration: 4,
    control.scalar_loops: 3,
    sharing.shared_reads: 14,
    rounding.shared_product: 4,
    rounding.shared_quotient: 1,
    rounding.shared_approximation: 1,
    aliasing.host_aliases: 7,
    aliasing.block_aliases: 3,
    buffers.histogram: 1,
    softmaxes.near_softmax: 4,
    attention.attention: 8,
    forward.attention_variants: 3,
    decoding.decoding: 2,
    gradients.attention_gradients: 2,
    gradients.attention_training: 1,
    contractions.near_product: 4,
    recurrences.near_argmax: 3,
    recurrences.near_reduction: 3,
    recurrences.folding_loop: 2,
    nests.scalar_nest: 12,
    idioms.window_scan: 2,
    idioms.branching_join: 2,
    idioms.row_scatter: 2,
    idioms.tensor_counter: 1,
    chains.around_a_pad: 2,
    chains.extreme_shape: 1,
    bodies.guarded: 1,
    bodies.digits: 1,
    integers.extreme_integers: 4,
    integers.wide_positions: 3,
    specials.special_floats: 3,
    specials.special_reduction: 1,
    complexes.complex_ops: 2,
    tosa.tosa_reduction: 2,
    tosa.tosa_pooling: 1,
}
SPARSE_WEIGHTS = {
    sparse.sparse_product: 6,
    sparse.sampled_product: 2,
    sparse.sparse_convolution: 1,
    sparse.sparse_map: 4,
    sparse.sparse_reduction: 4,
    sparse.conversion: 3,
    pointwise.elementwise: 4,
}
STEP_COUNTS = (1,) * 9 + (2,) * 8 + (3,) * 4 + (4, 5, 8)
MAKERS = {maker.__name__: maker for maker in WEIGHTS | SPARSE_WEIGHTS}


@dataclass(frozen=True)
class Step:
    """One op, or a small group, whose values' names start with `prefix`."""

    maker: str
    prefix: str
    seed: int
    choices: tuple[int, ...] = ()


@dataclass(frozen=True)
class Recipe:
    steps: tuple[Step, ...]
    dynamic_percent: int
    # The names of the values to return, and of those to take as arguments.
    results: tuple[str, ...]
    cuts: frozenset[str] = frozenset()


def run_step(builder: Builder, step: Step) -> list[Value]:
    """Adds the step's ops and returns its results; none if it is unfit."""
    builder.choose = Choices(step.seed, step.choices)
    builder.prefix, builder.names, builder.pinned = f"{step.prefix}_", 0, None
    builder.most_elements = Builder.most_elements
    lists: list[list[Any]] = [
        builder.pool,
        builder.sparse_pool,
        builder.ops,
        builder.arguments,
    ]
    lengths = [len(items) for items in lists]
    try:
        with np.errstate(all="ignore"):
            results = MAKERS[step.maker](builder)
    except Unfit:
        for items, length in zip(lists, lengths, strict=True):
            del items[length:]
        return []
    # Shrinking changes the number of values before these, but not their names.
    for i, result in enumerate(results):
        builder.rename(result, f"%{step.prefix}{i}")
        (builder.sparse_pool if result.encoding else builder.pool).append(result)
    return results


def random_program(
    seed: int, is_sparse: bool, only: Sequence[str] = ()
) -> tuple[Recipe, Program]:
    """`only` names the makers to draw from, each as often as it is named."""
    weights = SPARSE_WEIGHTS if is_sparse else WEIGHTS
    if only:
        weights = {MAKERS[name]: only.count(name) for name in only}
    rng = random.Random(seed)
    # Dynamic sizes cost several variants of each kernel, of which only one runs.
    builder = Builder(rng.choice((0, 0, 0, 0, 0, 0, 0, 30, 60, 100)))
    steps: list[Step] = []
    made: list[Value] = []
    for prefix in "abcdefgh"[: rng.choice(STEP_COUNTS)]:
        results: list[Value] = []
        while not results:
            (maker,) = rng.choices(list(weights), list(weights.values()))
            step = Step(maker.__name__, prefix, rng.getrandbits(32))
            results = run_step(builder, step)
        steps.append(replace(step, choices=tuple(builder.choose.made)))
        made += results
    returned: list[Value] = []
    for value in reversed(made):
        so_far = builder.finish(returned, frozenset()).text
        if rng.random() < (0.25 if value.name in so_far else 0.8) or not returned:
            returned.append(value)
    names = tuple(value.name for value in returned)
    recipe = Recipe(tuple(steps), builder.dynamic_percent, names)
    return recipe, builder.finish(returned, frozenset())


def build(recipe: Recipe) -> Program | None:
    """None if a step that a result needs has become unfit."""
    builder = Builder(recipe.dynamic_percent)
    made = {v.name: v for step in recipe.steps for v in run_step(builder, step)}
    if not made.keys() >= set(recipe.results):
        return None
    inexact = {name for name, value in made.items() if value.error is not None}
    return builder.finish(
        [made[name] for name in recipe.results], recipe.cuts - inexact
    )
