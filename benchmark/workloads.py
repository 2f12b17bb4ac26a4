"""What is measured: each program with its sizes, its tensors and its Triton peer."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import prod
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
import triton_kernels as kernels
from numpy.typing import NDArray
from triton import cdiv, next_power_of_2

Shape = tuple[int, ...]


@dataclass
class Launch:
    """One call of a Triton kernel on the tensors with these names."""

    kernel: Any
    blocks: int
    tensors: list[str]
    constants: dict[str, int]
    warps: int = 4
    stages: int = 3


@dataclass
class Case:
    """A program of programs/ at one size. Its result is the tensor `y`."""

    name: str
    sizes: dict[str, int]
    dtype: str
    inputs: dict[str, Shape]
    outputs: dict[str, Shape]
    # Ways to run it in Triton. A GPU tries all; the simulator takes the first.
    tunings: list[list[Launch]]
    # Zero where memory bounds the speed.
    flops: int = 0
    derived_sizes: dict[str, int] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return f"{self.name} {'x'.join(map(str, self.sizes.values()))}"

    @property
    def ideal_bytes(self) -> int:
        shapes = [*self.inputs.values(), self.outputs["y"]]
        return sum(map(prod, shapes)) * np.dtype(self.dtype).itemsize

    def program(self) -> str:
        path = Path(__file__).parent / "programs" / f"{self.name}.mlir"
        return Template(path.read_text()).substitute(self.sizes | self.derived_sizes)

    def draw_inputs(self) -> dict[str, NDArray[Any]]:
        rng = np.random.default_rng(0)
        return {
            name: rng.standard_normal(shape, np.float32).astype(self.dtype, copy=False)
            for name, shape in self.inputs.items()
        }

    def check(self, who: str, got: NDArray[Any], expected: NDArray[Any]) -> None:
        """Allows for rounding and the order of sums, and nothing more."""
        tolerance = 2e-3 if self.dtype == "float16" else 1e-4
        wide = expected.astype(np.float32)
        typical = float(np.sqrt(np.mean(np.square(wide), dtype=np.float64)))
        np.testing.assert_allclose(
            got.astype(np.float32),
            wide,
            rtol=tolerance,
            atol=tolerance * typical,
            err_msg=f"{who} is wrong on {self.label}",
            strict=True,
        )


def flat(kernel: Any, count: int, tensors: str, **sizes: int) -> list[list[Launch]]:
    return [
        [Launch(kernel, cdiv(count, block), tensors.split(), sizes | {"block": block})]
        for block in (1024, 512, 2048)
    ]


def by_row(kernel: Any, m: int, n: int, tensors: str) -> list[list[Launch]]:
    constants = {"n": n, "block": next_power_of_2(n)}
    return [[Launch(kernel, m, tensors.split(), constants, w)] for w in (4, 8, 16)]


def tiled(
    kernel: Any, rows: int, columns: int, tensors: str, sizes: dict[str, int]
) -> list[list[Launch]]:
    tunings = []
    for m, n, k, warps, stages in (
        (128, 128, 32, 4, 4),
        (128, 128, 64, 8, 3),
        (128, 256, 64, 8, 3),
        (256, 128, 64, 8, 3),
        (128, 64, 64, 4, 4),
    ):
        if n <= columns:
            constants = sizes | {"tile_m": m, "tile_n": n, "tile_k": k}
            blocks = cdiv(rows, m) * cdiv(columns, n)
            launch = Launch(kernel, blocks, tensors.split(), constants, warps, stages)
            tunings.append([launch])
    return tunings


def add_relu(n: int) -> Case:
    inputs: dict[str, Shape] = {"a": (n,), "b": (n,), "c": (n,)}
    tunings = flat(kernels.add_relu, n, "a b c y", n=n)
    return Case("add_relu", {"n": n}, "float32", inputs, {"y": (n,)}, tunings)


def bias_gelu(m: int, n: int) -> Case:
    inputs: dict[str, Shape] = {"x": (m, n), "bias": (n,)}
    tunings = flat(kernels.bias_gelu, m * n, "x bias y", m=m, n=n)
    return Case(
        "bias_gelu", {"m": m, "n": n}, "float16", inputs, {"y": (m, n)}, tunings
    )


def softmax(m: int, n: int) -> Case:
    tunings = by_row(kernels.softmax, m, n, "x y")
    sizes = {"m": m, "n": n}
    return Case("softmax", sizes, "float32", {"x": (m, n)}, {"y": (m, n)}, tunings)


def layer_norm(m: int, n: int) -> Case:
    inputs: dict[str, Shape] = {"x": (m, n), "gamma": (n,), "beta": (n,)}
    tunings = by_row(kernels.layer_norm, m, n, "x gamma beta y")
    sizes = {"m": m, "n": n}
    return Case("layer_norm", sizes, "float32", inputs, {"y": (m, n)}, tunings)


def transpose(m: int, n: int) -> Case:
    sizes = {"m": m, "n": n}
    tunings = [
        [
            Launch(
                kernels.transpose,
                cdiv(m, b) * cdiv(n, b),
                ["x", "y"],
                sizes | {"block": b},
            )
        ]
        for b in (64, 32)
    ]
    return Case("transpose", sizes, "float32", {"x": (m, n)}, {"y": (n, m)}, tunings)


def pad(m: int, n: int) -> Case:
    padded = (m + 8, n + 8)
    tunings = flat(kernels.pad, prod(padded), "x y", m=m, n=n)
    case = Case(
        "pad", {"m": m, "n": n}, "float32", {"x": (m, n)}, {"y": padded}, tunings
    )
    case.derived_sizes = {"padded_m": m + 8, "padded_n": n + 8}
    return case


def total(n: int) -> Case:
    parts = min(1024, cdiv(n, 8192))
    first = Launch(kernels.partial_sums, parts, ["x", "parts"], {"n": n, "block": 2048})
    last = Launch(kernels.partial_sums, 1, ["parts", "y"], {"n": parts, "block": 1024})
    outputs: dict[str, Shape] = {"y": (), "parts": (parts,)}
    return Case("sum", {"n": n}, "float32", {"x": (n,)}, outputs, [[first, last]])


def matmul(m: int, n: int, k: int) -> Case:
    sizes = {"m": m, "n": n, "k": k}
    inputs: dict[str, Shape] = {"a": (m, k), "b": (k, n)}
    tunings = tiled(kernels.matmul, m, n, "a b y", sizes)
    return Case(
        "matmul", sizes, "float16", inputs, {"y": (m, n)}, tunings, 2 * m * n * k
    )


def conv(n: int, h: int, c: int) -> Case:
    sizes = {"n": n, "h": h, "c": c}
    image = (n, h, h, c)
    inputs: dict[str, Shape] = {"x": image, "weights": (c, 3, 3, c)}
    tunings = tiled(kernels.conv, n * h * h, c, "x weights y", sizes)
    flops = 2 * prod(image) * 9 * c
    derived = {"padded_h": h + 2}
    return Case("conv", sizes, "float16", inputs, {"y": image}, tunings, flops, derived)


# A round size and the odd size just under it: first those that fill a GPU, then
# those that the simulator runs in seconds.
SIZES: list[tuple[Callable[..., Case], list[Shape], list[Shape]]] = [
    (add_relu, [(1 << 26,), ((1 << 26) - 3,)], [(1 << 20,), ((1 << 20) - 3,)]),
    (bias_gelu, [(16384, 4096), (16381, 4093)], [(1024, 1024), (1021, 1019)]),
    (softmax, [(16384, 4096), (16381, 4093)], [(1024, 1024), (1021, 1019)]),
    (layer_norm, [(16384, 4096), (16381, 4093)], [(1024, 1024), (1021, 1019)]),
    (transpose, [(8192, 8192), (8191, 8189)], [(1024, 1024), (1021, 1019)]),
    (pad, [(8184, 8184), (8183, 8181)], [(1016, 1016), (1013, 1011)]),
    (total, [(1 << 27,), ((1 << 27) - 3,)], [(1 << 22,), ((1 << 22) - 3,)]),
    (
        matmul,
        [(4096, 4096, 4096), (4093, 4091, 4089)],
        [(2048, 2048, 256), (2045, 2043, 251)],
    ),
    (conv, [(128, 56, 128), (127, 55, 128)], [(8, 56, 128), (7, 55, 128)]),
]


def list_cases(on_gpu: bool) -> list[Case]:
    return [
        make(*sizes)
        for make, large, small in SIZES
        for sizes in (large if on_gpu else small)
    ]
