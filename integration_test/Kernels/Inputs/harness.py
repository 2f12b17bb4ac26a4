"""Runs a program on NumPy arrays, and gives its result and its launches."""

import sys
from pathlib import Path

import ml_dtypes
import numpy as np
from counted import run_counted

folder = Path(sys.argv[1])
folder.mkdir(exist_ok=True)
DTYPES = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E5M2": ml_dtypes.float8_e5m2,
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
}


def tensor(shape, element):
    return "tensor<" + "".join(f"{size}x" for size in shape) + element + ">"


def maps(loops, *results):
    spelt = ", ".join(f"affine_map<({loops}) -> ({one})>" for one in results)
    return f"indexing_maps = [{spelt}]"


def scheduled(schedule):
    return f"{{raddle.schedule = #raddle.schedule<{schedule}>}}" if schedule else ""


def save(source, inputs):
    """Gives the arguments that name them. An input is an array and its element type."""
    (folder / "main.mlir").write_text(source)
    command = ["main.mlir"]
    for number, (array, element) in enumerate(inputs):
        raw = np.ascontiguousarray(array).astype(DTYPES[element])
        if raw.dtype.type.__module__ == "ml_dtypes":
            raw = raw.view(f"V{raw.itemsize}")
        np.save(folder / f"{number}.npy", raw)
        command += ["--input", f"{number}.npy"]
    return command


def run(source, inputs, result_type, *flags, sms=None, seed=None):
    command = ["raddle", "run", *save(source, inputs), "--output", "y.npy"]
    settings = {"RADDLE_SIM_SMS": str(sms)} if sms else {}
    settings |= {"RADDLE_SIM_SEED": str(seed)} if seed else {}
    stats = run_counted([*command, *flags], folder, **settings)
    result = np.load(folder / "y.npy").view(DTYPES[result_type]).astype(np.float64)
    return result, stats["launches"]


def expect_opcodes(launch, *prefixes):
    assert launch["local_bytes"] == 0
    for prefix in prefixes:
        found = any(prefix.lstrip("!") in name for name in launch["opcodes"])
        assert found != prefix.startswith("!"), (prefix, list(launch["opcodes"]))
