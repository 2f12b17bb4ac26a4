"""The lowering of each primitive. Importing this registers them."""

from . import (
    complex_functions,
    control,
    fourier,
    indexing,
    large_matrices,
    matrices,
    pointwise,
    products,
    random,
    reductions,
    sorts,
    views,
    windows,
)

__all__ = [
    "complex_functions",
    "control",
    "fourier",
    "indexing",
    "large_matrices",
    "matrices",
    "pointwise",
    "products",
    "random",
    "reductions",
    "sorts",
    "views",
    "windows",
]
