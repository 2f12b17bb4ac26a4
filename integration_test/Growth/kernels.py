# Ops that are too much for one kernel, or for its parameters.
# RUN: %python %s %t

import numpy as np
from programs import check, integers, names, repeat, tensor


def concat(parts: list[np.ndarray], axis: int, dynamic: set[int]) -> int:
    def spell(array: np.ndarray) -> str:
        return tensor(*("?" if d in dynamic else n for d, n in enumerate(array.shape)))

    want = np.concatenate(parts, axis)
    whole = spell(want)
    arguments = ", ".join(f"%a{n}: {spell(part)}" for n, part in enumerate(parts))
    lines = [
        f"func.func @main({arguments}) -> {whole} {{",
        f"%y = tensor.concat dim({axis}) {names('a', range(len(parts)))}",
        f"  : ({', '.join(map(spell, parts))}) -> {whole}",
        f"%z = arith.muli %y, %y : {whole}",
        f"return %z : {whole} }}",
    ]
    return check(lines, parts, want * want)


assert concat([integers(3, 2) for _ in range(32)], 1, set()) == 1
# One launch for both parts of 32, three copies to their places, and the product.
assert concat([integers(3, 2) for _ in range(65)], 1, set()) == 5
assert concat([integers(3, n % 4) for n in range(20)], 1, {1}) == 1
concat([integers(3, 4 * (n % 3)) for n in range(40)], 1, {0, 1})
concat([integers(n % 3, 5) for n in range(40)], 0, {0})


def pad(body: str, fill: object) -> None:
    x = integers(2, 1, 3, 2, 2)
    t = tensor(*"?????")
    lines = [
        f"func.func @main(%x: {t}, %fill: i32, %n: index) -> {t} {{",
        "%y = tensor.pad %x low[1, 1, %n, 0, 1] high[1, 0, 1, %n, 1] {",
        f"^bb0({names('i', range(5), ': index')}): {body} }} : {t} to {t}",
        f"return %y : {t} }}",
    ]
    want = np.full((4, 2, 6, 4, 4), fill, np.int32)
    want[1:3, 1:, 2:5, :2, 1:3] = x
    assert check(lines, [x, 77, 2], want) == 1


pad("tensor.yield %fill : i32", 77)
pad("%v = arith.index_cast %i4 : index to i32 tensor.yield %v : i32", np.arange(4))


def moves_between_reshapes(step: int) -> None:
    """Each of 9 rounds pads or crops the two halves of a vector."""
    want = x = integers(64)
    lines = ["%fill = arith.constant 77 : i32"]
    for n in range(9):
        half = want.size // 2
        rows, moved = tensor(2, half), tensor(2, half + step)
        move = f"extract_slice %r{n}[0, 1] [2, {half - 1}] [1, 1]"
        if step > 0:
            move = f"""pad %r{n} low[0, 1] high[0, 0] {{
                ^bb0(%i: index, %j: index): tensor.yield %fill : i32 }}"""
        lines.append(f"""%r{n} = tensor.expand_shape %v{n} [[0, 1]]
              output_shape [2, {half}] : {tensor(2 * half)} into {rows}
            %m{n} = tensor.{move} : {rows} to {moved}
            %v{n + 1} = tensor.collapse_shape %m{n} [[0, 1]]
              : {moved} into {tensor(2 * (half + step))}""")
        padded = np.pad(want.reshape(2, -1), ((0, 0), (1, 0)), constant_values=77)
        want = padded[:, 1 - step :].ravel()
    t = tensor(want.size)
    head = f"func.func @main(%v0: {tensor(64)}) -> {t} {{"
    assert 2 <= check([head, *lines, f"return %v9 : {t} }}"], [x], want) <= 3


moves_between_reshapes(1)
moves_between_reshapes(-1)


def wide_sum(count: int) -> None:
    """One op with more tensors than a kernel has parameters, then scalars."""
    t = tensor(4)
    maps = repeat("affine_map<(i) -> (i)>", count)
    lines = [
        f"func.func @main({names('a', range(count), ': ' + t)}, %f: f16, %c: i1)",
        f"-> {t} {{ %y = linalg.generic",
        f'{{indexing_maps = [{maps}], iterator_types = ["parallel"]}}',
        f"ins({names('a', range(1, count))} : {repeat(t, count - 1)}) outs(%a0 : {t})",
        f"{{ ^bb0({names('x', range(1, count), ': i32')}, %s0: i32):",
        *(f"%s{n} = arith.addi %s{n - 1}, %x{n} : i32" for n in range(1, count)),
        f"""%k = arith.fptosi %f : f16 to i32
        %product = arith.muli %s{count - 1}, %k : i32
        %chosen = arith.select %c, %product, %k : i32
        linalg.yield %chosen : i32 }} -> {t}
        return %y : {t} }}""",
    ]
    parts = integers(count, 4)
    assert check(lines, [*parts, -3.0, 1], -3 * parts.sum(0)) == 1


wide_sum(530)


def many_vectors(count: int) -> None:
    """Vectors that together pass the parameters' limit."""
    t, v = tensor(4), "vector<4xi32>"
    lines = [
        f"func.func @main({names('v', range(count), ': ' + v)}) -> {t} {{",
        "%y = tensor.generate { ^bb0(%i: index): %s0 = arith.constant 0 : i32",
        *(
            f"""%e{n} = vector.extract %v{n}[%i] : i32 from {v}
            %s{n + 1} = arith.addi %s{n}, %e{n} : i32"""
            for n in range(count)
        ),
        f"tensor.yield %s{count} : i32 }} : {t}",
        f"return %y : {t} }}",
    ]
    parts = integers(count, 4)
    check(lines, list(parts), parts.sum(0))


many_vectors(280)


def long_switch(count: int, chosen: int) -> None:
    t = tensor(4)
    lines = [
        f"func.func @main(%x: {t}, %n: index) -> {t} {{",
        f"%y = scf.index_switch %n -> {t}",
        *(
            f"""case {n} {{ %k = arith.constant dense<{n}> : {t}
            %z = arith.addi %x, %k : {t} scf.yield %z : {t} }}"""
            for n in range(count)
        ),
        f"default {{ scf.yield %x : {t} }} return %y : {t} }}",
    ]
    x = integers(4)
    assert check(lines, [x, chosen], x + chosen) == 1


long_switch(130, 77)
