"""JAX programs, each with its inputs at a size that fills a GPU and at a small one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from bounds import rounded


@dataclass
class Program:
    function: Callable[..., Any]
    inputs: list[Any]
    # As in bounds.py. With None, the results must be equal.
    slack: float | None = 0


def draw(*shape: int, scale: float = 1, dtype: Any = np.float32) -> Any:
    """Seeded, but different for each shape and scale."""
    rng = np.random.default_rng([*shape, int(scale * 2**20)])
    return (scale * rng.standard_normal(shape, np.float32)).astype(dtype)


def stencil(is_small: bool) -> Program:
    def relax(_: Any, field: Any) -> Any:
        wide = jnp.pad(field, 1)
        across = wide[1:-1, :-2] + wide[1:-1, 2:]
        return 0.2 * (field + across + wide[:-2, 1:-1] + wide[2:, 1:-1])

    side = 32 if is_small else 4096
    return Program(lambda x: jax.lax.fori_loop(0, 8, relax, x), [draw(side, side)])


def n_body(is_small: bool) -> Program:
    def pull(places: Any, masses: Any) -> Any:
        offsets = places - places[:, None]
        inverses = jax.lax.rsqrt(jnp.square(offsets).sum(2) + 0.01)
        return ((masses * inverses**3)[..., None] * offsets).sum(1)

    bodies = 64 if is_small else 8192
    return Program(pull, [draw(bodies, 3), abs(draw(bodies))])


def sort(is_small: bool) -> Program:
    return Program(jnp.sort, [draw(4, 64) if is_small else draw(8192, 1024)], None)


def cumsum(is_small: bool) -> Program:
    return Program(jnp.cumsum, [draw(1000 if is_small else 2**24)])


def scatter_add(is_small: bool) -> Program:
    rows, segments, width = (64, 16, 8) if is_small else (2**18, 2**15, 128)
    owners = np.random.default_rng(0).integers(segments, size=rows, dtype=np.int32)
    return Program(
        lambda x, ids: jax.ops.segment_sum(x, ids, segments),
        [draw(rows, width), owners],
    )


def mlp_gradient(is_small: bool) -> Program:
    def get_loss(weights: Any, x: Any, wanted: Any) -> Any:
        errors = jax.nn.gelu(x @ weights[0]) @ weights[1] - wanted
        return jnp.square(errors).sum()

    rows, width = (32, 16) if is_small else (4096, 1024)
    shapes = (width, 4 * width), (4 * width, width)
    weights = [draw(n, m, scale=n**-0.5, dtype=jnp.bfloat16) for n, m in shapes]
    batch = draw(2, rows, width, dtype=jnp.bfloat16)
    return Program(jax.grad(get_loss), [weights, *batch], rounded(16, "bfloat16"))


def attention(is_small: bool) -> Program:
    def attend(q: Any, k: Any, v: Any) -> Any:
        return jax.nn.dot_product_attention(q, k, v, is_causal=True)

    shape = (1, 32, 2, 64) if is_small else (4, 2048, 16, 64)
    inputs = draw(3, *shape, dtype=jnp.bfloat16)
    return Program(attend, list(inputs), rounded(4, "bfloat16"))


def adam(is_small: bool) -> Program:
    def update(weights: Any, gradient: Any, mean: Any, square: Any) -> Any:
        mean += 0.1 * (gradient - mean)
        square += 0.001 * (jnp.square(gradient) - square)
        return weights - 0.01 * mean / (jnp.sqrt(square) + 1e-8), mean, square

    *others, root = draw(4, 1000 if is_small else 2**24)
    return Program(update, [*others, root * root])
