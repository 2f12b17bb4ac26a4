"""JAX's dtypes as element types."""

from functools import cache
from typing import Any

import jax
import numpy

from .._linalg import elements
from .._linalg.elements import BOOL, F32, F64, ElementType, Unsupported, integer
from .._linalg.random import U64
from .internals import get_generator

TYPES = {
    "bool": BOOL,
    "float8_e4m3fn": elements.F8E4M3FN,
    "float8_e5m2": elements.F8E5M2,
    "float16": elements.F16,
    "bfloat16": elements.BF16,
    "float32": F32,
    "float64": F64,
    "complex64": elements.C64,
    "complex128": elements.C128,
} | {
    f"{name}{bits}": integer(bits, name[0])
    for name in ("int", "uint")
    for bits in (8, 16, 32, 64)
}


@cache
def is_key(dtype: Any) -> bool:
    return bool(jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key))


@cache
def get_type(dtype: Any) -> ElementType:
    if is_key(dtype):
        # As one element, a key moves through any op that moves elements.
        if get_generator(dtype).key_shape != (2,):
            raise Unsupported(f"a {dtype} is not a pair of words")
        return U64
    if dtype == jax.dtypes.float0:
        return BOOL
    if (name := str(dtype)) not in TYPES:
        raise Unsupported(f"Raddle has no {name}")
    return TYPES[name]


def describe_words(key: Any) -> Any:
    """The type of the data of an array of keys."""
    return jax.core.ShapedArray((*key.shape, 2), numpy.dtype("uint32"))


def is_host_type(type: ElementType) -> bool:
    return type.is_exact or type in (F32, F64)
