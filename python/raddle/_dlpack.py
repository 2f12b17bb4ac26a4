"""Reads a DLPack capsule without taking it over: its owner frees it as usual."""

import struct
from ctypes import PYFUNCTYPE, c_char_p, c_void_p, py_object, pythonapi, string_at
from typing import Any, NamedTuple

CPU, CUDA, CUDA_HOST, CUDA_MANAGED = 1, 2, 3, 13
# What DLPack calls CUDA's stream 0.
DEFAULT_STREAM = 1

# DLTensor: data, device, rank, the type's code, bits and lanes, sizes, strides, offset.
TENSOR = struct.Struct("Q8xiBBHQQQ")
KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
BYTE_TYPES = {6: "bool", 10: "float8_e4m3fn", 12: "float8_e5m2"}

get_pointer = PYFUNCTYPE(c_void_p, py_object, c_char_p)(
    ("PyCapsule_GetPointer", pythonapi)
)


class Tensor(NamedTuple):
    address: int
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None


def read(capsule: Any) -> Tensor:
    fields = TENSOR.unpack(string_at(get_pointer(capsule, b"dltensor"), TENSOR.size))
    data, rank, code, bits, lanes, sizes, strides, offset = fields
    dtype = BYTE_TYPES.get(code) or f"{KINDS.get(code, 'unknown')}{bits}"

    def read_words(address: int) -> tuple[int, ...]:
        return struct.unpack(f"{rank}q", string_at(address, 8 * rank)) if rank else ()

    return Tensor(
        data + offset,
        dtype if lanes == 1 else f"{dtype}x{lanes}",
        read_words(sizes),
        read_words(strides) if strides else None,
    )
