"""Times what Raddle adds to a call on the host, and how soon a program is ready."""

import ctypes
import importlib.util
import os
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np
from raddle_tool import PREFIX, RADDLE, SIMULATOR, call
from report import Row, format_table

SOURCES = Path(__file__).with_name("calls")
PROGRAM = SOURCES / "add.mlir"
START = """
import sys, time
times = [time.process_time()]
import raddle
times.append(time.process_time())
raddle.compile(sys.argv[1])
times.append(time.process_time())
print(times[1] - times[0], times[2] - times[1])
"""


def time_c(folder: Path, driver: Path) -> float:
    library, program = folder / "libadd.so", folder / "time_calls"
    call(RADDLE, "compile", PROGRAM, "--no-cubin", "-o", library)
    call(
        "cc",
        "-O2",
        SOURCES / "time_calls.c",
        f"-I{folder}",
        f"-Wl,-rpath,{folder}",
        library,
        driver,
        "-o",
        program,
    )
    return median(map(float, call(program).split()))


def time_python(function: Callable[..., object], x: object) -> float:
    rounds = timeit.repeat(
        lambda: function(x, x), timer=time.process_time, number=2000, repeat=21
    )
    return median(rounds) / 2000 * 1e6


def measure(folder: Path) -> list[Row]:
    driver = folder / "idle_driver.so"
    call(
        "cc", "-O2", "-shared", "-fPIC", f'-DSIMULATOR="{SIMULATOR}"', SOURCES / "idle_driver.c",
        f"-Wl,--no-as-needed,-rpath,{SIMULATOR.parent}", SIMULATOR, "-o", driver,
    )  # fmt: skip
    package = str(PREFIX / "python")
    sys.path.insert(0, package)
    os.environ.update(
        PYTHONPATH=package,
        RADDLE_DEVICE="sim",
        RADDLE_SIM=str(driver),
        RADDLE_CACHE_DIR=str(folder),
    )
    import raddle

    add, x = raddle.compile(PROGRAM), np.zeros((256, 256), np.float32)
    add(x, x)
    idle = ctypes.c_int.in_dll(ctypes.CDLL(str(driver)), "idle")
    idle.value = 1
    rows = [
        ("A warm call from C", "5 µs", f"{time_c(folder, driver):.2f} µs"),
        ("From Python, with NumPy arrays", "20 µs", f"{time_python(add, x):.1f} µs"),
    ]
    result = "unmeasured: needs PyTorch and a GPU"
    if importlib.util.find_spec("torch"):
        import torch

        if torch.cuda.is_available():
            result = f"{time_python(add, torch.from_numpy(x).cuda()):.1f} µs"
    rows.append(("From Python, with tensors on a GPU", "20 µs", result))
    idle.value = 0

    starts = [call(sys.executable, "-c", START, PROGRAM).split() for _ in range(7)]
    importing, loading = np.median(np.array(starts, float), 0) * 1e3
    rows.append(("`import raddle`", "100 ms", f"{importing:.0f} ms"))
    rows.append(("A cache hit, in a new process", "50 ms", f"{loading:.0f} ms"))
    return [dict(zip(("What", "Target", "CPU time"), row, strict=True)) for row in rows]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(
            "One kernel with two arguments, on a driver whose calls return at once.\n"
        )
        print(format_table(measure(Path(scratch))), end="")
