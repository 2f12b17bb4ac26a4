"""Attention that is differentiated, as two ops that AOTAutograd keeps whole.

Autograd would save the weights. These ops save each row's log-sum-exp, and take the
weights again from that. Queries are (..., head of a group, row, feature), and keys and
values lack the dimension of the group's heads.
"""

import math
from functools import partial
from typing import Any

import torch

from .seeds import seeded_uniform
from .values import find_memory_order, widen

SETTINGS = "Tensor? mask, Tensor? seed, float dropout, bool is_causal, float scale"
LIBRARY = torch.library.Library("raddle", "FRAGMENT")
LIBRARY.define(
    f"attention(Tensor q, Tensor k, Tensor v, {SETTINGS}) -> (Tensor, Tensor, Tensor)"
)
LIBRARY.define(
    "attention_backward(Tensor grad, Tensor y, Tensor log_sums, Tensor q, Tensor k, "
    f"Tensor v, {SETTINGS}) -> (Tensor, Tensor, Tensor)"
)
LIBRARY.define("contract(Tensor a, Tensor b, str equation) -> Tensor")
contract = torch.ops.raddle.contract.default
attention = torch.ops.raddle.attention.default
attention_backward = torch.ops.raddle.attention_backward.default


def hide(scores: Any, mask: Any, is_causal: bool) -> Any:
    if mask is not None and mask.dtype == torch.bool:
        scores = torch.where(mask, scores, -math.inf)
    elif mask is not None:
        scores = scores + mask
    if is_causal:
        rows, columns = (
            torch.arange(size, device=scores.device) for size in scores.shape[-2:]
        )
        scores = torch.where(columns <= rows[:, None], scores, -math.inf)
    return scores


def run_contraction(a: Any, b: Any, equation: str) -> Any:
    """An einsum, over leading dimensions too, that is lowered to one op of linalg.

    Raddle then sees which heads share an operand, which a batched product would hide.
    """
    return torch.einsum(
        "...{},...{}->...{}".format(*equation.split()), *map(widen, (a, b))
    ).contiguous()


def drop(x: Any, seed: Any, dropout: float) -> Any:
    if seed is None:
        return x
    keeps = seeded_uniform(seed, x.shape) >= dropout
    return x * (keeps.to(x.dtype) * (1 / (1 - dropout)))


def run_forward(
    q: Any,
    k: Any,
    v: Any,
    mask: Any,
    seed: Any,
    dropout: float,
    is_causal: bool,
    scale: float,
) -> tuple[Any, Any, Any]:
    """A row that sees no key gives zeros, and a finite log-sum-exp.

    The last result is what rounding added to that. Under a mask of -1e9 it is not small.
    """
    scores = hide(contract(q, k, "gid jd gij") * scale, mask, is_causal)
    lowest = scores.new_full([], torch.finfo(scores.dtype).min)
    maxima = torch.maximum(scores.amax(-1, keepdim=True), lowest)
    powers = (scores - maxima).exp()
    sums = torch.maximum(powers.sum(-1, keepdim=True), torch.ones_like(lowest))
    y = contract(drop(powers / sums, seed, dropout).to(v.dtype), v, "gij jd gid")
    logs = sums.log()
    log_sums = maxima + logs
    return y.to(v.dtype), log_sums.squeeze(-1), (log_sums - maxima - logs).squeeze(-1)


def run_backward(
    grad: Any,
    y: Any,
    log_sums: Any,
    q: Any,
    k: Any,
    v: Any,
    mask: Any,
    seed: Any,
    dropout: float,
    is_causal: bool,
    scale: float,
) -> tuple[Any, Any, Any]:
    scores = hide(contract(q, k, "gid jd gij") * scale, mask, is_causal)
    weights = (scores - log_sums.unsqueeze(-1)).exp()
    delta = (widen(grad) * widen(y)).sum(-1, keepdim=True)
    d_weights = drop(contract(grad, v, "gid jd gij"), seed, dropout)
    d_scores = (weights * (d_weights - delta) * scale).to(q.dtype)
    dv = contract(drop(weights, seed, dropout).to(v.dtype), grad, "gij gid jd")
    dk = contract(d_scores, q, "gij gid jd")
    return (
        contract(d_scores, k, "gij jd gid").to(q.dtype),
        dk.to(k.dtype),
        dv.to(v.dtype),
    )


def save(ctx: Any, inputs: Any, output: Any) -> None:
    mask = inputs[3]
    excess = output[2] if mask is not None and mask.is_floating_point() else None
    ctx.save_for_backward(excess, *output[:2], *inputs[:5])
    ctx.mark_non_differentiable(*output[1:])
    ctx.settings = inputs[5:]


def differentiate(ctx: Any, grad: Any, *_: Any) -> Any:
    excess, *saved = ctx.saved_tensors
    if excess is not None:
        # A row's weights are too small by this factor, and each gradient is linear in both.
        grad = (grad * excess.exp().unsqueeze(-1)).to(grad.dtype)
    return *attention_backward(grad, *saved, *ctx.settings), *[None] * 5


def create_like(x: Any, shape: Any) -> Any:
    order = find_memory_order(x) or list(range(x.dim()))
    return torch.empty_permuted(shape, order, dtype=x.dtype, device=x.device)


def pretend_forward(q: Any, k: Any, v: Any, *_: Any) -> tuple[Any, ...]:
    """The result lies as the queries do, which is how its reader wants it."""
    rows = q.shape[:-1]
    y = create_like(q, [*rows, v.size(-1)])
    return y, widen(q.new_empty(rows)), widen(q.new_empty(rows))


def pretend_backward(grad: Any, y: Any, log_sums: Any, *operands: Any) -> Any:
    return tuple(create_like(x, x.shape) for x in operands[:3])


def run_eagerly(steps: Any, pretend: Any, *arguments: Any) -> Any:
    with torch._C._DisableAutocast():
        return tuple(map(torch.Tensor.copy_, pretend(*arguments), steps(*arguments)))


def pretend_contraction(a: Any, b: Any, equation: str) -> Any:
    first, second, result = equation.split()
    batch, own = (
        a.shape[: -len(first)],
        [*a.shape[-len(first) :], *b.shape[-len(second) :]],
    )
    sizes = dict(zip(first + second, own, strict=True))
    return widen(a.new_empty([*batch, *map(sizes.get, result)]))


LIBRARY.impl(contract, run_contraction, "CompositeExplicitAutograd")
torch.library.register_fake(contract, pretend_contraction, lib=LIBRARY)
STEPS: dict[Any, Any] = {attention: run_forward, attention_backward: run_backward}
for op, pretend in (attention, pretend_forward), (attention_backward, pretend_backward):
    LIBRARY.impl(
        op, partial(run_eagerly, STEPS[op], pretend), "CompositeExplicitAutograd"
    )
    torch.library.register_fake(op, pretend, lib=LIBRARY)
torch.library.register_autograd(
    attention, differentiate, setup_context=save, lib=LIBRARY
)
