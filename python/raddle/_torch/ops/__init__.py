"""One short function for each primitive op of PyTorch's."""

from . import (
    factories,
    fourier,
    indexing,
    pointwise,
    reductions,
    special,
    views,
    windows,
)
from .registry import LOWERINGS, Result

__all__ = [
    "LOWERINGS",
    "Result",
    "factories",
    "fourier",
    "indexing",
    "pointwise",
    "reductions",
    "special",
    "views",
    "windows",
]
