"""Stands in for devices.Gpu: PyTorch runs on the host, and kernels on the simulator.

Its clock is the host's, so its times say nothing of a GPU.
"""

import time
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
from builds import get_chip
from devices import Action, keep_results
from posing_tensors import PosingTensors
from simulator import Simulator
from torch.nn.functional import scaled_dot_product_attention

SCALED_MM, PACK_INT4 = torch._scaled_mm, torch._convert_weight_to_int4pack


def scaled_mm(a: Any, b: Any, a_scales: Any, b_scales: Any, out_dtype: Any) -> Any:
    """Blocks of 1x128 times blocks of 128x128, in the layouts that PyTorch's CUDA op asks for."""
    SCALED_MM(*(x.to("meta") for x in (a, b, a_scales, b_scales)), out_dtype=out_dtype)
    assert a_scales.stride() == (1, len(a)) and b_scales.stride() == (1, len(b_scales))
    assert len(b_scales) % 4 == 0
    a_scales = a_scales.repeat_interleave(128, 1)
    b_scales = b_scales.repeat_interleave(128, 0).repeat_interleave(128, 1)
    return ((a.float() * a_scales) @ (b.float() * b_scales)).to(out_dtype)


def pack_int4(pairs: Any, inner_tiles: int) -> Any:
    PACK_INT4(pairs.to("meta"), inner_tiles)
    codes = torch.stack([pairs >> 4, pairs & 15], 2).flatten(1).int()
    return torch._convert_weight_to_int4pack_for_cpu(codes, inner_tiles)


def flash_with_lengths(q: Any, k: Any, v: Any, *arguments: Any, **named: Any) -> Any:
    """Sequences of one query and one head of keys, of which `seqused_k` count."""
    query_starts, key_starts, *_ = arguments
    lengths = named["seqused_k"]
    assert query_starts.dtype == key_starts.dtype == lengths.dtype == torch.int32
    assert query_starts.tolist() == list(range(len(q) + 1)) and k.shape[1] == 1
    mixed = []
    for heads, start, length in zip(q, key_starts[:-1], lengths, strict=True):
        keys, values = (x[start : start + length, 0] for x in (k, v))
        mixed.append(scaled_dot_product_attention(heads, keys, values))
    return torch.stack(mixed), *(q.new_empty(0) for _ in range(4))


class HostEvent:
    def __init__(self, tensors: PosingTensors) -> None:
        self.tensors = tensors

    def record(self) -> None:
        self.tensors.synchronize()
        self.seconds = time.perf_counter()

    def elapsed_time(self, later: "HostEvent") -> float:
        return 1000 * (later.seconds - self.seconds)


class Rehearsal:
    name = "the simulator and the host (a REHEARSAL, not a GPU)"
    place = "cpu"
    compiler = "eager"
    cache_bytes = 1 << 16
    least_runs = 1

    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.tensors = PosingTensors()
        torch.set_num_threads(1)
        # These ops have only CUDA kernels.
        torch._scaled_mm = scaled_mm
        torch._convert_weight_to_int4pack = pack_int4
        torch._weight_int4pack_mm = torch._weight_int4pack_mm_for_cpu
        # Its kernels last as long as it does.
        self.library: Any = torch.library.Library("aten", "IMPL")
        self.library.impl("_flash_attention_forward", flash_with_lengths, "CPU")

    @cached_property
    def simulator(self) -> Simulator:
        return Simulator(get_chip(), self.scratch / "triton-counters.json")

    def create_event(self) -> Any:
        return HostEvent(self.tensors)

    def synchronize(self) -> None:
        self.tensors.synchronize()

    def capture(self, action: Action) -> tuple[Action, Any]:
        self.tensors.begin_capture()
        results = action()
        if graph := self.tensors.end_capture():
            return partial(self.tensors.replay, graph), results
        # The work was a peer's, and is done.
        return keep_results(action)

    def launch(self, kernel: Any, blocks: int, arguments: list[Any]) -> None:
        tensors = filter(torch.is_tensor, arguments)
        arrays = [tensor.view(-1).view(torch.uint8).numpy() for tensor in tensors]
        self.simulator.launch(kernel, blocks, arrays)
