# Control flow with more tensors, uses or levels than are analysed at once.
# RUN: %python %s %t

import numpy as np
from programs import check, integers, names, repeat, tensor

T = tensor(4)
CONSTANTS = [f"%c{n} = arith.constant {n} : index" for n in range(3)]


def rotate(count: int, trips: int) -> None:
    """Each tensor moves on by one place, and every other one is doubled."""
    types = repeat(T, count)
    inits = ", ".join(f"%u{n} = %a{n}" for n in range(count))
    moved = [f"%{'u' if n % 2 else 'd'}{n}" for n in [*range(1, count), 0]]
    lines = [
        f"func.func @main({names('a', range(count), ': ' + T)}, %n: index)",
        f"-> ({types}) {{",
        *CONSTANTS,
        f"%r:{count} = scf.for %i = %c0 to %n step %c2",
        f"iter_args({inits}) -> ({types}) {{",
        *(f"%d{n} = arith.addi %u{n}, %u{n} : {T}" for n in range(0, count, 2)),
        f"scf.yield {', '.join(moved)} : {types} }}",
        f"return {names('r#', range(count))} : {types} }}",
    ]
    x = integers(count, 4)
    want = x.copy()
    for _ in range(trips):
        want[::2] *= 2
        want = np.roll(want, -1, 0)
    check(lines, [*x, 2 * trips], *want)


rotate(70, 0)
rotate(70, 3)


def choose(count: int) -> None:
    """Each result is one of the same two buffers."""
    lines = [
        f"func.func @main(%x: {T}, %k: index) -> ({repeat(T, count)}) {{",
        f"%a = arith.addi %x, %x : {T} %b = arith.muli %x, %x : {T}",
    ]
    for n in range(count):
        lines.append(f"""%n{n} = arith.constant {n} : index
            %c{n} = arith.cmpi slt, %n{n}, %k : index
            %r{n} = scf.if %c{n} -> {T} {{ scf.yield %a : {T} }}
              else {{ scf.yield %b : {T} }}""")
    lines.append(f"return {names('r', range(count))} : {repeat(T, count)} }}")
    x = integers(4)
    check(lines, [x, 5], *(x + x if n < 5 else x * x for n in range(count)))


choose(12)


def read_after_update(count: int) -> None:
    """A store into %x comes between its many reads, in and out of branches."""
    lines = [
        f"func.func @main(%v0: {T}, %c: i1, %s: i32) -> ({T}, {T}) {{",
        *CONSTANTS,
        f"%x = arith.addi %v0, %v0 : {T}",
    ]
    for n in range(count):
        if n == count // 2:
            lines.append(f"%w = tensor.insert %s into %x[%c1] : {T}")
        lines.append(f"""%v{n + 1} = scf.if %c -> {T} {{
            %a = arith.addi %v{n}, %x : {T} scf.yield %a : {T}
            }} else {{ scf.yield %v{n} : {T} }}""")
    lines.append(f"return %v{count}, %w : {T}, {T} }}")
    x = integers(4)
    updated = 2 * x
    updated[1] = 77
    # Without fusion the store is no elementwise op, and may be in place.
    check(lines, [x, 1, 77], x * (1 + 2 * count), updated, flags=["--plain"])
    check(lines, [x, 0, 77], x, updated)


read_after_update(40)


def nest(depth: int) -> None:
    """Only the outermost and the innermost loop take two trips."""
    lines = [
        f"func.func @main(%x: {tensor(8)}) -> {T} {{",
        *CONSTANTS,
        f"%v0 = tensor.extract_slice %x[1] [4] [2] : {tensor(8)} to {T}",
    ]
    for n in range(depth):
        trips = "%c2" if n in (0, depth - 1) else "%c1"
        lines.append(f"""%r{n} = scf.for %i{n} = %c0 to {trips} step %c1
            iter_args(%v{n + 1} = %v{n}) -> {T} {{""")
    lines.append(f"%r{depth} = arith.addi %v{depth}, %v0 : {T}")
    lines += [f"scf.yield %r{n} : {T} }}" for n in range(depth, 0, -1)]
    x = integers(8)
    check([*lines, f"return %r0 : {T} }}"], [x], 5 * x[1::2])


nest(60)
