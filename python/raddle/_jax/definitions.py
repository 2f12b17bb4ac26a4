"""Primitives that stand for other primitives: calls, and what is written in JAX."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy
from jax import lax
from jax.extend.core import jaxpr_as_fun

from .._linalg.fourier import LARGEST_RADIX
from .internals import find_definition, get_generator
from .registry import LOWERINGS

# The parameter that holds the body.
CALLS = {
    "call": "call_jaxpr",
    "closed_call": "call_jaxpr",
    "composite": "jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_partitioning": "call",
    "custom_vjp_call": "call_jaxpr",
    "jit": "jaxpr",
    "remat2": "jaxpr",
}


def find_callee(name: str, params: dict[str, Any]) -> tuple[Any, int] | None:
    """The jaxpr that it calls, and how many operands are not for that."""
    if name in CALLS:
        return params[CALLS[name]], 0
    if name == "raddle_call":
        return params["callee"].jaxpr, 0
    if name == "cond" and (platforms := params.get("branches_platforms")):
        # The default is the least likely to call a vendor's library.
        ranks = [(names is None, "cuda" in (names or ())) for names in platforms]
        return params["branches"][ranks.index(max(ranks))], 1
    return None


def map_all(function: Callable[..., Any], rank: int) -> Callable[..., Any]:
    for _ in range(rank):
        function = jax.vmap(function)
    return function


def random_seed(seeds: Any, *, impl: Any) -> Any:
    return jax.random.wrap_key_data(map_all(impl.seed, seeds.ndim)(seeds), impl=impl)


def random_split(keys: Any, *, shape: Any) -> Any:
    generator = get_generator(keys.dtype)
    split = map_all(lambda key: generator.split(key, shape), keys.ndim)
    return jax.random.wrap_key_data(split(jax.random.key_data(keys)), impl=generator)


def random_fold_in(keys: Any, numbers: Any) -> Any:
    generator, words = get_generator(keys.dtype), jax.random.key_data(keys)
    shape = jnp.broadcast_shapes(keys.shape, numbers.shape)
    words = map_all(generator.fold_in, len(shape))(
        jnp.broadcast_to(words, (*shape, words.shape[-1])),
        jnp.broadcast_to(numbers, shape),
    )
    return jax.random.wrap_key_data(words, impl=generator)


def random_bits(keys: Any, *, bit_width: int, shape: Any) -> Any:
    draw = get_generator(keys.dtype).random_bits
    words = jax.random.key_data(keys)
    return map_all(lambda key: draw(key, bit_width, shape), keys.ndim)(words)


def loop_in_batches(
    *operands: Any,
    cond_jaxpr: Any,
    body_jaxpr: Any,
    cond_nconsts: int,
    body_nconsts: int,
) -> Any:
    """A `while` under vmap. A member of the batch that is done keeps its values."""
    first = cond_nconsts + body_nconsts
    test = partial(jaxpr_as_fun(cond_jaxpr), *operands[:cond_nconsts])
    body = partial(jaxpr_as_fun(body_jaxpr), *operands[cond_nconsts:first])

    def step(state: Any) -> Any:
        goes, olds = state
        news = [
            lax.select(lax.broadcast_in_dim(goes, x.shape, range(goes.ndim)), x, old)
            for x, old in zip(body(*olds), olds, strict=True)
        ]
        return test(*news)[0], news

    start = test(*operands[first:])[0], list(operands[first:])
    return lax.while_loop(lambda state: state[0].any(), step, start)[1]


def has_large_factor(length: int) -> bool:
    for factor in range(2, LARGEST_RADIX):
        while length > 1 and length % factor == 0:
            length //= factor
    return length > 1


def transform_by_chirps(x: Any, axis: int, is_forward: bool) -> Any:
    """Bluestein's algorithm: any length, as a convolution of a power of two."""
    x = jnp.moveaxis(x, axis, -1)
    length = x.shape[-1]
    size, steps = 1 << (2 * length - 2).bit_length(), numpy.arange(length)
    angles = steps**2 % (2 * length) * (math.pi / length)
    chirp = numpy.exp(angles * (-1j if is_forward else 1j))
    taps = numpy.zeros(size, complex)
    taps[steps] = taps[-steps] = chirp.conj()
    spectrum = numpy.fft.fft(taps) / (1 if is_forward else length)
    chirp, spectrum = (
        jnp.broadcast_to(y.astype(x.dtype), (*x.shape[:-1], y.size))
        for y in (chirp, spectrum)
    )
    y = jnp.fft.ifft(jnp.fft.fft(x * chirp, size) * spectrum)
    return jnp.moveaxis(y[..., :length] * chirp, -1, axis)


def transform_any_length(x: Any, *, fft_type: Any, fft_lengths: Any) -> Any:
    kind, last = fft_type.name, fft_lengths[-1]
    x = x.astype(jnp.result_type(x.dtype, jnp.complex64))
    for axis in range(-len(fft_lengths), 0):
        if kind == "IRFFT" and axis == -1:
            mirrored = x[..., 1 : last - last // 2][..., ::-1].conj()
            x = jnp.concatenate([x, mirrored], -1)
        x = transform_by_chirps(x, axis, not kind.startswith("I"))
    return {"RFFT": x[..., : last // 2 + 1], "IRFFT": x.real}.get(kind, x)


DEFINITIONS: dict[str, Callable[..., Any]] = {
    "random_bits": random_bits,
    "random_fold_in": random_fold_in,
    "random_seed": random_seed,
    "random_split": random_split,
}


def trace_definition(equation: Any) -> Any:
    """A jaxpr to put in the equation's place, or None."""
    name, params = equation.primitive.name, equation.params
    definition = DEFINITIONS.get(name)
    if name == "while" and params["cond_jaxpr"].out_avals[0].shape:
        definition = loop_in_batches
    elif name == "fft" and any(map(has_large_factor, params["fft_lengths"])):
        definition = transform_any_length
    elif name not in LOWERINGS:
        definition = definition or find_definition(equation.primitive)
    avals = [x.aval for x in equation.invars]
    return definition and jax.make_jaxpr(partial(definition, **params))(*avals)
