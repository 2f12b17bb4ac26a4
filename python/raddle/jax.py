"""Runs JAX functions as Raddle's kernels: use `raddle.jax.jit` in place of `jax.jit`."""

from ._jax.jitted import Jitted, jit

__all__ = ["Jitted", "jit"]
