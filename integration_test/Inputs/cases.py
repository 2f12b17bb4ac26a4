"""Runs each program of a file on the tiled and the plain route, against NumPy.

The file is split at `// -----`. Each case has a comment, lines of Python, and a
module. Further arguments of this script go to `raddle run`.

    // GIVEN: x = ramp(4, 8); n = 3       the arguments, in their order
    // WANT: x.sum(1), x[0]               the results, equal in every bit but a NaN's
    // WITHIN: 1e-3                       or else within this distance
    // LAUNCHES: 1                        on the tiled route
    // LONGEST: 500                       at most, the launches' longest warps in all
    // BAD: n = 9 => text                 a run with this change fails with that text,
                                          at the line that ends in `// HERE`
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

f16, f32, i8, i32, i64 = np.float16, np.float32, np.int8, np.int32, np.int64
inf, nan = np.inf, np.nan


def ramp(*shape, dtype=f32):
    return np.arange(np.prod(shape)).reshape(shape).astype(dtype)


def normal(*shape, dtype=f32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def integers(end, *shape, dtype=i32):
    return np.random.default_rng(shape).integers(end, size=shape).astype(dtype)


def scattered(op, table, places, updates):
    """`op` is a ufunc, which takes the updates in their order."""
    table = table.copy()
    op.at(table, places, updates)
    return table


def lines(case, word):
    return re.findall(rf"// {word}: (.*)", case)


def run(case, given, results, flags):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "case.mlir").write_text(case)
        command = ["raddle", "run", "case.mlir", "--stats=stats.json", *flags]
        for argument, value in given.items():
            if isinstance(value, np.ndarray):
                np.save(folder / argument, value)
                value = f"{argument}.npy"
            command.append(f"--input={value}")
        command += [f"--output=out{number}.npy" for number in range(results)]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if done.returncode:
            return done, [], []
        arrays = [np.load(folder / f"out{number}.npy") for number in range(results)]
        return done, arrays, json.loads((folder / "stats.json").read_text())["launches"]


def compare(got, want, distance):
    want = np.asarray(want).astype(got.dtype)
    assert got.shape == want.shape, (got.shape, want.shape)
    if distance:
        np.testing.assert_allclose(got, want, rtol=0, atol=float(distance[0]))
        return
    np.testing.assert_array_equal(got, want)
    if got.dtype.kind == "f":
        np.testing.assert_array_equal(
            np.signbit(got[got == 0]), np.signbit(want[got == 0])
        )


def check(case, flags):
    given = {}
    exec("\n".join(lines(case, "GIVEN")), globals(), given)
    with np.errstate(all="ignore"):
        wanted = eval(f"[{', '.join(lines(case, 'WANT'))}]", globals() | given)
    done, arrays, launches = run(case, given, len(wanted), flags)
    assert done.returncode == 0, done.stderr
    for got, want in zip(arrays, wanted, strict=True):
        compare(got, want, lines(case, "WITHIN"))
    if "--plain" not in flags:
        for count in lines(case, "LAUNCHES"):
            assert len(launches) == int(count), [one["kernel"] for one in launches]
        for most in lines(case, "LONGEST"):
            # A GPU does not count them.
            total = sum(one.get("longest_warp_instructions", 0) for one in launches)
            assert total <= int(most), total

    for bad in lines(case, "BAD"):
        change, text = bad.split(" => ")
        spoilt = {name: np.copy(x) if np.ndim(x) else x for name, x in given.items()}
        exec(change, globals(), spoilt)
        done, *_ = run(case, spoilt, len(wanted), flags)
        line = case[: case.index("// HERE")].count("\n") + 1
        expected = rf"case.mlir:{line}:\d+: error: .*{re.escape(text)}"
        assert done.returncode == 1 and re.search(expected, done.stderr), (
            bad,
            done.stderr,
        )
        assert "raddle-sim" not in done.stderr, done.stderr


def main():
    head, *cases = Path(sys.argv[1]).read_text().split("// -----\n")
    aliases = "".join(re.findall(r"^[#!].*\n", head, re.MULTILINE))
    failures = 0
    for case in cases:
        for route in [], ["--plain"]:
            try:
                check(aliases + case, route + sys.argv[2:])
            except AssertionError as error:
                failures += 1
                print(f"FAILED {route} {case.splitlines()[0]}\n{error}\n")
    sys.exit(failures)


if __name__ == "__main__":
    main()
