# Tuple reductions, branches and narrow elements, in several layouts.
# RUN: %python %s %t

import numpy as np
from staged import read, run

rng = np.random.default_rng(0)

ARGMAX = """
    %numbers = arith.index_cast %places : !places to !tile
    %most, %at = raddle.reduce %tile, %numbers along [DIM] : !tile, !tile -> FOLDED, FOLDED {
    ^bb0(%a: i32, %i: i32, %b: i32, %j: i32):
      %greater = arith.cmpi sgt, %a, %b : i32
      %equal = arith.cmpi eq, %a, %b : i32
      %earlier = arith.cmpi slt, %i, %j : i32
      %wins = arith.select %equal, %earlier, %greater : i1
      %value = arith.select %wins, %a, %b : i32
      %place = arith.select %wins, %i, %j : i32
      raddle.yield %value, %place : i32, i32
    }
    %result = vector.broadcast %at : FOLDED to !tile"""
BRANCH = """
    %result = scf.if %flag -> !tile {
      scf.yield %tile : !tile
    } else {
      %other = raddle.anchor %tile along 0 by 2 : !tile
      %square = arith.muli %other, %other : !tile
      scf.yield %square : !tile
    }"""
NIBBLES = """
    %nibbles = vector.bitcast %tile : !tile to vector<16x768xi4>
    %squares = arith.muli %nibbles, %nibbles : vector<16x768xi4>
    %result = vector.bitcast %squares : vector<16x768xi4> to !tile"""


def check(anchor, body, x, expected, flag=True):
    source = read("block.mlir", ANCHOR=anchor, BODY=body)
    arrays = [np.zeros(x.size, np.int32), x.ravel(), np.bool_(flag)]
    y, _, _ = run(source, "distributed", "sm_80", arrays, 2)
    np.testing.assert_array_equal(
        y.reshape(x.shape), np.broadcast_to(expected, x.shape)
    )


for anchor in "along 1 by 4", "along 1 by 1", "along 0 by 2":
    x = rng.integers(0, 20, (16, 96), np.int32)
    rows, columns = np.ogrid[:16, :96]
    for dims, folded, place in [
        ("1", "16x1", 96 * rows + x.argmax(1, keepdims=True)),
        ("0", "1x96", 96 * x.argmax(0) + columns),
        ("0, 1", "1x1", x.argmax()),
    ]:
        body = ARGMAX.replace("DIM", dims).replace("FOLDED", f"vector<{folded}xi32>")
        check(anchor, body, x, place)

    check(anchor, BRANCH, x, x)
    check(anchor, BRANCH, x, x * x, flag=False)

    x = rng.integers(0, 2**31, (16, 96), np.int32)
    squares = sum(((x >> at & 15) ** 2 & 15) << at for at in range(0, 32, 4))
    check(anchor, NIBBLES, x, squares)
