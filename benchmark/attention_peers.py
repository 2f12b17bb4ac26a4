"""Attention in PyTorch, forward and backward, and its references in f64."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch.nn import functional
from torch.nn.attention.flex_attention import BlockMask, flex_attention


def split_heads(k: Any, *tensors: Any) -> Iterator[tuple[Any, ...]]:
    """The reference stores its scores, so it takes one head of keys at a time."""
    count = k.shape[0] * k.shape[1]
    heads = (x.reshape(count, -1, *x.shape[-2:]) for x in (k, *tensors))
    return zip(*heads, strict=True)


def score(q: Any, k: Any, causal: bool) -> Any:
    scores = q * q.shape[-1] ** -0.5 @ k.mT
    if causal:
        future = scores.new_ones(scores.shape[-2:], dtype=torch.bool).triu(1)
        scores.masked_fill_(future, -torch.inf)
    return scores


def attention(q: Any, k: Any, v: Any, causal: bool = False, bias: Any = None) -> Any:
    """`bias` has one row for each sequence."""
    if q.dtype != torch.float64:
        grouped = q.shape[1] != k.shape[1]
        return functional.scaled_dot_product_attention(
            q, k, v, bias, is_causal=causal, enable_gqa=grouped
        )
    bias = q.new_zeros(1) if bias is None else bias
    bias = bias.expand(*k.shape[:2], 1, k.shape[2])
    mixed = [
        (score(queries, keys, causal) + row).softmax(-1) @ values
        for keys, queries, values, row in split_heads(k, q, v, bias)
    ]
    return torch.stack(mixed).view(q.shape)


def grouped_attention(q: Any, k: Any, v: Any, causal: bool = False) -> Any:
    return attention(q.flatten(1, 2), k, v, causal).unflatten(1, q.shape[1:3])


def decode(q: Any, k: Any, v: Any, bias: Any = None, as_rows: bool = False) -> Any:
    """With `as_rows`, the heads that share their keys pass as one head's queries."""
    heads = (k.shape[1], -1) if as_rows else (-1, 1)
    queries = q.view(len(q), *heads, q.shape[-1])
    return attention(queries, k, v, bias=bias).reshape(q.shape)


def decode_paged(
    q: Any, k: Any, v: Any, table: Any, bias: Any, as_rows: bool = False
) -> Any:
    """No back end of `scaled_dot_product_attention` reads a table, so this gathers."""
    k, v = (pool[table].flatten(1, 2).transpose(1, 2) for pool in (k, v))
    return decode(q, k, v, bias, as_rows)


def find_used(lengths: Any, keys: int) -> Any:
    return torch.arange(keys, device=lengths.device) < lengths[:, None]


def make_bias(lengths: Any, keys: int, dtype: Any) -> Any:
    """A model makes it once for all its layers, so it is not timed."""
    return torch.where(find_used(lengths, keys), 0, -torch.inf).to(dtype)[:, None, None]


def arrange_lengths(q: Any, k: Any, v: Any, lengths: Any) -> Any:
    return q, k, v, make_bias(lengths, k.shape[2], q.dtype)


def arrange_paged(q: Any, k: Any, v: Any, table: Any, lengths: Any) -> Any:
    return q, k, v, table, make_bias(lengths, table.shape[1] * k.shape[1], q.dtype)


def bind_flash_lengths(q: Any, k: Any, v: Any, lengths: Any) -> Callable[[], Any]:
    """Flash attention's own entry takes lengths, and reads no key beyond them.

    It wants the heads of a key together, so each head passes as a sequence.
    """
    batch, key_heads, keys, d = k.shape
    starts = torch.arange(batch * key_heads + 1, dtype=torch.int32, device=q.device)
    attend = partial(
        torch.ops.aten._flash_attention_forward,
        q.view(batch * key_heads, -1, d),
        k.view(-1, 1, d),
        v.view(-1, 1, d),
        cum_seq_q=starts,
        cum_seq_k=starts * keys,
        max_q=1,
        max_k=keys,
        dropout_p=0.0,
        is_causal=False,
        return_debug_mask=False,
        seqused_k=lengths.repeat_interleave(key_heads),
    )
    return lambda: attend()[0].reshape(q.shape)


def mask_pages(table: Any, lengths: Any, page: int) -> Any:
    """Lists each sequence's full pages, and its last one, in which the mask is tested."""
    (batch, width), pages = table.shape, table.numel()
    sequences = torch.arange(batch, dtype=torch.int32, device=table.device)
    owners = table.new_empty(pages, page)
    used = find_used(lengths, width * page)
    owners[table] = torch.where(used, sequences[:, None], -1).view(batch, width, page)
    owners = owners.flatten()
    full = lengths // page
    last = table.gather(1, full.clamp(max=width - 1).long()[:, None])

    def list_blocks(counts: Any, blocks: Any) -> tuple[Any, Any]:
        blocks = functional.pad(blocks, (0, pages - blocks.shape[1]))
        return counts.int()[:, None, None], blocks[:, None, None]

    return BlockMask.from_kv_blocks(
        *list_blocks(lengths % page > 0, last),
        *list_blocks(full, table),
        BLOCK_SIZE=(128, page),
        mask_mod=lambda sequence, head, query, key: owners[key] == sequence,
        seq_lengths=(1, pages * page),
    )


def bind_flex_paged(
    compile_: Callable[..., Any], q: Any, k: Any, v: Any, table: Any, lengths: Any
) -> Callable[[], Any]:
    """The whole pool passes as one sequence, of which a mask picks the pages."""
    attend = partial(
        compile_(flex_attention),
        q.flatten(1, 2),
        *(pool.flatten(0, 1).transpose(0, 1)[None] for pool in (k, v)),
        block_mask=mask_pages(table, lengths, k.shape[1]),
        enable_gqa=True,
    )
    return lambda: attend().unflatten(1, q.shape[1:3])


def run_forward(q: Any, k: Any, v: Any, causal: bool) -> tuple[Any, Any]:
    """What the backward pass is given: the result, and each row's log-sum-exp."""
    mixed, log_sums = [], []
    for keys, queries, values in split_heads(k, q, v):
        scores = score(queries.double(), keys.double(), causal)
        mixed.append((scores.softmax(-1) @ values.double()).to(q.dtype))
        log_sums.append(scores.logsumexp(-1).float())
    return torch.stack(mixed).view(q.shape), torch.stack(log_sums).view(q.shape[:-1])


def exact_backward(
    q: Any, k: Any, v: Any, dy: Any, y: Any, log_sums: Any, causal: bool = False
) -> Any:
    dq, dk, dv = [], [], []
    deltas = (dy * y).sum(-1, keepdim=True)
    for keys, queries, values, d_mixed, delta, log_sum in split_heads(
        k, q, v, dy, deltas, log_sums[..., None]
    ):
        weights = (score(queries, keys, causal) - log_sum).exp()
        d_scores = weights * (d_mixed @ values.mT - delta) * q.shape[-1] ** -0.5
        dq.append(d_scores @ keys)
        dk.append((d_scores.mT @ queries).sum(0))
        dv.append((weights.mT @ d_mixed).sum(0))
    return tuple(torch.stack(d).view(x.shape) for d, x in ((dq, q), (dk, k), (dv, v)))


def bind_backward(
    q: Any, k: Any, v: Any, dy: Any, y: Any, causal: bool
) -> Callable[[], Any]:
    """The forward pass runs here, once, and keeps its own form of the log-sum-exp."""
    queries, keys, values = (x.detach().requires_grad_() for x in (q, k, v))
    mixed = attention(queries.flatten(1, 2), keys, values, causal)
    # Where a few keys hold a row's weight, dQ is sensitive to the last bit of y. So all
    # start from the same y, which `data` writes without autograd's objecting.
    mixed.data.copy_(y.flatten(1, 2))

    def call() -> Any:
        # The back end's own node, since autograd's engine would start threads and CUDA.
        with torch.no_grad():
            dq, dk, dv, *_ = mixed.grad_fn(dy.flatten(1, 2))
        return dq.unflatten(1, q.shape[1:3]), dk, dv

    return call
