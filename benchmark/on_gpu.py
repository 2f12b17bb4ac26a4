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
from targets import GRAPHS
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch_peers import IN_PYTORCH
from triton.runtime.errors import OutOfResources
from triton.testing import do_bench
from workloads import Case, Launch, decode

DEVICE = "cuda"
PEERS = [
    "Raddle",
    "PyTorch",
    "torch.compile",
    GRAPHS,
    "Triton",
    "Triton mma.sync",
    "A copy",
]
ATTENTION_BACK_ENDS = [
    SDPBackend.FLASH_ATTENTION,
    SDPBackend.CUDNN_ATTENTION,
    SDPBackend.EFFICIENT_ATTENTION,
]
NOTE = (
    "Times are medians in microseconds, with a flushed L2. PyTorch calls cuBLAS for "
    "matmul and cuDNN for conv, and has its best back end for attention. Triton has its "
    "best tuning. Every result "
    "was checked against PyTorch in f64. A share above 100% favours Raddle."
)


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
        self.last_case: Case | None = None
        torch.backends.cudnn.benchmark = True
        torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
        torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False

    def time_peers(
        self, case: Case, inputs: dict[str, Any], expected: NDArray[Any]
    ) -> dict[str, float]:
        def check_and_time(who: str, action: Callable[[], Any]) -> float:
            case.check(who, action().float().cpu().numpy(), expected)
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

        def time_compiled(who: str, **options: str) -> float:
            torch.compiler.reset()
            compiled = torch.compile(eager, dynamic=False, **options)
            return check_and_time(who, partial(compiled, *inputs.values()))

        def time_eager() -> float:
            return check_and_time("PyTorch", partial(eager, *inputs.values()))

        dtype = getattr(torch, case.dtype)
        eager = IN_PYTORCH[case.name]
        times = {"PyTorch": time_eager()}
        if case.name.endswith("attention"):
            for back_end in ATTENTION_BACK_ENDS:
                # A back end that lacks this chip or shape raises.
                with sdpa_kernel(back_end), suppress(RuntimeError):
                    times["PyTorch"] = min(times["PyTorch"], time_eager())
        else:
            times["torch.compile"] = time_compiled("torch.compile")
        if case.name in ("resnet18", "transformer_block"):
            # Or else each replay would first copy the weights.
            for tensor in inputs.values():
                torch._dynamo.mark_static_address(tensor)
            times[GRAPHS] = time_compiled(GRAPHS, mode="reduce-overhead")
        if case.tunings:
            times["Triton"] = tune_triton()
        if case.tunings and case.flops and self.is_hopper:
            with patch.dict(os.environ, DISABLE_MMA_V3="1"):
                times["Triton mma.sync"] = tune_triton()
        return times

    def measure(self, case: Case) -> Row:
        arrays = case.draw_inputs()
        inputs = {
            name: torch.from_numpy(decode(array)).to(DEVICE, getattr(torch, case.dtype))
            for name, array in arrays.items()
        }
        exact = IN_PYTORCH[case.name](*(tensor.double() for tensor in inputs.values()))
        expected = exact.float().cpu().numpy()
        del exact
        torch.cuda.empty_cache()

        program = Program(case.program(), list(arrays.values()), self.scratch)
        case.check("Raddle", program.run("--device=gpu")[0], expected)
        ours: float = program.execute("bench", "--device=gpu")["median_us"]
        peers = self.time_peers(case, inputs, expected)
        times = {"Raddle": ours} | peers
        if case.flops:
            rate = f"{case.flops / ours / 1e6:.0f} TFLOP/s"
        else:
            rate = f"{case.ideal_bytes / ours / 1e3:.0f} GB/s"
            source = torch.zeros(
                case.ideal_bytes // 2, dtype=torch.uint8, device=DEVICE
            )
            times["A copy"] = microseconds(
                partial(torch.empty_like(source).copy_, source)
            )

        row = {who: f"{times[who]:.1f}" if who in times else "" for who in PEERS}
        row |= {"Rate": rate, "Of the best peer": f"{min(peers.values()) / ours:.0%}"}
        if self.last_case and case.is_just_under(self.last_case):
            round_time = self.times[self.last_case.label]["Raddle"]
            row["Of the round size"] = f"{round_time / ours:.0%}"
        self.last_case, self.times[case.label] = case, times
        return row
