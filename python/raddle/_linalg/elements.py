"""The types of elements, and how their numbers are written."""

import math
from typing import Any, NamedTuple

from .._values import DTYPES, get_numpy_dtype


class ElementType(NamedTuple):
    """MLIR's integers have no sign, so `kind` holds it, in NumPy's letters."""

    name: str
    kind: str
    bits: int

    @property
    def is_float(self) -> bool:
        return self.kind == "f"

    @property
    def is_complex(self) -> bool:
        return self.kind == "c"

    @property
    def is_exact(self) -> bool:
        return self.kind in "biu"

    @property
    def real(self) -> "ElementType":
        return {C64: F32, C128: F64}.get(self, self)

    @property
    def wide(self) -> "ElementType":
        """The type in which it computes."""
        return F32 if self.is_float and self.bits < 32 else self

    @property
    def lowest(self) -> float:
        if self.is_exact:
            return -(1 << self.bits - 1) if self.kind == "i" else 0
        return -math.inf

    @property
    def highest(self) -> float:
        return self.lowest + (1 << self.bits) - 1 if self.is_exact else math.inf

    def format(self, number: Any) -> str:
        """An integer wraps, and a float is rounded."""
        import numpy

        if self.kind == "b":
            return "true" if number else "false"
        if self.is_exact:
            half = 1 << self.bits - 1
            return str((int(number) + half) % (2 * half) - half)
        if self.is_complex:
            return f"({self.real.format(number.real)}, {self.real.format(number.imag)})"
        with numpy.errstate(all="ignore"):
            rounded = numpy.array(float(number))
            for step in self.wide, self:
                rounded = rounded.astype(get_numpy_dtype(DTYPES[step.name][0]))
        if math.isfinite(float(rounded)):
            return str(numpy.format_float_scientific(float(rounded), trim="0"))
        return hex(rounded.view(f"u{self.bits // 8}").item())


def integer(bits: int, kind: str = "i") -> ElementType:
    return ElementType(f"i{bits}", kind, bits)


BOOL = integer(1, "b")
I32, I64 = integer(32), integer(64)
INDEX = ElementType("index", "i", 64)
F8E4M3FN, F8E5M2 = ElementType("f8E4M3FN", "f", 8), ElementType("f8E5M2", "f", 8)
F16, BF16 = ElementType("f16", "f", 16), ElementType("bf16", "f", 16)
F32, F64 = ElementType("f32", "f", 32), ElementType("f64", "f", 64)
C64, C128 = ElementType("complex<f32>", "c", 64), ElementType("complex<f64>", "c", 128)


class Unsupported(Exception):
    """What was asked for has no form in linalg. The message says why."""
