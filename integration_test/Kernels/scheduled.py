# A matmul with its epilogue, under upstream's transforms, costs what it does with none.
# RUN: %python %s %t

import itertools
import subprocess

import numpy as np
from harness import expect_opcodes, run

OP = "!transform.any_op"
PAYLOAD = """
!a = tensor<{m}x{k}xf16>
!b = tensor<{k}x{n}xf16>
!c = tensor<{m}x{n}xf32>
func.func @main(%a: !a, %b: !b, %c: !c) -> !c {{
  %zero = arith.constant 0.0 : f32
  %zeros = linalg.fill ins(%zero : f32) outs(%c : !c) -> !c
  %product = linalg.matmul ins(%a, %b : !a, !b) outs(%zeros : !c) -> !c
  %sum = linalg.add ins(%product, %c : !c, !c) outs(%c : !c) -> !c
  return %sum : !c
}}
"""


def step(results, text, operands=1):
    given, got = ", ".join([OP] * operands), ", ".join([OP] * len(results.split(",")))
    return f"{results} = transform.structured.{text} : ({given}) -> ({got})\n"


def forall(results, op, sizes, level):
    mapping = f"mapping = [#gpu.{level}<y>, #gpu.{level}<x>]"
    return step(results, f"tile_using_forall {op} tile_sizes {sizes} ({mapping})")


def promote(number):
    value = "!transform.any_value"
    return f"""%operand{number} = transform.get_operand %padded[{number}] : ({OP}) -> {value}
%shared{number} = transform.structured.promote_tensor to 3 %operand{number} : {value}
"""


BLOCKS = (
    "".join(
        step(f"%{op}", f'match ops{{["linalg.{op}"]}} in %root')
        for op in ("fill", "matmul", "add")
    )
    + forall("%tile, %blocks", "%add", [64, 64], "block")
    + step("%product, %wider", "fuse_into_containing_op %matmul into %blocks", 2)
    + step("%zeros, %widest", "fuse_into_containing_op %fill into %wider", 2)
    + step("%inner, %loop", "tile_using_for %product tile_sizes [0, 0, 32]")
)
PAD = step(
    "%padded, %pads, %back",
    "pad %inner pad_to_multiple_of [64, 64, 32] {padding_values = [0.0 : f16, 0.0 : f16, 0.0 : f32], "
    'padding_dimensions = [0, 1, 2], nofold_flags = [1, 1, 0], copy_back_op = "none"}',
)
SCHEDULES = {
    "blocks": BLOCKS,
    "warps": BLOCKS + forall("%part, %warps", "%inner", [32, 32], "warp"),
    "shares": BLOCKS
    + forall("%part, %warps", "%inner", [2, 2], "warp").replace(
        "tile_sizes", "num_threads"
    ),
    "masked": BLOCKS
    + f"transform.structured.vectorize %inner vector_sizes [64, 64, 32] : {OP}\n",
    "promoted": BLOCKS + PAD + promote(0) + promote(1),
}
AFTERWARDS = [
    ["--canonicalize", "--cse"],
    ["--canonicalize", "--cse", "--one-shot-bufferize=bufferize-function-boundaries"],
]


def transform(payload, schedule, passes):
    sequence = f"transform.named_sequence @__transform_main(%root: {OP}) {{\n{schedule}transform.yield\n}}"
    text = f"{payload}module attributes {{transform.with_named_sequence}} {{\n{sequence}\n}}"
    return subprocess.check_output(
        ["raddle-opt", "--transform-interpreter", *passes], input=text, text=True
    )


rng = np.random.default_rng(0)
a, b, c = (rng.integers(-3, 4, shape) for shape in ((200, 104), (104, 136), (200, 136)))
inputs = [(a, "f16"), (b, "f16"), (c, "f32")]
for sizes, arch in (
    ({"m": 200, "n": 136, "k": 104}, "sm_90a"),
    (dict.fromkeys("mnk", "?"), "sm_80"),
):
    payload = PAYLOAD.format(**sizes)
    _, [own] = run(payload, inputs, "f32", f"--arch={arch}")
    for (name, schedule), passes in itertools.product(SCHEDULES.items(), AFTERWARDS):
        print(name, arch, passes)
        check = ["--check"] * (name == "masked")
        result, launches = run(
            transform(payload, schedule, passes),
            inputs,
            "f32",
            f"--arch={arch}",
            *check,
        )
        np.testing.assert_array_equal(result, a @ b + c)
        expect_opcodes(launches[0], "mma")
        assert np.prod(launches[0]["grid"]) == 4 * 3
        assert (
            sum(one["warp_instructions"] for one in launches)
            <= 2 * own["warp_instructions"]
        )
