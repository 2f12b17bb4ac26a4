"""Trains a small network in JAX through Raddle: on the GPU, or else on the simulator."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import raddle.jax

STEPS = 20


def compute_loss(weights: Any, x: Any, y: Any) -> Any:
    guess = jax.nn.gelu(x @ weights["hidden"]) @ weights["output"]
    return jnp.mean((guess - y) ** 2)


def train(key: Any, rate: float) -> Any:
    """The draws, the gradients and the loop are all one program."""
    keys = jax.random.split(key, 3)
    x = jax.random.normal(keys[0], (64, 8))
    y = jnp.sin(x[:, 0]) + x[:, 1]
    weights = {
        "hidden": jax.random.normal(keys[1], (8, 32)) / 3,
        "output": jax.random.normal(keys[2], (32,)) / 6,
    }

    def step(weights: Any, _: None) -> Any:
        loss, gradients = jax.value_and_grad(compute_loss)(weights, x, y)
        return jax.tree.map(lambda w, g: w - rate * g, weights, gradients), loss

    return jax.lax.scan(step, weights, length=STEPS)[1]


key = jax.random.key(0)
losses = raddle.jax.jit(train)(key, 0.05)
with jax.default_matmul_precision("highest"):
    np.testing.assert_allclose(losses, jax.jit(train)(key, 0.05), rtol=1e-4)
print(
    f"{STEPS} steps take the loss from {losses[0]:.2f} to {losses[-1]:.2f}, as under jax.jit"
)
