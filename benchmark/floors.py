"""Floors from the simulator, and whether a GPU's times respect them."""

import json
import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from raddle_tool import RADDLE, SIMULATOR
from report import format_table

NOTE = "No call can be faster than its floor, so one that is shows a rate to correct."


def run_bench(text: str, inputs: Sequence[str | NDArray[Any]], *options: str) -> Any:
    """The counters of `raddle bench` on the simulator. A string is given to `--input`."""
    with tempfile.TemporaryDirectory() as scratch:
        stats = Path(scratch, "stats.json")
        command = [str(RADDLE), "bench", "-", "--device=sim", f"--stats={stats}"]
        for number, value in enumerate(inputs):
            if not isinstance(value, str):
                np.save(file := f"{scratch}/{number}.npy", value)
                value = file
            command.append(f"--input={value}")
        done = subprocess.run(
            [*command, *options],
            input=text,
            env=os.environ | {"RADDLE_SIM": str(SIMULATOR)},
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise RuntimeError(done.stderr.strip())
        return json.loads(stats.read_bytes())


def spell_random(shape: Sequence[int]) -> str:
    return f"random:{'x'.join(map(str, shape))}"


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
    inputs: list[str | NDArray[Any]] = list(map(spell_random, shapes))
    integers = {
        number: np.random.default_rng(0).integers(limit, size=shapes[number])
        for number, limit in (limits or {}).items()
    } | {number: np.reshape(x, shapes[number]) for number, x in (given or {}).items()}
    for number, array in integers.items():
        inputs[number] = array.astype(np.int32)
    return run_bench(text, inputs, f"--arch={arch}")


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
