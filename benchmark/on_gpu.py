"""Checks and times Raddle and its peers on the GPU: medians, with a flushed L2."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
import triton
from numpy.typing import NDArray
from raddle_tool import Program
from report import Row
from torch.nn import functional
from triton.runtime.errors import OutOfResources
from triton.testing import do_bench
from workloads import Case, Launch

DEVICE = "cuda"
PEERS = ["Raddle", "PyTorch", "torch.compile", "Triton", "Triton mma.sync"]
NOTE = (
    "Times are medians in microseconds, with a flushed L2. PyTorch calls cuBLAS for "
    "matmul and cuDNN for conv. Triton's time is that of its best tuning. Every result "
    "was checked against PyTorch in f64. A share above 100% favours Raddle."
)


def conv(x: Any, weights: Any) -> Any:
    """The permutations move nothing: they make cuDNN see channels-last tensors."""
    y = functional.conv2d(x.permute(0, 3, 1, 2), weights.permute(0, 3, 1, 2), padding=1)
    return y.permute(0, 2, 3, 1)


IN_PYTORCH: dict[str, Callable[..., Any]] = {
    "add_relu": lambda a, b, c: torch.relu(torch.addcmul(c, a, b)),
    "bias_gelu": lambda x, bias: functional.gelu(x + bias),
    "softmax": lambda x: torch.softmax(x, 1),
    "layer_norm": lambda x, g, b: functional.layer_norm(x, g.shape, g, b),
    "transpose": lambda x: x.t().contiguous(),
    "pad": lambda x: functional.pad(x, (4, 4, 4, 4)),
    "sum": lambda x: x.sum(),
    "matmul": lambda a, b: a @ b,
    "conv": conv,
}


def microseconds(action: Callable[[], object]) -> float:
    return 1000 * float(do_bench(action, return_mode="median"))


def bind(launches: list[Launch], tensors: dict[str, Any]) -> Callable[[], Any]:
    # New functions, so that no kernel built under other settings is reused.
    kernels = [triton.jit(launch.kernel.fn) for launch in launches]

    def run() -> Any:
        for kernel, launch in zip(kernels, launches, strict=True):
            kernel[(launch.blocks,)](
                *(tensors[name] for name in launch.tensors),
                **launch.constants,
                num_warps=launch.warps,
                num_stages=launch.stages,
            )
        return tensors["y"]

    return run


class Race:
    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.name: str = torch.cuda.get_device_name()
        self.is_hopper = torch.cuda.get_device_capability()[0] == 9
        self.times: dict[str, dict[str, float]] = {}
        self.round_times: dict[str, float] = {}
        torch.backends.cudnn.benchmark = True
        torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False

    def time_peers(
        self, case: Case, inputs: dict[str, Any], expected: NDArray[Any]
    ) -> dict[str, float]:
        def check_and_time(who: str, action: Callable[[], Any]) -> float:
            case.check(who, action().cpu().numpy(), expected)
            return microseconds(action)

        def tune_triton() -> float:
            times = []
            for launches in case.tunings:
                outputs = {
                    name: torch.full(shape, torch.nan, dtype=dtype, device=DEVICE)
                    for name, shape in case.outputs.items()
                }
                with suppress(OutOfResources):
                    times.append(
                        check_and_time("Triton", bind(launches, inputs | outputs))
                    )
            return min(times)

        dtype = getattr(torch, case.dtype)
        eager = IN_PYTORCH[case.name]
        torch.compiler.reset()
        functions = {
            "PyTorch": eager,
            "torch.compile": torch.compile(eager, dynamic=False),
        }
        times = {
            who: check_and_time(who, partial(function, *inputs.values()))
            for who, function in functions.items()
        }
        times["Triton"] = tune_triton()
        if case.flops and self.is_hopper:
            with patch.dict(os.environ, DISABLE_MMA_V3="1"):
                times["Triton mma.sync"] = tune_triton()
        return times

    def measure(self, case: Case) -> Row:
        arrays = case.draw_inputs()
        inputs = {name: torch.from_numpy(a).to(DEVICE) for name, a in arrays.items()}
        exact = IN_PYTORCH[case.name](*(tensor.double() for tensor in inputs.values()))
        expected = exact.float().cpu().numpy()
        del exact
        torch.cuda.empty_cache()

        program = Program(case.program(), list(arrays.values()), self.scratch)
        case.check("Raddle", program.run("--device=gpu")[0], expected)
        ours: float = program.execute("bench", "--device=gpu")["median_us"]
        peers = self.time_peers(case, inputs, expected)
        times = self.times[case.label] = {"Raddle": ours} | peers

        row = {who: f"{times[who]:.1f}" if who in times else "" for who in PEERS}
        row["Of the best peer"] = f"{min(peers.values()) / ours:.0%}"
        # Each odd size comes after its round one.
        round_time = self.round_times.setdefault(case.name, ours)
        row["Of the round size"] = f"{round_time / ours:.0%}"
        if case.flops:
            return row | {
                "Rate": f"{case.flops / ours / 1e6:.0f} TFLOP/s",
                "Of a copy": "",
            }
        source = torch.zeros(case.ideal_bytes // 2, dtype=torch.uint8, device=DEVICE)
        copy = microseconds(partial(torch.empty_like(source).copy_, source))
        rate = f"{case.ideal_bytes / ours / 1e3:.0f} GB/s"
        return row | {"Rate": rate, "Of a copy": f"{copy / ours:.0%}"}
