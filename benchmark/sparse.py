"""Sparse products on banded, uniform and power-law matrices, in CSR.

With a GPU: times beside cuSPARSE, as PyTorch calls it. Without one: counters.
"""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
from numpy.typing import NDArray
from raddle_tool import Program
from report import Row, format_table

Array = NDArray[Any]

SOURCE = Path(__file__).with_name("programs") / "sparse.mlir"
KINDS = ("banded", "uniform", "power law")
# Each function, with cuSPARSE's time over Raddle's that it should reach.
TARGETS = {"spmv": 1.0, "spmm": 1.0, "sddmm": 1.0, "spmm_bias_relu": 1.2}
SIMULATED_ENTRIES = 100_000
TIMED_ENTRIES = (1_000_000, 10_000_000, 50_000_000)
MEAN_ROW = 16
WIDTH = 64


@dataclass
class Matrix:
    size: int
    rows: Array
    columns: Array
    values: Array

    @property
    def starts(self) -> Array:
        return np.searchsorted(self.rows, np.arange(self.size + 1)).astype("i4")


def draw(rng: np.random.Generator, *shape: int) -> Array:
    """Small integers, so that every order of addition gives one result."""
    return rng.integers(-2, 3, shape, "i1").astype("f4")


def make_matrix(kind: str, entries: int) -> Matrix:
    rng, size = np.random.default_rng(0), entries // MEAN_ROW
    rows, columns = np.arange(entries) // MEAN_ROW, rng.integers(0, size, entries)
    if kind == "banded":
        columns = (rows + np.arange(entries) % MEAN_ROW - MEAN_ROW // 2) % size
    elif kind == "power law":
        rows = rng.permutation(size)[(size * rng.random(entries) ** 4).astype(int)]
    rows, columns = np.divmod(np.unique(rows * size + columns), size)
    return Matrix(size, rows, columns.astype("i4"), draw(rng, len(rows)))


@dataclass
class Case:
    name: str
    label: str
    matrix: Matrix
    dense: list[Array]
    program: Program

    def run(self) -> tuple[Array, dict[str, Any]]:
        return self.program.run(f"--entry={self.name}")


def list_cases(entries: int, folder: Path) -> Iterator[Case]:
    for kind in KINDS:
        a, rng = make_matrix(kind, entries), np.random.default_rng(1)
        np.savez(
            folder / "a.npz",
            format="csr",
            shape=(a.size, a.size),
            indptr=a.starts,
            indices=a.columns,
            data=a.values,
        )
        x = draw(rng, a.size, WIDTH)
        inputs = [[x[:, 0].copy()], [x], [x, x[::-1].copy()], [x, draw(rng, WIDTH)]]
        for name, dense in zip(TARGETS, inputs, strict=True):
            program = Program(SOURCE.read_text(), dense, folder)
            program.inputs.insert(0, f"--input={folder}/a.npz")
            yield Case(name, f"{name}, {kind}, {len(a.rows):,}", a, dense, program)


def in_numpy(case: Case) -> Array:
    a, x = case.matrix, case.dense[0]
    if case.name == "sddmm":
        return np.asarray(a.values * (x[a.rows] * case.dense[1][a.columns]).sum(1))
    y = np.zeros_like(x)
    np.add.at(y, a.rows, (x[a.columns].T * a.values).T)
    return np.maximum(y + case.dense[1], 0) if case.name == "spmm_bias_relu" else y


def count(case: Case) -> Row:
    result, counters = case.run()
    np.testing.assert_array_equal(result, in_numpy(case))

    def total(*names: str) -> int:
        return sum(launch[name] for launch in counters["launches"] for name in names)

    entries = len(case.matrix.rows)
    traffic = 32 * total("global_load_sectors", "global_store_sectors")
    traffic += counters["device_to_device_bytes"]
    return {
        "Program, matrix, entries": case.label,
        "Launches": str(len(counters["launches"])),
        "Traffic per entry, bytes": f"{traffic / entries:.0f}",
        "Instructions per entry": f"{32 * total('warp_instructions') / entries:.0f}",
        "Longest warp": str(total("longest_warp_instructions")),
    }


def race(case: Case) -> tuple[float, float]:
    """The median microseconds of Raddle and of cuSPARSE."""
    import torch  # Only this needs PyTorch.
    from on_gpu import microseconds

    matrix = case.matrix
    parts = [matrix.starts, matrix.columns, matrix.values, *case.dense]
    starts, columns, values, x, *rest = (torch.from_numpy(p).cuda() for p in parts)
    a = torch.sparse_csr_tensor(starts, columns, values, (matrix.size,) * 2)
    epilogue = torch.compile(lambda y, bias: torch.relu(y + bias))
    peers: dict[str, Callable[[], Any]] = {
        "spmv": lambda: a @ x,
        "spmm": lambda: a @ x,
        # It leaves out the scaling, which favours it.
        "sddmm": lambda: torch.sparse.sampled_addmm(a, x, rest[0].T, beta=0).values(),
        "spmm_bias_relu": lambda: epilogue(a @ x, rest[0]),
    }
    expected = peers[case.name]() * (values if case.name == "sddmm" else 1)
    np.testing.assert_array_equal(case.run()[0], expected.cpu().numpy())
    own = case.program.execute("bench", f"--entry={case.name}")["median_us"]
    return own, microseconds(peers[case.name])


def print_times(folder: Path) -> None:
    rows: list[Row] = []
    ratios: dict[str, list[float]] = {name: [] for name in TARGETS}
    for entries in TIMED_ENTRIES:
        for case in list_cases(entries, folder):
            own, peer = race(case)
            ratios[case.name].append(peer / own)
            times = {"Raddle": f"{own:.1f}", "cuSPARSE": f"{peer:.1f}"}
            rows.append({"Program, matrix, entries": case.label} | times)
    print(f"Medians in microseconds, with a flushed L2.\n\n{format_table(rows)}")
    rows = [
        {
            "Program": name,
            "Target": f"{TARGETS[name]:.2f}",
            "Geometric mean": f"{geometric_mean(values):.2f}",
            "Worst": f"{min(values):.2f}",
        }
        for name, values in ratios.items()
    ]
    print(f"cuSPARSE's time over Raddle's.\n\n{format_table(rows)}")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if next(list_cases(MEAN_ROW**2, folder)).run()[1]["device"] == "gpu":
            print_times(folder)
            return
        rows = [count(case) for case in list_cases(SIMULATED_ENTRIES, folder)]
        print(f"The simulator's counters, which are no times.\n\n{format_table(rows)}")


if __name__ == "__main__":
    main()
