# REQUIRES: simulator-only
# RUN: rm -rf %t && mkdir %t && cd %t && %python %s
# RUN: %benchmark summary --output %t/gpu | FileCheck %s --match-full-lines
# RUN: %benchmark summary --output %t/host | FileCheck %s --check-prefix=HOST \
# RUN:   --implicit-check-not=TFLOP --implicit-check-not=Target --implicit-check-not=1.50
# RUN: FileCheck %s --check-prefix=PLOT < gpu/times.svg
"""The summary of made-up times, from a file whose last line a kill cut short."""

from pathlib import Path

import models
import summary
from records import Records

# A peer counts in its best way that is right, against the baseline beside it.
# CHECK: | Program | Verdict | Error over bound | Routes | Instructions | Raddle | Rate | PyTorch | torch.compile | Triton | Triton mma.sync | A copy | Round size |
# CHECK: | matmul 100x100x100 | passed | 0.50 | | | 10.0 | 2 TFLOP/s | 1.50 | | 2.00 | | | |
# CHECK-NEXT: | matmul 99x99x99 | passed | 0.50 | | | 20.0 by calls | 1 TFLOP/s | 0.96 | | | | | 0.50 |
# CHECK-NEXT: | matmul 8x8x8 | wrong | 0.50 | | | | | | | | | | |
# CHECK-EMPTY:
# CHECK-NEXT: - matmul 100x100x100, Triton c: wrong
# CHECK-NEXT: - matmul 99x99x99, Triton a: crashed
# CHECK-NEXT: - matmul 8x8x8, Raddle: wrong
# CHECK: | bf16 matmul | PyTorch | 2 | 1.00 | 1.20 | 0.96 (matmul 99x99x99) |
# CHECK: | Model | Batch | Way | Raddle | Peer | The peer's | Ratio | Target |
# CHECK: | step | 1 | a | 20.0 | torch.compile | 30.0 | 1.50 | 1.10 |
# CHECK-NEXT: | step | 1 | b | wrong | torch.compile | 30.0 | | |
# CHECK-NEXT: | sort | 1 | | 10.0 | jax.jit | 9.0 | 0.90 | 1.00 |
# CHECK: - step b, Raddle: far off
# CHECK: | resnet18 1x8 | 3 | 1 | map | 0.85 |

# HOST: no GPU time
# HOST: | matmul 100x100x100 | passed
# HOST: | step | 1 | a | passed | torch.compile | passed |
# HOST: no GPU time
# HOST: | resnet18 1x8 | 3 | 1 | map |{{$}}

# PLOT: Raddle, 10.0 µs{{.*}}PyTorch, 15.0 µs{{.*}}Triton, 20.0 µs

RACE = "sizes who way verdict method time_us baseline_us"
TIMES = [
    ("100x100x100", "Raddle", "", "passed", "graph", 10, ""),
    ("99x99x99", "Raddle", "", "passed", "calls", 20, ""),
    ("100x100x100", "PyTorch", "", "passed", "graph", 18, 12),
    ("100x100x100", "Triton", "a", "passed", "graph", 20, 10),
    ("100x100x100", "Triton", "b", "passed", "graph", 30, 10),
    ("100x100x100", "Triton", "c", "wrong", "graph", 1, 10),
    ("99x99x99", "PyTorch", "", "passed", "calls", 19.2, 20),
    ("99x99x99", "Triton", "a", "crashed", "", "", ""),
    ("8x8x8", "Raddle", "", "wrong", "graph", 1, ""),
    ("8x8x8", "PyTorch", "", "passed", "graph", 9, 1),
    ("4x4x4", "Raddle", "", "not reached", "", "", ""),
]
SWEEP = "kernel verdict time_us baseline_us"
CANDIDATES = [
    ("a", "passed", 90, 100),
    ("a", "wrong", 10, 100),
    ("b", "passed", 95, 100),
    ("c", "passed", 120, 100),
]
MODELS = "model way who verdict time_us note"
CALLS = [
    ("step", "a", "Raddle", "passed", 20, ""),
    ("step", "a", "torch.compile", "passed", 30, ""),
    ("step", "b", "Raddle", "wrong", 1, "far off"),
    ("step", "b", "torch.compile", "passed", 30, ""),
    ("sort", "", "Raddle", "passed", 10, ""),
    ("sort", "", "jax.jit", "passed", 9, ""),
]
COMMON = dict(device="d", chip="c", empty_us=2, error=0.5, flops=2e7, bytes=1)
COMMON |= dict(routes="", instructions="", note="", route="map")


def write(file, names, lines, **same):
    columns = list(dict.fromkeys([*COMMON, *same, *names.split()]))
    records = Records(file, columns, is_rehearsal=file.parent.name == "host")
    for line in lines:
        records.add(COMMON | same | dict(zip(names.split(), line, strict=True)))
    with file.open("a") as stream:
        stream.write("d,c,2")


for folder in Path("gpu"), Path("host"):
    folder.mkdir()
    write(folder / "time.csv", RACE, TIMES, program="matmul")
    write(folder / "sweep.csv", SWEEP, CANDIDATES, program="resnet18", sizes="1x8")
    write(folder / models.FILE_NAME, MODELS, CALLS, batch=1)
    summary.write_files(folder / "time.csv")
assert not Path("host/times.md").exists()
