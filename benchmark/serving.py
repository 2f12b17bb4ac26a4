"""The kernels of models as they are served, in bf16, with weights stored N x K."""

from bounds import rounded, truncated
from case import Case, Launch
from layers import Network, Shape, Tensor
from triton import cdiv
from workloads import from_network

# The weights that share a scale.
GROUP = 128


def linear(m: int, n: int, k: int) -> Case:
    def write(net: Network) -> Tensor:
        x, weights = net.argument(m, k), net.argument(n, k)
        return net.store(net.einsum("mk,nk->mn", x, weights))

    return from_network("linear", {"m": m, "n": n, "k": k}, "bfloat16", write)


def matmul_dynamic(m: int, n: int, k: int) -> Case:
    case = linear(m, n, k)
    case.name, case.text = "matmul_dynamic", ""
    return case


def matmul_f8_blocks(m: int, n: int, k: int) -> Case:
    sizes, blocks, groups = {"m": m, "n": n, "k": k}, n // GROUP, k // GROUP
    inputs: dict[str, Shape] = {
        "x": (m, groups, GROUP),
        "weights": (blocks, GROUP, groups, GROUP),
        "x_scales": (m, groups),
        "weight_scales": (blocks, groups),
    }
    case = Case(
        "matmul_f8_blocks", sizes, "bfloat16", inputs, {"y": (m, blocks, GROUP)}
    )
    case.dtypes = dict(
        zip(inputs, ["float8_e4m3fn"] * 2 + ["float32"] * 2, strict=True)
    )
    case.derived_sizes = {"blocks": blocks, "groups": groups}
    case.flops, case.slack = 2 * m * n * k, truncated(GROUP, bits=13, step=32)
    for rows, columns, warps in (64, 128, 4), (128, 128, 8), (64, 32, 4):
        constants = sizes | {"tile_m": rows, "tile_n": columns}
        count = cdiv(m, rows) * n // columns
        case.tunings.append(
            [Launch(case.name, count, [*inputs, "y"], constants, warps, 4)]
        )
    return case


def matmul_w4(m: int, n: int, k: int) -> Case:
    groups = k // GROUP
    inputs: dict[str, Shape] = {
        "x": (m, groups, 16, 8),
        "packed": (n, groups, 16),
        "scales": (n, groups),
    }
    case = Case(
        "matmul_w4", {"m": m, "n": n, "k": k}, "bfloat16", inputs, {"y": (m, n)}
    )
    case.dtypes, case.ranges = {"packed": "int32"}, {"packed": range(-(2**31), 2**31)}
    case.derived_sizes = {"groups": groups}
    case.slack = truncated(k) + rounded(1, "bfloat16")
    return case


def prefill_w4(m: int, n: int, k: int) -> Case:
    """With enough rows for the products to bound its speed."""
    case = matmul_w4(m, n, k)
    case.text, case.name, case.flops = case.program(), "prefill_w4", 2 * m * n * k
    return case


def swiglu(m: int, n: int, k: int) -> Case:
    def write(net: Network) -> Tensor:
        x = net.argument(m, k)
        gate, up = (net.einsum("mk,nk->mn", x, net.weights(n, k)) for _ in range(2))
        return net.store(net.apply("arith.mulf", net.silu(gate), up))

    return from_network("swiglu", {"m": m, "n": n, "k": k}, "bfloat16", write, stores=3)


def experts(blocks: int, count: int, n: int, k: int) -> Case:
    sizes = {"blocks": blocks, "experts": count, "n": n, "k": k}
    inputs: dict[str, Shape] = {
        "x": (blocks, 128, k),
        "choices": (blocks,),
        "weights": (count, n, k),
    }
    case = Case("experts", sizes, "bfloat16", inputs, {"y": (blocks, 128, n)})
    case.dtypes, case.ranges = {"choices": "int32"}, {"choices": range(count)}
    case.flops, case.slack = 2 * blocks * 128 * n * k, truncated(k)
    return case


def attend(name: str, sizes: dict[str, int]) -> Case:
    batch, keys, heads, d = (sizes[size] for size in ("batch", "keys", "heads", "d"))
    key_heads = sizes.get("key_heads", heads)

    def write(net: Network) -> Tensor:
        q = net.argument(batch, key_heads, heads // key_heads, keys, d)
        k, v = (net.argument(batch, key_heads, keys, d) for _ in range(2))
        return net.attention(q, k, v, causal=name == "prefill")

    return from_network(name, sizes, "bfloat16", write, stores=1)


def prefill(batch: int, keys: int, heads: int, key_heads: int, d: int) -> Case:
    sizes = dict(batch=batch, keys=keys, heads=heads, key_heads=key_heads, d=d)
    return attend("prefill", sizes)


def encoder(batch: int, keys: int, heads: int, d: int) -> Case:
    return attend("encoder", dict(batch=batch, keys=keys, heads=heads, d=d))


def softmax_bf16(m: int, n: int) -> Case:
    return from_network(
        "softmax_bf16",
        {"m": m, "n": n},
        "bfloat16",
        lambda net: net.softmax(net.argument(m, n)),
    )


def transpose_bf16(m: int, n: int) -> Case:
    return from_network(
        "transpose_bf16",
        {"m": m, "n": n},
        "bfloat16",
        lambda net: net.transpose(net.argument(m, n)),
    )


def add_rms_norm(m: int, n: int) -> Case:
    inputs: dict[str, Shape] = {"x": (m, n), "skip": (m, n)}
    outputs: dict[str, Shape] = {"total": (m, n), "y": (m, n)}
    case = Case("add_rms_norm", {"m": m, "n": n}, "bfloat16", inputs, outputs)
    case.results, case.slack = ("total", "y"), rounded(1, "bfloat16")
    return case


def cross_entropy(m: int, n: int) -> Case:
    inputs: dict[str, Shape] = {"x": (m, n), "labels": (m,)}
    case = Case("cross_entropy", {"m": m, "n": n}, "float32", inputs, {"y": (m,)})
    case.dtypes = {"x": "bfloat16", "labels": "int32"}
    case.ranges = {"labels": range(n)}
    return case


def channel_variance(m: int, n: int) -> Case:
    case = Case(
        "channel_variance", {"m": m, "n": n}, "float32", {"x": (m, n)}, {"y": (n,)}
    )
    case.dtypes, case.passes = {"x": "bfloat16"}, 2
    return case


def depthwise(n: int, h: int, c: int) -> Case:
    inputs: dict[str, Shape] = {"x": (n, h + 2, h + 2, c), "weights": (3, 3, c)}
    sizes = {"n": n, "h": h, "c": c}
    case = Case("depthwise", sizes, "bfloat16", inputs, {"y": (n, h, h, c)})
    case.derived_sizes = {"padded_h": h + 2}
    return case
