"""JAX's keys and random bits.

Threefry2x32 is from Salmon and others, "Parallel Random Numbers: As Easy as 1, 2, 3" (2011).
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from ..._linalg.function import Tensor
from ..._linalg.random import U64, split
from ..._linalg.reductions import linearize
from ..._linalg.scalars import Scalar, select
from ..._linalg.shapes import ZERO
from ..internals import get_generator
from ..registry import Result, defines, lowers
from .pointwise import pointwise

ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)
PARITY = 0x1BD11BDA
GROUPS_OF_ROUNDS = 5


@pointwise("threefry2x32")
def threefry(key0: Scalar, key1: Scalar, a: Scalar, b: Scalar) -> list[Scalar]:
    keys = key0, key1, key0 ^ key1 ^ PARITY
    a, b = a + key0, b + key1
    for group in range(GROUPS_OF_ROUNDS):
        for bits in ROTATIONS[group % 2]:
            a = a + b
            b = a ^ (b.combine("shl", bits) | b.combine("shr", 32 - bits))
        a, b = a + keys[(group + 1) % 3], b + (keys[(group + 2) % 3] + (group + 1))
    return [a, b]


@lowers("iota_2x32_shape")
def count_in_halves(out: Result) -> list[Tensor]:
    empty = out.function.fill(out.shape, ZERO)
    places = out.generate(lambda at: linearize(empty, at, range(len(at))).to(U64))
    return [places.map(lambda x: split(x)[0]), places.map(lambda x: split(x)[1])]


@lowers("random_wrap")
def wrap(out: Result, words: Tensor) -> Tensor:
    words = words.to(U64)
    return out.generate(
        lambda at: words[[*at, ZERO]].combine("shl", 32) | words[[*at, ZERO + 1]]
    )


@lowers("random_unwrap")
def unwrap(out: Result, keys: Tensor) -> Tensor:
    return out.generate(lambda at: select(at[-1].equals(0), *split(keys[at[:-1]])))


def map_all(function: Callable[..., Any], rank: int) -> Callable[..., Any]:
    for _ in range(rank):
        function = jax.vmap(function)
    return function


@defines("random_seed")
def random_seed(seeds: Any, *, impl: Any) -> Any:
    return jax.random.wrap_key_data(map_all(impl.seed, seeds.ndim)(seeds), impl=impl)


@defines("random_split")
def random_split(keys: Any, *, shape: Any) -> Any:
    generator = get_generator(keys.dtype)
    split = map_all(lambda key: generator.split(key, shape), keys.ndim)
    return jax.random.wrap_key_data(split(jax.random.key_data(keys)), impl=generator)


@defines("random_fold_in")
def random_fold_in(keys: Any, numbers: Any) -> Any:
    generator, words = get_generator(keys.dtype), jax.random.key_data(keys)
    shape = jnp.broadcast_shapes(keys.shape, numbers.shape)
    words = map_all(generator.fold_in, len(shape))(
        jnp.broadcast_to(words, (*shape, words.shape[-1])),
        jnp.broadcast_to(numbers, shape),
    )
    return jax.random.wrap_key_data(words, impl=generator)


@defines("random_bits")
def random_bits(keys: Any, *, bit_width: int, shape: Any) -> Any:
    draw = get_generator(keys.dtype).random_bits
    words = jax.random.key_data(keys)
    return map_all(lambda key: draw(key, bit_width, shape), keys.ndim)(words)
