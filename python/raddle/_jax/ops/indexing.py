"""Reads and updates at places that data decide. No place fails: it is clamped or skipped."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

from jax import lax
from jax.extend.core import ClosedJaxpr

from ..._linalg import scatters, shapes
from ..._linalg.elements import BOOL, INDEX
from ..._linalg.function import Tensor
from ..._linalg.scalars import Index, Scalar, constant, select
from ..._linalg.shapes import ZERO
from ..grids import Grid, find_counters, find_grid
from ..lowering import lower_scalars
from ..registry import Main, Result, lowers
from ..types import is_key
from .views import take_window

Mode = lax.GatherScatterMode
# Takes the old element and the update's. None stands for the update's.
Combiner = Callable[[Scalar, Scalar], Scalar] | None
# Rewriting this many elements takes no longer than the launches of a scatter.
REWRITTEN_ELEMENTS = 1 << 20


class Window(NamedTuple):
    """Where it starts after clamping, and whether it fitted without."""

    starts: list[Scalar]
    fits: Scalar


def join(conditions: Sequence[Scalar]) -> Scalar:
    open = [x for x in conditions if x.number is not True]
    return reduce(Scalar.__and__, open) if open else constant(True, BOOL)


def clamp(start: Scalar, last: int) -> tuple[Scalar, Scalar]:
    if start.number is not None:
        known = min(max(int(start.number), 0), last)
        return constant(known, INDEX), constant(known == int(start.number), BOOL)
    place = start.max(0).min(min(last, start.type.highest))
    return place.to(INDEX) if last else ZERO, place.equals(start)


def place_window(x: Tensor, sizes: Sequence[int], starts: dict[int, Scalar]) -> Window:
    """It starts at 0 in a dimension that `starts` lacks."""
    clamped = {d: clamp(start, x.shape[d] - sizes[d]) for d, start in starts.items()}
    return Window(
        [clamped[d][0] if d in clamped else ZERO for d in range(x.rank)],
        join([fits for _, fits in clamped.values()]),
    )


def offset(starts: Index, at: Index) -> list[Scalar]:
    return [i + start for i, start in zip(at, starts, strict=True)]


def list_offsets(starts: Index) -> list[Any]:
    """For a slice, which needs the host to know them."""
    return [x if x.number is None else int(x.number) for x in starts]


def read_window(
    main: Main, x: Tensor, starts: Index, sizes: list[int], is_on_host: bool
) -> Tensor:
    if is_on_host:
        return take_window(main, x, list_offsets(starts), sizes)
    places = [ZERO if size == 1 else None for size in sizes]

    def read(at: Index) -> Scalar:
        own = [i if zero is None else zero for i, zero in zip(at, places, strict=True)]
        return x[offset(starts, own)]

    return main.generate(sizes, read)


def rewrite(
    x: Tensor,
    part: Tensor,
    find: Callable[[Index], Window],
    combine: Combiner,
) -> Tensor:
    """All of `x`, with `part` in the window that `find` gives for each place."""

    def read(at: Index) -> Scalar:
        (starts, fits), within = find(at), list(at)
        conditions = [fits]
        for dim, size in enumerate(part.shape):
            if size != x.shape[dim]:
                distance = at[dim] - starts[dim]
                within[dim] = distance.max(0).min(size - 1) if size > 1 else ZERO
                conditions.append(within[dim].equals(distance))
        new = combine(x[at], part[within]) if combine else part[within]
        return select(join(conditions), new, x[at])

    return x.function.generate(x.shape, read)


def is_rewritten(x: Tensor, part: Tensor) -> bool:
    """An argument is copied in any case."""
    limit = max(REWRITTEN_ELEMENTS, 4 * math.prod(part.shape))
    return math.prod(x.shape) <= limit or x in x.function.arguments or not x.is_stored


def update_window(
    main: Main,
    x: Tensor,
    part: Tensor,
    window: Window,
    combine: Combiner,
    is_on_host: bool,
) -> Tensor:
    starts, fits = window
    if part.is_empty or fits.number is False:
        return x
    if not is_on_host and is_rewritten(x, part):
        return rewrite(x, part, lambda _: window, combine)
    if not is_on_host:
        return scatters.scatter(
            x,
            part.shape,
            lambda at: offset(starts, at),
            lambda at, old: combine(old, part[at]) if combine else part[at],
            None if fits.number else lambda _: fits,
        )
    new = part
    if combine or not fits.number:
        old = read_window(main, x, starts, part.shape, True)

        def update(at: Index) -> Scalar:
            element = combine(old[at], part[at]) if combine else part[at]
            return element if fits.number else select(fits, element, old[at])

        new = main.generate(part.shape, update)
    if new.shape == x.shape:
        return new
    return shapes.insert_slice(x, new, list_offsets(starts), [1] * x.rank)


@lowers("dynamic_slice")
def dynamic_slice(out: Result, x: Tensor, *starts: Tensor) -> Tensor:
    window = place_window(x, out.shape, {d: s[[]] for d, s in enumerate(starts)})
    is_on_host = all(map(out.function.is_on_host, starts))
    return read_window(out.function, x, window.starts, out.shape, is_on_host)


@lowers("dynamic_update_slice")
def dynamic_update_slice(
    out: Result, x: Tensor, part: Tensor, *starts: Tensor
) -> Tensor:
    window = place_window(x, part.shape, {d: s[[]] for d, s in enumerate(starts)})
    is_on_host = all(map(out.function.is_on_host, starts))
    window = window._replace(fits=join([]))
    return update_window(out.function, x, part, window, None, is_on_host)


class Addressing:
    """What gathers and scatters share: a window of `x` for each row of `indices`.

    The windows are a tensor with `shape`, in which `window_dims` walk one window. A
    window has one element in the `dropped` dimensions of `x`, and in the `paired` ones,
    which are also dimensions of `indices`.
    """

    def __init__(
        self, x: Tensor, indices: Tensor, shape: list[int], numbers: Sequence[Any]
    ) -> None:
        window_dims, dropped, self.mapped, paired, partners = numbers
        self.x, self.indices = x, indices
        self.paired = dict(zip(paired, partners, strict=True))
        kept = [d for d in range(x.rank) if d not in dropped and d not in paired]
        self.walked = dict(zip(kept, window_dims, strict=True))
        self.row_dims = [d for d in range(len(shape)) if d not in window_dims]
        self.sizes = [
            shape[self.walked[d]] if d in self.walked else 1 for d in range(x.rank)
        ]
        self.is_single = math.prod(indices.shape[:-1]) == 1

    def find(self, row: Index, clamps: bool) -> Window:
        starts = {
            dim: self.indices[[*row, constant(number, INDEX)]]
            for number, dim in enumerate(self.mapped)
        }
        window = place_window(self.x, self.sizes, starts)
        return window._replace(fits=join([])) if clamps else window

    def locate(self, at: Index, clamps: bool) -> Window:
        """The element of `x` that stands at `at` among the windows."""
        row = [at[d] for d in self.row_dims]
        starts, fits = self.find(row, clamps)
        steps = {d: at[own] for d, own in self.walked.items()}
        steps |= {d: row[own] for d, own in self.paired.items()}
        places = [steps[d] + x if d in steps else x for d, x in enumerate(starts)]
        return Window(places, fits)


def get_fill(out: Result, fill_value: Any) -> Any:
    """A key outside has all bits set."""
    if is_key(out.step.outputs[0].aval.dtype):
        return -1
    return 0 if fill_value is None else fill_value


@lowers("gather")
def gather(
    out: Result,
    x: Tensor,
    indices: Tensor,
    *,
    dimension_numbers: Any,
    mode: Any,
    fill_value: Any,
) -> Tensor:
    main, clamps = out.function, mode not in (Mode.FILL_OR_DROP, Mode.ONE_HOT)
    addressing = Addressing(x, indices, out.shape, dimension_numbers)
    fill = constant(get_fill(out, fill_value), out.type)
    if x.is_empty:
        return main.hold(fill, out.shape)
    if addressing.is_single and main.is_on_host(indices):
        starts, fits = addressing.find([ZERO] * (indices.rank - 1), clamps)
        window = read_window(main, x, starts, addressing.sizes, True)
        window = shapes.reshape(window, out.shape)
        return window if fits.number else window.map(lambda e: select(fits, e, fill))

    def read(at: Index) -> Scalar:
        place, fits = addressing.locate(at, clamps)
        return x[place] if fits.number else select(fits, x[place], fill)

    return out.generate(read)


def gather_part(updates: Tensor, shape: list[int], dims: dict[int, int]) -> Tensor:
    """`dims` gives the new place of each dimension that is longer than 1."""
    return updates.function.generate(
        shape,
        lambda at: updates[
            [at[dims[d]] if d in dims else ZERO for d in range(updates.rank)]
        ],
    )


def update_grid(
    main: Main, addressing: Addressing, updates: Tensor, grid: Grid, combine: Combiner
) -> Tensor | None:
    """As a slice with strides, if the windows lie inside and apart."""
    x, dims = addressing.x, {own: dim for dim, own in addressing.walked.items()}
    starts, sizes, steps = [0] * x.rank, list(addressing.sizes), [1] * x.rank
    for dim, start in zip(addressing.mapped, grid.starts, strict=True):
        starts[dim] = start
    for row_dim, (part, step) in grid.steps.items():
        dim, own = addressing.mapped[part], addressing.row_dims[row_dim]
        if sizes[dim] != 1:
            return None
        dims = {old: new for old, new in dims.items() if new != dim} | {own: dim}
        sizes[dim], steps[dim] = updates.shape[own], step
    for start, size, step, whole in zip(starts, sizes, steps, x.shape, strict=True):
        if start < 0 or start + (size - 1) * step >= whole:
            return None
    new = gather_part(updates, sizes, dims)
    if combine:
        old, given = take_window(main, x, starts, sizes, steps), new
        new = x.function.generate(sizes, lambda at: combine(old[at], given[at]))
    return shapes.insert_slice(x, new, starts, steps)


@lowers(*(f"scatter{kind}" for kind in ("", "-add", "-max", "-min", "-mul", "-sub")))
def scatter(
    out: Result,
    x: Tensor,
    indices: Tensor,
    updates: Tensor,
    *,
    update_jaxpr: Any,
    update_consts: Any,
    dimension_numbers: Any,
    mode: Any,
) -> Tensor:
    if updates.is_empty:
        return x
    main, clamps = out.function, mode == Mode.CLIP
    addressing = Addressing(x, indices, updates.shape, dimension_numbers)
    combine: Combiner = None
    if update_jaxpr:
        rule = lower_scalars(ClosedJaxpr(update_jaxpr, update_consts), out.place)
        combine = lambda old, new: rule(old, new)[0]  # noqa: E731

    rows = indices.shape[:-1]
    if addressing.is_single:
        window = addressing.find([ZERO] * len(rows), clamps)
        part = shapes.reshape(updates, addressing.sizes)
        return update_window(main, x, part, window, combine, main.is_on_host(indices))
    grid = None if addressing.paired else find_grid(out.step.inputs[1])
    if grid and (updated := update_grid(main, addressing, updates, grid, combine)):
        return updated

    batches = {own: dim for dim, own in addressing.paired.items()}
    for number, own in find_counters(out.step.inputs[1]).items():
        dim = addressing.mapped[number]
        if (x.shape[dim], addressing.sizes[dim]) == (rows[own], 1):
            batches.setdefault(own, dim)
    if is_rewritten(x, updates) and all(
        own in batches or size == 1 for own, size in enumerate(rows)
    ):
        # One window for each member of a batch, as under vmap or in `x.at[arange(n), i]`.
        walked = addressing.walked.items()
        dims = {own: dim for dim, own in walked if dim not in batches.values()}
        dims |= {addressing.row_dims[own]: dim for own, dim in batches.items()}
        sizes = enumerate(addressing.sizes)
        shape = [x.shape[d] if d in batches.values() else n for d, n in sizes]

        def find(at: Index) -> Window:
            row = [at[batches[d]] if d in batches else ZERO for d in range(len(rows))]
            return addressing.find(row, clamps)

        return rewrite(x, gather_part(updates, shape, dims), find, combine)

    # Raddle makes a scatter parallel if its places come from memory.
    indices.store()
    # Each row of indices is one update of a whole window.
    order = [*addressing.row_dims, *addressing.walked.values()]

    def restore(at: Index) -> Index:
        return [at[order.index(dim)] for dim in range(updates.rank)]

    def update(at: Index, old: Scalar) -> Scalar:
        return combine(old, updates[restore(at)]) if combine else updates[restore(at)]

    return scatters.scatter(
        x,
        [updates.shape[dim] for dim in order],
        lambda at: addressing.locate(restore(at), clamps).starts,
        update,
        None if clamps else lambda at: addressing.locate(restore(at), False).fits,
    )
