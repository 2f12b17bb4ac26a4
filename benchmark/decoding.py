"""Attention of one query for each head against a cache of keys, in bf16."""

from collections.abc import Callable
from random import Random

from case import BYTES, Case
from layers import Network, Tensor
from workloads import from_network


def describe(
    name: str, sizes: dict[str, int], write: Callable[[Network], Tensor]
) -> Case:
    case = from_network(name, sizes, "bfloat16", write, stores=1)
    case.flops = 0
    return case


def set_lengths(case: Case) -> None:
    """They are the last input, and spread evenly over the cache, so half of it is used."""
    batch, keys, key_heads, d = map(
        case.sizes.__getitem__, ("batch", "keys", "key_heads", "d")
    )
    # Each is odd, so that no sequence ends with a tile or a page.
    lengths = [keys * (2 * rank + 1) // (2 * batch) - 1 | 1 for rank in range(batch)]
    Random(0).shuffle(lengths)
    case.given[list(case.inputs)[-1]] = lengths
    unused = batch * keys - sum(lengths)
    case.unread_bytes = 2 * unused * key_heads * d * BYTES[case.dtype]


def grouped(batch: int, keys: int, heads: int, key_heads: int, d: int) -> Case:
    def write(net: Network) -> Tensor:
        q = net.argument(batch, key_heads, heads // key_heads, 1, d)
        k, v = (net.argument(batch, key_heads, keys, d) for _ in range(2))
        return net.attention(q, k, v)

    sizes = dict(batch=batch, keys=keys, heads=heads, key_heads=key_heads, d=d)
    return describe("decode", sizes, write)


def repeated(batch: int, keys: int, heads: int, key_heads: int, d: int) -> Case:
    """The program copies each head of keys for its group, as `repeat_interleave` does."""

    def write(net: Network) -> Tensor:
        q = net.argument(batch, heads, 1, d)
        k, v = (
            net.repeat_heads(net.argument(batch, key_heads, keys, d), heads)
            for _ in range(2)
        )
        return net.attention(q, k, v)

    sizes = dict(batch=batch, keys=keys, heads=heads, key_heads=key_heads, d=d)
    return describe("decode_repeated", sizes, write)


def with_lengths(batch: int, keys: int, heads: int, key_heads: int, d: int) -> Case:
    def write(net: Network) -> Tensor:
        q = net.argument(batch, key_heads, heads // key_heads, 1, d)
        k, v = (net.argument(batch, key_heads, keys, d) for _ in range(2))
        return net.attention(q, k, v, lengths=net.argument(batch, element="i32"))

    sizes = dict(batch=batch, keys=keys, heads=heads, key_heads=key_heads, d=d)
    case = describe("decode_lengths", sizes, write)
    set_lengths(case)
    return case


def paged(batch: int, keys: int, heads: int, key_heads: int, d: int, page: int) -> Case:
    """Each sequence has a length, and a row of a table that says where its pages lie."""
    pages = batch * keys // page

    def write(net: Network) -> Tensor:
        q = net.argument(batch, key_heads, heads // key_heads, 1, d)
        pools = [net.argument(pages, page, key_heads, d) for _ in range(2)]
        table = net.argument(batch, keys // page, element="i32")
        k, v = (net.gather_pages(pool, table) for pool in pools)
        return net.attention(q, k, v, lengths=net.argument(batch, element="i32"))

    sizes = dict(batch=batch, keys=keys, heads=heads, key_heads=key_heads, d=d)
    case = describe("decode_paged", sizes | {"page": page}, write)
    # No page comes twice, since the second read might find it in L2.
    case.given[list(case.inputs)[-2]] = Random(0).sample(range(pages), pages)
    set_lengths(case)
    return case
