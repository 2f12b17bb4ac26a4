"""SciPy's sparse arrays, as the flat arrays and sizes that a library takes."""

import importlib
import sys
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from ._errors import ArgumentError, CompileError
from ._values import DTYPES


def verify_sums(entries: Any, sparse: Any) -> None:
    """SciPy adds duplicates in their own dtype, whatever becomes of them."""
    import numpy

    dtype = entries.dtype
    if dtype.kind == "b":
        return
    limits = numpy.iinfo(dtype) if dtype.kind in "iu" else numpy.finfo(dtype)
    for part in entries.data.real, entries.data.imag:
        wide = part.astype(numpy.longdouble), (entries.row, entries.col)
        sums = sparse.csr_array(wide, entries.shape).data
        unfit = sums[numpy.isfinite(sums) & ((sums < limits.min) | (sums > limits.max))]
        if unfit.size:
            raise ValueError(
                f"duplicates add up to {unfit[0]!s}, past the range of {dtype}"
            )


class SparseValue:
    """`parts` are the signatures of its arrays, values last, and of its levels' sizes."""

    def __init__(self, role: str, parts: list[dict[str, Any]]) -> None:
        self.description = f"{role} {parts[0]['position']} (a sparse tensor)"
        self.shape = parts[0]["sparse"]["shape"]
        self.dtypes = [DTYPES[part["element"]] for part in parts if part["array"]]
        self.block: tuple[int, int] | None = None
        # Each level's kind, dimension, divisor and modulus.
        match parts[0]["sparse"]["levels"]:
            case [["dense", major, 1, 0], ["compressed", _, 1, 0]]:
                self.format = "csc" if major else "csr"
            case [["compressed", 0, 1, 0], ["singleton", 1, 1, 0]]:
                self.format = "coo"
            case [
                ["dense", 0, rows, 0],
                ["compressed", 1, columns, 0],
                ["dense", 0, 1, _],
                ["dense", 1, 1, _],
            ]:
                self.format, self.block = "bsr", (rows, columns)
            case _:
                raise CompileError(
                    f"{self.description} must be CSR, CSC, COO or BSR, for SciPy to hold it"
                )

    def convert(self, matrix: Any) -> Any:
        """Kernels trust the pattern, so it is checked, sorted and freed of duplicates."""
        sparse = sys.modules.get("scipy.sparse")
        if not sparse or not sparse.issparse(matrix):
            raise ValueError(
                f"must be a SciPy sparse array, not {type(matrix).__name__}"
            )
        if matrix.ndim != 2 or any(
            size not in (None, given)
            for size, given in zip(self.shape, matrix.shape, strict=True)
        ):
            raise ValueError(f"cannot have the shape {matrix.shape}")
        if matrix.dtype.name not in self.dtypes[-1]:
            raise ValueError(
                f"must have dtype {' or '.join(self.dtypes[-1])}, not {matrix.dtype}"
            )
        given = matrix
        try:
            # SciPy remembers that an array was in order, whatever is done to it later.
            matrix = matrix.copy()
            if hasattr(matrix, "check_format"):
                matrix.check_format(full_check=True)
            matrix = matrix.tocsc() if self.format == "csc" else matrix.tocsr()
            matrix.sum_duplicates()
            if matrix.nnz < given.nnz:
                verify_sums(given.tocoo(), sparse)
            matrix = (
                matrix.tobsr(self.block) if self.block else matrix.asformat(self.format)
            )
        except ValueError as error:
            raise ValueError(f"is not valid: {error}") from None
        if self.block:
            matrix.sort_indices()
        return matrix

    def flatten(self, given: Any) -> list[Any]:
        import numpy

        try:
            matrix = self.convert(given)
        except ValueError as error:
            raise ArgumentError(f"{self.description} {error}") from None
        if self.format == "coo":
            pattern = [numpy.array([0, matrix.nnz]), matrix.row, matrix.col]
        else:
            pattern = [matrix.indptr, matrix.indices]
        arrays = []
        for array, dtypes in zip(pattern, self.dtypes, strict=False):
            dtype = dtypes[-1]
            if array.max(initial=0) > numpy.iinfo(dtype).max:
                raise ArgumentError(
                    f"{self.description} has the index {array.max()}, too large for {dtype}"
                )
            arrays.append(array.astype(dtype))
        sizes = matrix.shape[::-1] if self.format == "csc" else matrix.shape
        if self.block:
            sizes = sizes[0] // self.block[0], sizes[1] // self.block[1], *self.block
        return [*arrays, matrix.data.reshape(-1), *sizes]

    def assemble(self, parts: list[Any]) -> Any:
        import numpy

        # SciPy holds only the host's memory. These are PyTorch's and CuPy's ways there.
        arrays = [
            part.cpu() if hasattr(part, "cpu") else part
            for part in parts[: len(self.dtypes)]
        ]
        *pattern, values = (
            numpy.asarray(part.get() if hasattr(part, "get") else part)
            for part in arrays
        )
        pattern = [
            array.view(f"u{array.itemsize}").astype("int64") for array in pattern
        ]
        sizes = parts[len(self.dtypes) :]
        shape = tuple(sizes[::-1] if self.format == "csc" else sizes)
        if self.block:
            shape = sizes[0] * sizes[2], sizes[1] * sizes[3]
            values = values.reshape(-1, *self.block)
        storage = (
            (values, tuple(pattern[1:]))
            if self.format == "coo"
            else (values, *pattern[::-1])
        )
        return getattr(importlib.import_module("scipy.sparse"), f"{self.format}_array")(
            storage, shape=shape
        )


class SparseSignature:
    """Maps a function's own arguments and results to and from the flat ones."""

    def __init__(self, signature: dict[str, Any]) -> None:
        def group(role: str) -> list[tuple[int, SparseValue | None]]:
            groups = [
                list(parts)
                for _, parts in groupby(
                    signature[f"{role}s"], lambda part: part["position"]
                )
            ]
            return [
                (len(parts), SparseValue(role, parts) if "sparse" in parts[0] else None)
                for parts in groups
            ]

        self.arguments, self.results = group("argument"), group("result")

    def flatten(self, arguments: Sequence[Any]) -> list[Any]:
        flat = []
        for (_, value), given in zip(self.arguments, arguments, strict=True):
            flat += value.flatten(given) if value else [given]
        return flat

    def assemble(self, flat: list[Any]) -> list[Any]:
        results = []
        for count, value in self.results:
            parts, flat = flat[:count], flat[count:]
            results.append(value.assemble(parts) if value else parts[0])
        return results
