"""Checks and times one JAX program. It lives in a worker's process."""

from functools import lru_cache
from typing import Any

import jax
import jax_programs
import numpy as np
import raddle.jax
from bounds import find_allowance, measure_error
from deadline import Verdict
from jax_programs import Program
from models import Entry
from records import UNAVAILABLE, WRONG, Record
from targets import RADDLE
from timing import time_calls


def widen(x: Any) -> Any:
    return x.astype(np.float64) if jax.dtypes.issubdtype(x.dtype, np.floating) else x


@lru_cache(1)
def prepare(name: str, is_small: bool) -> tuple[Program, list[Any]]:
    """The program, and its results in f64."""
    program = getattr(jax_programs, name)(is_small)
    with jax.enable_x64(True):
        exact = jax.jit(program.function)(*jax.tree.map(widen, program.inputs))
        return program, list(map(np.asarray, jax.tree.leaves(exact)))


def find_error(result: Any, exact: Any, slack: float | None) -> float:
    """At most 1 for a right result."""
    got = widen(np.asarray(result))
    if slack is None:
        return 0 if np.array_equal(got, exact) else np.inf
    return measure_error(got, exact, find_allowance(exact, result.dtype.name, slack))


def measure(entry: Entry, who: str, is_rehearsal: bool) -> Record:
    if is_rehearsal:
        jax.config.update("jax_platforms", "cpu")
    elif jax.default_backend() != "gpu":
        return {"verdict": UNAVAILABLE, "note": "JAX lacks its CUDA plugin"}
    program, exact = prepare(entry.model, is_rehearsal)
    inputs = jax.block_until_ready(jax.device_put(program.inputs))
    compiled = (raddle.jax.jit if who == RADDLE else jax.jit)(program.function)
    time = time_calls(lambda: compiled(*inputs), jax.block_until_ready, is_rehearsal)
    pairs = zip(jax.tree.leaves(compiled(*inputs)), exact, strict=True)
    error = np.max([find_error(*pair, program.slack) for pair in pairs])
    return {
        "device": "a REHEARSAL" if is_rehearsal else jax.devices()[0].device_kind,
        "verdict": Verdict.PASSED if error <= 1 else WRONG,
        "time_us": time,
        "note": "" if error <= 1 else f"its error is {error:.3g} times the bound",
    }
