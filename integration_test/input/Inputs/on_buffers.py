"""Runs small programs that share one signature, and compares all that they leave.

A file of cases is split at `// -----`. Each holds a comment, `// WANT:` lines of
Python, and the body of @main; what follows `// TOP` stands outside that. The Python
changes the arrays as the program must. It names a result `y`, which the body then
returns as %y. A case with `// REFUSED:` must fail with that text.
"""

import re
import sys
from pathlib import Path

import numpy as np
import raddle

TEMPLATE = """
!t = tensor<8x8xi32>
!m = memref<8x8xi32>
!row = tensor<8xi32>
!rowm = memref<8xi32, strided<[1], offset: ?>>
{top}
func.func @main(%x: !t, %m: !m, %o: !m, %w: !t {{bufferization.writable = true}},
                %n: index, %yes: i1, %no: i1) {result} {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c7 = arith.constant 7 : index
  %c8 = arith.constant 8 : index
  %mark = arith.constant -1 : i32
  {body}
  return {returned}
}}
"""
SHORTHANDS = {
    r"\bmaterialize\b": "bufferization.materialize_in_destination",
    r"(?<== )(to_tensor|to_buffer|alloc_tensor|clone)\b": r"bufferization.\1",
    r"\bBLOCKS\b": "{mapping = [#gpu.block<x>]}",
    r"\bTHREADS\b": "{mapping = [#gpu.thread<x>]}",
}


def check(case: str) -> None:
    rng = np.random.default_rng(0)
    given = {name: rng.integers(1, 999, (8, 8), np.int32) for name in "xmow"}
    want = {name: array.copy() for name, array in given.items()}
    exec("\n".join(re.findall(r"// WANT: (.*)", case)), {"np": np}, want)
    for short, full in SHORTHANDS.items():
        case = re.sub(short, full, case)
    body, _, top = case.partition("// TOP")
    result, returned = ("-> !t", "%y : !t") if "y" in want else ("", "")
    source = TEMPLATE.format(top=top, result=result, body=body, returned=returned)
    if refusal := re.search(r"// REFUSED: (.*)", case):
        with np.testing.assert_raises_regex(raddle.CompileError, refusal[1]):
            raddle.compile(source)
        return
    given["y"] = raddle.compile(source)(*given.values(), 3, True, False)
    for name in want.keys() & given.keys():
        np.testing.assert_array_equal(given[name], want[name], name)


def main() -> None:
    failures = 0
    for case in Path(sys.argv[1]).read_text().split("// -----\n")[1:]:
        try:
            check(case)
        except (AssertionError, raddle.Error) as error:
            failures += 1
            print(f"FAILED {case.strip().splitlines()[0]}\n{error}\n")
    sys.exit(failures)


if __name__ == "__main__":
    main()
