# RUN: %python %s %t

"""Every kind of argmax gives what its sequential loop gives.

The rows are all sequences of four values drawn from a few that tie or are
special, under every such start value.
"""

import itertools
import subprocess
import sys
from pathlib import Path

import numpy as np

SCRATCH = Path(sys.argv[1])
SCRATCH.mkdir(parents=True, exist_ok=True)
NOWHERE = -7


def compare(predicate, lhs, rhs):
    if predicate in ("ord", "uno"):
        return (np.isnan(lhs) | np.isnan(rhs)) == (predicate == "uno")
    if lhs.dtype.kind == "i" and predicate[0] == "u":
        lhs, rhs = lhs.view("u1"), rhs.view("u1")
    holds = {"gt": lhs > rhs, "ge": lhs >= rhs, "lt": lhs < rhs, "le": lhs <= rhs}
    unordered = (np.isnan(lhs) | np.isnan(rhs)) & (predicate[0] == "u")
    return holds[predicate[1:]] | unordered


def make_program(kind, variants):
    """One generic for each variant: an update, a predicate and a guard."""
    cmp = "arith.cmpf" if kind == "f32" else "arith.cmpi"
    pair = f"tensor<?x{kind}>, tensor<?xi32>"
    text = ""
    for n, (update, predicate, guard) in enumerate(variants):
        choice = "%wins, " if update == "select" else ""
        allowed = (
            f"{cmp} ord, {guard}, {guard} : f32" if guard else "arith.constant true"
        )
        text += f"""
  %r{n}:2 = linalg.generic {{iterator_types = ["parallel", "reduction"],
      indexing_maps = [affine_map<(i, j) -> (i, j)>, #row, #row]}}
      ins(%x : tensor<?x?x{kind}>) outs(%start, %nowhere : {pair}) {{
  ^bb0(%v: {kind}, %best: {kind}, %where: i32):
    %j = linalg.index 1 : index
    %here = arith.index_cast %j : index to i32
    %beats = {cmp} {predicate}, %v, %best : {kind}
    %allowed = {allowed}
    %wins = arith.andi %beats, %allowed : i1
    %next = arith.{update} {choice}%v, %best : {kind}
    %at = arith.select %wins, %here, %where : i32
    linalg.yield %next, %at : {kind}, i32
  }} -> ({pair})"""
    results = ", ".join(f"%r{n}#0, %r{n}#1" for n in range(len(variants)))
    types = ", ".join([pair] * len(variants))
    return f"""#row = affine_map<(i, j) -> (i)>
func.func @main(%x: tensor<?x?x{kind}>, %start: tensor<?x{kind}>,
                %nowhere: tensor<?xi32>) -> ({types}) {{{text}
  return {results} : {types}
}}"""


def run_in_order(rows, best, update, predicate, guard):
    where = np.full(len(rows), NOWHERE, "i4")
    for position, value in enumerate(rows.T):
        wins = compare(predicate, value, best)
        if guard:
            wins &= ~np.isnan(value if guard == "%v" else best)
        where[wins] = position
        best = {
            "select": np.where(wins, value, best),
            "maximumf": np.maximum(value, best),
            "minimumf": np.minimum(value, best),
            "maxnumf": np.fmax(value, best),
            "maxsi": np.maximum(value, best),
        }[update]
    return best, where


def check(kind, values, variants):
    program = SCRATCH / "argmax.mlir"
    program.write_text(make_program(kind, variants))
    every = np.array(list(itertools.product(values, repeat=5)), values.dtype)
    for rows in (every[:, 1:], every[:, :0]):
        command = ["raddle", "run", program]
        inputs = (rows, every[:, 0], np.full(len(every), NOWHERE, "i4"))
        for number, array in enumerate(inputs):
            np.save(SCRATCH / f"in{number}.npy", array)
            command += ["--input", SCRATCH / f"in{number}.npy"]
        outputs = [SCRATCH / f"out{n}.npy" for n in range(2 * len(variants))]
        for path in outputs:
            command += ["--output", path]
        subprocess.run(command, check=True)

        for number, variant in enumerate(variants):
            best, where = run_in_order(rows, every[:, 0], *variant)
            found = np.load(outputs[2 * number])
            np.testing.assert_array_equal(found, best, str(variant))
            np.testing.assert_array_equal(
                np.load(outputs[2 * number + 1]), where, str(variant)
            )
            if variant[0] == "select":
                same_sign = np.signbit(found) == np.signbit(best)
                assert (same_sign | np.isnan(best)).all(), variant


check(
    "f32",
    np.array([np.nan, -np.inf, -0.0, 0.0], "f4"),
    [
        ("maximumf", "ogt", ""),
        ("minimumf", "ole", ""),
        ("maximumf", "ugt", ""),
        ("maxnumf", "ogt", ""),
        ("maxnumf", "oge", ""),
        ("select", "olt", ""),
        ("select", "oge", ""),
        ("select", "uge", ""),
        ("select", "ugt", "%v"),
        ("select", "ugt", "%best"),
    ],
)
check(
    "i8",
    np.array([-128, -1, 0, 127], "i1"),
    [("maxsi", "sgt", ""), ("select", "sle", ""), ("select", "ugt", "")],
)
