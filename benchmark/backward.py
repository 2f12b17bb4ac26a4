"""Attention's backward pass, in bf16, with heads in groups that share their keys."""

from case import Case
from layers import Network, Shape, Tensor
from workloads import from_network


def write_gradients(net: Network, queries: Shape, causal: bool) -> dict[str, Tensor]:
    """Takes q, k, v, dy, the forward pass's result y, and its log-sum-exp."""
    batch, key_heads, _, keys, d = queries
    q = net.argument(*queries)
    k, v = (net.argument(batch, key_heads, keys, d) for _ in range(2))
    dy, y = (net.argument(*queries) for _ in range(2))
    log_sums = net.argument(*queries[:-1], element="f32")

    def subtract_by_row(x: Tensor, values: Tensor) -> Tensor:
        return net.apply("arith.subf", x, net.spread(values, x.shape, range(4, 5)))

    scores = net.score(q, k, causal)
    weights = net.apply("math.exp", subtract_by_row(scores, log_sums))
    dv = net.einsum("bhgij,bhgid->bhjd", net.store(weights), dy)
    delta = net.sum(net.apply("arith.mulf", dy, y), [4])
    d_weights = net.einsum("bhgid,bhjd->bhgij", dy, v)
    d_scores = net.apply("arith.mulf", weights, subtract_by_row(d_weights, delta))
    d_scores = net.store(net.with_number("arith.mulf", d_scores, d**-0.5))
    dq = net.einsum("bhgij,bhjd->bhgid", d_scores, k)
    dk = net.einsum("bhgij,bhgid->bhjd", d_scores, q)
    return {"dq": net.store(dq), "dk": net.store(dk), "dv": net.store(dv)}


def attention(
    batch: int, keys: int, heads: int, key_heads: int, d: int, causal: bool = False
) -> Case:
    queries = batch, key_heads, heads // key_heads, keys, d
    case = from_network(
        "causal_attention_backward" if causal else "attention_backward",
        dict(batch=batch, keys=keys, heads=heads, key_heads=key_heads, d=d),
        "bfloat16",
        lambda net: write_gradients(net, queries, causal),
        # The weights or their gradient, and a peer's dK and dV for each head of a group.
        stores=2,
    )
    # Five products to the forward pass's two, however often a kernel repeats one.
    case.flops //= 1 + causal
    case.is_causal = causal
    return case


def causal_attention(batch: int, keys: int, heads: int, key_heads: int, d: int) -> Case:
    return attention(batch, keys, heads, key_heads, d, causal=True)
