"""What is measured: each program with its sizes, its tensors and its Triton peer."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import prod
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
import triton_kernels as kernels
from layers import Network, Shape, Tensor
from numpy.typing import NDArray
from triton import cdiv, next_power_of_2

ELEMENTS = {"float32": "f32", "float16": "f16", "bfloat16": "bf16"}
TOLERANCES = {"float32": 1e-4, "float16": 2e-3, "bfloat16": 1.6e-2}


def encode(numbers: NDArray[np.float32], dtype: str) -> NDArray[Any]:
    """NumPy has no bf16. It is the upper half of an f32, and saved as void."""
    if dtype != "bfloat16":
        return numbers.astype(dtype, copy=False)
    return (numbers.view(np.uint32) >> 16).astype(np.uint16).view("V2")


def decode(array: NDArray[Any]) -> NDArray[np.float32]:
    if array.dtype.kind != "V":
        return array.astype(np.float32)
    return (array.view(np.uint16).astype(np.uint32) << 16).view(np.float32)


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
    """A program at one size. Its result is the tensor `y`."""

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
    # Without it, the program is the one of this name in programs/.
    text: str = ""
    # Of each input's random numbers, where it is not 1.
    scales: dict[str, float] = field(default_factory=dict)
    # How many times over the result carries the error of one rounding.
    roundings: int = 1

    @property
    def label(self) -> str:
        return f"{self.name} {'x'.join(map(str, self.sizes.values()))}"

    @property
    def ideal_bytes(self) -> int:
        shapes = [*self.inputs.values(), self.outputs["y"]]
        return sum(map(prod, shapes)) * (4 if self.dtype == "float32" else 2)

    def is_just_under(self, other: "Case") -> bool:
        return self.name == other.name and all(
            0.97 * other.sizes[name] < size <= other.sizes[name]
            for name, size in self.sizes.items()
        )

    def program(self) -> str:
        if self.text:
            return self.text
        path = Path(__file__).parent / "programs" / f"{self.name}.mlir"
        return Template(path.read_text()).substitute(self.sizes | self.derived_sizes)

    def draw_inputs(self) -> dict[str, NDArray[Any]]:
        rng = np.random.default_rng(0)
        return {
            name: encode(
                rng.standard_normal(shape, np.float32) * self.scales.get(name, 1),
                self.dtype,
            )
            for name, shape in self.inputs.items()
        }

    def check(self, who: str, got: NDArray[Any], expected: NDArray[Any]) -> None:
        """Allows for rounding and the order of sums, and nothing more."""
        got, expected = np.atleast_1d(decode(got), decode(expected))
        if got.shape != expected.shape:
            raise ValueError(f"{who} gives the shape {got.shape} on {self.label}")
        rows = np.mean(np.square(expected), axis=-1, keepdims=True, dtype=np.float64)
        typical = np.sqrt(np.maximum(rows, rows.mean())).astype(np.float32)
        error = np.max(abs(got - expected) / (abs(expected) + typical))
        if not error <= self.roundings * TOLERANCES[self.dtype]:
            raise ValueError(f"{who} is off by {error:.2g} of its size on {self.label}")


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
        "matmul", sizes, "bfloat16", inputs, {"y": (m, n)}, tunings, 2 * m * n * k
    )


def conv(n: int, h: int, c: int) -> Case:
    sizes = {"n": n, "h": h, "c": c}
    image = (n, h, h, c)
    inputs: dict[str, Shape] = {"x": image, "weights": (c, 3, 3, c)}
    tunings = tiled(kernels.conv, n * h * h, c, "x weights y", sizes)
    flops = 2 * prod(image) * 9 * c
    derived = {"padded_h": h + 2}
    return Case("conv", sizes, "float16", inputs, {"y": image}, tunings, flops, derived)


def from_network(
    name: str, sizes: dict[str, int], dtype: str, write: Callable[[Network], Tensor]
) -> Case:
    net = Network(ELEMENTS[dtype])
    result = write(net)
    inputs = {x.name[1:]: x.shape for x in net.arguments}
    case = Case(name, sizes, dtype, inputs, {"y": result.shape}, [], net.flops)
    case.text = net.text(result)
    case.scales = dict(zip(inputs, net.scales, strict=True))
    # A peer may round after each op.
    case.roundings = 2
    return case


def linear_gelu(m: int, n: int, k: int) -> Case:
    return from_network(
        "linear_gelu",
        {"m": m, "n": n, "k": k},
        "bfloat16",
        lambda net: net.store(net.gelu(net.linear(net.argument(m, k), n))),
    )


def conv_relu(n: int, h: int, c: int) -> Case:
    return from_network(
        "conv_relu",
        {"n": n, "h": h, "c": c},
        "float16",
        lambda net: net.store(net.relu(net.conv(net.argument(n, h, h, c), c, 3))),
    )


def attention(heads: int, n: int, d: int, causal: bool = False) -> Case:
    def write(net: Network) -> Tensor:
        q, k, v = (net.argument(1, heads, n, d) for _ in range(3))
        return net.attention(q, k, v, causal)

    name = "causal_attention" if causal else "attention"
    case = from_network(name, {"heads": heads, "n": n, "d": d}, "float16", write)
    for tile, warps, stages in ((64, 8, 3), (128, 8, 2), (64, 4, 3)):
        constants = {"n": n, "d": d, "causal": causal, "tile_m": 128, "tile_n": tile}
        tensors = [*case.inputs, "y"]
        launch = Launch(
            kernels.attention, heads * n // 128, tensors, constants, warps, stages
        )
        case.tunings.append([launch])
    return case


def causal_attention(heads: int, n: int, d: int) -> Case:
    return attention(heads, n, d, causal=True)


def resnet18(n: int, h: int) -> Case:
    case = from_network(
        "resnet18",
        {"n": n, "h": h},
        "float16",
        lambda net: net.resnet18(net.argument(n, h, h, 3)),
    )
    case.roundings = 8
    return case


def transformer_block(n: int, tokens: int, width: int) -> Case:
    case = from_network(
        "transformer_block",
        {"n": n, "tokens": tokens, "width": width},
        "float16",
        lambda net: net.transformer_block(net.argument(n, tokens, width), 64),
    )
    case.roundings = 8
    return case


MATMULS: list[Shape] = [
    (1024, 1024, 1024),
    (1021, 1019, 1013),
    (2048, 2048, 2048),
    (4096, 4096, 4096),
    (4093, 4091, 4089),
    (8192, 8192, 8192),
    (16, 8192, 8192),
    (1024, 8192, 1024),
    (1024, 1024, 8192),
]
# Each has 16384 tokens, of width 2048.
ATTENTIONS: list[Shape] = [
    (2048 // d * 16384 // n, n, d) for d in (64, 128) for n in (1024, 4096, 16384)
]

# Sizes that fill a GPU, then sizes that the simulator runs in seconds. An odd
# size comes after the round one just above it.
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
        MATMULS,
        [(2048, 2048, 256), (2045, 2043, 251), (16, 2048, 2048)],
    ),
    (conv, [(128, 56, 128), (127, 55, 128)], [(8, 56, 128), (7, 55, 128)]),
    (linear_gelu, [(8192, 4096, 1024), (4096, 4096, 4096)], [(1024, 1024, 128)]),
    (conv_relu, [(128, 56, 64), (128, 14, 256)], [(2, 56, 64)]),
    (attention, ATTENTIONS, [(16, 1024, 64), (8, 1024, 128)]),
    (causal_attention, ATTENTIONS, [(16, 1024, 64), (8, 1024, 128)]),
    (resnet18, [(1, 224), (64, 224)], [(1, 32)]),
    (transformer_block, [(1, 128, 1024), (8, 1024, 1024)], [(1, 128, 256)]),
]


def list_cases(on_gpu: bool) -> list[Case]:
    return [
        make(*sizes)
        for make, large, small in SIZES
        for sizes in (large if on_gpu else small)
    ]
