"""Floors from the simulator, and whether a GPU's times respect them."""

import json
import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from raddle_tool import RADDLE, SIMULATOR
from report import format_table

NOTE = "No call can be faster than its floor, so one that is shows a rate to correct."


def find_floor(
    text: str,
    shapes: Sequence[Sequence[int]],
    arch: str,
    limits: dict[int, int] | None = None,
    given: dict[int, list[int]] | None = None,
) -> Any:
    """The counters of `raddle bench`, for random inputs of these shapes.

    `limits` has the inputs that are indices, with the number that each stays below.
    `given` has the elements of those that are not random.
    """
    inputs = [f"--input=random:{'x'.join(map(str, shape))}" for shape in shapes]
    integers = {
        number: np.random.default_rng(0).integers(limit, size=shapes[number])
        for number, limit in (limits or {}).items()
    } | {number: np.reshape(x, shapes[number]) for number, x in (given or {}).items()}
    with tempfile.TemporaryDirectory() as scratch:
        for number, array in integers.items():
            file = Path(scratch, f"{number}.npy")
            np.save(file, array.astype(np.int32))
            inputs[number] = f"--input={file}"
        stats = Path(scratch, "stats.json")
        options = ["--device=sim", f"--arch={arch}", f"--stats={stats}"]
        done = subprocess.run(
            [RADDLE, "bench", "-", *options, *inputs],
            input=text,
            env=os.environ | {"RADDLE_SIM": str(SIMULATOR)},
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise RuntimeError(done.stderr.strip())
        return json.loads(stats.read_bytes())


def format_floors(floors: dict[str, float], times: dict[str, float]) -> str:
    """Lists the cases whose floor is above their measured time."""
    above = [
        {
            "Program": label,
            "Floor (us)": f"{floor:.1f}",
            "Measured (us)": f"{times[label]:.1f}",
        }
        for label, floor in floors.items()
        if floor > times[label]
    ]
    count = f"{len(above)} of {len(floors)} floors are above the measured time."
    if len(floors) < len(times):
        count += f" {len(times) - len(floors)} more cases have no floor."
    return f"{count} {NOTE}\n\n{format_table(above)}" if above else f"{count}\n"
