"""Runs scalar ops over vectors, through `raddle run`."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np


def apply(inputs, ops):
    """Returns one array for each op.

    `inputs` maps a value's name to its type and its array. An op is its result
    type, and lines of MLIR that end by defining %result.
    """
    count = len(next(iter(inputs.values()))[1])
    types = [t for t, _ in inputs.values()]
    tensors = ", ".join(f"tensor<{count}x{t}>" for t in types)
    names = ", ".join(f"%in{i}" for i in range(len(types)))
    scalars = ", ".join(f"%{name}: {t}" for name, (t, _) in inputs.items())
    maps = ", ".join(["affine_map<(i) -> (i)>"] * (len(types) + 1))
    results = ", ".join(f"tensor<{count}x{t}>" for t, _ in ops)
    arguments = ", ".join(f"%in{i}: tensor<{count}x{t}>" for i, t in enumerate(types))

    program = f"func.func @main({arguments}) -> ({results}) {{\n"
    for i, (t, body) in enumerate(ops):
        tensor = f"tensor<{count}x{t}>"
        program += f"""
          %empty{i} = tensor.empty() : {tensor}
          %out{i} = linalg.generic
              {{indexing_maps = [{maps}], iterator_types = ["parallel"]}}
              ins({names} : {tensors}) outs(%empty{i} : {tensor}) {{
          ^bb0({scalars}, %unused: {t}):
            {body}
            linalg.yield %result : {t}
          }} -> {tensor}"""
    outs = ", ".join(f"%out{i}" for i in range(len(ops)))
    program += f"\nreturn {outs} : {results}\n}}"

    with tempfile.TemporaryDirectory() as scratch:
        command = ["raddle", "run", "-"]
        for name, (_, array) in inputs.items():
            np.save(Path(scratch, name), array)
            command.append(f"--input={scratch}/{name}.npy")
        files = [f"{scratch}/out{i}.npy" for i in range(len(ops))]
        command += [f"--output={file}" for file in files]
        subprocess.run(command, input=program, text=True, check=True)
        return [np.load(file) for file in files]


def assert_same(got, expected, what):
    """Equal down to the sign of zero. NaN matches NaN."""
    got, expected = got.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_array_equal(got, expected, what)
    number = ~np.isnan(expected)
    signs = np.signbit(got[number]), np.signbit(expected[number])
    np.testing.assert_array_equal(*signs, f"signs of {what}")
