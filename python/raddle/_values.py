"""The arguments and results of a function, and how each lies in a call's frame."""

import operator
import struct
import sys
from functools import cache
from typing import Any

from ._errors import ArgumentError

# The NumPy dtypes that each element type takes. A result has the first.
DTYPES = {
    "i1": ("bool",),
    "index": ("int64", "uint64"),
    "f16": ("float16",),
    "bf16": ("bfloat16",),
    "f32": ("float32",),
    "f64": ("float64",),
    "f8E4M3FN": ("float8_e4m3fn",),
    "f8E5M2": ("float8_e5m2",),
    "complex_f32": ("complex64",),
    "complex_f64": ("complex128",),
} | {
    f"{sign}i{bits}": tuple(f"{kind}{bits}" for kind in kinds)
    for bits in (8, 16, 32, 64)
    for sign, kinds in [("", ["int", "uint"]), ("s", ["int"]), ("u", ["uint"])]
}
STRUCT_CODES = {
    "bool": "?", "float16": "e", "float32": "f", "float64": "d",
    "int8": "b", "int16": "h", "int32": "i", "int64": "q",
    "uint8": "B", "uint16": "H", "uint32": "I", "uint64": "Q",
}  # fmt: skip


@cache
def get_numpy_dtype(name: str) -> Any:
    import numpy

    if name.startswith(("bfloat", "float8")):
        import ml_dtypes

        return numpy.dtype(getattr(ml_dtypes, name))
    return numpy.dtype(name)


MASKED = "is a masked array, whose mask would be lost; fill it first"


def is_masked(value: Any) -> bool:
    """A module that is not imported has made no such array."""
    for module, name in ("numpy.ma", "MaskedArray"), ("torch.masked", "MaskedTensor"):
        if isinstance(value, getattr(sys.modules.get(module), name, ())):
            return True
    return isinstance(value, list | tuple) and any(map(is_masked, value))


class Value:
    """`offset` and `size` are its bytes in the frame."""

    size: int

    def __init__(self, role: str, signature: dict[str, Any], offset: int) -> None:
        self.description = f"{role} {signature['position']} ({signature['type']})"
        self.dtypes = DTYPES[signature["element"]]
        self.dtype = self.dtypes[0]
        self.shape: tuple[Any, ...] = tuple(signature["shape"])
        self.offset = offset

    def refuse(self, problem: str) -> ArgumentError:
        return ArgumentError(f"{self.description} {problem}")


class ArrayValue(Value):
    """Its address, its sizes, the address of its strides, and those."""

    def __init__(self, role: str, signature: dict[str, Any], offset: int) -> None:
        super().__init__(role, signature, offset)
        self.is_written: bool = signature["written"]
        self.is_memref: bool = signature["type"].startswith("memref<")
        self.is_static = None not in self.shape
        self.rank = rank = len(self.shape)
        self.dense = struct.Struct(f"Q{rank}qQ")
        self.strided = struct.Struct(f"Q{rank}qQ{rank}q")
        self.size = self.strided.size
        self.zeros = (0,) * rank


class ScalarValue(Value):
    """A number that `struct` knows."""

    size = 8

    def __init__(self, role: str, signature: dict[str, Any], offset: int) -> None:
        super().__init__(role, signature, offset)
        # Only the standard formats check a float's range.
        self.formats = [
            struct.Struct("=" + STRUCT_CODES[dtype]) for dtype in self.dtypes
        ]

    def write(self, frame: Any, value: Any) -> None:
        if type(value) not in (float, int, bool):
            if is_masked(value):
                raise self.refuse(MASKED)
            if "complex" in str(getattr(value, "dtype", "")):
                raise self.refuse(f"cannot be {value!r:.60}: it is complex")
        try:
            if self.dtype == "bool" and value not in (False, True):
                raise ValueError("expected True or False")
            is_unsigned = len(self.formats) == 2 and operator.index(value) >= 0
            self.formats[is_unsigned].pack_into(frame, self.offset, value)
        except (
            struct.error,
            ArithmeticError,
            RuntimeError,
            TypeError,
            ValueError,
        ) as error:
            raise self.refuse(f"cannot be {value!r:.60}: {error}") from None

    def read(self, frame: Any) -> Any:
        return self.formats[0].unpack_from(frame, self.offset)[0]


class NumPyValue(Value):
    """A vector, or any other number."""

    def __init__(self, role: str, signature: dict[str, Any], offset: int) -> None:
        import numpy

        super().__init__(role, signature, offset)
        self.example = numpy.empty(self.shape, get_numpy_dtype(self.dtype))
        self.size = -(-self.example.nbytes // 8) * 8

    def view(self, frame: Any) -> Any:
        return type(self.example)(self.shape, self.example.dtype, frame, self.offset)

    def write(self, frame: Any, value: Any) -> None:
        import numpy

        if is_masked(value):
            raise self.refuse(MASKED)
        given = numpy.asarray(value)
        kind = self.example.dtype.kind
        kinds = {"b": "b", "i": "biu", "u": "biu", "c": "biufcV"}.get(kind, "biufV")
        if given.shape != self.shape or given.dtype.kind not in kinds:
            raise self.refuse(f"cannot be {value!r:.60}")
        if kind in "iu":
            ranges = [numpy.iinfo(dtype) for dtype in self.dtypes]
            if given.min() < ranges[0].min or given.max() > ranges[-1].max:
                raise self.refuse(f"cannot be {value!r:.60}: it is out of range")
        stored = self.view(frame)
        with numpy.errstate(all="ignore"):
            stored[...] = given
        # Rounding turns what is too large into infinity, or into NaN for lack of one.
        if not numpy.isfinite(stored).all() and not all(
            numpy.array_equal(test(given), test(stored))
            for test in (numpy.isinf, numpy.isnan)
        ):
            raise self.refuse(f"cannot be {value!r:.60}: it is out of range")

    def read(self, frame: Any) -> Any:
        return self.view(frame).copy() if self.shape else self.view(frame).item()


Passed = ArrayValue | ScalarValue | NumPyValue


def create_value(role: str, signature: dict[str, Any], offset: int) -> Passed:
    if signature["array"]:
        return ArrayValue(role, signature, offset)
    if signature["shape"] or DTYPES[signature["element"]][0] not in STRUCT_CODES:
        return NumPyValue(role, signature, offset)
    return ScalarValue(role, signature, offset)
