"""Masked vector code: alone, in loops over tiles, and on buffers."""

from collections.abc import Sequence

import numpy as np
from elements import I1, I32, Array, exact_sum, require
from program import Builder, Value, commas
from reductions import random_combiner
from scalars import evaluate
from statements import buffer_type, random_op
from vectors import Vector, VectorStatements, combining_kind, masked_fold, vector_type


def place(
    code: VectorStatements, tensor: Value, shape: Sequence[int]
) -> tuple[str, Array]:
    """An origin in the tensor, and each lane's flat position, or -1 outside."""
    require(tensor.data.size)
    origin = [
        min(code.choose.pick((0, 0, 0, 1, 4, n // 2, n - 2)) % n, n - 1)
        for n in tensor.shape
    ]
    at = np.indices(shape) + np.reshape(origin, [-1] + [1] * len(shape))
    inside = (tensor.shape > at.T).all(-1).T
    flat = np.ravel_multi_index(tuple(at), tensor.shape, mode="clip")
    return commas([code.number(n) for n in origin]), np.where(inside, flat, -1)


def masked_read(code: VectorStatements, tensor: Value) -> Vector:
    shape = code.lanes(tensor.rank, 256)
    origin, at = place(code, tensor, shape)
    padding = code.padding(tensor.element)
    masks = [code.any_mask(shape) for _ in range(code.choose.pick((1, 1, 1, 2, 0)))]
    on = np.all([at >= 0, *[mask.data for mask in masks]], 0)
    data = np.where(on, tensor.data.ravel()[at], padding.data)
    names = [mask.name for mask in masks]
    if masks and code.choose.chance(25):
        passthru = code.any_vector(tensor.element, shape)
        names[0] += f", {passthru}"
        data = np.where(masks[0].data, data, passthru.data)
    kind = vector_type(shape, tensor.element)
    op = f"vector.transfer_read {tensor}[{origin}], {padding}"
    name = code.transfer(op, f": {tensor.type}, {kind}", kind, shape, names)
    return Vector(name, tensor.element, data)


def masked_write(builder: Builder) -> list[Value]:
    code, source = VectorStatements(builder), builder.source((1, 2, 2, 3))
    vector, dest = (
        masked_read(code, source),
        builder.operand(source.element, source.shape),
    )
    shape = vector.data.shape
    origin, at = place(code, dest, shape)
    masks = [code.any_mask(shape) for _ in range(code.choose.pick((1, 1, 1, 2)))]
    on = np.all([at >= 0, *[mask.data for mask in masks]], 0)
    data = dest.data.copy()
    data.flat[at[on]] = vector.data[on]
    op = f"vector.transfer_write {vector}, {dest}[{origin}]"
    types = f": {vector.type}, {dest.type}"
    name = code.transfer(op, types, dest.type, shape, [mask.name for mask in masks])
    return code.finish(dest, {name: data})


def masked_reduction(builder: Builder) -> list[Value]:
    code = VectorStatements(builder)
    vector = masked_read(code, builder.source((1, 2, 2, 3)))
    shape, element = vector.data.shape, vector.element
    axes = [axis for axis in range(len(shape)) if not code.choose.chance(35)]
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    start = code.any_vector(element, [shape[axis] for axis in kept])
    mask, op = code.any_mask(shape), random_combiner(builder, element)
    rows, on = (
        array.transpose(kept + axes).reshape([*start.data.shape, -1])
        for array in (vector.data, mask.data)
    )
    text = f"<{combining_kind(op)}>, {vector}, {start}"
    if len(shape) == 1 and axes and code.choose.chance(60):
        text = f"vector.reduction {text} : {vector.type} into {start.type}"
    else:
        text = f"vector.multi_reduction {text} {axes} : {vector.type} to {start.type}"
    name = code.masked(mask.name, shape, text, start.type)
    return code.store_whole(
        Vector(name, element, masked_fold(op, element, start.data, rows, on))
    )


def masked_contraction(builder: Builder) -> list[Value]:
    code = VectorStatements(builder)
    lhs = masked_read(code, builder.source((2,)))
    orders = ["".join(code.choose.shuffled(dims)) for dims in ("mk", "kn", "mn")]
    sizes = dict(zip(orders[0], lhs.data.shape, strict=True)) | {
        "n": code.lanes(1, 8)[0]
    }
    rhs, start = (
        code.any_vector(lhs.element, [sizes[d] for d in o]) for o in orders[1:]
    )
    mask = code.any_mask([sizes[dim] for dim in "mnk"])
    a, b, c = (
        vector.data.transpose([order.index(dim) for dim in usual])
        for vector, order, usual in zip(
            (lhs, rhs, start), orders, ("mk", "nk", "mn"), strict=True
        )
    )
    products = lhs.element.exact(np.where(mask.data, a[:, None] * b, 0))
    data = exact_sum(lhs.element, np.concatenate([c[..., None], products], -1))
    maps = commas([f"affine_map<(m, n, k) -> ({commas(order)})>" for order in orders])
    text = (
        f"vector.contract {{indexing_maps = [{maps}], "
        'iterator_types = ["parallel", "parallel", "reduction"]} '
        f"{lhs}, {rhs}, {start} : {lhs.type}, {rhs.type} into {start.type}"
    )
    name = code.masked(mask.name, mask.data.shape, text, start.type)
    return code.store_whole(
        Vector(name, lhs.element, data if orders[2] == "mn" else data.T)
    )


class Tiles(VectorStatements):
    """Reads and writes of a tile that may hang over the end of its tensor."""

    def __init__(self, builder: Builder, source: Value) -> None:
        super().__init__(builder)
        self.tile = self.lanes(source.rank)
        self.ends = [self.size(source, axis) for axis in range(source.rank)]

    def left(self, at: Sequence[str], clamped: bool) -> list[str]:
        return [
            self.let(
                f"affine.min affine_map<(i)[n] -> ({size}, n - i)>({index})[{end}]"
                if clamped
                else f"arith.subi {end}, {index} : index"
            )
            for index, end, size in zip(at, self.ends, self.tile, strict=True)
        ]

    def access(
        self,
        op: str,
        types: str,
        result: str,
        left: Sequence[str],
        order: Sequence[int],
        holes: str = "",
    ) -> str:
        """The tensor's dimension `i` is the tile's `order[i]`."""
        shape = [self.tile[axis] for axis in order]
        masks, attributes = [holes] * bool(holes), []
        if not self.choose.chance(25):
            masks.append(self.create_mask([left[axis] for axis in order], shape))
            attributes.append(f"in_bounds = [{commas(['true'] * len(shape))}]")
        dims = [f"d{axis}" for axis in order]
        attributes.append(
            f"permutation_map = affine_map<({commas(dims)}) -> ({commas(sorted(dims))})>"
        )
        return self.transfer(
            op, f"{{{commas(attributes)}}} : {types}", result, shape, masks
        )

    def read(
        self,
        tensor: Value,
        at: Sequence[str],
        left: Sequence[str],
        order: Sequence[int] = (),
    ) -> str:
        order = order or range(tensor.rank)
        kind = vector_type(self.tile, tensor.element)
        origin = commas([at[axis] for axis in order])
        op = f"vector.transfer_read {tensor}[{origin}], {self.padding(tensor.element)}"
        return self.access(op, f"{tensor.type}, {kind}", kind, left, order)

    def ranges(self) -> list[tuple[str, str, str]]:
        zero = self.constant(0)
        return [
            (zero, end, self.constant(n))
            for end, n in zip(self.ends, self.tile, strict=True)
        ]


def tiled_map(builder: Builder) -> list[Value]:
    choose, source = builder.choose, builder.source((1, 1, 2, 2, 3))
    code, element = Tiles(builder, source), source.element
    axes = list(range(source.rank))
    order = choose.shuffled(axes) if choose.chance(25) else axes
    other = builder.operand(element, [source.shape[axis] for axis in order])
    dest = builder.operand(element, source.shape)
    holes = builder.operand(I1, source.shape) if choose.chance(20) else None
    op, updates = random_op(builder, element), choose.chance(40)
    kind = vector_type(code.tile, element)

    def compute(
        at: list[str], left: list[str], target: Value, origin: list[str]
    ) -> str:
        a = code.read(source, at, left)
        b = (
            code.read(target, origin, left)
            if updates
            else code.read(other, at, left, order)
        )
        mask = code.read(holes, at, left) if holes else ""
        result = code.let(f"arith.{op} {a}, {b} : {kind}")
        write = f"vector.transfer_write {result}, {target}[{commas(origin)}]"
        return code.access(
            write, f"{kind}, {target.type}", target.type, left, axes, mask
        )

    def on_slice(at: list[str], shared: Value) -> tuple[str, str, str]:
        left = code.left(at, clamped=True)
        window = f"[{commas(at)}] [{commas(left)}] {[1] * source.rank}"
        part = builder.tensor(element, dest.data, [True] * source.rank)
        code.say(
            f"{part} = tensor.extract_slice {shared}{window} : {dest.type} to {part.type}"
        )
        return (
            compute(at, left, part, [code.constant(0)] * source.rank),
            part.type,
            window,
        )

    if choose.chance(50):
        name = code.forall(
            code.ends, code.tile, dest, on_slice, choose.pick(("", "", "block"))
        )
    else:
        clamped = choose.chance(50)
        name = code.nest(
            code.ranges(),
            dest,
            lambda at, t: compute(at, code.left(at, clamped), t, at),
        )
    second = dest.data if updates else other.data.transpose(np.argsort(order))
    data = evaluate(op, element, source.data, second)
    return code.finish(
        dest, {name: np.where(holes.data, data, dest.data) if holes else data}
    )


def tiled_reduction(builder: Builder) -> list[Value]:
    """A loop along the rows carries a tile of partial results."""
    source = builder.source((1, 2, 2))
    code, element = Tiles(builder, source), source.element
    op, dest = (
        random_combiner(builder, element),
        builder.operand(element, source.shape[:-1]),
    )
    whole, kind = vector_type(code.tile, element), vector_type(code.tile[:-1], element)
    *outer, (zero, end, step) = code.ranges()

    def along_rows(at: list[str], target: Value) -> str:
        where = f"{target}[{commas(at)}]"
        start = code.let(
            f"vector.transfer_read {where}, {code.padding(element)} : {target.type}, {kind}"
            if at
            else f"tensor.extract {where} : {target.type}"
        )
        index, carried = builder.name(), builder.name()
        total = code.let(
            f"scf.for {index} = {zero} to {end} step {step} iter_args({carried} = {start}) -> {kind} {{"
        )
        left = code.left([*at, index], code.choose.chance(50))
        tile = code.read(source, [*at, index], left)
        text = f"vector.multi_reduction <{combining_kind(op)}>, {tile}, {carried} [{len(at)}] : {whole} to {kind}"
        more = code.masked(code.create_mask(left, code.tile), code.tile, text, kind)
        code.say(f"scf.yield {more} : {kind}")
        code.say("}")
        return code.let(
            f"vector.transfer_write {total}, {where} : {kind}, {target.type}"
            if at
            else f"tensor.insert {total} into {where} : {target.type}"
        )

    data = masked_fold(op, element, dest.data, source.data, np.asarray(True))
    return code.finish(dest, {code.nest(outer, dest, along_rows): data})


def masked_buffer_access(builder: Builder) -> list[Value]:
    """Moves lanes within a buffer, by each pair of ops that name their places."""
    code, source = VectorStatements(builder), builder.source((1,))
    size, element = source.data.size, source.element
    (count,) = code.lanes(1, max(size, 1))
    require(count <= size)
    buffer, kind, data = code.to_buffer(source), buffer_type(source), source.data.copy()
    vector = code.any_vector(element, [count])
    for ops in (
        ("maskedload", "expandload", "gather"),
        ("maskedstore", "compressstore", "scatter"),
    ):
        op, mask = code.choose.pick(ops), code.any_mask([count])
        first = min(code.choose.pick((0, 1, 4, size)), size - count)
        where, types = f"{buffer}[{code.number(first)}]", kind
        at = first + (np.arange(count) if op == ops[0] else np.cumsum(mask.data) - 1)
        if op == ops[2]:
            rng = np.random.default_rng(code.choose.random.getrandbits(32))
            at = rng.choice(np.arange(first, size), count, replace=False)
            keys = code.load_whole(builder.declare(builder.tensor(I32, at - first)))
            where, types = f"{where}[{keys}]", f"{kind}, {keys.type}"
        text = f"vector.{op} {where}, {mask}, {vector} : {types}, {mask.type}, {vector.type}"
        if "maskedload" in ops:
            lanes = np.where(mask.data, data[at], vector.data)
            vector = Vector(code.let(f"{text} into {vector.type}"), element, lanes)
        else:
            code.say(text)
            data[at[mask.data]] = vector.data[mask.data]
    return code.finish(source, {code.to_tensor(buffer, source): data})
