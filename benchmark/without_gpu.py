"""Counters, registers, spills and compile times, beside Triton's. No time of a kernel."""

import os
import re
import resource
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import triton
from numpy.typing import NDArray
from raddle_tool import PTXAS, RADDLE, Program, call
from report import Row
from simulator import Simulator
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from workloads import Case, Launch, encode

COMPILE_RUNS = 3
NOTE = (
    "Each cell is Raddle / Triton, where Triton has the program. The counters are the simulator's, and are not "
    "speeds. Traffic is sector bytes over the bytes of inputs and results. Compile "
    f"times are medians of {COMPILE_RUNS}, in CPU time with ptxas, less start-up."
)


def cpu_milliseconds(action: Callable[[], object]) -> float:
    def now() -> float:
        usages = map(
            resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
        )
        return sum(usage.ru_utime + usage.ru_stime for usage in usages)

    start = now()
    action()
    return 1000 * (now() - start)


def compile_triton(launch: Launch, dtype: str, arch: str) -> Any:
    pointer = {"bfloat16": "*bf16", "float16": "*fp16", "float32": "*fp32"}[dtype]
    signature = {
        name: "constexpr" if name in launch.constants else pointer
        for name in launch.kernel.arg_names
    }
    aligned = {(i,): [["tt.divisibility", 16]] for i in range(len(launch.tensors))}
    return triton.compile(
        ASTSource(launch.kernel, signature, launch.constants, aligned),
        target=GPUTarget("cuda", int(arch.strip("sm_a")), 32),
        options={"num_warps": launch.warps, "num_stages": launch.stages},
    )


def summarise(case: Case, launches: list[Any], files: list[Path], arch: str) -> Row:
    def total(*names: str) -> int:
        return sum(launch[name] for launch in launches for name in names)

    log = "".join(
        call(PTXAS, "--verbose", "--gpu-name", arch, file, "-o", file.with_suffix(".o"))
        for file in files
    )
    traffic = 32 * total("global_load_sectors", "global_store_sectors")
    return {
        "Launches": str(len(launches)),
        "Warp instructions (thousands)": f"{total('warp_instructions') / 1000:.0f}",
        "Traffic": f"{traffic / case.ideal_bytes:.2f}",
        "Bank conflicts": str(total("shared_bank_conflicts")),
        "Registers": str(max(map(int, re.findall(r"Used (\d+) registers", log)))),
        "Spilled bytes": str(
            sum(map(int, re.findall(r"(\d+) bytes spill stores", log)))
        ),
    }


class Comparison:
    def __init__(self, arch: str, scratch: Path, output: Path) -> None:
        self.arch = arch
        self.scratch = scratch
        self.simulator = Simulator(arch, output / "triton-counters.json")
        os.environ.update(
            TRITON_ALWAYS_COMPILE="1",
            TRITON_CACHE_DIR=str(scratch / "triton"),
            TRITON_DISABLE_LINE_INFO="1",
            TRITON_PTXAS_PATH=str(PTXAS),
        )

    def time_compilers(self, case: Case, program: Program) -> tuple[float, float]:
        def compile_peer() -> None:
            for launch in case.tunings[0] if case.tunings else []:
                compile_triton(launch, case.dtype, self.arch)

        ours, theirs = [], []
        for _ in range(COMPILE_RUNS):
            whole = cpu_milliseconds(lambda: program.compile(self.arch, "cubin"))
            ours.append(whole - cpu_milliseconds(lambda: call(RADDLE, "--version")))
            theirs.append(cpu_milliseconds(compile_peer))
        return median(ours), median(theirs)

    def run_triton(self, case: Case, tensors: dict[str, NDArray[Any]]) -> Row:
        """Adds the outputs to `tensors`."""
        for name, shape in case.outputs.items():
            tensors[name] = encode(np.full(shape, np.nan, np.float32), case.dtype)
        launches, files = [], []
        for index, launch in enumerate(case.tunings[0]):
            compiled = compile_triton(launch, case.dtype, self.arch)
            arrays = [tensors[name] for name in launch.tensors]
            launches.append(self.simulator.launch(compiled, launch.blocks, arrays))
            files.append(self.scratch / f"triton{index}.ptx")
            files[-1].write_text(compiled.asm["ptx"])
        return summarise(case, launches, files, self.arch)

    def measure(self, case: Case) -> Row:
        tensors = case.draw_inputs()
        program = Program(case.program(), list(tensors.values()), self.scratch)
        check = [] if case.tunings else ["--check"]
        result, counters = program.run("--device=sim", f"--arch={self.arch}", *check)
        ptx = program.compile(self.arch, "ptx")
        rows = [summarise(case, counters["launches"], [ptx], self.arch)]
        if case.tunings:
            rows.append(self.run_triton(case, tensors))
            case.check("Raddle or Triton", result, tensors["y"])
        for row, time in zip(rows, self.time_compilers(case, program), strict=False):
            row["Compile (ms)"] = f"{time:.0f}"
        return {name: " / ".join(row[name] for row in rows) for name in rows[0]}
