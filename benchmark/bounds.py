"""How far a right result may lie from the exact one, on random inputs of mean zero.

    |got - exact| <= unit * |exact| + slack * (|exact| + typical)

`unit` is the rounding of the result's type. `typical` is the root mean square of the
element's row, or of the whole result if that is larger: it is the size of a sum's
partial results, whatever the sum itself comes to. `slack` adds up the terms below.
"""

from math import sqrt
from typing import Any

UNITS = {"float64": 2**-53, "float32": 2**-24, "float16": 2**-11, "bfloat16": 2**-8}
# How many times `typical` a partial sum, or a sum of random errors, can reach.
REACH = 4
# Approximate functions, and rounded f32 sums in chains of up to 2^16 terms.
F32_SLACK = REACH * UNITS["float32"] * sqrt(2**16)


def truncated(depth: int, bits: int = 23, step: int = 16) -> float:
    """Tensor cores add `step` products at once, each cut to `bits` below the largest term.

    The accumulator's cuts all go toward zero, so they add up. The products' cuts have
    the products' signs, so they add up as a random walk does.
    """
    return REACH * 2.0**-bits * (depth / step + sqrt(depth))


def rounded(times: int, dtype: str) -> float:
    """For values that are stored as `dtype` this many times on their way to the result."""
    return REACH * UNITS[dtype] * sqrt(times)


def find_allowance(exact: Any, dtype: str, slack: float) -> Any:
    """Takes a NumPy array or a PyTorch tensor, of at least one dimension."""
    rows = (exact * exact).mean(axis=-1, keepdims=True)
    typical = rows.clip(min=rows.mean()) ** 0.5
    slack += F32_SLACK * min(UNITS[dtype] / UNITS["float32"], 1)
    return UNITS[dtype] * abs(exact) + slack * (abs(exact) + typical)


def measure_error(got: Any, exact: Any, allowance: Any) -> float:
    """The worst error over its allowance: at most 1 for a right result, and never for NaN."""
    if got.shape != exact.shape:
        raise ValueError(f"a result has shape {got.shape}, not {exact.shape}")
    return float((abs(got - exact) / allowance).max())
