"""Compiles MLIR tensor programs into NVIDIA GPU kernels, and calls them."""

from ._errors import ArgumentError, CompileError, Error, RunError
from ._function import Function, compile

__all__ = ["ArgumentError", "CompileError", "Error", "Function", "RunError", "compile"]
