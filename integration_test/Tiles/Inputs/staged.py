"""Finishes compiling IR of any stage, and runs it on NumPy arrays."""

import subprocess
import sys
from pathlib import Path

import numpy as np
from counted import run_counted

STAGES = ["scheduled", "tiled", "bufferized", "launch", "distributed", "nvvm"]
folder = Path(sys.argv[1])
folder.mkdir(exist_ok=True)


def read(name, **words):
    text = (Path(__file__).parent / name).read_text()
    for word, value in words.items():
        text = text.replace(word, str(value))
    return text


def run(source, first, arch, arrays, outputs=1, **settings):
    """Gives the results, then the memrefs, and the counters of each launch."""
    stages = [f"--raddle-{name}=arch={arch}" for name in STAGES[STAGES.index(first) :]]
    lower = ["raddle-opt", *stages, "-o", folder / "main.mlir"]
    subprocess.run(lower, input=source, text=True, check=True)
    command = ["raddle", "run", "main.mlir", "--arch", arch]
    for number, array in enumerate(arrays):
        np.save(folder / f"in{number}.npy", array)
        command += ["--input", f"in{number}.npy"]
    names = [f"out{number}.npy" for number in range(outputs)]
    for name in names:
        command += ["--output", name]
    stats = run_counted(command, folder, **settings)
    return *(np.load(folder / name) for name in names), stats["launches"]
