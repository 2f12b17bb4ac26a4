"""Single kernels and whole networks: each program with its tensors and its Triton peer."""

from collections.abc import Callable
from math import prod

from bounds import rounded, truncated
from case import Case, Launch
from layers import Network, Shape, Tensor
from triton import cdiv, next_power_of_2

ELEMENTS = {"float32": "f32", "float16": "f16", "bfloat16": "bf16", "int32": "i32"}
DTYPES = {element: dtype for dtype, element in ELEMENTS.items()}


def flat(kernel: str, count: int, tensors: str, **sizes: int) -> list[list[Launch]]:
    return [
        [Launch(kernel, cdiv(count, block), tensors.split(), sizes | {"block": block})]
        for block in (1024, 512, 2048)
    ]


def by_row(kernel: str, m: int, n: int, tensors: str) -> list[list[Launch]]:
    constants = {"n": n, "block": next_power_of_2(n)}
    return [[Launch(kernel, m, tensors.split(), constants, w)] for w in (4, 8, 16)]


def tiled(
    kernel: str, rows: int, columns: int, tensors: str, sizes: dict[str, int]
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
    tunings = flat("add_relu", n, "a b c y", n=n)
    return Case("add_relu", {"n": n}, "float32", inputs, {"y": (n,)}, tunings)


def bias_gelu(m: int, n: int) -> Case:
    inputs: dict[str, Shape] = {"x": (m, n), "bias": (n,)}
    tunings = flat("bias_gelu", m * n, "x bias y", m=m, n=n)
    case = Case(
        "bias_gelu", {"m": m, "n": n}, "float16", inputs, {"y": (m, n)}, tunings
    )
    case.slack = rounded(1, "float16")  # A peer may store the sum.
    return case


def softmax(m: int, n: int) -> Case:
    tunings = by_row("softmax", m, n, "x y")
    sizes = {"m": m, "n": n}
    return Case("softmax", sizes, "float32", {"x": (m, n)}, {"y": (m, n)}, tunings)


def layer_norm(m: int, n: int) -> Case:
    inputs: dict[str, Shape] = {"x": (m, n), "gamma": (n,), "beta": (n,)}
    tunings = by_row("layer_norm", m, n, "x gamma beta y")
    sizes = {"m": m, "n": n}
    return Case("layer_norm", sizes, "float32", inputs, {"y": (m, n)}, tunings)


def transpose(m: int, n: int) -> Case:
    sizes = {"m": m, "n": n}
    tunings = [
        [
            Launch(
                "transpose",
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
    tunings = flat("pad", prod(padded), "x y", m=m, n=n)
    case = Case(
        "pad", {"m": m, "n": n}, "float32", {"x": (m, n)}, {"y": padded}, tunings
    )
    case.derived_sizes = {"padded_m": m + 8, "padded_n": n + 8}
    return case


def total(n: int) -> Case:
    parts = min(1024, cdiv(n, 8192))
    first = Launch("partial_sums", parts, ["x", "parts"], {"n": n, "block": 2048})
    last = Launch("partial_sums", 1, ["parts", "y"], {"n": parts, "block": 1024})
    outputs: dict[str, Shape] = {"y": (), "parts": (parts,)}
    return Case("sum", {"n": n}, "float32", {"x": (n,)}, outputs, [[first, last]])


def matmul(m: int, n: int, k: int) -> Case:
    sizes = {"m": m, "n": n, "k": k}
    inputs: dict[str, Shape] = {"a": (m, k), "b": (k, n)}
    tunings = tiled("matmul", m, n, "a b y", sizes)
    case = Case("matmul", sizes, "bfloat16", inputs, {"y": (m, n)}, tunings)
    case.flops, case.slack = 2 * m * n * k, truncated(k)
    return case


def matmul_f64(m: int, n: int, k: int) -> Case:
    inputs: dict[str, Shape] = {"a": (m, k), "b": (k, n)}
    case = Case(
        "matmul_f64", {"m": m, "n": n, "k": k}, "float64", inputs, {"y": (m, n)}
    )
    case.flops = 2 * m * n * k
    return case


def conv(n: int, h: int, c: int) -> Case:
    sizes = {"n": n, "h": h, "c": c}
    image = (n, h, h, c)
    inputs: dict[str, Shape] = {"x": image, "weights": (c, 3, 3, c)}
    tunings = tiled("conv", n * h * h, c, "x weights y", sizes)
    case = Case("conv", sizes, "float16", inputs, {"y": image}, tunings)
    case.flops = 2 * prod(image) * 9 * c
    # cuDNN may store partial sums.
    case.slack = truncated(9 * c) + rounded(1, "float16")
    case.derived_sizes = {"padded_h": h + 2}
    return case


def from_network(
    name: str,
    sizes: dict[str, int],
    dtype: str,
    write: Callable[[Network], Tensor | dict[str, Tensor]],
    stores: int = 0,
) -> Case:
    """`stores` counts the times that a peer may round a value on its way to the result."""
    net = Network(ELEMENTS[dtype])
    written = write(net)
    results = written if isinstance(written, dict) else {"y": written}
    inputs = {x.name[1:]: x.shape for x in net.arguments}
    outputs = {name: y.shape for name, y in results.items()}
    case = Case(name, sizes, dtype, inputs, outputs, [], net.flops)
    case.text, case.results = net.text(*results.values()), tuple(results)
    case.dtypes = {x.name[1:]: DTYPES[x.element] for x in net.arguments}
    case.scales = dict(zip(inputs, net.scales, strict=True))
    case.slack = sum(map(truncated, net.depths)) + rounded(stores, dtype)
    return case


def linear_gelu(m: int, n: int, k: int) -> Case:
    return from_network(
        "linear_gelu",
        {"m": m, "n": n, "k": k},
        "bfloat16",
        lambda net: net.store(net.gelu(net.linear(net.argument(m, k), n))),
        stores=1,
    )


def conv_relu(n: int, h: int, c: int) -> Case:
    return from_network(
        "conv_relu",
        {"n": n, "h": h, "c": c},
        "float16",
        lambda net: net.store(net.relu(net.conv(net.argument(n, h, h, c), c, 3))),
        stores=1,
    )


def attention(heads: int, n: int, d: int, causal: bool = False) -> Case:
    def write(net: Network) -> Tensor:
        q, k, v = (net.argument(1, heads, n, d) for _ in range(3))
        return net.attention(q, k, v, causal)

    name = "causal_attention" if causal else "attention"
    case = from_network(name, {"heads": heads, "n": n, "d": d}, "float16", write, 1)
    for tile, warps, stages in ((64, 8, 3), (128, 8, 2), (64, 4, 3)):
        constants = {"n": n, "d": d, "causal": causal, "tile_m": 128, "tile_n": tile}
        tensors = [*case.inputs, "y"]
        launch = Launch(
            "attention", heads * n // 128, tensors, constants, warps, stages
        )
        case.tunings.append([launch])
    return case


def causal_attention(heads: int, n: int, d: int) -> Case:
    return attention(heads, n, d, causal=True)


def resnet18(n: int, h: int) -> Case:
    return from_network(
        "resnet18",
        {"n": n, "h": h},
        "float16",
        lambda net: net.resnet18(net.argument(n, h, h, 3)),
        # Each of 20 convolutions and its bias, 8 sums, the mean and the last product.
        stores=50,
    )


def transformer_block(n: int, tokens: int, width: int) -> Case:
    return from_network(
        "transformer_block",
        {"n": n, "tokens": tokens, "width": width},
        "float16",
        lambda net: net.transformer_block(net.argument(n, tokens, width), 64),
        # Two norms, six products, attention's weights and result, GELU and a sum.
        stores=12,
    )
