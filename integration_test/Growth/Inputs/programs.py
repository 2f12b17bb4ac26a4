"""Writes programs just past each of the compiler's budgets, and runs them."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from counted import run_counted

folder = Path(sys.argv[1])
folder.mkdir(exist_ok=True)
rng = np.random.default_rng(0)


def integers(*shape: int) -> np.ndarray:
    return rng.integers(-9, 9, shape).astype(np.int32)


def tensor(*shape: int | str) -> str:
    return "tensor<" + "".join(f"{size}x" for size in shape) + "i32>"


def names(prefix: str, numbers: Iterable[int], suffix: str = "") -> str:
    return ", ".join(f"%{prefix}{number}{suffix}" for number in numbers)


def repeat(text: str, count: int) -> str:
    return ", ".join([text] * count)


def check(
    lines: list[str],
    inputs: Sequence[Any],
    *wanted: np.ndarray,
    flags: Sequence[str] = (),
) -> int:
    """`inputs` holds arrays and literals. Gives the number of launches."""
    (folder / "main.mlir").write_text("\n".join(lines))
    command = ["raddle", "run", "main.mlir", *flags]
    for number, value in enumerate(inputs):
        if isinstance(value, np.ndarray):
            np.save(folder / f"x{number}.npy", value)
            value = f"x{number}.npy"
        command += ["--input", str(value)]
    for number in range(len(wanted)):
        command += ["--output", f"y{number}.npy"]
    stats = run_counted(command, folder)
    for number, want in enumerate(wanted):
        np.testing.assert_array_equal(np.load(folder / f"y{number}.npy"), want)
    return len(stats["launches"])
