"""What front ends write for scans, joins, scatters and counters, and near misses."""

from functools import reduce

import numpy as np
from elements import F16, F32, F64, I8, I32, I64, INDEX, exact_sum, require
from loops import Loops, Subscript
from program import Builder, Value, commas, typed
from scalars import BINARY_OPS, evaluate
from statements import Statements


def window_scan(builder: Builder) -> list[Value]:
    """A reduction over a padded window that is about as long as its axis."""
    choose = builder.choose
    element = choose.pick((I32, F32, F32, F16, I8, I64, F64))
    shape = list(choose.shape(choose.below(3), 12))
    axis, length = choose.below(len(shape) + 1), choose.pick((33, 64, 131, 200, 515))
    require(all(shape))
    shape.insert(axis, length)
    source = builder.fresh(element, shape)
    width = length + choose.pick((0, 0, 0, 0, -1, -1, -2, 1))
    low = choose.pick((0, width - 1, width - 1, width, 5))
    high = max(width - 1 - low, 0)
    floats, integers = (
        ("addf", "maximumf", "minnumf"),
        ("addi", "maxsi", "xori", "muli"),
    )
    op = choose.pick(floats if element.is_float else integers)
    number = choose.pick((0, 0, 0, 1, -2))
    fill = builder.scalar(element, number)
    widths = [(low, high) if dim == axis else (0, 0) for dim in range(source.rank)]
    data = np.pad(source.data, widths, constant_values=fill.data)
    padded = builder.tensor(element, data, source.dynamic)
    lows, highs = (commas(side) for side in zip(*widths, strict=True))
    indices = commas([f"{builder.name()}: index" for _ in shape])
    builder.define(
        padded,
        f"tensor.pad {source} low[{lows}] high[{highs}] {{\n  ^bb0({indices}):\n"
        f"    tensor.yield {typed([fill])}\n  }} : {source.type} to {padded.type}",
    )
    rank = source.rank
    nest = Loops(builder, [*shape, width], [rank])
    at = nest.dims[:rank]
    at[axis] = Subscript(f"d{axis} + d{rank}", at[axis].data + nest.dims[rank].data)
    term = nest.read(padded, at)
    nest.read(builder.empty(element, [width], [source]), nest.dims[rank:])
    start = builder.filled(element, shape, choose.pick((number, number, 1)), [source])
    start = builder.fresh(element, shape) if choose.chance(20) else start
    total = nest.write(start, nest.kept)
    terms = np.concatenate([start.data[..., None], nest.rows(term, nest.kept)], -1)
    sums = reduce(BINARY_OPS[op], np.moveaxis(terms, -1, 0))
    sums = exact_sum(element, terms) if op == "addf" else sums
    return nest.finish([nest.binary(op, total, term)], [element.exact(sums)])


def branching_join(builder: Builder) -> list[Value]:
    """A chain of branches in a body, each of which reads another tensor."""
    choose = builder.choose
    first = builder.source((1, 2, 3))
    require(first.error is None)
    axis, element = choose.below(first.rank), first.element
    pieces, counts = [first], [first.shape[axis]]
    for _ in range(choose.pick((1, 1, 2, 4))):
        counts.append(choose.pick((1, 3, 8, 32, 0)))
        shape = list(first.shape)
        shape[axis] = counts[-1] + choose.chance(10)
        pieces.append(builder.fresh(element, shape))
    is_mirrored = choose.chance(15)
    parts = [p.data.take(range(n), axis) for p, n in zip(pieces, counts, strict=True)]
    parts[-1] = np.flip(parts[-1], axis) if is_mirrored else parts[-1]
    data = np.concatenate(parts, axis)
    nest, code = Loops(builder, data.shape), Statements(builder)
    place = [nest.index(loop).name for loop in range(first.rank)]
    offset, results = code.constant(0), []
    for piece, count in zip(pieces, counts, strict=True):
        whole = piece.shape[axis] == count
        size = code.size(piece, axis) if whole else code.number(count)
        end, at = code.let(f"arith.addi {offset}, {size} : index"), list(place)
        is_last = len(results) == len(pieces) - 1
        if not is_last:
            test = code.let(f"arith.cmpi ult, {place[axis]}, {end} : index")
            results.append(code.let(f"scf.if {test} -> {element} {{"))
        at[axis] = code.let(f"arith.subi {place[axis]}, {offset} : index")
        if is_last and is_mirrored:
            at[axis] = code.let(
                f"arith.subi {code.number(count - 1)}, {at[axis]} : index"
            )
        read = code.let(f"tensor.extract {piece}[{commas(at)}] : {piece.type}")
        code.say(f"scf.yield {read} : {element}")
        code.say("}" if is_last else "} else {")
        offset = end
    for result in results[:0:-1]:
        code.say(f"scf.yield {result} : {element}")
        code.say("}")
    nest.lines += code.lines
    return [nest.store(Value(results[0], element, data), nest.kept)]


def row_scatter(builder: Builder) -> list[Value]:
    """A loop that replaces or updates one row in each trip, or a `tensor.scatter`."""
    choose, code = builder.choose, Statements(builder)
    element = choose.pick((F32, F32, I32, F16, I8))
    rows, count = choose.pick((3, 40, 500)), choose.pick((33, 70, 300, 5))
    # Upstream's verifier rejects a slice of no columns.
    width = max(choose.size(70), 1)
    table, updates = (builder.fresh(element, [n, width]) for n in (rows, count))
    rng, data = choose.generator(), table.data.copy()
    if count <= rows and choose.chance(40):
        places = builder.argument(
            INDEX, rng.permutation(rows)[:count, None], [False] * 2
        )
        table, updates = (builder.cast(v, [False] * 2) for v in (table, updates))
        data[places.data[:, 0]] = updates.data
        text = (
            f"tensor.scatter {updates} into {table}[{places}] scatter_dims([0]) unique"
        )
        kinds = f"({updates.type}, {table.type}, {places.type}) -> {table.type}"
        return code.finish(table, {code.let(f"{text} : {kinds}"): data})
    places = builder.argument(I32, rng.integers(0, rows, count))
    op = choose.pick(("", "add", "add", "sub")) + "if"[element.is_float]
    reads_first_row = choose.chance(15)
    size = code.size(table, 1) if table.is_dynamic(1) else width
    row = f"tensor<{'?' if table.is_dynamic(1) else width}x{element}>"

    def trip(at: list[str], dest: Value) -> str:
        def read(tensor: Value, number: object) -> str:
            part = f"{tensor}[{number}, 0] [1, {size}] [1, 1]"
            return code.let(f"tensor.extract_slice {part} : {tensor.type} to {row}")

        place = code.let(f"tensor.extract {places}[{at[0]}] : {places.type}")
        place = code.let(f"arith.index_cast {place} : i32 to index")
        new = read(updates, at[0])
        if len(op) > 1:
            old = read(dest, 0 if reads_first_row else place)
            new = code.let(f"arith.{op} {old}, {new} : {row}")
        part = f"{dest}[{place}, 0] [1, {size}] [1, 1]"
        return code.let(
            f"tensor.insert_slice {new} into {part} : {row} into {dest.type}"
        )

    bounds = code.constant(0), code.size(updates, 0), code.constant(1)
    for place, new in zip(places.data, updates.data, strict=True):
        old = data[0 if reads_first_row else place]
        data[place] = evaluate(op, element, old, new) if len(op) > 1 else new
    return code.finish(table, {code.nest([bounds], table, trip): data})


def tensor_counter(builder: Builder) -> list[Value]:
    """A loop whose counter, bound and condition are tensors of rank 0."""
    choose, code = builder.choose, Statements(builder)
    source = builder.fresh(I32, choose.shape(choose.pick((0, 1, 2)), 300))
    cell = "tensor<i32>"

    def number(value: int) -> str:
        if choose.chance(30):
            return builder.argument(I32, np.asarray(value)).name
        return code.let(f"arith.constant dense<{value}> : {cell}")

    first, end, step = choose.below(3), choose.below(9), 1 + choose.below(2)
    start, bound, stride = number(first), number(end), number(step)
    i, x, j, y, last, result = (builder.name() for _ in range(6))
    kinds = f"{cell}, {source.type}"
    head = f"scf.while ({i} = {start}, {x} = {source}) : ({kinds}) -> ({kinds})"
    code.say(f"{last}, {result} = {head} {{")
    less = code.let(f"arith.cmpi slt, {i}, {bound} : {cell}")
    less = code.let(f"tensor.extract {less}[] : tensor<i1>")
    code.say(f"scf.condition({less}) {i}, {x} : {kinds}")
    code.say("} do {")
    code.say(f"^bb0({j}: {cell}, {y}: {source.type}):")
    spread = code.let(f"tensor.empty({code.dynamic_sizes(source)}) : {source.type}")
    spread = code.let(
        f"linalg.broadcast ins({j} : {cell}) outs({spread} : {source.type}) "
        f"dimensions = [{commas(range(source.rank))}]"
    )
    more = code.let(f"arith.addi {y}, {spread} : {source.type}")
    after = code.let(f"arith.addi {j}, {stride} : {cell}")
    code.say(f"scf.yield {after}, {more} : {kinds}")
    code.say("}")
    trips = range(first, end, step)
    results = code.finish(source, {result: source.data + sum(trips)})
    results.append(Value(last, I32, np.asarray(first + step * len(trips)), ()))
    return results
