"""Runs a program with `raddle run` and compares its results with NumPy's."""

import os
import re
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from program import Program, Value
from schedules import draw_schedules

TIME_LIMIT_SECONDS = 120


@dataclass(frozen=True)
class Setting:
    """How a program is compiled and run."""

    raddle: str
    route: str
    device: str
    # Empty for the GPU's own chip.
    arch: str
    # The simulator's order of warps. Zero leaves that to the environment.
    order: int
    check: bool


@dataclass
class Failure:
    # What failures with one cause have in common.
    kind: str
    details: str
    # The outputs that are wrong, if the run came to an end.
    wrong: tuple[int, ...] = ()


def write_case(program: Program, folder: Path, setting: Setting) -> list[str]:
    """Writes the program and its inputs; returns the command that runs in `folder`."""
    (folder / "program.mlir").write_text(program.text)
    command = ["env", f"RADDLE_SIM_SEED={setting.order}"] if setting.order else []
    command += [setting.raddle, "run", "program.mlir", "--device", setting.device]
    if setting.arch:
        command += ["--arch", setting.arch]
    if setting.route == "drawn":
        command += ["--tuning", draw_schedules(folder, setting.raddle, setting.arch)]
    elif setting.route == "plain":
        command.append("--plain")
    elif setting.check:
        command.append("--check")
    for i, value in enumerate(program.arguments):
        if value.dynamic is None:
            command += ["--input", value.element.literal(value.data)]
        else:
            np.save(folder / f"input{i}.npy", value.element.encode(value.data))
            command += ["--input", f"input{i}.npy"]
    for i in range(len(program.outputs)):
        command += ["--output", f"result{i}.npy"]
    return command


@np.errstate(invalid="ignore", over="ignore")
def difference(expected: Value, path: Path) -> str:
    actual, wanted = expected.element.decode(np.load(path)), expected.data
    if actual.shape != expected.shape:
        return f"has shape {actual.shape}, not {expected.shape}"
    same = actual == wanted
    if expected.error is not None:
        same &= np.signbit(actual) == np.signbit(wanted)
        same |= (expected.error > 0) & (abs(actual - wanted) <= expected.error)
    same |= np.isnan(actual) & np.isnan(wanted)
    if same.all():
        return ""
    at = tuple(np.argwhere(~same)[0].tolist())
    margin = "" if expected.error is None else f" within {expected.error[at]:.2g}"
    return (
        f"differs in {np.count_nonzero(~same)} of {actual.size} elements; "
        f"at {at} it is {actual[at]}, not {wanted[at]}{margin}"
    )


def attempt(program: Program, folder: Path, setting: Setting) -> Failure | None:
    try:
        run = subprocess.run(
            write_case(program, folder, setting),
            cwd=folder,
            # A crash leaves its reproducer there.
            env=os.environ | {"TMPDIR": str(folder)},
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
    wrong = {
        i: f"result {i} ({expected}) {text}"
        for i, expected in enumerate(program.outputs)
        if (text := difference(expected, folder / f"result{i}.npy"))
    }
    return (
        Failure("wrong value", "\n".join(wrong.values()), tuple(wrong))
        if wrong
        else None
    )


def keep(
    program: Program, folder: Path, setting: Setting, failure: Failure | None = None
) -> None:
    """Writes all that is needed to run the program again."""
    folder.mkdir(parents=True, exist_ok=True)
    line = shlex.join(write_case(program, folder, setting))
    (folder / "command").write_text(line + "\n")
    if failure:
        (folder / "failure.txt").write_text(f"{failure.kind}\n{failure.details}\n")
    for i, value in enumerate(program.outputs):
        np.save(folder / f"expected{i}.npy", value.element.encode(value.data))
