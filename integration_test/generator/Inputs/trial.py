"""Runs a program with `raddle run` and compares its results with NumPy's."""

import re
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from program import Program, Value
from schedules import DRAWN, draw_schedules

TIME_LIMIT_SECONDS = 120


@dataclass
class Failure:
    # What failures with one cause have in common.
    kind: str
    details: str


def write_case(program: Program, folder: Path, command: list[str]) -> list[str]:
    """Writes the program and its inputs; returns the command that runs in `folder`."""
    (folder / "program.mlir").write_text(program.text)
    if DRAWN in command:
        draw_schedules(folder, command)
    command = [*command, "program.mlir"]
    for i, value in enumerate(program.arguments):
        if value.dynamic is None:
            command += ["--input", value.element.literal(value.data)]
        else:
            np.save(folder / f"input{i}.npy", value.element.encode(value.data))
            command += ["--input", f"input{i}.npy"]
    for i in range(len(program.results)):
        command += ["--output", f"result{i}.npy"]
    return command


def difference(expected: Value, path: Path) -> str:
    actual = expected.element.decode(np.load(path))
    if actual.shape != expected.shape:
        return f"has shape {actual.shape}, not {expected.shape}"
    same = actual == expected.data
    if expected.element.is_float:
        same = np.isclose(actual, expected.data, expected.tolerance, 0, equal_nan=True)
    if same.all():
        return ""
    at = tuple(np.argwhere(~same)[0].tolist())
    return (
        f"differs in {np.count_nonzero(~same)} of {actual.size} elements; "
        f"at {at} it is {actual[at]}, not {expected.data[at]}"
    )


def attempt(program: Program, folder: Path, command: list[str]) -> Failure | None:
    try:
        run = subprocess.run(
            write_case(program, folder, command),
            cwd=folder,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=TIME_LIMIT_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return Failure("timeout", f"no answer in {TIME_LIMIT_SECONDS} s")
    if run.returncode != 0:
        found = re.search(r"(?:error|ERROR|Assertion|raddle-sim):? (.*)", run.stderr)
        message = re.sub(r"[%@]\w+|0x\w+|<.*>|-?\d+", "_", found[1] if found else "")
        return Failure(f"status {run.returncode}: {message[:80]}", run.stderr)
    if "warning:" in run.stderr:
        return Failure("warning", run.stderr)
    for i, expected in enumerate(program.results):
        if text := difference(expected, folder / f"result{i}.npy"):
            return Failure("wrong value", f"result {i} {text}")
    return None


def keep(program: Program, folder: Path, command: list[str], failure: Failure) -> None:
    """Writes all that is needed to see the failure again."""
    folder.mkdir(parents=True, exist_ok=True)
    line = shlex.join(write_case(program, folder, command))
    (folder / "command").write_text(line + "\n")
    (folder / "failure.txt").write_text(f"{failure.kind}\n{failure.details}\n")
    for i, value in enumerate(program.results):
        np.save(folder / f"expected{i}.npy", value.element.encode(value.data))
