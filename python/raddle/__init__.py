"""Compiles MLIR tensor programs into NVIDIA GPU kernels, and calls them."""

from ._errors import ArgumentError, CompileError, Error, RunError
from ._function import Function, compile
from ._library import wait

__all__ = [
    "ArgumentError",
    "CompileError",
    "Error",
    "Function",
    "RunError",
    "compile",
    "wait",
]
