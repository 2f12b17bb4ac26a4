"""Programs that their user has scheduled, beside stock MLIR's lowering of the same IR."""

import json
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from string import Template

import numpy as np
from main import has_gpu
from raddle_tool import PREFIX, call
from report import Row, format_table

PROGRAMS = Path(__file__).with_name("programs") / "scheduled"
SIMULATED_SIZE, TIMED_SIZE, TIMED_CALLS = 256, 2048, 9
ARCH = "sm_80"
MAP_TO_LAUNCH = """
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %f = transform.structured.match ops{["func.func"]} attributes {sym_name = "kernel"} in %root : (!transform.any_op) -> !transform.any_op
    %launch = transform.gpu.map_forall_to_blocks %f generate_gpu_launch : (!transform.any_op) -> !transform.any_op
    %mapped = transform.gpu.map_nested_forall_to_threads %launch block_dims = $threads : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}
"""
STOCK_PASSES = [
    "--transform-interpreter",
    "--convert-linalg-to-loops",
    "--canonicalize",
    "--gpu-launch-sink-index-computations",
    "--convert-vector-to-scf=full-unroll",
    "--convert-vector-to-llvm=vector-contract-lowering=outerproduct",
    f"--gpu-lower-to-nvvm-pipeline=cubin-chip={ARCH} cubin-features=+ptx80 cubin-format=isa opt-level=3",
]


@dataclass
class Scheduled:
    name: str
    type: str
    threads: list[int]

    def text(self, size: int, calls: int) -> str:
        parts = [
            (PROGRAMS / f"{name}.mlir").read_text() for name in (self.name, "main")
        ]
        return Template("\n".join(parts)).substitute(
            size=size, tiles=size // 64, calls=calls, type=self.type
        )

    def checksum(self, size: int) -> int:
        i, j = np.indices((size, size), np.float64)
        a, b = (i + 2 * j) % 5, (3 * i + j) % 7
        c = (a + b) * (j < size - 3) if self.name == "masked_add" else a @ b
        return int((c * ((5 * i + j) % 11 + 1)).sum())


CASES = [
    Scheduled("matmul_by_blocks", "f16", [1, 1, 1]),
    Scheduled("matmul_by_threads", "f32", [16, 16, 1]),
    Scheduled("masked_add", "f32", [16, 64, 1]),
]


def write(case: Scheduled, is_stock: bool, size: int, calls: int, folder: Path) -> Path:
    source, lowered = folder / "source.mlir", folder / "lowered.mlir"
    schedule = Template(MAP_TO_LAUNCH).substitute(threads=case.threads)
    source.write_text(case.text(size, calls) + schedule)
    if not is_stock:
        return source
    call(PREFIX / "bin/raddle-opt", source, *STOCK_PASSES, "-o", lowered)
    return lowered


def run(case: Scheduled, file: Path, size: int, **settings: str) -> list[float]:
    """Returns the seconds of each timed call."""
    archived = PREFIX / "lib/libmlir_c_runner_utils.so"
    folder = (
        archived.parent
        if archived.exists()
        else Path(call("llvm-config-22", "--libdir").strip())
    )
    command = [
        PREFIX / "bin/raddle-runner",
        file,
        "--entry-point-result=void",
        f"--shared-libs={folder / archived.name}",
    ]
    done = subprocess.run(
        list(map(str, command)),
        capture_output=True,
        text=True,
        env=os.environ | settings,
    )
    if done.returncode:
        raise RuntimeError(done.stderr)
    checksum, *seconds = done.stdout.split()
    if int(checksum) != case.checksum(size):
        raise ValueError(f"{case.name}: {file.name} gives a wrong result")
    return list(map(float, seconds))


def measure(case: Scheduled, is_stock: bool, is_timed: bool, folder: Path) -> Row:
    stats = folder / "stats.json"
    file = write(case, is_stock, SIMULATED_SIZE, 0, folder)
    run(
        case,
        file,
        SIMULATED_SIZE,
        RADDLE_DEVICE="sim",
        RADDLE_SIM_ARCH=ARCH,
        RADDLE_SIM_STATS=str(stats),
    )
    launches = json.loads(stats.read_bytes())["launches"]

    def total(*names: str) -> int:
        return sum(launch[name] for launch in launches for name in names)

    row = {
        "Warp instructions (thousands)": f"{total('warp_instructions') / 1000:.0f}",
        "Sectors (thousands)": f"{total('global_load_sectors', 'global_store_sectors') / 1000:.0f}",
    }
    if is_timed:
        file = write(case, is_stock, TIMED_SIZE, TIMED_CALLS, folder)
        seconds = median(run(case, file, TIMED_SIZE, RADDLE_DEVICE="gpu"))
        row[f"Call at {TIMED_SIZE} (us)"] = f"{1e6 * seconds:.0f}"
    return row


def main() -> None:
    rows = []
    is_timed = has_gpu()
    with tempfile.TemporaryDirectory() as scratch:
        for case in CASES:
            ours, theirs = (
                measure(case, is_stock, is_timed, Path(scratch))
                for is_stock in (False, True)
            )
            rows.append(
                {"Program": case.name}
                | {name: f"{ours[name]} / {theirs[name]}" for name in ours}
            )
    print(
        f"Raddle / stock MLIR. The counters are the simulator's, for {ARCH} and matrices of {SIMULATED_SIZE}x{SIMULATED_SIZE}.\n\n{format_table(rows)}"
    )


if __name__ == "__main__":
    main()
