"""Element types, and the rules that keep float data exact in any order.

Floats are held as float64, integers as sign-extended int64 (so true is -1).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# Finite floats are multiples of 2**-FRACTION_BITS below LARGEST, so that a sum
# or product of two that stays in range is exact in float64.
FRACTION_BITS = 8
LARGEST = 2.0**22


class Unfit(Exception):
    """The choices lead to no valid op, or to one without a single right answer."""


def require(condition: object) -> None:
    if not condition:
        raise Unfit


@dataclass(frozen=True)
class Element:
    name: str
    bits: int
    dtype: str
    precision: int = 0

    def __str__(self) -> str:
        return self.name

    @property
    def is_float(self) -> bool:
        return self.precision > 0

    @property
    def epsilon(self) -> float:
        """The relative error of one rounding."""
        return 2.0**-self.precision

    @property
    def tiny(self) -> float:
        """The smallest normal number."""
        return 2.0 ** (2 - (1 << self.bits - self.precision - 1))

    @property
    def highest(self) -> float:
        if not self.is_float:
            return (1 << self.bits - 1) - 1
        return 4 * (1 - self.epsilon) / self.tiny

    @property
    def lowest(self) -> float:
        return -self.highest - (not self.is_float)

    def convert(self, data: Any) -> Array:
        """Wraps integers, and rounds floats to the nearest even."""
        if not self.is_float:
            spare = 64 - self.bits
            return np.asarray(np.asarray(data).astype(np.int64) << spare >> spare)
        if self is not BF16:
            return np.asarray(data).astype(self.dtype).astype(np.float64)
        data = np.asarray(data, np.float64)
        last_place = np.frexp(np.maximum(abs(data), self.tiny))[1] - self.precision
        rounded = np.ldexp(np.round(np.ldexp(data, -last_place)), last_place)
        return np.asarray(rounded).astype(np.float32).astype(np.float64)

    def exact(self, data: Any) -> Array:
        """Like `convert`, but a float that needs rounding is unfit."""
        result = self.convert(data)
        if self.is_float:
            require(np.array_equal(result, data, equal_nan=True))
            finite = result[np.isfinite(result)]
            require((abs(finite) < LARGEST).all())
            require(not (finite * 2**FRACTION_BITS % 1).any())
        return result

    def unsigned(self, data: Array) -> Array:
        return np.asarray(data.astype(np.uint64) & np.uint64(2**self.bits - 1))

    def literal(self, value: Any) -> str:
        if self is I1:
            return "true" if value else "false"
        if not self.is_float:
            return str(int(value))
        if np.isfinite(value):
            return np.format_float_scientific(float(value), trim="0")
        return f"0x{int(self.encode(np.asarray(value)).view(f'u{self.bits // 8}')):X}"

    def encode(self, data: Array) -> Array:
        """The array as `raddle run` reads it."""
        if self is not BF16:
            return data.astype(self.dtype)
        high = data.astype(np.float32).view(np.uint32) >> np.uint32(16)
        return np.asarray(high).astype(np.uint16).view(self.dtype)

    def decode(self, stored: Array) -> Array:
        if self is BF16:
            wide = stored.view(np.uint16).astype(np.uint32) << np.uint32(16)
            stored = np.asarray(wide).view(np.float32)
        return self.convert(stored)


I1 = Element("i1", 1, "bool")
I8 = Element("i8", 8, "int8")
I16 = Element("i16", 16, "int16")
I32 = Element("i32", 32, "int32")
I64 = Element("i64", 64, "int64")
INDEX = Element("index", 64, "int64")
F16 = Element("f16", 16, "float16", 11)
BF16 = Element("bf16", 16, "V2", 8)
F32 = Element("f32", 32, "float32", 24)
F64 = Element("f64", 64, "float64", 53)

# Common types come twice.
FLOATS = (F32, F32, F16, BF16, F64)
ELEMENTS = (F32, F32, I32, I32, F16, F16, BF16, I8, I1, I16, I64, F64)


def exact_sum(element: Element, terms: Array) -> Array:
    """Sums the last axis, if no partial sum in any order needs rounding."""
    if element.is_float:
        sizes = np.where(np.isfinite(terms), abs(terms), 0)
        bits = int(np.bitwise_or.reduce((sizes * 2**FRACTION_BITS).astype(int), None))
        unit = max(bits & -bits, 1) / 2**FRACTION_BITS
        limit = min(unit * 2**element.precision, 2**15 if element is F16 else LARGEST)
        require((sizes.sum(-1) <= limit).all())
    return element.exact(terms.sum(-1))


def exact_product(element: Element, factors: Array) -> Array:
    """Multiplies the last axis, if no partial product needs rounding."""
    if element.is_float:
        sizes = np.where(np.isfinite(factors) & (factors != 0), abs(factors), 1)
        require(not (sizes % 1).any() and (sizes.prod(-1) <= 256).all())
    return element.exact(factors.prod(-1))
